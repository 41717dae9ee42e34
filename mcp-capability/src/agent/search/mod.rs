//! Tool search: the model is told what there is, and looks up the tools that it needs.
//!
//! What has been found is read from the conversation, so it needs no state of its own and holds
//! wherever the run is resumed.

mod catalogue;
mod choice;

pub(super) use catalogue::{Catalogue, Group};
pub(super) use choice::SearchChoice;
use mcp_core::search::Embedder;

/// The most tools on offer at once, if the provider has a limit that we do not know.
const CAUTIOUS_LIMIT: usize = 32;

/// How an agent's tools are searched. See
/// [`AgentBuilder::tool_search_with`](crate::AgentBuilder::tool_search_with).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ToolSearch {
    is_local: bool,
    embedder: Option<Embedder>,
    always_offered: Vec<String>,
}

impl ToolSearch {
    /// The provider's own search where it has one, and ours elsewhere.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses our search on every provider.
    pub fn local(self) -> Self {
        Self { is_local: true, ..self }
    }

    /// Uses our search on every provider, and ranks by meaning as well as by words.
    pub fn embeddings(self, embedder: Embedder) -> Self {
        Self { embedder: Some(embedder), ..self.local() }
    }

    /// Offers these tools without a search. Name them as the model sees them, with any prefix.
    pub fn always_offer(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.always_offered.extend(names.into_iter().map(Into::into));
        self
    }
}
