use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_core::{
    HttpUrl, Transport,
    config::{self, Config, Entry, HeldBack, Missing, Reader, Variables},
    registry::{InputLimits, NewMcpServers, ServerSettings},
    text::error_chain,
};
use mcp_registry_client::{Error, ErrorCode, McpServers, NewMcpServer};
use serde::Serialize;

use crate::{
    context::Context,
    export::{client_parser, url_of},
    output, paths,
};

const REQUESTS_AT_ONCE: usize = 8;

#[derive(Args)]
pub struct Import {
    /// The config file, or `-` for standard input
    file: PathBuf,
    /// Show what would happen, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Replace a server that has the same name and other settings
    #[arg(long)]
    replace: bool,
    /// Whose variable syntax the file uses [default: told by its content or path]
    #[arg(long, alias = "from", value_parser = client_parser())]
    client: Option<config::Client>,
    /// Answer an input that the file asks for. An id alone takes the variable of that name. Repeatable
    #[arg(long, value_name = "ID[=VALUE]")]
    input: Vec<String>,
    /// The folder that ${workspaceFolder} and relative paths stand for [default: the project that holds the file]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Read the files that entries name, such as an `envFile`, and store their values
    #[arg(long)]
    read_files: bool,
    /// The limit on the file's size
    #[arg(long, value_name = "N", default_value_t = Reader::MAX_BYTES)]
    max_file_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Added,
    Updated,
    Unchanged,
    HeldBack,
}

#[derive(Serialize)]
struct Row {
    name: String,
    outcome: Outcome,
    id: Option<String>,
    reason: Option<String>,
    notes: Vec<String>,
    /// Something is for the user to put right. An editor's own extension is not.
    #[serde(skip)]
    failed: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    notes: Vec<String>,
    entries: Vec<Row>,
}

impl Import {
    pub async fn run(mut self, context: &Context) -> Result<()> {
        self.workspace = self.workspace.map(std::path::absolute).transpose()?;
        let Config { entries, notes, .. } = self.read()?;
        let client = context.client().await?;
        let (is_local, servers) = (client.is_local(), client.mcp_servers());
        let ids = servers.all().map_ok(|server| (server.name, server.id)).try_collect().await?;
        let gateway = url_of(client.gateway());
        let importer =
            Importer { options: &self, gateway, is_local, servers, ids, outage: OnceCell::new() };
        let batches = stream::iter(entries).chunks(NewMcpServers::MAX);
        let entries =
            output::spin("Importing", batches.then(|batch| importer.rows(batch)).concat()).await;

        let report = Report { dry_run: self.dry_run, notes, entries };
        context.show(&report, || report.text())?;
        if let Some(error) = importer.outage.into_inner() {
            return Err(error).context("the import stopped early, and is safe to run again");
        }
        let failed = report.entries.iter().filter(|row| row.failed).count();
        ensure!(failed == 0, "{} held back", output::count(failed, "server"));
        Ok(())
    }

    fn read(&self) -> Result<Config> {
        let mut variables =
            self.workspace.iter().fold(Variables::from_process(), Variables::workspace);
        if self.read_files {
            variables = variables.read_named_files();
        }
        for input in &self.input {
            variables = match input.split_once('=') {
                Some((id, value)) => variables.input(id, value),
                None => {
                    let names = [input.clone(), input.to_uppercase().replace(['-', '.'], "_")];
                    let value = names.iter().find_map(|name| std::env::var(name).ok());
                    let problem = "--input takes ID=VALUE, or the id of a set environment variable";
                    variables.input(input, value.context(problem)?)
                }
            };
        }
        let reader = self.client.into_iter().fold(Reader::new(variables), Reader::client);
        let reader = reader.max_bytes(self.max_file_bytes);
        match self.file.to_str() {
            Some("-") => reader.read_from(std::io::stdin()).context("cannot import standard input"),
            _ => reader
                .read_file(&self.file)
                .with_context(|| format!("cannot import {}", self.file.display())),
        }
    }
}

struct Importer<'a> {
    options: &'a Import,
    gateway: HttpUrl,
    /// Whether the registry has this machine's directories.
    is_local: bool,
    servers: McpServers,
    /// The registered servers' ids, by name.
    ids: HashMap<String, String>,
    /// A failure that is not about one entry. No more requests are made after it.
    outage: OnceCell<Error>,
}

/// An entry's row, and what is still to be stored for it.
type Step = (Row, Option<NewMcpServer>);

impl Importer<'_> {
    async fn rows(&self, entries: Vec<Entry>) -> Vec<Row> {
        let mut steps: Vec<_> = entries.into_iter().map(|entry| self.plan(entry)).collect();
        if !self.options.dry_run && self.outage.get().is_none() {
            self.add_together(&mut steps).await;
        }
        stream::iter(steps).map(|step| self.finish(step)).buffered(REQUESTS_AT_ONCE).collect().await
    }

    fn plan(&self, mut entry: Entry) -> Step {
        let (name, notes) = (entry.name.clone(), std::mem::take(&mut entry.notes));
        let id = self.ids.get(&name).cloned();
        let mut row =
            Row { name, outcome: Outcome::HeldBack, id, reason: None, notes, failed: false };
        // It holds a key of the registry, perhaps an operator's, which every editor could then read.
        if entry.leads_to(&self.gateway) {
            row.reason = Some("it is this registry's own gateway".into());
            return (row, None);
        }
        if let Ok(server) = &mut entry.server
            && let Transport::Stdio(stdio) = &mut server.transport
        {
            let project = entry.project.as_deref().filter(|_| self.is_local);
            let workspace = self.options.workspace.as_deref().or(project);
            row.notes.extend(paths::anchor_imported(stdio, workspace).map(str::to_owned));
        }
        let new = match entry.to_new_server() {
            Ok(new) => new,
            Err(reason) => return (row.held_back(&reason), None),
        };
        if entry.disabled {
            row.notes.push("disabled, as in the file".into());
        }
        // A dry run makes no request that would find these faults.
        if self.options.dry_run
            && let Err(invalid) = ServerSettings::new(new.clone(), &InputLimits::default())
        {
            return (row.failed(invalid.to_string()), None);
        }
        (row, Some(new))
    }

    /// The registry waits for its disk once a write, so new servers go in one. If it refuses them,
    /// each is left to be sent alone, which finds the one at fault.
    async fn add_together(&self, steps: &mut [Step]) {
        let mut steps: Vec<_> =
            steps.iter_mut().filter(|(row, new)| row.id.is_none() && new.is_some()).collect();
        if steps.len() < 2 {
            return;
        }
        match self
            .servers
            .create_many(steps.iter().filter_map(|(_, new)| new.clone()).collect())
            .await
        {
            Ok(created) => {
                for ((row, new), server) in steps.iter_mut().zip(created) {
                    (row.outcome, row.id, *new) = (Outcome::Added, Some(server.id), None);
                }
            }
            Err(error) => self.note_failure(error),
        }
    }

    async fn finish(&self, (mut row, new): Step) -> Row {
        let Some(new) = new else { return row };
        if self.outage.get().is_some() {
            return row.failed("the import stopped early".into());
        }
        let Err(error) = self.store(new, &mut row).await else { return row };
        let reason = error_chain(&error);
        self.note_failure(error);
        row.failed(reason)
    }

    fn note_failure(&self, error: Error) {
        use ErrorCode::*;
        let about_entry = [InvalidInput, NotFound, NameTaken, Conflict, TooLarge, TooManyRequests];
        if !error.code().is_some_and(|code| about_entry.contains(&code)) {
            self.outage.get_or_init(|| error);
        }
    }

    async fn store(&self, new: NewMcpServer, row: &mut Row) -> Result<(), Error> {
        let Some(id) = &row.id else {
            if !self.options.dry_run {
                row.id = Some(self.servers.create(new).await?.id);
            }
            row.outcome = Outcome::Added;
            return Ok(());
        };
        let update = new.into_replacement();
        let changed = self.servers.compare(id, update.clone()).await?.changed_fields.join(", ");
        if changed.is_empty() {
            row.outcome = Outcome::Unchanged;
        } else if self.options.replace {
            if !self.options.dry_run {
                self.servers.update(id, update).await?;
            }
            (row.outcome, row.reason) = (Outcome::Updated, Some(format!("new {changed}")));
        } else {
            let reason =
                format!("the registered server differs in {changed}; --replace replaces it");
            (row.failed, row.reason) = (true, Some(reason));
        }
        Ok(())
    }
}

impl Row {
    fn failed(self, reason: String) -> Self {
        Self { reason: Some(reason), failed: true, ..self }
    }

    fn held_back(self, why: &HeldBack) -> Self {
        let reason = why.to_string();
        match why {
            HeldBack::Repeat => Self { outcome: Outcome::Unchanged, reason: Some(reason), ..self },
            HeldBack::Extension => Self { reason: Some(reason), ..self },
            HeldBack::Missing(all) => {
                let fixes = all.iter().filter_map(|missing| match missing {
                    Missing::Input(_) => Some("; use --input ID=VALUE"),
                    Missing::File(_) => Some("; --read-files reads it"),
                    _ => None,
                });
                self.failed(reason + &String::from_iter(BTreeSet::from_iter(fixes)))
            }
            _ => self.failed(reason),
        }
    }
}

impl Outcome {
    const ALL: [Self; 4] = [Self::Added, Self::Updated, Self::Unchanged, Self::HeldBack];

    fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
            Self::HeldBack => "held back",
        }
    }
}

impl Report {
    fn text(&self) -> String {
        if self.entries.is_empty() {
            return "The file's server list is empty.".into();
        }
        let cells = |row: &Row| {
            let details: Vec<_> = row.reason.iter().chain(&row.notes).map(String::as_str).collect();
            [row.name.clone(), row.outcome.word().into(), details.join("; ")]
        };
        let table = output::table(&["NAME", "RESULT", "DETAILS"], self.entries.iter().map(cells));
        let totals = Outcome::ALL.map(|outcome| {
            let rows = self.entries.iter().filter(|row| row.outcome == outcome);
            format!("{} {}", rows.count(), outcome.word())
        });
        let dry_run = if self.dry_run { " This was a dry run: nothing was stored." } else { "" };
        let notes: String =
            self.notes.iter().map(|note| format!("\nNote: {note} (--client).")).collect();
        format!("{table}\n\n{}.{dry_run}{notes}", totals.join(", "))
    }
}
