//! Which of a caller's own headers go to which server on the merged route.

use std::sync::Arc;

use mcp_core::Headers;

use super::{Catalog, snapshot::ProjectSnapshot};
use crate::{
    CallError,
    servers::{Access, Caller, Server, origin},
};

impl Catalog {
    /// Access through the merged route, where the caller's headers may be meant for other servers.
    pub async fn merged_access(
        &self,
        caller: &Caller,
        server: &Arc<Server>,
    ) -> Result<Access, CallError> {
        if !caller.sends_headers_for(server) {
            return caller.access(server, Headers::new());
        }
        self.index.snapshot(caller.who.project_id()).await?.access(caller, server)
    }
}

impl ProjectSnapshot {
    /// Like [`Catalog::merged_access`], for a project that has been read.
    pub fn access(&self, caller: &Caller, server: &Arc<Server>) -> Result<Access, CallError> {
        match caller.sends_headers_for(server) && server.is_usable_by(&caller.who) {
            true => caller.access(server, headers_for(caller, server, self)?),
            false => caller.access(server, Headers::new()),
        }
    }
}

impl Caller {
    pub(super) fn brings_credentials_for(&self, server: &Server) -> bool {
        server.has_each_user_sign_in() || self.sends_headers_for(server)
    }

    fn sends_headers_for(&self, server: &Server) -> bool {
        self.user_headers.iter().any(|(name, _)| server.takes_header(name))
    }
}

/// Those of the caller's headers that the server takes. If a server at another origin takes one
/// too, nothing says whose credential it is, and it goes to neither.
fn headers_for(
    caller: &Caller,
    server: &Server,
    project: &ProjectSnapshot,
) -> Result<Headers, CallError> {
    let mut headers = caller.user_headers.clone();
    headers.retain(|name| server.takes_header(name));
    for (name, _) in headers.iter() {
        // Otherwise any editor could put a server in the place of the one that it is for.
        if !server.trust.is_trusted() && caller.who.chosen_servers().is_none() {
            return Err(CallError::Refused(format!(
                "on `/mcp`, `X-Upstream-{name}` goes only to a trusted server; use `/mcp/{id}`, \
                 or have an operator run `mcp-registry trust {id} --project {project}`",
                project = server.project_id,
                id = server.id
            )));
        }
        let mut takers =
            project.servers_taking(name).into_iter().flat_map(|it| it.usable_by(&caller.who));
        if let Some(rival) = takers.find(|it| origin(&it.settings) != origin(&server.settings)) {
            return Err(CallError::Refused(format!(
                "both `{}` and `{}` take `X-Upstream-{name}`, and it must not reach the wrong \
                 one; use `/mcp/{{server}}`, or a key that is limited to one of them",
                server.settings.name, rival.settings.name
            )));
        }
    }
    Ok(headers)
}
