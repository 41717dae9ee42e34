//! The tools that one upstream has now, which are what pinning is checked against.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_core::{
    Json, Tool,
    connect::{self, Catalog, ToolList},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Upstream;
use crate::{CallError, servers::Server};

pub(crate) struct Listing {
    /// As it came, which spares reading an unchanged list again.
    list: ToolList,
    /// With credentials masked.
    pub tools: Arc<[Tool]>,
    by_name: HashMap<String, Tool>,
    /// A sentence for each entry that is no usable tool.
    pub skipped: Vec<String>,
}

impl Listing {
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.by_name.get(name)
    }
}

#[derive(Default)]
pub(crate) struct Listings {
    state: Mutex<State>,
    /// Callers who wait here share the next attempt.
    turn: tokio::sync::Mutex<()>,
    /// Told of each listing that differs from the one before.
    pub changed: Notify,
    /// The listing that was last compared with the stored tools. Locked while one is stored.
    pub stored: tokio::sync::Mutex<Option<Arc<Listing>>>,
}

#[derive(Default)]
struct State {
    /// It stays the same allocation for as long as the tools do.
    latest: Option<Arc<Listing>>,
    first: Option<Arc<Listing>>,
    /// When the last attempt began, and its error if it failed.
    attempt: Option<(Instant, Option<CallError>)>,
    /// When the last good one began, and the revision of the stored tools then.
    confirmed: Option<(Instant, u64)>,
    /// When the server last announced a change.
    outdated: Option<Instant>,
}

impl Listings {
    /// The last good listing, however old.
    pub fn latest(&self) -> Option<Arc<Listing>> {
        self.state.lock().latest.clone()
    }

    /// The listing from before any tool was called.
    pub fn first(&self) -> Option<Arc<Listing>> {
        self.state.lock().first.clone()
    }

    /// Notes that the server has announced a change.
    pub fn outdate(&self) {
        self.state.lock().outdated = Some(Instant::now());
    }

    fn recent(&self, server: &Server, age: Duration) -> Option<Arc<Listing>> {
        let state = self.state.lock();
        let (asked, stored_revision) = state.confirmed?;
        let is_recent = asked.elapsed() < age
            && state.outdated.is_none_or(|outdated| outdated < asked)
            && stored_revision >= server.review.revision;
        state.latest.clone().filter(|_| is_recent)
    }

    /// The outcome of an attempt that began after `time`.
    fn after(&self, time: Instant) -> Option<Result<Arc<Listing>, CallError>> {
        let state = self.state.lock();
        let (_, error) = state.attempt.as_ref().filter(|(asked, _)| *asked > time)?;
        error.clone().map(Err).or_else(|| state.latest.clone().map(Ok))
    }
}

impl Upstream {
    /// A listing that is younger than `age`, and than any change that we know of.
    pub async fn list_tools(
        &self,
        server: &Server,
        age: Duration,
    ) -> Result<Arc<Listing>, CallError> {
        match self.listings.recent(server, age) {
            Some(listing) => Ok(listing),
            None => Box::pin(self.ask_for_tools(server, age)).await,
        }
    }

    /// Its prompts, resources or templates. A server that offers none is not asked.
    pub async fn list(&self, kind: Catalog) -> Result<Vec<Json>, CallError> {
        let capability = if kind == Catalog::Prompts { "prompts" } else { "resources" };
        if !self.session.server().offers(capability) {
            return Ok(Vec::new());
        }
        let items = self.in_time(self.session.list(kind)).await?;
        Ok(items.into_iter().map(|item| self.masker.json(item)).collect())
    }

    /// A command's session has the longer deadline of its start.
    async fn in_time<T>(
        &self,
        listing: impl Future<Output = Result<T, connect::Error>>,
    ) -> Result<T, CallError> {
        let (name, limit) = (&self.server_name, self.limits.connect_timeout);
        let wait = if self.is_process { limit } else { Duration::MAX };
        let Ok(listed) = tokio::time::timeout(wait, listing).await else {
            self.request_ping(Instant::now() + self.limits.call_timeout.saturating_sub(limit));
            let message =
                format!("MCP server `{name}` timed out: it gave no list within {limit:?}");
            return Err(CallError::Failed {
                summary: message.clone(),
                detail: message,
                is_timeout: true,
            });
        };
        listed.map_err(|error| self.masker.error(name, error))
    }

    async fn ask_for_tools(
        &self,
        server: &Server,
        age: Duration,
    ) -> Result<Arc<Listing>, CallError> {
        let (listings, arrived) = (&self.listings, Instant::now());
        let _turn = listings.turn.lock().await;
        if let Some(outcome) = listings.recent(server, age).map(Ok).or(listings.after(arrived)) {
            return outcome;
        }
        let (asked, earlier, none) = (Instant::now(), listings.latest(), ToolList::default());
        let earlier_list = earlier.as_ref().map_or(&none, |it| &it.list);
        let listed = self.in_time(self.session.list_tools_again(earlier_list)).await;
        let mut state = listings.state.lock();
        state.attempt = Some((asked, listed.as_ref().err().cloned()));
        let list = listed?;
        state.confirmed = Some((asked, server.review.revision));
        if let Some(same) = earlier.filter(|earlier| earlier.list == list) {
            return Ok(same);
        }
        let tools = self.masker.tools(&list.tools);
        let by_name = tools.iter().map(|tool| (tool.name().to_owned(), tool.clone())).collect();
        listings.changed.notify_one();
        let skipped = list.skipped.iter().map(|tool| self.masker.text(tool.to_string())).collect();
        let listing = Arc::new(Listing { list, tools, by_name, skipped });
        state.first.get_or_insert_with(|| listing.clone());
        Ok(state.latest.insert(listing).clone())
    }
}
