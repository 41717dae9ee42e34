//! The calls of a workflow that wait for a person.

use std::{cell::RefCell, rc::Rc};

use mcp_core::Json;
use serde::{Deserialize, Serialize};

use crate::{ConfigError, Decision, PendingCall, RunState};

/// A person's decision on a [pending call](Approvals::pending), to send in a signal or an update.
///
/// As JSON it is `{"id": "…", "decision": "approve"}`. The other decisions are
/// `{"refuse": "a reason"}` and `{"edit": "the text of a JSON object"}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallDecision {
    id: String,
    decision: Choice,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Approve,
    Refuse(String),
    /// Text, since the SDK would round wide integers.
    Edit(String),
}

impl CallDecision {
    /// Lets the call be made, once.
    pub fn approve(id: impl Into<String>) -> Self {
        Self { id: id.into(), decision: Choice::Approve }
    }

    /// Lets the call be made with other arguments. The model is told of them.
    pub fn edit(id: impl Into<String>, arguments: impl Into<Json>) -> Self {
        Self { id: id.into(), decision: Choice::Edit(arguments.into().to_string()) }
    }

    /// Refuses the call. The model is told the reason.
    pub fn refuse(id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { id: id.into(), decision: Choice::Refuse(reason.into()) }
    }

    fn to_decision(&self) -> Result<Decision, ConfigError> {
        Ok(match &self.decision {
            Choice::Approve => Decision::Approve,
            Choice::Refuse(reason) => Decision::Refuse(reason.clone()),
            Choice::Edit(text) => {
                let arguments = text.parse().ok().filter(Json::is_object);
                Decision::Rewrite(
                    arguments.ok_or_else(|| ConfigError::EditedArguments(self.id.clone()))?,
                )
            }
        })
    }
}

/// Connects a workflow's handlers to its runs. Keep one in the workflow's state, and give a clone
/// to [`AgentRun::approvals`](super::AgentRun::approvals). Several runs can share it.
#[derive(Debug, Clone, Default)]
pub struct Approvals(Rc<RefCell<Vec<Entry>>>);

#[derive(Debug)]
struct Entry {
    run_id: String,
    call: PendingCall,
    decision: Option<Decision>,
}

impl Approvals {
    /// The calls that wait for a decision. Return this from a query.
    pub fn pending(&self) -> Vec<PendingCall> {
        let entries = self.0.borrow();
        entries.iter().filter(|it| it.decision.is_none()).map(|it| it.call.clone()).collect()
    }

    /// Whether [`decide`](Self::decide) would accept this. Call it in an update's validator.
    pub fn check(&self, decision: &CallDecision) -> Result<(), ConfigError> {
        self.position(&decision.id).and(decision.to_decision()).map(drop)
    }

    /// Decides a pending call. Call it in a signal or an update. Only the first decision counts.
    pub fn decide(&mut self, decision: &CallDecision) -> Result<(), ConfigError> {
        let position = self.position(&decision.id)?;
        self.0.borrow_mut()[position].decision = Some(decision.to_decision()?);
        Ok(())
    }

    fn position(&self, id: &str) -> Result<usize, ConfigError> {
        let position =
            self.0.borrow().iter().position(|it| it.call.id == id && it.decision.is_none());
        position.ok_or_else(|| ConfigError::NotPending(id.into()))
    }

    /// Adds the calls that have begun to wait. Returns false if there was none.
    pub(super) fn publish(&self, state: &RunState) -> bool {
        let mut entries = self.0.borrow_mut();
        let count = entries.len();
        for call in state.pending() {
            if !entries.iter().any(|entry| entry.call.id == call.id) {
                let (run_id, call) = (state.run_id().into(), call.clone());
                entries.push(Entry { run_id, call, decision: None });
            }
        }
        entries.len() > count
    }

    pub(super) fn has_decisions(&self, run_id: &str) -> bool {
        self.0.borrow().iter().any(|it| it.run_id == run_id && it.decision.is_some())
    }

    /// Removes a run's decided calls, and returns each one's id and decision.
    pub(super) fn take_decisions(&self, run_id: &str) -> Vec<(String, Decision)> {
        let mut entries = self.0.borrow_mut();
        let decided = entries.extract_if(.., |it| it.run_id == run_id && it.decision.is_some());
        decided.filter_map(|entry| Some((entry.call.id, entry.decision?))).collect()
    }

    pub(super) fn withdraw(&self, run_id: &str) {
        self.0.borrow_mut().retain(|entry| entry.run_id != run_id);
    }
}
