//! Reaching a registered server, and storing what is found there.

use mcp_core::{
    Tool,
    connect::{self, ErrorKind, Session, SessionBuilder, Stage, ToolList, Trust},
    registry::{ConnectStage, McpServerConnection, McpServerTool},
};
use tokio::time::{Instant, timeout_at};

use super::{Principal, Registry, Server};
use crate::{Error, request_id, store::Write};

/// Why a registered server was not reached. The message holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ConnectFailure {
    /// Where it failed.
    pub stage: ConnectStage,
    /// The cause, and the fix if there is one.
    pub message: String,
}

impl ConnectFailure {
    pub(super) fn new(stage: ConnectStage, message: impl Into<String>) -> Self {
        Self { stage, message: message.into() }
    }

    /// The id is safe to paste into a shell, which the name is not.
    pub(super) fn needs_trust(id: &str, reason: &str) -> Self {
        let message = format!("{reason}; an operator must run `mcp-registry trust {id}`");
        Self::new(ConnectStage::Trust, message)
    }

    pub(crate) fn of(server: &Server, error: &connect::Error) -> Self {
        if error.kind() == ErrorKind::Untrusted {
            return Self::needs_trust(&server.id, &error.to_string());
        }
        let stage = match error.stage() {
            Stage::Launch => ConnectStage::Launch,
            Stage::NameLookup => ConnectStage::NameLookup,
            Stage::Connection => ConnectStage::Connection,
            Stage::Tls => ConnectStage::Tls,
            Stage::Token => ConnectStage::Token,
            Stage::Handshake => ConnectStage::Handshake,
            _ => ConnectStage::Listing,
        };
        Self::new(stage, error.to_string())
    }
}

impl Registry {
    /// Connects, lists the tools and stores the outcome. A failed attempt is `Ok`. For editors.
    pub async fn connect_server(
        &self,
        who: &Principal,
        id: &str,
    ) -> Result<McpServerConnection, Error> {
        let server = self.server(who, id).await?;
        let _slot = self.0.connects.try_acquire().map_err(|_| {
            let limit = self.0.config.max_connects;
            Error::Busy(format!("over the limit of {limit} connection attempts at once"))
        })?;
        let outcome = self.discover(&server).await;
        let tools = outcome.as_ref().ok().map(|list| &*list.tools);
        self.store_discovery(&server, tools, Some(outcome.is_ok())).await?;
        Ok(match outcome {
            Ok(list) => McpServerConnection::succeeded(
                list.tools.iter().map(McpServerTool::from).collect(),
                list.skipped.iter().map(ToString::to_string).collect(),
            ),
            Err(failure) => {
                request_id::info!(server = id, stage = %failure.stage, "connection attempt failed");
                McpServerConnection::failed(failure.stage, failure.message)
            }
        })
    }

    /// The handshake and the listing share one deadline, which must end before a client's does.
    async fn discover(&self, server: &Server) -> Result<ToolList, ConnectFailure> {
        let patience = self.0.config.limits.connect_timeout;
        let deadline = Instant::now() + patience;
        let session = self.open_session(server, |builder| builder).await?;
        let listed = timeout_at(deadline, session.list_tools()).await;
        self.spawn(async move { session.close().await });
        let late = format!("listing the tools did not end within {patience:?} of connecting");
        let listed = listed.map_err(|_| ConnectFailure::new(ConnectStage::Listing, late))?;
        listed.map_err(|error| ConnectFailure::of(server, &error))
    }

    /// The only way to reach a registered server: its trust and the binding of its secrets apply.
    ///
    /// `adjust` adds the caller's own settings, such as headers and handlers.
    pub(crate) async fn open_session(
        &self,
        server: &Server,
        adjust: impl FnOnce(SessionBuilder) -> SessionBuilder,
    ) -> Result<Session, ConnectFailure> {
        let transport = server.standing.release(&server.id, &server.settings)?;
        let trust = if server.standing.may_go_inside() { Trust::Trusted } else { Trust::Untrusted };
        let builder = adjust(self.0.connector.session(transport).name(&server.settings.name));
        let connected = builder.trust(trust).connect().await;
        let (public, issuer) = match &connected {
            Ok(session) => (session.reached_open_network(), session.issuer()),
            Err(error) => (false, error.issuer()),
        };
        if let Err(error) = self.remember_destination(server, public, issuer).await {
            error.log_cause();
        }
        connected.map_err(|error| ConnectFailure::of(server, &error))
    }

    /// Binds the record to what its first session found, for all later ones.
    async fn remember_destination(
        &self,
        server: &Server,
        public: bool,
        issuer: Option<&str>,
    ) -> Result<(), Error> {
        if server.standing.having_reached(public, issuer) == server.standing {
            return Ok(());
        }
        let Some((mut write, mut current)) = self.begin_if_unchanged(server).await? else {
            return Ok(());
        };
        current.standing = current.standing.having_reached(public, issuer);
        write.update_server(&current).await?;
        self.commit(write, current.change()).await
    }

    /// The one place where discovered tools are stored. Only the connect route passes `connected`.
    ///
    /// Nothing is stored if the record has been changed or deleted since `server` was read.
    pub(crate) async fn store_discovery(
        &self,
        server: &Server,
        tools: Option<&[Tool]>,
        connected: Option<bool>,
    ) -> Result<(), Error> {
        let Some((mut write, mut current)) = self.begin_if_unchanged(server).await? else {
            return Ok(());
        };
        let tools = tools.filter(|tools| current.tools.as_deref() != Some(tools));
        let connected = connected.filter(|connected| *connected != current.connected);
        if let Some(tools) = tools {
            write.set_tools(&server.id, tools).await?;
        }
        if let Some(connected) = connected {
            current.connected = connected;
            write.update_server(&current).await?;
        }
        if tools.is_some() || connected.is_some() {
            self.commit(write, current.change()).await?;
        }
        Ok(())
    }

    async fn begin_if_unchanged(
        &self,
        server: &Server,
    ) -> Result<Option<(Write<'_>, Server)>, Error> {
        let write = self.0.store.begin().await?;
        let current = self.0.store.server(&server.project_id, &server.id).await?;
        Ok(current.filter(|current| current.revision == server.revision).map(|now| (write, now)))
    }
}
