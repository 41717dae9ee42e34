//! A ready-made workflow.

#![expect(missing_docs, reason = "the SDK's macro adds public items without documentation")]

use serde::{Deserialize, Serialize};
use temporalio_sdk::{
    SyncWorkflowContext, WorkflowContext, WorkflowContextView, WorkflowResult,
    workflows::{workflow, workflow_methods},
};

use super::{AgentRun, Approvals, CallDecision};
use crate::{BoxError, Message, PendingCall, Prompt, RunOutput};

/// What an [`AgentWorkflow`] is started with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentInput {
    /// The agent's [name](crate::AgentBuilder::name).
    pub agent: String,
    /// The user whom the run acts for. It must never be a token.
    pub owner: String,
    /// What the user asks.
    pub prompt: Prompt,
    /// The messages of an earlier run.
    #[serde(default)]
    pub history: Vec<Message>,
}

impl AgentInput {
    /// A run with no history. The arguments are those of [`AgentRun::new`].
    pub fn new(
        agent: impl Into<String>,
        owner: impl Into<String>,
        prompt: impl Into<Prompt>,
    ) -> Self {
        let (agent, owner, prompt) = (agent.into(), owner.into(), prompt.into());
        Self { agent, owner, prompt, history: Vec::new() }
    }
}

/// A workflow that is one run of any registered agent. It has the query `pending`, the update
/// `decide` and the signal `send_decision`.
#[workflow]
#[derive(Debug, Default)]
pub struct AgentWorkflow {
    approvals: Approvals,
}

#[workflow_methods]
impl AgentWorkflow {
    /// Runs the agent.
    #[run]
    pub async fn run(
        context: &mut WorkflowContext<Self>,
        input: AgentInput,
    ) -> WorkflowResult<RunOutput> {
        let approvals = context.state(|workflow| workflow.approvals.clone());
        let run = AgentRun::new(input.agent, input.owner, input.prompt).history(input.history);
        Ok(run.approvals(approvals).execute(context).await?)
    }

    /// The calls that wait for a decision.
    #[query]
    pub fn pending(&self, _context: &WorkflowContextView) -> Vec<PendingCall> {
        self.approvals.pending()
    }

    /// Decides a pending call. It is rejected if no such call waits.
    #[update]
    pub fn decide(
        &mut self,
        _context: &mut SyncWorkflowContext<Self>,
        decision: CallDecision,
    ) -> Result<(), BoxError> {
        Ok(self.approvals.decide(&decision)?)
    }

    #[update_validator(decide)]
    fn check_decision(
        &self,
        _context: &WorkflowContextView,
        decision: &CallDecision,
    ) -> Result<(), BoxError> {
        Ok(self.approvals.check(decision)?)
    }

    /// Like `decide`, but it can be sent while no worker runs. A signal has no answer, so a
    /// decision that cannot be used is only logged.
    #[signal]
    pub fn send_decision(
        &mut self,
        context: &mut SyncWorkflowContext<Self>,
        decision: CallDecision,
    ) {
        if let Err(error) = self.approvals.decide(&decision)
            && !context.is_replaying()
        {
            tracing::warn!("a decision was ignored: {error}");
        }
    }
}
