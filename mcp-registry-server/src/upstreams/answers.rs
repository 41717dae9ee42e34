//! What a request's outcome says about its server: that it is down, up again, or perhaps frozen.

use std::{sync::atomic::Ordering::Relaxed, time::Instant};

use mcp_core::registry::ConnectStage;

use super::{Upstream, Upstreams};
use crate::{
    CallError,
    servers::{Access, ConnectFailure, Server},
};

/// A request that was sent. Dropping it unanswered has the process checked.
pub(crate) struct Waiting<'a> {
    upstream: &'a Upstream,
    deadline: Option<Instant>,
}

impl Upstream {
    pub fn expect_answer(&self) -> Waiting<'_> {
        Waiting {
            upstream: self,
            deadline: self.is_process.then(|| Instant::now() + self.limits.call_timeout),
        }
    }

    /// Has the process pinged, and replaced if it has not answered by `deadline`.
    pub(super) fn suspect(&self, deadline: Instant) {
        self.suspicion.lock().get_or_insert(deadline);
        self.suspected.notify_one();
    }

    /// The deadline of the next request that goes unanswered.
    pub(super) async fn unanswered(&self) -> Instant {
        loop {
            self.suspected.notified().await;
            if let Some(deadline) = self.suspicion.lock().take() {
                return deadline;
            }
        }
    }
}

impl Waiting<'_> {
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
        let is_telling = !self.upstream.is_process && !access.credentials.is_personal();
        let has_failed = &self.upstream.has_failed;
        if is_telling && (failure.is_some() || has_failed.load(Relaxed)) {
            has_failed.store(failure.is_some(), Relaxed);
            upstreams.note(&access.server, failure.as_ref());
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(deadline) = self.deadline {
            self.upstream.suspect(deadline);
        }
    }
}

impl Upstreams {
    /// Has each of the server's processes that no request is using pinged.
    pub fn check_processes(&self, server: &Server) {
        for slot in
            self.pool.open_slots(|slot| slot.server_id == server.id && slot.requests.used() == 0)
        {
            slot.upstream().inspect(|upstream| upstream.suspect(Instant::now()));
        }
    }
}
