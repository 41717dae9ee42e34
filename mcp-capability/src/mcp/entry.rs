//! The ways to build a capability that need an MCP client.

use mcp_core::{Secret, ServerEntry, StdioTransport, Transport};

use super::{
    Mcp,
    settings::{Local, Settings},
};
use crate::McpToolset;

/// # Local servers
impl<D> Mcp<D> {
    /// A server that the application connects to, given as anything that
    /// [`McpToolset::new`] takes or as a ready toolset.
    pub fn local(server: impl Into<McpToolset>) -> Self {
        Self::new(Settings::default()).local_fallback(server)
    }

    /// A command that each run launches and stops. No shell reads it.
    pub fn command(
        program: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<Secret>>,
    ) -> Self {
        Self::local(StdioTransport::new(program).args(args))
    }

    /// The local side to use when the provider cannot run the native one.
    pub fn local_fallback(self, server: impl Into<McpToolset>) -> Self {
        let toolset = server.into();
        self.edit(|settings| {
            settings.id_and_filter.merge(toolset.id_and_filter());
            settings.local = Local::Toolset(toolset);
        })
    }
}

/// A server from a config file or the registry, run locally, with its name as the id.
///
/// [`prefer_native`](Mcp::prefer_native) leaves it local if it is a command, has client
/// credentials or is marked `local_only`.
impl<D> From<ServerEntry> for Mcp<D> {
    fn from(entry: ServerEntry) -> Self {
        let shared_url = match &entry.transport {
            Transport::Http(http) if !entry.local_only && http.client_credentials.is_none() => {
                Some(http.clone())
            }
            _ => None,
        };
        let settings = Settings {
            shared_url,
            is_from_entry: true,
            description: entry.description.clone(),
            ..Settings::default()
        };
        Self::new(settings).local_fallback(entry)
    }
}

#[cfg(feature = "config")]
impl<D> Mcp<D> {
    /// The enabled servers in the config file of an MCP client such as Claude, Cursor or VS Code.
    /// Each takes its name as its id and its tool prefix.
    ///
    /// ```no_run
    /// # use mcp_capability::{Agent, Mcp};
    /// let agent: Agent = Agent::builder("openai:gpt-6.1-sol")
    ///     .capabilities(Mcp::from_config_file(".mcp.json")?)
    ///     .build()?;
    /// # Ok::<(), mcp_capability::BoxError>(())
    /// ```
    pub fn from_config_file(
        path: impl AsRef<std::path::Path>,
    ) -> Result<Vec<Self>, crate::ConfigError> {
        let failed = |error: mcp_core::config::Error| crate::ConfigError::File {
            path: path.as_ref().into(),
            cause: mcp_core::text::error_chain(&error),
        };
        let config =
            mcp_core::config::Reader::for_this_process().read_file(&path).map_err(failed)?;
        config.warnings().for_each(|warning| tracing::warn!("{warning}"));
        let entries = config.into_servers().map_err(failed)?;
        Ok(entries.into_iter().map(|entry| Self::from(entry).tool_prefix_from_id()).collect())
    }
}
