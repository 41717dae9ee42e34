//! Drives a run's loop in this process, directly or through a journal.

use std::future::pending;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tracing::Instrument;

use super::{
    Executor,
    events::Events,
    run::{Control, Origin, Setup},
};
use crate::{
    ConfigError, Decision, Error, RunError, RunOutput, RunState,
    durable::{FileJournal, Recorded},
    run::{Next, Operation, RunLoop},
};

type Decisions = Vec<(String, Decision)>;

pub(super) async fn execute<D: Send + Sync + 'static, T>(
    setup: Setup<D>,
    control: Control,
    read_output: fn(String) -> serde_json::Result<T>,
) -> Result<RunOutput<T>, RunError> {
    let Control { origin, owner, decisions, cancellation, journal, on_end } = control;
    let owner = owner.or_else(|| setup.agent.0.options.owner.as_ref().map(|of| of(&setup.context)));
    let (run_id, owner) = (&setup.context.run_id, owner.filter(|name| !name.is_empty()));
    let (mut state, is_stored) = match origin {
        Origin::New { history, prompt } => {
            (RunState::new(run_id, owner.clone(), history, prompt), false)
        }
        Origin::Stored(state) if state.is_owned_by(owner.as_deref()) => (state, true),
        // The error must show nothing of the other owner's conversation.
        Origin::Stored(_) => {
            return Err(RunState::new(run_id, None, Vec::new(), "").failed(Error::OtherOwner));
        }
    };
    let lacks_owner = owner.is_none() && setup.needs_owner();
    let admitted = async {
        setup.check(journal.is_some())?;
        let is_new_journal = journal.as_ref().is_some_and(FileJournal::is_new);
        if lacks_owner && (is_new_journal || setup.has_approval_rules()) {
            return Err(ConfigError::NoOwner.into());
        }
        if let Some(journal) = &journal {
            Box::pin(journal.admit(&mut state, is_stored, owner.as_deref(), &*setup.provider))
                .await?;
        }
        Ok(check_decisions(&decisions, &state, journal.as_ref())?)
    };
    if let Err(error) = admitted.await {
        return Err(RunLoop::new(state).stop("").failed(error));
    }

    let executor = Executor::new(setup, state.run_id.clone());
    let run = RunLoop::new(state);
    let run = if executor.events.has_handler() { run.with_events() } else { run };
    let mut guard = EndGuard { run: Some(run), events: &executor.events, on_end };
    let span = executor.spans().run();
    let work = async {
        let run = guard.run.as_mut().expect("it is taken only at the end");
        let end = tokio::select! {
            biased;
            () = cancellation.unwrap_or_else(|| Box::pin(pending())) => Err(Error::Cancelled),
            end = drive(run, &executor, journal.as_ref(), decisions) => end,
        };
        executor.close().await;
        end
    };
    let end = work.instrument(span.clone()).await;
    let state = guard.end().expect("it is taken only here");
    let output = end.and_then(|answer| match answer {
        Some(answer) => {
            read_output(answer).map_err(|it| Error::InvalidOutput { reason: it.to_string() })
        }
        None if lacks_owner => Err(ConfigError::NoOwner.into()),
        None => Err(Error::Paused(state.clone().into())),
    });
    executor.spans().end_run(&span, state.usage(), output.as_ref().err());
    match output {
        Ok(output) => Ok(state.finished(output)),
        Err(error) => Err(state.failed(error)),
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
    mut decisions: Decisions,
) -> Result<Option<String>, Error> {
    let mut under_way = FuturesUnordered::new();
    loop {
        match run.advance() {
            Next::Perform(ticket, operation) => {
                if let Operation::AskModel(_) = operation {
                    executor.events.shown_text.lock().clear();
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
            Next::Event(event) => executor.events.emit(event),
            Next::Paused if Box::pin(decide(run, journal, &mut decisions)).await? => {}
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

/// Gives the run's state to `on_end`, even if the run is dropped.
struct EndGuard<'a> {
    run: Option<RunLoop>,
    events: &'a Events,
    on_end: Option<Box<dyn FnOnce(RunState) + Send>>,
}

impl EndGuard<'_> {
    fn end(&mut self) -> Option<RunState> {
        let state = self.run.take()?.stop(&self.events.shown_text.lock());
        if let Some(on_end) = self.on_end.take() {
            on_end(state.clone());
        }
        Some(state)
    }
}

impl Drop for EndGuard<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
