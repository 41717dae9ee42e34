//! Reading the call log.

use std::sync::Arc;

use mcp_core::registry::{
    self, CallBucket, CallCountQuery, CallCounts, CallOutcome, CallQuery, Role,
};

use super::{CallLog, log::storable};
use crate::{
    Error,
    identity::Principal,
    store::{bounded, now, rfc3339},
};

impl CallLog {
    pub async fn calls(
        self: &Arc<Self>,
        who: &Principal,
        mut query: CallQuery,
    ) -> Result<registry::CallLog, Error> {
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
        self.save_for_reading().await;
        let (store, since) = (&self.store, self.oldest_time());
        let mut calls = store.calls(who.project_id(), &query, &outcomes, since, limit + 1).await?;
        let has_more = calls.drain(calls.len().min(limit as usize)..).next().is_some();
        Ok(registry::CallLog { next: calls.last().filter(|_| has_more).map(|it| it.number), calls })
    }

    pub async fn call_counts(
        self: &Arc<Self>,
        who: &Principal,
        query: CallCountQuery,
    ) -> Result<CallCounts, Error> {
        who.require(Role::Editor)?;
        let seconds = bounded("bucketSeconds", query.bucket_seconds, 3600, 604_800)?;
        let (count, width) = (bounded("buckets", query.buckets, 24, 1000)?, seconds * 1000);
        let server = self.logged_server(who, query.server).await?;
        self.save_for_reading().await;
        let first = now() / width + 1 - count;
        let empty = |number| CallBucket { start: rfc3339(number * width), calls: 0, errors: 0 };
        let mut buckets: Vec<_> = (first..first + count).map(empty).collect();
        let (store, since) = (&self.store, self.oldest_time().max(first * width));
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
        let server = self.servers.find(who.project_id(), &given).await?;
        Ok(Some(server.map_or_else(|| storable(given), |server| server.id.clone())))
    }
}
