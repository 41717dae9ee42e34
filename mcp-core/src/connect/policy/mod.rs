//! Which addresses may be reached, and how a command is launched.

mod address;
#[cfg(feature = "confine")]
mod confine;
mod invocation;
mod launch;

pub(super) use address::{Guard, Reach, SystemResolver};
pub use address::{Network, Resolver, Trust};
#[cfg(feature = "confine")]
pub use confine::{Confinement, ConfinementBuilder};
pub(super) use launch::{LaunchPolicy, ProcessGroup};
