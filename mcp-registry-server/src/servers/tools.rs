//! The tools that are stored with a record.

use std::{collections::BTreeMap, sync::Arc};

use mcp_core::{Scrubber, Tool};

use super::{Damage, INSTRUCTIONS, Server};
use crate::{
    Error,
    store::{ToolsRow, Write, from_json, to_json},
};

/// What is known of a server's stored tools beside their definitions.
#[derive(Debug, Clone, Default)]
pub(crate) struct Review {
    /// Rises with each discovery that finds a change.
    pub revision: u64,
    /// The revision of the record under which the tools were discovered.
    pub discovered_at: u64,
    /// By name. They follow every discovery until the server is pinned.
    pub approved: Arc<BTreeMap<String, Tool>>,
}

impl Review {
    pub(crate) fn by_name<'a>(
        tools: impl IntoIterator<Item = &'a Tool>,
    ) -> Arc<BTreeMap<String, Tool>> {
        Arc::new(tools.into_iter().map(|tool| (tool.name().to_owned(), tool.clone())).collect())
    }
}

/// The definitions without the credentials that `scrubber` knows.
pub(crate) fn mask_tools(scrubber: &Scrubber, tools: &[Tool]) -> Arc<[Tool]> {
    let mask = |tool: &Tool| match scrubber.scrub_json(tool.definition().clone()) {
        masked if masked == *tool.definition() => Some(tool.clone()),
        masked => Tool::try_from(masked).ok(),
    };
    tools.iter().filter_map(mask).collect()
}

impl Server {
    /// Knows the record's credentials.
    pub(crate) fn scrubber(&self) -> Scrubber {
        let mut scrubber = Scrubber::default();
        scrubber.add_transport(&self.settings.transport);
        scrubber
    }

    pub(crate) fn stored_tools(&self) -> &[Tool] {
        self.tools.as_deref().unwrap_or_default()
    }

    /// Whether the stored tools were discovered under the present settings.
    pub(crate) fn is_discovered(&self) -> bool {
        self.review.discovered_at == self.revision
    }

    /// Damaged tools count as none, with none approved.
    pub(super) fn read_tools(&mut self, row: ToolsRow) {
        // An earlier release stored them unmasked.
        let scrubber = self.scrubber();
        let read = |json: &[u8]| {
            from_json("tool list", json).map(|tools: Vec<_>| mask_tools(&scrubber, &tools))
        };
        self.review.revision = row.revision;
        let (Ok(tools), Ok(approved)) =
            (read(&row.definitions), row.approved.as_deref().map(read).transpose())
        else {
            self.damage = Some(Damage::Tools);
            return;
        };
        self.review.approved = Review::by_name(approved.as_deref().unwrap_or(&tools));
        self.review.discovered_at = row.discovered_at;
        self.tools = Some(tools.iter().filter(|it| it.name() != INSTRUCTIONS).cloned().collect());
        self.definitions = tools;
        // The next discovery replaces damaged ones.
        self.features =
            row.features.and_then(|json| from_json("features", &json).ok()).unwrap_or_default();
    }

    /// Stores its features, with `tools` as its definitions and `review` in place of its own.
    pub(crate) async fn write_tools(
        &self,
        write: &mut Write<'_>,
        tools: &[Tool],
        review: &Review,
    ) -> Result<(), Error> {
        let is_all_approved = review.approved.len() == tools.len()
            && tools.iter().all(|tool| review.approved.get(tool.name()) == Some(tool));
        let row = ToolsRow {
            definitions: to_json(&tools),
            approved: (!is_all_approved)
                .then(|| to_json(&Vec::from_iter(review.approved.values()))),
            features: Some(to_json(&self.features)),
            revision: review.revision,
            discovered_at: review.discovered_at,
        };
        write
            .set_tools(&self.id, row, tools.iter().filter(|it| it.name() != INSTRUCTIONS).count())
            .await
    }
}
