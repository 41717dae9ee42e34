//! A run as a workflow describes it.

use std::time::Duration;

use mcp_core::text::error_chain;
use temporalio_common::RetryPolicy;
use temporalio_sdk::{
    ActivityCancellationType, ActivityCloseTimeouts, ActivityOptions, ApplicationFailure,
    WorkflowCancellationToken, WorkflowContext, WorkflowTermination,
};

use super::{Approvals, driver::Driver};
use crate::{Error, Message, Prompt, RunError, RunOutput, RunState};

const ACTIVITY_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(60);
const MAX_ATTEMPTS: u32 = 20;

/// One run of an agent, inside a workflow. In a workflow's `run` method, `?` on its result fails
/// or cancels the workflow.
#[must_use = "a run does nothing until it is executed"]
pub struct AgentRun {
    agent: String,
    owner: String,
    prompt: Prompt,
    history: Vec<Message>,
    approvals: Option<Approvals>,
    options: ActivityOptions,
}

impl AgentRun {
    /// A run of the agent with this [name](crate::AgentBuilder::name), for the user `owner`.
    ///
    /// The worker gets the run's deps from the owner. It enters the history, so it must be a name
    /// or an id, and never a token.
    pub fn new(
        agent: impl Into<String>,
        owner: impl Into<String>,
        prompt: impl Into<Prompt>,
    ) -> Self {
        let retries = RetryPolicy::builder()
            .maximum_interval(LONGEST_RETRY_INTERVAL)
            .maximum_attempts(MAX_ATTEMPTS);
        let options = ActivityOptions::with_start_to_close_timeout(ACTIVITY_TIMEOUT)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(retries.build())
            // A call that ends in the meantime then still has its result in the conversation.
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted);
        Self {
            agent: agent.into(),
            owner: owner.into(),
            prompt: prompt.into(),
            history: Vec::new(),
            approvals: None,
            options: options.build(),
        }
    }

    /// Goes on from the messages of an earlier run.
    pub fn history(self, messages: impl Into<Vec<Message>>) -> Self {
        Self { history: messages.into(), ..self }
    }

    /// Lets calls wait in `approvals`. Without it, a call that needs approval fails the run.
    pub fn approvals(self, approvals: Approvals) -> Self {
        Self { approvals: Some(approvals), ..self }
    }

    /// How Temporal retries the run's activities. Default: 20 attempts, at most a minute apart.
    /// No policy repeats a call that may have run.
    pub fn retry_policy(mut self, policy: RetryPolicy) -> Self {
        self.options.retry_policy = Some(policy);
        self
    }

    /// How long a worker may be silent before it counts as lost. Default: 20 seconds.
    pub fn heartbeat_timeout(mut self, timeout: Duration) -> Self {
        self.options.heartbeat_timeout = Some(timeout);
        self
    }

    /// The longest that one attempt at an activity may take. Default: a day.
    pub fn activity_timeout(mut self, timeout: Duration) -> Self {
        self.options.close_timeouts = ActivityCloseTimeouts::StartToClose(timeout);
        self
    }

    /// The task queue whose workers have the agent. Default: the workflow's.
    pub fn task_queue(mut self, name: impl Into<String>) -> Self {
        self.options.task_queue = Some(name.into());
        self
    }

    /// Cancels the run with this token in place of the workflow's. A child of the workflow's
    /// token lets you end the run alone, as when a deadline passes.
    pub fn cancellation_token(mut self, token: WorkflowCancellationToken) -> Self {
        self.options.cancellation_token = Some(token);
        self
    }

    /// Runs the agent to its end.
    pub async fn execute<W>(self, context: &WorkflowContext<W>) -> Result<RunOutput, RunError> {
        let Self { agent, owner, prompt, history, approvals, options } = self;
        let run_id = context.uuid4();
        let state = RunState::new(&run_id, Some(owner.clone()), history, prompt);
        Driver { context, agent, owner, run_id, approvals, options }.execute(state).await
    }
}

impl From<RunError> for WorkflowTermination {
    fn from(failed: RunError) -> Self {
        match failed.error {
            Error::Cancelled => Self::cancelled(),
            // If Temporal retried the whole workflow, it would make the run's calls again.
            error => ApplicationFailure::non_retryable(error_chain(&error)).into(),
        }
    }
}
