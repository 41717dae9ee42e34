//! Reaching a registered server, and storing what is found there.

use mcp_core::{
    Headers, Tool, Transport,
    connect::{self, ErrorKind, Session, Stage, ToolList},
    registry::{ConnectStage, McpServerConnection, McpServerTool},
};
use tokio::time::{Instant, timeout_at};

use super::{Principal, Registry, Server, relay::user_headers_for_connect};
use crate::{Error, request_id, store::Write};

/// Why a registered server was not reached. The message holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ConnectFailure {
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
        self.connect_server_with(who, id, &Headers::new()).await
    }

    /// Likewise, with the editor's own values for the user headers that the server requires.
    pub async fn connect_server_with(
        &self,
        who: &Principal,
        id: &str,
        user_headers: &Headers,
    ) -> Result<McpServerConnection, Error> {
        let server = self.server(who, id).await?;
        user_headers_for_connect(&server, user_headers)?;
        let _slot = self.0.connects.try_acquire().map_err(|_| {
            let limit = self.0.config.max_connects;
            Error::Busy(format!("over the limit of {limit} connection attempts at once"))
        })?;
        let outcome = self.discover(&server, user_headers).await;
        if outcome.is_ok() {
            self.forget_setbacks(&server);
        }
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
    async fn discover(
        &self,
        server: &Server,
        user_headers: &Headers,
    ) -> Result<ToolList, ConnectFailure> {
        let patience = self.0.config.limits.connect_timeout;
        let deadline = Instant::now() + patience;
        let session = self.open_session(server, user_headers).await?;
        let listed = timeout_at(deadline, session.list_tools()).await;
        self.spawn(async move { session.close().await });
        let late = format!("listing the tools did not end within {patience:?} of connecting");
        let listed = listed.map_err(|_| ConnectFailure::new(ConnectStage::Listing, late))?;
        listed.map_err(|error| ConnectFailure::of(server, &error))
    }

    /// The only way to reach a registered server: its trust and the binding of its secrets apply.
    ///
    /// `user_headers` replace the stored ones, and an `Authorization` among them the OAuth token.
    pub(crate) async fn open_session(
        &self,
        server: &Server,
        user_headers: &Headers,
    ) -> Result<Session, ConnectFailure> {
        let mut transport = server.standing.release(&server.id, &server.settings)?;
        if let Transport::Http(http) = &mut transport {
            http.headers.extend(user_headers);
            http.client_credentials.take_if(|_| user_headers.get("authorization").is_some());
            http.headers.insert("Via", self.via()).expect("it is a plain header");
        }
        let builder = self.0.connector.session(transport).name(&server.settings.name);
        let connected = builder.trust(server.standing.trust()).connect().await;
        let (public, issuer) = match &connected {
            Ok(session) => (session.reached_open_network(), session.issuer()),
            Err(error) => (false, error.issuer()),
        };
        if let Err(error) = self.remember_destination(server, public, issuer).await {
            error.log_cause();
        }
        connected.map_err(|error| ConnectFailure::of(server, &error))
    }

    /// How the registry signs its requests, so that its gateway knows one that comes back to it.
    pub(crate) fn via(&self) -> String {
        format!("1.1 mcp-registry-{:.13}", self.0.store.identity.id)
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
        let connected = connected.filter(|connected| *connected != current.connected);
        let has_new_tools = match tools {
            Some(tools) => current.record_tools(&mut write, tools).await?,
            None => false,
        };
        if let Some(connected) = connected {
            current.connected = connected;
            write.update_server(&current).await?;
        }
        if has_new_tools || connected.is_some() {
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
