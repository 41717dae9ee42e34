//! A server's lists, kept until they are too old or the server says that they changed.

use std::{
    hash::Hash,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use mcp_core::{
    Json,
    connect::{Catalog, Notification, ServerInfo, ToolList},
    protocol::method,
};
use parking_lot::Mutex;

use crate::tool::Listing;

/// The most users whose tool lists are kept.
const CAPACITY: usize = 1024;

/// What a toolset and all the runs that use it have listed.
#[derive(Default)]
pub(super) struct Lists {
    pub tools: Cache<ListedFor, Arc<Listing>>,
    pub catalogs: Cache<Catalog, Vec<Json>>,
    latest: Mutex<Arc<(ToolList, Arc<Listing>)>>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum ListedFor {
    /// The session that the application holds open.
    Application,
    /// Runs whose credentials have this digest.
    Runs([u8; 32]),
}

impl Lists {
    pub fn latest(&self) -> Arc<(ToolList, Arc<Listing>)> {
        self.latest.lock().clone()
    }

    /// If the server has repeated its last answer, the result is the same allocation, which saves
    /// adapting the tools again. No user gets a tool that was not listed for them.
    pub fn listing_of(&self, list: ToolList, server: &ServerInfo) -> Arc<Listing> {
        let latest = self.latest();
        if list == latest.0 && server.instructions == latest.1.instructions {
            return latest.1.clone();
        }
        let listing = Arc::new(Listing::new(&list, server.instructions.clone()));
        *self.latest.lock() = Arc::new((list, listing.clone()));
        listing
    }
}

/// How often each list has changed, as far as one session knows.
#[derive(Default)]
pub(super) struct Changes {
    pub tools: AtomicU64,
    resources: AtomicU64,
    prompts: AtomicU64,
}

impl Changes {
    pub fn of(&self, catalog: Catalog) -> &AtomicU64 {
        match catalog {
            Catalog::Resources | Catalog::ResourceTemplates => &self.resources,
            Catalog::Prompts => &self.prompts,
        }
    }

    /// Counts a change notice. Returns false for any other notification.
    pub fn count(&self, notice: &Notification) -> bool {
        let counter = match notice.method.as_str() {
            method::TOOLS_CHANGED => &self.tools,
            method::PROMPTS_CHANGED => &self.prompts,
            method::RESOURCES_CHANGED => &self.resources,
            _ => return false,
        };
        counter.fetch_add(1, Relaxed);
        true
    }

    /// For when notices may have been missed.
    pub fn count_all(&self) {
        for counter in [&self.tools, &self.resources, &self.prompts] {
            counter.fetch_add(1, Relaxed);
        }
    }
}

pub(super) struct Cache<K, V>(OnceLock<quick_cache::sync::Cache<K, Entry<V>>>);

#[derive(Clone)]
struct Entry<V> {
    stored: Instant,
    /// The count from before the listing began, so that a notice which overtook it outdates it.
    changes: u64,
    value: V,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub async fn get_or_fetch<E>(
        &self,
        key: impl FnOnce() -> K,
        max_age: Duration,
        changes: &AtomicU64,
        fetch: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        if max_age.is_zero() {
            return fetch.await;
        }
        let entries = self.0.get_or_init(|| quick_cache::sync::Cache::new(CAPACITY));
        let (key, changes) = (key(), changes.load(Relaxed));
        let is_fresh = |it: &Entry<V>| it.changes == changes && it.stored.elapsed() < max_age;
        if let Some(entry) = entries.get(&key).filter(is_fresh) {
            return Ok(entry.value);
        }
        let value = fetch.await?;
        entries.insert(key, Entry { stored: Instant::now(), changes, value: value.clone() });
        Ok(value)
    }
}
