//! The open connections, and which of them gives way when there are too many.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) struct Connections {
    limit: usize,
    /// Oldest first.
    open: Mutex<BTreeMap<u64, Arc<Connection>>>,
}

#[derive(Default)]
pub(crate) struct Connection {
    has_shown_key: AtomicBool,
    /// Requests with a key whose reply has not been read yet.
    requests: AtomicUsize,
    pub closing: CancellationToken,
}

/// Keeps a connection from giving way while it serves someone with a key.
pub(crate) struct ConnectionInUse(Arc<Connection>);

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { limit, open: Mutex::default() }
    }

    /// `number` is higher than any before it.
    pub fn add(&self, number: u64) -> Arc<Connection> {
        let mut open = self.open.lock();
        if open.len() >= self.limit
            && let Some(connection) =
                self.least_needed(&open).and_then(|number| open.remove(&number))
        {
            connection.closing.cancel();
        }
        open.entry(number).or_default().clone()
    }

    pub fn remove(&self, number: u64) {
        self.open.lock().remove(&number);
    }

    /// The oldest that has shown no key. But if only a few are such, they may just be new, and an
    /// idle one goes instead.
    fn least_needed(&self, open: &BTreeMap<u64, Arc<Connection>>) -> Option<u64> {
        let keyless = || open.iter().filter(|(_, it)| !it.has_shown_key.load(Relaxed));
        let are_few = keyless().nth(self.limit / 8).is_none();
        let idle = || open.iter().find(|(_, it)| it.requests.load(Relaxed) == 0);
        let first_choice = if are_few { idle() } else { keyless().next() };
        first_choice.or_else(|| open.iter().next()).map(|(number, _)| *number)
    }
}

impl ConnectionInUse {
    /// Call it once the request's key is known to be good.
    pub fn of(request: &http::Extensions) -> Option<Self> {
        let connection: &Arc<Connection> = request.get()?;
        connection.has_shown_key.store(true, Relaxed);
        connection.requests.fetch_add(1, Relaxed);
        Some(Self(connection.clone()))
    }

    pub fn close(&self) {
        self.0.closing.cancel();
    }
}

impl Drop for ConnectionInUse {
    fn drop(&mut self) {
        self.0.requests.fetch_sub(1, Relaxed);
    }
}
