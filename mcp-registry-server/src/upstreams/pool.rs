//! Which upstreams exist, and when another may start.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use mcp_core::registry::Role;
use parking_lot::Mutex;

use super::{Lease, PoolKey, Purpose, Slot};
use crate::{
    CallError, GatewayConfig,
    servers::{Access, Server},
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_LAUNCH_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_CONNECT_PAUSE: Duration = Duration::from_secs(5);
/// A request waits out a pause up to this long, and fails at once in a longer one.
const LONGEST_WAIT: Duration = Duration::from_millis(400);
/// An upstream that lasts this long has its earlier failures forgotten.
const STEADY: Duration = Duration::from_secs(5);
/// So has one that nobody asks for during this time.
const BACKOFF_LIFETIME: Duration = Duration::from_secs(60);
/// How long an upstream that was started only to list its tools waits for a caller.
const UNUSED_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    config: GatewayConfig,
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
    pauses: ExponentialBackoff,
    until: Instant,
    error: CallError,
}

/// What must be over before a new upstream starts.
pub(super) struct Start {
    pub replaced: Option<Arc<Slot>>,
    pub pause: Duration,
}

impl Pool {
    pub fn new(config: GatewayConfig) -> Self {
        Self { config, state: Mutex::default() }
    }

    /// With a [`Start`], the slot is new, and the caller must start its upstream.
    pub fn reserve(
        &self,
        access: &Access,
        purpose: Purpose,
    ) -> Result<(Lease, Option<Start>), CallError> {
        let (key, mut state) = (PoolKey::of(access), self.state.lock());
        if let Some(slot) = state.find(key) {
            return Ok((Lease::new(slot, purpose), None));
        }
        let backoff = state.backoffs.get(&key);
        let pause =
            backoff.map_or(Duration::ZERO, |it| it.until.saturating_duration_since(Instant::now()));
        if let Some(backoff) = backoff.filter(|_| pause > LONGEST_WAIT) {
            return Err(backoff.error.clone());
        }
        let slot = Arc::new(Slot::new(key, &access.server, self.config.max_requests_per_upstream));
        let replaced = state.make_room(&slot, &self.config)?;
        state.open.insert(key, slot.clone());
        state.counted.push(slot.clone());
        Ok((Lease::new(slot, purpose), Some(Start { replaced, pause })))
    }

    pub fn peek(&self, access: &Access) -> Option<Arc<Slot>> {
        self.state.lock().find(PoolKey::of(access))
    }

    pub fn open_slots(&self, is_wanted: impl Fn(&Slot) -> bool) -> Vec<Arc<Slot>> {
        self.state.lock().open.values().filter(|slot| is_wanted(slot)).cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.state.lock().counted.len()
    }

    pub fn reset_backoff(&self, server: &Server) {
        self.state.lock().backoffs.retain(|key, _| !key.is_of(server));
    }

    /// Offers an upstream that turned out to hold no state to every caller.
    pub fn share(&self, slot: &Arc<Slot>) {
        let mut state = self.state.lock();
        let mut key = slot.key.lock();
        if !slot.retired.is_cancelled() && !state.open.contains_key(&key.shared()) {
            state.open.remove(&key);
            *key = key.shared();
            state.open.insert(*key, slot.clone());
        }
    }

    pub fn retire(&self, slot: &Slot) {
        self.state.lock().retire(slot);
    }

    /// Retires an upstream that did not start or has died, and delays the next one.
    pub fn fail(&self, slot: &Slot, error: CallError) {
        self.state.lock().fail(slot, error);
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
            let timeout = match slot.was_used.load(Relaxed) {
                true => self.config.idle_timeout,
                false => self.config.idle_timeout.min(UNUSED_TIMEOUT),
            };
            let is_idle = slot.leases.is_empty() && slot.last_used.lock().elapsed() >= timeout;
            if state.check(&slot) && is_idle {
                state.retire(&slot);
            }
        }
    }
}

impl State {
    fn find(&mut self, key: PoolKey) -> Option<Arc<Slot>> {
        [key.shared(), key].iter().find_map(|key| {
            let slot = self.open.get(key)?.clone();
            self.check(&slot).then_some(slot)
        })
    }

    /// Whether the slot can serve. If not, it is retired.
    fn check(&mut self, slot: &Slot) -> bool {
        let Some(upstream) = slot.upstream() else { return true };
        if !upstream.session.is_alive() {
            self.fail(slot, upstream.stopped());
            return false;
        }
        // The server behind a shared upstream may have been replaced by one that holds state.
        let is_fit = slot.key().owner.is_some() || !upstream.session.is_stateful();
        if !is_fit {
            self.retire(slot);
        }
        is_fit
    }

    /// At a limit, the least needed of the idle upstreams gives up its place to `new`.
    fn make_room(
        &mut self,
        new: &Slot,
        config: &GatewayConfig,
    ) -> Result<Option<Arc<Slot>>, CallError> {
        let (kind, of_all, of_key) = match new.is_process {
            true => ("launched servers", config.max_processes, config.max_processes_per_key),
            false => ("server sessions", config.max_sessions, config.max_sessions_per_key),
        };
        // Even under a lowered limit, one caller leaves a quarter to the others.
        let of_key = of_key.min(of_all - of_all / 4);
        let all: Vec<_> =
            self.counted.iter().filter(|it| it.is_process == new.is_process).collect();
        let own: Vec<_> =
            all.iter().copied().filter(|it| it.key().owner == new.key().owner).collect();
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
            CallError::Overloaded(format!(
                "over the limit of {limit} {kind}{scope}, and all are in use"
            ))
        })?;
        self.retire(&replaced);
        self.counted.retain(|slot| !Arc::ptr_eq(slot, &replaced));
        Ok(Some(replaced))
    }

    fn retire(&mut self, slot: &Slot) {
        if !slot.retired.is_cancelled() {
            self.open.remove(&slot.key());
            slot.retired.cancel();
        }
    }

    fn fail(&mut self, slot: &Slot, error: CallError) {
        if slot.retired.is_cancelled() {
            return;
        }
        self.retire(slot);
        tracing::warn!(
            server = slot.server_id,
            cause = error.message(Role::Editor),
            "upstream failed"
        );
        let longest = if slot.is_process { LONGEST_LAUNCH_PAUSE } else { LONGEST_CONNECT_PAUSE };
        let was_steady = slot.upstream().is_some() && slot.created.elapsed() >= STEADY;
        let earlier = self.backoffs.remove(&slot.key()).filter(|_| !was_steady);
        let fresh = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(longest);
        let mut pauses = earlier.map_or_else(|| fresh.without_max_times().build(), |it| it.pauses);
        let until = Instant::now() + pauses.next().unwrap_or(longest);
        self.backoffs.insert(slot.key(), Backoff { pauses, until, error });
    }
}
