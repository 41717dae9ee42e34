//! Whether a request searches its tools, and whose search it uses.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{CAUTIOUS_LIMIT, Catalogue, ToolSearch, catalogue::SearchOffer};
use crate::{
    Message, ModelRequest, Provider, ProviderError, Warning, message::split_at_last_prompt,
};

/// Chooses how each request of a run offers its tools.
#[derive(Default)]
pub(crate) struct SearchChoice {
    /// Whether the provider has refused the tools as they were offered.
    was_refused: AtomicBool,
    has_warned: AtomicBool,
}

impl SearchChoice {
    /// What to offer in place of all the tools of `request`, or `None` to offer those.
    pub fn offer<'a>(
        &self,
        settings: Option<&ToolSearch>,
        provider: &dyn Provider,
        request: &ModelRequest<'_>,
        catalogue: impl FnOnce() -> &'a Catalogue,
        warn: impl Fn(Warning),
    ) -> Option<SearchOffer<'a>> {
        let abilities = provider.abilities();
        let exceeded_limit = abilities.max_tools.filter(|limit| request.tools.len() > *limit);
        let was_refused = self.was_refused.load(Relaxed);
        // Another process may have begun this run, and have had to search.
        let has_searched = || {
            let current = split_at_last_prompt(request.messages).1;
            current.iter().any(|it| matches!(it, Message::Tool(it) if !it.found_tools.is_empty()))
        };
        let must_be_local = was_refused || has_searched();
        if settings.is_none() && exceeded_limit.is_none() && !must_be_local {
            return None;
        }
        let catalogue = catalogue();
        if !self.has_warned.swap(true, Relaxed) {
            let unknown = settings.into_iter().flat_map(|it| catalogue.unknown_names(it));
            unknown.for_each(|tool| warn(Warning::UnknownOfferedTool { tool: tool.clone() }));
            if let Some(limit) = exceeded_limit.filter(|_| settings.is_none()) {
                let count = request.tools.len();
                let reason =
                    format!("the provider takes at most {limit} tools, and there are {count}");
                warn(Warning::SearchingTools { reason });
            }
        }
        if abilities.tool_search && !must_be_local && settings.is_some_and(|it| !it.is_local) {
            return Some(catalogue.for_hosted_search(request.messages, provider.name()));
        }
        let max_tools =
            if was_refused { CAUTIOUS_LIMIT } else { abilities.max_tools.unwrap_or(usize::MAX) };
        (!catalogue.deferred.is_empty())
            .then(|| catalogue.for_local_search(request.messages, max_tools))
    }

    /// Whether to send a refused request again with our search. That happens once in a run.
    pub fn recovers_from(&self, error: &ProviderError, warn: impl Fn(Warning)) -> bool {
        let recovers = error.calls_for_tool_search() && !self.was_refused.swap(true, Relaxed);
        if recovers {
            warn(Warning::SearchingTools { reason: error.to_string() });
        }
        recovers
    }
}
