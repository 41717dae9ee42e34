//! Finds servers in memory, and reads from the database only those that are not there yet.

use std::sync::Arc;

use super::{Principal, Registry, Server, servers::NO_SUCH_SERVER};
use crate::Error;

/// With more servers than this to read, one query for the whole project is quicker.
const MAX_SINGLE_READS: usize = 32;

impl Registry {
    /// The server with this id or else this name, from memory, if the key is granted it. For any role,
    /// so its settings are for connecting and never for showing.
    pub async fn usable_server(
        &self,
        who: &Principal,
        id_or_name: &str,
    ) -> Result<Arc<Server>, Error> {
        let server = self.held_server(who.project_id(), id_or_name).await?;
        server.filter(|server| who.grant(&server.id).is_some()).ok_or(NO_SUCH_SERVER)
    }

    /// Every server of a project, ordered by name, from memory. Apply [`Principal::grant`] to each.
    ///
    /// The slice stays the same allocation until one of them changes, and so does each server
    /// until it changes, so what is derived from them can be kept by pointer.
    pub async fn project_servers(&self, who: &Principal) -> Result<Arc<[Arc<Server>]>, Error> {
        let (cache, project_id) = (&self.0.cache, who.project_id());
        if let Some(all) = cache.in_project(project_id, |project| project.all.clone()) {
            return Ok(all);
        }
        let generation = cache.generation();
        let all = Box::pin(self.read_project_servers(project_id)).await?;
        cache.keep_in_project(project_id, generation, |project| project.add_all(&all));
        Ok(all)
    }

    async fn read_project_servers(&self, project_id: &str) -> Result<Arc<[Arc<Server>]>, Error> {
        let store = &self.0.store;
        let held = |id: &str| self.0.cache.in_project(project_id, |p| p.by_id.get(id).cloned());
        let ids = store.server_ids(project_id).await?;
        if ids.iter().filter(|id| held(id).is_none()).count() > MAX_SINGLE_READS {
            let servers = store.servers(project_id).await?.into_iter();
            return Ok(servers
                .map(|server| held(&server.id).unwrap_or_else(|| server.into()))
                .collect());
        }
        let mut all = Vec::with_capacity(ids.len());
        for id in &ids {
            all.extend(self.held_server(project_id, id).await?);
        }
        Ok(all.into())
    }

    pub(crate) async fn held_server(
        &self,
        project_id: &str,
        id_or_name: &str,
    ) -> Result<Option<Arc<Server>>, Error> {
        let cache = &self.0.cache;
        let held = cache.in_project(project_id, |project| {
            // A server that is named like another's id must not take that one's calls.
            let by_name =
                || project.by_name.get(id_or_name).filter(|_| !crate::store::is_id(id_or_name));
            project.by_id.get(id_or_name).or_else(by_name).cloned()
        });
        if held.is_some() {
            return Ok(held);
        }
        let generation = cache.generation();
        let server = Box::pin(self.read_server(project_id, id_or_name)).await?.map(Arc::new);
        if let Some(server) = &server {
            cache.keep_in_project(project_id, generation, |project| project.add_server(server));
        }
        Ok(server)
    }

    pub(super) async fn read_server(
        &self,
        project_id: &str,
        id_or_name: &str,
    ) -> Result<Option<Server>, Error> {
        match self.0.store.server(project_id, id_or_name).await? {
            None => self.0.store.server_named(project_id, id_or_name).await,
            found => Ok(found),
        }
    }
}
