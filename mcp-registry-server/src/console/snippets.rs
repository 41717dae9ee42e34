//! What to paste into a client so that it uses the gateway.

use askama::Template;
use mcp_core::{
    HttpUrl,
    config::{self, Client, KEY_PLACEHOLDER, KEY_VARIABLE},
    names,
    registry::InvalidInput,
};

use super::{
    page::{Reply, Section},
    servers::{Heading, Tab},
    visit::{Visit, Visiting},
};
use crate::{Error, Server, api::extract::Path};

const CLIENTS: [Client; 8] = [
    Client::ClaudeCode,
    Client::Cursor,
    Client::VsCode,
    Client::ClaudeDesktop,
    Client::Codex,
    Client::Gemini,
    Client::Windsurf,
    Client::Zed,
];

#[derive(Template)]
#[template(path = "snippets.html")]
struct Snippets<'a> {
    visit: &'a Visit,
    heading: Option<Heading<'a>>,
    url: HttpUrl,
    /// `None` for Rust.
    client: Option<Client>,
    snippet: String,
}

impl<'a> Snippets<'a> {
    fn new(visit: &'a Visit, server: Option<&'a Server>) -> Result<Self, Error> {
        let registry = format!("{}{}", visit.origin, visit.base);
        // By id, which a rename leaves as it is.
        let path = server.map(|server| format!("/{}", server.id)).unwrap_or_default();
        let url: HttpUrl = format!("{registry}/mcp{path}").parse().map_err(|_| {
            InvalidInput::general("the address at which you signed in is not a URL")
        })?;
        let client = match visit.query.text("for") {
            "rust" => None,
            other => Some(other.parse().unwrap_or(CLIENTS[0])),
        };
        let name = server.map_or("registry".into(), |s| names::prefix_from(&s.settings.name));
        let snippet = match client {
            Some(client) => config::write(client, [(&*name, &url)]),
            None => rust(&registry, server),
        };
        let heading = server.map(|server| Heading::new(visit, server, Tab::Use));
        Ok(Self { visit, heading, url, client, snippet })
    }

    fn may_need_allowed_host(&self) -> bool {
        let is_named = self.url.expose_url().domain().is_some() && !self.url.is_loopback();
        is_named && self.visit.registry.config().gateway.allow_hosts.is_empty()
    }
}

fn rust(registry: &str, server: Option<&Server>) -> String {
    let gateway = server.map_or("gateway()".into(), |s| format!("gateway_for({:?})?", s.id));
    // The client crate's tests compile this file.
    include_str!("../../templates/agent.txt")
        .replace("gateway()", &gateway)
        .replace("\"REGISTRY_URL\"", &format!("{registry:?}"))
}

pub(super) async fn for_project(visit: Visiting) -> Reply {
    Ok(visit.page(Section::Gateway, "Gateway", &Snippets::new(&visit, None)?))
}

pub(super) async fn for_server(visit: Visiting, Path(id): Path<String>) -> Reply {
    let server = visit.server(&id).await?;
    Ok(visit.page(Section::Servers, &server.settings.name, &Snippets::new(&visit, Some(&server))?))
}
