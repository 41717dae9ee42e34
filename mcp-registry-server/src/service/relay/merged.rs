//! The tools of a whole project behind one address.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::{join_all, select_all};
use mcp_core::{Headers, Json, Tool};
use tokio::time::{timeout, timeout_at};

use super::{
    Caller, Fault, ServedTools,
    access::Access,
    directory::{Directory, Entry, Names, plain_name},
    listing::Listing,
    pool::Purpose,
    surveys::Survey,
};
use crate::{Registry, Server};

/// Where a merged name leads. Whether the key may go there is yet to be checked.
pub(super) struct Route {
    pub server: Arc<Server>,
    pub tool: Tool,
    pub user_headers: Headers,
}

/// Listings that stand in for stored tools, by server id.
type Live<'a> = HashMap<&'a str, Arc<Listing>>;

impl Registry {
    /// Serves stored tools. A server is asked only if it has none from its present settings, if
    /// the caller brings credentials for it, or, in the background, if its turn has come.
    pub(super) async fn list_merged(&self, caller: &Caller) -> Result<ServedTools, Fault> {
        let directory = self.directory(&caller.who).await?;
        let (mut surveys, mut unavailable) = (Vec::new(), Vec::new());
        let is_usable =
            |it: &&Arc<Server>| !it.settings.disabled && caller.who.grant(&it.id).is_some();
        for server in directory.servers.iter().filter(is_usable) {
            match directory.access(caller, server) {
                Ok(access) => {
                    let is_needed = access.is_personal() || !server.is_discovered();
                    // A process is launched for its tools once, and not just to check on them.
                    if is_needed || server.settings.http().is_some() {
                        surveys.push((self.survey(&access, is_needed), access, is_needed));
                    }
                }
                Err(fault) => unavailable.push((server.settings.name.clone(), fault)),
            }
        }
        let awaited = || surveys.iter().filter(|(it, _, is_needed)| *is_needed && !it.has_ended());
        for (survey, ..) in awaited() {
            let _ = timeout_at(survey.deadline.into(), survey.end()).await;
        }
        let mut tools = self.merge(caller, &surveys).await?;
        // With nothing else to serve, waiting delays nobody.
        let first_tries = Vec::from_iter(awaited().filter(|(it, ..)| it.fault().is_none()));
        if tools.is_empty() && !first_tries.is_empty() {
            let any = first_tries.iter().map(|(survey, ..)| Box::pin(survey.end()));
            let patience = self.0.config.limits.connect_timeout;
            let _ = timeout(patience, select_all(any)).await;
            tools = self.merge(caller, &surveys).await?;
        }
        for (survey, access, is_needed) in &surveys {
            let name = &access.server.settings.name;
            let is_late = *is_needed && !survey.has_ended();
            let late =
                || Fault::failed(format!("MCP server `{name}` has not listed its tools yet"));
            let fault = survey.fault().cloned().or_else(|| is_late.then(late));
            unavailable.extend(fault.map(|fault| (name.clone(), fault)));
        }
        Ok(ServedTools { tools, unavailable })
    }

    async fn merge(
        &self,
        caller: &Caller,
        surveys: &[(Arc<Survey>, Access, bool)],
    ) -> Result<Vec<Json>, Fault> {
        let directory = self.directory(&caller.who).await?;
        let personal = surveys.iter().map(|(_, access, _)| access).filter(|it| it.is_personal());
        let live: Live = personal
            .filter_map(|access| {
                let listing = self.relay().pool.peek(access)?.upstream()?.listings.latest()?;
                Some((access.server.id.as_str(), listing))
            })
            .collect();
        let own_names;
        let names = if caller.user_headers.is_empty() {
            &directory.names
        } else {
            own_names = names_for(caller, directory.servers.iter(), &live);
            &own_names
        };
        let granted = names.entries.iter().filter(|(_, entry)| is_granted(caller, entry));
        Ok(granted.map(|(name, entry)| entry.definition(name)).collect())
    }

    pub(super) async fn route(&self, caller: &Caller, name: &str) -> Result<Route, Fault> {
        // Any server of the project could have a claim to a caller's own header.
        let directory = match caller.user_headers.is_empty() {
            true => self.vicinity(&caller.who, name).await?,
            false => Box::pin(self.directory(&caller.who)).await?,
        };
        match directory.names.entries.get(name).filter(|_| caller.user_headers.is_empty()) {
            Some(Entry { server, tool, .. }) => Ok(Route {
                server: server.clone(),
                tool: tool.clone(),
                user_headers: Headers::new(),
            }),
            None => Box::pin(self.search(caller, &directory, name)).await,
        }
    }

    /// Looks among the tools for the caller's own credentials, and then among those that servers
    /// have now: a client may have listed them through another replica, or not at all.
    async fn search(
        &self,
        caller: &Caller,
        directory: &Directory,
        name: &str,
    ) -> Result<Route, Fault> {
        let candidates = Vec::from_iter(directory.candidates(name));
        let is_usable =
            |it: &&&Arc<Server>| !it.settings.disabled && caller.who.grant(&it.id).is_some();
        let route = |server: &Arc<Server>, tool: &Tool| {
            let user_headers = directory.headers_for(caller, server)?;
            Ok(Route { server: server.clone(), tool: tool.clone(), user_headers })
        };
        let (mut live, mut first_fault) = (Live::new(), None);
        for asks_all in [false, true] {
            let age =
                if asks_all { self.gateway_config().pin_check_interval } else { Duration::MAX };
            let asked = candidates.iter().filter(is_usable);
            let asked = asked.filter(|server| asks_all || is_personal(caller, server));
            let listings = asked.map(|&server| async move {
                let access = directory.access(caller, server)?;
                let upstream = self.lease(&access, Purpose::Request).await?;
                Ok::<_, Fault>((server.id.as_str(), self.listing(&upstream, server, age).await?))
            });
            for listed in join_all(listings).await {
                match listed {
                    Ok((id, listing)) => drop(live.insert(id, listing)),
                    Err(fault) => drop(first_fault.get_or_insert(fault)),
                }
            }
            let names = names_for(caller, candidates.iter().copied(), &live);
            if let Some(entry) = names.entries.get(name) {
                return route(&entry.server, &entry.tool);
            }
            if let Some(instead) = names.clashes.get(name) {
                return Err(clash(caller, name, instead, &names));
            }
            if first_fault.is_some() {
                break;
            }
        }
        // A tool that is not served is still routed, to be refused for its own reason.
        let listed = candidates.iter().filter_map(|it| Some((it, live.get(it.id.as_str())?)));
        let mut tools =
            listed.flat_map(|(server, it)| it.tools.iter().map(move |tool| (server, tool)));
        match tools.find(|(server, tool)| plain_name(server, tool) == name) {
            Some((server, tool)) => route(server, tool),
            None => Err(first_fault.unwrap_or_else(|| Fault::unknown_tool(name))),
        }
    }
}

fn is_granted(caller: &Caller, entry: &Entry) -> bool {
    caller.who.is_granted(&entry.server, entry.tool.name())
}

fn is_personal(caller: &Caller, server: &Server) -> bool {
    caller.user_headers.iter().any(|(name, _)| server.takes_header(name))
}

fn names_for<'a>(
    caller: &Caller,
    servers: impl Iterator<Item = &'a Arc<Server>>,
    live: &'a Live,
) -> Names {
    Names::of(servers.flat_map(|server| {
        let tools: Vec<_> = match live.get(server.id.as_str()) {
            Some(listing) => listing.tools.iter().filter(|tool| server.serves(tool)).collect(),
            None if is_personal(caller, server) => Vec::new(),
            None => server.shared_tools().collect(),
        };
        tools.into_iter().map(move |tool| (server, tool))
    }))
}

fn clash(caller: &Caller, name: &str, instead: &[String], names: &Names) -> Fault {
    let choices = instead.iter().filter_map(|name| {
        let entry = names.entries.get(name).filter(|entry| is_granted(caller, entry))?;
        Some(format!("`{name}` of server `{}`", entry.server.settings.name))
    });
    match choices.collect::<Vec<_>>().join(" or ") {
        choices if choices.is_empty() => Fault::unknown_tool(name),
        choices => Fault::Refused(format!(
            "tools of several servers would be named `{name}`; call {choices}, or rename a server"
        )),
    }
}

impl Directory {
    fn access(&self, caller: &Caller, server: &Arc<Server>) -> Result<Access, Fault> {
        let user_headers = self.headers_for(caller, server)?;
        Access::new(Caller { who: caller.who.clone(), user_headers }, server.clone())
    }

    /// Those of the caller's headers that the server takes. If a server at another origin takes
    /// one too, nothing says whose credential it is, and it goes to neither.
    fn headers_for(&self, caller: &Caller, server: &Server) -> Result<Headers, Fault> {
        let origin = |server: &Server| server.settings.http().map(|http| http.url.origin());
        let mut headers = caller.user_headers.clone();
        headers.retain(|name| server.takes_header(name) && caller.who.grant(&server.id).is_some());
        for (name, _) in headers.iter() {
            // Otherwise any editor could put a server in the place of the one that it is for.
            if !server.standing.is_trusted() && !caller.who.has_chosen_servers() {
                return Err(Fault::Refused(format!(
                    "on `/mcp`, `X-Upstream-{name}` goes only to a trusted server; use `/mcp/{id}`, \
                     or have an operator run `mcp-registry trust {id}`",
                    id = server.id
                )));
            }
            let mut rivals = self.personal.iter().filter(|it| caller.who.grant(&it.id).is_some());
            if let Some(rival) =
                rivals.find(|it| it.takes_header(name) && origin(it) != origin(server))
            {
                return Err(Fault::Refused(format!(
                    "both `{}` and `{}` take `X-Upstream-{name}`, and it must not reach the wrong \
                     one; use `/mcp/{{server}}`, or a key that is limited to one of them",
                    server.settings.name, rival.settings.name
                )));
            }
        }
        Ok(headers)
    }
}
