//! Runs an agent on [Temporal](https://temporal.io), so that any worker can go on with any run.
//!
//! | Where | What |
//! |---|---|
//! | On each worker | [`AgentActivities`] performs the model requests, listings and tool calls. |
//! | In your workflow | [`AgentRun`] drives the loop, and [`Approvals`] holds the calls that wait. |
//! | If you have no workflow | [`AgentWorkflow`] is one run, with its approvals. |
//! | On each client | [`PayloadStore`] keeps large payloads out of the history. |
//!
//! `docs/temporal.md` is the guide.
//!
//! # Invariants
//!
//! - The workflow knows only the names of the agent and of the run's owner. Deps and credentials
//!   exist only inside activities.
//! - A call is made again only if no earlier attempt can have made it, or it is safe to repeat.
//! - A model request carries only what is new, so the history grows in step with the turns.

mod activities;
mod approvals;
mod attempt;
mod conversation;
mod driver;
mod open_runs;
mod registration;
mod run;
mod store;
mod wire;
mod workflow;

pub use activities::{AgentActivities, RunInfo};
pub use approvals::{Approvals, CallDecision};
pub use object_store;
pub use run::AgentRun;
pub use store::PayloadStore;
pub use workflow::{AgentInput, AgentWorkflow};
