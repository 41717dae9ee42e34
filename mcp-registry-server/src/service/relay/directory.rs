//! The merged names of a project's tools, and the table that leads back from them.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;
use mcp_core::{Json, Tool, names};
use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use crate::{Change, Error, Principal, Registry, Server};

/// How much of a long name is left before its hash.
pub(super) const STEM_CHARS: usize = 55;

/// A tool under its merged name.
pub(super) struct Entry {
    pub server: Arc<Server>,
    pub tool: Tool,
    renamed: OnceLock<Json>,
}

impl Entry {
    /// The whole definition, with `name` in place of the server's own.
    pub fn definition(&self, name: &str) -> Json {
        let rename = || {
            let mut definition = self.tool.definition().to_object().unwrap_or_default();
            definition.insert("name".into(), Json::of(name));
            Json::of(&definition)
        };
        self.renamed.get_or_init(rename).clone()
    }
}

/// Tools by merged name. No name ever leads to another tool than the one that it was listed for.
#[derive(Default)]
pub(super) struct Names {
    pub entries: IndexMap<String, Entry>,
    /// The names that several tools would have had, and those that they have instead.
    pub clashes: HashMap<String, Vec<String>>,
}

impl Names {
    /// Tools that would share a name each get a hash added, whatever their order.
    pub fn of<'a>(tools: impl IntoIterator<Item = (&'a Arc<Server>, &'a Tool)>) -> Self {
        let mut claims = IndexMap::<_, Vec<_>>::new();
        for (server, tool) in tools {
            claims.entry(plain_name(server, tool)).or_default().push((server, tool));
        }
        let mut names = Self::default();
        for (plain, claimants) in &claims {
            for &(server, tool) in claimants {
                let mut name = plain.clone();
                if claimants.len() > 1 {
                    let seed = Json::of(&[&server.settings.name, tool.name()]);
                    let [a, b, c, d, ..] = Sha256::digest(seed.as_str()).0;
                    name = format!("{plain:.STEM_CHARS$}_{:08x}", u32::from_be_bytes([a, b, c, d]));
                    names.clashes.entry(plain.clone()).or_default().push(name.clone());
                }
                // A tool that is named after another's hashed name loses to that one.
                let entry =
                    Entry { server: server.clone(), tool: tool.clone(), renamed: OnceLock::new() };
                if claimants.len() > 1 || !names.entries.contains_key(&name) {
                    names.entries.insert(name, entry);
                }
            }
        }
        names
    }
}

pub(super) fn plain_name(server: &Server, tool: &Tool) -> String {
    names::portable(&format!("{}_{}", names::prefix_from(&server.settings.name), tool.name()))
}

impl Server {
    /// How the merged names of its tools begin.
    pub(crate) fn stem(&self) -> String {
        let prefix = names::prefix_from(&self.settings.name) + "_";
        format!("{prefix:.STEM_CHARS$}")
    }
}

/// A project's servers, or some of them, and the stored tools of theirs that the gateway serves.
pub(super) struct Directory {
    pub servers: Arc<[Arc<Server>]>,
    pub names: Names,
    /// How the merged names of each of `servers` begin.
    stems: Vec<String>,
    /// The servers that have `userHeaders`.
    pub personal: Vec<Arc<Server>>,
}

impl Directory {
    pub fn new(servers: Arc<[Arc<Server>]>) -> Self {
        let tools = servers.iter().flat_map(|it| it.shared_tools().map(move |tool| (it, tool)));
        let is_personal =
            |it: &&Arc<Server>| !it.settings.user_headers.is_empty() && !it.settings.disabled;
        Self {
            names: Names::of(tools),
            stems: servers.iter().map(|server| server.stem()).collect(),
            personal: servers.iter().filter(is_personal).cloned().collect(),
            servers,
        }
    }

    /// The servers that could have a tool of this merged name, or one that clashes with it.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = &Arc<Server>> {
        let stems = self.servers.iter().zip(&self.stems);
        stems.filter(move |(_, stem)| name.starts_with(*stem)).map(|(server, _)| server)
    }
}

/// By project.
#[derive(Default)]
pub(super) struct Directories(RwLock<HashMap<String, Arc<Directory>>>);

impl Directories {
    /// Only frees memory: an outdated directory is never used.
    pub fn forget(&self, change: &Change) {
        if let Change::Project { id } = change {
            self.0.write().remove(id);
        }
    }
}

impl Registry {
    pub(super) async fn directory(&self, who: &Principal) -> Result<Arc<Directory>, Error> {
        let (servers, held) = (self.project_servers(who).await?, &self.relay().directories.0);
        let current = held.read().get(who.project_id()).cloned();
        if let Some(directory) = current.filter(|it| Arc::ptr_eq(&it.servers, &servers)) {
            return Ok(directory);
        }
        let directory = Arc::new(Directory::new(servers));
        held.write().insert(who.project_id().to_owned(), directory.clone());
        Ok(directory)
    }
}
