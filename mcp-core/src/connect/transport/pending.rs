//! Where the things go that a server sends on account of one request.

use std::sync::Arc;

use super::questions::QuestionHandler;
use crate::{Json, connect::BoxFuture, protocol::Notification};

/// A message below this size is read without asking for room.
const UNRESERVED_BYTES: usize = 64 << 10;

pub type Sink = Arc<dyn Fn(Notification) + Send + Sync>;

/// What a caller attaches to its request.
#[derive(Clone, Default)]
pub struct Hooks {
    pub sink: Option<Sink>,
    pub on_question: Option<QuestionHandler>,
    pub reserve: Reserve,
    /// Tells apart the callers that share a session.
    pub caller: u64,
}

/// A request that waits for its reply.
#[derive(Default)]
pub struct PendingRequest {
    pub hooks: Hooks,
    /// The caller's own progress token, which the server never saw.
    pub progress_token: Option<Json>,
    pub is_subscription: bool,
    /// Whether a server may ask a question in order to answer it.
    pub may_cause_questions: bool,
}

/// Waits until the caller has room for a reply.
#[derive(Clone, Default)]
pub struct Reserve(pub Option<Arc<dyn Fn(usize) -> BoxFuture<'static, ()> + Send + Sync>>);

impl Reserve {
    pub fn applies_to(bytes: usize) -> bool {
        bytes >= UNRESERVED_BYTES
    }

    pub async fn room_for(&self, bytes: usize) {
        if let Some(reserve) = self.0.as_ref().filter(|_| Self::applies_to(bytes)) {
            reserve(bytes).await;
        }
    }
}
