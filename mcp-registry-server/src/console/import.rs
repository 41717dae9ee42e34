//! Adding the servers of a config file, after showing what it holds and asking for what it lacks.

use std::collections::HashSet;

use askama::Template;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use indexmap::IndexSet;
use mcp_core::{
    config::{Client, Config, Entry, HeldBack, Missing, Reader, Variables},
    registry::{
        InvalidInput, McpServerUpdate, NewMcpServer, NewMcpServers, Patch, Role, ServerSettings,
    },
};

use super::{
    confinement, editing, examples,
    form::{Fields, Form},
    page::{Reply, Section},
    pasted,
    request::{ConsoleRequest, SignedIn},
    servers, settings,
    text::{self, url_encoded},
};
use crate::{Error, Server};

const MAX_ENTRIES: usize = 1000;
const CONNECTS_AT_ONCE: usize = 4;
/// Shows where a value will go. It is short enough not to be masked.
const STAND_IN: &str = "___";
/// Marks the fields of "Add a server" that came along with the config.
const CARRIED: &str = "carried.";

#[derive(Template)]
#[template(path = "import.html")]
struct Import<'a> {
    request: &'a ConsoleRequest,
    form: &'a Form,
    preview: &'a Preview,
}

/// What a config would add. It does not depend on the values that are filled in.
#[derive(Default)]
struct Preview {
    rows: Vec<Row>,
    /// The variables that the config refers to.
    variables: IndexSet<Missing>,
    /// Those among them that some entry cannot do without.
    required: HashSet<Missing>,
}

struct Row {
    /// Its place among the config's entries.
    index: usize,
    name: String,
    /// Its name as the value of a checkbox, and as a part of its controls' names.
    id: String,
    target: Option<String>,
    notes: Vec<String>,
    restrictions: Vec<String>,
    /// Why it cannot be added.
    obstacle: Option<String>,
    is_name_taken: bool,
    /// The label of a value, and an example in it.
    examples: Vec<(String, String)>,
}

impl Row {
    fn name_control(&self) -> String {
        format!("name.{}", self.id)
    }

    fn example_control(&self, place: &str, example: &str) -> String {
        format!("example.{}.{}.{}", self.id, url_encoded(place), url_encoded(example))
    }
}

fn variable_control(variable: &Missing) -> String {
    format!("variable.{}", url_encoded(&variable.to_string()))
}

fn variable_label(variable: &Missing) -> &str {
    match variable {
        Missing::Env(name) | Missing::Input(name) | Missing::File(name) => name,
        Missing::Workspace => "Workspace folder",
        _ => "Home directory",
    }
}

fn page(request: &ConsoleRequest, form: &Form, preview: &Preview) -> Response {
    let import = Import { request, form, preview };
    form.with_status(request.page(Section::Servers, "Add from a config file", &import))
}

pub(super) async fn blank(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    Ok(page(&request, &Form::default(), &Preview::default()))
}

/// Takes over from a form for one server, in which `config` was pasted or dropped.
pub(super) async fn begin(request: &ConsoleRequest, config: &str) -> Reply {
    let mut fields = Fields::default();
    for (name, value) in request.posted.typed().filter(|(_, value)| *value != config) {
        match name {
            "fileName" | "then" => fields.set(name, value),
            _ => fields.set(&format!("{CARRIED}{name}"), value),
        }
    }
    fields.set("config", config);
    go_on(request, fields).await
}

pub(super) async fn add(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    go_on(&request, request.posted.clone()).await
}

async fn go_on(request: &ConsoleRequest, mut fields: Fields) -> Reply {
    let is_dropped = fields.has("fileName");
    if is_dropped {
        let client = Client::from_path(fields.text("fileName").as_ref());
        fields.set("client", client.map_or("", Client::id));
    }
    let preview = match Preview::new(request, &fields).await {
        Ok(preview) => preview,
        Err(error) => {
            return Ok(page(request, &Form::refused(fields, &error), &Preview::default()));
        }
    };
    let wants_to_add = !is_dropped && matches!(fields.text("then"), "connect" | "stop");
    let was_shown = fields.has("shown");
    if !(wants_to_add && was_shown) {
        preview.fill_in(&mut fields);
    }
    if !(wants_to_add && (was_shown || preview.is_plain())) {
        return Ok(page(request, &Form::new(fields), &preview));
    }
    match store(request, &preview, &fields).await {
        Ok(added) => Ok(connect(request, &added).await),
        Err(error) => Ok(page(request, &Form::refused(fields, &error), &preview)),
    }
}

/// It is given no variable but those in `values`, so the registry's own environment stays out of it.
fn read<'a>(
    fields: &Fields,
    values: impl IntoIterator<Item = (&'a Missing, &'a str)>,
) -> Result<Config, InvalidInput> {
    let variables = values.into_iter().fold(Variables::new(), |all, (one, it)| all.supply(one, it));
    let reader =
        fields.text("client").parse().into_iter().fold(Reader::new(variables), Reader::client);
    let config = reader.read(&*pasted::to_config(fields.exact("config")));
    config.map_err(|error| InvalidInput::new("config", format!("cannot be read: {error}")))
}

/// What was typed into "Add a server" beside the config.
fn carried(fields: &Fields) -> Result<McpServerUpdate, InvalidInput> {
    let mut typed = Fields::default();
    for (name, value) in fields.typed() {
        name.strip_prefix(CARRIED).into_iter().for_each(|name| typed.set(name, value));
    }
    // Those fields are not on this page, so the message must name its own.
    settings::without_target(&typed).map_err(|invalid| InvalidInput::general(invalid.to_string()))
}

impl Preview {
    async fn new(request: &ConsoleRequest, fields: &Fields) -> Result<Self, Error> {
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
        let mut preview = Self::default();
        for entry in &bare {
            if let Err(HeldBack::Missing(missing)) = &entry.server {
                preview.variables.extend(missing.iter().cloned());
                preview.required.extend(missing.iter().cloned());
            }
            preview.variables.extend(entry.unset.iter().cloned());
        }
        let stand_in = |variable| if matches!(variable, &Missing::File(_)) { "" } else { STAND_IN };
        let entries = read(fields, preview.variables.iter().map(|it| (it, stand_in(it))))?.entries;
        let (typed, servers) =
            (carried(fields)?, request.registry.project_servers(&request.who).await?);
        let taken: HashSet<_> = servers.iter().map(|server| &server.settings.name).collect();
        for (index, (entry, bare)) in entries.into_iter().zip(&bare).enumerate() {
            let mut row = Row::new(index, &entry);
            match to_server(request, &entry, &typed) {
                Ok(server) => row.describe(server),
                // A stand-in is no URL, where the real value may be one.
                Err(_) if matches!(bare.server, Err(HeldBack::Missing(_))) => {}
                Err(reason) => row.obstacle = Some(text::sentence(&reason)),
            }
            row.is_name_taken = taken.contains(&row.name);
            preview.rows.push(row);
        }
        Ok(preview)
    }

    /// Whether it is one server, with nothing to ask or to point out.
    fn is_plain(&self) -> bool {
        let is_plain =
            |row: &Row| row.obstacle.is_none() && row.examples.is_empty() && row.notes.is_empty();
        self.variables.is_empty() && matches!(&self.rows[..], [row] if is_plain(row))
    }

    fn usable(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.obstacle.is_none())
    }

    /// Ticks the servers that are new, and names those that have not been named yet.
    fn fill_in(&self, fields: &mut Fields) {
        let is_alone = self.usable().count() == 1;
        let typed = fields.text(&format!("{CARRIED}name")).to_owned();
        for row in self.usable() {
            if !fields.has(&row.name_control()) {
                let name = if is_alone && !typed.is_empty() { &typed } else { &row.name };
                fields.set(&row.name_control(), name);
            }
        }
        let ticked = self.usable().filter(|row| is_alone || !row.is_name_taken);
        fields.set_all("take", ticked.map(|row| row.id.clone()));
    }
}

impl Row {
    fn new(index: usize, entry: &Entry) -> Self {
        Self {
            index,
            name: entry.name.clone(),
            id: url_encoded(&entry.name),
            target: None,
            notes: entry.notes.iter().map(|note| text::sentence(note)).collect(),
            restrictions: Vec::new(),
            obstacle: None,
            is_name_taken: false,
            examples: Vec::new(),
        }
    }

    fn describe(&mut self, settings: ServerSettings) {
        for (place, value) in examples::values(&mut settings.to_input().fields().clone()) {
            let found = examples::find(value.expose()).into_iter();
            self.examples.extend(found.map(|example| (place.clone(), example.to_owned())));
        }
        self.target = Some(servers::target(&settings));
        let listed = |label: &str, names: Vec<&String>| {
            format!("{label} {}", Vec::from_iter(names.into_iter().map(String::as_str)).join(", "))
        };
        let ServerSettings { pinned, disabled, tools, user_headers, .. } = &settings;
        let sandbox = settings.to_record("").sandbox;
        let restrictions = [
            sandbox.map(|sandbox| confinement::describe_sandbox(&sandbox).join(". ")),
            pinned.then(|| "Pinned".to_owned()),
            disabled.then(|| "Disabled".to_owned()),
            tools.allowed.as_ref().map(|names| listed("Only", names.iter().collect())),
            (!tools.denied.is_empty()).then(|| listed("Never", tools.denied.iter().collect())),
            (!user_headers.is_empty())
                .then(|| listed("Callers supply", user_headers.iter().collect())),
        ];
        self.restrictions = restrictions.iter().flatten().map(|it| text::visible(it)).collect();
    }
}

/// An entry together with what was typed beside it. The restrictions of both apply.
fn to_server(
    request: &ConsoleRequest,
    entry: &Entry,
    typed: &McpServerUpdate,
) -> Result<ServerSettings, String> {
    fn join<T: Clone + IntoIterator + Extend<T::Item>>(typed: &mut Patch<T>, own: &Patch<T>) {
        if let (Patch::Value(typed), Patch::Value(own)) = (typed, own) {
            let later = std::mem::replace(typed, own.clone());
            typed.extend(later);
        }
    }
    if request.gateway_url(None).is_ok_and(|gateway| entry.leads_to(&gateway)) {
        return Err("it is this registry's own gateway".into());
    }
    let new = entry.to_new_server().map_err(|why| why.to_string())?;
    let (own, mut typed) = (new.fields(), typed.clone());
    if !(own.sandbox.is_absent() || typed.sandbox.is_absent()) {
        return Err("it has a sandbox of its own, and you typed another".into());
    }
    typed.name = Patch::Absent;
    join(&mut typed.headers, &own.headers);
    join(&mut typed.env, &own.env);
    join(&mut typed.denied_tools, &own.denied_tools);
    join(&mut typed.user_headers, &own.user_headers);
    if let (Patch::Value(typed), Patch::Value(own)) = (&mut typed.allowed_tools, &own.allowed_tools)
    {
        typed.retain(|name| own.contains(name));
    }
    let limits = &request.registry.config().input_limits;
    let merged = ServerSettings::new(new, limits).and_then(|own| own.merge(typed, limits));
    merged.map_err(|invalid| invalid.to_string())
}

async fn store(
    request: &ConsoleRequest,
    preview: &Preview,
    fields: &Fields,
) -> Result<Vec<Server>, Error> {
    let values = preview.variables.iter().map(|it| (it, fields.text(&variable_control(it))));
    let entries = read(fields, values.filter(|(_, value)| !value.is_empty()))?.entries;
    let chosen =
        Vec::from_iter(preview.usable().filter(|row| fields.all("take").contains(&row.id)));
    let typed = carried(fields)?;
    let has_secrets =
        !(typed.headers.is_absent() && typed.env.is_absent() && typed.auth_config.is_absent());
    if chosen.is_empty() {
        return Err(InvalidInput::general("tick the servers to add").into());
    } else if chosen.len() > 1 && has_secrets {
        let problem = "the credentials that you typed are for one server, so tick only one";
        return Err(InvalidInput::general(problem).into());
    }
    let registered = request.registry.project_servers(&request.who).await?;
    let mut names: HashSet<_> = registered.iter().map(|server| &*server.settings.name).collect();
    let mut batch = Vec::new();
    for row in chosen {
        batch.push(complete(request, row, &entries[row.index], &typed, fields)?);
        if !names.insert(fields.text(&row.name_control())) {
            return Err(
                InvalidInput::new(row.name_control(), "is the name of another server").into()
            );
        }
    }
    let mut added = Vec::new();
    for batch in batch.chunks(NewMcpServers::MAX) {
        added.extend(request.registry.create_servers(&request.who, batch.to_vec()).await?);
    }
    Ok(added)
}

/// The server of a row, with its name and with the reader's values in place of the examples.
fn complete(
    request: &ConsoleRequest,
    row: &Row,
    entry: &Entry,
    typed: &McpServerUpdate,
    fields: &Fields,
) -> Result<NewMcpServer, InvalidInput> {
    if let Err(HeldBack::Missing(missing)) = &entry.server
        && let Some(variable) = missing.first()
    {
        return Err(InvalidInput::new(variable_control(variable), "is required"));
    }
    let unusable =
        |why| InvalidInput::new(row.name_control(), format!("server cannot be added: {why}"));
    let mut server =
        to_server(request, entry, typed).map_err(unusable)?.to_input().fields().clone();
    for (place, value) in examples::values(&mut server) {
        for (_, example) in row.examples.iter().filter(|(of, _)| *of == place) {
            let control = row.example_control(&place, example);
            if !fields.has(&control) {
                return Err(InvalidInput::new(control, "is required"));
            }
            *value = examples::fill(value.expose(), example, fields.text(&control)).into();
        }
    }
    let new = NewMcpServer::from(server.name(fields.text(&row.name_control())));
    ServerSettings::new(new.clone(), &request.registry.config().input_limits)
        .map_err(|invalid| unusable(invalid.to_string()))?;
    Ok(new)
}

async fn connect(request: &ConsoleRequest, added: &[Server]) -> Response {
    if let [server] = added {
        return editing::after_saving(request, server);
    }
    if request.posted.text("then") == "connect" {
        let enabled = added.iter().filter(|server| !server.settings.disabled);
        // The list shows how each attempt ended.
        let connect = async |server: &Server| {
            let attempt = request.registry.connect_server(&request.who, &server.id).await;
            attempt.err().inspect(Error::log_cause);
        };
        stream::iter(enabled).for_each_concurrent(CONNECTS_AT_ONCE, connect).await;
    }
    request.redirect("/servers?done=added")
}
