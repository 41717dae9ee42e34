//! The history of a server's tools, and their approval on a pinned one.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use mcp_core::{
    Tool,
    registry::{
        HistoryQuery, InvalidInput, Role, ToolApproval, ToolChange, ToolHistory, ToolReview,
    },
};

use super::{
    Principal, Registry, Server, bounded,
    definitions::{self, Difference},
};
use crate::{Error, store::Write};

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

impl Server {
    /// Whether the gateway holds this definition back until it is approved.
    pub(crate) fn holds(&self, tool: &Tool) -> bool {
        let approved = || self.review.approved.get(tool.name());
        self.settings.pinned && !approved().is_some_and(|it| definitions::same(it, tool))
    }

    /// The changes that await approval.
    pub(crate) fn pending(&self) -> Vec<Difference<'_>> {
        match self.settings.pinned {
            true => definitions::differences(self.review.approved.values(), self.stored_tools()),
            false => Vec::new(),
        }
    }

    fn to_review(&self) -> ToolReview {
        let pending = self.pending().iter().map(Difference::describe).collect();
        ToolReview { pinned: self.settings.pinned, revision: self.review.revision, pending }
    }

    pub(crate) fn stored_tools(&self) -> &[Tool] {
        self.tools.as_deref().unwrap_or_default()
    }

    /// Whether the stored tools were discovered under the present settings.
    pub(super) fn is_discovered(&self) -> bool {
        self.review.discovered_at == self.revision
    }

    pub(super) fn changes_to<'a>(&'a self, tools: &'a [Tool]) -> Vec<Difference<'a>> {
        definitions::differences(self.stored_tools(), tools)
    }

    /// Adds a discovery to `write`, which read `self`. The result is whether it changed anything.
    pub(super) async fn record_tools(
        &self,
        write: &mut Write<'_>,
        tools: &[Tool],
    ) -> Result<bool, Error> {
        if self.is_discovered() && self.stored_tools() == tools {
            return Ok(false);
        }
        let changes = Vec::from_iter(self.changes_to(tools).iter().map(Difference::describe));
        let review = Review {
            revision: self.review.revision + u64::from(!changes.is_empty()),
            discovered_at: self.revision,
            approved: match self.settings.pinned {
                true => self.review.approved.clone(),
                false => Review::by_name(tools),
            },
        };
        write.set_tools(&self.id, tools, &review).await?;
        if !changes.is_empty() {
            write.add_tool_event(&self.id, None, &changes).await?;
        }
        Ok(true)
    }
}

impl Registry {
    /// The changes to a pinned server's tools that await approval. For editors.
    pub async fn review_tools(&self, who: &Principal, id: &str) -> Result<ToolReview, Error> {
        Ok(self.server(who, id).await?.to_review())
    }

    /// What discoveries have found and editors have approved, newest first. For editors.
    pub async fn tool_history(
        &self,
        who: &Principal,
        id: &str,
        query: HistoryQuery,
    ) -> Result<ToolHistory, Error> {
        let server = self.server(who, id).await?;
        let limit = bounded("limit", query.limit, 10, 100)?;
        let mut events = self.0.store.tool_events(&server.id, query.before, limit + 1).await?;
        let has_more = events.drain(events.len().min(limit as usize)..).next().is_some();
        Ok(ToolHistory { next: events.last().filter(|_| has_more).map(|it| it.number), events })
    }

    /// Accepts pending changes, and returns those that remain. For editors.
    ///
    /// With the `revision` that was shown, it fails if the tools have changed since.
    pub async fn approve_tools(
        &self,
        who: &Principal,
        id: &str,
        approval: ToolApproval,
    ) -> Result<ToolReview, Error> {
        who.require(Role::Editor)?;
        let mut write = self.0.store.begin().await?;
        let mut server = self.server(who, id).await?;
        if approval.revision.is_some_and(|shown| shown != server.review.revision) {
            return Err(Error::StaleRevision);
        }
        let latest = Review::by_name(server.stored_tools());
        let mut changes = server.to_review().pending;
        if let Some(names) = &approval.tools {
            let approved = &server.review.approved;
            let is_known =
                |name: &&String| latest.contains_key(*name) || approved.contains_key(*name);
            if let Some(name) = names.iter().find(|name| !is_known(name)) {
                let problem = format!("names {name:.255?}, which is no tool of this server");
                return Err(InvalidInput::new("tools", problem).into());
            }
            let names = HashSet::<_>::from_iter(names);
            changes.retain(|change| names.contains(&change.tool));
        }
        if changes.is_empty() {
            return Ok(server.to_review());
        }
        let approved = Arc::make_mut(&mut server.review.approved);
        for ToolChange { tool: name, .. } in &changes {
            match latest.get(name) {
                Some(tool) => approved.insert(name.clone(), tool.clone()),
                None => approved.remove(name),
            };
        }
        write.set_tools(id, server.stored_tools(), &server.review).await?;
        write.add_tool_event(id, Some(who.key_name()), &changes).await?;
        self.commit(write, server.change()).await?;
        crate::request_id::info!(
            server = id,
            tools = changes.len(),
            by_key = who.key_id(),
            "tools approved"
        );
        Ok(server.to_review())
    }
}
