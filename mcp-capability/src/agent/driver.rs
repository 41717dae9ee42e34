//! Drives a run's loop in this process, directly or through a journal.

use std::future::pending;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tracing::Instrument;

use super::{
    Executor,
    journal::{FileJournal, Recorded},
    run::{Control, Origin, Setup},
    spans,
};
use crate::{
    ConfigError, Decision, Error, RunError, RunOutput, RunState,
    run::{Next, Operation, RunLoop},
};

const NOT_ENDED: &str = "a run ends only once";

type Decisions = Vec<(String, Decision)>;

/// From this call on, `on_end` is certain to get the run's state, even if the future is never polled.
pub(super) fn execute<D: Send + Sync + 'static, T>(
    setup: Setup<D>,
    origin: Origin,
    control: Control,
    read_output: fn(String) -> serde_json::Result<T>,
) -> impl Future<Output = Result<RunOutput<T>, RunError>> {
    let driver = Driver::new(setup, origin, control);
    async move { driver.map_err(|error| *error)?.run(read_output).await }
}

struct Driver<D> {
    /// `None` once the run has ended.
    run: Option<RunLoop>,
    executor: Executor<D>,
    is_stored: bool,
    control: Control,
}

impl<D: Send + Sync + 'static> Driver<D> {
    fn new(setup: Setup<D>, origin: Origin, mut control: Control) -> Result<Self, Box<RunError>> {
        let of_deps = || setup.options().owner.as_ref().map(|owner| owner(&setup.context));
        control.owner = control.owner.or_else(of_deps).filter(|name| !name.is_empty());
        let owner = &control.owner;
        let (run_id, is_stored) = (&setup.context.run_id, matches!(origin, Origin::Stored(_)));
        // The error must show nothing of a conversation that may be another user's.
        let refuse = |error| Box::new(RunState::new(run_id, None, Vec::new(), "").failed(error));
        let state = match origin {
            Origin::New { history, prompt } => {
                RunState::new(run_id, owner.clone(), history, prompt)
            }
            Origin::Stored(state) if !state.is_owned_by(owner.as_deref()) => {
                return Err(refuse(Error::OtherOwner));
            }
            Origin::Stored(_) if owner.is_none() && setup.needs_owner() => {
                return Err(refuse(ConfigError::NoOwner.into()));
            }
            Origin::Stored(state) => state,
        };
        let (executor, run) = (Executor::new(setup, state.run_id.clone()), RunLoop::new(state));
        let run = Some(if executor.setup.events.has_handler() { run.with_events() } else { run });
        Ok(Self { run, executor, is_stored, control })
    }

    async fn run<T>(
        mut self,
        read_output: fn(String) -> serde_json::Result<T>,
    ) -> Result<RunOutput<T>, RunError> {
        if let Err(error) = self.admit().await {
            return Err(self.end().failed(error));
        }
        let span = self.executor.setup.run_span();
        let end = self.drive_until_cancelled().instrument(span.clone()).await;
        let state = self.end();
        let output = end.and_then(|answer| match answer {
            Some(answer) => {
                read_output(answer).map_err(|it| Error::InvalidOutput { reason: it.to_string() })
            }
            None if self.lacks_owner() => Err(ConfigError::NoOwner.into()),
            None => Err(Error::Paused(state.clone().into())),
        });
        spans::end_run(&span, state.usage(), output.as_ref().err());
        match output {
            Ok(output) => Ok(state.finished(output)),
            Err(error) => Err(state.failed(error)),
        }
    }

    fn lacks_owner(&self) -> bool {
        self.control.owner.is_none() && self.executor.setup.needs_owner()
    }

    /// Makes every check that needs no operation.
    async fn admit(&mut self) -> Result<(), Error> {
        let (setup, journal) = (&self.executor.setup, self.control.journal.as_ref());
        setup.check(journal.is_some())?;
        let can_be_stored = journal.is_some_and(FileJournal::is_new) || setup.has_approval_rules();
        if can_be_stored && self.lacks_owner() {
            return Err(ConfigError::NoOwner.into());
        }
        let run = self.run.as_mut().expect(NOT_ENDED);
        if let Some(journal) = journal {
            let owner = self.control.owner.as_deref();
            let admitted = journal.admit(run.state(), self.is_stored, owner, &*setup.provider);
            let run_id = Box::pin(admitted).await?;
            run.set_run_id(run_id.clone());
            self.executor.setup.context.run_id = run_id;
        }
        Ok(check_decisions(&self.control.decisions, run.state(), journal)?)
    }

    async fn drive_until_cancelled(&mut self) -> Result<Option<String>, Error> {
        let Control { cancellation, journal, decisions, .. } = &mut self.control;
        let cancelled = cancellation.take().unwrap_or_else(|| Box::pin(pending()));
        let run = self.run.as_mut().expect(NOT_ENDED);
        let end = tokio::select! {
            biased;
            () = cancelled => Err(Error::Cancelled),
            end = drive(run, &self.executor, journal.as_ref(), decisions) => end,
        };
        self.executor.close().await;
        end
    }
}

impl<D> Driver<D> {
    fn end(&mut self) -> RunState {
        let run = self.run.take().expect(NOT_ENDED);
        let state = run.stop(&self.executor.setup.events.shown_text.lock());
        if let Some(on_end) = self.control.on_end.take() {
            on_end(state.clone());
        }
        state
    }
}

impl<D> Drop for Driver<D> {
    fn drop(&mut self) {
        if self.run.is_some() {
            self.end();
        }
    }
}

/// Refuses a decision for a call that never waited, before any other decision takes effect.
fn check_decisions(
    decisions: &Decisions,
    state: &RunState,
    journal: Option<&FileJournal>,
) -> Result<(), ConfigError> {
    let is_known = |id: &str| {
        state.pending().any(|call| call.id == id)
            || journal.is_some_and(|journal| journal.has_held(state.run_id(), id))
    };
    let unknown = decisions.iter().find(|(id, _)| !is_known(id));
    unknown.map_or(Ok(()), |(id, _)| Err(ConfigError::NotPending(id.clone())))
}

/// Returns the answer, or `None` if the run pauses.
async fn drive<D: Send + Sync + 'static>(
    run: &mut RunLoop,
    executor: &Executor<D>,
    journal: Option<&FileJournal>,
    decisions: &mut Decisions,
) -> Result<Option<String>, Error> {
    let mut under_way = FuturesUnordered::new();
    loop {
        match run.advance() {
            Next::Perform(ticket, operation) => {
                if let Operation::AskModel(_) = operation {
                    executor.setup.events.shown_text.lock().clear();
                }
                under_way.push(async move {
                    let outcome = match journal {
                        Some(journal) => Box::pin(journal.perform(executor, &operation)).await,
                        None => executor.perform(&operation).await.map(Recorded::Now),
                    };
                    (ticket, outcome)
                });
            }
            Next::Wait => match under_way.next().await.expect("the loop waits only for operations")
            {
                (ticket, Ok(Recorded::Now(outcome))) => run.complete(ticket, outcome),
                (ticket, Ok(Recorded::Earlier(outcome))) => run.replay(ticket, outcome),
                (ticket, Err(error)) => {
                    let may_have_run = error.may_have_run();
                    run.fail(ticket, error, may_have_run);
                }
            },
            Next::Event(event) => executor.setup.events.emit(event),
            Next::Paused if Box::pin(decide(run, journal, decisions)).await? => {}
            Next::Paused => return Ok(None),
            Next::End(end) => return end.map(Some),
        }
    }
}

/// Applies the decisions that the journal or the application has for the calls that wait.
/// Returns false if there was none.
async fn decide(
    run: &mut RunLoop,
    journal: Option<&FileJournal>,
    decisions: &mut Decisions,
) -> Result<bool, Error> {
    let waiting: Vec<_> =
        run.state().waiting().map(|(step, call)| (step, call.id.clone())).collect();
    let mut has_decided = false;
    for (step, id) in waiting {
        let given = decisions.extract_if(.., |(decided, _)| *decided == id).next();
        let given = given.map(|(_, it)| it).filter(|it| *it != Decision::Ask);
        let decision = match journal {
            Some(journal) => journal.decision(step, given).await?,
            None => given.map(Recorded::Now),
        };
        match decision {
            Some(Recorded::Now(decision)) => run.take_decision(&id, decision, false)?,
            Some(Recorded::Earlier(decision)) => run.take_decision(&id, decision, true)?,
            None => continue,
        }
        has_decided = true;
    }
    Ok(has_decided)
}
