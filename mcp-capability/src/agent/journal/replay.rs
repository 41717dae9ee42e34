//! Performs operations through a journal: each is replayed from its record, or done and recorded.

use std::sync::Arc;

use mcp_core::Json;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{FileJournal, Header, JournalError, Record, State, VERSION};
use crate::{
    BoxError, Decision, Error, Message, Provider, Reply, RunState, ToolReturn,
    agent::Executor,
    approval::Verdict,
    run::{Clearance, Listed, Operation, Outcome, Step},
    tool::{Listing, OUTCOME_UNKNOWN},
};

const REVIEW: &str = "agent.approve";
const DECISION: &str = "person.decide";

/// Something that a run learned now, or that an earlier attempt had recorded.
pub(crate) enum Recorded<T> {
    Now(T),
    Earlier(T),
}

/// The record of a finished call.
#[derive(Serialize, Deserialize)]
struct Called<T> {
    result: T,
    /// Recorded so that a resumed run lists the tools again at the same point.
    tools_changed: bool,
}

impl FileJournal {
    /// Checks that the journal is this run's, or claims a new one for it. Returns the run's id,
    /// which is that of the first attempt.
    pub(crate) async fn admit(
        &self,
        state: &RunState,
        is_stored: bool,
        owner: Option<&str>,
        provider: &dyn Provider,
    ) -> Result<Arc<str>, Error> {
        let input = input_digest(provider, state.input());
        let run_id = match &self.header {
            Some(header) if header.owner.as_deref() != owner => return Err(Error::OtherOwner),
            Some(header) if header.input == input => header.run_id.clone(),
            Some(_) if self.has_begun() => return Err(self.other_run()),
            None if self.has_begun() => self.version_1_run_id(),
            _ => {
                let (run_id, owner) = (state.run_id.clone(), owner.map(str::to_owned));
                let header = Header { version: VERSION, run_id, owner, input };
                self.append(&header).await.map_err(failed_at("agent.start"))?;
                header.run_id
            }
        };
        if is_stored && run_id != state.run_id {
            return Err(self.other_run());
        }
        Ok(run_id)
    }

    pub(super) fn other_run(&self) -> Error {
        failed_at("agent.start")(JournalError::OtherRun { path: self.path.clone() })
    }

    /// Whether the call with this id was ever held for approval.
    pub(crate) fn has_held(&self, run_id: &str, call_id: &str) -> bool {
        let key = call_id.strip_prefix(run_id).and_then(|rest| rest.strip_prefix('.'));
        let verdict = key.and_then(|key| self.output(REVIEW, key)?.parse().ok());
        matches!(verdict, Some(Verdict::Hold(_)))
    }

    /// The decision for the call at `step`. One that was recorded stands; else `given` is recorded.
    pub(crate) async fn decision(
        &self,
        step: Step,
        given: Option<Decision>,
    ) -> Result<Option<Recorded<Decision>>, Error> {
        if let Some(output) = self.output(DECISION, &step.to_string()) {
            return Ok(Some(Recorded::Earlier(output.parse().map_err(failed_at(DECISION))?)));
        }
        if let Some(decision) = &given {
            self.write(DECISION, step, State::Finished(Json::of(decision))).await?;
        }
        Ok(given.map(Recorded::Now))
    }

    pub(crate) async fn perform<D: Send + Sync + 'static>(
        &self,
        executor: &Executor<D>,
        operation: &Operation,
    ) -> Result<Recorded<Outcome>, Error> {
        let (name, step) = (operation.name(), operation.step());
        let key = step.to_string();
        let record = self.recorded(&name, &key);
        if self.is_version_1()
            && let Some(outcome) = self.replay_version_1(executor, operation, record).await?
        {
            return Ok(Recorded::Earlier(outcome));
        }
        if let Operation::CallTool(call) = operation
            && call.clearance == Clearance::Unreviewed
            && (self.output(REVIEW, &key).is_some()
                || record.is_none() && executor.needs_review(call))
        {
            return Ok(Recorded::Now(Outcome::NeedsReview));
        }
        let performed = match record.map(|record| &record.state) {
            Some(State::Finished(output)) => {
                return replay(executor, operation, output).await.map(Recorded::Earlier);
            }
            Some(_) => Ok(Outcome::Interrupted),
            None if operation.is_repeatable() => executor.perform(operation).await,
            None => {
                self.write(&name, step, State::Started).await?;
                executor.perform(operation).await
            }
        };
        let state = match &performed {
            Ok(outcome) => output_of(operation, outcome).map(State::Finished),
            // A record that stays `Started` reads as interrupted, and is not done again.
            Err(error) if operation.is_repeatable() || error.may_have_run() => None,
            Err(_) => Some(State::Failed),
        };
        if let Some(state) = state {
            self.write(&name, step, state).await?;
        }
        performed.map(Recorded::Now)
    }

    fn output(&self, step: &str, key: &str) -> Option<&Json> {
        if let State::Finished(output) = &self.recorded(step, key)?.state {
            Some(output)
        } else {
            None
        }
    }

    async fn write(&self, name: &str, step: Step, state: State) -> Result<(), Error> {
        let record = Record { step: name.into(), key: step.to_string(), input: None, state };
        self.append(&record).await.map_err(failed_at(name))
    }
}

/// What to record of an outcome. What follows from the agent's settings is worked out anew.
fn output_of(operation: &Operation, outcome: &Outcome) -> Option<Json> {
    Some(match (outcome, operation) {
        (Outcome::Listed(Listed::Local { listing, .. }), _) => Json::of(&Ok::<_, ()>(listing)),
        (Outcome::Listed(Listed::Unavailable(reason)), _) => Json::of(&Err::<(), _>(reason)),
        (Outcome::Replied { reply, .. }, _) => Json::of(reply),
        (Outcome::Reviewed(verdict), _) => Json::of(verdict),
        (Outcome::Called { result, tools_changed }, _) => {
            Json::of(&Called { result, tools_changed: *tools_changed })
        }
        (Outcome::Interrupted, Operation::CallTool(call)) => {
            let result = ToolReturn::error(&call.call, OUTCOME_UNKNOWN);
            Json::of(&Called { result, tools_changed: false })
        }
        (Outcome::Interrupted, _) => Json::of(&None::<Reply>),
        (Outcome::Started(_) | Outcome::Listed(_) | Outcome::NeedsReview, _) => return None,
    })
}

async fn replay<D: Send + Sync + 'static>(
    executor: &Executor<D>,
    operation: &Operation,
    output: &Json,
) -> Result<Outcome, Error> {
    let name = operation.name();
    let damaged = failed_at::<serde_json::Error>(&name);
    Ok(match operation {
        Operation::Start => return executor.perform(operation).await,
        Operation::ListTools(list) => Outcome::Listed(
            match output.parse::<Result<Arc<Listing>, String>>().map_err(damaged)? {
                Ok(listing) => executor.offer(list, listing).await?,
                Err(reason) => Listed::Unavailable(reason),
            },
        ),
        Operation::AskModel(_) => match output.parse().map_err(damaged)? {
            Some(reply) => executor.replied(reply),
            None => Outcome::Interrupted,
        },
        Operation::CallTool(_) => {
            // Version 1 has the bare result for one of the agent's own tools.
            let bare = |_| output.parse().map(|result| Called { result, tools_changed: false });
            let Called { result, tools_changed } = output.parse().or_else(bare).map_err(damaged)?;
            Outcome::Called { result, tools_changed }
        }
        Operation::ReviewCall(_) | Operation::ReviewNativeCall(_) => {
            Outcome::Reviewed(output.parse().map_err(damaged)?)
        }
    })
}

/// Hashes the text of the messages and not their JSON, which a later version may change.
fn input_digest(provider: &dyn Provider, messages: &[Message]) -> String {
    let mut hasher = Sha256::new();
    let mut add = |text: &str| {
        hasher.update((text.len() as u64).to_le_bytes());
        hasher.update(text);
    };
    add(provider.name());
    add(provider.model());
    for message in messages {
        match message {
            Message::User(text) => add(text),
            Message::Prompt(prompt) => add(Json::of(prompt).as_str()),
            Message::Assistant(reply) => {
                add(&reply.text);
                reply.tool_calls.iter().for_each(|call| {
                    [&call.name, &call.arguments].into_iter().for_each(|it| add(it))
                });
            }
            Message::Tool(result) => add(&result.text),
            Message::Approval(approval) => add(approval.refusal.as_deref().unwrap_or_default()),
        }
    }
    hex::encode(hasher.finalize())
}

fn failed_at<E: Into<BoxError>>(step: &str) -> impl FnOnce(E) -> Error {
    move |source| Error::Durable { step: step.into(), source: source.into() }
}
