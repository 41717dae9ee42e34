use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, DiscoverResult, ErrorCode, GetExtensions, GetMeta,
        InitializeResult, JsonRpcMessage, ProtocolVersion, RequestId, ServerJsonRpcMessage,
        ServerResult,
    },
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;

use super::{Parcel, send};
use crate::{
    Json, JsonObject,
    connect::{
        BoxFuture, Error, Request, RpcError, ServerInfo,
        session::request::member,
        transport::{Link, Route},
    },
};

/// Where the handshake's outcome is left, in full.
type Greeting = Arc<Mutex<Option<Result<ServerInfo, Error>>>>;

/// A link as an rmcp transport.
pub(super) struct Adapter {
    link: Arc<Link>,
    version: ProtocolVersion,
    incoming: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
    greeting: Greeting,
    /// The trace context for the handshake's `_meta`.
    trace_meta: JsonObject,
    /// Polled by `receive`, so that rmcp can answer a ping that comes before the handshake's reply.
    greeting_in_flight: Option<BoxFuture<'static, ServerJsonRpcMessage>>,
    _running: TaskTrackerToken,
}

impl Adapter {
    pub fn new(
        link: &Arc<Link>,
        version: &ProtocolVersion,
        greeting: &Greeting,
        trace_meta: JsonObject,
    ) -> Self {
        Self {
            link: link.clone(),
            version: version.clone(),
            incoming: link.inbox.intake.reopen(),
            greeting: greeting.clone(),
            trace_meta,
            greeting_in_flight: None,
            _running: link.inbox.context.tasks.token(),
        }
    }

    fn call(
        &self,
        mut message: ClientRequest,
        id: RequestId,
        parcel: Parcel,
    ) -> BoxFuture<'static, ()> {
        let (link, is_modern) = (self.link.clone(), !self.version.has_initialize());
        Box::pin(async move {
            let Some((request, span, mut outcome)) = parcel.0.lock().take() else { return };
            let supplied = std::mem::take(&mut message.get_meta_mut().0.0);
            let supplied = supplied.into_iter().filter(|(key, _)| key != "progressToken");
            let mut meta: JsonObject = supplied.map(|(key, value)| (key, value.into())).collect();
            meta.extend(member::<JsonObject>(&request.params, "_meta").unwrap_or_default());
            tokio::select! {
                biased;
                () = outcome.closed() => {}
                result = send(&link, request, Some(meta), is_modern).instrument(span) => drop(outcome.send(result)),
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
        let mut request = Request::with_params(message.method(), params.unwrap_or_default());
        if !self.trace_meta.is_empty() {
            let mut meta: JsonObject = member(&request.params, "_meta").unwrap_or_default();
            meta.extend(self.trace_meta.clone());
            request = request.param("_meta", Json::of(&meta));
        }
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
