//! The workflow's side: drives a run's loop, with an activity for each operation.
//!
//! Temporal replays this code against old histories. It must schedule the same activities in the
//! same order for as long as such runs are in flight.

use std::time::Duration;

use futures_util::{FutureExt, future::select_all};
use temporalio_common::{
    RetryPolicy, UntypedActivity, data_converters::RawValue, error::IncomingError,
};
use temporalio_sdk::{
    ActivityExecutionError, ActivityOptions, WaitConditionOptions, WorkflowCancellationToken,
    WorkflowContext,
};

use super::{
    Approvals,
    conversation::Segment,
    wire::{self, ActivityNames, FailureDetails, Request, Response, Task},
};
use crate::{
    BoxError, ConfigError, Error, Event, RunError, RunOutput, RunState,
    durable::{Next, Operation, Outcome, RunLoop, Ticket},
};

/// If closing takes longer, the run goes on, and the sessions end when they go quiet.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(15);
const NO_APPROVALS: &str =
    "a call needs approval, but nobody can give it; add `.approvals(..)` to the `AgentRun`";

pub(super) struct Driver<'a, W> {
    pub context: &'a WorkflowContext<W>,
    pub agent: String,
    pub owner: String,
    pub run_id: String,
    pub approvals: Option<Approvals>,
    pub options: ActivityOptions,
}

/// An operation whose activity has been scheduled.
struct Scheduled {
    ticket: Ticket,
    name: String,
    is_repeatable: bool,
}

type ActivityResult = Result<RawValue, ActivityExecutionError>;

impl<W> Driver<'_, W> {
    pub async fn execute(self, state: RunState) -> Result<RunOutput, RunError> {
        let mut run = RunLoop::new(state);
        let end = self.drive(&mut run).await;
        self.close().await;
        let state = run.stop("");
        match end {
            Ok(answer) => Ok(state.finished(answer)),
            Err(error) => Err(state.failed(error)),
        }
    }

    async fn drive(&self, run: &mut RunLoop) -> Result<String, Error> {
        // Not `FuturesUnordered`: it wakes its own task, which the SDK takes for nondeterminism.
        let mut under_way = Vec::new();
        let mut unstored = Segment::default();
        loop {
            match run.advance() {
                Next::Perform(ticket, _) if self.cancellation().is_cancelled() => {
                    run.fail(ticket, Error::Cancelled, false);
                }
                Next::Perform(ticket, operation) => {
                    let (name, is_repeatable) = (operation.name(), operation.is_repeatable());
                    let scheduled = Scheduled { ticket, name, is_repeatable };
                    let activity = self.perform(operation, &mut unstored);
                    under_way.push(activity.map(|result| (scheduled, result)).boxed_local());
                }
                Next::Wait => {
                    let ((scheduled, result), _, others) = select_all(under_way).await;
                    under_way = others;
                    self.report(run, scheduled, result, &mut unstored);
                    if self.approvals.as_ref().is_some_and(|it| it.publish(run.state())) {
                        // Wakes the workflow's own conditions, which may look at the approvals.
                        self.context.state_mut(|_| ());
                    }
                }
                Next::Event(Event::Warning(warning)) if !self.context.is_replaying() => {
                    tracing::warn!("{warning}");
                }
                Next::Event(_) => {}
                Next::Paused => self.wait_for_decisions(run).await?,
                Next::End(end) => return end,
            }
        }
    }

    fn cancellation(&self) -> WorkflowCancellationToken {
        self.options.cancellation_token.clone().unwrap_or_else(|| self.context.cancellation_token())
    }

    fn names(&self) -> ActivityNames<'_> {
        ActivityNames { agent: &self.agent }
    }

    fn schedule(
        &self,
        name: String,
        task: Task,
        options: ActivityOptions,
    ) -> impl Future<Output = ActivityResult> {
        let request = Request { run_id: self.run_id.clone(), owner: self.owner.clone(), task };
        self.context.execute_activity(UntypedActivity::new(name), wire::encode(&request), options)
    }

    fn perform<'a>(
        &'a self,
        operation: Operation,
        unstored: &mut Segment,
    ) -> impl Future<Output = ActivityResult> + use<'a, W> {
        let (name, mut options) = (self.names().of(&operation), self.options.clone());
        if let Operation::CallTool(call) | Operation::ReviewCall(call) = &operation {
            options.summary = call.tool().map(|tool| tool.name().into());
        }
        let task = match operation {
            Operation::AskModel(request) => {
                unstored.changes.push(request.changes());
                Task::AskModel(unstored.clone())
            }
            operation => Task::Perform(operation.into()),
        };
        self.schedule(name, task, options)
    }

    /// Tells the loop how an activity ended.
    fn report(
        &self,
        run: &mut RunLoop,
        Scheduled { ticket, name, is_repeatable }: Scheduled,
        result: ActivityResult,
        unstored: &mut Segment,
    ) {
        let (source, may_have_run): (BoxError, _) = match result.map(|it| wire::decode(&it)) {
            Ok(Ok(Response { outcome, stored })) => {
                if stored.is_some() {
                    *unstored = Segment { previous: stored, changes: Vec::new() };
                }
                return run.complete(ticket, outcome);
            }
            Ok(Err(unreadable)) => (unreadable.into(), true),
            Err(_) if self.cancellation().is_cancelled() => {
                return run.fail(ticket, Error::Cancelled, true);
            }
            Err(error) => match error.cause() {
                Some(IncomingError::Timeout(_)) if !is_repeatable => {
                    return run.complete(ticket, Outcome::Interrupted);
                }
                Some(IncomingError::Application(failure)) => {
                    let details = failure.details::<FailureDetails>().ok().flatten();
                    (failure.to_string().into(), details.is_none_or(|it| it.may_have_run))
                }
                _ => (error.into(), true),
            },
        };
        run.fail(ticket, Error::Durable { step: name, source }, may_have_run);
    }

    async fn wait_for_decisions(&self, run: &mut RunLoop) -> Result<(), Error> {
        let approvals = self.approvals.as_ref();
        let approvals = approvals.ok_or_else(|| ConfigError::Other(NO_APPROVALS.into()))?;
        if !approvals.has_decisions(&self.run_id) {
            self.close().await;
        }
        let options = WaitConditionOptions::builder().cancellation_token(self.cancellation());
        let is_decided = |_: &W| approvals.has_decisions(&self.run_id);
        let decided = self.context.wait_condition_with_options(is_decided, options.build());
        decided.await.map_err(|_| Error::Cancelled)?;
        for (id, decision) in approvals.take_decisions(&self.run_id) {
            run.decide(&id, decision)?;
        }
        Ok(())
    }

    /// Ends the run's sessions on whichever worker takes the activity.
    async fn close(&self) {
        let options = ActivityOptions::with_schedule_to_close_timeout(CLOSE_TIMEOUT)
            .maybe_task_queue(self.options.task_queue.clone())
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
            // A token of its own, so that a cancelled run is closed too.
            .cancellation_token(WorkflowCancellationToken::new());
        _ = self.schedule(self.names().close(), Task::Close, options.build()).await;
    }
}

/// A workflow may drop a run, as when a timer wins a race with it.
impl<W> Drop for Driver<'_, W> {
    fn drop(&mut self) {
        if let Some(approvals) = &self.approvals {
            approvals.withdraw(&self.run_id);
        }
    }
}
