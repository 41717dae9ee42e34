//! The side on which the application is the MCP client.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use mcp_core::{Tool, ToolFilter, ToolResult, text::error_chain};
use serde::{Deserialize, Serialize};

use super::{
    Decision, McpCall, RunCredentials,
    echoes::Echoes,
    hook::Hook,
    offer::{Listing, Offer},
    settings::Settings,
};
use crate::{
    Abilities, Error, McpToolset, ToolCall, ToolDefinition, ToolReturn, Warning, durable::Steps,
    tool::OUTCOME_UNKNOWN,
};

/// The local side of a capability, for one run: tool definitions and a way to call them.
///
/// Dropping it ends its session in the background; [`close`](Self::close) waits for that.
pub struct LocalTools {
    pub(super) id: String,
    pub(super) settings: Arc<Settings>,
    pub(super) toolset: McpToolset,
    pub(super) credentials: Arc<RunCredentials>,
    pub(super) call_hook: Option<Hook<McpCall, Decision>>,
    pub(super) result_hook: Option<Hook<(McpCall, ToolResult), ToolResult>>,
    pub(super) filter: ToolFilter,
    pub(super) abilities: Abilities,
    pub(super) offer: Arc<Offer>,
    /// The toolset's count of change notices when the tools were listed.
    pub(super) changes_seen: u64,
    pub(super) is_stale: AtomicBool,
}

/// The output of a call's step.
#[derive(Serialize, Deserialize)]
struct Called {
    result: ToolReturn,
    /// Recorded so that a resumed run lists the tools again at the same point.
    tools_changed: bool,
}

impl LocalTools {
    /// The tools to declare to the model, as with [`Api::declare`](crate::Api::declare).
    pub fn definitions(&self) -> &[ToolDefinition] {
        &self.offer.definitions
    }

    /// Whether one of the definitions has this name.
    pub fn offers(&self, name: &str) -> bool {
        self.offer.routes.contains_key(name)
    }

    /// The server's instructions, for the system prompt.
    pub fn instructions(&self) -> Option<&str> {
        let text = self.offer.listing.instructions.as_deref();
        text.filter(|text| !self.settings.omits_instructions && !text.trim().is_empty())
    }

    /// Tools that were left out as unusable, and allowed names that the server does not have.
    pub fn warnings(&self) -> &[Warning] {
        &self.offer.warnings
    }

    /// Makes a call through the capability's hooks and limits.
    ///
    /// Whatever the model can act on, a lost connection included, is an `Ok` with `is_error` set.
    /// An `Err` should end the run: refused credentials, or a failed hook.
    pub async fn call(&self, call: &ToolCall) -> Result<ToolReturn, Error> {
        self.call_in(call, Steps::default()).await
    }

    /// Ends the run's session, and returns once its child process is gone.
    pub async fn close(&self) {
        self.toolset.end_run().await;
    }

    /// Whether the server has announced other tools since they were listed.
    pub(crate) fn is_stale(&self) -> bool {
        self.is_stale.load(Relaxed)
    }

    pub(super) async fn load(
        &mut self,
        steps: Steps<'_>,
        may_fail: bool,
    ) -> Result<Result<(), String>, Error> {
        let is_refresh = self.is_stale.swap(false, Relaxed);
        self.changes_seen = self.toolset.tool_changes();
        let work = Box::pin(async {
            // A 401 at the start answers credentials that were made a moment ago.
            match self.renewing(steps.turn > 0, || self.list(is_refresh)).await {
                Err(error) if may_fail => Ok(Err(error_chain(&error))),
                listing => listing.map(Ok),
            }
        });
        let listing =
            match steps.run(&["mcp_server", &self.id, "get_tools"], &(), None, work).await? {
                Ok(listing) => listing,
                Err(reason) => return Ok(Err(reason)),
            };
        self.offer =
            self.settings.offers.offer(&self.settings, listing, &self.filter, self.abilities)?;
        Ok(Ok(()))
    }

    async fn list(&self, is_refresh: bool) -> Result<Arc<Listing>, Error> {
        let (offers, credentials) = (&self.settings.offers, self.credentials.current());
        // What a server announces in mid-run may hold for this session alone.
        let max_age = self.settings.cache_tools_for.filter(|_| !is_refresh);
        if let Some(listing) = max_age.and_then(|max_age| offers.cached(credentials, max_age)) {
            return Ok(listing);
        }
        let list = self.toolset.tool_list().await?;
        let instructions = self.toolset.server().await?.instructions.clone();
        let echoes = self.echoes();
        let listing = Arc::new(Listing {
            tools: list.tools.iter().map(|tool| echoes.scrub_tool(tool)).collect(),
            skipped: list.skipped.iter().map(ToString::to_string).collect(),
            instructions: instructions.map(|text| echoes.scrub(text)),
        });
        if max_age.is_some() {
            offers.store(credentials, listing.clone());
        }
        Ok(listing)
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

    pub(crate) async fn call_in(
        &self,
        call: &ToolCall,
        steps: Steps<'_>,
    ) -> Result<ToolReturn, Error> {
        let Some((definition, tool)) = self.offer.routes.get(&call.name) else {
            return Ok(crate::tool::unknown_tool(call));
        };
        let arguments = match call.parsed_arguments() {
            Ok(arguments) => definition.restore_names(arguments),
            Err(fault) => return Ok(ToolReturn::error(call, fault)),
        };
        let annotations = tool.annotations().cloned();
        let mut request = McpCall { name: tool.name().into(), arguments, annotations };
        if let Some(hook) = &self.call_hook {
            match hook.decide(&request, steps).await? {
                Decision::Approve => {}
                Decision::Rewrite(arguments) => request.arguments = arguments,
                Decision::Refuse(reason) => {
                    return Ok(ToolReturn::error(call, format!("The call was refused: {reason}")));
                }
            }
        }
        let interrupted =
            || Called { result: ToolReturn::error(call, OUTCOME_UNKNOWN), tools_changed: false };
        let work = Box::pin(async {
            let result = self.send(call, tool, &request).await?;
            Ok(Called { result, tools_changed: self.toolset.tool_changes() != self.changes_seen })
        });
        let name = ["mcp_server", &self.id, "call_tool"];
        let called = steps.run(&name, &request, Some(&interrupted), work).await?;
        self.is_stale.fetch_or(called.tools_changed, Relaxed);
        Ok(called.result)
    }

    async fn send(
        &self,
        call: &ToolCall,
        tool: &Tool,
        request: &McpCall,
    ) -> Result<ToolReturn, Error> {
        let limits = self.settings.result_limits.unwrap_or_default();
        let attempt =
            || self.toolset.watching_tools(self.toolset.call(tool, request.arguments.clone()));
        let sent = self.renewing(true, attempt).await;
        let mut shown = match (sent, &self.result_hook) {
            (Ok(result), None) => limits.render(call, &result),
            (Ok(result), Some(hook)) => {
                limits.render(call, &hook.call((request.clone(), result)).await?)
            }
            (Err(Error::Server(error)), _) => {
                // The error itself says so if the call may have run.
                let never_arrived = error.rpc().is_none() && !error.may_have_run();
                let outcome = if never_arrived { "\nThe tool was not called." } else { "" };
                ToolReturn::error(call, format!("{error}{outcome}"))
            }
            // One tool can need a scope that the others do not.
            (Err(error), _)
                if matches!(error, Error::Unauthorized { status: 403, .. })
                    || self.settings.is_optional =>
            {
                ToolReturn::error(call, format!("{error}\nThe tool was not called."))
            }
            (Err(error), _) => return Err(error),
        };
        shown.text = self.echoes().scrub(shown.text);
        limits.cut(&mut shown.text);
        Ok(shown)
    }

    /// The session scrubs errors of every setting. These are taken out of a success.
    fn echoes(&self) -> Echoes {
        let mut echoes = Echoes::default();
        for credentials in self.credentials.all() {
            echoes.add_credentials(credentials.token.as_ref(), &credentials.headers);
        }
        self.toolset.transport().into_iter().for_each(|it| echoes.add_transport(it));
        echoes
    }
}

impl fmt::Debug for LocalTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalTools").field("id", &self.id).finish_non_exhaustive()
    }
}
