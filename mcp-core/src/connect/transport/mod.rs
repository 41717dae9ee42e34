//! Moves raw messages to and from a server: over a child's standard streams, Streamable HTTP,
//! HTTP+SSE, or the application's own rmcp values.

mod body;
mod endpoint;
mod inbox;
mod legacy_sse;
mod link;
mod listener;
mod pipe;
mod process;
mod questions;
mod rmcp_targets;
mod route;
mod streamable;
mod subscribers;
mod target;

pub(super) use link::{Dialer, Link, Outgoing};
pub(super) use questions::Answers;
pub(super) use route::{Hooks, Route, Sink};
pub(super) use subscribers::Subscribers;
pub use target::Target;
