//! Finding a server's tools, and storing what is found.

use std::{sync::Arc, time::Duration};

use mcp_core::{
    Headers, Tool,
    registry::{ConnectStage, McpServerConnection, McpServerTool},
};
use tokio::time::{Instant, timeout_at};

use super::{Catalog, ServedTools, watch::When};
use crate::{
    CallError, Error,
    identity::Principal,
    request_id,
    servers::{Access, ConnectFailure, Credentials, Server},
    upstreams::{Masker, Purpose, Upstream},
};

impl Catalog {
    pub async fn connect(
        &self,
        who: &Principal,
        id: &str,
        user_headers: &Headers,
    ) -> Result<McpServerConnection, Error> {
        let server = self.servers.get(who, id).await?;
        server.check_settings()?;
        server.check_may_run_for(who)?;
        let credentials = Credentials::lent_by_editor(&server, user_headers)?;
        let _share =
            self.connects.take(who.id(), 1, "connection attempts at once").map_err(Error::Busy)?;
        let outcome = self.discover(&server, &credentials).await;
        if outcome.is_ok() {
            self.upstreams.reset_backoff(&server);
        }
        let tools = outcome.as_ref().ok().map(|(tools, _)| &**tools);
        self.store_discovery(&server, tools, Some(outcome.is_ok())).await?;
        Ok(match outcome {
            Ok((tools, skipped)) => McpServerConnection::succeeded(
                tools.iter().map(McpServerTool::from).collect(),
                skipped,
            ),
            Err(failure) => {
                request_id::info!(server = id, stage = %failure.stage, "connection attempt failed");
                McpServerConnection::failed(failure.stage, failure.message)
            }
        })
    }

    /// The tools, and a sentence for each entry that is none.
    ///
    /// The handshake and the listing share one deadline, which must end before a client's does.
    async fn discover(
        &self,
        server: &Server,
        credentials: &Credentials,
    ) -> Result<(Arc<[Tool]>, Vec<String>), ConnectFailure> {
        let limit = self.limits.connect_timeout;
        let deadline = Instant::now() + limit;
        let session = self.upstreams.open_session(server, credentials).await?;
        let listed = timeout_at(deadline, session.list_tools()).await;
        let masker = Masker::new(&session, server, credentials);
        self.background.spawn(async move { session.close().await });
        let late = format!("listing the tools did not end within {limit:?} of connecting");
        let listed = listed.map_err(|_| ConnectFailure::new(ConnectStage::Listing, late))?;
        let list = listed.map_err(|error| ConnectFailure::of(server, &error))?;
        let skipped = list.skipped.iter().map(|tool| masker.text(tool.to_string()));
        Ok((masker.tools(&list.tools), skipped.collect()))
    }

    /// The tools that one server has now, as far as the caller may call them.
    pub async fn list_one(self: &Arc<Self>, access: &Access) -> Result<ServedTools, CallError> {
        let (server, upstream) =
            (&access.server, self.upstreams.lease(access, Purpose::Request).await?);
        let listing = upstream.list_tools(server, Duration::ZERO).await?;
        self.store_listing(&upstream, server, When::Changed).await;
        let tools = listing.tools().iter();
        let tools =
            tools.filter(|tool| server.serves(tool) && server.allows(&access.who, tool.name()));
        Ok(ServedTools {
            tools: tools.map(|tool| tool.definition().clone()).collect(),
            unavailable: Vec::new(),
        })
    }

    /// The tool as this upstream defines it, if it may be called. Under any rule it must be listed
    /// by exactly this name, since a server may be lenient about spelling. Otherwise the server
    /// decides, as it may have tools that it does not list.
    pub async fn callable_tool(
        &self,
        access: &Access,
        upstream: &Upstream,
        name: &str,
    ) -> Result<Option<Tool>, CallError> {
        let server = &access.server;
        if !server.settings.pinned
            && let Some(tool) = upstream.listings.latest().and_then(|it| it.get(name).cloned())
        {
            return Ok(Some(tool));
        }
        let listed = upstream.list_tools(server, self.config.pin_check_interval).await;
        match listed.map(|listing| listing.get(name).cloned()) {
            Ok(Some(tool)) if server.holds(&tool) => {
                // So that the editor finds the change that the caller is told of.
                Box::pin(self.store_listing(upstream, server, When::Changed)).await;
                Err(CallError::Refused(format!(
                    "the tool `{name:.255}` is new or has changed, and is held until an editor runs \
                     `mcp-registry approve {}`",
                    server.id
                )))
            }
            Ok(Some(tool)) => Ok(Some(tool)),
            _ if access.is_unguarded() => Ok(None),
            Ok(None) => Err(CallError::unknown_tool(name)),
            Err(error) => Err(error),
        }
    }

    /// The one place where discovered tools are stored. Only the connect route passes `connected`.
    ///
    /// Nothing is stored if the record has been changed or deleted since `server` was read.
    pub(super) async fn store_discovery(
        &self,
        server: &Server,
        tools: Option<&[Tool]>,
        connected: Option<bool>,
    ) -> Result<(), Error> {
        let Some((mut write, mut current)) = self.servers.begin_if_unchanged(server).await? else {
            return Ok(());
        };
        let connected = connected.filter(|connected| *connected != current.connected);
        let has_new_tools = match tools {
            Some(tools) => current.record_tools(&mut write, tools).await?,
            None => false,
        };
        if let Some(connected) = connected {
            current.connected = connected;
            write.update_server(current.columns()?).await?;
        }
        if has_new_tools || connected.is_some() {
            write.commit_discovery(current.change()).await?;
        }
        Ok(())
    }
}
