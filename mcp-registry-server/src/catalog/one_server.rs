//! The tools of the upstream that serves a caller, as it defines them now.

use std::time::Duration;

use mcp_core::Tool;

use super::{Catalog, ServedTools, storing::StorePolicy};
use crate::{
    CallError,
    servers::Access,
    upstreams::{Lease, Purpose},
};

impl Catalog {
    /// The tools that one server has now, as far as the caller may call them.
    pub async fn list_one(&self, access: &Access) -> Result<ServedTools, CallError> {
        let server = &access.server;
        let mut upstream = self.upstreams.lease(access, Purpose::Request).await?;
        let mut listing = upstream.list_tools(server, Duration::ZERO).await?;
        if self.is_outdated(access, &upstream).await {
            upstream = self.replace(access, upstream).await?;
            listing = upstream.list_tools(server, Duration::ZERO).await?;
        }
        self.store_listing(&upstream.slot, server, StorePolicy::Changed, None).await;
        let tools = listing.tools.iter();
        let tools = tools
            .filter(|tool| server.serves(tool) && server.allows_tool(&access.who, tool.name()));
        Ok(ServedTools {
            tools: tools.map(|tool| tool.definition().clone()).collect(),
            unavailable: Vec::new(),
        })
    }

    /// Puts the caller's upstream in `lease`, and returns the tool as that defines it, if it may
    /// be called. Under any rule it must be listed by exactly this name, since a server may be
    /// lenient about spelling. Otherwise the server decides, as it may have tools that it does not list.
    pub async fn callable_tool(
        &self,
        access: &Access,
        lease: &mut Option<Lease>,
        name: &str,
    ) -> Result<Option<Tool>, CallError> {
        let (server, mut was_replaced) = (&access.server, false);
        let mut upstream = &*lease.insert(self.upstreams.lease(access, Purpose::Request).await?);
        if !server.settings.pinned
            && let Some(tool) = upstream.listings.latest().and_then(|it| it.get(name).cloned())
        {
            return Ok(Some(tool));
        }
        loop {
            let listed = upstream.list_tools(server, self.config.pin_check_interval).await;
            match listed.map(|listing| listing.get(name).cloned()) {
                Ok(Some(tool)) if !server.awaits_approval(&tool) => return Ok(Some(tool)),
                Ok(Some(_)) => {}
                _ if access.has_no_tool_restrictions() => return Ok(None),
                Ok(None) => return Err(CallError::unknown_tool(name)),
                Err(error) => return Err(error),
            }
            if std::mem::replace(&mut was_replaced, true)
                || !Box::pin(self.is_outdated(access, upstream)).await
            {
                break;
            }
            let outdated = lease.take().expect("it was put there");
            upstream = &*lease.insert(Box::pin(self.replace(access, outdated)).await?);
        }
        // So that the editor finds the change that the caller is told of.
        Box::pin(self.store_listing(&upstream.slot, server, StorePolicy::Always, None)).await;
        Err(CallError::Refused(format!(
            "the tool `{name:.255}` is new or has changed, and is held until an editor runs \
             `mcp-registry approve {}`",
            server.id
        )))
    }

    /// Whether a process was launched before its command was upgraded, and the upgrade approved.
    /// One whose own tools have just changed is not: that change awaits review.
    async fn is_outdated(&self, access: &Access, upstream: &Lease) -> bool {
        let (server, listings) = (&access.server, &upstream.listings);
        let Some(latest) = listings.latest().filter(|_| server.settings.pinned) else {
            return false;
        };
        let is_unchanged = listings
            .stored
            .lock()
            .await
            .as_ref()
            .is_some_and(|it| std::sync::Arc::ptr_eq(it, &latest));
        is_unchanged
            && upstream.session.is_stateful()
            && latest.tools.iter().any(|tool| server.is_superseded(tool))
    }

    async fn replace(&self, access: &Access, outdated: Lease) -> Result<Lease, CallError> {
        self.upstreams.retire(&outdated.slot);
        drop(outdated);
        self.upstreams.lease(access, Purpose::Request).await
    }
}
