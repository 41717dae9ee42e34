//! What one request holds of the limits that callers share: a place, and bytes of memory.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Calls;
use crate::{
    Error, GatewayConfig,
    identity::Principal,
    quota::{Quota, Share},
};

/// A message up to this size costs less than its connection, and is not counted.
const FREE_BYTES: usize = 8 << 10;
/// The one caller that everyone without a key counts as.
const ANONYMOUS: i64 = -1;

pub(super) struct Quotas {
    requests: Arc<Quota>,
    bytes: Arc<Quota>,
    /// Replies that may go beyond `bytes`. Without them, replies that are each half read could
    /// wait for one another for ever.
    over_limit_replies: Arc<Quota>,
    freed: Notify,
}

impl Quotas {
    pub fn new(config: &GatewayConfig) -> Arc<Self> {
        Arc::new(Self {
            requests: Quota::with_limit_per_caller(
                config.max_requests,
                config.max_requests_per_key,
            ),
            bytes: Quota::new(config.max_buffered_bytes),
            over_limit_replies: Quota::new(2),
            freed: Notify::new(),
        })
    }
}

/// Keep it until the caller has read the reply.
pub(crate) struct Permit {
    quotas: Arc<Quotas>,
    caller: i64,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    request_slot: Option<Share>,
    request_bytes: usize,
    /// `usize::MAX` for a reply that may go over the limit.
    reply_bytes: usize,
    memory: Vec<Share>,
}

impl Calls {
    /// A permit that holds nothing yet.
    pub fn permit(&self, who: Option<&Principal>) -> Arc<Permit> {
        let caller = who.map_or(ANONYMOUS, Principal::id);
        Arc::new(Permit { quotas: self.quotas.clone(), caller, held: Mutex::default() })
    }

    pub fn active_requests(&self) -> usize {
        self.quotas.requests.used()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.quotas.bytes.used()
    }
}

impl Permit {
    /// Takes a place among the requests under way, so that overload gets a refusal and not a queue.
    pub(super) fn admit(&self) -> Result<(), Error> {
        let mut held = self.held.lock();
        if held.request_slot.is_none() {
            held.request_slot = Some(
                self.quotas
                    .requests
                    .take(self.caller, 1, "requests at once")
                    .map_err(Error::Busy)?,
            );
        }
        Ok(())
    }

    pub(super) fn is_admitted(&self) -> bool {
        self.held.lock().request_slot.is_some()
    }

    /// Makes room for a request that has grown to `size`, or refuses it. Nothing has run yet.
    pub fn reserve_request(&self, size: usize) -> Result<(), Error> {
        let held = &mut *self.held.lock();
        if size > held.request_bytes.max(FREE_BYTES) {
            held.memory.push(self.take_bytes(size - held.request_bytes).map_err(Error::Busy)?);
            held.request_bytes = size;
        }
        Ok(())
    }

    /// Makes room for a reply that has grown to `size`, or says why there is none now.
    pub fn try_reserve_reply(&self, size: usize) -> Result<(), Error> {
        let held = &mut *self.held.lock();
        if size > held.reply_bytes.max(FREE_BYTES) {
            let overdraft = |refusal| {
                self.quotas
                    .over_limit_replies
                    .take(self.caller, 1, "")
                    .map_err(|_| Error::Busy(refusal))
            };
            let (share, reserved) = match self.take_bytes(size - held.reply_bytes) {
                Ok(share) => (share, size),
                Err(refusal) => (overdraft(refusal)?, usize::MAX),
            };
            held.memory.push(share);
            held.reply_bytes = reserved;
        }
        Ok(())
    }

    /// Waits for that room: the call has run, so refusing would lose its result.
    pub async fn reserve_reply(&self, size: usize) {
        loop {
            let freed = self.quotas.freed.notified();
            if self.try_reserve_reply(size).is_ok() {
                return;
            }
            freed.await;
        }
    }

    fn take_bytes(&self, count: usize) -> Result<Share, String> {
        self.quotas.bytes.take(self.caller, count, "bytes of messages in memory")
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let memory = &mut self.held.get_mut().memory;
        if !memory.is_empty() {
            memory.clear();
            self.quotas.freed.notify_waiters();
        }
    }
}
