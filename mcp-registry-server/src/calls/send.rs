//! Passes a request to a server, whatever the protocol era of either side.

use mcp_core::{
    Json, JsonObject, Tool,
    connect::{Notification, Request, RpcError},
};

use super::Context;
use crate::{
    CallError,
    servers::Access,
    upstreams::{LogLevel, Upstream},
};

const CAPABILITIES_META: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVEL_META: &str = "io.modelcontextprotocol/logLevel";
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

pub(crate) struct ClientRequest {
    pub method: String,
    pub params: JsonObject,
    /// Whether the client speaks revision 2026-07-28 or later.
    pub is_modern: bool,
    /// The client's `Mcp-Param-*` headers, if it must send them.
    pub param_headers: Option<http::HeaderMap>,
    /// The log messages that the client wants.
    pub log_level: Option<LogLevel>,
    /// Takes the request's notifications. It must not block.
    pub sink: Option<Box<dyn Fn(Notification) + Send + Sync>>,
}

impl ClientRequest {
    /// From a client that takes nothing but the result.
    pub(super) fn plain(method: &str, params: JsonObject) -> Self {
        Self {
            method: method.into(),
            params,
            is_modern: false,
            param_headers: None,
            log_level: None,
            sink: None,
        }
    }

    /// Keeps a server from starting a task that the client would not be allowed to follow.
    pub(super) fn withhold_tasks(&mut self) {
        if self.params.get("_meta").is_some_and(|meta| meta.as_str().contains("tasks")) {
            edit(&mut self.params, "_meta", |meta| {
                edit(meta, CAPABILITIES_META, |capabilities| {
                    edit(capabilities, "extensions", |all| all.shift_remove(TASKS_EXTENSION));
                });
            });
        }
    }
}

/// Between modern peers the client takes each further step itself. Otherwise we do, if we can.
pub(super) async fn send(
    context: &Context,
    access: &Access,
    upstream: &Upstream,
    request: ClientRequest,
    tool: Option<&Tool>,
) -> Result<Json, CallError> {
    let ClientRequest { method, mut params, is_modern, log_level, sink, .. } = request;
    let (session, name) = (&upstream.session, &access.server.settings.name);
    let server = session.server();
    let is_relayed = is_modern && server.is_modern();
    if !is_relayed {
        // No client is offered an older server's tasks, so it could not follow one.
        params.shift_remove("task");
    }
    match log_level {
        Some(level) if !server.is_modern() => upstream.ask_for_logs(&server, level).await,
        Some(level) if !is_modern => {
            edit(&mut params, "_meta", |meta| meta.insert(LOG_LEVEL_META.into(), Json::of(&level)));
        }
        _ => {}
    }
    let mut request = Request::with_params(method, params);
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
    let result = match is_relayed {
        true => session.send(request).await,
        false => Box::pin(session.request(request)).await,
    };
    let result = result.map_err(|error| match upstream.masker.error(name, error) {
        CallError::Server(error) if !is_relayed && error.code == RpcError::MISSING_CAPABILITY => {
            CallError::unanswerable(name)
        }
        other => other,
    })?;
    context.permit.reserve_reply(result.as_str().len()).await;
    Ok(upstream.masker.json(result))
}

fn edit<T>(parent: &mut JsonObject, key: &str, change: impl FnOnce(&mut JsonObject) -> T) {
    let mut object = parent.get(key).and_then(Json::to_object).unwrap_or_default();
    change(&mut object);
    parent.insert(key.to_owned(), Json::of(&object));
}
