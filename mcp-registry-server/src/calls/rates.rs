//! The rates of keys, groups and servers, held across replicas.
//!
//! A rate is a bucket of calls that refills evenly, and its whole state is the time at which it will
//! be full again. Each replica decides from its own copy of that time. Now and then it adds the
//! calls that it has admitted to the database's, and takes over the result.
//!
//! A library's limiter would not do: it cannot take from several buckets all or none, nor learn
//! what other replicas have taken.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use mcp_core::registry::Rate;
use parking_lot::Mutex;

use crate::{
    Error,
    background::Background,
    identity::{Principal, RateLimit},
    servers::Server,
    store::{AdmittedCalls, Store},
};

const SYNC_INTERVAL: Duration = Duration::from_millis(250);
const TRIM_INTERVAL: Duration = Duration::from_secs(3600);

pub(crate) struct Rates {
    store: Arc<Store>,
    background: Background,
    /// A bucket that is full has no entry.
    buckets: Mutex<HashMap<Arc<str>, Bucket>>,
    syncing: tokio::sync::Mutex<()>,
}

/// Times and costs are in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Bucket {
    full_at: i64,
    /// The cost of the calls that the database does not have yet, and when the first was made.
    unsynced: i64,
    unsynced_since: i64,
}

enum Admission {
    Admitted,
    /// This replica has used all that it may use of a bucket without asking the others.
    NeedsSync,
}

impl Rates {
    pub(super) fn start(store: &Arc<Store>, background: &Background) -> Arc<Self> {
        let rates = Arc::new(Self {
            store: store.clone(),
            background: background.clone(),
            buckets: Mutex::default(),
            syncing: Default::default(),
        });
        // A failure is tried again, and the feed already reports a database that is lost.
        background.every(SYNC_INTERVAL, &rates, async |rates| _ = rates.sync().await);
        background.every(TRIM_INTERVAL, store, async |store| {
            let deleted = store.unless_database_down(store.delete_buckets_full_at(now())).await;
            deleted.unwrap_or_else(|error| error.log_cause());
        });
        rates
    }

    /// Counts a call against the rates of the caller, their groups and the server. A call that one
    /// of them refuses counts against none.
    pub(super) async fn admit(
        self: &Arc<Self>,
        who: &Principal,
        server: &Server,
    ) -> Result<(), Error> {
        let of_server = server.settings.rate.map(|rate| {
            RateLimit::new(rate, &server.id, format!("MCP server `{}`", server.settings.name))
        });
        if of_server.is_none() && who.rate_limits().is_empty() {
            return Ok(());
        }
        let limits = who.rate_limits().iter().chain(&of_server);
        match self.take(limits.clone())? {
            Admission::Admitted => Ok(()),
            Admission::NeedsSync => Box::pin(self.take_after_sync(limits)).await,
        }
    }

    async fn take_after_sync<'a>(
        self: &Arc<Self>,
        limits: impl Iterator<Item = &'a RateLimit> + Clone,
    ) -> Result<(), Error> {
        loop {
            // Callers who wait together share one exchange.
            drop(self.syncing.lock().await);
            if let Admission::Admitted = self.take(limits.clone())? {
                return Ok(());
            }
            // In a task of its own: a caller who hung up in mid-commit would be counted twice.
            let rates = self.clone();
            let syncing = self.background.spawn(async move {
                let Ok(_turn) = rates.syncing.try_lock() else { return Ok(()) };
                rates.exchange().await
            });
            syncing.await.map_err(|error| Error::Internal(error.into()))??;
        }
    }

    fn take<'a>(
        &self,
        limits: impl Iterator<Item = &'a RateLimit> + Clone,
    ) -> Result<Admission, Error> {
        let (now, buckets) = (now(), &mut *self.buckets.lock());
        let (mut longest_wait, mut needs_sync) = (None::<(i64, &RateLimit)>, false);
        for limit in limits.clone() {
            let Some(bucket) = buckets.get(&limit.bucket) else { continue };
            let (cost, calls) = (cost(limit.rate), i64::from(limit.rate.calls()));
            let wait = bucket.full_at - now - cost * (calls - 1);
            if wait > longest_wait.map_or(0, |(longest, _)| longest) {
                longest_wait = Some((wait, limit));
            }
            needs_sync |= bucket.unsynced >= cost * max_unsynced_calls(calls);
        }
        if let Some((wait, limit)) = longest_wait {
            return Err(refusal(limit, wait));
        }
        if needs_sync {
            return Ok(Admission::NeedsSync);
        }
        for limit in limits {
            let (bucket, cost) =
                (buckets.entry(limit.bucket.clone()).or_default(), cost(limit.rate));
            if bucket.unsynced == 0 {
                bucket.unsynced_since = now;
            }
            bucket.unsynced += cost;
            bucket.full_at = bucket.full_at.max(now) + cost;
        }
        Ok(Admission::Admitted)
    }

    /// Tells the database what this replica has admitted, and learns what the others have.
    pub async fn sync(&self) -> Result<(), Error> {
        let _turn = self.syncing.lock().await;
        self.exchange().await
    }

    async fn exchange(&self) -> Result<(), Error> {
        let (store, began, spending) = (&self.store, now(), self.unsynced());
        if !spending.is_empty() {
            store.unless_database_down(store.add_spending(&spending)).await?;
        }
        let used = store.unless_database_down(store.used_buckets(began)).await;
        let buckets = &mut *self.buckets.lock();
        for AdmittedCalls { bucket, cost, .. } in spending {
            let bucket = buckets.entry(bucket).or_default();
            (bucket.unsynced, bucket.unsynced_since) = (bucket.unsynced - cost, began);
        }
        for (id, full_at) in used? {
            let bucket = buckets.entry(id.into()).or_default();
            bucket.full_at = bucket.full_at.max(full_at + bucket.unsynced);
        }
        buckets.retain(|_, bucket| bucket.full_at > began || bucket.unsynced > 0);
        Ok(())
    }

    fn unsynced(&self) -> Vec<AdmittedCalls> {
        let spending = |(id, bucket): (&Arc<str>, &Bucket)| {
            let Bucket { unsynced: cost, unsynced_since: since, .. } = *bucket;
            (cost > 0).then(|| AdmittedCalls { bucket: id.clone(), since, cost })
        };
        let mut all = Vec::from_iter(self.buckets.lock().iter().filter_map(spending));
        all.sort_by(|a, b| a.bucket.cmp(&b.bucket));
        all
    }
}

/// Replicas must agree on it, so it is the wall clock's.
fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

/// How long a bucket takes to get one call back.
fn cost(rate: Rate) -> i64 {
    (rate.period() / rate.calls()).as_nanos() as i64
}

/// Each further replica can exceed a rate by this much. docs/teams.md states it.
fn max_unsynced_calls(calls: i64) -> i64 {
    (calls / 10).max(2)
}

fn refusal(RateLimit { rate, owner, .. }: &RateLimit, wait: i64) -> Error {
    let seconds = wait.cast_unsigned().div_ceil(1_000_000_000);
    let unit = if seconds == 1 { "second" } else { "seconds" };
    let message = format!(
        "over the rate limit of {owner}, which is {rate}; the tool was not called; try again in \
         {seconds} {unit}"
    );
    Error::RateLimited { message, seconds }
}
