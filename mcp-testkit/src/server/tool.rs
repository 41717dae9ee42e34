//! The tools of a fake server.

use std::{fmt, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    Call, Reply,
    call::{self, Handler, handler},
};

/// A tool: its definition and what a call to it does.
#[derive(Clone)]
pub struct FakeTool {
    pub(super) name: String,
    pub(super) definition: Value,
    raw_definition: Option<String>,
    pub(super) handler: Handler,
    tokens: Vec<String>,
    pub(super) is_task: bool,
}

impl FakeTool {
    /// Runs an async closure, which may report progress, log and ask the client questions. Both
    /// sides of its result are sent, so that `?` can end it early.
    pub fn from_async<F>(
        name: impl Into<String>,
        run: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply, Reply>> + Send + 'static,
    {
        Self::with_handler(name.into(), handler(run))
    }

    /// Runs a closure.
    pub fn from_fn(
        name: impl Into<String>,
        run: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::with_handler(name.into(), call::sync(run))
    }

    /// Always gives this reply.
    pub fn new(name: impl Into<String>, reply: Reply) -> Self {
        Self::from_fn(name, move |_| reply.clone())
    }

    /// Always returns this text.
    pub fn text(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name, Reply::text(text))
    }

    /// Always returns this text with `isError` set.
    pub fn failing(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name, Reply::failure(text))
    }

    /// Always returns this exact text as its result.
    pub fn raw_result(name: impl Into<String>, result: impl Into<String>) -> Self {
        Self::new(name, Reply::raw(result))
    }

    /// Never answers.
    pub fn hanging(name: impl Into<String>) -> Self {
        Self::new(name, Reply::never())
    }

    /// Returns its arguments as text, exactly as they were sent.
    pub fn echo(name: impl Into<String>) -> Self {
        Self::from_fn(name, |call| Reply::text(call.raw_arguments()))
    }

    /// Returns the sum of the integers `a` and `b` as text.
    pub fn add(name: impl Into<String>) -> Self {
        let add = |call: &Call| {
            let term = |key: &str| call.arguments()[key].as_i64().map(i128::from);
            match (term("a"), term("b")) {
                (Some(a), Some(b)) => Reply::text((a + b).to_string()),
                _ => Reply::failure("`a` and `b` must be integers"),
            }
        };
        Self::from_fn(name, add).description("Adds two integers").input_schema(json!({
            "type": "object",
            "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
            "required": ["a", "b"],
        }))
    }

    /// Sets the description.
    pub fn description(self, text: impl Into<String>) -> Self {
        self.field("description", text.into().into())
    }

    /// Sets the input schema, which by default takes any object.
    pub fn input_schema(self, schema: Value) -> Self {
        self.field("inputSchema", schema)
    }

    /// Sets any field of the definition, such as `annotations`.
    pub fn field(mut self, key: &str, value: Value) -> Self {
        self.definition[key] = value;
        self
    }

    /// Lists the tool as this exact text. Calls still find it by the name that it was made with.
    pub fn raw_definition(mut self, text: impl Into<String>) -> Self {
        let text = text.into();
        self.definition = serde_json::from_str(&text).unwrap_or_default();
        self.raw_definition = Some(text);
        self
    }

    /// Shows the tool only to this bearer token, and to others named in the same way.
    pub fn only_for(mut self, token: impl Into<String>) -> Self {
        self.tokens.push(token.into());
        self
    }

    /// Holds each call while the gate is closed.
    pub fn held_by(self, gate: &Gate) -> Self {
        let gate = gate.clone();
        self.after(move || gate.clone().pass())
    }

    /// Makes each call take this long.
    pub fn delay(self, time: Duration) -> Self {
        self.after(move || tokio::time::sleep(time))
    }

    /// Runs as a task, which the client polls, if the client declares the tasks extension.
    pub fn as_task(mut self) -> Self {
        self.is_task = true;
        self
    }

    fn with_handler(name: String, handler: Handler) -> Self {
        let definition = json!({
            "name": name,
            "description": format!("The {name} tool"),
            "inputSchema": {"type": "object", "properties": {}},
        });
        Self { name, definition, raw_definition: None, handler, tokens: Vec::new(), is_task: false }
    }

    fn after<F>(mut self, wait: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let inner = self.handler;
        self.handler = handler(move |call| {
            let (wait, inner) = (wait(), inner.clone());
            async move {
                wait.await;
                Ok(inner(call).await)
            }
        });
        self
    }

    pub(super) fn listing(&self) -> String {
        self.raw_definition.clone().unwrap_or_else(|| self.definition.to_string())
    }

    pub(super) fn is_visible_to(&self, token: Option<&str>) -> bool {
        self.tokens.is_empty() || self.tokens.iter().any(|own| Some(own.as_str()) == token)
    }
}

impl fmt::Debug for FakeTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FakeTool").field(&self.name).finish()
    }
}

/// Holds requests until a test opens it. It starts closed.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<watch::Sender<bool>>);

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets through everything that waits, and all that comes later.
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    /// Holds what comes from now on.
    pub fn close(&self) {
        self.0.send_replace(false);
    }

    /// Waits until the gate is open.
    pub async fn pass(self) {
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}
