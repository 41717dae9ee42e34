//! An upstream's place in the pool, and the leases that keep it open.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{PoolKey, Upstream};
use crate::{
    CallError,
    quota::{Quota, Share},
    servers::{Access, Server},
};

/// Why an upstream is borrowed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Request,
    /// A stream of notices. It keeps the upstream running and is no load on it.
    Listening,
    /// A listing for the merged route, which is no sign that the server will be used.
    Listing,
}

/// It exists from before the upstream starts until its process has gone.
pub(crate) struct Slot {
    pub(super) key: Mutex<PoolKey>,
    pub(super) project_id: String,
    pub(super) server_id: String,
    pub(super) is_process: bool,
    pub(super) created: Instant,
    pub(super) started: SetOnce<Result<Upstream, CallError>>,
    pub(super) leases: TaskTracker,
    requests: Arc<Quota>,
    pub(super) last_used: Mutex<Instant>,
    pub(super) was_used: AtomicBool,
    /// It takes no new lease, and closes when it has none.
    pub retired: CancellationToken,
    pub(super) gone: CancellationToken,
}

impl Slot {
    pub(super) fn new(key: PoolKey, server: &Server, max_requests: usize) -> Self {
        let now = Instant::now();
        Self {
            key: Mutex::new(key),
            project_id: server.project_id.clone(),
            server_id: server.id.clone(),
            is_process: server.is_command(),
            created: now,
            started: SetOnce::new(),
            leases: TaskTracker::new(),
            requests: Quota::new(max_requests),
            last_used: Mutex::new(now),
            was_used: AtomicBool::new(false),
            retired: CancellationToken::new(),
            gone: CancellationToken::new(),
        }
    }

    pub fn upstream(&self) -> Option<&Upstream> {
        self.started.get()?.as_ref().ok()
    }

    pub(super) fn key(&self) -> PoolKey {
        *self.key.lock()
    }
}

/// An upstream that stays open while this lives.
pub(crate) struct Lease {
    pub slot: Arc<Slot>,
    purpose: Purpose,
    request: Option<Share>,
    _token: TaskTrackerToken,
}

impl Lease {
    pub(super) fn new(slot: Arc<Slot>, purpose: Purpose) -> Self {
        slot.was_used.fetch_or(purpose != Purpose::Listing, Relaxed);
        Self { _token: slot.leases.token(), slot, purpose, request: None }
    }

    pub(super) fn count_request(&mut self, access: &Access) -> Result<(), CallError> {
        if self.purpose != Purpose::Request {
            return Ok(());
        }
        let (requests, what) = (&self.slot.requests, "requests at once");
        // A session that is still starting may turn out to be one that everyone shares.
        let is_own = self.slot.key().owner.is_some()
            && (self.slot.is_process || self.slot.started.initialized());
        let share = if is_own {
            requests.take_unshared(1, what)
        } else {
            requests.take(access.who.id(), 1, what)
        };
        let name = &access.server.settings.name;
        self.request = Some(
            share
                .map_err(|over| CallError::Overloaded(format!("{over} to MCP server `{name}`")))?,
        );
        Ok(())
    }
}

impl std::ops::Deref for Lease {
    type Target = Upstream;

    fn deref(&self) -> &Upstream {
        self.slot.upstream().expect("a lease is handed out once its upstream has started")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.purpose != Purpose::Listing {
            *self.slot.last_used.lock() = Instant::now();
        }
    }
}
