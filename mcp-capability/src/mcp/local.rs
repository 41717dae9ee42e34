//! The side on which the application is the MCP client.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_core::{Json, Tool, ToolResult};

use super::settings::Settings;
use crate::{
    BoxError, BoxFuture, Error, McpCall, McpToolset, ToolCall, ToolReturn,
    credentials::RunCredentials, tool::Listing,
};

/// `on_tool_result`, bound to the context of one run.
pub(super) type ResultHook = Box<
    dyn Fn(McpCall, ToolResult) -> BoxFuture<'static, Result<ToolResult, BoxError>> + Send + Sync,
>;

/// The local side of a capability, in one run.
pub(crate) struct LocalSide {
    pub(super) settings: Arc<Settings>,
    pub(super) toolset: McpToolset,
    pub(super) credentials: Arc<RunCredentials>,
    pub(super) result_hook: Option<ResultHook>,
    /// The toolset's count of change notices when the tools were listed.
    pub(super) changes_seen: AtomicU64,
}

impl LocalSide {
    /// Lists the tools. `may_renew` is false while the credentials are only a moment old.
    pub async fn list(&self, is_refresh: bool, may_renew: bool) -> Result<Arc<Listing>, Error> {
        // What a server announces in mid-run may hold for this session alone.
        let max_age = if is_refresh { Duration::ZERO } else { self.settings.cache_tools_for };
        self.changes_seen.store(self.toolset.tool_changes(), Relaxed);
        let listing = self.renewing(may_renew, || self.toolset.listing(max_age)).await?;
        Ok(listing.scrubbed(self.credentials.scrubber()))
    }

    /// Whether the server has announced other tools since they were listed.
    pub fn have_tools_changed(&self) -> bool {
        self.toolset.tool_changes() != self.changes_seen.load(Relaxed)
    }

    /// Makes a call that has been cleared. Whatever the model can act on is an `Ok`.
    pub async fn call(
        &self,
        id: impl FnOnce() -> String,
        call: &ToolCall,
        tool: &Tool,
        arguments: Json,
    ) -> Result<ToolReturn, Error> {
        let limits = self.settings.result_limits.unwrap_or_default();
        let attempt = || self.toolset.watching_tools(self.toolset.call(tool, arguments.clone()));
        let render = |result: ToolResult| {
            let secrets = self.credentials.scrubber();
            let (result, left_out) = result.with_short_texts(limits.text_bytes, secrets);
            (limits.render(call, &result), left_out)
        };
        let (mut shown, left_out) = match (self.renewing(true, attempt).await, &self.result_hook) {
            (Ok(result), None) => render(result),
            (Ok(result), Some(hook)) => {
                let result = hook(McpCall::of_tool(id(), tool, arguments), result).await;
                let failed = |source| Error::Hook { id: self.settings.name(), source };
                render(result.map_err(failed)?)
            }
            (Err(Error::Server(error)), _) => {
                // The error itself says so if the call may have run.
                let never_arrived = error.rpc().is_none() && !error.may_have_run();
                let outcome = if never_arrived { "\nThe tool was not called." } else { "" };
                (ToolReturn::error(call, format!("{error}{outcome}")), 0)
            }
            // One tool can need a scope that the others do not.
            (Err(error), _)
                if matches!(error, Error::Unauthorized { status: 403, .. })
                    || self.settings.is_optional =>
            {
                (ToolReturn::error(call, format!("{error}\nThe tool was not called.")), 0)
            }
            (Err(error), _) => return Err(error),
        };
        self.credentials.scrub(&mut shown.text);
        limits.cut(&mut shown.text, left_out);
        Ok(shown)
    }

    /// Ends the run's session, and returns once its child process is gone.
    pub async fn close(&self) {
        self.toolset.end_run().await;
    }

    /// Does `operation`, and once more with new credentials if the server refused it with 401.
    async fn renewing<T, F>(&self, may_renew: bool, operation: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let may_renew = may_renew && self.credentials.can_renew();
        match operation().await {
            Err(Error::Unauthorized { status: 401, .. }) if may_renew => {}
            outcome => return outcome,
        }
        self.credentials.renew().await?;
        Box::pin(operation()).await
    }
}
