use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Json, JsonObject, Tool};

pub(crate) type Sink = Arc<dyn Fn(Notification) + Send + Sync>;

/// Any MCP request. Its parameters go out exactly as they are given.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(crate) method: String,
    pub(crate) params: JsonObject,
    pub(crate) tool: Option<Tool>,
    pub(crate) sink: Option<Sink>,
}

impl Request {
    /// A request with no parameters yet.
    pub fn new(method: impl Into<String>) -> Self {
        Self::with_params(method, JsonObject::new())
    }

    /// A request with these parameters, `_meta` included.
    pub fn with_params(method: impl Into<String>, params: JsonObject) -> Self {
        Self { method: method.into(), params, tool: None, sink: None }
    }

    /// A `tools/call`.
    pub fn call(tool: &Tool, arguments: Json) -> Self {
        let request = Self::new("tools/call").param("name", Json::of(tool.name()));
        request.param("arguments", arguments).for_tool(tool)
    }

    /// Sets a parameter.
    pub fn param(mut self, name: impl Into<String>, value: Json) -> Self {
        self.params.insert(name.into(), value);
        self
    }

    /// Gives the definition of the tool being called, which says what else the call needs:
    /// arguments repeated in headers, or running as a task.
    pub fn for_tool(mut self, tool: &Tool) -> Self {
        self.tool = Some(tool.clone());
        self
    }

    /// Passes this request's progress and log messages to `sink`, in order and before the result.
    /// `sink` must not block. A `progressToken` in `_meta` is the one that it sees; the server gets
    /// one of the session's own, so that callers' tokens never collide.
    pub fn notify(mut self, sink: impl Fn(Notification) + Send + Sync + 'static) -> Self {
        self.sink = Some(Arc::new(sink));
        self
    }

    pub(crate) fn is_handshake(&self) -> bool {
        matches!(self.method.as_str(), "server/discover" | "initialize")
    }

    /// Whether sending it twice does no harm.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.is_handshake() || self.method.ends_with("/list")
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}

/// A message from the server that needs no answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Notification {
    /// Such as `notifications/progress`.
    pub method: String,
    /// Its parameters as they came.
    pub params: JsonObject,
}

impl Notification {
    /// The method of a log message.
    pub const LOG: &str = "notifications/message";
    pub(crate) const PROGRESS: &str = "notifications/progress";

    /// A parameter, if it is there and of this type.
    pub fn param<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        member(&self.params, name)
    }
}

/// A member of someone else's object, treating a value of the wrong type as absent.
pub(crate) fn member<'a, T: Deserialize<'a>>(object: &'a JsonObject, name: &str) -> Option<T> {
    object.get(name)?.parse().ok()
}
