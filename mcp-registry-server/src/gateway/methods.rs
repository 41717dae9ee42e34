//! Takes each method of a POST to the part of the service layer that serves it.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderMap, StatusCode};
use mcp_core::{Json, registry::Role};
use serde_json::json;
use tracing::Instrument;

use super::{
    Visit, events,
    message::Message,
    reply::{Needs, Refusal, Reply},
};
use crate::{
    Registry,
    service::{Ask, Caller, ClientSession, Fault, Scope, ServedTools},
};

/// Many clients read only the first page, so a list is split only when it must be.
const PAGE_BYTES: usize = 8 << 20;
const LEGACY_ONLY: [&str; 5] =
    ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

impl Visit {
    pub(super) async fn post(self, message: Message) -> Response {
        let session = match message.is_modern || message.method == "initialize" {
            true => None,
            false => match self.session().await {
                Ok(session) => session,
                Err(refusal) => return refusal.answering(message.id).into_response(),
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
                Box::pin(self.introduce(id, message)).await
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
        let (needs, role) = (Needs::of(&method, is_modern), self.caller.who.role());
        let ask = Ask {
            method,
            params,
            is_modern,
            param_headers: is_modern.then(|| param_headers(&self.headers)),
            log_level,
            // A reader that is too far behind misses progress and log messages, never the result.
            sink: outbox.map(|outbox| Box::new(move |notice| _ = outbox.offer(&notice)) as _),
        };
        let Self { registry, caller, scope, admission, .. } = self;
        let mut work: BoxFuture<Option<Reply>> = Box::pin(async move {
            let serving = std::pin::pin!(serve(&registry, caller, scope, session.as_deref(), ask));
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
                Err(fault) => {
                    observed.refused(Refusal::of(fault, role, is_modern)).answering(Some(id)).into()
                }
            })
        });
        let reply = match events {
            None => work.await,
            Some(mut events) => tokio::select! {
                biased;
                reply = &mut work => match events.has_begun() {
                    true => return events.into_response(admission, async { reply }),
                    false => reply,
                },
                () = events.begin() => return events.into_response(admission, work),
            },
        };
        match reply {
            Some(reply) => reply.into_json(Some(admission)),
            // A cancelled request gets no reply, which only a stream can leave out.
            None => events::channel().1.into_response(admission, async { None }),
        }
    }
}

fn param_headers(headers: &HeaderMap) -> HeaderMap {
    let params = headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-param-"));
    params.map(|(name, value)| (name.clone(), value.clone())).collect()
}

async fn serve(
    registry: &Registry,
    caller: Caller,
    scope: Scope,
    session: Option<&ClientSession>,
    ask: Ask,
) -> Result<Json, Fault> {
    match &*ask.method {
        "tools/call" => registry.relay_call(caller, scope, ask).await,
        "tools/list" => list_tools(registry, caller, scope, ask).boxed().await,
        method if LEGACY_ONLY.contains(&method) && !ask.is_modern => {
            set_up(registry, caller, scope, session, ask)
                .boxed()
                .await
                .map(|()| Json::empty_object())
        }
        method if LEGACY_ONLY.contains(&method) || method == "subscriptions/listen" => {
            Err(Fault::NoMethod("this protocol revision has no such method"))
        }
        _ => registry.relay_request(caller, scope, ask).boxed().await,
    }
}

/// The requests by which an older client looks after its session.
async fn set_up(
    registry: &Registry,
    caller: Caller,
    scope: Scope,
    session: Option<&ClientSession>,
    ask: Ask,
) -> Result<(), Fault> {
    let session = session.ok_or(Fault::Refused("this needs a session; `initialize` first".into()));
    match &*ask.method {
        "ping" => Ok(()),
        "logging/setLevel" => {
            registry.set_log_level(&caller.who, session?, param(&ask, "level")?).await
        }
        "resources/subscribe" => {
            registry.watch_resource(caller, scope, session?, param(&ask, "uri")?).await
        }
        _ => {
            registry.unwatch_resource(caller, scope, session?, &param::<String>(&ask, "uri")?).await
        }
    }
}

fn param<T: serde::de::DeserializeOwned>(ask: &Ask, name: &str) -> Result<T, Fault> {
    let value = ask.params.get(name).map_or("null", Json::as_str);
    serde_json::from_str(value)
        .map_err(|_| Fault::Refused(format!("`{name}` is missing or not valid")))
}

async fn list_tools(
    registry: &Registry,
    caller: Caller,
    scope: Scope,
    ask: Ask,
) -> Result<Json, Fault> {
    let cursor = param::<Option<String>>(&ask, "cursor")?.filter(|cursor| !cursor.is_empty());
    let first = cursor.map_or(Ok(0), |cursor| cursor.parse());
    let first = first.map_err(|_| Fault::Refused("`cursor` is not one of the gateway's".into()))?;
    let role = caller.who.role();
    Ok(page(registry.list_tools(caller, scope).await?, first, role))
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
    let report =
        |(server, fault): &(String, Fault)| json!({"server": server, "error": fault.message(role)});
    let reports = Vec::from_iter(unavailable.iter().map(report));
    Json::of(&Page {
        tools: &rest[..count],
        next_cursor: (count < rest.len()).then(|| (first + count).to_string()),
        meta: (!reports.is_empty()).then(|| json!({"mcp-registry/unavailable": reports})),
    })
}
