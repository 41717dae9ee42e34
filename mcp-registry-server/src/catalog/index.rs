//! One index for each project, from the stems of merged names to what servers offer.
//!
//! A call reads only the stems in its name, and a list reads them all. A change drops only the
//! stems of the server that changed.

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use super::{
    names::{Names, Offer, stems_in},
    search::SearchIndex,
};
use crate::{
    Error,
    servers::{Server, Servers, stem_of},
    store::{Cache, Change},
};

/// With more stems than this to read, one query for the whole project is quicker.
const MAX_SINGLE_READS: usize = 32;
/// Callers make names up, so there is a limit to remembering which stems have no server.
const MAX_UNUSED_STEMS: usize = 4096;

pub(super) struct Index {
    servers: Arc<Servers>,
    projects: RwLock<HashMap<String, Arc<ProjectIndex>>>,
}

struct ProjectIndex {
    stems: RwLock<Stems>,
    unused: quick_cache::sync::Cache<String, ()>,
    /// Lists that come together share one reading.
    reading_all: tokio::sync::Mutex<()>,
    search: Arc<tokio::sync::RwLock<SearchIndex>>,
}

#[derive(Default)]
struct Stems {
    /// All servers of each stem that has been read.
    offers: HashMap<String, Vec<Arc<Offer>>>,
    /// Whether a stem that is not in `offers` has no server, unless it has changed.
    is_complete: bool,
    /// Rises with each change.
    generation: u64,
    /// The generation of each stem's last change, which makes an earlier read unfit to keep.
    changed_at: HashMap<String, u64>,
    overview: Option<Arc<Overview>>,
}

/// A whole project, ordered by name.
pub(super) struct Overview {
    pub offers: Vec<Arc<Offer>>,
    pub names: Names,
    /// The servers that have `userHeaders`.
    pub personal: Vec<Arc<Server>>,
}

impl Cache for Index {
    fn forget(&self, change: &Change) {
        match change {
            Change::Server { project_id, names, .. } => {
                let Some(project) = self.projects.read().get(project_id).cloned() else { return };
                let stems = &mut *project.stems.write();
                (stems.generation, stems.overview) = (stems.generation + 1, None);
                for stem in names.iter().map(|name| stem_of(name)) {
                    stems.offers.remove(&stem);
                    stems.changed_at.insert(stem, stems.generation);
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
            let unused = quick_cache::sync::Cache::new(MAX_UNUSED_STEMS);
            Arc::new(ProjectIndex {
                stems: RwLock::default(),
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
            let stems = project.stems.read();
            for stem in stems_in(name) {
                let is_unused = || {
                    !stems.changed_at.contains_key(stem)
                        && (stems.is_complete || project.unused.get(stem).is_some())
                };
                match stems.offers.get(stem) {
                    Some(known) => offers.extend_from_slice(known),
                    None if is_unused() => {}
                    None => unread.push(stem.to_owned()),
                }
            }
            stems.generation
        };
        if !unread.is_empty() {
            let servers = Box::pin(self.servers.with_stems(project_id, &unread)).await?;
            offers.extend(project.keep(generation, unread, servers));
        }
        sort_by_name(&mut offers);
        Ok(offers)
    }

    pub fn search_index(&self, project_id: &str) -> Arc<tokio::sync::RwLock<SearchIndex>> {
        self.project(project_id).search.clone()
    }

    pub async fn overview(&self, project_id: &str) -> Result<Arc<Overview>, Error> {
        let project = self.project(project_id);
        let overview = project.stems.read().overview.clone();
        match overview {
            Some(overview) => Ok(overview),
            None => Box::pin(self.read_overview(project_id, &project)).await,
        }
    }

    async fn read_overview(
        &self,
        project_id: &str,
        project: &ProjectIndex,
    ) -> Result<Arc<Overview>, Error> {
        let _turn = project.reading_all.lock().await;
        let (generation, is_complete, unread, mut offers) = {
            let stems = project.stems.read();
            if let Some(overview) = &stems.overview {
                return Ok(overview.clone());
            }
            let unread = stems.changed_at.keys().filter(|stem| !stems.offers.contains_key(*stem));
            let offers = Vec::from_iter(stems.offers.values().flatten().cloned());
            (stems.generation, stems.is_complete, Vec::from_iter(unread.cloned()), offers)
        };
        if !is_complete || unread.len() > MAX_SINGLE_READS {
            offers = project.keep(generation, unread, self.servers.all(project_id).await?);
        } else if !unread.is_empty() {
            let servers = self.servers.with_stems(project_id, &unread).await?;
            offers.extend(project.keep(generation, unread, servers));
        }
        sort_by_name(&mut offers);
        let servers = offers.iter().map(|offer| &offer.server);
        let personal = servers.filter(|it| !it.settings.user_headers.is_empty()).cloned().collect();
        let overview = Arc::new(Overview { names: Names::of_all(&offers), personal, offers });
        let mut stems = project.stems.write();
        stems.is_complete = true;
        stems.overview = (stems.generation == generation).then(|| overview.clone());
        Ok(overview)
    }
}

impl ProjectIndex {
    /// Takes in a read of `asked` that began at `generation`, and returns what its servers offer.
    fn keep(
        &self,
        generation: u64,
        asked: Vec<String>,
        servers: Vec<Arc<Server>>,
    ) -> Vec<Arc<Offer>> {
        let offers = Vec::from_iter(servers.iter().map(|it| Offer::new(it, it.shared_tools())));
        let mut found =
            HashMap::<_, _>::from_iter(asked.into_iter().map(|stem| (stem, Vec::new())));
        for offer in &offers {
            found.entry(stem_of(&offer.server.settings.name)).or_default().push(offer.clone());
        }
        let stems = &mut *self.stems.write();
        for (stem, offers) in found {
            match stems.changed_at.get(&stem) {
                Some(changed_at) if *changed_at > generation => {}
                None if offers.is_empty() => self.unused.insert(stem, ()),
                _ => drop(stems.offers.insert(stem, offers)),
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
