//! Finds the name that was shortened for a client that takes no longer ones.

use mcp_core::names;

use super::{
    Catalog,
    merged::is_allowed,
    names::{Names, sign_in_tool_name},
};
use crate::{
    CallError,
    servers::{Access, Caller},
};

impl Catalog {
    /// The tool of one server that is listed as `short`.
    pub fn full_name(&self, access: &Access, short: &str) -> Option<String> {
        let running = self.upstreams.peek(access);
        let listing = running.and_then(|slot| slot.upstream()?.listings.latest());
        let tools = listing.iter().flat_map(|it| &*it.tools).chain(access.server.stored_tools());
        let mut names = tools.map(|tool| tool.name());
        names.find(|name| names::is_shortened_to(name, short)).map(Into::into)
    }

    /// The merged name that is listed as `short`. Only the servers whose names begin alike are read.
    pub async fn full_merged_name(
        &self,
        caller: &Caller,
        short: &str,
    ) -> Result<Option<String>, CallError> {
        let Some(beginning) = names::kept_by_shortening(short) else { return Ok(None) };
        let project = self.index.snapshot(caller.who.project_id()).await?;
        let offers = project.offers_for_names_beginning(beginning);
        let offers = Vec::from_iter(offers.map(|offer| {
            self.own_offer(caller, project.access(caller, &offer.server).ok().as_ref(), offer)
        }));
        let tools = Names::beginning_with(beginning, &offers).entries.into_iter();
        let usable = offers.iter().filter(|offer| offer.server.is_usable_by(&caller.who));
        let mut names =
            (tools.filter(|(_, entry)| is_allowed(caller, entry)).map(|(name, _)| name))
                .chain(usable.map(|offer| sign_in_tool_name(&offer.server.settings.name)));
        Ok(names.find(|name| names::is_shortened_to(name, short)))
    }
}
