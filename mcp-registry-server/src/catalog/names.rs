//! The one rule that gives tools their merged names.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;
use mcp_core::{Json, Tool, names, search::Document};
use sha2::{Digest, Sha256};

use crate::servers::{PREFIX_CHARS, Server, merged_prefix};

/// The `_` and the hash that tell clashing tools apart.
const HASH_CHARS: usize = 9;
pub(crate) const SIGN_IN_TOOL: &str = "sign_in_required";

/// A tool that the merged route serves.
pub(super) struct Entry {
    pub server: Arc<Server>,
    pub tool: Tool,
    /// Its merged name, unless another tool would have the same.
    plain_name: String,
    under_plain_name: OnceLock<Json>,
    /// Made by the first search.
    pub document: OnceLock<Document>,
}

impl Entry {
    /// The whole definition, with `name` in place of the server's own.
    pub fn definition(&self, name: &str) -> Json {
        let renamed = || {
            let mut definition = self.tool.definition().to_object().unwrap_or_default();
            definition.insert("name".into(), Json::of(name));
            Json::of(&definition)
        };
        if name == self.plain_name {
            self.under_plain_name.get_or_init(renamed).clone()
        } else {
            renamed()
        }
    }

    fn hashed_name(&self) -> String {
        let seed = Json::of(&[&self.server.settings.name, self.tool.name()]);
        let hash = hex::encode(&Sha256::digest(seed.as_str())[..4]);
        format!("{}_{hash}", truncated(&self.plain_name))
    }
}

/// What one server adds to the merged route.
pub(super) struct Offer {
    pub server: Arc<Server>,
    pub entries: Vec<Arc<Entry>>,
    /// By as much of the plain name as a hashed name keeps.
    by_truncated_name: HashMap<String, Vec<Arc<Entry>>>,
}

impl Offer {
    pub fn new<'a>(server: &Arc<Server>, tools: impl IntoIterator<Item = &'a Tool>) -> Arc<Self> {
        let entry = |tool: &Tool| {
            let (plain_name, server) = (plain_name(server, tool), server.clone());
            Arc::new(Entry {
                server,
                tool: tool.clone(),
                plain_name,
                under_plain_name: OnceLock::new(),
                document: OnceLock::new(),
            })
        };
        // A disabled server takes no names, so that its tools clash with no other's.
        let tools = tools.into_iter().filter(|_| !server.settings.disabled);
        let entries = Vec::from_iter(tools.map(entry));
        let mut by_truncated_name = HashMap::<_, Vec<_>>::new();
        for entry in &entries {
            by_truncated_name
                .entry(truncated(&entry.plain_name).to_owned())
                .or_default()
                .push(entry.clone());
        }
        Arc::new(Self { server: server.clone(), entries, by_truncated_name })
    }

    /// The entries that could have this merged name, or keep another from having it.
    fn contenders(&self, name: &str) -> impl Iterator<Item = &Arc<Entry>> {
        let as_plain = truncated(name);
        let as_hashed = name.len().checked_sub(HASH_CHARS).and_then(|end| name.get(..end));
        let keys = [Some(as_plain), as_hashed.filter(|it| *it != as_plain)];
        keys.map(|key| self.by_truncated_name.get(key?)).into_iter().flatten().flatten()
    }
}

/// Tools by merged name. No name ever leads to another tool than the one that it was listed for.
#[derive(Default)]
pub(super) struct Names {
    pub entries: IndexMap<String, Arc<Entry>>,
    /// The names that several tools would have had, and those that they have instead.
    pub clashes: HashMap<String, Vec<String>>,
}

impl Names {
    pub fn of_all(offers: &[Arc<Offer>]) -> Self {
        Self::of(offers.iter().flat_map(|offer| &offer.entries))
    }

    /// Says the same of `name` as [`Self::of_all`], without looking at other tools.
    pub fn for_name(name: &str, offers: &[Arc<Offer>]) -> Self {
        Self::of(offers.iter().flat_map(|offer| offer.contenders(name)))
    }

    /// All names that begin with `beginning`, if it is no longer than a prefix can be.
    pub fn beginning_with(beginning: &str, offers: &[Arc<Offer>]) -> Self {
        let entries = offers.iter().flat_map(|offer| &offer.entries);
        Self::of(entries.filter(|entry| entry.plain_name.starts_with(beginning)))
    }

    /// The merged name of one of these tools.
    pub fn name_of(&self, entry: &Arc<Entry>) -> Option<&str> {
        let leads_to_it =
            |name: &str| self.entries.get_key_value(name).filter(|it| Arc::ptr_eq(it.1, entry));
        Some(leads_to_it(&entry.plain_name).or_else(|| leads_to_it(&entry.hashed_name()))?.0)
    }

    /// Tools that would share a name each get a hash added, whatever their order.
    fn of<'a>(entries: impl Iterator<Item = &'a Arc<Entry>>) -> Self {
        let mut claims = IndexMap::<_, Vec<_>>::new();
        for entry in entries {
            claims.entry(&entry.plain_name).or_default().push(entry);
        }
        let mut names = Self::default();
        for (plain_name, claimants) in claims {
            if let [entry] = claimants[..] {
                // A tool that is named after another's hashed name loses to that one.
                names.entries.entry(plain_name.clone()).or_insert_with(|| entry.clone());
                continue;
            }
            for entry in claimants {
                let name = entry.hashed_name();
                names.clashes.entry(plain_name.clone()).or_default().push(name.clone());
                names.entries.insert(name, entry.clone());
            }
        }
        names
    }
}

pub(super) fn plain_name(server: &Server, tool: &Tool) -> String {
    names::portable(&format!("{}_{}", names::prefix_from(&server.settings.name), tool.name()))
}

/// The merged name of the tool that stands in for those of a server that awaits a sign-in.
pub(crate) fn sign_in_tool_name(server_name: &str) -> String {
    format!(
        "{:.length$}",
        merged_prefix(server_name) + SIGN_IN_TOOL,
        length = PREFIX_CHARS + HASH_CHARS
    )
}

/// Every beginning of a merged name that could be a server's prefix.
pub(super) fn prefixes_in(name: &str) -> impl Iterator<Item = &str> {
    let length = name.bytes().take(PREFIX_CHARS).take_while(u8::is_ascii_graphic).count();
    let beginnings = (1..=length).map(|end| &name[..end]);
    beginnings.filter(|prefix| prefix.ends_with('_') || prefix.len() == PREFIX_CHARS)
}

fn truncated(name: &str) -> &str {
    &name[..name.floor_char_boundary(PREFIX_CHARS)]
}
