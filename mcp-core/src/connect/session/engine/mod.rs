//! Runs rmcp's client on a [`Link`].
//!
//! rmcp drives the handshake, numbers requests, supplies their metadata and runs the server's
//! questions. Its types would drop unknown fields and round wide integers, so parameters and
//! results travel beside its messages, as text.

mod adapter;
mod client;
mod intake;

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::{
    ClientLifecycleMode, RoleClient,
    model::{ClientRequest, CustomRequest, ProtocolVersion},
    service::RunningService,
};
use serde::{Deserialize, de::IgnoredAny};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Span;

pub(crate) use self::intake::Intake;
use self::{adapter::Adapter, client::Client};
use crate::connect::{
    Error, Request, ServerInfo,
    session::request::member,
    session::spans,
    transport::{Link, Route},
};
use crate::{Json, JsonObject, trace};

const PROTOCOL_META: &str = "io.modelcontextprotocol/";
const LOG_LEVEL_META: &str = "io.modelcontextprotocol/logLevel";

/// A link on which the handshake has succeeded.
pub(crate) struct Connection {
    pub link: Arc<Link>,
    pub server: Arc<ServerInfo>,
    running: RunningService<RoleClient, Client>,
}

/// A request on its way through rmcp, and the way back for its outcome.
#[derive(Clone)]
struct Parcel(Arc<Mutex<Option<(Request, Span, OutcomeSender)>>>);

type OutcomeSender = oneshot::Sender<Result<Json, Error>>;

impl Connection {
    /// Runs one handshake: `server/discover` or `initialize`, whichever `version` has.
    pub async fn start(link: &Arc<Link>, version: &ProtocolVersion) -> Result<Self, Error> {
        let context = link.inbox.context.clone();
        let is_modern = !version.has_initialize();
        link.set_protocol_version(is_modern.then_some(version.as_str()));
        let greeting = Arc::new(Mutex::new(None));
        let method = if is_modern { "server/discover" } else { "initialize" };
        let span = spans::request(&context, method, &JsonObject::new());
        let mut trace_meta = JsonObject::new();
        trace::write_meta(&span, &mut trace_meta);
        let adapter = Adapter::new(link, version, &greeting, trace_meta);
        let mode = if is_modern {
            ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] }
        } else {
            ClientLifecycleMode::Initialize
        };
        let stop = context.closed.child_token();
        let client = Client { context, version: version.clone() };
        let start = rmcp::service::serve_client_with_lifecycle_and_ct(client, adapter, mode, stop);
        // rmcp's loop keeps open whichever span it starts in. A new task is in none.
        let started = AbortOnDropHandle::new(tokio::spawn(start)).await;
        let started = started.map_err(|_| Error::closed())?;
        let outcome = match (started, greeting.lock().take()) {
            (Ok(running), Some(Ok(server))) => {
                Ok(Self { link: link.clone(), server: Arc::new(server), running })
            }
            (_, Some(Err(error))) => Err(error),
            (Err(error), Some(Ok(_))) => Err(Error::protocol(error.to_string())),
            (_, None) => Err(Error::closed()),
        };
        match &outcome {
            Ok(it) => _ = span.record("mcp.protocol.version", &*it.server.protocol_version),
            Err(error) => spans::fail(&span, error),
        }
        outcome
    }

    /// One request and its reply. Dropping the future cancels the request.
    pub async fn exchange(&self, request: Request) -> Result<Json, Error> {
        let mut message = CustomRequest::new(request.method.clone(), None);
        let (sender, outcome) = oneshot::channel();
        message.extensions.insert(Parcel(Arc::new(Mutex::new(Some((
            request,
            Span::current(),
            sender,
        ))))));
        let message = ClientRequest::CustomRequest(message);
        let handle = self.running.send_cancellable_request(message, Default::default());
        let _handle = handle.await.map_err(|_| Error::closed())?;
        outcome.await.unwrap_or_else(|_| Err(Error::closed().in_doubt(true)))
    }

    /// Like [`exchange`](Self::exchange). Where the caller and the server both speak stateless
    /// HTTP, rmcp has nothing to add, and the request goes straight to the link.
    pub async fn relay(&self, request: Request) -> Result<Json, Error> {
        #[derive(Default, Deserialize)]
        struct Marks {
            #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
            version: Option<IgnoredAny>,
            #[serde(rename = "progressToken")]
            progress_token: Option<IgnoredAny>,
        }
        let marks: Marks = member(&request.params, "_meta").unwrap_or_default();
        let is_stateless = self.server.is_modern() && self.link.is_streamable_http();
        if is_stateless && marks.version.is_some() {
            let meta = marks.progress_token.and_then(|_| member(&request.params, "_meta"));
            Box::pin(send(&self.link, request, meta, true)).await
        } else {
            self.exchange(request).await
        }
    }
}

/// Completes a request's `_meta` for the server's revision, and sends it. With no `meta`, that of
/// the request has no progress token, and is taken apart only if something in it must change.
async fn send(
    link: &Arc<Link>,
    mut request: Request,
    mut meta: Option<JsonObject>,
    is_modern: bool,
) -> Result<Json, Error> {
    let settings = &link.inbox.context.settings;
    let id = link.inbox.intake.next_id();
    let own = || member(&request.params, "_meta").unwrap_or_default();
    if !is_modern {
        let meta = meta.get_or_insert_with(own);
        meta.retain(|key, _| !key.starts_with(PROTOCOL_META) || key.ends_with("/related-task"));
    } else if let Some(level) = &settings.log_level {
        let meta = meta.get_or_insert_with(own);
        meta.entry(LOG_LEVEL_META.into()).or_insert_with(|| Json::of(level));
    }
    // Asking for progress makes many servers stream their reply, so we ask only if someone listens.
    let wants_progress = meta.as_ref().is_some_and(|meta| meta.contains_key("progressToken"))
        || request.method == "tools/call"
            && request.sink.is_none()
            && settings.on_notification.is_some();
    let route = Route {
        sink: request.sink.take(),
        progress_token: wants_progress
            .then(|| meta.get_or_insert_with(own).insert("progressToken".into(), Json::of(&id)))
            .flatten(),
        is_subscription: request.method == "subscriptions/listen",
    };
    let span = Span::current();
    if !span.is_disabled() {
        span.record("jsonrpc.request.id", tracing::field::display(id));
        trace::write_meta(&span, meta.get_or_insert_with(own));
    }
    match meta {
        Some(meta) if meta.is_empty() => drop(request.params.shift_remove("_meta")),
        Some(meta) => drop(request.params.insert("_meta".into(), Json::of(&meta))),
        None => {}
    }
    link.round_trip(id, &request, route, is_modern).await
}
