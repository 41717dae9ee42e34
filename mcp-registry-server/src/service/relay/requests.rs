//! Passes a request to a server, whatever the protocol era of either side.

use std::{sync::Arc, time::Duration};

use mcp_core::{
    Json, JsonObject, Tool,
    connect::{Notification, Request, RpcError, ServerInfo},
};
use serde::{Deserialize, Serialize};

use super::{
    Caller, Fault, Scope,
    access::Access,
    pool::{Lease, Purpose},
};
use crate::{Registry, Server};

const CAPABILITIES_META: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVEL_META: &str = "io.modelcontextprotocol/logLevel";
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// How long a server that ignores `logging/setLevel` may hold up a request.
const SET_LEVEL_TIMEOUT: Duration = Duration::from_secs(2);
/// Before revision 2026-07-28.
const RESOURCE_NOT_FOUND: i64 = -32002;

/// The severity of a log message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl LogLevel {
    /// Whether a client that asked for this level wants the log message.
    pub(crate) fn admits(self, message: &Notification) -> bool {
        message.param::<Self>("level").is_none_or(|level| level >= self)
    }
}

/// A client's request.
pub(crate) struct Ask {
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

/// The tools that a key may call, and the servers whose tools are missing from them.
pub(crate) struct ServedTools {
    pub tools: Vec<Json>,
    pub unavailable: Vec<(String, Fault)>,
}

impl Registry {
    /// What a server says about itself, and its capabilities as far as this key has them.
    pub(crate) async fn describe(
        &self,
        caller: Caller,
        server: Arc<Server>,
        is_modern: bool,
    ) -> Result<(Arc<ServerInfo>, JsonObject), Fault> {
        let access = Access::new(caller, server)?;
        let info = self.lease(&access, Purpose::Request).await?.session.server();
        let mut capabilities = info.capabilities.to_object().unwrap_or_default();
        capabilities.retain(|name, _| match name.as_str() {
            "tools" | "logging" => true,
            // An older server's tasks are seen through here, and an older client gets none.
            "tasks" => false,
            "extensions" => access.is_whole() && is_modern && info.is_modern(),
            _ => access.is_whole(),
        });
        // Approvals and edits change the list, even if the server never does.
        let mut tools = capabilities.get("tools").and_then(Json::to_object).unwrap_or_default();
        tools.insert("listChanged".into(), Json::of(&true));
        capabilities.insert("tools".into(), Json::of(&tools));
        Ok((info, capabilities))
    }

    pub(crate) async fn list_tools(
        &self,
        caller: Caller,
        scope: Scope,
    ) -> Result<ServedTools, Fault> {
        let Scope::Server(server) = scope else { return self.list_merged(&caller).await };
        let access = Access::new(caller, server)?;
        let upstream = self.lease(&access, Purpose::Request).await?;
        let listing = self.listing(&upstream, &access.server, Duration::ZERO).await?;
        let tools = listing.tools.iter().filter(|tool| access.admits(tool));
        let tools = tools.map(|tool| tool.definition().clone()).collect();
        Ok(ServedTools { tools, unavailable: Vec::new() })
    }

    /// Any request that is not about tools.
    pub(crate) async fn relay_request(
        &self,
        caller: Caller,
        scope: Scope,
        ask: Ask,
    ) -> Result<Json, Fault> {
        let access = whole_access(caller, scope)?;
        let is_allowed = match &*ask.method {
            "resources/list" | "resources/templates/list" | "resources/read" => true,
            "prompts/list" | "prompts/get" | "completion/complete" => true,
            "tasks/get" | "tasks/update" | "tasks/cancel" => ask.is_modern,
            // A lenient server could take another spelling for a call, which nobody would log.
            other if other.to_uppercase().trim_start().starts_with("TOOLS") => false,
            // Nobody knows what it does, so it could be a way to a tool.
            _ => access.is_unguarded(),
        };
        if !is_allowed {
            return Err(Fault::NoMethod("the gateway does not pass this method to this server"));
        }
        let upstream = self.lease(&access, Purpose::Request).await?;
        let renumbers = ask.is_modern && ask.method == "resources/read";
        send(&access, &upstream, ask, None).await.map_err(|fault| match fault {
            Fault::Server(error) if renumbers && error.code == RESOURCE_NOT_FOUND => {
                Fault::Server(RpcError { code: RpcError::INVALID_PARAMS, ..error })
            }
            other => other,
        })
    }
}

/// Access to all of one server, as anything but tools needs.
pub(super) fn whole_access(caller: Caller, scope: Scope) -> Result<Access, Fault> {
    let Scope::Server(server) = scope else {
        return Err(Fault::NoMethod("`/mcp` serves tools alone; `/mcp/{server}` serves the rest"));
    };
    let access = Some(Access::new(caller, server)?).filter(Access::is_whole);
    access.ok_or(Fault::NoMethod("this key is limited to some tools of this server"))
}

/// Between modern peers the client takes each further step itself. Otherwise we do, if we can.
pub(super) async fn send(
    access: &Access,
    upstream: &Lease,
    ask: Ask,
    tool: Option<&Tool>,
) -> Result<Json, Fault> {
    let Ask { method, mut params, is_modern, log_level, sink, .. } = ask;
    let server = upstream.session.server();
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
        request = request.notify(move |notice| {
            let is_wanted = || log_level.is_some_and(|level| level.admits(&notice));
            if notice.method != Notification::LOG || is_wanted() {
                sink(notice);
            }
        });
    }
    let result = match is_relayed {
        true => upstream.session.send(request).await,
        false => Box::pin(upstream.session.request(request)).await,
    };
    result.map_err(|error| match Fault::of(&access.server, error) {
        Fault::Server(error) if !is_relayed && error.code == RpcError::MISSING_CAPABILITY => {
            Fault::unanswerable(&access.server)
        }
        other => other,
    })
}

/// Keeps a server from starting a task that the client would not be allowed to follow.
pub(super) fn withhold_tasks(params: &mut JsonObject) {
    if params.get("_meta").is_some_and(|meta| meta.as_str().contains("tasks")) {
        edit(params, "_meta", |meta| {
            edit(meta, CAPABILITIES_META, |capabilities| {
                edit(capabilities, "extensions", |all| all.shift_remove(TASKS_EXTENSION));
            });
        });
    }
}

fn edit<T>(parent: &mut JsonObject, key: &str, change: impl FnOnce(&mut JsonObject) -> T) {
    let mut object = parent.get(key).and_then(Json::to_object).unwrap_or_default();
    change(&mut object);
    parent.insert(key.to_owned(), Json::of(&object));
}

impl Lease {
    /// An older server has one level for a session, so it gets the lowest that any client wants.
    pub(super) async fn ask_for_logs(&self, server: &ServerInfo, level: LogLevel) {
        let is_lower = {
            let mut asked = self.log_level.lock();
            asked.is_none_or(|asked| level < asked).then(|| *asked = Some(level)).is_some()
        };
        if is_lower && server.offers("logging") {
            let request = Request::new("logging/setLevel").param("level", Json::of(&level));
            let setting = Box::pin(self.session.send(request));
            // A server that refuses still serves its tools.
            let _ = tokio::time::timeout(SET_LEVEL_TIMEOUT, setting).await;
        }
    }
}
