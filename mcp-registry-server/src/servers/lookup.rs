//! Finds servers in memory, and reads from the database only those that are not there yet.

use std::sync::Arc;

use mcp_core::registry::Role;
use parking_lot::RwLock;
use quick_cache::sync::Cache as Lru;

use super::{NO_SUCH_SERVER, Server, Servers, list::Page};
use crate::{
    Error,
    identity::Principal,
    store::{Cache, Change, ServerRow, is_id},
};

const MAX_SERVERS: usize = 10_000;
const MAX_PAGES: usize = 256;

pub(super) struct ServerCache {
    /// Rises with each change. What was read under an earlier value may be stale, and is not cached.
    pub generation: RwLock<u64>,
    /// Callers who miss share one read, and a removal discards a read that is under way.
    by_id: Lru<String, Arc<Server>>,
    /// By a project's id and a name. An entry may be outdated, so it is checked against the server.
    ids: Lru<String, String>,
    /// By generation, project, number and size.
    pub pages: Lru<(u64, String, u64, u64), Arc<Page>>,
}

impl Default for ServerCache {
    fn default() -> Self {
        Self {
            generation: RwLock::new(0),
            by_id: Lru::new(MAX_SERVERS),
            ids: Lru::new(MAX_SERVERS),
            pages: Lru::new(MAX_PAGES),
        }
    }
}

impl Cache for ServerCache {
    fn forget(&self, change: &Change) {
        let mut generation = self.generation.write();
        match change {
            Change::Key { .. }
            | Change::Revoked { .. }
            | Change::Groups { .. }
            | Change::Disconnected { .. } => return,
            Change::Server { id, .. } => drop(self.by_id.remove(id)),
            Change::Project { .. } => {}
            Change::ProjectDeleted { id } => {
                self.by_id.retain(|_, server| server.project_id != *id)
            }
            Change::Everything => self.by_id.clear(),
        }
        *generation += 1;
        self.pages.clear();
    }
}

impl Servers {
    /// A server as the database holds it now.
    pub async fn get(&self, who: &Principal, id: &str) -> Result<Server, Error> {
        who.require(Role::Editor)?;
        self.read(who.project_id(), id).await?.ok_or(NO_SUCH_SERVER)
    }

    pub async fn read(&self, project_id: &str, id: &str) -> Result<Option<Server>, Error> {
        let row = self.store.server(id).await?.filter(|row| row.project_id == project_id);
        Ok(row.map(|row| self.server_from(row)))
    }

    /// Every server of a project as the database holds it now, ordered by name.
    pub async fn read_all(&self, project_id: &str) -> Result<Vec<Server>, Error> {
        let rows = self.store.servers(project_id).await?;
        Ok(rows.into_iter().map(|row| self.server_from(row)).collect())
    }

    /// The server with this id or else this name, from memory, if it is granted.
    pub async fn granted(&self, who: &Principal, id_or_name: &str) -> Result<Arc<Server>, Error> {
        let server = self.find(who.project_id(), id_or_name).await?;
        server.filter(|server| who.grant(&server.id).is_some()).ok_or(NO_SUCH_SERVER)
    }

    /// The server with this id or else this name, from memory.
    pub async fn find(
        &self,
        project_id: &str,
        id_or_name: &str,
    ) -> Result<Option<Arc<Server>>, Error> {
        // A server that is named like another's id must not take that one's calls.
        if is_id(id_or_name)
            && let Some(server) = self.with_id(project_id, id_or_name).await?
        {
            return Ok(Some(server));
        }
        let key = [project_id, id_or_name].concat();
        let cached = self.cache.ids.get(&key).and_then(|id| self.cache.by_id.get(&id));
        if let Some(server) = cached.filter(|server| server.settings.name == id_or_name) {
            return Ok(Some(server));
        }
        let id =
            self.store.unless_database_down(self.store.server_id(project_id, id_or_name)).await?;
        let Some(id) = id else { return Ok(None) };
        self.cache.ids.insert(key, id.clone());
        self.with_id(project_id, &id).await
    }

    pub async fn with_id(&self, project_id: &str, id: &str) -> Result<Option<Arc<Server>>, Error> {
        let server = match self.cache.by_id.get(id) {
            Some(server) => Some(server),
            None => self.store.unless_database_down(self.read_into_cache(id)).await?,
        };
        Ok(server.filter(|server| server.project_id == project_id))
    }

    async fn read_into_cache(&self, id: &str) -> Result<Option<Arc<Server>>, Error> {
        let place = match self.cache.by_id.get_value_or_guard_async(id).await {
            Ok(server) => return Ok(Some(server)),
            Err(place) => place,
        };
        let server = self.store.server(id).await?.map(|row| Arc::new(self.server_from(row)));
        Ok(server.inspect(|server| drop(place.insert(server.clone()))))
    }

    /// Those whose merged names begin with one of `prefixes`.
    pub async fn with_prefixes(
        &self,
        project_id: &str,
        prefixes: &[String],
    ) -> Result<Vec<Arc<Server>>, Error> {
        let mut servers = Vec::new();
        for id in self
            .store
            .unless_database_down(self.store.server_ids_with_prefixes(project_id, prefixes))
            .await?
        {
            servers.extend(self.with_id(project_id, &id).await?);
        }
        Ok(servers)
    }

    /// The server with this id, if it is in memory.
    pub fn peek(&self, id: &str) -> Option<Arc<Server>> {
        self.cache.by_id.peek(id)
    }

    /// The next servers of all projects by id, without their tools.
    pub async fn after(&self, id: &str, limit: i64) -> Result<Vec<Server>, Error> {
        let rows = self.store.unless_database_down(self.store.servers_after(id, limit)).await?;
        Ok(rows.into_iter().map(|row| self.server_from(row)).collect())
    }

    /// Every server of a project, in one query.
    pub async fn all(&self, project_id: &str) -> Result<Vec<Arc<Server>>, Error> {
        let (cache, read_at) = (&self.cache, *self.cache.generation.read());
        let rows = self.store.unless_database_down(self.store.servers(project_id)).await?;
        let server = |row: ServerRow| {
            cache.by_id.get(&row.id).unwrap_or_else(|| Arc::new(self.server_from(row)))
        };
        let servers = Vec::from_iter(rows.into_iter().map(server));
        let generation = cache.generation.read();
        if *generation == read_at {
            servers.iter().for_each(|server| cache.by_id.insert(server.id.clone(), server.clone()));
        }
        Ok(servers)
    }
}
