//! A limit that callers share, and of which none can take all.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

/// A caller may hold as much as is still free. One caller alone thus gets half, two get a third
/// each, and something is always left for the next.
pub(crate) struct Quota {
    limit: usize,
    limit_per_caller: usize,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    all: usize,
    by_caller: HashMap<i64, usize>,
}

/// Part of a [`Quota`], given back when it is dropped.
pub(crate) struct Share {
    quota: Arc<Quota>,
    caller: i64,
    amount: usize,
}

impl Quota {
    pub fn new(limit: usize) -> Arc<Self> {
        Self::with_limit_per_caller(limit, limit)
    }

    pub fn with_limit_per_caller(limit: usize, limit_per_caller: usize) -> Arc<Self> {
        Arc::new(Self { limit, limit_per_caller, used: Mutex::default() })
    }

    pub fn used(&self) -> usize {
        self.used.lock().all
    }

    /// `what` names the things counted, for the message of a refusal.
    pub fn take(self: &Arc<Self>, caller: i64, amount: usize, what: &str) -> Result<Share, String> {
        self.take_if(caller, amount, what, |own, free| own <= free)
    }

    /// Like [`Self::take`], for a quota that no other caller can need.
    pub fn take_unshared(self: &Arc<Self>, amount: usize, what: &str) -> Result<Share, String> {
        self.take_if(0, amount, what, |_, _| true)
    }

    fn take_if(
        self: &Arc<Self>,
        caller: i64,
        amount: usize,
        what: &str,
        is_fair: impl FnOnce(usize, usize) -> bool,
    ) -> Result<Share, String> {
        let Self { limit, limit_per_caller, .. } = **self;
        let used = &mut *self.used.lock();
        let own = used.by_caller.get(&caller).unwrap_or(&0) + amount;
        let free = limit.saturating_sub(used.all);
        // The first always passes, or a small limit would keep a large message out for good.
        if used.all > 0 {
            if amount > free {
                return Err(format!("over the limit of {limit} {what}"));
            } else if own > limit_per_caller {
                return Err(format!("over the limit of {limit_per_caller} {what} for one key"));
            } else if !is_fair(own, free) {
                return Err(format!("over one key's share of the limit of {limit} {what}"));
            }
        }
        used.by_caller.insert(caller, own);
        used.all += amount;
        Ok(Share { quota: self.clone(), caller, amount })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let used = &mut *self.quota.used.lock();
        used.all -= self.amount;
        match used.by_caller.get_mut(&self.caller) {
            Some(own) if *own > self.amount => *own -= self.amount,
            _ => drop(used.by_caller.remove(&self.caller)),
        }
    }
}
