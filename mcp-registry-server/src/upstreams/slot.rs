//! An upstream's place in the pool, and the leases that keep it open.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use futures_util::FutureExt;
use mcp_core::{Limits, registry::Sharing};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{Owner, PoolKey, Upstream};
use crate::{
    CallError, Error,
    identity::Principal,
    quota::{Quota, Share},
    servers::{Access, ConnectFailure, Server},
};

/// Why an upstream is borrowed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Request,
    /// A stream of notices. It keeps the upstream running and is no load on it.
    Listening,
    /// To see what the server offers, which is no sign that it will be used.
    Listing,
}

/// It exists from before the upstream starts until its process has gone.
pub(crate) struct Slot {
    pub(super) key: Mutex<PoolKey>,
    /// The key that it was made for, before it was known whom else it suits.
    pub(super) first_key: PoolKey,
    pub project_id: String,
    pub server_id: String,
    pub(super) server_name: String,
    pub(super) is_process: bool,
    /// Whether the record lets every caller use it, whatever state it holds.
    pub(super) is_for_everyone: bool,
    /// Whether the gateway declared all capabilities to it, and not one client's.
    pub declares_everything: bool,
    pub(super) limits: Limits,
    pub(super) created: Instant,
    /// What its command prints. It is let go once the command has started.
    pub(super) output: Mutex<Option<watch::Receiver<String>>>,
    pub(super) started: SetOnce<Result<Upstream, ConnectFailure>>,
    pub(super) leases: TaskTracker,
    pub(super) requests: Arc<Quota>,
    /// Its caller, and the end of its client's session, with either of which it ends.
    pub(super) user: Mutex<Option<(Principal, Option<CancellationToken>)>>,
    pub(super) last_used: Mutex<Instant>,
    pub(super) was_used: AtomicBool,
    /// It takes no new lease, and closes when it has none.
    pub retired: CancellationToken,
    pub(super) gone: CancellationToken,
}

impl Slot {
    pub(super) fn new(key: PoolKey, server: &Server, limits: Limits, max_requests: usize) -> Self {
        let now = Instant::now();
        Self {
            key: Mutex::new(key),
            first_key: key,
            project_id: server.project_id.clone(),
            server_id: server.id.clone(),
            server_name: server.settings.name.clone(),
            is_process: server.is_command(),
            is_for_everyone: server.settings.sharing == Sharing::Everyone,
            declares_everything: key.owner.caller().is_none(),
            limits,
            created: now,
            output: Mutex::default(),
            started: SetOnce::new(),
            leases: TaskTracker::new(),
            requests: Quota::new(max_requests),
            user: Mutex::default(),
            last_used: Mutex::new(now),
            was_used: AtomicBool::new(false),
            retired: CancellationToken::new(),
            gone: CancellationToken::new(),
        }
    }

    pub fn upstream(&self) -> Option<&Upstream> {
        self.started.get()?.as_ref().ok()
    }

    pub(super) fn is_alive(&self) -> bool {
        self.upstream().is_some_and(|it| it.session.is_alive())
    }

    pub(super) fn key(&self) -> PoolKey {
        *self.key.lock()
    }

    pub fn owner(&self) -> Owner {
        self.key().owner
    }

    pub fn was_used(&self) -> bool {
        self.was_used.load(Relaxed)
    }

    /// Whether its session has a caller's own credentials.
    pub fn is_personal(&self) -> bool {
        self.key().is_personal()
    }

    pub(super) fn set_user(&self, access: &Access) {
        let has_own_session = matches!(self.owner(), Owner::Caller(_, Some(_)));
        let session = access.client.session.clone().filter(|_| has_own_session);
        *self.user.lock() =
            Some((access.who.clone().without_client(), session.map(|(_, ended)| ended)));
    }

    /// Whether the one caller, session or sign-in that it serves has ended.
    pub(super) async fn is_orphaned(&self) -> bool {
        let Owner::Caller(_, session) = self.owner() else { return false };
        let Some((who, ended)) = self.user.lock().clone() else { return false };
        if session.and(ended).is_some_and(|it| it.is_cancelled()) {
            return true;
        } else if who.outdated().now_or_never().is_none() {
            return false;
        }
        match who.reload().await {
            Ok(now) => {
                let server = &self.server_id;
                let has_other_sign_in =
                    now.upstream_sign_in(server) != who.upstream_sign_in(server);
                if let Some((user, _)) = &mut *self.user.lock() {
                    *user = now;
                }
                has_other_sign_in
            }
            // The database will answer at a later sweep.
            Err(Error::Unavailable(_)) => false,
            Err(_) => true,
        }
    }

    /// The end of what its command has printed while starting.
    pub(super) fn progress(&self) -> Option<String> {
        let output = self.output.lock().as_ref()?.borrow().clone();
        let last = output.rsplit(" | ").next().map(|line| line.trim_start_matches("stderr: "));
        last.filter(|line| !line.is_empty()).map(str::to_owned)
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

    pub(super) fn count_request(&mut self, caller_id: i64) -> Result<(), CallError> {
        let (slot, what) = (&self.slot, "requests at once");
        if self.purpose != Purpose::Request {
            return Ok(());
        }
        // A session that is still starting may turn out to be one that everyone shares.
        let is_own =
            slot.owner().caller().is_some() && (slot.is_process || slot.started.initialized());
        let share = if is_own {
            slot.requests.take_unshared(1, what)
        } else {
            slot.requests.take(caller_id, 1, what)
        };
        let name = &slot.server_name;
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
