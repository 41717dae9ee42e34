//! Who called what, and how it ended. Calls wait in memory and are written in batches.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_core::text::error_chain;
use parking_lot::Mutex;

use crate::{
    GatewayConfig,
    background::Background,
    metrics::Metrics,
    store::{CallRow, History, Store, now},
};

const SAVE_INTERVAL: Duration = Duration::from_millis(250);
const TRIM_INTERVAL: Duration = Duration::from_secs(600);
/// While the database cannot keep up, calls beyond this many go unlogged.
const MAX_WAITING: usize = 100_000;
/// Other writes get their turn between batches.
const MAX_BATCH: usize = 4096;
const MAX_TOOL_CHARS: usize = 255;

pub(crate) struct CallLog {
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    background: Background,
    kept_rows: i64,
    kept_for: Duration,
    waiting: Mutex<Waiting>,
    dropped: AtomicU64,
    is_failing: AtomicBool,
    /// Taken from `waiting`, and kept until the database has them.
    saving: tokio::sync::Mutex<Vec<CallRow>>,
}

#[derive(Default)]
struct Waiting {
    calls: Vec<CallRow>,
    counts: BTreeMap<History, usize>,
}

impl Waiting {
    /// One history may take only as much room as is still free, so a flood leaves room for others.
    fn add(&mut self, call: CallRow) -> bool {
        let own = self.counts.entry(call.history()).or_default();
        let has_room = *own < MAX_WAITING - self.calls.len();
        if has_room {
            *own += 1;
            self.calls.push(call);
        }
        has_room
    }
}

impl CallLog {
    pub(super) fn start(
        store: &Arc<Store>,
        metrics: &Arc<Metrics>,
        config: &GatewayConfig,
        background: &Background,
    ) -> Arc<Self> {
        let log = Arc::new(Self {
            store: store.clone(),
            metrics: metrics.clone(),
            background: background.clone(),
            kept_rows: config.call_log_rows.try_into().unwrap_or(i64::MAX),
            kept_for: config.call_log_age,
            waiting: Mutex::default(),
            dropped: AtomicU64::new(0),
            is_failing: AtomicBool::new(false),
            saving: Default::default(),
        });
        background.every(SAVE_INTERVAL, &log, async |log| log.save().await);
        background.every(TRIM_INTERVAL, &log, async |log| {
            let deleted = log.store.delete_calls_before(log.oldest_time()).await;
            deleted.unwrap_or_else(|error| error.log_cause());
        });
        log
    }

    pub(super) fn record(&self, mut call: CallRow) {
        let server = call.server.as_ref().map_or("", |(_, name)| name);
        self.metrics.count_call(server, call.outcome, call.duration);
        call.tool = storable(call.tool);
        if !self.waiting.lock().add(call) {
            self.dropped.fetch_add(1, Relaxed);
            self.metrics.unlogged_calls.inc();
        }
    }

    pub(super) fn oldest_time(&self) -> i64 {
        now().saturating_sub(self.kept_for.as_millis().try_into().unwrap_or(i64::MAX))
    }

    /// In a task of its own: a reader that hung up in mid-commit would have calls written twice.
    pub(super) async fn save_for_reading(self: &Arc<Self>) {
        let log = self.clone();
        let _ = self.background.spawn(async move { log.save().await }).await;
    }

    pub async fn save(&self) {
        let mut saving = self.saving.lock().await;
        // What an earlier attempt left goes first.
        if self.save_all(&mut saving).await {
            *saving = std::mem::take(&mut *self.waiting.lock()).calls;
            self.save_all(&mut saving).await;
        }
        if let calls @ 1.. = self.dropped.swap(0, Relaxed) {
            tracing::warn!(calls, "the call log cannot keep up, and has left calls out");
        }
    }

    async fn save_all(&self, calls: &mut Vec<CallRow>) -> bool {
        while !calls.is_empty() {
            let batch = calls.len().min(MAX_BATCH);
            let saved = self.store.add_calls(&calls[..batch], self.kept_rows).await;
            let was_failing = self.is_failing.swap(saved.is_err(), Relaxed);
            if let Err(error) = saved {
                if !was_failing {
                    tracing::warn!(cause = error_chain(&error), "cannot save the call log for now");
                }
                return false;
            }
            calls.drain(..batch);
        }
        true
    }
}

/// A caller chooses the name, and PostgreSQL's text cannot hold a NUL.
pub(super) fn storable(name: String) -> String {
    if name.len() <= MAX_TOOL_CHARS && !name.contains('\0') {
        return name;
    }
    name.chars().take(MAX_TOOL_CHARS).map(|c| if c == '\0' { '\u{fffd}' } else { c }).collect()
}
