//! What a request's outcome says about its server: that it is down, up again, or perhaps frozen.

use std::{sync::atomic::Ordering::Relaxed, time::Instant};

use mcp_core::registry::ConnectStage;

use super::{Upstream, Upstreams};
use crate::{
    CallError,
    servers::{Access, ConnectFailure, Server},
};

/// A request that was sent. Dropping it unanswered has the process checked.
pub(crate) struct PendingRequest<'a> {
    upstream: &'a Upstream,
    deadline: Option<Instant>,
}

impl Upstream {
    pub fn expect_answer(&self) -> PendingRequest<'_> {
        PendingRequest {
            upstream: self,
            deadline: self.is_process.then(|| Instant::now() + self.limits.call_timeout),
        }
    }

    /// Has the process pinged, and replaced if it has not answered by `deadline`.
    pub(super) fn request_ping(&self, deadline: Instant) {
        self.ping_deadline.lock().get_or_insert(deadline);
        self.ping_requested.notify_one();
    }

    /// The deadline of the next request that goes unanswered.
    pub(super) async fn unanswered(&self) -> Instant {
        loop {
            self.ping_requested.notified().await;
            if let Some(deadline) = self.ping_deadline.lock().take() {
                return deadline;
            }
        }
    }
}

impl PendingRequest<'_> {
    /// Notes in the server's health whether it answered. After a timeout the process is still pinged.
    pub fn end(mut self, upstreams: &Upstreams, access: &Access, error: Option<&CallError>) {
        let failure = match error {
            Some(CallError::Failed { is_timeout: true, .. }) => return,
            Some(CallError::Failed { detail, .. }) => {
                Some(ConnectFailure::new(ConnectStage::Connection, detail))
            }
            _ => None,
        };
        self.deadline = None;
        // A process is up for as long as it runs, which the pool knows.
        let shows_health = !self.upstream.is_process && !access.credentials.is_personal();
        let has_failed = &self.upstream.has_failed;
        if shows_health && (failure.is_some() || has_failed.load(Relaxed)) {
            has_failed.store(failure.is_some(), Relaxed);
            upstreams.note(&access.server, failure.as_ref());
        }
    }
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        if let Some(deadline) = self.deadline {
            self.upstream.request_ping(deadline);
        }
    }
}

impl Upstreams {
    /// Has each of the server's processes that no request is using pinged.
    pub fn check_processes(&self, server: &Server) {
        for slot in
            self.pool.open_slots(|slot| slot.server_id == server.id && slot.requests.used() == 0)
        {
            slot.upstream().inspect(|upstream| upstream.request_ping(Instant::now()));
        }
    }
}
