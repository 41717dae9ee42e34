//! A capability in an agent loop of the application's own.

use std::{fmt, sync::Arc};

use super::{Mcp, Side, native::NativeSide};
use crate::NativeServer;
use crate::{
    Abilities, Approval, BoxFuture, Error, McpCall, NativeCall, RunContext,
    approval::{Verdict, approve_only_with},
};
#[cfg(feature = "local")]
use crate::{
    ToolCall, ToolDefinition, ToolReturn, Warning,
    approval::refused,
    tool::{Listing, Offer, unknown_tool},
};

/// A capability in one run.
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a run holds one for each capability")]
pub enum Resolved {
    /// The provider connects to the server.
    Native(NativeTools),
    /// The application does.
    #[cfg(feature = "local")]
    Local(LocalTools),
    /// It has nothing to offer this run: no tool is allowed, or its function returned no server.
    NoTools,
    /// It is [optional](Mcp::optional), and could not be had for this reason.
    Unavailable(String),
}

impl Resolved {
    /// Ends a local side's session, and returns once its child process is gone.
    pub async fn close(&self) {
        #[cfg(feature = "local")]
        if let Self::Local(tools) = self {
            tools.close().await;
        }
    }
}

/// Puts a call to the hook and the approval rules. The flag says that a person has approved it.
type Reviewer =
    Box<dyn Fn(McpCall, bool) -> BoxFuture<'static, Result<Verdict, Error>> + Send + Sync>;

impl<D: Send + Sync + 'static> Mcp<D> {
    /// Readies the capability for one run of your own agent loop: asks for the credentials,
    /// chooses the side and, if that is local, connects and lists the tools.
    ///
    /// [`defer_loading`](Self::defer_loading) is the loop's to honour, by calling this later.
    pub async fn resolve(
        &self,
        context: &RunContext<D>,
        abilities: Abilities,
    ) -> Result<Resolved, Error> {
        self.check(abilities)?;
        let (server, review) = (self.for_run(context, abilities).await?, self.reviewer(context));
        Ok(match server.side {
            Side::NoTools => Resolved::NoTools,
            Side::Unavailable(reason) => Resolved::Unavailable(reason),
            Side::Native(side) => {
                Resolved::Native(NativeTools { server: side.server(), side, review })
            }
            #[cfg(feature = "local")]
            Side::Local(side) => match side.list(false, false).await {
                Err(error) if self.settings.is_optional => {
                    Resolved::Unavailable(mcp_core::text::error_chain(&error))
                }
                listing => {
                    let listing = listing?;
                    self.guard.check_names(Some(&server.view.id), listing.names())?;
                    let offer = listing.offer(&server.view)?;
                    Resolved::Local(LocalTools { side, listing, offer, review })
                }
            },
        })
    }

    fn reviewer(&self, context: &RunContext<D>) -> Reviewer {
        let held = Arc::new((self.guard.clone(), self.settings.name(), context.clone()));
        Box::new(move |call, is_approved| {
            let held = held.clone();
            Box::pin(async move {
                let ((guard, id, context), tool) = (&*held, call.name.clone());
                match guard.review(id, context, call).await? {
                    Verdict::Hold(_) if !is_approved => {
                        Err(Error::NeedsApproval { id: id.clone(), tool })
                    }
                    verdict => Ok(verdict),
                }
            })
        })
    }
}

/// The native side of a capability, for one run.
pub struct NativeTools {
    server: NativeServer,
    side: Box<NativeSide>,
    review: Reviewer,
}

impl NativeTools {
    /// What to tell the provider, as with [`Api::native_entry`](crate::Api::native_entry).
    pub fn server(&self) -> &NativeServer {
        &self.server
    }

    /// Puts one of this server's approval requests to the capability's hook. It fails with
    /// [`Error::NeedsApproval`] if a person must decide.
    pub async fn answer(&self, request: &NativeCall) -> Result<Approval, Error> {
        self.answer_if(request, false).await
    }

    /// Like [`answer`](Self::answer), for a request that a person has approved.
    pub async fn answer_approved(&self, request: &NativeCall) -> Result<Approval, Error> {
        self.answer_if(request, true).await
    }

    async fn answer_if(&self, request: &NativeCall, is_approved: bool) -> Result<Approval, Error> {
        let verdict = match self.side.call_to_review(request.id.clone(), request) {
            Ok(call) => (self.review)(call, is_approved).await?,
            Err(reason) => Verdict::Refuse(reason),
        };
        Ok(match verdict {
            Verdict::Approve => Approval::granted(&request.id),
            Verdict::Refuse(reason) => Approval::refused(&request.id, reason),
            Verdict::Rewrite(wanted) | Verdict::Hold(wanted) => {
                approve_only_with(request, wanted.as_str())
            }
        })
    }
}

impl fmt::Debug for NativeTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NativeTools").field(&self.server).finish()
    }
}

/// The local side of a capability, for one run: tool definitions and a way to call them.
///
/// Dropping it ends its session in the background; [`close`](Self::close) waits for that.
#[cfg(feature = "local")]
pub struct LocalTools {
    side: super::local::LocalSide,
    listing: Arc<Listing>,
    offer: Arc<Offer>,
    review: Reviewer,
}

#[cfg(feature = "local")]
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
        self.side.settings.instructions_in(&self.listing)
    }

    /// Tools that were left out as unusable, and allowed names that the server does not have.
    pub fn warnings(&self) -> &[Warning] {
        &self.offer.warnings
    }

    /// Makes a call through the capability's hooks and limits.
    ///
    /// Whatever the model can act on, a lost connection included, is an `Ok` with `is_error` set.
    /// [`Error::NeedsApproval`] means that a person must decide first. Any other `Err` should end
    /// the run: refused credentials, or a failed hook.
    pub async fn call(&self, call: &ToolCall) -> Result<ToolReturn, Error> {
        self.call_if(call, false).await
    }

    /// Like [`call`](Self::call), for a call that a person has approved.
    pub async fn call_approved(&self, call: &ToolCall) -> Result<ToolReturn, Error> {
        self.call_if(call, true).await
    }

    /// Ends the run's session, and returns once its child process is gone.
    pub async fn close(&self) {
        self.side.close().await;
    }

    async fn call_if(&self, call: &ToolCall, is_approved: bool) -> Result<ToolReturn, Error> {
        let Some((position, _, &index)) = self.offer.routes.get_full(&call.name) else {
            return Ok(unknown_tool(call));
        };
        let (definition, tool) = (&self.offer.definitions[position], &self.listing.tools[index]);
        let arguments = match call.parsed_arguments() {
            Ok(arguments) => definition.restore_names(arguments),
            Err(fault) => return Ok(ToolReturn::error(call, fault)),
        };
        let request = McpCall::of_tool(call.id.clone(), tool, arguments.clone());
        let arguments = match (self.review)(request, is_approved).await? {
            Verdict::Approve => arguments,
            Verdict::Rewrite(arguments) | Verdict::Hold(arguments) => arguments,
            Verdict::Refuse(mut reason) => {
                self.side.credentials.scrub(&mut reason);
                return Ok(refused(call, &reason));
            }
        };
        self.side.call(|| call.id.clone(), call, tool, arguments).await
    }
}

#[cfg(feature = "local")]
impl fmt::Debug for LocalTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.side.settings.id_and_filter.name();
        f.debug_struct("LocalTools").field("id", &id).finish_non_exhaustive()
    }
}
