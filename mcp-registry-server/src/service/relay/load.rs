//! Counts the requests under way, so that overload gets a refusal and not a queue.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{Error, Principal, Registry};

#[derive(Default)]
pub(super) struct Load(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    all: usize,
    by_key: HashMap<i64, usize>,
}

/// A request's place among those under way. Keep it until the caller has read the reply.
pub(crate) struct Admission {
    load: Arc<Load>,
    key_id: i64,
}

impl Registry {
    pub(crate) fn active_requests(&self) -> usize {
        self.relay().load.0.lock().all
    }

    pub(crate) fn admit(&self, who: &Principal) -> Result<Admission, Error> {
        let (load, config, key_id) = (&self.relay().load, self.gateway_config(), who.key_id());
        let over =
            |limit, scope| Error::Busy(format!("over the limit of {limit} requests {scope}"));
        let counts = &mut *load.0.lock();
        if counts.all >= config.max_requests {
            return Err(over(config.max_requests, "at once"));
        }
        let own = counts.by_key.entry(key_id).or_default();
        if *own >= config.max_requests_per_key {
            return Err(over(config.max_requests_per_key, "at once for one key"));
        }
        *own += 1;
        counts.all += 1;
        Ok(Admission { load: load.clone(), key_id })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let counts = &mut *self.load.0.lock();
        counts.all -= 1;
        if let Some(own @ 2..) = counts.by_key.get_mut(&self.key_id) {
            *own -= 1;
        } else {
            counts.by_key.remove(&self.key_id);
        }
    }
}
