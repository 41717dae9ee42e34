//! A server's tools as the model sees them, and what is kept of that from run to run.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_core::{Tool, ToolFilter, names};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    credentials::Credentials,
    settings::{Prefix, Settings},
};
use crate::{Abilities, ConfigError, ToolDefinition, Warning};

const MAX_CACHED_USERS: usize = 1024;

/// What a server said of itself.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Listing {
    pub tools: Vec<Tool>,
    pub skipped: Vec<String>,
    pub instructions: Option<String>,
}

/// A listing after filtering, prefixing and adapting.
#[derive(Default)]
pub(super) struct Offer {
    pub listing: Arc<Listing>,
    filter: ToolFilter,
    abilities: Abilities,
    pub definitions: Vec<ToolDefinition>,
    /// By the name that the model sees, which is never taken apart.
    pub routes: HashMap<String, (ToolDefinition, Tool)>,
    pub warnings: Vec<Warning>,
}

impl Offer {
    fn new(
        settings: &Settings,
        listing: Arc<Listing>,
        filter: &ToolFilter,
        abilities: Abilities,
    ) -> Result<Self, ConfigError> {
        let id = settings.name();
        let prefix = match &settings.prefix {
            None => String::new(),
            Some(Prefix::Text(text)) => format!("{text}_"),
            Some(Prefix::FromId) => format!("{}_", names::prefix_from(&id)),
        };
        let mut offer = Self { filter: filter.clone(), abilities, ..Self::default() };
        let mut unmatched = filter.allowed.clone().unwrap_or_default();
        for tool in listing.tools.iter().filter(|tool| filter.admits(tool.name())) {
            unmatched.remove(tool.name());
            if !is_for_models(tool) {
                continue;
            }
            let name = format!("{prefix}{}", tool.name());
            let definition =
                ToolDefinition::new(&name, tool.description(), tool.input_schema(), abilities);
            let route = (definition.clone(), tool.clone());
            if let Some((_, other)) = offer.routes.insert(definition.name().into(), route) {
                let owner = |tool: &Tool| format!("capability `{id}` (as {:?})", tool.name());
                let (first, second) = (owner(&other), owner(tool));
                return Err(ConfigError::ToolClash {
                    tool: definition.name().into(),
                    first,
                    second,
                });
            }
            offer.definitions.push(definition);
        }
        for reason in listing.skipped.iter().cloned() {
            offer.warnings.push(Warning::UnusableTool { id: id.clone(), reason });
        }
        for tool in unmatched {
            offer.warnings.push(Warning::UnknownAllowedTool { id: id.clone(), tool });
        }
        Ok(Self { listing, ..offer })
    }
}

/// MCP Apps has tools that are only for a server's own user interface.
fn is_for_models(tool: &Tool) -> bool {
    let visibility = || {
        let meta = tool.definition().to_object()?.swap_remove("_meta")?;
        let mut meta: serde_json::Value = meta.parse().ok()?;
        serde_json::from_value::<Vec<String>>(meta.pointer_mut("/ui/visibility")?.take()).ok()
    };
    !tool.definition().as_str().contains("\"visibility\"")
        || visibility().is_none_or(|viewers| viewers.iter().any(|viewer| viewer == "model"))
}

type CredentialsDigest = [u8; 32];

/// What one capability remembers between runs.
#[derive(Default)]
pub(super) struct Offers {
    /// Saves adapting and serializing the same tools again. It is reused only for an equal
    /// listing, so it shows no user a tool that the server did not list for them.
    latest: Mutex<Option<Arc<Offer>>>,
    listings: Mutex<HashMap<CredentialsDigest, (Instant, Arc<Listing>)>>,
}

impl Offers {
    pub fn offer(
        &self,
        settings: &Settings,
        listing: Arc<Listing>,
        filter: &ToolFilter,
        abilities: Abilities,
    ) -> Result<Arc<Offer>, ConfigError> {
        let latest = self.latest.lock().clone();
        let is_same = |offer: &Arc<Offer>| {
            (offer.abilities, &offer.filter) == (abilities, filter)
                && (Arc::ptr_eq(&offer.listing, &listing) || offer.listing == listing)
        };
        if let Some(offer) = latest.filter(is_same) {
            return Ok(offer);
        }
        let offer = Arc::new(Offer::new(settings, listing, filter, abilities)?);
        *self.latest.lock() = Some(offer.clone());
        Ok(offer)
    }

    pub fn cached(&self, credentials: &Credentials, max_age: Duration) -> Option<Arc<Listing>> {
        let (stored, listing) = self.listings.lock().get(&digest(credentials))?.clone();
        (stored.elapsed() < max_age).then_some(listing)
    }

    pub fn store(&self, credentials: &Credentials, listing: Arc<Listing>) {
        let mut listings = self.listings.lock();
        if listings.len() >= MAX_CACHED_USERS {
            let oldest =
                listings.iter().min_by_key(|(_, (stored, _))| *stored).map(|(key, _)| *key);
            oldest.map(|key| listings.remove(&key));
        }
        listings.insert(digest(credentials), (Instant::now(), listing));
    }
}

fn digest(credentials: &Credentials) -> CredentialsDigest {
    let mut hasher = Sha256::new();
    hasher.update(credentials.token.as_ref().map_or("", |token| token.expose()));
    for (name, value) in credentials.headers.iter() {
        ["\n", name, ":", value.expose()].iter().for_each(|part| hasher.update(part));
    }
    hasher.finalize().0
}
