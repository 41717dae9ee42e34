//! Finds the tools that a caller may call. Each project has one index, made by its first search.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use mcp_core::{
    registry::{FoundTool, ToolQuery},
    search::{Document, Index, Query, ServerInfo, overview},
};
use tokio::sync::{RwLock, RwLockReadGuard};

use super::{
    Catalog,
    merged::is_allowed,
    names::{Entry, Offer},
    snapshot::ProjectSnapshot,
    uris::Uris,
};
use crate::{
    CallError,
    servers::{Caller, Server},
};

/// The stored tools of a project, as of one snapshot.
#[derive(Default)]
pub(super) struct SearchIndex {
    project: Option<Arc<ProjectSnapshot>>,
    tools: Index<Arc<Entry>>,
}

/// What a caller may call, in brief.
pub(crate) struct Inventory {
    tools: Vec<(String, Arc<Entry>)>,
    pub unavailable: Vec<(String, CallError)>,
}

impl Inventory {
    pub fn count(&self) -> usize {
        self.tools.len()
    }

    /// The size of the definitions on the merged route.
    pub fn bytes(&self) -> usize {
        self.tools.iter().map(|(name, entry)| entry.definition(name).as_str().len()).sum()
    }

    /// A line for each server, in at most `max_bytes`.
    pub fn overview(&self, max_bytes: usize) -> String {
        let mut servers = IndexMap::<_, (_, Vec<_>)>::new();
        for Entry { server, tool, .. } in self.tools.iter().map(|(_, entry)| &**entry) {
            servers
                .entry(&server.id)
                .or_insert_with(|| (info(server), Vec::new()))
                .1
                .push(tool.name());
        }
        overview(servers.into_values(), max_bytes)
    }
}

impl Catalog {
    pub async fn inventory(self: &Arc<Self>, caller: &Caller) -> Result<Inventory, CallError> {
        let usable = self.usable_after_discovery(caller, self.limits.connect_timeout).await?;
        Ok(Inventory { tools: self.merge(caller, &usable), unavailable: usable.unavailable })
    }

    /// The best matches among the tools that the merged route would list for this caller.
    pub async fn search(
        self: &Arc<Self>,
        caller: &Caller,
        ToolQuery { query, limit }: &ToolQuery,
    ) -> Result<Vec<FoundTool>, CallError> {
        let usable = self.usable_after_discovery(caller, self.limits.connect_timeout).await?;
        let (project, uris) = (&usable.project, Uris::new(&usable.project, caller));
        // A caller whose own sessions have other tools than the stored ones needs its own index.
        let own_names = self.own_names(caller, &usable);
        let index = match &own_names {
            Some(names) => Arc::new(RwLock::new(
                SearchIndex::of(names.entries.values().cloned().collect()).await,
            )),
            None => self.index.search_index(caller.who.project_id()),
        };
        let current = async || match own_names {
            Some(_) => index.read().await,
            None => SearchIndex::updated(&index, project).await,
        };
        let query = match &self.config.embedder {
            Some(embedder) => {
                let unembedded = current().await.tools.unembedded();
                embedder.query(query, unembedded).await
            }
            None => Query::new(query),
        };
        let names = own_names.as_ref().unwrap_or(&project.names);
        let is_visible =
            |entry: &Arc<Entry>| is_allowed(caller, entry) && entry.tool.is_for_models();
        let limit = limit.unwrap_or(ToolQuery::DEFAULT_LIMIT).clamp(1, ToolQuery::MAX_LIMIT);
        let index = current().await;
        let found = index.tools.search(&query, limit, is_visible).into_iter().filter_map(|entry| {
            let name = names.name_of(entry)?;
            Some(FoundTool {
                name: name.into(),
                server_id: entry.server.id.clone(),
                server_name: entry.server.settings.name.clone(),
                tool_name: entry.tool.name().into(),
                description: entry.tool.description().map(Into::into),
                definition: uris.qualify_in_tool(&entry.server, entry.definition(name)),
            })
        });
        Ok(found.collect())
    }
}

impl SearchIndex {
    async fn of(entries: Vec<Arc<Entry>>) -> Self {
        let mut index = Self::default();
        index.tools.set_server("", analyzed(entries).await);
        index
    }

    /// The index, once it has taken in the servers that differ in `project`.
    async fn updated<'a>(
        lock: &'a RwLock<Self>,
        project: &Arc<ProjectSnapshot>,
    ) -> RwLockReadGuard<'a, Self> {
        let index = lock.read().await;
        if index.project.as_ref().is_some_and(|it| Arc::ptr_eq(it, project)) {
            return index;
        }
        drop(index);
        let mut index = lock.write().await;
        let before = index.project.clone();
        let before: HashMap<_, _> = before
            .iter()
            .flat_map(|it| &it.offers)
            .map(|offer| (&offer.server.id, offer))
            .collect();
        let has_changed = |offer: &&Arc<Offer>| {
            before.get(&offer.server.id).is_none_or(|it| !Arc::ptr_eq(it, offer))
        };
        let changed = Vec::from_iter(project.offers.iter().filter(has_changed));
        // Nothing changes before this wait is over, so a search that is dropped leaves the index whole.
        let entries = changed.iter().flat_map(|offer| offer.entries.iter().cloned()).collect();
        let mut documents = analyzed(entries).await.into_iter();
        for offer in changed {
            index.tools.set_server(&offer.server.id, documents.by_ref().take(offer.entries.len()));
        }
        let present: HashSet<_> = project.servers().map(|server| &server.id).collect();
        before
            .keys()
            .filter(|id| !present.contains(*id))
            .for_each(|id| index.tools.remove_server(id));
        index.project = Some(project.clone());
        index.downgrade()
    }
}

/// Each tool with its document. Making thousands takes a while, so it is done off the runtime.
async fn analyzed(entries: Vec<Arc<Entry>>) -> Vec<(Arc<Entry>, Document)> {
    let analyze = |entry: Arc<Entry>| {
        let Entry { server, tool, document, .. } = &*entry;
        let make =
            || Document::new(info(server), tool.name(), tool.description(), tool.input_schema());
        let document = document.get_or_init(make).clone();
        (entry, document)
    };
    let work = tokio::task::spawn_blocking(move || entries.into_iter().map(analyze).collect());
    // It fails only while the runtime shuts down.
    work.await.unwrap_or_default()
}

fn info(server: &Server) -> ServerInfo<'_> {
    ServerInfo { name: &server.settings.name, description: server.settings.description.as_deref() }
}
