//! A whole project at one moment, with the tables that spare a call from reading every server.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;

use super::names::{Entry, Names, Offer, prefixes_in};
use crate::{
    identity::Principal,
    servers::{Server, merged_prefix},
};

/// Each table is made when it is first needed, and lasts until a server changes.
pub(super) struct ProjectSnapshot {
    /// Ordered by name.
    pub offers: Vec<Arc<Offer>>,
    pub names: Names,
    by_prefix: OnceLock<BTreeMap<String, Vec<Arc<Offer>>>>,
    by_user_header: OnceLock<HashMap<String, ServerSet>>,
    app_tools: OnceLock<HashMap<String, Vec<Arc<Entry>>>>,
    pub resource_owners: OnceLock<super::uris::ResourceOwners>,
}

impl ProjectSnapshot {
    pub fn new(offers: Vec<Arc<Offer>>) -> Self {
        let (by_prefix, by_user_header, app_tools, resource_owners) = Default::default();
        let names = Names::of_all(&offers);
        Self { offers, names, by_prefix, by_user_header, app_tools, resource_owners }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.offers.iter().map(|offer| &offer.server)
    }

    /// The servers that could have a merged name with this beginning.
    pub fn offers_for_names_beginning<'a>(
        &'a self,
        beginning: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Offer>> {
        let by_prefix = self.by_prefix.get_or_init(|| {
            let mut table = BTreeMap::<_, Vec<_>>::new();
            for offer in &self.offers {
                table
                    .entry(merged_prefix(&offer.server.settings.name))
                    .or_default()
                    .push(offer.clone());
            }
            table
        });
        let later = by_prefix.range::<str, _>((Bound::Excluded(beginning), Bound::Unbounded));
        let longer =
            later.map_while(move |(prefix, it)| prefix.starts_with(beginning).then_some(it));
        prefixes_in(beginning).filter_map(|prefix| by_prefix.get(prefix)).chain(longer).flatten()
    }

    /// The servers that have this header among their `userHeaders`.
    pub fn servers_taking(&self, header: &str) -> Option<&ServerSet> {
        let by_user_header = self.by_user_header.get_or_init(|| {
            let mut table = HashMap::<_, ServerSet>::new();
            for server in self.servers() {
                for header in &server.settings.user_headers {
                    table.entry(header.to_ascii_lowercase()).or_default().insert(server);
                }
            }
            table
        });
        by_user_header.get(&header.to_ascii_lowercase())
    }

    /// The tools that have this name at their own server, among the servers with an MCP App.
    pub fn app_tools_named(&self, name: &str) -> &[Arc<Entry>] {
        let app_tools = self.app_tools.get_or_init(|| {
            let shows_page = |it: &Arc<Entry>| it.tool.definition().as_str().contains("ui://");
            let with_apps = self.offers.iter().filter(|offer| offer.entries.iter().any(shows_page));
            let mut table = HashMap::<_, Vec<_>>::new();
            for entry in with_apps.flat_map(|offer| &offer.entries) {
                table.entry(entry.tool.name().to_owned()).or_default().push(entry.clone());
            }
            table
        });
        app_tools.get(name).map_or(&[], Vec::as_slice)
    }
}

/// Some servers of a project, by id.
#[derive(Default)]
pub(super) struct ServerSet(IndexMap<String, Arc<Server>>);

impl ServerSet {
    pub fn insert(&mut self, server: &Arc<Server>) {
        self.0.insert(server.id.clone(), server.clone());
    }

    pub fn get(&self, id: &str) -> Option<&Arc<Server>> {
        self.0.get(id)
    }

    /// Those that `who` may use. Someone with few grants pays for no other server.
    pub fn usable_by<'a>(&'a self, who: &'a Principal) -> impl Iterator<Item = &'a Arc<Server>> {
        let few = who.chosen_servers().filter(|ids| ids.len() < self.0.len());
        let all = few.is_none().then(|| self.0.values());
        let servers = few.into_iter().flatten().filter_map(|id| self.get(id));
        servers.chain(all.into_iter().flatten()).filter(|server| server.is_usable_by(who))
    }
}
