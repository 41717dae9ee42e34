//! Performs a run's operations. All that needs the agent, the deps or the network happens here.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::join_all};
use mcp_core::Json;
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::{model::ModelCache, run::Setup};
use crate::{
    Error, Mcp, McpCall, RunContext, ToolReturn,
    approval::{Guard, Verdict},
    mcp::{RunServer, Side},
    run::{
        CallTool, Clearance, ListTools, Listed, NativeReview, Operation, Outcome, Plan, ServerRef,
    },
    tool::{FunctionTool, Listing, ResultLimits, unknown_tool},
};

/// Performs the operations of one run, for one user. Make one with
/// [`Run::into_executor`](super::Run::into_executor).
///
/// It asks for credentials and opens sessions when an operation first needs them, and keeps them
/// until [`close`](Self::close). An operation needs nothing of the executor that performed the one
/// before it, so each may go to another process.
pub struct Executor<D = ()> {
    pub(super) setup: Setup<D>,
    /// One for each capability.
    servers: Vec<OnceCell<RunServer>>,
    pub(super) model: ModelCache,
}

impl<D: Send + Sync + 'static> Executor<D> {
    pub(super) fn new(mut setup: Setup<D>, run_id: Arc<str>) -> Self {
        setup.context.run_id = run_id;
        Self {
            servers: setup.capabilities().map(|_| OnceCell::new()).collect(),
            model: ModelCache::default(),
            setup,
        }
    }

    /// Performs one operation. An error ends the run: pass it to
    /// [`RunLoop::fail`](crate::durable::RunLoop::fail).
    pub async fn perform(&self, operation: &Operation) -> Result<Outcome, Error> {
        // Each has a future of its own size, so that a call does not pay for the largest.
        let work = match operation {
            Operation::Start => self.start().boxed(),
            Operation::ListTools(list) => self.list(list).boxed(),
            Operation::AskModel(request) => self.ask(request).boxed(),
            Operation::CallTool(call) if self.needs_review(call) => {
                return Ok(Outcome::NeedsReview);
            }
            Operation::CallTool(call) => self.call(call).boxed(),
            Operation::ReviewCall(call) => self.review(call).boxed(),
            Operation::ReviewNativeCall(review) => self.review_native(review).boxed(),
        };
        // The panic's message is left out, since it can quote a credential.
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Error::Panicked { step: operation.name() }))
    }

    /// Ends the run's sessions, and returns once its child processes are gone.
    pub async fn close(&self) {
        let opened = self.servers.iter().filter_map(OnceCell::get);
        join_all(opened.map(|server| server.side.close()).collect::<Vec<_>>()).await;
    }

    /// The capability that an operation means. A deploy may have moved it, or removed it.
    pub(super) fn find(&self, server: &ServerRef) -> Option<(usize, &Mcp<D>)> {
        let all = self.setup.capabilities().enumerate();
        let named = all.filter(|(_, it)| it.settings().id_and_filter.name() == &*server.id);
        named.min_by_key(|(position, _)| position.abs_diff(server.position))
    }

    async fn ready(&self, position: usize, capability: &Mcp<D>) -> Result<&RunServer, Error> {
        let (context, abilities) = (&self.setup.context, self.setup.provider.abilities());
        let choose = || capability.for_run(context, abilities).boxed();
        self.servers[position].get_or_try_init(choose).await
    }

    pub(super) async fn server(
        &self,
        server: &ServerRef,
    ) -> Result<Option<(&Mcp<D>, &RunServer)>, Error> {
        let Some((position, capability)) = self.find(server) else { return Ok(None) };
        Ok(Some((capability, self.ready(position, capability).await?)))
    }

    pub(crate) async fn is_optional_and_local(&self, server: &ServerRef) -> Result<bool, Error> {
        Ok(self.server(server).await?.is_some_and(|(capability, server)| {
            capability.settings().is_optional
                && !matches!(server.side, Side::Native(_) | Side::NoTools)
        }))
    }

    /// Every capability, with its side chosen.
    pub(super) async fn all_servers(&self) -> Result<Vec<(&Mcp<D>, &RunServer)>, Error> {
        let mut choices = Vec::new();
        for (position, capability) in self.setup.capabilities().enumerate() {
            choices.push(async move { Ok((capability, self.ready(position, capability).await?)) });
        }
        join_all(choices).await.into_iter().collect()
    }

    /// Removes the credentials of all the run's servers from text that the application wrote.
    async fn scrub(&self, text: &mut String) -> Result<(), Error> {
        self.all_servers().await?.iter().for_each(|(_, server)| server.credentials.scrub(text));
        Ok(())
    }

    async fn start(&self) -> Result<Outcome, Error> {
        let servers = self.all_servers().await?.into_iter();
        let servers =
            servers.map(|(it, server)| (server.view.id.as_str().into(), is_deferred(it, server)));
        Ok(Outcome::Started(Plan {
            limits: self.setup.limits,
            own_tools: self.setup.agent.0.function_names.clone(),
            servers: servers.collect(),
        }))
    }

    #[cfg_attr(not(feature = "local"), expect(unused_variables))]
    async fn list(&self, list: &ListTools) -> Result<Outcome, Error> {
        let Some((capability, server)) = self.server(&list.server).await? else {
            return Ok(Outcome::Listed(Listed::NoTools));
        };
        Ok(Outcome::Listed(match &server.side {
            Side::NoTools => Listed::NoTools,
            Side::Unavailable(reason) => Listed::Unavailable(reason.clone()),
            Side::Native(native) => Listed::Native(native.label().into()),
            #[cfg(feature = "local")]
            Side::Local(local) => {
                let settings = capability.settings();
                let may_fail = settings.is_optional || settings.is_deferred || list.is_refresh;
                match local.list(list.is_refresh, list.step.turn > 0).await {
                    Err(error) if may_fail => {
                        Listed::Unavailable(mcp_core::text::error_chain(&error))
                    }
                    listing => self.offer(list, listing?).await?,
                }
            }
        }))
    }

    /// What a listing, new or recorded, offers this run.
    pub(crate) async fn offer(
        &self,
        list: &ListTools,
        listing: Arc<Listing>,
    ) -> Result<Listed, Error> {
        let Some((capability, server)) = self.server(&list.server).await? else {
            return Ok(Listed::NoTools);
        };
        // A server may withdraw a guarded tool in mid-run.
        if !list.is_refresh {
            capability.guard.check_names(Some(&server.view.id), listing.names())?;
        }
        let offer = listing.offer(&server.view)?;
        Ok(Listed::Local {
            listing,
            routes: offer.routes.clone(),
            warnings: offer.warnings.clone(),
        })
    }

    fn guard_of(&self, call: &CallTool) -> Option<&Guard<D>> {
        match &call.target {
            Some((server, _)) => self.find(server).map(|(_, capability)| &capability.guard),
            None => Some(&self.setup.options().guard),
        }
    }

    /// The agent as it is now decides this, so a rule that a deploy adds binds runs under way too.
    pub(crate) fn needs_review(&self, call: &CallTool) -> bool {
        call.clearance == Clearance::Unreviewed
            && self.guard_of(call).is_some_and(|guard| guard.covers(call.tool_name()))
    }

    fn function(&self, name: &str) -> Option<&FunctionTool<D>> {
        self.setup.agent.0.functions.iter().find(|function| function.name() == name)
    }

    /// The arguments under the tool's own parameter names, or what to tell the model about them.
    fn arguments(&self, call: &CallTool) -> Result<Json, String> {
        if let Clearance::WithArguments(arguments) = &call.clearance {
            return Ok(arguments.clone());
        }
        let arguments = call.call.parsed_arguments()?;
        let abilities = self.setup.provider.abilities();
        let definition = match call.tool() {
            Some(tool) => Some(self.model.definition(&call.call.name, tool, abilities)),
            None => self.function(&call.call.name).map(|function| function.definition(abilities)),
        };
        Ok(match definition {
            Some(definition) => definition.restore_names(arguments),
            None => arguments,
        })
    }

    async fn review(&self, call: &CallTool) -> Result<Outcome, Error> {
        let id = call.step.call_id(&self.setup.context.run_id);
        let tool = call.tool().or(self.function(&call.call.name).map(|function| &function.tool));
        // What cannot be reviewed must not be cleared.
        let (Some(guard), Some(tool)) = (self.guard_of(call), tool) else {
            return Ok(Outcome::Reviewed(Verdict::Refuse(unknown_tool(&call.call).text)));
        };
        let owner = call.target.as_ref().map_or("agent", |(server, _)| &server.id);
        let request = self.arguments(call).map(|arguments| McpCall::of_tool(id, tool, arguments));
        self.verdict(guard, owner, request).await
    }

    async fn review_native(&self, review: &NativeReview) -> Result<Outcome, Error> {
        let Some((capability, RunServer { side: Side::Native(native), .. })) =
            self.server(&review.server).await?
        else {
            return Ok(Outcome::Reviewed(Verdict::Refuse("This server is not available.".into())));
        };
        let id = review.step.call_id(&self.setup.context.run_id);
        let request = native.call_to_review(id, &review.request);
        self.verdict(&capability.guard, &review.server.id, request).await
    }

    async fn verdict(
        &self,
        guard: &Guard<D>,
        id: &str,
        request: Result<McpCall, String>,
    ) -> Result<Outcome, Error> {
        let mut verdict = match request {
            Ok(call) => guard.review(id, &self.setup.context, call).await?,
            Err(fault) => Verdict::Refuse(fault),
        };
        if let Verdict::Refuse(reason) = &mut verdict {
            self.scrub(reason).await?;
        }
        Ok(Outcome::Reviewed(verdict))
    }

    async fn call(&self, call: &CallTool) -> Result<Outcome, Error> {
        let span = self.setup.tool_span(&call.call);
        let work = async {
            match (self.arguments(call), &call.target) {
                (Err(fault), _) => Ok((ToolReturn::error(&call.call, fault), false)),
                (Ok(arguments), None) => Ok((self.call_function(call, &arguments).await?, false)),
                (Ok(arguments), Some((server, tool))) => {
                    self.call_server(call, server, tool, arguments).await
                }
            }
        };
        let outcome = work.instrument(span.clone()).await;
        self.setup.end_tool_span(&span, outcome.as_ref().map(|(result, _)| result));
        outcome.map(|(result, tools_changed)| Outcome::Called { result, tools_changed })
    }

    async fn call_function(&self, call: &CallTool, arguments: &Json) -> Result<ToolReturn, Error> {
        if let Some(servers) = &call.searched {
            return self.search(servers, &call.call, arguments).await;
        }
        let Some(function) = self.function(&call.call.name) else {
            return Ok(unknown_tool(&call.call));
        };
        // Get the credentials first, so that nothing can fail once the tool has run.
        let (servers, context) = (self.all_servers().await?, &self.setup.context);
        let call_id = Some(call.step.call_id(&context.run_id).into());
        let mut result =
            match function.call(RunContext { call_id, ..context.clone() }, arguments).await {
                Ok(text) => ToolReturn::text(&call.call, text),
                Err(text) => ToolReturn::error(&call.call, text),
            };
        servers.iter().for_each(|(_, server)| server.credentials.scrub(&mut result.text));
        ResultLimits::default().cut(&mut result.text, 0);
        Ok(result)
    }

    /// Returns the result, and whether the server has announced other tools.
    #[cfg_attr(not(feature = "local"), expect(unused_variables))]
    async fn call_server(
        &self,
        call: &CallTool,
        server: &ServerRef,
        tool: &mcp_core::Tool,
        arguments: Json,
    ) -> Result<(ToolReturn, bool), Error> {
        #[cfg(feature = "local")]
        if let Some((_, RunServer { side: Side::Local(local), view, .. })) =
            self.server(server).await?
            && view.filter.admits(tool.name())
        {
            let id = || call.step.call_id(&self.setup.context.run_id);
            let result = local.call(id, &call.call, tool, arguments).await?;
            return Ok((result, local.have_tools_changed()));
        }
        let text = "The tool is not available now. It was not called.";
        Ok((ToolReturn::error(&call.call, text), false))
    }
}

/// Whether the model must load the capability before it sees its tools.
pub(super) fn is_deferred<D>(capability: &Mcp<D>, server: &RunServer) -> bool {
    capability.settings().is_deferred && !matches!(server.side, Side::NoTools)
}
