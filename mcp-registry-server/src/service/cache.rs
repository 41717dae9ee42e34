//! What a replica holds in memory, so that a call needs no query. It fills on demand.

use std::{collections::HashMap, sync::Arc};

use mcp_core::registry::McpServerList;
use parking_lot::{RwLock, RwLockReadGuard};

use super::{Change, Server, principal::Key};

const MAX_SERVERS: usize = 10_000;
const MAX_PAGES: usize = 32;

#[derive(Default)]
pub(super) struct Cache(RwLock<Held>);

/// Taken before a read of the database. A change since then makes what was read unfit to keep.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Generation(u64);

#[derive(Default)]
pub(super) struct Held {
    generation: Generation,
    /// By the hash of the key's value.
    pub keys: HashMap<[u8; 32], Arc<Key>>,
    /// A project that is here exists.
    pub projects: HashMap<String, HeldProject>,
}

#[derive(Default)]
pub(super) struct HeldProject {
    pub by_id: HashMap<String, Arc<Server>>,
    pub by_name: HashMap<String, Arc<Server>>,
    pub all: Option<Arc<[Arc<Server>]>>,
    /// By number and size.
    pub pages: HashMap<(u64, u64), Arc<McpServerList>>,
}

impl Cache {
    pub(super) fn read(&self) -> RwLockReadGuard<'_, Held> {
        self.0.read()
    }

    pub(super) fn in_project<T>(
        &self,
        id: &str,
        find: impl FnOnce(&HeldProject) -> Option<T>,
    ) -> Option<T> {
        self.read().projects.get(id).and_then(find)
    }

    pub(super) fn generation(&self) -> Generation {
        self.read().generation
    }

    pub(super) fn keep(&self, read_at: Generation, add: impl FnOnce(&mut Held)) {
        let mut held = self.0.write();
        if held.generation == read_at {
            add(&mut held);
        }
    }

    pub(super) fn keep_in_project(
        &self,
        id: &str,
        read_at: Generation,
        add: impl FnOnce(&mut HeldProject),
    ) {
        self.keep(read_at, |held| held.projects.get_mut(id).map_or((), add));
    }

    pub(super) fn forget(&self, change: &Change) {
        let held = &mut *self.0.write();
        held.generation.0 += 1;
        match change {
            Change::Server { project_id, id } => {
                if let Some(project) = held.projects.get_mut(project_id) {
                    project.forget_server(id);
                }
            }
            Change::Key { id } => held.keys.retain(|_, key| key.id != *id),
            Change::Project { id } => {
                held.projects.remove(id);
                held.keys.retain(|_, key| key.project_id != *id);
            }
            Change::ClientSession { .. } => {}
            Change::Everything => {
                held.projects.clear();
                held.keys.clear();
            }
        }
    }
}

impl HeldProject {
    pub(super) fn add_server(&mut self, server: &Arc<Server>) {
        if self.by_id.len() >= MAX_SERVERS && self.all.is_none() {
            self.by_id.clear();
            self.by_name.clear();
        }
        // A change that we have yet to hear of may have renamed it.
        if let Some(old) = self.by_id.insert(server.id.clone(), server.clone()) {
            self.by_name.remove(&old.settings.name);
        }
        self.by_name.insert(server.settings.name.clone(), server.clone());
    }

    pub(super) fn add_all(&mut self, servers: &Arc<[Arc<Server>]>) {
        self.all = Some(servers.clone());
        servers.iter().for_each(|server| self.add_server(server));
    }

    pub(super) fn add_page(&mut self, list: &Arc<McpServerList>) {
        if self.pages.len() >= MAX_PAGES {
            self.pages.clear();
        }
        self.pages.insert((list.page, list.page_size), list.clone());
    }

    fn forget_server(&mut self, id: &str) {
        if let Some(server) = self.by_id.remove(id) {
            self.by_name.remove(&server.settings.name);
        }
        self.all = None;
        self.pages.clear();
    }
}
