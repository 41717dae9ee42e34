//! What to paste into a client so that it uses the gateway.

use std::sync::Arc;

use askama::Template;
use mcp_core::{
    HttpUrl,
    config::{self, Client, GatewayEntry, KEY_PLACEHOLDER, KEY_VARIABLE},
    registry::{InvalidInput, TOOLS_BY_SEARCH, TOOLS_PARAMETER},
};

use super::{
    page::{self, Reply, Section},
    request::{ConsoleRequest, Id, SignedIn},
    servers::{Heading, Tab},
};
use crate::{Error, Server, api::extract::Path};

const CLIENTS: [Client; 9] = [
    Client::ClaudeCode,
    Client::Cursor,
    Client::VsCode,
    Client::ClaudeDesktop,
    Client::Codex,
    Client::Gemini,
    Client::OpenCode,
    Client::Windsurf,
    Client::Zed,
];
/// The gateway's page names this many of the servers that need an entry of their own.
const MAX_PERSONAL: usize = 20;

#[derive(Template)]
#[template(path = "snippets.html")]
struct Snippets<'a> {
    request: &'a ConsoleRequest,
    heading: Option<Heading<'a>>,
    url: HttpUrl,
    /// `None` for Rust.
    client: Option<Client>,
    snippet: String,
    /// The same with no key, for a client that signs in.
    keyless_snippet: Option<String>,
    is_searched: bool,
    /// Each header that the caller must supply, and where the snippet takes its value from.
    own_headers: Vec<(String, String)>,
    /// The servers that the snippet cannot reach, because they need the caller's own headers.
    personal: Vec<Arc<Server>>,
}

impl<'a> Snippets<'a> {
    fn new(request: &'a ConsoleRequest, server: Option<&'a Server>) -> Result<Self, Error> {
        // By id, which a rename leaves as it is.
        let url = request.gateway_url(server.map(|server| &*server.id))?;
        let client = match request.query.text("for") {
            "rust" => None,
            other => Some(other.parse().unwrap_or(CLIENTS[0])),
        };
        let name = server.map_or("registry", |server| &server.settings.name);
        let entry = GatewayEntry::new(name, url)
            .project(request.who.project_id())
            .user_headers(server.into_iter().flat_map(Server::required_headers));
        let is_searched =
            server.is_none() && request.query.text(TOOLS_PARAMETER) == TOOLS_BY_SEARCH;
        let entry = if is_searched { entry.with_search() } else { entry };
        let url = entry.url().clone();
        // Like most clients, a Rust program takes them from its environment.
        let sources = entry.user_header_sources(client.unwrap_or(CLIENTS[0]));
        let own_headers = Vec::from_iter(sources.map(|(name, source)| (name.to_owned(), source)));
        let keyless_snippet =
            client.map(|client| config::write(client, &[entry.clone().signing_in()]));
        let snippet = match client {
            Some(client) => config::write(client, &[entry]),
            None => {
                page::html(&RustSnippet { request, server, is_searched, own_headers: &own_headers })
            }
        };
        let heading = server.map(|server| Heading::new(request, server, Tab::Use));
        Ok(Self {
            request,
            heading,
            url,
            client,
            snippet,
            keyless_snippet,
            is_searched,
            own_headers,
            personal: Vec::new(),
        })
    }

    /// What the link to another client's snippet begins with.
    fn tab_link(&self) -> &'static str {
        if self.is_searched { "?tools=search&for=" } else { "?for=" }
    }

    fn has_variables(&self) -> bool {
        self.client.is_none_or(Client::has_variables)
    }

    fn may_need_allowed_host(&self) -> bool {
        let is_named = self.url.expose_url().domain().is_some() && !self.url.is_loopback();
        is_named && self.request.registry.config().gateway.allow_hosts.is_empty()
    }
}

#[derive(Template)]
#[template(path = "agent.txt")]
struct RustSnippet<'a> {
    request: &'a ConsoleRequest,
    server: Option<&'a Server>,
    is_searched: bool,
    own_headers: &'a [(String, String)],
}

impl ConsoleRequest {
    /// The gateway's URL as this browser knows the registry: for one server, or else for all.
    pub(super) fn gateway_url(&self, server_id: Option<&str>) -> Result<HttpUrl, InvalidInput> {
        let path = server_id.map(|id| format!("/{id}")).unwrap_or_default();
        let configured = self.registry.config().sign_in.public_url.as_ref();
        let root = configured.map_or(format!("{}{}", self.origin, self.base), ToString::to_string);
        format!("{root}/mcp{path}")
            .parse()
            .map_err(|_| InvalidInput::general("the address at which you signed in is not a URL"))
    }
}

pub(super) async fn for_project(request: SignedIn) -> Reply {
    let all = request.registry.project_servers(&request.who).await?;
    let personal = all.iter().filter(|server| {
        server.is_usable_by(&request.who) && server.required_headers().next().is_some()
    });
    let personal = personal.take(MAX_PERSONAL).cloned().collect();
    Ok(request.page(
        Section::Gateway,
        "Gateway",
        &Snippets { personal, ..Snippets::new(&request, None)? },
    ))
}

pub(super) async fn for_server(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.server(&id).await?;
    Ok(request.page(
        Section::Servers,
        &server.settings.name,
        &Snippets::new(&request, Some(&server))?,
    ))
}
