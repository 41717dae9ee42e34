//! What a config would add, and the values that it leaves open.

use std::collections::HashSet;

use indexmap::IndexMap;
use mcp_core::{
    config::{Config, Entry, Missing},
    registry::{InvalidInput, ServerSettings},
};

use super::source::{CARRIED, UNNAMED, carried, missing, read, to_server};
use crate::{
    Error,
    console::{
        confinement,
        form::{Fields, digest},
        pasted,
        request::ConsoleRequest,
        servers,
        text::{self, url_encoded},
    },
};

const MAX_ENTRIES: usize = 1000;
/// Take the place of open values in a preview. The first shows where a value will go, and is short
/// enough not to be masked. The others fit where a port or a whole URL is open.
const STAND_INS: [&str; 3] = ["___", "1", "https://example.com"];

/// What a config would add. It does not depend on the values that are filled in.
#[derive(Default)]
pub(super) struct Preview {
    pub rows: Vec<Row>,
    /// The variables that the config refers to, each with the hint for its field.
    pub variables: IndexMap<Missing, &'static str>,
    /// Tells the text that this was made of from any other.
    pub digest: String,
}

pub(super) struct Row {
    /// Its place among the config's entries.
    pub index: usize,
    pub name: String,
    /// Its name as the value of a checkbox, and as a part of its controls' names.
    pub id: String,
    pub target: Option<String>,
    pub notes: Vec<String>,
    pub restrictions: Vec<String>,
    /// Why it cannot be added.
    pub obstacle: Option<String>,
    pub is_name_taken: bool,
    pub placeholders: Vec<Missing>,
}

impl Row {
    pub(super) fn name_control(&self) -> String {
        format!("name.{}", self.id)
    }
}

pub(super) fn value_control(value: &Missing) -> String {
    let parts = match value {
        Missing::Placeholder(it) => &[&it.entry, &it.place, it.text.expose()][..],
        variable => &[&*variable.to_string()],
    };
    format!("value.{}", url_encoded(&parts.join("/")))
}

/// Reads the config with `stand_in` for each value that it leaves open.
fn read_with(fields: &Fields, bare: &[Entry], stand_in: &str) -> Result<Config, InvalidInput> {
    let open = bare.iter().flat_map(|entry| missing(entry).iter().chain(&entry.unset));
    let values = open.map(|value| match value {
        Missing::File(_) => (value, ""),
        Missing::Placeholder(it) if stand_in == STAND_INS[0] => (value, it.text.expose()),
        _ => (value, stand_in),
    });
    read(fields, values)
}

impl Preview {
    pub(super) async fn new(request: &ConsoleRequest, fields: &Fields) -> Result<Self, Error> {
        let bare = read(fields, [])?.entries;
        if bare.is_empty() || bare.len() > MAX_ENTRIES {
            let problem = match bare.len() {
                0 => "lists no server".into(),
                _ => format!(
                    "lists over {MAX_ENTRIES} servers; use `{}`",
                    request.command("import FILE")
                ),
            };
            return Err(InvalidInput::new("config", problem).into());
        }
        let source = serde_json::json!([fields.multiline("config").trim(), fields.text("client")]);
        let mut preview = Self { digest: digest(&source), ..Self::default() };
        let (typed, servers) =
            (carried(fields)?, request.registry.project_servers(&request.who).await?);
        let taken: HashSet<_> = servers.iter().map(|server| &server.settings.name).collect();
        let entries = read_with(fields, &bare, STAND_INS[0])?.entries;
        let outcomes = Vec::from_iter(entries.iter().map(|it| to_server(request, it, &typed)));
        let other_stand_ins =
            if outcomes.iter().any(Result::is_err) { &STAND_INS[1..] } else { &[] };
        let rereadings = other_stand_ins.iter().map(|stand_in| read_with(fields, &bare, stand_in));
        let rereadings = rereadings.collect::<Result<Vec<_>, _>>()?;
        for (index, (outcome, bare)) in outcomes.into_iter().zip(&bare).enumerate() {
            let mut row = Row::new(index, &entries[index]);
            let mut others =
                rereadings.iter().map(|it| to_server(request, &it.entries[index], &typed));
            match outcome {
                Ok(server) => {
                    row.target = Some(servers::target(&server));
                    row.restrictions = restrictions(&server);
                }
                Err(reason) if others.clone().all(|it| it.is_err_and(|other| other == reason)) => {
                    row.obstacle = Some(text::sentence(&reason));
                }
                // It depends on the open values, so the real ones may fit.
                Err(_) => {
                    let fitting = others.find_map(Result::ok);
                    row.restrictions = fitting.as_ref().map(restrictions).unwrap_or_default();
                }
            }
            row.is_name_taken = taken.contains(&row.name);
            preview.add(row, bare);
        }
        Ok(preview)
    }

    /// Gives each value that the entry leaves open a field.
    fn add(&mut self, mut row: Row, bare: &Entry) {
        let kinds = [
            (missing(bare), ""),
            (&bare.unset, "Optional."),
            (&bare.defaulted, "Leave it blank for the file’s default."),
        ];
        for (values, hint) in kinds {
            for value in values {
                if matches!(value, Missing::Placeholder(_)) {
                    row.placeholders.push(value.clone());
                } else if hint.is_empty() || !self.variables.contains_key(value) {
                    self.variables.insert(value.clone(), hint);
                }
            }
        }
        self.rows.push(row);
    }

    /// Whether it is one server, with nothing to ask or to point out.
    pub(super) fn is_plain(&self) -> bool {
        let is_plain = |row: &Row| {
            row.obstacle.is_none() && row.placeholders.is_empty() && row.notes.is_empty()
        };
        self.variables.is_empty() && matches!(&self.rows[..], [row] if is_plain(row))
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.obstacle.is_none())
    }

    /// Ticks and names the servers that are shown for the first time. The others stay as they were left.
    pub(super) fn fill_in(&self, fields: &mut Fields) {
        let is_alone = self.usable().count() == 1;
        let typed = fields.text(&format!("{CARRIED}name")).to_owned();
        let mut ticked = fields.all("take").to_vec();
        for row in self.usable() {
            if fields.all(&row.name_control()).is_empty() {
                let name = if is_alone && !typed.is_empty() { &typed } else { &row.name };
                fields.set(&row.name_control(), name);
                ticked.extend((is_alone || !row.is_name_taken).then(|| row.id.clone()));
            }
        }
        fields.set_all("take", ticked);
    }
}

impl Row {
    fn new(index: usize, entry: &Entry) -> Self {
        let suggested_name = || {
            let server = entry.to_new_server().ok();
            server.and_then(|it| pasted::suggested_name(it.fields())).unwrap_or("server".into())
        };
        Self {
            index,
            name: if entry.name == UNNAMED { suggested_name() } else { entry.name.clone() },
            id: url_encoded(&entry.name),
            target: None,
            notes: entry.notes.iter().map(|note| text::sentence(note)).collect(),
            restrictions: Vec::new(),
            obstacle: None,
            is_name_taken: false,
            placeholders: Vec::new(),
        }
    }
}

fn restrictions(settings: &ServerSettings) -> Vec<String> {
    let listed = |label: &str, names: Vec<&String>| {
        format!("{label} {}", Vec::from_iter(names.into_iter().map(String::as_str)).join(", "))
    };
    let ServerSettings { pinned, disabled, tools, user_headers, .. } = settings;
    let sandbox = settings.to_record("").sandbox;
    let restrictions = [
        sandbox.map(|sandbox| confinement::describe_sandbox(&sandbox).join(". ")),
        pinned.then(|| "Pinned".to_owned()),
        disabled.then(|| "Disabled".to_owned()),
        tools.allowed.as_ref().map(|names| match names.len() {
            0 => "None of its tools".into(),
            _ => listed("Only", names.iter().collect()),
        }),
        (!tools.denied.is_empty()).then(|| listed("Never", tools.denied.iter().collect())),
        (!user_headers.is_empty()).then(|| listed("Callers supply", user_headers.iter().collect())),
    ];
    restrictions.iter().flatten().map(|it| text::visible(it)).collect()
}
