//! Runs rmcp's client on a [`Link`].
//!
//! rmcp drives the handshake, numbers requests, supplies their metadata and runs the server's
//! questions. Its types would drop unknown fields and round wide integers, so parameters and
//! results travel beside its messages, as text.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rmcp::{
    ClientLifecycleMode, ErrorData, RoleClient, Service,
    model::{
        CancelledNotification, CancelledNotificationParam, ClientConfig, ClientJsonRpcMessage,
        ClientRequest, ClientResult, CustomRequest, CustomResult, DiscoverResult, ErrorCode,
        GetExtensions, GetMeta, Implementation, InitializeResult, JsonRpcMessage, ProtocolVersion,
        RequestId, ServerJsonRpcMessage, ServerNotification, ServerRequest, ServerResult,
    },
    service::{NotificationContext, RequestContext, RunningService},
};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    BoxFuture, Error, Request, RpcError, ServerInfo,
    link::{Link, Route},
    request::member,
    session::Context,
};
use crate::{Json, JsonObject};

const PROTOCOL_META: &str = "io.modelcontextprotocol/";
const VERSION_META: &str = "io.modelcontextprotocol/protocolVersion";
const LOG_LEVEL_META: &str = "io.modelcontextprotocol/logLevel";
/// A server with this many unanswered questions gets no more of our memory.
const MAX_OPEN_QUESTIONS: usize = 64;

/// A link on which the handshake has succeeded.
pub(super) struct Connection {
    pub link: Arc<Link>,
    pub server: Arc<ServerInfo>,
    running: RunningService<RoleClient, Client>,
}

/// A request on its way through rmcp, and the way back for its outcome.
#[derive(Clone)]
struct Parcel(Arc<Mutex<Option<(Request, OutcomeSender)>>>);

type OutcomeSender = oneshot::Sender<Result<Json, Error>>;

impl Connection {
    /// Runs one handshake: `server/discover` or `initialize`, whichever `version` has.
    pub async fn start(link: &Arc<Link>, version: &ProtocolVersion) -> Result<Self, Error> {
        let context = link.inbox.context.clone();
        let is_modern = !version.has_initialize();
        link.set_protocol_version(is_modern.then_some(version.as_str()));
        let greeting = Arc::new(Mutex::new(None));
        let adapter = Adapter {
            link: link.clone(),
            version: version.clone(),
            incoming: link.inbox.intake.reopen(),
            greeting: greeting.clone(),
            greeting_in_flight: None,
            _running: context.tasks.token(),
        };
        let mode = if is_modern {
            ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] }
        } else {
            ClientLifecycleMode::Initialize
        };
        let stop = context.closed.child_token();
        let client = Client { context, version: version.clone() };
        let started =
            rmcp::service::serve_client_with_lifecycle_and_ct(client, adapter, mode, stop).await;
        match (started, greeting.lock().take()) {
            (Ok(running), Some(Ok(server))) => {
                Ok(Self { link: link.clone(), server: Arc::new(server), running })
            }
            (_, Some(Err(error))) => Err(error),
            (Err(error), Some(Ok(_))) => Err(Error::protocol(error.to_string())),
            (_, None) => Err(Error::closed()),
        }
    }

    /// One request and its reply. Dropping the future cancels the request.
    pub async fn exchange(&self, request: Request) -> Result<Json, Error> {
        let mut message = CustomRequest::new(request.method.clone(), None);
        let (sender, outcome) = oneshot::channel();
        message.extensions.insert(Parcel(Arc::new(Mutex::new(Some((request, sender))))));
        let message = ClientRequest::CustomRequest(message);
        let handle = self.running.send_cancellable_request(message, Default::default());
        let _handle = handle.await.map_err(|_| Error::closed())?;
        outcome.await.unwrap_or_else(|_| Err(Error::closed().in_doubt(true)))
    }

    /// Like [`exchange`](Self::exchange). Where the caller and the server both speak stateless
    /// HTTP, rmcp has nothing to add, and the request goes straight to the link.
    pub async fn relay(&self, request: Request) -> Result<Json, Error> {
        let meta: JsonObject = member(&request.params, "_meta").unwrap_or_default();
        let is_stateless = self.server.is_modern() && self.link.is_streamable_http();
        if is_stateless && meta.contains_key(VERSION_META) {
            Box::pin(send(&self.link, request, meta, true)).await
        } else {
            self.exchange(request).await
        }
    }
}

/// Completes a request's `_meta` for the server's revision, and sends it.
async fn send(
    link: &Arc<Link>,
    mut request: Request,
    mut meta: JsonObject,
    is_modern: bool,
) -> Result<Json, Error> {
    let settings = &link.inbox.context.settings;
    let id = link.inbox.intake.next_id();
    if !is_modern {
        meta.retain(|key, _| !key.starts_with(PROTOCOL_META) || key.ends_with("/related-task"));
    } else if let Some(level) = &settings.log_level {
        meta.entry(LOG_LEVEL_META.into()).or_insert_with(|| Json::of(level));
    }
    // Asking for progress makes many servers stream their reply, so we ask only if someone listens.
    let wants_progress = meta.contains_key("progressToken")
        || request.method == "tools/call"
            && request.sink.is_none()
            && settings.on_notification.is_some();
    let route = Route {
        sink: request.sink.take(),
        progress_token: wants_progress
            .then(|| meta.insert("progressToken".into(), Json::of(&id)))
            .flatten(),
        is_subscription: request.method == "subscriptions/listen",
    };
    if meta.is_empty() {
        request.params.shift_remove("_meta");
    } else {
        request.params.insert("_meta".into(), Json::of(&meta));
    }
    link.round_trip(id, &request, route, is_modern).await
}

/// The way from a link into rmcp, for the server's own requests.
#[derive(Default)]
pub(super) struct Intake {
    /// Ids go on counting across handshakes on one link, so a late reply is never taken for another.
    last_id: AtomicI64,
    sender: Mutex<Option<mpsc::UnboundedSender<ServerJsonRpcMessage>>>,
    /// The server's own ids, which may be any JSON, by the numbers that rmcp knows them by.
    questions: Mutex<HashMap<RequestId, Json>>,
}

/// The parameters of a server's request.
#[derive(Clone)]
struct Params(Json);

impl Intake {
    /// Starts at 1, since hand-written servers take an id of 0 for none.
    fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn reopen(&self) -> mpsc::UnboundedReceiver<ServerJsonRpcMessage> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.sender.lock() = Some(sender);
        receiver
    }

    fn push(&self, message: ServerJsonRpcMessage) {
        if let Some(sender) = &*self.sender.lock() {
            let _ = sender.send(message);
        }
    }

    pub fn ask(&self, servers_id: Json, method: String, params: Json) {
        let mut questions = self.questions.lock();
        if questions.len() >= MAX_OPEN_QUESTIONS {
            return;
        }
        let id = RequestId::Number(self.next_id());
        questions.insert(id.clone(), servers_id);
        let request = if method == "ping" {
            ServerRequest::PingRequest(Default::default())
        } else {
            let mut request = CustomRequest::new(method, None);
            request.extensions.insert(Params(params));
            ServerRequest::CustomRequest(request)
        };
        self.push(JsonRpcMessage::request(request, id));
    }

    pub fn withdraw(&self, servers_id: Option<&Json>) {
        for (id, _) in self.questions.lock().extract_if(|_, known| Some(&*known) == servers_id) {
            let notice =
                CancelledNotification::new(CancelledNotificationParam::new(Some(id), None));
            self.push(JsonRpcMessage::notification(notice.into()));
        }
    }
}

/// A link as an rmcp transport.
struct Adapter {
    link: Arc<Link>,
    version: ProtocolVersion,
    incoming: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
    greeting: Arc<Mutex<Option<Result<ServerInfo, Error>>>>,
    /// Polled by `receive`, so that rmcp can answer a ping that comes before the handshake's reply.
    greeting_in_flight: Option<BoxFuture<'static, ServerJsonRpcMessage>>,
    _running: TaskTrackerToken,
}

impl Adapter {
    fn call(
        &self,
        mut message: ClientRequest,
        id: RequestId,
        parcel: Parcel,
    ) -> BoxFuture<'static, ()> {
        let (link, is_modern) = (self.link.clone(), !self.version.has_initialize());
        Box::pin(async move {
            let Some((request, mut outcome)) = parcel.0.lock().take() else { return };
            let supplied = std::mem::take(&mut message.get_meta_mut().0.0);
            let supplied = supplied.into_iter().filter(|(key, _)| key != "progressToken");
            let mut meta: JsonObject = supplied.map(|(key, value)| (key, value.into())).collect();
            meta.extend(member::<JsonObject>(&request.params, "_meta").unwrap_or_default());
            tokio::select! {
                biased;
                () = outcome.closed() => {}
                result = send(&link, request, meta, is_modern) => drop(outcome.send(result)),
            }
            link.inbox.intake.push(JsonRpcMessage::response(ServerResult::empty(()), id));
        })
    }

    fn greet(
        &self,
        message: ClientRequest,
        id: RequestId,
    ) -> BoxFuture<'static, ServerJsonRpcMessage> {
        let (link, version, greeting) =
            (self.link.clone(), self.version.clone(), self.greeting.clone());
        let params = Json::of(&message).to_object().and_then(|it| member(&it, "params"));
        let request = Request::with_params(message.method(), params.unwrap_or_default());
        Box::pin(async move {
            let is_modern = !version.has_initialize();
            let wire_id = link.inbox.intake.next_id();
            let result = link.round_trip(wire_id, &request, Route::default(), is_modern).await;
            let reply = match &result {
                Ok(result) => JsonRpcMessage::response(typed_greeting(result, &version), id),
                Err(error) => JsonRpcMessage::error(typed_refusal(error), Some(id)),
            };
            let server =
                result.map(|result| ServerInfo::read(&result, version.as_str(), is_modern));
            if let Ok(server) = &server {
                link.set_protocol_version(Some(&server.protocol_version));
            }
            *greeting.lock() = Some(server);
            reply
        })
    }

    fn reply(
        &self,
        id: Option<RequestId>,
        key: &'static str,
        value: Json,
    ) -> BoxFuture<'static, ()> {
        let link = self.link.clone();
        Box::pin(async move {
            let questions = &link.inbox.intake.questions;
            let Some((servers_id, id)) =
                id.and_then(|id| Some((questions.lock().get(&id)?.clone(), id)))
            else {
                return;
            };
            let members = [("jsonrpc", Json::of("2.0")), ("id", servers_id), (key, value)];
            link.post(&indexmap::IndexMap::from(members)).await;
            questions.lock().remove(&id);
        })
    }
}

/// As much of a handshake's result as rmcp needs to go on, in a form that it always accepts.
fn typed_greeting(result: &Json, version: &ProtocolVersion) -> ServerResult {
    if version.has_initialize() {
        let result = InitializeResult::new(Default::default());
        return ServerResult::InitializeResult(result.with_protocol_version(version.clone()));
    }
    let supported = result.to_object().and_then(|result| member(&result, "supportedVersions"));
    ServerResult::DiscoverResult(DiscoverResult::new(
        supported.unwrap_or_default(),
        Default::default(),
    ))
}

/// Likewise for a refusal. rmcp logs these, so the server's words stay out.
fn typed_refusal(error: &Error) -> ErrorData {
    match error.rpc().filter(|rpc| rpc.code == RpcError::UNSUPPORTED_VERSION) {
        Some(rpc) => {
            let data = rpc.data.as_ref().and_then(Json::to_object).unwrap_or_default();
            let supported = json!({"supported": member::<Vec<String>>(&data, "supported")});
            ErrorData::new(ErrorCode::UNSUPPORTED_PROTOCOL_VERSION, "", Some(supported))
        }
        None => ErrorData::internal_error("", None),
    }
}

impl rmcp::transport::Transport<RoleClient> for Adapter {
    type Error = std::convert::Infallible;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        let sending = match message {
            JsonRpcMessage::Request(mut message) => match message.request.extensions_mut().remove()
            {
                Some(parcel) => self.call(message.request, message.id, parcel),
                None => {
                    self.greeting_in_flight = Some(self.greet(message.request, message.id));
                    Box::pin(async {})
                }
            },
            JsonRpcMessage::Response(it) => self.reply(Some(it.id), "result", Json::of(&it.result)),
            JsonRpcMessage::Error(it) => self.reply(it.id, "error", Json::of(&it.error)),
            JsonRpcMessage::Notification(_) => {
                let link = self.link.clone();
                Box::pin(async move { link.post(&message).await })
            }
        };
        sending.map(Ok)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let Some(greeting) = &mut self.greeting_in_flight else {
            return self.incoming.recv().await;
        };
        tokio::select! {
            reply = greeting => {
                self.greeting_in_flight = None;
                Some(reply)
            }
            message = self.incoming.recv() => message,
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        self.link.close().await;
        Ok(())
    }
}

/// Our side of the protocol, as rmcp sees it.
struct Client {
    context: Arc<Context>,
    version: ProtocolVersion,
}

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let Some(Params(params)) = context.extensions.get() else {
            return Ok(ClientResult::empty(()));
        };
        let answering = self.context.settings.answers.answer(request.method(), params.clone());
        let failed = |why: String| ErrorData::internal_error(why, None);
        match context.ct.run_until_cancelled(answering).await {
            Some(Ok(answer)) => {
                let answer = answer.parse().map_err(|error| failed(error.to_string()))?;
                Ok(ClientResult::CustomResult(CustomResult(answer)))
            }
            Some(Err(error)) if error.code == RpcError::METHOD_NOT_FOUND => {
                Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, error.message, None))
            }
            Some(Err(error)) => Err(failed(error.message)),
            None => Err(failed("cancelled".into())),
        }
    }

    /// The link has delivered them already, in order, which rmcp's task for each would not keep.
    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let capabilities =
            self.context.settings.answers.capabilities(!self.version.has_initialize());
        let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, identity).with_protocol_version(self.version.clone())
    }
}
