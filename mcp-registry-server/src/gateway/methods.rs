//! Takes each method of a POST to the part of `calls` that serves it.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderMap, StatusCode};
use mcp_core::{Json, registry::Role};
use serde_json::json;
use tracing::Instrument;

use super::{
    GatewayRequest,
    error_reply::ErrorReply,
    events,
    message::Message,
    reply::{Needs, Reply},
};
use crate::{
    CallError,
    calls::{Calls, ClientRequest, ClientSession, Context},
    catalog::ServedTools,
};

/// Many clients read only the first page, so a list is split only when it must be.
const PAGE_BYTES: usize = 8 << 20;
const LEGACY_ONLY: [&str; 5] =
    ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

impl GatewayRequest {
    pub(super) async fn post(self, message: Message) -> Response {
        let session = match message.is_modern || message.method == "initialize" {
            true => None,
            false => match self.session().await {
                Ok(session) => session,
                Err(error) => return error.answering(message.id).into_response(),
            },
        };
        let Some(id) = message.id.clone() else {
            if let (Some(session), "notifications/cancelled") = (session, &*message.method) {
                message.params.get("requestId").inspect(|id| session.cancel(id));
            }
            return StatusCode::ACCEPTED.into_response();
        };
        match (&*message.method, message.is_modern) {
            ("initialize", false) | ("server/discover", true) => {
                Box::pin(self.shake_hands(id, message)).await
            }
            ("subscriptions/listen", true) => Box::pin(self.listen(id, message)).await,
            _ => self.answer(id, message, session).await,
        }
    }

    /// Answers with JSON, unless a notification comes before the result.
    async fn answer(
        self,
        id: Json,
        mut message: Message,
        session: Option<Arc<ClientSession>>,
    ) -> Response {
        let observed = self.observe(&mut message);
        let Message { method, params, is_modern, wants_progress, log_level, .. } = message;
        let log_level = match &session {
            _ if is_modern => log_level,
            session => session.as_ref().map(|it| it.preferences.borrow().log_level()),
        };
        let has_events = (wants_progress || log_level.is_some()) && self.accepts_events();
        let (outbox, events) = has_events.then(events::channel).unzip();
        let (needs, role) = (Needs::of(&method, is_modern), self.context.who().role());
        let request = ClientRequest {
            method,
            params,
            is_modern,
            param_headers: is_modern.then(|| param_headers(&self.headers)),
            log_level,
            // A reader that is too far behind misses progress and log messages, never the result.
            sink: outbox.map(|outbox| Box::new(move |notice| _ = outbox.offer(&notice)) as _),
        };
        let Self { registry, context, delivery, .. } = self;
        let mut work: BoxFuture<Option<Reply>> = Box::pin(async move {
            let serving =
                std::pin::pin!(serve(&registry.calls, &context, session.as_deref(), request));
            let serving = std::pin::pin!(serving.instrument(observed.span.clone()));
            let outcome = match &session {
                Some(session) => session.run(&id, serving).await?,
                None => serving.await,
            };
            Some(match outcome {
                Ok(result) => {
                    observed.answered();
                    Reply::result(&id, result, needs)
                }
                Err(error) => observed
                    .refused(ErrorReply::of(error, role, is_modern))
                    .answering(Some(id))
                    .into(),
            })
        });
        let reply = match events {
            None => work.await,
            Some(mut events) => tokio::select! {
                biased;
                reply = &mut work => match events.has_begun() {
                    true => return events.into_response(delivery, async { reply }),
                    false => reply,
                },
                () = events.begin() => return events.into_response(delivery, work),
            },
        };
        match reply {
            Some(reply) => reply.into_response(delivery),
            // A cancelled request gets no reply, which only a stream can leave out.
            None => events::channel().1.into_response(delivery, async { None }),
        }
    }
}

fn param_headers(headers: &HeaderMap) -> HeaderMap {
    let params = headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-param-"));
    params.map(|(name, value)| (name.clone(), value.clone())).collect()
}

async fn serve(
    calls: &Arc<Calls>,
    context: &Context,
    session: Option<&ClientSession>,
    request: ClientRequest,
) -> Result<Json, CallError> {
    match &*request.method {
        "tools/call" => {
            calls.call_tool(context, request).await.or_else(CallError::into_tool_result)
        }
        "tools/list" => list_tools(calls, context, request).boxed().await,
        method if LEGACY_ONLY.contains(&method) && !request.is_modern => {
            set_up(calls, context, session, request).boxed().await.map(|()| Json::empty_object())
        }
        method if LEGACY_ONLY.contains(&method) || method == "subscriptions/listen" => {
            Err(CallError::NoMethod("this protocol revision has no such method"))
        }
        _ => calls.pass_on(context, request).boxed().await,
    }
}

/// The requests by which an older client looks after its session.
async fn set_up(
    calls: &Arc<Calls>,
    context: &Context,
    session: Option<&ClientSession>,
    request: ClientRequest,
) -> Result<(), CallError> {
    let session =
        session.ok_or(CallError::Refused("this needs a session; `initialize` first".into()));
    match &*request.method {
        "ping" => Ok(()),
        "logging/setLevel" => {
            calls.sessions.set_log_level(session?, param(&request, "level")?).await
        }
        "resources/subscribe" => calls.subscribe(context, session?, param(&request, "uri")?).await,
        _ => calls.unsubscribe(context, session?, &param::<String>(&request, "uri")?).await,
    }
}

fn param<T: serde::de::DeserializeOwned>(
    request: &ClientRequest,
    name: &str,
) -> Result<T, CallError> {
    let value = request.params.get(name).map_or("null", Json::as_str);
    serde_json::from_str(value)
        .map_err(|_| CallError::Refused(format!("`{name}` is missing or not valid")))
}

async fn list_tools(
    calls: &Calls,
    context: &Context,
    request: ClientRequest,
) -> Result<Json, CallError> {
    let cursor = param::<Option<String>>(&request, "cursor")?.filter(|cursor| !cursor.is_empty());
    let first = cursor.map_or(Ok(0), |cursor| cursor.parse());
    let first =
        first.map_err(|_| CallError::Refused("`cursor` is not one of the gateway's".into()))?;
    let served = calls.list_tools(context).await?;
    let size: usize = served.tools.iter().skip(first).map(|tool| tool.as_str().len()).sum();
    context.permit.reserve_reply(size.min(PAGE_BYTES)).await;
    Ok(page(served, first, context.who().role()))
}

fn page(ServedTools { tools, unavailable }: ServedTools, first: usize, role: Role) -> Json {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Page<'a> {
        tools: &'a [Json],
        #[serde(skip_serializing_if = "Option::is_none")]
        next_cursor: Option<String>,
        #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
        meta: Option<serde_json::Value>,
    }
    let rest = tools.get(first..).unwrap_or_default();
    let mut bytes = 0;
    let fits = |tool: &&Json| {
        bytes += tool.as_str().len();
        bytes <= PAGE_BYTES
    };
    let count = rest.iter().take_while(fits).count().max(1).min(rest.len());
    let report = |(server, error): &(String, CallError)| json!({"server": server, "error": error.message(role)});
    let reports = Vec::from_iter(unavailable.iter().map(report));
    Json::of(&Page {
        tools: &rest[..count],
        next_cursor: (count < rest.len()).then(|| (first + count).to_string()),
        meta: (!reports.is_empty()).then(|| json!({"mcp-registry/unavailable": reports})),
    })
}
