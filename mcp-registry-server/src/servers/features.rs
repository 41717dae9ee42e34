//! What a server offers beside its tools, as its last discovery found it.

use std::collections::BTreeSet;

use mcp_core::{Json, JsonObject, Tool, connect::Catalog};
use serde::{Deserialize, Serialize};

use super::Server;

/// A server's instructions are stored, compared and approved as if they were a tool of this name.
pub(crate) const INSTRUCTIONS: &str = "(instructions)";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Features {
    /// The revision of the record under which they were discovered.
    pub discovered_at: u64,
    pub capabilities: JsonObject,
    /// Each list is `None` if it failed or is too large to store, so that the server must be asked.
    pub prompts: Option<Vec<Json>>,
    pub resources: Option<Vec<Json>>,
    pub templates: Option<Vec<Json>>,
    /// Stored tools that a server switched on in one caller's session. No other is shown them.
    pub session_tools: BTreeSet<String>,
    /// A sentence for each entry of its list that is no usable tool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_tools: Vec<String>,
}

impl Features {
    pub fn list(&self, kind: Catalog) -> Option<&[Json]> {
        match kind {
            Catalog::Prompts => self.prompts.as_deref(),
            Catalog::Resources => self.resources.as_deref(),
            Catalog::ResourceTemplates => self.templates.as_deref(),
        }
    }

    pub fn offers(&self, kind: Catalog) -> bool {
        self.capabilities.contains_key(if kind == Catalog::Prompts {
            "prompts"
        } else {
            "resources"
        })
    }
}

pub(crate) fn instructions_as_tool(text: &str) -> Tool {
    let definition = serde_json::json!({"name": INSTRUCTIONS, "description": text});
    Tool::try_from(Json::from(definition)).expect("it has a name")
}

impl Server {
    /// Whether all that is stored was discovered under the present settings.
    pub(crate) fn is_wholly_discovered(&self) -> bool {
        self.is_discovered() && self.features.discovered_at == self.revision
    }

    /// The stored instructions, or on a pinned server the approved ones.
    pub(crate) fn instructions(&self) -> Option<&str> {
        match self.settings.pinned {
            true => self.review.approved.get(INSTRUCTIONS),
            false => self.definitions.iter().rfind(|it| it.name() == INSTRUCTIONS),
        }?
        .description()
    }
}
