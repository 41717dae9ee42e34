//! Workflows as an application would write them.

use std::time::Duration;

use mcp_capability::{
    RunOutput,
    temporal::{AgentInput, AgentRun, Approvals, CallDecision},
};
use temporalio_client::RetryPolicy;
use temporalio_sdk::{
    SyncWorkflowContext, WorkflowCancellationToken, WorkflowContext, WorkflowResult,
    workflows::{workflow, workflow_methods},
};

/// It gives up on a worker sooner than the default does, and it approves every call itself.
#[workflow]
#[derive(Default)]
pub struct Impatient {
    approvals: Approvals,
}

#[workflow_methods]
impl Impatient {
    #[run]
    pub async fn run(
        context: &mut WorkflowContext<Self>,
        input: AgentInput,
    ) -> WorkflowResult<RunOutput> {
        let retries = RetryPolicy::builder()
            .initial_interval(Duration::from_millis(100))
            .maximum_interval(Duration::from_secs(1));
        let run = AgentRun::new(input.agent, input.owner, input.prompt)
            .approvals(context.state(|workflow| workflow.approvals.clone()))
            .heartbeat_timeout(Duration::from_secs(5))
            .retry_policy(retries.maximum_attempts(30).build());
        let approve_all = async {
            while context.wait_condition(|it| !it.approvals.pending().is_empty()).await.is_ok() {
                let call = context.state(|workflow| workflow.approvals.pending().remove(0));
                let approval = CallDecision::approve(call.id);
                context.state_mut(|workflow| workflow.approvals.decide(&approval)).unwrap();
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            biased;
            result = run.execute(context) => Ok(result?),
            () = approve_all => unreachable!(),
        }
    }
}

/// It gives each activity one short attempt. It returns the run's answer, or else its error.
#[workflow]
#[derive(Default)]
pub struct Hurried {
    cancellation: WorkflowCancellationToken,
}

#[workflow_methods]
impl Hurried {
    #[run]
    pub async fn run(
        context: &mut WorkflowContext<Self>,
        input: AgentInput,
    ) -> WorkflowResult<String> {
        let run = AgentRun::new(input.agent, input.owner, input.prompt)
            .cancellation_token(context.state(|workflow| workflow.cancellation.clone()))
            .activity_timeout(Duration::from_secs(10))
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build());
        Ok(run.execute(context).await.map_or_else(|error| error.to_string(), |it| it.output))
    }

    #[signal]
    pub fn stop(&mut self, _context: &mut SyncWorkflowContext<Self>, _input: ()) {
        self.cancellation.cancel();
    }
}
