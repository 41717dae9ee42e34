//! The options that every command takes, and what they lead to.

use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use mcp_registry_client::{Client, ClientBuilder, McpServer, McpServers, Project};
use serde::Serialize;

use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Context {
    /// The registry's URL [default: MCP_REGISTRY_URL, or the saved login's]
    #[arg(long, global = true, value_name = "URL")]
    registry: Option<String>,
    /// The project in which an operator key acts, by name or id
    #[arg(long, global = true, env = "MCP_REGISTRY_PROJECT", hide_env_values = true)]
    project: Option<String>,
    /// How long to wait for each reply [default: 60; 360 for `connect` and `search`; for `call`, as long as its server may take]
    #[arg(long, global = true, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Context {
    pub fn builder(&self) -> ClientBuilder {
        let timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        let builder = timeout.into_iter().fold(Client::builder(), ClientBuilder::timeout);
        self.registry.iter().fold(builder, ClientBuilder::base_url)
    }

    /// A client that acts in the chosen project.
    pub async fn client(&self) -> Result<Client> {
        let client = self.builder().build()?;
        Ok(match self.chosen_project(&client).await? {
            Some(project) => self.builder().project(project.id).build()?,
            None => client,
        })
    }

    pub async fn chosen_project(&self, client: &Client) -> Result<Option<Project>> {
        match self.project.as_deref() {
            None | Some("") => Ok(None),
            Some(name) => find_project(client, name).await.map(Some),
        }
    }

    /// What a suggested command must end with in order to act in the chosen project.
    pub fn project_flag(&self) -> String {
        let chosen = self.project.as_deref().filter(|name| !name.is_empty());
        chosen.map(|name| format!(" --project {}", output::quoted(name))).unwrap_or_default()
    }

    /// The project's servers, and the one with this name or id.
    pub async fn server(&self, name_or_id: &str) -> Result<(McpServers, McpServer)> {
        let servers = self.client().await?.mcp_servers();
        let server = find_server(&servers, name_or_id).await?;
        Ok((servers, server))
    }

    /// Prints a command's result: `value` with `--json`, and otherwise `text`.
    pub fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        output::print(&if self.json { output::json(value)? } else { text() })
    }

    /// Tells people, but not scripts, what they might do next.
    pub fn hint(&self, text: impl AsRef<str>) {
        if !self.json {
            output::note(text);
        }
    }
}

pub async fn find_server(servers: &McpServers, name_or_id: &str) -> Result<McpServer> {
    servers.find(name_or_id).await?.with_context(|| {
        format!("no server has the name or id {name_or_id:?}; `mcp-registry list` shows them")
    })
}

pub async fn find_project(client: &Client, name_or_id: &str) -> Result<Project> {
    client.projects().find(name_or_id).await?.with_context(|| {
        format!("no project has the name or id {name_or_id:?}; `mcp-registry projects` shows them")
    })
}
