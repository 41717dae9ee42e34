pub(super) mod builder;
pub(super) mod connector;
pub(super) mod context;
pub(super) mod engine;
pub(super) mod handshake;
pub(super) mod listing;
pub(super) mod patience;
pub(super) mod questions;
pub(super) mod request;
pub(super) mod rounds;
pub(super) mod server_info;
pub(super) mod spans;
pub(super) mod subscription;

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;
use tracing::{Instrument, Span};

use crate::connect::{
    Error, ErrorKind, Request, ServerInfo, SessionBuilder, Stage, session::context::Context,
    session::engine::Connection,
};
use crate::{Json, JsonObject, Tool, ToolResult, trace};

/// A conversation with one server under one set of credentials.
///
/// Clones share it, and requests on it run concurrently. After a lost connection the next request
/// reconnects. Dropping a request's future cancels the request; dropping the last clone ends the
/// session in the background, which [`close`](Self::close) waits for.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    context: Arc<Context>,
    current: Mutex<Arc<Connection>>,
    reconnecting: tokio::sync::Mutex<()>,
    _close_on_drop: DropGuard,
}

impl Session {
    pub(crate) async fn open(settings: SessionBuilder) -> Result<Self, Error> {
        let context = Context::new(settings);
        let close_on_drop = context.closed.clone().drop_guard();
        let span = spans::connect(&context);
        let connecting = handshake::connect(&context).instrument(span.clone());
        let connection = connecting.await.map_err(|error| context.report(error, &span))?;
        Ok(Self(Arc::new(Inner {
            context,
            current: Mutex::new(Arc::new(connection)),
            reconnecting: tokio::sync::Mutex::new(()),
            _close_on_drop: close_on_drop,
        })))
    }

    /// What the server said about itself when we last connected.
    pub fn server(&self) -> Arc<ServerInfo> {
        self.0.current.lock().server.clone()
    }

    /// Whether the next request can be sent without reconnecting.
    pub fn is_alive(&self) -> bool {
        self.0.current.lock().link.inbox.is_usable() && !self.0.context.closed.is_cancelled()
    }

    /// Whether the server may keep state for this session: true unless it speaks stateless HTTP.
    pub fn is_stateful(&self) -> bool {
        let connection = self.0.current.lock();
        !(connection.server.is_modern() && connection.link.is_streamable_http())
    }

    /// Whether a guarded session found its server at a public address or in an allowed network.
    pub fn reached_open_network(&self) -> bool {
        self.0.context.reached_open_network()
    }

    /// The discovered issuer that the client secret goes to, for the life of the session. Put it in
    /// [`TokenEndpoint::Discover`](crate::TokenEndpoint::Discover) to hold later sessions to it.
    pub fn issuer(&self) -> Option<&str> {
        self.0.context.issuer()
    }

    /// Calls a tool. A tool that fails gives `Ok`, with [`ToolResult::is_error`] set.
    pub async fn call_tool(&self, tool: &Tool, arguments: Json) -> Result<ToolResult, Error> {
        self.request(Request::call(tool, arguments)).await.map(ToolResult::from)
    }

    /// Sends a request and sees it through: answers the server's `input_required` rounds, and waits
    /// for a task.
    pub async fn request(&self, request: Request) -> Result<Json, Error> {
        let span = self.span(&request.method, &request.params);
        self.call(span, Box::pin(self.see_through(request))).await
    }

    /// Sends a request once and returns whatever result comes, for a gateway whose own caller takes
    /// the next step. The protocol fields in the request's `_meta` stand in place of ours, and are
    /// left out for an older server.
    pub async fn relay(&self, request: Request) -> Result<Json, Error> {
        let span = self.span(&request.method, &request.params);
        self.call(span, Box::pin(self.send(request, true))).await
    }

    /// Ends the session for every clone, and waits until its tasks and processes have gone.
    pub async fn close(&self) {
        let context = &self.0.context;
        context.closed.cancel();
        context.tasks.close();
        context.tasks.wait().await;
    }

    fn span(&self, method: &str, params: &JsonObject) -> Span {
        let span = spans::request(&self.0.context, method, params);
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
        let context = &self.0.context;
        let result =
            self.run(span.clone(), Stage::Call, context.settings.limits.call_timeout, work).await?;
        // A tool's complaint often quotes the credential that it was given.
        let is_error = ToolResult::reports_error(&result);
        if is_error {
            trace::fail(&span, trace::TOOL_ERROR);
        }
        // The caller never saw a fetched token, and so could not remove it.
        let may_leak = is_error || context.fetches_tokens();
        Ok(if may_leak { context.redactor.scrub_json(result) } else { result })
    }

    /// Knows the session's credentials, fetched tokens included. Asking again is cheap, and gives
    /// another scrubber only after a new token.
    pub fn scrubber(&self) -> Arc<crate::Scrubber> {
        self.0.context.redactor.scrubber()
    }

    pub(crate) async fn operation<T>(
        &self,
        method: &str,
        stage: Stage,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let context = &self.0.context;
        self.run(
            self.span(method, &JsonObject::new()),
            stage,
            context.settings.limits.connect_timeout,
            work,
        )
        .await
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
        let context = &self.0.context;
        if context.closed.is_cancelled() {
            return Err(context.report(Error::closed().at(stage), &span));
        }
        let work = context.closed.run_until_cancelled(context.within(limit, work));
        let outcome = work.instrument(span.clone()).await;
        outcome.unwrap_or_else(|| Err(Error::closed().in_doubt(true))).map_err(|error| {
            let error = error.at(stage);
            let is_unexplained = error.stage() == stage
                && matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Timeout);
            let diagnosis = is_unexplained.then(|| self.0.current.lock().link.inbox.diagnosis());
            context.report(error.with_note(diagnosis.flatten()), &span)
        })
    }

    /// One request. If the server turned it away for its session or revision, it did not run, and
    /// goes once more after a new handshake.
    pub(crate) async fn send(&self, request: Request, is_relayed: bool) -> Result<Json, Error> {
        match self.send_once(request.clone(), is_relayed).await {
            Err(error) if error.is_session_refusal() => self.send_once(request, is_relayed).await,
            outcome => outcome,
        }
    }

    async fn send_once(&self, request: Request, is_relayed: bool) -> Result<Json, Error> {
        let connection = self.connection().await?;
        if is_relayed && connection.server.is_modern() {
            connection.relay(request).await
        } else {
            connection.exchange(request).await
        }
    }

    /// The current connection, replaced first if it is spent: once, however many callers wait.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>, Error> {
        let usable = || Some(self.0.current.lock().clone()).filter(|it| it.link.inbox.is_usable());
        if let Some(connection) = usable() {
            return Ok(connection);
        }
        let _turn = self.0.reconnecting.lock().await;
        if let Some(connection) = usable() {
            return Ok(connection);
        }
        let connection = Arc::new(Box::pin(handshake::connect(&self.0.context)).await?);
        *self.0.current.lock() = connection.clone();
        Ok(connection)
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("name", &self.0.context.settings.name)
            .finish_non_exhaustive()
    }
}
