//! A server's tools as it lists them, and as the model sees them.

use std::sync::Arc;

use indexmap::IndexMap;
use mcp_core::{Tool, ToolFilter};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::ToolDefinition;
use crate::{Abilities, ConfigError, Warning};

/// What a server says of itself: its tools and its instructions.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub(crate) tools: Vec<Tool>,
    /// Why each of the other entries cannot be used.
    skipped: Vec<String>,
    pub(crate) instructions: Option<String>,
    /// Runs that get the same listing need not adapt and serialize its tools again.
    #[serde(skip)]
    offer: Mutex<Option<Arc<Offer>>>,
}

impl PartialEq for Listing {
    fn eq(&self, other: &Self) -> bool {
        (&self.tools, &self.skipped, &self.instructions)
            == (&other.tools, &other.skipped, &other.instructions)
    }
}

impl Eq for Listing {}

/// How a capability shows a server's tools to a model.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct View {
    pub id: String,
    pub prefix: String,
    pub filter: ToolFilter,
    pub abilities: Abilities,
}

/// From the name that the model sees, which is never taken apart, to a place in the listing.
pub(crate) type Routes = Arc<IndexMap<String, usize>>;

/// A listing after filtering, prefixing and adapting.
#[derive(Debug)]
pub(crate) struct Offer {
    view: View,
    pub definitions: Vec<ToolDefinition>,
    /// In the order of `definitions`.
    pub routes: Routes,
    pub warnings: Vec<Warning>,
}

impl Listing {
    #[cfg(feature = "local")]
    pub(crate) fn new(list: &mcp_core::connect::ToolList, instructions: Option<String>) -> Self {
        let skipped = list.skipped.iter().map(ToString::to_string).collect();
        Self { tools: list.tools.clone(), skipped, instructions, offer: Mutex::default() }
    }

    /// The listing without any secret that the server repeated in it.
    #[cfg(feature = "local")]
    pub(crate) fn scrubbed(self: Arc<Self>, scrubber: &mcp_core::secrets::Scrubber) -> Arc<Self> {
        let definitions = self.tools.iter().map(|tool| tool.definition().as_str());
        let others = self.instructions.iter().chain(&self.skipped).map(String::as_str);
        if !definitions.chain(others).any(|text| scrubber.finds_any_in(text)) {
            return self;
        }
        let scrub = |tool: &Tool| scrubber.scrub_json(tool.definition().clone()).try_into().ok();
        Arc::new(Self {
            tools: self.tools.iter().filter_map(scrub).collect(),
            skipped: self.skipped.iter().map(|text| scrubber.scrub(text)).collect(),
            instructions: self.instructions.as_ref().map(|text| scrubber.scrub(text)),
            offer: Mutex::default(),
        })
    }

    /// The server's own names for its tools.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.tools.iter().map(Tool::name)
    }

    pub(crate) fn offer(&self, view: &View) -> Result<Arc<Offer>, ConfigError> {
        if let Some(offer) = self.offer.lock().clone().filter(|offer| offer.view == *view) {
            return Ok(offer);
        }
        let offer = Arc::new(self.adapt(view)?);
        *self.offer.lock() = Some(offer.clone());
        Ok(offer)
    }

    fn adapt(&self, view: &View) -> Result<Offer, ConfigError> {
        let (id, filter) = (&view.id, &view.filter);
        let (mut definitions, mut routes) = (Vec::new(), IndexMap::new());
        let mut unmatched = filter.allowed.clone().unwrap_or_default();
        for (index, tool) in self.tools.iter().enumerate() {
            unmatched.remove(tool.name());
            if !filter.admits(tool.name()) || !tool.is_for_models() {
                continue;
            }
            let name = format!("{}{}", view.prefix, tool.name());
            let definition =
                ToolDefinition::new(&name, tool.description(), tool.input_schema(), view.abilities);
            if let Some(other) = routes.insert(definition.name().to_owned(), index) {
                let owner = |tool: &Tool| format!("capability `{id}` (as {:?})", tool.name());
                let (first, second) = (owner(&self.tools[other]), owner(tool));
                let tool = definition.name().into();
                return Err(ConfigError::ToolClash { tool, first, second });
            }
            definitions.push(definition);
        }
        let unusable = self.skipped.iter().cloned();
        let unusable = unusable.map(|reason| Warning::UnusableTool { id: id.clone(), reason });
        let unknown = unmatched.into_iter();
        let unknown = unknown.map(|tool| Warning::UnknownAllowedTool { id: id.clone(), tool });
        let warnings = unusable.chain(unknown).collect();
        Ok(Offer { view: view.clone(), definitions, routes: routes.into(), warnings })
    }
}
