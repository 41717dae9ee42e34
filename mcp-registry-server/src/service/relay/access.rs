//! What one key may do with one server. Listing and calling ask the same questions here.

use std::sync::Arc;

use mcp_core::{Headers, Tool, registry::InvalidInput};

use super::Fault;
use crate::{Error, Principal, Registry, Server};

/// A key, and the values of its `X-Upstream-*` headers under the names that a server would get.
#[derive(Clone)]
pub(crate) struct Caller {
    pub who: Principal,
    pub user_headers: Headers,
}

/// What a caller has addressed.
#[derive(Clone)]
pub(crate) enum Scope {
    /// The tools of the whole project.
    Merged,
    Server(Arc<Server>),
}

/// Proof that a key may use a server, with the caller's own headers for it.
#[derive(Clone)]
pub(super) struct Access {
    pub who: Principal,
    pub server: Arc<Server>,
    pub user_headers: Headers,
}

impl Access {
    /// Every one of `caller`'s headers must be meant for this server: leaving one out would have
    /// the caller act as someone else without knowing.
    pub fn new(caller: Caller, server: Arc<Server>) -> Result<Self, Fault> {
        let name = &server.settings.name;
        if caller.who.grant(&server.id).is_none() {
            return Err(Error::NotFound("MCP server in this project").into());
        }
        if server.settings.disabled {
            return Err(Fault::Refused(format!("MCP server `{name}` is disabled")));
        }
        check_user_headers(&server, &caller.user_headers).map_err(Fault::Refused)?;
        Ok(Self { who: caller.who, server, user_headers: caller.user_headers })
    }

    /// Whether the server sees the caller's own credentials, so that what it says is theirs alone.
    pub fn is_personal(&self) -> bool {
        !self.user_headers.is_empty()
    }

    pub fn admits_name(&self, tool: &str) -> bool {
        self.server.settings.tools.admits(tool) && self.who.is_granted(&self.server, tool)
    }

    pub fn admits(&self, tool: &Tool) -> bool {
        self.server.serves(tool) && self.who.is_granted(&self.server, tool.name())
    }

    /// Whether the key has more of the server than some tools: its resources, prompts and tasks.
    pub fn is_whole(&self) -> bool {
        self.who.grant(&self.server.id).is_some_and(|tools| tools.admits_all())
    }

    /// Whether no rule stands between the key and any tool.
    pub fn is_unguarded(&self) -> bool {
        let settings = &self.server.settings;
        self.is_whole() && settings.tools.admits_all() && !settings.pinned
    }
}

impl Principal {
    pub(super) fn is_granted(&self, server: &Server, tool: &str) -> bool {
        self.grant(&server.id).is_some_and(|tools| tools.admits(tool))
    }
}

impl Server {
    /// The tools of the last discovery that the gateway serves to this key.
    pub(crate) fn tools_for<'a>(&'a self, who: &'a Principal) -> impl Iterator<Item = &'a Tool> {
        self.shared_tools().filter(|tool| who.is_granted(self, tool.name()))
    }

    /// The stored tools that are served to a caller who brings no credentials.
    pub(super) fn shared_tools(&self) -> impl Iterator<Item = &Tool> {
        let is_open = self.required_headers().next().is_none();
        self.stored_tools().iter().filter(move |tool| is_open && self.serves(tool))
    }

    pub(super) fn serves(&self, tool: &Tool) -> bool {
        !self.settings.disabled && self.settings.tools.admits(tool.name()) && !self.holds(tool)
    }

    pub(super) fn takes_header(&self, name: &str) -> bool {
        self.settings.user_headers.iter().any(|taken| taken.eq_ignore_ascii_case(name))
    }

    /// The user headers that have no stored value, which a caller must supply.
    pub(crate) fn required_headers(&self) -> impl Iterator<Item = &str> {
        let is_stored = |name: &str| {
            self.settings.http().is_some_and(|http| {
                http.headers.get(name).is_some_and(|value| !value.expose().trim().is_empty())
                    || http.client_credentials.is_some()
                        && name.eq_ignore_ascii_case("authorization")
            })
        };
        self.settings.user_headers.iter().map(String::as_str).filter(move |name| !is_stored(name))
    }
}

fn check_user_headers(server: &Server, supplied: &Headers) -> Result<(), String> {
    let name = &server.settings.name;
    for (header, value) in supplied.iter() {
        if !server.takes_header(header) {
            return Err(format!("MCP server `{name}` does not take `X-Upstream-{header}`"));
        }
        if value.expose().trim().is_empty() {
            return Err(format!("the header `X-Upstream-{header}` is empty"));
        }
    }
    match server.required_headers().find(|header| supplied.get(header).is_none()) {
        Some(header) => Err(format!(
            "MCP server `{name}` needs your own credential; send it as `X-Upstream-{header}`"
        )),
        None => Ok(()),
    }
}

/// An editor may lend credentials to the connect route only where there is no other way to learn a
/// server's tools. Callers of such a server are never shown the stored list.
pub(crate) fn user_headers_for_connect(server: &Server, supplied: &Headers) -> Result<(), Error> {
    if supplied.is_empty() {
        return Ok(());
    }
    let checked = match server.required_headers().next() {
        Some(_) => check_user_headers(server, supplied),
        None => {
            Err("this server requires no user header, so connect takes no `X-Upstream-*`".into())
        }
    };
    checked.map_err(|problem| InvalidInput::general(problem).into())
}

impl Registry {
    /// The server with this id or name, or else all of them.
    pub(crate) async fn scope(
        &self,
        who: &Principal,
        server: Option<&str>,
    ) -> Result<Scope, Error> {
        match server {
            Some(server) => self.usable_server(who, server).await.map(Scope::Server),
            None => Ok(Scope::Merged),
        }
    }
}
