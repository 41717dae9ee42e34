//! Passes a request to a server, whatever the protocol era of either side.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt};
use mcp_core::{
    Json, JsonObject, Tool,
    connect::Request,
    protocol::{Notification, Question, RpcError, TASKS_EXTENSION, meta},
};
use serde::de::DeserializeOwned;

use super::{Calls, Context};
use crate::{
    CallError,
    servers::Access,
    upstreams::{Lease, LogLevel},
};

/// Puts a server's question to the client, and waits for the answer.
pub(crate) type Asker =
    Arc<dyn Fn(Question, Json) -> BoxFuture<'static, Result<Json, RpcError>> + Send + Sync>;

/// Takes a request's notifications. It must not block.
pub(crate) type Sink = Box<dyn Fn(Notification) + Send + Sync>;

/// The default is from a client that takes nothing but the result.
#[derive(Default)]
pub(crate) struct ClientRequest {
    pub method: String,
    pub params: JsonObject,
    /// Whether the client speaks revision 2026-07-28 or later.
    pub is_modern: bool,
    /// The client's `Mcp-Param-*` headers, if it must send them.
    pub param_headers: Option<http::HeaderMap>,
    /// The log messages that the client wants.
    pub log_level: Option<LogLevel>,
    pub sink: Option<Sink>,
    pub ask: Option<Asker>,
}

impl ClientRequest {
    pub fn param<T: DeserializeOwned>(&self, name: &str) -> Result<T, CallError> {
        param(&self.params, name)
    }

    /// Keeps a server from starting a task that the client would not be allowed to follow.
    pub(super) fn withhold_tasks(&mut self) {
        if self.params.get("_meta").is_some_and(|meta| meta.as_str().contains("tasks")) {
            edit(&mut self.params, "_meta", |meta| {
                edit(meta, meta::CLIENT_CAPABILITIES, |capabilities| {
                    edit(capabilities, "extensions", |all| all.shift_remove(TASKS_EXTENSION));
                });
            });
        }
    }
}

impl Calls {
    /// If the client or the server is of an older revision, this also follows tasks and rounds of input.
    /// Otherwise the client does that itself.
    pub(super) async fn send(
        &self,
        context: &Context,
        access: &Access,
        upstream: &Lease,
        request: ClientRequest,
        tool: Option<&Tool>,
    ) -> Result<Json, CallError> {
        let ClientRequest { method, mut params, is_modern, log_level, sink, ask, .. } = request;
        let (session, name) = (&upstream.session, &access.server.settings.name);
        let server = session.server();
        let is_relayed = is_modern && server.is_modern();
        if !is_relayed {
            // No client is offered an older server's tasks, so it could not follow one.
            params.shift_remove("task");
        }
        match (server.is_modern(), log_level) {
            (true, _) if !is_modern => {
                speak_for_older_client(&mut params, access, ask.is_some(), log_level)
            }
            (false, Some(level)) => upstream.ask_for_logs(&server, level).await,
            _ => {}
        }
        let permit = context.permit.clone();
        let mut request =
            Request::with_params(method, params).caller(access.who.id()).reserve(move |size| {
                let permit = permit.clone();
                async move { permit.reserve_reply(size).await }
            });
        if let Some(tool) = tool {
            request = request.for_tool(tool);
        }
        if let Some(sink) = sink {
            let masker = upstream.masker.clone();
            request = request.notify(move |notice| {
                if notice.method != Notification::LOG
                    || log_level.is_some_and(|level| level.admits(&notice))
                {
                    sink(masker.notification(notice));
                }
            });
        }
        if let Some(ask) = ask.filter(|_| !is_relayed) {
            let (masker, client) = (upstream.masker.clone(), access.client.clone());
            let refusal =
                || RpcError::new(RpcError::METHOD_NOT_FOUND, "this client does not answer that");
            request = request.on_question(move |kind, params| match client.answers(kind) {
                true => ask(kind, masker.json(params)),
                false => std::future::ready(Err(refusal())).boxed(),
            });
        }
        let waiting = upstream.expect_answer();
        let result = match is_relayed {
            true => session.send(request).await,
            false => Box::pin(session.request(request)).await,
        };
        let result = result.map_err(|error| match upstream.masker.error(name, error) {
            CallError::Server(error)
                if !is_relayed && error.code == RpcError::MISSING_CAPABILITY =>
            {
                CallError::unanswerable(name, false)
            }
            other => other,
        });
        waiting.end(&self.upstreams, access, result.as_ref().err());
        let result = result?;
        context.permit.reserve_reply(result.as_str().len()).await;
        Ok(upstream.masker.json(result))
    }
}

/// Says in `_meta` what an older client said once, when it began its session.
fn speak_for_older_client(
    params: &mut JsonObject,
    access: &Access,
    can_be_asked: bool,
    log_level: Option<LogLevel>,
) {
    let mut capabilities =
        access.client.capabilities().and_then(Json::to_object).unwrap_or_default();
    capabilities
        .retain(|name, _| can_be_asked || Question::ALL.iter().all(|it| it.capability() != name));
    edit(&mut capabilities, "extensions", |all| {
        all.insert(TASKS_EXTENSION.into(), Json::empty_object())
    });
    edit(params, "_meta", |meta| {
        meta.insert(meta::CLIENT_CAPABILITIES.into(), Json::of(&capabilities));
        meta.extend(log_level.map(|level| (meta::LOG_LEVEL.into(), Json::of(&level))));
    });
}

/// A member that is absent is read as `null`.
pub(super) fn param<T: DeserializeOwned>(params: &JsonObject, name: &str) -> Result<T, CallError> {
    serde_json::from_str(params.get(name).map_or("null", Json::as_str))
        .map_err(|_| CallError::Refused(format!("`{name}` is missing or not valid")))
}

/// Changes the object under `key`, which is made if there is none.
pub(crate) fn edit<T>(
    parent: &mut JsonObject,
    key: &str,
    change: impl FnOnce(&mut JsonObject) -> T,
) {
    let mut object = parent.get(key).and_then(Json::to_object).unwrap_or_default();
    change(&mut object);
    parent.insert(key.to_owned(), Json::of(&object));
}
