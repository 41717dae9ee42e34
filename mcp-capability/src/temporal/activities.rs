//! The worker's side: performs one operation of a run in each activity.

use std::{fmt, time::Duration};

use temporalio_common::{
    data_converters::{RawValue, SerializationContextData},
    protos::temporal::api::common::v1::Payload,
};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::OnceCell;

use super::{
    PayloadStore,
    attempt::{Attempt, Failure},
    open_runs::OpenRuns,
    store::MAX_INLINE_BYTES,
    wire::{self, ActivityNames, Request, Response, Task},
};
use crate::{
    Agent, BoxError, BoxFuture, Error, Run,
    durable::{CallTool, Executor, Listed, Operation, Outcome},
};

const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const NO_DATA_CONVERTER: &str = "the worker's client would put large payloads in the history; \
    add `.data_converter(store.data_converter())` to its `ClientOptions`";

/// The run that an activity belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RunInfo {
    /// The user whom the run acts for, as given to [`AgentRun::new`](super::AgentRun::new).
    pub owner: String,
    /// The id of the workflow.
    pub workflow_id: String,
    /// As in [`RunContext::run_id`](crate::RunContext::run_id).
    pub run_id: String,
}

type DepsFunction<D> =
    Box<dyn Fn(RunInfo) -> BoxFuture<'static, Result<D, BoxError>> + Send + Sync>;
type MakeExecutor<D> = Box<dyn Fn(Run<D>, &RunInfo) -> Result<Executor<D>, Failure> + Send + Sync>;

/// An agent's activities, for `WorkerOptions::register_activities`. Workflows know the agent by
/// its [name](crate::AgentBuilder::name).
#[must_use]
pub struct AgentActivities<D = ()> {
    agent: Agent<D>,
    store: PayloadStore,
    deps: DepsFunction<D>,
    make_executor: MakeExecutor<D>,
    /// Each is a capability's id, or `None` for the agent's own tools, and a tool's name.
    safe_to_repeat: Vec<(Option<String>, String)>,
    runs: OpenRuns<D>,
    has_data_converter: OnceCell<()>,
}

impl<D: Send + Sync + 'static> AgentActivities<D> {
    /// `deps` gives a run's deps, such as its owner's token. It is called inside an activity, when
    /// a worker takes up the run. If it fails, the activity is retried.
    pub fn new<F>(
        agent: &Agent<D>,
        store: &PayloadStore,
        deps: impl FnOnce(RunInfo) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<D, BoxError>> + Send + 'static,
    {
        Self {
            agent: agent.clone(),
            store: store.clone(),
            deps: Box::new(move |info| Box::pin(deps.clone()(info))),
            make_executor: Box::new(into_executor),
            safe_to_repeat: Vec::new(),
            runs: OpenRuns::new(IDLE_TIMEOUT),
            has_data_converter: OnceCell::new(),
        }
    }

    /// Lets these tools of the capability `id` be called again after a worker was lost in
    /// mid-call. Use the server's own names for them.
    pub fn safe_to_repeat(
        mut self,
        id: &str,
        tools: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.safe_to_repeat.extend(tools.into_iter().map(|tool| (Some(id.into()), tool.into())));
        self
    }

    /// Like [`safe_to_repeat`](Self::safe_to_repeat), for tools of your own.
    pub fn own_tools_safe_to_repeat(
        mut self,
        tools: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.safe_to_repeat.extend(tools.into_iter().map(|tool| (None, tool.into())));
        self
    }

    /// Changes the settings of each run: its model, limits, instructions, output type or event
    /// handler. A typed answer reaches the workflow as JSON text.
    pub fn configure_run<T>(
        mut self,
        configure: impl Fn(Run<D>, &RunInfo) -> Run<D, T> + Send + Sync + 'static,
    ) -> Self {
        self.make_executor = Box::new(move |run, info| into_executor(configure(run, info), info));
        self
    }

    /// Closes a run's sessions on this worker when it has had no activity here for so long.
    /// Default: two minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.runs.idle_timeout = timeout;
        self
    }

    pub(super) fn activity_names(&self) -> Vec<String> {
        ActivityNames { agent: self.agent.name() }.all(&self.agent.capability_ids())
    }

    pub(super) async fn execute(
        &self,
        context: &ActivityContext,
        input: RawValue,
    ) -> Result<RawValue, ActivityError> {
        let attempt = Attempt::new(context);
        match attempt.keep_alive(self.respond(&attempt, input)).await? {
            Ok(response) => Ok(wire::encode(&response)),
            Err(failure) => Err(attempt.report(failure).await),
        }
    }

    async fn respond(
        &self,
        attempt: &Attempt<'_>,
        input: RawValue,
    ) -> Result<Option<Response>, Failure> {
        self.has_data_converter.get_or_try_init(|| check_data_converter(attempt.context)).await?;
        let Request { run_id, owner, task } = wire::decode(&input).map_err(Failure::permanent)?;
        let workflow_id = attempt.context.info().workflow_id.clone().unwrap_or_default();
        let info = RunInfo { owner, workflow_id, run_id };
        let lease = self.runs.lease(&info);
        let (operation, stored) = match task {
            Task::Perform(operation) => (*operation, None),
            Task::AskModel(segment) => {
                let known = std::mem::take(&mut *lease.conversation.lock());
                let latest =
                    known.extend(segment, &self.store).await.map_err(Failure::transient)?;
                *lease.conversation.lock() = latest.clone();
                (Operation::AskModel(latest.request), latest.key)
            }
            Task::Close => {
                self.runs.close(&info).await;
                return Ok(None);
            }
        };
        let is_repeatable = self.is_repeatable(&operation);
        if attempt.follows_unknown_outcome && !is_repeatable {
            return Ok(Some(Response { outcome: Outcome::Interrupted, stored }));
        }
        let executor = lease.executor.get_or_try_init(|| self.open(&info)).await?;
        match executor.perform(&operation).await {
            Ok(outcome) => Ok(Some(Response { outcome: for_history(&operation, outcome), stored })),
            Err(error) => Err(Failure::of_operation(&error, is_repeatable)),
        }
    }

    fn is_repeatable(&self, operation: &Operation) -> bool {
        let is_safe = |call: &CallTool| {
            let mut safe = self.safe_to_repeat.iter();
            safe.any(|(id, tool)| id.as_deref() == operation.server() && tool == call.tool_name())
        };
        operation.is_repeatable() || matches!(operation, Operation::CallTool(call) if is_safe(call))
    }

    fn check_safe_to_repeat(&self) -> Result<(), Failure> {
        let ids = self.agent.capability_ids();
        let unknown = self.safe_to_repeat.iter().find_map(|(id, tool)| match id {
            Some(id) => (!ids.contains(id)).then(|| format!("capability `{id}`")),
            None => (!self.agent.has_own_tool(tool)).then(|| format!("tool `{tool}`")),
        });
        let refuse = |it| format!("the {it} is declared safe to repeat, but the agent lacks it");
        unknown.map_or(Ok(()), |it| Err(Failure::permanent(refuse(it))))
    }

    async fn open(&self, info: &RunInfo) -> Result<Executor<D>, Failure> {
        self.check_safe_to_repeat()?;
        let deps = (self.deps)(info.clone()).await;
        let deps =
            deps.map_err(|_| Failure::of_application("the function that gives the deps failed"))?;
        (self.make_executor)(self.agent.run("", deps), info)
    }
}

fn into_executor<D: Send + Sync + 'static, T>(
    run: Run<D, T>,
    info: &RunInfo,
) -> Result<Executor<D>, Failure> {
    run.into_worker_executor(&info.run_id, &info.owner).map_err(Failure::permanent)
}

/// An optional server's listing quotes the error of its credential function, which can hold a secret.
fn for_history(operation: &Operation, mut outcome: Outcome) -> Outcome {
    if let (Outcome::Listed(Listed::Unavailable(reason)), Some(id)) =
        (&mut outcome, operation.server())
    {
        let summary = Error::Credentials { id: id.into(), source: "".into() }.to_string();
        if reason.starts_with(&summary) {
            *reason = summary;
        }
    }
    outcome
}

/// Without the converter, runs would work until the first large result.
async fn check_data_converter(context: &ActivityContext) -> Result<(), Failure> {
    let large = Payload { data: vec![0; MAX_INLINE_BYTES + 1], ..Payload::default() };
    let converter = context.client().options().data_converter.clone();
    let encoded = converter.codec().encode(&SerializationContextData::None, vec![large]).await;
    match encoded.map_err(Failure::transient)?.iter().all(|it| it.data.len() <= MAX_INLINE_BYTES) {
        true => Ok(()),
        false => Err(Failure::permanent(NO_DATA_CONVERTER)),
    }
}

impl<D> fmt::Debug for AgentActivities<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentActivities").field("agent", &self.agent).finish_non_exhaustive()
    }
}
