//! A server's record, and its stored form.

use std::sync::Arc;

use mcp_core::{
    Tool, Transport, names,
    registry::{McpServer, McpServerSummary, McpServerTool, NewMcpServer, Role, ServerSettings},
};

use super::{Features, Review, Servers, TrustState, commands::Commands};
use crate::{
    Error,
    identity::Principal,
    store::{Change, ServerColumns, ServerRow, from_json, to_json},
};

/// How much of a long merged name is left before its hash.
pub(crate) const PREFIX_CHARS: usize = 55;

/// A registered server at one moment, secrets included.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Server {
    /// Made by the registry, and never used again.
    pub id: String,
    /// Its project.
    pub project_id: String,
    /// Rises with every change to `settings` or their trust. Sessions of an older one are outdated.
    pub revision: u64,
    /// Whether the last connection attempt succeeded, with no update since.
    pub connected: bool,
    /// Its configuration.
    pub settings: ServerSettings,
    /// The whole definitions from the last successful discovery.
    pub tools: Option<Arc<[Tool]>>,
    pub(crate) trust: TrustState,
    /// `tools`, and the instructions as one more.
    pub(crate) definitions: Arc<[Tool]>,
    pub(crate) features: Arc<Features>,
    pub(crate) review: Review,
    pub(crate) damage: Option<Damage>,
    pub(super) commands: Arc<Commands>,
}

/// The part of a record that the database no longer holds in a form that can be read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Damage {
    /// Only its name is known, and it can only be deleted.
    Settings,
    /// A discovery mends it.
    Tools,
}

/// How the merged names of the tools of a server with this name begin.
pub(crate) fn merged_prefix(server_name: &str) -> String {
    format!("{:.PREFIX_CHARS$}", names::prefix_from(server_name) + "_")
}

impl Servers {
    /// A record at its first revision, with no tools.
    pub(super) fn undiscovered(
        &self,
        id: String,
        project_id: String,
        settings: ServerSettings,
        trust: TrustState,
    ) -> Server {
        Server {
            id,
            project_id,
            revision: 1,
            connected: false,
            settings,
            tools: None,
            trust,
            definitions: Arc::default(),
            features: Arc::default(),
            review: Review::default(),
            damage: None,
            commands: self.commands.clone(),
        }
    }

    /// A row that cannot be read gives a damaged server, so that it fails no other.
    pub(super) fn server_from(&self, row: ServerRow) -> Server {
        let read = |record: Vec<u8>| {
            let (input, trust): (NewMcpServer, _) = from_json("server", &record).ok()?;
            Some((ServerSettings::from_stored(input).ok()?, trust))
        };
        let record = row.record.and_then(read);
        let damage = record.is_none().then_some(Damage::Settings);
        let (settings, trust) =
            record.unwrap_or_else(|| (placeholder(row.name), TrustState::default()));
        let mut server = self.undiscovered(row.id, row.project_id, settings, trust);
        (server.revision, server.damage) = (row.revision, damage);
        // Without its settings, nothing says which tools may be served or what to mask in them.
        if let Some(tools) = row.tools.filter(|_| damage.is_none()) {
            server.read_tools(tools);
        }
        server.connected = row.connected && server.damage.is_none();
        server
    }
}

impl Server {
    /// The server as an editor may read it.
    pub fn to_record(&self) -> McpServer {
        let mut record = self.settings.to_record(&self.id);
        record.connected = self.connected;
        record.available_tools =
            self.tools.as_ref().map(|tools| tools.iter().map(McpServerTool::from).collect());
        record.trusted = Some(self.trust.is_trusted());
        record.revision = Some(self.revision);
        if let Transport::Stdio(command) = &self.settings.transport {
            record.confinement = Some(self.commands.report(command));
        }
        record
    }

    /// Like [`Self::to_record`]. An operator also gets the variables that trusting would approve.
    pub fn to_record_for(&self, who: &Principal) -> McpServer {
        let mut record = self.to_record();
        if who.role() == Role::Operator && !self.trust.is_trusted() {
            record.env_to_review = self.settings.env_to_review();
        }
        record
    }

    pub(super) fn to_summary(&self, tool_count: Option<u64>) -> McpServerSummary {
        let mut summary = self.settings.to_summary(&self.id);
        summary.connected = self.connected;
        summary.tool_count = tool_count;
        summary.trusted = Some(self.trust.is_trusted());
        summary
    }

    pub(crate) fn columns(&self) -> Result<ServerColumns<'_>, Error> {
        self.check_settings()?;
        Ok(ServerColumns {
            id: &self.id,
            project_id: &self.project_id,
            name: &self.settings.name,
            description: self.settings.description.as_deref(),
            merged_prefix: merged_prefix(&self.settings.name),
            revision: self.revision,
            connected: self.connected,
            record: to_json(&(self.settings.to_input(), &self.trust)),
        })
    }

    /// Fails if `settings` only stand in for damaged ones.
    pub(crate) fn check_settings(&self) -> Result<(), Error> {
        match self.damage {
            Some(Damage::Settings) => Err(Error::Damaged(self.describe_damage())),
            _ => Ok(()),
        }
    }

    pub(crate) fn describe_damage(&self) -> String {
        let name = &self.settings.name;
        match self.damage {
            Some(Damage::Tools) => format!(
                "the stored tools of MCP server `{name}` are damaged; an editor can connect to it \
                 again, or delete it"
            ),
            _ => format!(
                "the record of MCP server `{name}` is damaged; an editor can delete it and add it again"
            ),
        }
    }

    pub(crate) fn is_command(&self) -> bool {
        self.settings.http().is_none()
    }

    pub(crate) fn change(&self) -> Change {
        self.change_from(self)
    }

    pub(super) fn change_from(&self, old: &Self) -> Change {
        let mut names = vec![self.settings.name.clone(), old.settings.name.clone()];
        names.dedup();
        Change::Server { project_id: self.project_id.clone(), id: self.id.clone(), names }
    }
}

fn placeholder(name: String) -> ServerSettings {
    let input = NewMcpServer::stdio(name, "(damaged)");
    ServerSettings::from_stored(input).expect("any name can be stored")
}
