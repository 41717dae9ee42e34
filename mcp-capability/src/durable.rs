//! Runs that survive the death of their process.
//!
//! A run is a [`RunState`](crate::RunState). A [`RunLoop`] decides its next [`Operation`]s and
//! does no I/O. An [`Executor`] performs them, and each gives an [`Outcome`]. To make a run
//! durable is to record those outcomes. [`FileJournal`] does that in a file: pass one to
//! [`Run::durable`](crate::Run::durable).
//!
//! No operation or outcome holds a credential. A resumed run asks for them again.
//!
//! # Your own engine
//!
//! Drive the loop in the engine's workflow, and perform each operation as an activity. This one
//! performs them in turn; operations that the loop gives out together may run at once.
//!
//! ```
//! use mcp_capability::{Agent, BoxError, RunState};
//! use mcp_capability::durable::{Next, RunLoop};
//!
//! async fn drive(agent: &Agent, run_id: &str) -> Result<String, BoxError> {
//!     let mut run = RunLoop::new(RunState::new(run_id, None, Vec::new(), "What is new?"));
//!     let executor = agent.run("", ()).into_executor(run_id)?;
//!     let end = loop {
//!         match run.advance() {
//!             Next::Perform(ticket, operation) => match executor.perform(&operation).await {
//!                 Ok(outcome) => run.complete(ticket, outcome),
//!                 Err(error) => {
//!                     let may_have_run = error.may_have_run();
//!                     run.fail(ticket, error, may_have_run);
//!                 }
//!             },
//!             Next::Event(event) => println!("{event:?}"),
//!             Next::Wait => unreachable!("no operation is left under way"),
//!             Next::Paused => break Err("wait for a person here, then call `decide`".into()),
//!             Next::End(end) => break end.map_err(BoxError::from),
//!         }
//!     };
//!     executor.close().await;
//!     end
//! }
//! ```

pub use crate::{
    agent::{Executor, FileJournal, JournalError},
    approval::Verdict,
    run::{
        AskModel, CallTool, ListTools, Listed, LoadedServer, ModelChanges, NativeReview, Next,
        Operation, Outcome, Plan, RunLoop, ServerRef, Step, Ticket,
    },
    tool::Listing,
};
