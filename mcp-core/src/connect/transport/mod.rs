//! Moves raw messages to and from a server: over a child's standard streams, Streamable HTTP,
//! HTTP+SSE, or the application's own rmcp values.

mod body;
mod dialer;
mod endpoint;
mod inbox;
mod legacy_sse;
mod link;
mod outgoing;
mod pending;
mod pipe;
mod process;
mod questions;
mod rmcp_targets;
mod streamable;
mod subscribers;
mod target;

pub(super) use dialer::Dialer;
pub(super) use link::Link;
pub(super) use outgoing::Outgoing;
pub(super) use pending::{Hooks, PendingRequest, Sink};
pub(super) use questions::Answers;
pub(super) use subscribers::Subscribers;
pub use target::Target;
