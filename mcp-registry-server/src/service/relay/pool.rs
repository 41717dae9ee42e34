//! Which upstreams exist, and when another may start.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use mcp_core::registry::Role;
use parking_lot::Mutex;
use tokio::sync::{SetOnce, broadcast};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{
    Fault,
    access::Access,
    identity::{Identity, number_of},
    upstream::Upstream,
};
use crate::{Change, GatewayConfig, Registry, Server};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_LAUNCH_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_CONNECT_PAUSE: Duration = Duration::from_secs(5);
/// A request waits out a pause up to this long, and fails at once in a longer one.
const BEARABLE_PAUSE: Duration = Duration::from_millis(400);
/// An upstream that lasts this long has its earlier failures forgotten.
const STEADY: Duration = Duration::from_secs(5);
/// So has one that nobody asks for during this time.
const SETBACK_LIFETIME: Duration = Duration::from_secs(60);
/// How long an upstream that was started only to list its tools waits for a caller.
const UNUSED_TIMEOUT: Duration = Duration::from_secs(30);

/// Why an upstream is borrowed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Request,
    /// A stream of notices. It keeps the upstream running and is no load on it.
    Listening,
    /// A listing for the merged route, which is no sign that the server will be used.
    Survey,
}

/// An upstream's place in the pool, from before it starts until its process has gone.
pub(super) struct Slot {
    identity: Mutex<Identity>,
    pub project_id: String,
    pub server_id: String,
    is_process: bool,
    created: Instant,
    pub started: SetOnce<Result<Upstream, Fault>>,
    pub leases: TaskTracker,
    requests: AtomicUsize,
    last_used: Mutex<Instant>,
    was_used: AtomicBool,
    /// It takes no new lease, and closes when it has none.
    pub retired: CancellationToken,
    pub gone: CancellationToken,
}

impl Slot {
    pub fn upstream(&self) -> Option<&Upstream> {
        self.started.get()?.as_ref().ok()
    }

    pub fn revision(&self) -> u64 {
        self.identity.lock().revision
    }

    fn key_id(&self) -> Option<i64> {
        self.identity.lock().key_id
    }
}

/// An upstream that stays open while this lives.
pub(super) struct Lease {
    pub slot: Arc<Slot>,
    purpose: Purpose,
    _token: TaskTrackerToken,
}

impl std::ops::Deref for Lease {
    type Target = Upstream;

    fn deref(&self) -> &Upstream {
        self.slot.upstream().expect("a lease is handed out once its upstream has started")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.purpose == Purpose::Request {
            self.slot.requests.fetch_sub(1, Relaxed);
        }
        if self.purpose != Purpose::Survey {
            *self.slot.last_used.lock() = Instant::now();
        }
    }
}

pub(super) struct Pool {
    state: Mutex<State>,
    /// The keys for whose own credentials a server has listed other tools than before.
    pub personal_changes: broadcast::Sender<i64>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { state: Mutex::default(), personal_changes: broadcast::Sender::new(256) }
    }
}

#[derive(Default)]
struct State {
    open: HashMap<Identity, Arc<Slot>>,
    /// Those that count against the limits: retired ones too, until they go or are replaced.
    counted: Vec<Arc<Slot>>,
    setbacks: HashMap<Identity, Setback>,
}

struct Setback {
    in_a_row: u32,
    until: Instant,
    fault: Fault,
}

/// What must be over before a new upstream starts.
pub(super) struct Wait {
    pub replaced: Option<Arc<Slot>>,
    pub pause: Duration,
}

impl Registry {
    pub(crate) fn upstream_count(&self) -> usize {
        self.relay().pool.state.lock().counted.len()
    }

    /// The upstream for this key and server, started if need be.
    pub(super) async fn lease(&self, access: &Access, purpose: Purpose) -> Result<Lease, Fault> {
        let lease = self.reserve(access, purpose)?;
        match lease.slot.started.wait().await {
            Ok(_) => Ok(lease),
            Err(fault) => Err(fault.clone()),
        }
    }

    fn reserve(&self, access: &Access, purpose: Purpose) -> Result<Lease, Fault> {
        let (identity, config) = (Identity::of(access), self.gateway_config());
        let mut state = self.relay().pool.state.lock();
        let (slot, wait) = match state.find(identity) {
            Some(slot) => (slot, None),
            None => {
                state.add(identity, &access.server, config).map(|(it, wait)| (it, Some(wait)))?
            }
        };
        let lease = Lease { _token: slot.leases.token(), slot, purpose };
        drop(state);
        if let Some(wait) = wait {
            self.start_upstream(lease.slot.clone(), access.clone(), wait);
        }
        lease.slot.was_used.fetch_or(purpose != Purpose::Survey, Relaxed);
        let limit = config.max_requests_per_upstream;
        if purpose == Purpose::Request && lease.slot.requests.fetch_add(1, Relaxed) >= limit {
            let name = &access.server.settings.name;
            let message =
                format!("over the limit of {limit} requests at once to MCP server `{name}`");
            return Err(Fault::Overloaded(message));
        }
        Ok(lease)
    }

    /// Retires the upstreams of a server that was edited or deleted, or of a key that was revoked.
    pub(super) async fn retire_outdated(&self, change: &Change) {
        let pool = &self.relay().pool;
        let concerns = |slot: &&Arc<Slot>| match change {
            Change::Server { id, .. } => slot.server_id == *id,
            Change::Key { id } => slot.key_id() == Some(*id),
            Change::Project { id } => slot.project_id == *id,
            Change::ClientSession { .. } => false,
            Change::Everything => true,
        };
        let slots: Vec<_> = pool.state.lock().open.values().filter(concerns).cloned().collect();
        for slot in slots {
            let is_revoked = match (change, slot.key_id()) {
                (Change::Key { .. } | Change::Everything, Some(id @ 1..)) => {
                    matches!(self.0.store.is_key_valid(id).await, Ok(false))
                }
                _ => false,
            };
            if is_revoked || matches!(self.current_server(&slot).await, Ok(None)) {
                pool.retire(&slot);
            }
        }
    }

    /// Lets a server be tried again at once, since it was just reached.
    pub(in crate::service) fn forget_setbacks(&self, server: &Server) {
        let server = number_of(&server.id);
        self.relay().pool.state.lock().setbacks.retain(|identity, _| identity.server != server);
    }
}

impl Pool {
    /// The upstream for this key and server, if it is running. It is not kept open.
    pub fn peek(&self, access: &Access) -> Option<Arc<Slot>> {
        self.state.lock().find(Identity::of(access))
    }

    /// Offers an upstream that turned out to hold no state to every key.
    pub fn share(&self, slot: &Arc<Slot>) {
        let mut state = self.state.lock();
        let mut identity = slot.identity.lock();
        if !slot.retired.is_cancelled() && !state.open.contains_key(&identity.shared()) {
            state.open.remove(&identity);
            *identity = identity.shared();
            state.open.insert(*identity, slot.clone());
        }
    }

    pub fn retire(&self, slot: &Slot) {
        self.state.lock().retire(slot);
    }

    /// Retires an upstream that did not start or has died, and delays the next one.
    pub fn fail(&self, slot: &Slot, fault: Fault) {
        self.state.lock().fail(slot, fault);
    }

    pub fn remove(&self, slot: &Arc<Slot>) {
        self.state.lock().counted.retain(|other| !Arc::ptr_eq(other, slot));
        slot.gone.cancel();
    }

    /// Retires the idle and the dead.
    pub fn sweep(&self, idle_timeout: Duration) {
        let mut state = self.state.lock();
        state.setbacks.retain(|_, setback| setback.until.elapsed() < SETBACK_LIFETIME);
        for slot in Vec::from_iter(state.open.values().cloned()) {
            let patience = match slot.was_used.load(Relaxed) {
                true => idle_timeout,
                false => idle_timeout.min(UNUSED_TIMEOUT),
            };
            let is_idle = slot.leases.is_empty() && slot.last_used.lock().elapsed() >= patience;
            if state.check(&slot) && is_idle {
                state.retire(&slot);
            }
        }
    }
}

impl State {
    fn find(&mut self, identity: Identity) -> Option<Arc<Slot>> {
        [identity.shared(), identity].iter().find_map(|identity| {
            let slot = self.open.get(identity)?.clone();
            self.check(&slot).then_some(slot)
        })
    }

    /// Whether the slot can serve. If not, it is retired.
    fn check(&mut self, slot: &Slot) -> bool {
        let Some(upstream) = slot.upstream() else { return true };
        if !upstream.session.is_alive() {
            self.fail(slot, upstream.loss());
            return false;
        }
        // The server behind a shared upstream may have been replaced by one that holds state.
        let is_fit = slot.key_id().is_some() || !upstream.session.is_stateful();
        if !is_fit {
            self.retire(slot);
        }
        is_fit
    }

    fn add(
        &mut self,
        identity: Identity,
        server: &Server,
        config: &GatewayConfig,
    ) -> Result<(Arc<Slot>, Wait), Fault> {
        let now = Instant::now();
        let setback = self.setbacks.get(&identity);
        let pause = setback.map_or(Duration::ZERO, |it| it.until.saturating_duration_since(now));
        if let Some(setback) = setback.filter(|_| pause > BEARABLE_PAUSE) {
            return Err(setback.fault.clone());
        }
        let is_process = server.settings.http().is_none();
        let replaced = self.make_room(identity.key_id, is_process, config)?;
        let slot = Arc::new(Slot {
            identity: Mutex::new(identity),
            project_id: server.project_id.clone(),
            server_id: server.id.clone(),
            is_process,
            created: now,
            started: SetOnce::new(),
            leases: TaskTracker::new(),
            requests: AtomicUsize::new(0),
            last_used: Mutex::new(now),
            was_used: AtomicBool::new(false),
            retired: CancellationToken::new(),
            gone: CancellationToken::new(),
        });
        self.open.insert(identity, slot.clone());
        self.counted.push(slot.clone());
        Ok((slot, Wait { replaced, pause }))
    }

    /// At a limit, the least needed of the idle upstreams gives up its place.
    fn make_room(
        &mut self,
        key_id: Option<i64>,
        is_process: bool,
        config: &GatewayConfig,
    ) -> Result<Option<Arc<Slot>>, Fault> {
        let (kind, of_all, of_key) = match is_process {
            true => ("launched servers", config.max_processes, config.max_processes_per_key),
            false => ("server sessions", config.max_sessions, config.max_sessions_per_key),
        };
        let all: Vec<_> = self.counted.iter().filter(|it| it.is_process == is_process).collect();
        let own: Vec<_> = all.iter().copied().filter(|it| it.key_id() == key_id).collect();
        let (rivals, limit, scope) = match (own.len() >= of_key, all.len() >= of_all) {
            (true, _) => (own, of_key, " for one key"),
            (false, true) => (all, of_all, ""),
            (false, false) => return Ok(None),
        };
        let need = |slot: &&Arc<Slot>| {
            (!slot.retired.is_cancelled(), slot.was_used.load(Relaxed), *slot.last_used.lock())
        };
        let idle = rivals.into_iter().filter(|slot| slot.leases.is_empty());
        let replaced = idle.min_by_key(need).cloned().ok_or_else(|| {
            Fault::Overloaded(format!(
                "over the limit of {limit} {kind}{scope}, and all are in use"
            ))
        })?;
        self.retire(&replaced);
        self.counted.retain(|slot| !Arc::ptr_eq(slot, &replaced));
        Ok(Some(replaced))
    }

    fn retire(&mut self, slot: &Slot) {
        if !slot.retired.is_cancelled() {
            self.open.remove(&slot.identity.lock());
            slot.retired.cancel();
        }
    }

    fn fail(&mut self, slot: &Slot, fault: Fault) {
        if slot.retired.is_cancelled() {
            return;
        }
        self.retire(slot);
        tracing::warn!(
            server = slot.server_id,
            cause = fault.message(Role::Editor),
            "upstream failed"
        );
        let identity = *slot.identity.lock();
        let was_steady = slot.upstream().is_some() && slot.created.elapsed() >= STEADY;
        let earlier =
            self.setbacks.get(&identity).filter(|_| !was_steady).map_or(0, |it| it.in_a_row);
        let longest = if slot.is_process { LONGEST_LAUNCH_PAUSE } else { LONGEST_CONNECT_PAUSE };
        let until = Instant::now() + longest.min(FIRST_PAUSE * (1 << earlier.min(16)));
        self.setbacks.insert(identity, Setback { in_a_row: earlier + 1, until, fault });
    }
}
