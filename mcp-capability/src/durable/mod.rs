//! Runs that survive the death of their process.
//!
//! Give a run a [`Workflow`] with [`Run::durable`](crate::Run::durable). Each model request, tool
//! listing, approval and tool call then passes through it as a [`Step`]. To resume, start the same
//! run with the same workflow: finished steps return what they recorded, and the rest go on.
//!
//! No step's input or output holds a credential. A resumed run asks for them again.

mod journal;

use std::sync::Arc;

pub use journal::{FileJournal, JournalError};
use mcp_core::Json;
use serde::{Serialize, de::DeserializeOwned};

use crate::{BoxError, BoxFuture, Error};

/// One operation of a run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// What it does: `model.request`, `tool.NAME`, or `mcp_server.ID.` followed by `get_tools`,
    /// `approve` or `call_tool`.
    pub name: String,
    /// With `name`, it identifies the step within its run, in whatever order steps finish.
    pub key: String,
    /// Its input, which is the same when the run is resumed.
    pub input: Json,
    /// Whether it may be done again after an interruption. A tool call may not.
    pub is_repeatable: bool,
}

/// How a step ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StepOutcome {
    /// With this output, now or in an earlier attempt.
    Finished(Json),
    /// An earlier attempt began it and never finished, and it is not repeatable.
    Interrupted,
}

/// The work of a step. An error ends the run, and a resumed run does the step again.
pub type Work<'a> = BoxFuture<'a, Result<Json, BoxError>>;

/// What a workflow engine implements for one run. [`FileJournal`] is the built-in one.
pub trait Workflow: Send + Sync + 'static {
    /// Returns the recorded outcome of `step`, or awaits `work` and records that.
    ///
    /// The steps of one turn are concurrent.
    fn step<'a>(
        &'a self,
        step: Step,
        work: Work<'a>,
    ) -> BoxFuture<'a, Result<StepOutcome, BoxError>>;
}

impl<W: Workflow + ?Sized> Workflow for Arc<W> {
    fn step<'a>(
        &'a self,
        step: Step,
        work: Work<'a>,
    ) -> BoxFuture<'a, Result<StepOutcome, BoxError>> {
        (**self).step(step, work)
    }
}

/// A place in a run, at which work becomes a step if the run is durable.
#[derive(Clone, Copy, Default)]
pub(crate) struct Steps<'a> {
    pub workflow: Option<&'a dyn Workflow>,
    /// The number of model requests so far.
    pub turn: u64,
    /// The position of a call within its turn.
    pub index: usize,
}

impl Steps<'_> {
    pub fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    /// Does `work`, or replays it. Without `if_interrupted` the step is repeatable.
    pub async fn run<T: Serialize + DeserializeOwned + Send>(
        self,
        name: &[&str],
        input: &(impl Serialize + Sync + ?Sized),
        if_interrupted: Option<&(dyn Fn() -> T + Sync)>,
        work: BoxFuture<'_, Result<T, Error>>,
    ) -> Result<T, Error> {
        let Some(workflow) = self.workflow else { return work.await };
        let name = name.join(".");
        let step = Step {
            name: name.clone(),
            key: format!("{}.{}", self.turn, self.index),
            input: Json::of(input),
            is_repeatable: if_interrupted.is_none(),
        };
        let mut late_failure = None;
        let work = Box::pin(async {
            Ok(Json::of(&match (work.await, if_interrupted) {
                // A failed step would be done again, so this one is recorded as interrupted.
                (Err(error), Some(output)) if error.may_follow_a_call() => {
                    late_failure = Some(error);
                    output()
                }
                (outcome, _) => outcome?,
            }))
        });
        let outcome = workflow.step(step, work).await;
        if let Some(error) = late_failure {
            return Err(error);
        }
        let output: Result<T, BoxError> = match (outcome, if_interrupted) {
            (Ok(StepOutcome::Finished(output)), _) => output.parse().map_err(Into::into),
            (Ok(StepOutcome::Interrupted), Some(output)) => Ok(output()),
            (Ok(StepOutcome::Interrupted), None) => {
                Err("it did not repeat a repeatable step".into())
            }
            (Err(error), _) => Err(error),
        };
        output.map_err(|error| match error.downcast() {
            Ok(error_of_the_work) => *error_of_the_work,
            Err(source) => Error::Workflow { step: name, source },
        })
    }
}
