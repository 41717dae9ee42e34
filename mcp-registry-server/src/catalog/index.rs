//! One index for each project, from the prefixes of merged names to what servers offer.
//!
//! A call reads only the prefixes in its name, and a list reads them all. A change drops only the
//! prefixes of the server that changed.

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use super::{
    names::{Offer, prefixes_in},
    search::SearchIndex,
    snapshot::ProjectSnapshot,
};
use crate::{
    Error,
    servers::{Server, Servers, merged_prefix},
    store::{Cache, Change},
};

/// With more prefixes than this to read, one query for the whole project is quicker.
const MAX_SINGLE_READS: usize = 32;
/// Callers make names up, so there is a limit to remembering which prefixes have no server.
const MAX_UNUSED_PREFIXES: usize = 4096;

pub(super) struct Index {
    servers: Arc<Servers>,
    projects: RwLock<HashMap<String, Arc<ProjectIndex>>>,
}

struct ProjectIndex {
    prefixes: RwLock<Prefixes>,
    unused: quick_cache::sync::Cache<String, ()>,
    /// Lists that come together share one reading.
    reading_all: tokio::sync::Mutex<()>,
    search: Arc<tokio::sync::RwLock<SearchIndex>>,
}

#[derive(Default)]
struct Prefixes {
    /// All servers of each prefix that has been read.
    offers: HashMap<String, Vec<Arc<Offer>>>,
    /// Whether a prefix that is not in `offers` has no server, unless it has changed.
    is_complete: bool,
    /// Rises with each change.
    generation: u64,
    /// The generation of each prefix's last change, which makes an earlier read unfit to keep.
    changed_at: HashMap<String, u64>,
    snapshot: Option<Arc<ProjectSnapshot>>,
}

impl Cache for Index {
    fn forget(&self, change: &Change) {
        match change {
            Change::Server { project_id, names, .. } => {
                let Some(project) = self.projects.read().get(project_id).cloned() else { return };
                let prefixes = &mut *project.prefixes.write();
                (prefixes.generation, prefixes.snapshot) = (prefixes.generation + 1, None);
                for prefix in names.iter().map(|name| merged_prefix(name)) {
                    prefixes.offers.remove(&prefix);
                    prefixes.changed_at.insert(prefix, prefixes.generation);
                }
            }
            Change::Project { id } | Change::ProjectDeleted { id } => {
                drop(self.projects.write().remove(id))
            }
            Change::Everything => self.projects.write().clear(),
            Change::Key { .. }
            | Change::Revoked { .. }
            | Change::Groups { .. }
            | Change::Disconnected { .. } => {}
        }
    }
}

impl Index {
    pub fn new(servers: Arc<Servers>) -> Self {
        Self { servers, projects: RwLock::default() }
    }

    fn project(&self, id: &str) -> Arc<ProjectIndex> {
        if let Some(project) = self.projects.read().get(id) {
            return project.clone();
        }
        let new = || {
            let unused = quick_cache::sync::Cache::new(MAX_UNUSED_PREFIXES);
            Arc::new(ProjectIndex {
                prefixes: RwLock::default(),
                unused,
                reading_all: Default::default(),
                search: Arc::default(),
            })
        };
        self.projects.write().entry(id.to_owned()).or_insert_with(new).clone()
    }

    /// The servers that could have a tool of this merged name, or one that clashes with it.
    pub async fn candidates(&self, project_id: &str, name: &str) -> Result<Vec<Arc<Offer>>, Error> {
        let (project, mut offers, mut unread) = (self.project(project_id), Vec::new(), Vec::new());
        let generation = {
            let prefixes = project.prefixes.read();
            for prefix in prefixes_in(name) {
                let is_unused = || {
                    !prefixes.changed_at.contains_key(prefix)
                        && (prefixes.is_complete || project.unused.get(prefix).is_some())
                };
                match prefixes.offers.get(prefix) {
                    Some(known) => offers.extend_from_slice(known),
                    None if is_unused() => {}
                    None => unread.push(prefix.to_owned()),
                }
            }
            prefixes.generation
        };
        if !unread.is_empty() {
            let servers = Box::pin(self.servers.with_prefixes(project_id, &unread)).await?;
            offers.extend(project.cache_servers(generation, unread, servers));
        }
        sort_by_name(&mut offers);
        Ok(offers)
    }

    pub fn search_index(&self, project_id: &str) -> Arc<tokio::sync::RwLock<SearchIndex>> {
        self.project(project_id).search.clone()
    }

    pub async fn snapshot(&self, project_id: &str) -> Result<Arc<ProjectSnapshot>, Error> {
        let project = self.project(project_id);
        let snapshot = project.prefixes.read().snapshot.clone();
        match snapshot {
            Some(snapshot) => Ok(snapshot),
            None => Box::pin(self.read_snapshot(project_id, &project)).await,
        }
    }

    async fn read_snapshot(
        &self,
        project_id: &str,
        project: &ProjectIndex,
    ) -> Result<Arc<ProjectSnapshot>, Error> {
        let _turn = project.reading_all.lock().await;
        let (generation, is_complete, unread, mut offers) = {
            let prefixes = project.prefixes.read();
            if let Some(snapshot) = &prefixes.snapshot {
                return Ok(snapshot.clone());
            }
            let unread =
                prefixes.changed_at.keys().filter(|prefix| !prefixes.offers.contains_key(*prefix));
            let offers = Vec::from_iter(prefixes.offers.values().flatten().cloned());
            (prefixes.generation, prefixes.is_complete, Vec::from_iter(unread.cloned()), offers)
        };
        if !is_complete || unread.len() > MAX_SINGLE_READS {
            offers = project.cache_servers(generation, unread, self.servers.all(project_id).await?);
        } else if !unread.is_empty() {
            let servers = self.servers.with_prefixes(project_id, &unread).await?;
            offers.extend(project.cache_servers(generation, unread, servers));
        }
        sort_by_name(&mut offers);
        let snapshot = Arc::new(ProjectSnapshot::new(offers));
        let mut prefixes = project.prefixes.write();
        prefixes.is_complete = true;
        prefixes.snapshot = (prefixes.generation == generation).then(|| snapshot.clone());
        Ok(snapshot)
    }
}

impl ProjectIndex {
    /// Takes in a read of `asked` that began at `generation`, and returns what its servers offer.
    fn cache_servers(
        &self,
        generation: u64,
        asked: Vec<String>,
        servers: Vec<Arc<Server>>,
    ) -> Vec<Arc<Offer>> {
        let offers = Vec::from_iter(servers.iter().map(|it| Offer::new(it, it.shared_tools())));
        let mut found =
            HashMap::<_, _>::from_iter(asked.into_iter().map(|prefix| (prefix, Vec::new())));
        for offer in &offers {
            found
                .entry(merged_prefix(&offer.server.settings.name))
                .or_default()
                .push(offer.clone());
        }
        let prefixes = &mut *self.prefixes.write();
        for (prefix, offers) in found {
            match prefixes.changed_at.get(&prefix) {
                Some(changed_at) if *changed_at > generation => {}
                None if offers.is_empty() => self.unused.insert(prefix, ()),
                _ => drop(prefixes.offers.insert(prefix, offers)),
            }
        }
        offers
    }
}

/// As the API lists servers. Ids are random, and a list or an error should read the same each time.
fn sort_by_name(offers: &mut [Arc<Offer>]) {
    offers.sort_by_cached_key(|it| {
        (it.server.settings.name.to_lowercase(), it.server.settings.name.clone())
    });
}
