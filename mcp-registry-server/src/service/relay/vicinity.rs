//! The few servers that one merged name could lead to, so that a call reads no others.

use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use super::directory::{Directory, STEM_CHARS};
use crate::{Error, Principal, Registry, service::cache::Generation};

/// Callers make names up, so this many are kept before all are dropped.
const MAX_KEPT: usize = 10_000;

/// What has been found since anything last changed.
#[derive(Default)]
pub(super) struct Vicinities(RwLock<Found>);

#[derive(Default)]
struct Found {
    generation: Generation,
    /// By a project's id and then the longest stem of a name.
    by_stem: HashMap<String, Arc<Directory>>,
    /// The same ones by their servers' ids, since many stems lead to one server.
    by_servers: HashMap<Vec<String>, Arc<Directory>>,
}

/// Every beginning of a merged name that could be a server's stem, longest first.
fn stems_of(name: &str) -> impl Iterator<Item = &str> {
    let length = name.bytes().take(STEM_CHARS).take_while(u8::is_ascii_graphic).count();
    let beginnings = (1..=length).rev().map(|end| &name[..end]);
    beginnings.filter(|stem| stem.ends_with('_') || stem.len() == STEM_CHARS)
}

impl Registry {
    /// A directory that says the same of `name` as that of the whole project.
    pub(super) async fn vicinity(
        &self,
        who: &Principal,
        name: &str,
    ) -> Result<Arc<Directory>, Error> {
        let key = [who.project_id(), stems_of(name).next().unwrap_or_default()].concat();
        let generation = self.0.cache.generation();
        {
            let found = self.relay().vicinities.0.read();
            if let Some(it) = found.by_stem.get(&key).filter(|_| found.generation == generation) {
                return Ok(it.clone());
            }
        }
        Box::pin(self.find_vicinity(who, name, key, generation)).await
    }

    async fn find_vicinity(
        &self,
        who: &Principal,
        name: &str,
        key: String,
        generation: Generation,
    ) -> Result<Arc<Directory>, Error> {
        let stems = Vec::from_iter(stems_of(name));
        let ids = self.0.store.server_ids_with_stems(who.project_id(), &stems).await?;
        let mut servers = Vec::new();
        for id in &ids {
            servers.extend(self.held_server(who.project_id(), id).await?);
        }
        // Ids are random, and an error that lists these should read the same each time.
        servers.sort_by(|a, b| a.settings.name.cmp(&b.settings.name));
        let make = || Arc::new(Directory::new(servers.into()));
        let mut found = self.relay().vicinities.0.write();
        if self.0.cache.generation() != generation {
            return Ok(make());
        }
        if found.generation != generation || found.by_stem.len() >= MAX_KEPT {
            *found = Found { generation, ..Found::default() };
        }
        let directory = found.by_servers.entry(ids).or_insert_with(make).clone();
        found.by_stem.insert(key, directory.clone());
        Ok(directory)
    }
}
