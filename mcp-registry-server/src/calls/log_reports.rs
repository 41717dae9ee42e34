//! Reading the call log.

use mcp_core::registry::{
    CallBucket, CallCountQuery, CallCounts, CallLog, CallOutcome, CallQuery, ListQuery, Role,
};

use super::{Calls, log::storable};
use crate::{
    Error,
    identity::Principal,
    store::{CallSelection, Page, bounded, now, rfc3339, time},
};

/// A search finds calls by their logged name. For this many servers it also finds them by id, which
/// covers a rename, and letters whose case SQLite does not know.
const MAX_FOUND_BY_ID: u64 = 50;

/// The parameters that the log and its counts share.
struct Wanted<'a> {
    server: &'a Option<String>,
    search: &'a Option<String>,
    since: &'a Option<String>,
    tool: &'a Option<String>,
    key: &'a Option<String>,
}

impl Calls {
    pub async fn calls(&self, who: &Principal, query: CallQuery) -> Result<CallLog, Error> {
        who.require(Role::Editor)?;
        let limit = bounded("limit", query.limit, 50, CallQuery::MAX_LIMIT)?;
        let CallQuery { server, search, since, tool, key, .. } = &query;
        let selection = self.select(who, Wanted { server, search, since, tool, key }).await?;
        let until = time("until", query.until.as_deref())?;
        self.log.save_for_reading().await;
        let page = Page { before: query.before, after: query.after, limit };
        self.store.calls(&selection, &query, until, page).await
    }

    pub async fn call_counts(
        &self,
        who: &Principal,
        query: CallCountQuery,
    ) -> Result<CallCounts, Error> {
        who.require(Role::Editor)?;
        let seconds = bounded("bucketSeconds", query.bucket_seconds, 3600, 604_800)?;
        let (count, width) = (bounded("buckets", query.buckets, 24, 1000)?, seconds * 1000);
        let CallCountQuery { server, search, since, tool, key, .. } = &query;
        let mut selection = self.select(who, Wanted { server, search, since, tool, key }).await?;
        self.log.save_for_reading().await;
        let first = now() / width + 1 - count;
        let empty = |number| CallBucket { start: rfc3339(number * width), calls: 0, errors: 0 };
        let mut buckets: Vec<_> = (first..first + count).map(empty).collect();
        selection.since = selection.since.max(first * width);
        for (number, outcome, calls) in self.store.call_counts(&selection, width).await? {
            // Another replica's clock may be ahead of ours.
            let bucket = &mut buckets[(number - first).clamp(0, count - 1) as usize];
            bucket.calls += calls.cast_unsigned();
            if outcome.parse().is_ok_and(CallOutcome::is_failure) {
                bucket.errors += calls.cast_unsigned();
            }
        }
        Ok(CallCounts { bucket_seconds: seconds.cast_unsigned(), buckets })
    }

    /// A name selects the server that has it now, and any that had it when it was called.
    async fn select<'a>(
        &self,
        who: &'a Principal,
        Wanted { server, search, since, tool, key }: Wanted<'_>,
    ) -> Result<CallSelection<'a>, Error> {
        let since = self.log.oldest_time().max(time("since", since.as_deref())?.unwrap_or(0));
        let project_id = who.project_id();
        let (tool, key) = (tool.clone().map(storable), key.clone());
        let mut selection =
            CallSelection { project_id, since, server: None, search: None, tool, key };
        if let Some(given) = server.clone().map(storable) {
            let present = self.servers.find(project_id, &given).await?;
            selection.server = Some((present.map_or(given.clone(), |it| it.id.clone()), given));
        }
        if let Some(part) = search.clone().map(storable).filter(|part| !part.is_empty()) {
            let query = ListQuery::new().search(&part).page_size(MAX_FOUND_BY_ID);
            let (found, lower) = (self.servers.list(who, query).await?, part.to_lowercase());
            let named =
                found.list.mcp_servers.iter().filter(|it| it.name.to_lowercase().contains(&lower));
            selection.search = Some((part, named.map(|server| server.id.clone()).collect()));
        }
        Ok(selection)
    }
}
