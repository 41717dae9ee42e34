//! Hooks and approvals: the application's say in each call to a server.

use std::sync::Arc;

use mcp_core::ToolResult;

use super::Mcp;
use crate::{BoxError, Decision, McpCall, RunContext};

/// # Approvals
///
/// A call that needs approval pauses the run. See [`Agent::resume`](crate::Agent::resume).
/// Only OpenAI can ask before a native call, so on other providers the capability runs locally.
impl<D> Mcp<D> {
    /// Pauses the run before each call of these tools, until a person has decided.
    ///
    /// The names are the server's own, with no [`tool_prefix`](Self::tool_prefix). A name that the
    /// server does not list ends the run with an error before any call is made.
    pub fn require_approval(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        names.into_iter().for_each(|name| self.guard.add_rule(Some(name.into()), |_, _| true));
        self
    }

    /// Pauses the run before each call for which `rule` returns true.
    ///
    /// ```
    /// use mcp_capability::Mcp;
    ///
    /// let shop: Mcp = Mcp::url("https://shop.example.com/mcp")
    ///     .require_approval_if(|_ctx, call| !call.is_read_only());
    /// ```
    pub fn require_approval_if(
        mut self,
        rule: impl Fn(&RunContext<D>, &McpCall) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.guard.add_rule(None, rule);
        self
    }
}

/// # Hooks
///
/// An error from a hook ends the run.
impl<D> Mcp<D> {
    /// Decides each call before it is made, and before the approval rules see it.
    ///
    /// On OpenAI a native server's calls come here as approval requests. Other providers cannot
    /// ask, so there the capability runs locally.
    ///
    /// ```
    /// use mcp_capability::{Decision, Mcp};
    ///
    /// let files: Mcp = Mcp::url("https://files.example.com/mcp").on_tool_call(|_ctx, call| async move {
    ///     Ok(match call.name.as_str() {
    ///         "read_file" | "list_directory" => Decision::Approve,
    ///         _ => Decision::Refuse("Files may only be read.".into()),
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
        self.guard.hook =
            Some(Arc::new(move |context, call| Box::pin(hook(context.clone(), call))));
        self
    }

    /// Like [`on_tool_call`](Self::on_tool_call), for an `async move` closure that captures
    /// something, such as a pool. Each call gets a clone of it.
    pub fn on_tool_call_async<F>(
        self,
        hook: impl FnOnce(RunContext<D>, McpCall) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Decision, BoxError>> + Send + 'static,
    {
        self.on_tool_call(move |context, call| hook.clone()(context, call))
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

    /// Like [`on_tool_result`](Self::on_tool_result), for an `async move` closure that captures
    /// something. Each call gets a clone of it.
    pub fn on_tool_result_async<F>(
        self,
        hook: impl FnOnce(RunContext<D>, McpCall, ToolResult) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ToolResult, BoxError>> + Send + 'static,
    {
        self.on_tool_result(move |context, call, result| hook.clone()(context, call, result))
    }
}
