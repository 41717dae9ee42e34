//! The tools of a whole project behind one address.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join_all, select_all};
use mcp_core::{Json, Tool};
use tokio::time::{timeout, timeout_at};

use super::{
    Catalog, ServedTools,
    background_listing::BackgroundListing,
    names::{Entry, Names, Offer, plain_name},
};
use crate::{
    CallError, Error,
    identity::Principal,
    servers::{Access, Caller, Server},
    upstreams::{Listing, Purpose},
};

/// A server that a merged list has asked for its tools.
struct Asked {
    access: Access,
    listing: Arc<BackgroundListing>,
    /// Whether there are no stored tools to serve meanwhile.
    is_needed: bool,
}

impl Asked {
    fn is_late(&self) -> bool {
        self.is_needed && !self.listing.has_ended()
    }
}

impl Catalog {
    pub async fn project_servers(&self, who: &Principal) -> Result<Vec<Arc<Server>>, Error> {
        let overview = self.index.overview(who.project_id()).await?;
        Ok(overview.offers.iter().map(|offer| offer.server.clone()).collect())
    }

    /// Serves stored tools. A server is asked only if it has none from its present settings, if
    /// the caller brings credentials for it, or, in the background, if its turn has come.
    pub async fn list_merged(self: &Arc<Self>, caller: &Caller) -> Result<ServedTools, CallError> {
        let (mut asked, mut unavailable) = (Vec::new(), Vec::new());
        let servers = self.project_servers(&caller.who).await?;
        for server in servers.iter().filter(|server| server.is_offered_to(&caller.who)) {
            match self.merged_access(caller, server).await {
                Ok(access) => {
                    let is_needed = access.credentials.is_personal() || !server.is_discovered();
                    // A process is launched for its tools once, and not just to check on them.
                    if is_needed || !server.is_command() {
                        let listing = self.list_in_background(&access, is_needed);
                        asked.push(Asked { access, listing, is_needed });
                    }
                }
                Err(error) => unavailable.push((server.settings.name.clone(), error)),
            }
        }
        let late = || asked.iter().filter(|it| it.is_late()).map(|it| &it.listing);
        for listing in late() {
            let _ = timeout_at(listing.deadline.into(), listing.end()).await;
        }
        let mut tools = self.merge(caller, &asked).await?;
        // With nothing else to serve, waiting delays nobody.
        let first_tries = Vec::from_iter(late().filter(|it| it.error().is_none()));
        if tools.is_empty() && !first_tries.is_empty() {
            let any = first_tries.iter().map(|listing| Box::pin(listing.end()));
            let _ = timeout(self.limits.connect_timeout, select_all(any)).await;
            tools = self.merge(caller, &asked).await?;
        }
        for it in &asked {
            let name = &it.access.server.settings.name;
            let late =
                || CallError::failed(format!("MCP server `{name}` has not listed its tools yet"));
            let error = it.listing.error().cloned().or_else(|| it.is_late().then(late));
            unavailable.extend(error.map(|error| (name.clone(), error)));
        }
        Ok(ServedTools { tools, unavailable })
    }

    async fn merge(&self, caller: &Caller, asked: &[Asked]) -> Result<Vec<Json>, CallError> {
        let overview = self.index.overview(caller.who.project_id()).await?;
        let own_listing = |server: &Server| {
            let access = &asked.iter().find(|it| it.access.server.id == server.id)?.access;
            self.upstreams.peek(access)?.upstream()?.listings.latest()
        };
        let own_offer = |offer: &Arc<Offer>| match caller.brings_credentials_for(&offer.server) {
            true => offer_from(&offer.server, own_listing(&offer.server).as_deref()),
            false => offer.clone(),
        };
        let own_names = (!caller.user_headers.is_empty())
            .then(|| Names::of_all(&Vec::from_iter(overview.offers.iter().map(own_offer))));
        let entries = own_names.as_ref().unwrap_or(&overview.names).entries.iter();
        let allowed = entries.filter(|(_, entry)| is_allowed(caller, entry));
        Ok(allowed.map(|(name, entry)| entry.definition(name)).collect())
    }

    /// Where a merged name leads. Whether the caller may go there is yet to be checked.
    pub async fn resolve(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<(Arc<Server>, Tool), CallError> {
        let offers = self.index.candidates(caller.who.project_id(), name).await?;
        if !offers.iter().any(|offer| caller.brings_credentials_for(&offer.server))
            && let Some(entry) = Names::around(name, &offers).entries.get(name)
        {
            return Ok((entry.server.clone(), entry.tool.clone()));
        }
        Box::pin(self.resolve_by_asking(caller, offers, name)).await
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
                if !is_asked || !server.is_offered_to(&caller.who) {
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
                let mut tools = listing.iter().flat_map(|listing| listing.tools());
                let tool = tools.find(|tool| plain_name(&server, tool) == name).cloned();
                unserved = unserved.or(tool.map(|tool| (server, tool)));
            }
            let names = Names::around(name, &offers);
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
        // A tool that is not served is still found, to be refused for its own reason.
        unserved.ok_or_else(|| first_error.unwrap_or_else(|| CallError::unknown_tool(name)))
    }
}

/// What a server offers if `listing` stands in for its stored tools.
fn offer_from(server: &Arc<Server>, listing: Option<&Listing>) -> Arc<Offer> {
    Offer::new(
        server,
        listing.into_iter().flat_map(Listing::tools).filter(|tool| server.serves(tool)),
    )
}

fn is_allowed(caller: &Caller, entry: &Entry) -> bool {
    entry.server.allows(&caller.who, entry.tool.name())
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
