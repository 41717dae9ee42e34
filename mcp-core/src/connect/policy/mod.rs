//! Which addresses may be reached, and how a command is launched.

mod address;
mod launch;

pub(super) use address::{Guard, Reach, SystemResolver};
pub use address::{Network, Resolver, Trust};
pub(super) use launch::{LaunchPolicy, ProcessGroup};
