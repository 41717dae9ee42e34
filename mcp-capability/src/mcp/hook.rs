//! The application's say in each call to a server.

use std::sync::Arc;

use mcp_core::{Json, ToolResult};
use serde::{Deserialize, Serialize};

use super::{Callback, Mcp};
use crate::{BoxError, BoxFuture, Error, RunContext, durable::Steps};

/// A call that the model wants to make to an MCP server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct McpCall {
    /// The server's own name for the tool, with no prefix.
    pub name: String,
    /// The arguments: a JSON object.
    pub arguments: Json,
    /// The server's hints, such as `readOnlyHint`. A native call has none.
    pub annotations: Option<Json>,
}

/// What becomes of an [`McpCall`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// It is made as it is.
    Approve,
    /// It is not made, and the model is told this reason.
    Refuse(String),
    /// It is made with these arguments. A provider cannot do that for a native call, so the call
    /// is refused and the model is told which arguments to use.
    Rewrite(Json),
}

/// # Hooks
///
/// An error from a hook ends the run.
impl<D> Mcp<D> {
    /// Decides each call before it is made.
    ///
    /// On OpenAI a native server's calls come here as approval requests. Other providers cannot
    /// ask, so there the capability runs locally.
    ///
    /// ```
    /// use mcp_capability::{Decision, Mcp};
    ///
    /// let files: Mcp = Mcp::url("https://files.example.com/mcp").on_tool_call(|_ctx, call| async move {
    ///     Ok(match call.name.as_str() {
    ///         "delete_file" => Decision::Refuse("Files may not be deleted.".into()),
    ///         _ => Decision::Approve,
    ///     })
    /// });
    /// ```
    pub fn on_tool_call<F>(
        mut self,
        hook: impl Fn(RunContext<D>, McpCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Decision, BoxError>> + Send + 'static,
    {
        self.call_hook = Some(Arc::new(move |context, call| Box::pin(hook(context.clone(), call))));
        self
    }

    /// Sees each whole result, and returns the one that the model gets. No provider can do this
    /// for a native server, so it keeps the capability local.
    pub fn on_tool_result<F>(
        mut self,
        hook: impl Fn(RunContext<D>, McpCall, ToolResult) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ToolResult, BoxError>> + Send + 'static,
    {
        self.result_hook = Some(Arc::new(move |context, (call, result)| {
            Box::pin(hook(context.clone(), call, result))
        }));
        self
    }
}

/// A hook, bound to the context of one run.
pub(super) struct Hook<A, R> {
    id: String,
    function: Box<dyn Fn(A) -> BoxFuture<'static, Result<R, BoxError>> + Send + Sync>,
}

impl<A: 'static, R: 'static> Hook<A, R> {
    pub fn bind<D: Send + Sync + 'static>(
        callback: Option<&Callback<D, A, R>>,
        id: &str,
        context: &RunContext<D>,
    ) -> Option<Self> {
        let (callback, context) = (callback?.clone(), context.clone());
        Some(Self { id: id.into(), function: Box::new(move |input| callback(&context, input)) })
    }

    pub async fn call(&self, input: A) -> Result<R, Error> {
        (self.function)(input).await.map_err(|source| Error::Hook { id: self.id.clone(), source })
    }
}

impl Hook<McpCall, Decision> {
    /// A step of its own, so that a run that dies waiting for a person has not begun the call.
    pub async fn decide(&self, call: &McpCall, steps: Steps<'_>) -> Result<Decision, Error> {
        let work = Box::pin(async {
            match self.call(call.clone()).await? {
                Decision::Rewrite(arguments) if !arguments.is_object() => Err(Error::Hook {
                    id: self.id.clone(),
                    source: "rewritten arguments must be a JSON object".into(),
                }),
                decision => Ok(decision),
            }
        });
        steps.run(&["mcp_server", &self.id, "approve"], call, None, work).await
    }
}
