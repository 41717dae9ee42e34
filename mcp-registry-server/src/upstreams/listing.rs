//! The tools that one upstream has now, which are what pinning is checked against.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_core::{Tool, connect::ToolList};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Upstream;
use crate::{CallError, servers::Server};

pub(crate) struct Listing {
    /// As it came, which spares reading an unchanged list again.
    list: ToolList,
    masked: Arc<[Tool]>,
    by_name: HashMap<String, Tool>,
}

impl Listing {
    pub fn tools(&self) -> &[Tool] {
        &self.masked
    }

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
        let listed =
            self.session.list_tools_again(earlier.as_ref().map_or(&none, |it| &it.list)).await;
        let listed = listed.map_err(|error| self.masker.error(&self.server_name, error));
        let mut state = listings.state.lock();
        state.attempt = Some((asked, listed.as_ref().err().cloned()));
        let list = listed?;
        state.confirmed = Some((asked, server.review.revision));
        if let Some(same) = earlier.filter(|earlier| earlier.list.tools == list.tools) {
            return Ok(same);
        }
        let masked = self.masker.tools(&list.tools);
        let by_name = masked.iter().map(|tool| (tool.name().to_owned(), tool.clone())).collect();
        listings.changed.notify_one();
        Ok(state.latest.insert(Arc::new(Listing { list, masked, by_name })).clone())
    }
}
