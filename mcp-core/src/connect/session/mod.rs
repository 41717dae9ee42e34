//! A conversation with one server: the handshake, requests, listings, tasks and subscriptions.

mod answers;
mod builder;
mod connection;
mod connector;
mod handshake;
mod listing;
mod request;
mod resources;
mod retry;
mod rounds;
mod sender;
mod server_info;
mod settings;
mod spans;
mod subscription;

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;
use tracing::{Instrument, Span};

pub use self::{
    answers::typed,
    builder::SessionBuilder,
    connector::{Connector, ConnectorBuilder},
    listing::{Catalog, ToolList},
    request::Request,
    server_info::ServerInfo,
    subscription::Subscription,
};
use self::{
    connection::Connection,
    handshake::{EarlyPage, Handshake},
    settings::Settings,
};
use super::{Error, ErrorKind, Stage, http_client::HttpClient};
use crate::{Json, JsonObject, Tool, ToolResult, protocol::method, trace};

/// A conversation with one server under one set of credentials.
///
/// Clones share it, and requests on it run concurrently. After a lost connection the next request
/// reconnects. Dropping a request's future cancels the request; dropping the last clone ends the
/// session in the background, which [`close`](Self::close) waits for.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    settings: Arc<Settings>,
    current: Mutex<Arc<Connection>>,
    reconnecting: tokio::sync::Mutex<()>,
    _close_on_drop: DropGuard,
}

impl SessionBuilder {
    /// Launches or reaches the server and agrees on a protocol revision.
    pub async fn connect(self) -> Result<Session, Error> {
        Ok(Box::pin(Session::open(self, false)).await?.0)
    }

    /// Connects, and lists the tools as [`Session::list_tools_again`] does. With a stateless server
    /// the two take one round trip, since both requests go out together.
    pub async fn connect_and_list(self, earlier: &ToolList) -> Result<(Session, ToolList), Error> {
        let (session, early_page) = Box::pin(Session::open(self, true)).await?;
        let tools = session.read_tools(earlier, early_page).await?;
        Ok((session, tools))
    }

    /// The steps of its [`sign_in`](Self::sign_in), under its trust and limits. `None` if it has
    /// none, or the target is not a URL.
    #[cfg(feature = "sign-in")]
    pub fn sign_in_steps(mut self) -> Option<crate::connect::SignInSteps> {
        let (settings, http) = (self.sign_in.take()?, self.target.http_mut()?.clone());
        let context = Settings::new(self).context;
        let server = crate::connect::auth::Server { context, http };
        Some(crate::connect::SignInSteps { settings, server })
    }
}

impl Session {
    async fn open(
        builder: SessionBuilder,
        lists_early: bool,
    ) -> Result<(Self, Option<EarlyPage>), Error> {
        let settings = Arc::new(Settings::new(builder));
        let close_on_drop = settings.context.closed.clone().drop_guard();
        let span = spans::connect(&settings.dialer);
        let mut handshake = Handshake::new(&settings, lists_early);
        let connection = handshake.connect().instrument(span.clone()).await;
        let inner = Inner {
            current: Mutex::new(Arc::new(connection.map_err(|it| settings.report(it, &span))?)),
            settings: settings.clone(),
            reconnecting: tokio::sync::Mutex::new(()),
            _close_on_drop: close_on_drop,
        };
        Ok((Self(Arc::new(inner)), handshake.early_page))
    }

    /// What the server said about itself when we last connected.
    pub fn server(&self) -> Arc<ServerInfo> {
        self.0.current.lock().server.clone()
    }

    /// Whether the next request can be sent without reconnecting.
    pub fn is_alive(&self) -> bool {
        self.0.current.lock().sender.link.inbox.is_usable()
            && !self.0.settings.context.closed.is_cancelled()
    }

    /// Whether the server may keep state for this session: true unless it speaks stateless HTTP.
    pub fn is_stateful(&self) -> bool {
        !self.0.current.lock().sender.is_stateless()
    }

    /// Whether a guarded session found its server at a public address or in an allowed network.
    pub fn reached_open_network(&self) -> bool {
        self.0.settings.context.http.get().is_some_and(HttpClient::is_open)
    }

    /// The discovered issuer that the client secret goes to, for the life of the session. Put it in
    /// [`TokenEndpoint::Discover`](crate::TokenEndpoint::Discover) to hold later sessions to it.
    pub fn issuer(&self) -> Option<&str> {
        self.0.settings.issuer()
    }

    /// Calls a tool. A tool that fails gives `Ok`, with [`ToolResult::is_error`] set.
    pub async fn call_tool(&self, tool: &Tool, arguments: Json) -> Result<ToolResult, Error> {
        self.request(Request::call(tool, arguments)).await.map(ToolResult::from)
    }

    /// Sends a request and returns its final result. It answers the server's `input_required`
    /// rounds, and waits for a task.
    pub async fn request(&self, request: Request) -> Result<Json, Error> {
        let span = self.span(&request.method, &request.params);
        self.call(span, Box::pin(self.send_and_follow(request))).await
    }

    /// Sends a request once and returns whatever result comes, for a gateway whose own caller takes
    /// the next step. The protocol fields in the request's `_meta` stand in place of ours, and are
    /// left out for an older server.
    pub async fn send(&self, request: Request) -> Result<Json, Error> {
        let span = self.span(&request.method, &request.params);
        self.call(span, Box::pin(self.round_trip(&request))).await
    }

    /// Checks that the server still answers, within the connect deadline. Like any request, it
    /// reconnects first unless the session [is alive](Self::is_alive).
    pub async fn ping(&self) -> Result<(), Error> {
        // Revision 2026-07-28 has no `ping`.
        let method = if self.server().is_modern() { method::DISCOVER } else { method::PING };
        let pinging = async {
            match self.round_trip(&Request::new(method)).await {
                // A server that does not know the method has answered all the same.
                Err(error) if error.is_method_not_found() => Ok(()),
                outcome => outcome.map(drop),
            }
        };
        self.operation(method, Stage::Connection, Box::pin(pinging)).await
    }

    /// Ends the session for every clone, and waits until its tasks and processes have gone.
    pub async fn close(&self) {
        let context = &self.0.settings.context;
        context.closed.cancel();
        context.tasks.close();
        context.tasks.wait().await;
    }

    fn span(&self, method: &str, params: &JsonObject) -> Span {
        let span = spans::request(&self.0.settings.dialer, method, params);
        if !span.is_disabled() {
            span.record("mcp.protocol.version", &*self.server().protocol_version);
        }
        span
    }

    async fn call(
        &self,
        span: Span,
        work: impl Future<Output = Result<Json, Error>>,
    ) -> Result<Json, Error> {
        let context = &self.0.settings.context;
        let result = self.run(span.clone(), Stage::Call, context.limits.call_timeout, work).await?;
        // A tool's complaint often quotes the credential that it was given.
        let is_error = ToolResult::reports_error(&result);
        if is_error {
            trace::fail(&span, trace::TOOL_ERROR);
        }
        // The caller never saw a fetched token, and so could not remove it.
        let may_leak = is_error || self.0.settings.fetches_tokens;
        Ok(if may_leak { self.scrubber().scrub_json(result) } else { result })
    }

    /// Knows the session's credentials, fetched tokens included. Asking again is cheap, and gives
    /// another scrubber only after a new token.
    pub fn scrubber(&self) -> Arc<crate::Scrubber> {
        self.0.settings.context.redactor.scrubber()
    }

    async fn operation<T>(
        &self,
        method: &str,
        stage: Stage,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self.0.settings.context.limits.connect_timeout;
        self.run(self.span(method, &JsonObject::new()), stage, limit, work).await
    }

    /// What every operation has: a span, a deadline, an end on closing, and a presentable error.
    /// Callers box `work`, since each wrapper here would otherwise hold a copy of it.
    async fn run<T>(
        &self,
        span: Span,
        stage: Stage,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let (settings, context) = (&self.0.settings, &self.0.settings.context);
        if context.closed.is_cancelled() {
            return Err(settings.report(Error::closed().at(stage), &span));
        }
        let work = context.closed.run_until_cancelled(settings.within(limit, work));
        let outcome = work.instrument(span.clone()).await;
        outcome.unwrap_or_else(|| Err(Error::closed().sent(true))).map_err(|error| {
            let error = error.at(stage);
            let is_unexplained = error.stage() == stage
                && matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Timeout);
            let diagnosis =
                is_unexplained.then(|| self.0.current.lock().sender.link.inbox.diagnosis());
            settings.report(error.with_note(diagnosis.flatten()), &span)
        })
    }

    /// The current connection, replaced first if it is spent: once, however many callers wait.
    async fn connection(&self) -> Result<Arc<Connection>, Error> {
        let usable =
            || Some(self.0.current.lock().clone()).filter(|it| it.sender.link.inbox.is_usable());
        if let Some(connection) = usable() {
            return Ok(connection);
        }
        let _turn = self.0.reconnecting.lock().await;
        if let Some(connection) = usable() {
            return Ok(connection);
        }
        let connection =
            Arc::new(Box::pin(Handshake::new(&self.0.settings, false).connect()).await?);
        *self.0.current.lock() = connection.clone();
        Ok(connection)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("name", &self.0.settings.context.name)
            .finish_non_exhaustive()
    }
}
