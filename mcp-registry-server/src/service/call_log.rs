//! Who called what, and how it ended. Calls wait in memory and are written in batches.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_core::{
    registry::{CallBucket, CallCountQuery, CallCounts, CallLog, CallOutcome, CallQuery, Role},
    text::error_chain,
};
use parking_lot::Mutex;

use super::{Principal, Registry, Server, bounded, rfc3339};
use crate::{Error, store::now};

const SAVE_INTERVAL: Duration = Duration::from_millis(250);
const TRIM_INTERVAL: Duration = Duration::from_secs(600);
/// While the database cannot keep up, calls beyond this many go unlogged.
const MAX_WAITING: usize = 50_000;
/// Other writes get their turn between batches.
const MAX_BATCH: usize = 4096;
const MAX_TOOL_CHARS: usize = 255;

/// A call that has ended.
pub(crate) struct CallRecord {
    pub started_at: i64,
    pub who: Principal,
    pub server: Option<Arc<Server>>,
    pub tool: String,
    pub outcome: CallOutcome,
    pub duration: Duration,
}

#[derive(Default)]
pub(super) struct Backlog {
    waiting: Mutex<Vec<CallRecord>>,
    dropped: AtomicU64,
    is_failing: AtomicBool,
    /// Taken from `waiting`, and kept until the database has them.
    saving: tokio::sync::Mutex<Vec<CallRecord>>,
}

impl Registry {
    /// The one place where the outcome of a tool call is recorded, whichever door it came through.
    pub(super) fn record_call(&self, mut call: CallRecord) {
        let server = call.server.as_ref().map_or("", |server| &server.settings.name);
        self.metrics().count_call(server, call.outcome, call.duration);
        call.tool = storable(call.tool);
        let backlog = &self.0.backlog;
        let mut waiting = backlog.waiting.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push(call);
        } else {
            backlog.dropped.fetch_add(1, Relaxed);
            self.metrics().unlogged_calls.inc();
        }
    }

    /// The project's calls, newest first. For editors.
    pub async fn calls(&self, who: &Principal, mut query: CallQuery) -> Result<CallLog, Error> {
        who.require(Role::Editor)?;
        let limit = bounded("limit", query.limit, 50, CallQuery::MAX_LIMIT)?;
        query.server = self.logged_server(who, query.server).await?;
        query.tool = query.tool.map(storable);
        let is_wanted = |outcome: &CallOutcome| {
            query.outcome.is_none_or(|wanted| wanted == *outcome)
                && query.failed.is_none_or(|failed| failed == outcome.is_failure())
        };
        let outcomes = CallOutcome::ALL.into_iter().filter(is_wanted).map(|it| format!(" {it} "));
        let outcomes: String = outcomes.collect();
        self.save_calls_for_reading().await;
        let (store, since) = (&self.0.store, self.oldest_call_time());
        let mut calls = store.calls(who.project_id(), &query, &outcomes, since, limit + 1).await?;
        let has_more = calls.drain(calls.len().min(limit as usize)..).next().is_some();
        Ok(CallLog { next: calls.last().filter(|_| has_more).map(|it| it.number), calls })
    }

    /// The project's calls and errors in each bucket of time up to now. For editors.
    pub async fn call_counts(
        &self,
        who: &Principal,
        query: CallCountQuery,
    ) -> Result<CallCounts, Error> {
        who.require(Role::Editor)?;
        let seconds = bounded("bucketSeconds", query.bucket_seconds, 3600, 604_800)?;
        let (count, width) = (bounded("buckets", query.buckets, 24, 1000)?, seconds * 1000);
        let server = self.logged_server(who, query.server).await?;
        self.save_calls_for_reading().await;
        let first = now() / width + 1 - count;
        let empty = |number| CallBucket { start: rfc3339(number * width), calls: 0, errors: 0 };
        let mut buckets: Vec<_> = (first..first + count).map(empty).collect();
        let (store, since) = (&self.0.store, self.oldest_call_time().max(first * width));
        for (number, outcome, calls) in
            store.call_counts(who.project_id(), server.as_deref(), since, width).await?
        {
            // Another replica's clock may be ahead of ours.
            let bucket = &mut buckets[(number - first).clamp(0, count - 1) as usize];
            bucket.calls += calls.cast_unsigned();
            if outcome.parse().is_ok_and(CallOutcome::is_failure) {
                bucket.errors += calls.cast_unsigned();
            }
        }
        Ok(CallCounts { bucket_seconds: seconds.cast_unsigned(), buckets })
    }

    /// A present server is found by its id, whatever it was called. A deleted one is found as given.
    async fn logged_server(
        &self,
        who: &Principal,
        id_or_name: Option<String>,
    ) -> Result<Option<String>, Error> {
        let Some(given) = id_or_name else { return Ok(None) };
        let server = self.held_server(who.project_id(), &given).await?;
        Ok(Some(server.map_or_else(|| storable(given), |server| server.id.clone())))
    }

    fn oldest_call_time(&self) -> i64 {
        let age = self.0.config.gateway.call_log_age.as_millis();
        now().saturating_sub(age.try_into().unwrap_or(i64::MAX))
    }

    pub(super) fn start_call_log(&self) {
        self.every(SAVE_INTERVAL, async |registry| registry.save_calls().await);
        self.every(TRIM_INTERVAL, async |registry| {
            let deleted = registry.0.store.delete_calls_before(registry.oldest_call_time()).await;
            deleted.unwrap_or_else(|error| error.log_cause());
        });
    }

    /// In a task of its own: a reader that hung up in mid-commit would have calls written twice.
    async fn save_calls_for_reading(&self) {
        let registry = self.clone();
        let _ = self.0.tasks.spawn(async move { registry.save_calls().await }).await;
    }

    pub(super) async fn save_calls(&self) {
        let backlog = &self.0.backlog;
        let mut saving = backlog.saving.lock().await;
        // What an earlier attempt left goes first.
        if self.save_all(&mut saving).await {
            *saving = std::mem::take(&mut *backlog.waiting.lock());
            self.save_all(&mut saving).await;
        }
        if let calls @ 1.. = backlog.dropped.swap(0, Relaxed) {
            tracing::warn!(calls, "the call log cannot keep up, and has left calls out");
        }
    }

    async fn save_all(&self, calls: &mut Vec<CallRecord>) -> bool {
        let kept = self.0.config.gateway.call_log_rows.try_into().unwrap_or(i64::MAX);
        while !calls.is_empty() {
            let batch = calls.len().min(MAX_BATCH);
            let saved = self.0.store.add_calls(&calls[..batch], kept).await;
            let was_failing = self.0.backlog.is_failing.swap(saved.is_err(), Relaxed);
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
fn storable(name: String) -> String {
    if name.len() <= MAX_TOOL_CHARS && !name.contains('\0') {
        return name;
    }
    name.chars().take(MAX_TOOL_CHARS).map(|c| if c == '\0' { '\u{fffd}' } else { c }).collect()
}
