//! What a listing changes in the stored tools.

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;
use mcp_core::Tool;

use super::Catalog;
use crate::{
    Error,
    servers::{Features, INSTRUCTIONS, Server, instructions_as_tool},
    upstreams::{Owner, Slot, Upstream},
};

/// What one session has shown of a server.
pub(super) struct Discovered {
    /// The tools that it began with.
    first: Arc<[Tool]>,
    /// Whether a tool that is missing from them is gone. It may only be hidden from this client.
    is_complete: bool,
    /// The tools that it has now, which its caller may have switched on.
    latest: Arc<[Tool]>,
    instructions: Option<String>,
    features: Option<Features>,
}

impl Discovered {
    /// In a session that no caller has of their own.
    pub fn of_shared_session(
        upstream: &Upstream,
        tools: Arc<[Tool]>,
        features: Option<Features>,
    ) -> Self {
        let instructions =
            upstream.session.server().instructions.clone().map(|it| upstream.masker.text(it));
        Self { first: tools.clone(), is_complete: true, latest: tools, instructions, features }
    }

    /// `None` if there is no listing, or if it is for a caller's own credentials.
    pub fn of_slot(slot: &Slot, is_first_time: bool, features: Option<Features>) -> Option<Self> {
        let upstream = slot.upstream().filter(|_| !slot.is_personal())?;
        let (first, latest) = (upstream.listings.first()?, upstream.listings.latest()?);
        let sees_all = slot.declares_everything || upstream.session.server().is_modern();
        let common = Self::of_shared_session(upstream, latest.tools.clone(), features);
        Some(match slot.owner() {
            Owner::Caller(..) if is_first_time => {
                Self { first: first.tools.clone(), is_complete: sees_all, ..common }
            }
            // What it began with may be older by now than what is stored.
            Owner::Caller(..) => Self { first: [].into(), is_complete: false, ..common },
            _ => common,
        })
    }

    /// What `server` has stored once this is taken in.
    pub fn merged_into(&self, server: &Server) -> (Vec<Tool>, Features) {
        let mut features =
            self.features.clone().unwrap_or_else(|| Features::clone(&server.features));
        let mut session_tools = server.features.session_tools.clone();
        let named = |tool: &Tool| (tool.name().to_owned(), tool.clone());
        let is_kept = |tool: &&Tool| {
            !self.is_complete && server.is_discovered() || session_tools.contains(tool.name())
        };
        let mut tools =
            IndexMap::<_, _>::from_iter(server.stored_tools().iter().filter(is_kept).map(named));
        tools.extend(self.first.iter().map(named));
        let common = HashSet::<_>::from_iter(self.first.iter().map(Tool::name));
        session_tools.retain(|name| !common.contains(&**name));
        for (name, tool) in self.latest.iter().map(named) {
            if tools.insert(name.clone(), tool).is_none() {
                session_tools.insert(name);
            }
        }
        tools.shift_remove(INSTRUCTIONS);
        features.session_tools = session_tools;
        let instructions = self.instructions.as_deref().map(instructions_as_tool);
        (tools.into_values().chain(instructions).collect(), features)
    }
}

#[derive(PartialEq)]
pub(super) enum StorePolicy {
    Always,
    /// Only if this upstream's tools have changed. Two sessions that differ for good would
    /// otherwise overwrite each other with every request.
    Changed,
}

impl Catalog {
    /// Stores the upstream's latest listing, and tells its caller if that is not what others have.
    pub(super) async fn store_listing(
        &self,
        slot: &Slot,
        server: &Server,
        policy: StorePolicy,
        features: Option<Features>,
    ) {
        let Some(upstream) = slot.upstream() else { return };
        let mut stored = upstream.listings.stored.lock().await;
        let Some(latest) = upstream.listings.latest() else { return };
        let has_changed = stored.as_ref().is_none_or(|stored| !Arc::ptr_eq(stored, &latest));
        let is_news = stored.is_some() || !slot.is_personal() && server.differs_from(&latest);
        if has_changed && is_news && slot.owner().caller().is_some() {
            self.announce_tools(slot.owner(), server);
        }
        if (has_changed || policy == StorePolicy::Always)
            && let Some(found) = Discovered::of_slot(slot, stored.is_none(), features)
        {
            let outcome = self.store_discovery(server, Some(found), None).await;
            outcome.unwrap_or_else(|error| error.log_cause());
        }
        *stored = Some(latest);
    }

    /// The one place where discovered tools are stored. Only the connect route passes `connected`.
    ///
    /// Nothing is stored if the record has been changed or deleted since `server` was read.
    pub(super) async fn store_discovery(
        &self,
        server: &Server,
        found: Option<Discovered>,
        connected: Option<bool>,
    ) -> Result<(), Error> {
        let news = |server: &Server| {
            found
                .as_ref()
                .map(|it| it.merged_into(server))
                .filter(|(tools, features)| !server.has_stored(tools, features))
        };
        // Memory spares most listings the write lock.
        if connected.is_none() && news(server).is_none() {
            return Ok(());
        }
        let Some((mut write, mut current)) = self.servers.begin_if_unchanged(server).await? else {
            return Ok(());
        };
        let (connected, news) =
            (connected.filter(|connected| *connected != current.connected), news(&current));
        if let Some((tools, features)) = &news {
            current.features = features.clone().into();
            current.record_tools(&mut write, tools).await?;
        }
        if let Some(connected) = connected {
            current.connected = connected;
            write.update_server(current.columns()?).await?;
        }
        if news.is_some() || connected.is_some() {
            write.commit_discovery(current.change()).await?;
        }
        Ok(())
    }
}

impl Server {
    fn has_stored(&self, definitions: &[Tool], features: &Features) -> bool {
        self.is_discovered()
            && *self.features == *features
            && super::definitions::differences(&*self.definitions, definitions).is_empty()
    }

    /// Whether a session has other tools than those that are stored for everyone.
    pub(super) fn differs_from(&self, listing: &crate::upstreams::Listing) -> bool {
        let mut common = self.common_tools();
        self.common_tools().count() != listing.tools.len()
            || !common.all(|tool| listing.get(tool.name()) == Some(tool))
    }

    pub(super) fn common_tools(&self) -> impl Iterator<Item = &Tool> {
        self.stored_tools().iter().filter(|tool| !self.features.session_tools.contains(tool.name()))
    }

    /// Whether a process has a definition that an approved one has since replaced.
    pub(super) fn is_superseded(&self, tool: &Tool) -> bool {
        self.awaits_approval(tool)
            && self
                .stored_tools()
                .iter()
                .any(|stored| stored.name() == tool.name() && !self.awaits_approval(stored))
    }
}
