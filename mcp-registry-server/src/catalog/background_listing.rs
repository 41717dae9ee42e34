//! Listings that the merged route asks for in the background, so that no server holds it up.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use tokio::sync::{Semaphore, SetOnce};

use super::Catalog;
use crate::{
    CallError, GatewayConfig,
    servers::Access,
    upstreams::{Owner, PoolKey, Purpose},
};

const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// Each value of a caller's own header has a listing of its own.
const MAX_REMEMBERED: usize = 200_000;

pub(super) struct BackgroundListings {
    latest: Mutex<Cache<PoolKey, Arc<BackgroundListing>>>,
    /// They take at most half of what a caller may have, and leave the rest to its calls.
    launches: Semaphore,
    connections: Semaphore,
}

pub(super) struct BackgroundListing {
    /// Until when a merged list may wait for it.
    pub deadline: Instant,
    /// How the one before it failed, which stands until this one ends.
    earlier_error: Option<CallError>,
    ended: SetOnce<(Instant, Option<CallError>)>,
}

impl BackgroundListing {
    pub async fn end(&self) {
        self.ended.wait().await;
    }

    pub fn has_ended(&self) -> bool {
        self.ended.initialized()
    }

    pub fn error(&self) -> Option<&CallError> {
        self.ended.get().map_or(&self.earlier_error, |(_, error)| error).as_ref()
    }
}

impl BackgroundListings {
    pub fn new(config: &GatewayConfig) -> Self {
        let half = |all: usize, of_key: usize| Semaphore::new((all.min(of_key) / 2).clamp(1, 256));
        Self {
            latest: Mutex::new(Cache::new(MAX_REMEMBERED)),
            launches: half(config.max_processes, config.max_processes_per_key),
            connections: half(config.max_sessions, config.max_sessions_per_key),
        }
    }
}

impl Catalog {
    /// The listing of this server that is under way or has just failed, or else a new one.
    pub(super) fn list_in_background(self: &Arc<Self>, access: &Access) -> Arc<BackgroundListing> {
        let (key, now) = (PoolKey::of(access).shared(), Instant::now());
        let mut latest = self.background_listings.latest.lock();
        let earlier = latest.get(&key);
        let is_due = |earlier: &BackgroundListing| {
            earlier
                .ended
                .get()
                .is_some_and(|(ended, error)| error.is_none() || ended.elapsed() >= RETRY_PAUSE)
        };
        if let Some(earlier) = earlier.filter(|earlier| !is_due(earlier)) {
            return earlier.clone();
        }
        let earlier_error = earlier.and_then(|earlier| earlier.error().cloned());
        let deadline = if earlier_error.is_none() { now + self.config.list_wait } else { now };
        let listing =
            Arc::new(BackgroundListing { deadline, earlier_error, ended: SetOnce::new() });
        latest.insert(key, listing.clone());
        let (catalog, access, result) = (self.clone(), access.clone(), listing.clone());
        self.background.spawn_until_halted(async move {
            let error = catalog.list_in_turn(&access).await.err();
            if access.credentials.is_personal() && error.is_none() && Instant::now() > deadline {
                catalog.announce_tools(Owner::Caller(access.who.id(), None), &access.server);
            }
            let _ = result.ended.set((Instant::now(), error));
        });
        listing
    }

    async fn list_in_turn(&self, access: &Access) -> Result<(), CallError> {
        let BackgroundListings { launches, connections, .. } = &self.background_listings;
        let _turn = if access.server.is_command() { launches } else { connections }.acquire().await;
        if !access.credentials.is_personal() {
            return self.discover(&access.server).await;
        }
        let upstream = self.upstreams.lease(access, Purpose::Listing).await?;
        self.refresh(&upstream.slot, &access.server).await
    }
}
