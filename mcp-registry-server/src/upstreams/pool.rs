//! Which upstreams exist, and when another may start.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use parking_lot::Mutex;

use super::{Lease, Owner, PoolKey, Purpose, Slot, Upstreams, health::Health};
use crate::{
    CallError, GatewayConfig,
    metrics::Metrics,
    servers::{Access, ConnectFailure},
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_LAUNCH_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_CONNECT_PAUSE: Duration = Duration::from_secs(5);
/// A request waits out a pause up to this long, and fails at once in a longer one.
const LONGEST_WAIT: Duration = Duration::from_millis(400);
/// An upstream that lasts this long has its earlier failures forgotten.
const STABLE_AFTER: Duration = Duration::from_secs(5);
/// Failures are also forgotten once nobody has asked for the upstream for this long.
const BACKOFF_LIFETIME: Duration = Duration::from_secs(60);
/// How long an upstream that was started only to list its tools waits for a caller.
const UNUSED_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    pub config: GatewayConfig,
    pub health: Health,
    metrics: Arc<Metrics>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: HashMap<PoolKey, Arc<Slot>>,
    /// Those that count against the limits: retired ones too, until they go or are replaced.
    counted: Vec<Arc<Slot>>,
    backoffs: HashMap<PoolKey, Backoff>,
}

struct Backoff {
    server_id: String,
    pauses: ExponentialBackoff,
    until: Instant,
    failure: ConnectFailure,
}

/// What must be over before a new upstream starts.
pub(super) struct Start {
    pub predecessors: Vec<Arc<Slot>>,
    pub pause: Duration,
}

/// Why there is no upstream to be had.
pub(crate) enum Unavailable {
    Failed(ConnectFailure),
    Overloaded(String),
}

impl Pool {
    pub fn new(config: GatewayConfig, metrics: Arc<Metrics>) -> Self {
        Self { config, health: Health::default(), metrics, state: Mutex::default() }
    }

    /// With a [`Start`], the slot is new, and the caller must start its upstream.
    pub fn reserve(
        &self,
        key: PoolKey,
        purpose: Purpose,
        new_slot: impl FnOnce() -> Slot,
    ) -> Result<(Lease, Option<Start>), Unavailable> {
        let mut state = self.state.lock();
        if let Some(slot) = self.find(&mut state, key) {
            return Ok((Lease::new(slot, purpose), None));
        }
        let backoff = state.backoffs.get(&key);
        let pause =
            backoff.map_or(Duration::ZERO, |it| it.until.saturating_duration_since(Instant::now()));
        if let Some(backoff) = backoff.filter(|_| pause > LONGEST_WAIT) {
            return Err(Unavailable::Failed(backoff.failure.clone()));
        }
        let slot = Arc::new(new_slot());
        let mut predecessors = state.retire_spare_copies(&slot);
        predecessors.extend(self.make_room(&mut state, &slot).map_err(Unavailable::Overloaded)?);
        state.open.insert(key, slot.clone());
        state.counted.push(slot.clone());
        Ok((Lease::new(slot, purpose), Some(Start { predecessors, pause })))
    }

    /// Gives a caller the upstream of a discovery, if that is as good as a new one of its own.
    pub fn adopt(&self, key: PoolKey, discovery: PoolKey) -> Option<Arc<Slot>> {
        let mut state = self.state.lock();
        let slot =
            state.open.get(&discovery).filter(|slot| slot.owner() == Owner::Discovery)?.clone();
        let is_fit = slot.upstream()?.session.server().is_modern()
            && !key.is_personal()
            && !key.prefers_legacy;
        (is_fit && self.find(&mut state, key).is_none() && state.rekey(&slot, key.for_any_client()))
            .then_some(slot)
    }

    /// Borrows the upstream for this key, if there is one.
    pub fn lease_running(&self, key: PoolKey, purpose: Purpose) -> Option<Lease> {
        let mut state = self.state.lock();
        self.find(&mut state, key).map(|slot| Lease::new(slot, purpose))
    }

    /// Borrows a running upstream for which `is_wanted` holds.
    pub fn lease_any(&self, purpose: Purpose, is_wanted: impl Fn(&Slot) -> bool) -> Option<Lease> {
        let state = self.state.lock();
        let slot = state.open.values().find(|slot| is_wanted(slot) && slot.is_alive())?;
        Some(Lease::new(slot.clone(), purpose))
    }

    pub fn open_slots(&self, is_wanted: impl Fn(&Slot) -> bool) -> Vec<Arc<Slot>> {
        self.state.lock().open.values().filter(|slot| is_wanted(slot)).cloned().collect()
    }

    /// Offers an upstream that has just started to all whom it turns out to suit.
    pub fn share(&self, slot: &Arc<Slot>, session: &mcp_core::connect::Session) {
        let key = match (session.is_stateful(), session.server().is_modern()) {
            (false, _) => slot.key().shared(),
            (true, true) => slot.key().for_any_client(),
            (true, false) => return,
        };
        self.state.lock().rekey(slot, key);
    }

    /// Retires an upstream that did not start or has died, and delays the next one.
    pub fn fail(&self, slot: &Slot, failure: ConnectFailure) {
        self.fail_in(&mut self.state.lock(), slot, failure);
    }

    pub fn remove(&self, slot: &Arc<Slot>) {
        self.state.lock().counted.retain(|other| !Arc::ptr_eq(other, slot));
        slot.gone.cancel();
    }

    /// Retires the idle and the dead.
    pub fn sweep(&self) {
        let mut state = self.state.lock();
        state.backoffs.retain(|_, backoff| backoff.until.elapsed() < BACKOFF_LIFETIME);
        for slot in Vec::from_iter(state.open.values().cloned()) {
            let timeout = match slot.was_used() {
                true => self.config.idle_timeout,
                false => self.config.idle_timeout.min(UNUSED_TIMEOUT),
            };
            let is_idle = slot.leases.is_empty() && slot.last_used.lock().elapsed() >= timeout;
            if self.check(&mut state, &slot) && is_idle {
                state.retire(&slot);
            }
        }
    }

    pub async fn retire_orphans(&self) {
        for slot in self.open_slots(|_| true) {
            if slot.is_orphaned().await {
                self.state.lock().retire(&slot);
            }
        }
    }

    fn find(&self, state: &mut State, key: PoolKey) -> Option<Arc<Slot>> {
        [key.shared(), key, key.for_any_client()].into_iter().find_map(|tried| {
            let slot = state.open.get(&tried)?.clone();
            // One that was opened for no MCP client has declared no capabilities to an older server.
            let is_modern = || slot.upstream().is_some_and(|it| it.session.server().is_modern());
            let suits = tried == key || is_modern();
            (suits && self.check(state, &slot)).then_some(slot)
        })
    }

    /// Whether the slot can serve. If not, it is retired.
    fn check(&self, state: &mut State, slot: &Slot) -> bool {
        let Some(upstream) = slot.upstream() else { return true };
        if !upstream.session.is_alive() {
            self.fail_in(state, slot, ConnectFailure::stopped(&slot.server_name));
            return false;
        }
        // The server behind a shared upstream may have been replaced by one that holds state.
        let is_fit = slot.is_for_everyone
            || slot.owner() != Owner::Everyone
            || !upstream.session.is_stateful();
        if !is_fit {
            state.retire(slot);
        }
        is_fit
    }

    /// At a limit, the least needed of the idle upstreams gives up its place to `new`.
    fn make_room(&self, state: &mut State, new: &Slot) -> Result<Option<Arc<Slot>>, String> {
        let config = &self.config;
        let (kind, of_all, of_key) = match new.is_process {
            true => ("launched servers", config.max_processes, config.max_processes_per_key),
            false => ("server sessions", config.max_sessions, config.max_sessions_per_key),
        };
        // Even under a lowered limit, one caller leaves a quarter to the others.
        let (of_key, caller) = (of_key.min(of_all - of_all / 4), new.owner().caller());
        let all = Vec::from_iter(state.counted.iter().filter(|it| it.is_process == new.is_process));
        let own = Vec::from_iter(
            all.iter().copied().filter(|it| caller.is_some() && it.owner().caller() == caller),
        );
        let (rivals, limit, scope) = match (own.len() >= of_key, all.len() >= of_all) {
            (true, _) => (own, of_key, " for one key"),
            (false, true) => (all, of_all, ""),
            (false, false) => return Ok(None),
        };
        let need = |slot: &&Arc<Slot>| {
            (!slot.retired.is_cancelled(), slot.was_used(), *slot.last_used.lock())
        };
        let idle = rivals.into_iter().filter(|slot| slot.leases.is_empty());
        let replaced = idle.min_by_key(need).cloned();
        let replaced = replaced.ok_or_else(|| {
            format!("over the limit of {limit} {kind}{scope}, and all are in use")
        })?;
        if !replaced.retired.is_cancelled() && replaced.was_used() {
            self.metrics.evictions.inc();
            tracing::warn!(
                server = replaced.server_id,
                name = replaced.server_name,
                "at the limit of {limit} {kind}{scope}, an idle one was ended and its state is lost; if callers can \
                 share a server, `mcp-registry update NAME --sharing everyone` runs it once for all"
            );
        }
        state.retire(&replaced);
        state.counted.retain(|slot| !Arc::ptr_eq(slot, &replaced));
        Ok(Some(replaced))
    }

    fn fail_in(&self, state: &mut State, slot: &Slot, failure: ConnectFailure) {
        if slot.retired.is_cancelled() {
            return;
        }
        state.retire(slot);
        // What one caller's own credentials meet says nothing about the server.
        if slot.is_personal() || self.health.note(&slot.server_id, Some(&failure)) {
            tracing::warn!(server = slot.server_id, cause = failure.message, "upstream failed");
        }
        let longest = if slot.is_process { LONGEST_LAUNCH_PAUSE } else { LONGEST_CONNECT_PAUSE };
        let was_stable = slot.upstream().is_some() && slot.created.elapsed() >= STABLE_AFTER;
        let earlier = state.backoffs.remove(&slot.first_key).filter(|_| !was_stable);
        let fresh = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(longest);
        let mut pauses = earlier.map_or_else(|| fresh.without_max_times().build(), |it| it.pauses);
        let until = Instant::now() + pauses.next().unwrap_or(longest);
        state.backoffs.insert(
            slot.first_key,
            Backoff { server_id: slot.server_id.clone(), pauses, until, failure },
        );
    }
}

impl Upstreams {
    /// It closes once its requests are over.
    pub fn retire(&self, slot: &Slot) {
        self.pool.state.lock().retire(slot);
    }

    /// The upstream for this caller and server, if it is running. It is not kept open.
    pub fn peek(&self, access: &Access) -> Option<Arc<Slot>> {
        let key = PoolKey::of(access);
        self.pool.find(&mut self.pool.state.lock(), key)
    }

    pub fn count(&self) -> usize {
        self.pool.state.lock().counted.len()
    }

    /// Lets a server be tried again at once, since it was just reached.
    pub fn reset_backoff(&self, server_id: &str) {
        self.pool.state.lock().backoffs.retain(|_, backoff| backoff.server_id != server_id);
    }
}

impl State {
    /// A server may hold a lock or a port. So the copies that nobody needs go before `new` starts.
    fn retire_spare_copies(&mut self, new: &Slot) -> Vec<Arc<Slot>> {
        let is_spare = |slot: &&Arc<Slot>| {
            let is_unneeded = slot.retired.is_cancelled() && slot.leases.is_empty()
                || slot.owner() == Owner::Discovery;
            slot.is_process && slot.server_id == new.server_id && is_unneeded
        };
        let spare = Vec::from_iter(self.counted.iter().filter(is_spare).cloned());
        spare.iter().for_each(|slot| self.retire(slot));
        spare
    }

    fn rekey(&mut self, slot: &Arc<Slot>, new: PoolKey) -> bool {
        let is_free = !slot.retired.is_cancelled() && !self.open.contains_key(&new);
        if is_free {
            self.open.remove(&std::mem::replace(&mut *slot.key.lock(), new));
            self.open.insert(new, slot.clone());
        }
        is_free
    }

    fn retire(&mut self, slot: &Slot) {
        if !slot.retired.is_cancelled() {
            self.open.remove(&slot.key());
            slot.retired.cancel();
        }
    }
}

impl Unavailable {
    pub fn into_call_error(self, server_name: &str, is_personal: bool) -> CallError {
        match self {
            Self::Failed(failure) => CallError::unreached(server_name, failure, is_personal),
            Self::Overloaded(message) => CallError::Overloaded(message),
        }
    }
}
