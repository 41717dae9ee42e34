//! The history of a server's tools, and their approval on a pinned one.

use std::{collections::HashSet, sync::Arc};

use mcp_core::{
    Json, Tool,
    registry::{
        HistoryQuery, InvalidInput, Role, ToolApproval, ToolChange, ToolHistory, ToolReview,
    },
};

use super::{
    Catalog,
    definitions::{self, Difference},
};
use crate::{
    Error,
    identity::Principal,
    servers::{Review, Server},
    store::{Event, ToolEventKind, Write, bounded},
};

/// Of the changed fields in one event of the history.
const MAX_EVENT_BYTES: usize = 512 << 10;

impl Server {
    /// Whether the gateway holds this definition back until it is approved.
    pub(crate) fn awaits_approval(&self, tool: &Tool) -> bool {
        let approved = || self.review.approved.get(tool.name());
        self.settings.pinned && !approved().is_some_and(|it| definitions::same(it, tool))
    }

    /// The changes that await approval.
    pub(crate) fn pending(&self) -> Vec<Difference<'_>> {
        match self.settings.pinned {
            true => definitions::differences(self.review.approved.values(), &*self.definitions),
            false => Vec::new(),
        }
    }

    /// The tools that it has, and the approved ones that it has since removed.
    pub(crate) fn reviewed_names(&self) -> HashSet<&str> {
        self.definitions.iter().chain(self.review.approved.values()).map(Tool::name).collect()
    }

    fn check_tool_names(&self, names: &[String]) -> Result<(), InvalidInput> {
        let known = self.reviewed_names();
        let Some(name) = names.iter().find(|name| !known.contains(name.as_str())) else {
            return Ok(());
        };
        Err(InvalidInput::new(
            "tools",
            format!("names {name:.255?}, which is no tool of this server"),
        ))
    }

    fn to_review(&self) -> ToolReview {
        let pending = self.pending().iter().map(Difference::describe).collect();
        ToolReview { pinned: self.settings.pinned, revision: self.review.revision, pending }
    }

    /// Whether this definition passes the server's filter and its pin.
    pub(super) fn serves(&self, tool: &Tool) -> bool {
        self.settings.tools.admits(tool.name()) && !self.awaits_approval(tool)
    }

    /// The stored tools that are served to a caller who brings no credentials.
    pub(super) fn shared_tools(&self) -> impl Iterator<Item = &Tool> {
        let is_open = self.required_headers().next().is_none();
        self.common_tools().filter(move |tool| is_open && self.serves(tool))
    }

    /// The tools of the last discovery that the gateway serves to this caller.
    pub(crate) fn tools_for<'a>(&'a self, who: &'a Principal) -> impl Iterator<Item = &'a Tool> {
        self.shared_tools().filter(|tool| self.allows_tool(who, tool.name()))
    }

    /// Adds a discovery to `write`, which read `self`.
    pub(super) async fn record_tools(
        &self,
        write: &mut Write<'_>,
        tools: &[Tool],
    ) -> Result<(), Error> {
        let changes = definitions::differences(&*self.definitions, tools);
        let review = Review {
            revision: self.review.revision + u64::from(!changes.is_empty()),
            discovered_at: self.revision,
            approved: match self.settings.pinned {
                true => self.review.approved.clone(),
                false => Review::by_name(tools),
            },
        };
        self.write_tools(write, tools, &review).await?;
        if !changes.is_empty() {
            let changes = for_history(changes.iter().map(Difference::describe));
            write.add_tool_event(&self.id, ToolEventKind::Discovery, &changes).await?;
        }
        Ok(())
    }

    /// Stores its approvals, and adds `changes` to its history and to the audit log's `event`.
    async fn commit_review(
        &self,
        mut write: Write<'_>,
        kind: ToolEventKind<'_>,
        event: Event,
        changes: Vec<ToolChange>,
    ) -> Result<ToolReview, Error> {
        self.write_tools(&mut write, &self.definitions, &self.review).await?;
        let changes = for_history(changes.into_iter());
        write.add_tool_event(&self.id, kind, &changes).await?;
        let tools = Vec::from_iter(changes.iter().map(|change| &change.tool));
        write
            .commit(self.change(), event.changes(&(), &serde_json::json!({"tools": tools})))
            .await?;
        Ok(self.to_review())
    }
}

impl Catalog {
    pub async fn review_tools(&self, who: &Principal, id: &str) -> Result<ToolReview, Error> {
        Ok(self.servers.get(who, id).await?.to_review())
    }

    pub async fn tool_history(
        &self,
        who: &Principal,
        id: &str,
        query: HistoryQuery,
    ) -> Result<ToolHistory, Error> {
        let server = self.servers.get(who, id).await?;
        let limit = bounded("limit", query.limit, 10, 100)?;
        let (events, has_more) = self.store.tool_events(&server.id, query.before, limit).await?;
        Ok(ToolHistory { next: events.last().filter(|_| has_more).map(|it| it.number), events })
    }

    pub async fn approve_tools(
        &self,
        who: &Principal,
        id: &str,
        approval: ToolApproval,
    ) -> Result<ToolReview, Error> {
        who.require(Role::Editor)?;
        let write = self.store.begin().await?;
        let mut server = self.servers.get(who, id).await?;
        if approval.revision.is_some_and(|shown| shown != server.review.revision) {
            return Err(Error::StaleRevision);
        }
        let latest = Review::by_name(&*server.definitions);
        let mut changes = server.to_review().pending;
        if let Some(names) = &approval.tools {
            server.check_tool_names(names)?;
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
        let (kind, action) = (ToolEventKind::ApprovedBy(who.name()), "server.approve");
        server.commit_review(write, kind, who.event(action, server.target()), changes).await
    }

    pub async fn withdraw_approval(
        &self,
        who: &Principal,
        id: &str,
        tools: &[String],
    ) -> Result<ToolReview, Error> {
        who.require(Role::Editor)?;
        let write = self.store.begin().await?;
        let mut server = self.servers.get(who, id).await?;
        if !server.settings.pinned {
            return Err(Error::Conflict(
                "this server is not pinned, so its tools need no approval",
            ));
        }
        server.check_tool_names(tools)?;
        let approved = Arc::make_mut(&mut server.review.approved);
        let withdrawn = Vec::from_iter(tools.iter().filter_map(|name| approved.remove(name)));
        if withdrawn.is_empty() {
            return Ok(server.to_review());
        }
        // With no approved definition left, each awaits approval as a new tool does.
        let held = definitions::differences(&[], &withdrawn);
        let changes = held.iter().map(Difference::describe).collect();
        let (kind, action) = (ToolEventKind::WithdrawnBy(who.name()), "server.withdraw_approval");
        server.commit_review(write, kind, who.event(action, server.target()), changes).await
    }
}

/// Keeps fields for as long as they fit, and after that only which tools changed.
fn for_history(changes: impl Iterator<Item = ToolChange>) -> Vec<ToolChange> {
    let mut room = MAX_EVENT_BYTES;
    let size = |value: &Option<Json>| value.as_ref().map_or(0, |value| value.as_str().len());
    let shortened = changes.map(|mut change| {
        change.fields.retain(|field| {
            let left =
                room.checked_sub(field.path.len() + size(&field.before) + size(&field.after) + 32);
            left.inspect(|left| room = *left).is_some()
        });
        change
    });
    shortened.collect()
}
