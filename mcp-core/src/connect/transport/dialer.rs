use std::sync::Arc;

use super::{Answers, Sink, Target};
use crate::connect::{auth::TokenSource, context::Context, policy::LaunchPolicy};

/// All that it takes to open links to one server.
pub struct Dialer {
    pub context: Arc<Context>,
    pub target: Target,
    pub launch: Arc<LaunchPolicy>,
    pub tokens: Option<Arc<dyn TokenSource>>,
    pub reuse_connections: bool,
    pub answers: Answers,
    pub on_notification: Option<Sink>,
}
