//! A run as a value, and the loop that decides its next operations.
//!
//! Nothing here does I/O or uses a clock, randomness or tokio, and nothing here knows the agent.
//! The same outcomes in the same order therefore always give the same run, which is what a
//! workflow engine needs to replay one.

mod calls;
mod operation;
mod servers;
mod state;
mod turns;

pub use operation::{
    AskModel, CallTool, ListTools, Listed, LoadedServer, ModelChanges, NativeReview, Operation,
    Outcome, Plan, ServerRef, Step,
};
pub(crate) use operation::{Clearance, Limits};
pub use state::RunState;
pub use turns::{Next, RunLoop, Ticket};
