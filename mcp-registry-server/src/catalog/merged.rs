//! The tools of a whole project behind one address.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join_all, select_all};
use mcp_core::{Json, Tool};
use tokio::time::{timeout, timeout_at};

use super::{
    Catalog, ServedTools,
    background_listing::BackgroundListing,
    names::{Entry, Names, Offer, plain_name},
    snapshot::ProjectSnapshot,
    uris::Uris,
};
use crate::{
    CallError, Error,
    identity::Principal,
    servers::{Access, Caller, Server},
    upstreams::{Listing, Purpose},
};

/// The servers that a caller may use on the merged route, and those that it may not just now.
pub(super) struct UsableServers {
    pub project: Arc<ProjectSnapshot>,
    /// In the order of the project's offers.
    pub servers: Vec<Access>,
    pub unavailable: Vec<(String, CallError)>,
}

/// A server that is being asked what it offers.
struct PendingListing {
    server: Arc<Server>,
    listing: Arc<BackgroundListing>,
    /// Whether there are no stored tools to serve meanwhile.
    lacks_tools: bool,
}

impl Catalog {
    pub async fn project_servers(&self, who: &Principal) -> Result<Vec<Arc<Server>>, Error> {
        Ok(self.index.snapshot(who.project_id()).await?.servers().cloned().collect())
    }

    async fn usable(&self, caller: &Caller) -> Result<UsableServers, CallError> {
        let project = self.index.snapshot(caller.who.project_id()).await?;
        let (mut servers, mut unavailable) = (Vec::new(), Vec::new());
        for server in project.servers().filter(|server| server.is_usable_by(&caller.who)) {
            match project.access(caller, server) {
                Ok(access) => servers.push(access),
                Err(error) => unavailable.push((server.settings.name.clone(), error)),
            }
        }
        Ok(UsableServers { project, servers, unavailable })
    }

    /// Like [`Self::usable`], after asking the servers that have not been discovered under their
    /// present settings, and those that the caller brings credentials for.
    ///
    /// `longest_wait` is for the first of them, if nothing else could be listed.
    pub(super) async fn usable_after_discovery(
        self: &Arc<Self>,
        caller: &Caller,
        longest_wait: Duration,
    ) -> Result<UsableServers, CallError> {
        let usable = self.usable(caller).await?;
        let ask = |access: &Access| {
            let (server, is_personal) = (access.server.clone(), access.credentials.is_personal());
            let listing = (is_personal || !server.is_wholly_discovered())
                .then(|| self.list_in_background(access))?;
            Some(PendingListing {
                lacks_tools: is_personal || !server.is_discovered(),
                server,
                listing,
            })
        };
        let asked = Vec::from_iter(usable.servers.iter().filter_map(ask));
        if asked.is_empty() {
            return Ok(usable);
        }
        let pending = || asked.iter().filter(|it| !it.listing.has_ended());
        let wait_for = async |are_commands: bool| {
            for it in pending().filter(|it| it.server.is_command() == are_commands) {
                let _ = timeout_at(it.listing.deadline.into(), it.listing.end()).await;
            }
        };
        let has_no_tools =
            async || Ok::<_, CallError>(self.merge(caller, &self.usable(caller).await?).is_empty());
        wait_for(false).await;
        // With nothing else to serve, waiting for a command delays nobody.
        if pending().next().is_some() && has_no_tools().await? {
            wait_for(true).await;
            let first_tries = Vec::from_iter(pending().filter(|it| it.listing.error().is_none()));
            if !first_tries.is_empty() && has_no_tools().await? {
                let _ = timeout(
                    longest_wait,
                    select_all(first_tries.iter().map(|it| Box::pin(it.listing.end()))),
                )
                .await;
            }
        }
        let mut usable = self.usable(caller).await?;
        for PendingListing { server, listing, .. } in asked.iter().filter(|it| it.lacks_tools) {
            let name = &server.settings.name;
            let late =
                || CallError::failed(format!("MCP server `{name}` has not listed its tools yet"));
            let error = listing.error().cloned().or_else(|| (!listing.has_ended()).then(late));
            usable.unavailable.extend(error.map(|error| (name.clone(), error)));
        }
        Ok(usable)
    }

    /// Serves stored tools, so that it launches nothing that has been discovered.
    pub async fn list_merged(self: &Arc<Self>, caller: &Caller) -> Result<ServedTools, CallError> {
        let mut usable = self.usable_after_discovery(caller, self.limits.connect_timeout).await?;
        let uris = Uris::new(&usable.project, caller);
        let tools = self.merge(caller, &usable).into_iter();
        let tools = tools.map(|(name, it)| uris.qualify_in_tool(&it.server, it.definition(&name)));
        let tools: Vec<Json> = tools.collect();
        for access in usable.servers.iter().filter(|it| !it.credentials.is_personal()) {
            let name = &access.server.settings.name;
            if let Some(error) = self.upstreams.failure(&access.server)
                && usable.unavailable.iter().all(|(named, _)| named != name)
            {
                usable.unavailable.push((name.clone(), error));
            }
        }
        Ok(ServedTools { tools, unavailable: usable.unavailable })
    }

    /// The caller's tools by merged name. A session of its own shows what it has, in place of
    /// what is stored.
    pub(super) fn merge(
        &self,
        caller: &Caller,
        usable: &UsableServers,
    ) -> Vec<(String, Arc<Entry>)> {
        let own_names = self.own_names(caller, usable);
        let entries = own_names.as_ref().unwrap_or(&usable.project.names).entries.iter();
        let allowed = entries.filter(|(_, entry)| is_allowed(caller, entry));
        allowed.map(|(name, entry)| (name.clone(), entry.clone())).collect()
    }

    /// The project's names as this caller has them, if its own sessions may make them differ.
    pub(super) fn own_names(&self, caller: &Caller, usable: &UsableServers) -> Option<Names> {
        let (stored, mut accesses) = (&usable.project.offers, usable.servers.iter().peekable());
        let own = Vec::from_iter(stored.iter().map(|offer| {
            self.own_offer(caller, accesses.next_if(|it| it.server.id == offer.server.id), offer)
        }));
        let differs = own.iter().zip(stored).any(|(own, it)| !Arc::ptr_eq(own, it));
        differs.then(|| Names::of_all(&own))
    }

    /// What a server offers this caller, which is `stored` unless their own session has other tools.
    pub(super) fn own_offer(
        &self,
        caller: &Caller,
        access: Option<&Access>,
        stored: &Arc<Offer>,
    ) -> Arc<Offer> {
        let server = &stored.server;
        match access.and_then(|access| self.own_listing(access)) {
            None if !caller.brings_credentials_for(server) => stored.clone(),
            listing => offer_from(server, listing.as_deref()),
        }
    }

    /// The tools of the caller's own session, if they are not the stored ones.
    fn own_listing(&self, access: &Access) -> Option<Arc<Listing>> {
        let slot = self.upstreams.peek(access).filter(|slot| slot.owner().caller().is_some())?;
        let (server, listing) = (&access.server, slot.upstream()?.listings.latest()?);
        // An outdated process is replaced at the next call.
        let is_current = || !listing.tools.iter().any(|tool| server.is_superseded(tool));
        (slot.is_personal() || server.differs_from(&listing) && is_current()).then_some(listing)
    }

    /// Where a merged name leads. Whether the caller may go there is yet to be checked.
    pub async fn resolve(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<(Arc<Server>, Tool), CallError> {
        let offers = self.index.candidates(caller.who.project_id(), name).await?;
        if !offers.iter().any(|offer| caller.brings_credentials_for(&offer.server))
            && let Some(entry) = Names::for_name(name, &offers).entries.get(name)
        {
            return Ok((entry.server.clone(), entry.tool.clone()));
        }
        Box::pin(self.resolve_by_asking(caller, offers, name)).await
    }

    /// The page of an MCP App knows its server's tools by their own names alone.
    async fn resolve_for_app(&self, caller: &Caller, name: &str) -> Option<(Arc<Server>, Tool)> {
        caller
            .client
            .capabilities()
            .filter(|it| it.as_str().contains("io.modelcontextprotocol/ui"))?;
        let project = self.index.snapshot(caller.who.project_id()).await.ok()?;
        let mut named = project.app_tools_named(name).iter().filter(|it| is_allowed(caller, it));
        let only = named.next().filter(|_| named.next().is_none())?;
        Some((only.server.clone(), only.tool.clone()))
    }

    /// Looks among the tools for the caller's own credentials, and then among those that servers
    /// have now: a client may have listed them through another replica, or not at all.
    async fn resolve_by_asking(
        &self,
        caller: &Caller,
        mut offers: Vec<Arc<Offer>>,
        name: &str,
    ) -> Result<(Arc<Server>, Tool), CallError> {
        let (mut unserved, mut first_error) = (None, None);
        for asks_all in [false, true] {
            let age = if asks_all { self.config.pin_check_interval } else { Duration::MAX };
            let listings = offers.iter().map(|offer| async move {
                let server = &offer.server;
                let is_asked = asks_all || caller.brings_credentials_for(server);
                if !is_asked || !server.is_usable_by(&caller.who) {
                    return Ok(None);
                }
                let access = self.merged_access(caller, server).await?;
                let upstream = self.upstreams.lease(&access, Purpose::Request).await?;
                upstream.list_tools(server, age).await.map(Some)
            });
            let listings = join_all(listings).await;
            for (offer, listed) in offers.iter_mut().zip(listings) {
                let server = offer.server.clone();
                let listing = listed.unwrap_or_else(|error| {
                    first_error.get_or_insert(error);
                    None
                });
                if listing.is_some() || caller.brings_credentials_for(&server) {
                    *offer = offer_from(&server, listing.as_deref());
                }
                let mut tools = listing.iter().flat_map(|listing| &*listing.tools);
                let tool = tools.find(|tool| plain_name(&server, tool) == name).cloned();
                unserved = unserved.or(tool.map(|tool| (server, tool)));
            }
            let names = Names::for_name(name, &offers);
            if let Some(entry) = names.entries.get(name) {
                return Ok((entry.server.clone(), entry.tool.clone()));
            }
            if let Some(instead) = names.clashes.get(name) {
                return Err(clash(caller, name, instead, &names));
            }
            if first_error.is_some() {
                break;
            }
        }
        let unserved =
            if unserved.is_none() { self.resolve_for_app(caller, name).await } else { unserved };
        // A tool that is not served is still found, to be refused for its own reason.
        unserved.ok_or_else(|| first_error.unwrap_or_else(|| CallError::unknown_tool(name)))
    }
}

/// What a server offers if `listing` stands in for its stored tools.
fn offer_from(server: &Arc<Server>, listing: Option<&Listing>) -> Arc<Offer> {
    Offer::new(
        server,
        listing.into_iter().flat_map(|it| &*it.tools).filter(|tool| server.serves(tool)),
    )
}

pub(super) fn is_allowed(caller: &Caller, entry: &Entry) -> bool {
    entry.server.allows_tool(&caller.who, entry.tool.name())
}

fn clash(caller: &Caller, name: &str, instead: &[String], names: &Names) -> CallError {
    let choices = instead.iter().filter_map(|name| {
        let entry = names.entries.get(name).filter(|entry| is_allowed(caller, entry))?;
        Some(format!("`{name}` of server `{}`", entry.server.settings.name))
    });
    match choices.collect::<Vec<_>>().join(" or ") {
        choices if choices.is_empty() => CallError::unknown_tool(name),
        choices => CallError::Refused(format!(
            "tools of several servers would be named `{name}`; call {choices}, or rename a server"
        )),
    }
}
