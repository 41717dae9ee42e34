use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use futures_util::FutureExt;

use crate::{
    Json, JsonObject, Tool,
    connect::transport::Hooks,
    json::member,
    protocol::{Notification, Question, RpcError, method},
};

/// Any MCP request. Its parameters go out exactly as they are given.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(super) method: String,
    pub(super) params: JsonObject,
    pub(super) tool: Option<Tool>,
    pub(super) hooks: Hooks,
}

impl Request {
    /// A request with no parameters yet.
    pub fn new(method: impl Into<String>) -> Self {
        Self::with_params(method, JsonObject::new())
    }

    /// A request with these parameters, `_meta` included.
    pub fn with_params(method: impl Into<String>, params: JsonObject) -> Self {
        Self { method: method.into(), params, tool: None, hooks: Hooks::default() }
    }

    /// A `tools/call`.
    pub fn call(tool: &Tool, arguments: Json) -> Self {
        let request = Self::new(method::TOOLS_CALL).param("name", Json::of(tool.name()));
        request.param("arguments", arguments).for_tool(tool)
    }

    /// Sets a parameter.
    pub fn param(mut self, name: impl Into<String>, value: Json) -> Self {
        self.params.insert(name.into(), value);
        self
    }

    /// Sets a key of `_meta`, and keeps the others.
    pub fn meta(self, key: impl Into<String>, value: Json) -> Self {
        let mut meta: JsonObject = member(&self.params, "_meta").unwrap_or_default();
        meta.insert(key.into(), value);
        self.param("_meta", Json::of(&meta))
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
        self.hooks.sink = Some(Arc::new(sink));
        self
    }

    /// Passes the questions that this request causes to `handler`, in place of the session's own
    /// [handlers](super::SessionBuilder::answer). Its future is dropped if the server withdraws the
    /// question or the request ends. Declare what it answers with
    /// [`capabilities`](super::SessionBuilder::capabilities).
    ///
    /// A server of a legacy revision asks by a request of its own. Over Streamable HTTP that comes
    /// in the response to this one. On a stream that requests share, as with a command, it is taken
    /// for this request's only if no other can have caused it, and is refused otherwise.
    pub fn on_question<F>(
        mut self,
        handler: impl Fn(Question, Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Json, RpcError>> + Send + 'static,
    {
        self.hooks.on_question = Some(Arc::new(move |kind, params| handler(kind, params).boxed()));
        self
    }

    /// Says whose request this is, where several callers share the session. For a minute after one
    /// of them gives up on a call, a question on a shared stream goes to nobody else.
    pub fn caller(mut self, caller: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        caller.hash(&mut hasher);
        self.hooks.caller = hasher.finish();
        self
    }

    /// Waits for `reserve` before it holds a reply of 64 KiB or more, so that a caller can keep many
    /// requests within one budget of memory.
    ///
    /// `reserve` gets the size of the message that is being read: its `Content-Length`, or else the
    /// total so far, again with each chunk. A stream that requests share has one reader, which
    /// learns whose reply it holds only at its end. It then waits before it reads any more.
    pub fn reserve<F>(mut self, reserve: impl Fn(usize) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.hooks.reserve.0 = Some(Arc::new(move |bytes| reserve(bytes).boxed()));
        self
    }

    pub(super) fn is_handshake(&self) -> bool {
        matches!(self.method.as_str(), method::DISCOVER | method::INITIALIZE)
    }

    /// Whether sending it twice does no harm.
    pub(super) fn is_repeatable(&self) -> bool {
        self.is_handshake() || self.method.ends_with("/list") || self.method == method::PING
    }

    /// Whether the server may have to ask something before it can answer.
    pub(super) fn may_cause_questions(&self) -> bool {
        use method::*;
        !self.is_repeatable()
            && !matches!(
                &*self.method,
                LISTEN | TASKS_CANCEL | SET_LOG_LEVEL | RESOURCES_SUBSCRIBE | RESOURCES_UNSUBSCRIBE
            )
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}
