//! The tools that one upstream has now, which are what pinning is checked against.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_core::{Tool, connect::ToolList};
use parking_lot::Mutex;

use super::{Fault, upstream::Upstream};
use crate::{Registry, Server};

pub(super) struct Listing {
    pub tools: Vec<Tool>,
    by_name: HashMap<String, Tool>,
    /// The revision of the stored tools when it was asked for.
    stored_revision: u64,
}

impl Listing {
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.by_name.get(name)
    }
}

#[derive(Default)]
pub(super) struct Listings {
    state: Mutex<State>,
    /// Callers who wait here share the next attempt.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Each with the time at which it was asked for.
    latest: Option<(Instant, Arc<Listing>)>,
    failure: Option<(Instant, Fault)>,
    outdated: Option<Instant>,
    last_read: Arc<ToolList>,
}

impl Listings {
    /// The last good listing, however old.
    pub fn latest(&self) -> Option<Arc<Listing>> {
        self.state.lock().latest.as_ref().map(|(_, listing)| listing.clone())
    }

    /// Notes that the server has announced a change.
    pub fn outdate(&self) {
        self.state.lock().outdated = Some(Instant::now());
    }

    fn recent(&self, server: &Server, age: Duration) -> Option<Arc<Listing>> {
        let state = self.state.lock();
        let (asked, listing) = state.latest.as_ref()?;
        let is_recent = asked.elapsed() < age
            && state.outdated.is_none_or(|outdated| outdated < *asked)
            && listing.stored_revision >= server.review.revision;
        is_recent.then(|| listing.clone())
    }

    /// The outcome of an attempt that began after `time`.
    fn after(&self, time: Instant) -> Option<Result<Arc<Listing>, Fault>> {
        let state = self.state.lock();
        let success = state.latest.iter().map(|(asked, listing)| (asked, Ok(listing.clone())));
        let failure = state.failure.iter().map(|(asked, fault)| (asked, Err(fault.clone())));
        success.chain(failure).find(|(asked, _)| **asked > time).map(|(_, outcome)| outcome)
    }
}

impl Registry {
    /// A listing that is younger than `age`, and than any change that we know of.
    pub(super) async fn listing(
        &self,
        upstream: &Upstream,
        server: &Server,
        age: Duration,
    ) -> Result<Arc<Listing>, Fault> {
        match upstream.listings.recent(server, age) {
            Some(listing) => Ok(listing),
            None => Box::pin(self.list_upstream(upstream, server, age, false)).await,
        }
    }

    /// Lists the tools, and stores them wherever they differ from the stored ones.
    pub(super) async fn refresh(
        &self,
        upstream: &Upstream,
        server: &Server,
    ) -> Result<Arc<Listing>, Fault> {
        self.list_upstream(upstream, server, Duration::ZERO, true).await
    }

    /// Unless `insists`, tools are stored only if this upstream's have changed. Two sessions that
    /// differ for good would otherwise overwrite each other with every request.
    async fn list_upstream(
        &self,
        upstream: &Upstream,
        server: &Server,
        age: Duration,
        insists: bool,
    ) -> Result<Arc<Listing>, Fault> {
        let (listings, arrived) = (&upstream.listings, Instant::now());
        let _turn = listings.turn.lock().await;
        if let Some(outcome) = listings.recent(server, age).map(Ok).or(listings.after(arrived)) {
            return outcome;
        }
        let asked = Instant::now();
        let last_read = listings.state.lock().last_read.clone();
        let listed = upstream.session.list_tools_again(&last_read).await;
        let listed = listed.map_err(|error| Fault::of(server, error));
        let listed = listed
            .inspect_err(|fault| listings.state.lock().failure = Some((asked, fault.clone())));
        let listed = Arc::new(listed?);
        let tools = listed.tools.clone();
        listings.state.lock().last_read = listed;
        let earlier = listings.latest();
        let is_news = earlier.as_ref().is_none_or(|earlier| earlier.tools != tools);
        if upstream.person.is_none()
            && (insists || is_news)
            && !(server.is_discovered() && server.changes_to(&tools).is_empty())
        {
            let stored = self.store_discovery(server, Some(&tools), None).await;
            stored.unwrap_or_else(|error| error.log_cause());
        }
        let by_name = tools.iter().map(|tool| (tool.name().to_owned(), tool.clone())).collect();
        let listing = Arc::new(Listing { tools, by_name, stored_revision: server.review.revision });
        listings.state.lock().latest = Some((asked, listing.clone()));
        if let Some(key_id) = upstream.person.filter(|_| is_news && earlier.is_some()) {
            self.announce_personal_change(key_id);
        }
        Ok(listing)
    }

    pub(super) fn announce_personal_change(&self, key_id: i64) {
        // Having no listener is no fault.
        let _ = self.relay().pool.personal_changes.send(key_id);
    }
}
