//! An operator reads a server's target, and trusts it.

use askama::Template;
use indexmap::IndexMap;
use mcp_core::{
    HttpUrl, Secret,
    registry::{AuditEvent, AuditQuery, McpServer, Role},
    secrets::masking::{MASK, Masker, has_mask},
};

use super::{
    command_line,
    confinement::{self, Confinement},
    editing,
    page::{Reply, Section},
    request::{ConsoleRequest, Id, SignedIn},
    text,
};
use crate::api::extract::Path;

#[derive(Template)]
#[template(path = "trust.html")]
struct Trust<'a> {
    request: &'a ConsoleRequest,
    server: McpServer,
    /// The variables that may choose what runs. The others are mere credentials.
    to_review: IndexMap<String, Secret>,
    /// The latest, newest first.
    events: Vec<AuditEvent>,
}

impl Trust<'_> {
    /// The one place where masks come off, and only when the operator asks.
    fn is_masked(&self) -> bool {
        let command = self.server.command.as_deref().unwrap_or_default();
        let args = Masker::default().arguments(command, &self.server.args);
        let hides_something = !self.to_review.is_empty() || args.iter().any(|arg| has_mask(arg));
        hides_something && !self.request.posted.has("reveal")
    }

    /// Each variable as a line, with its value if it is one to review and the masks are off.
    fn variables(&self) -> impl Iterator<Item = String> {
        let is_masked = self.is_masked();
        self.server.env_names.iter().map(move |name| {
            let value = self.to_review.get(name).filter(|_| !is_masked);
            let value = value.map_or(MASK.into(), |value| command_line::join([value.expose()]));
            text::visible(&format!("{name}={value}"))
        })
    }

    fn command_line(&self, command: &str) -> String {
        let args = match self.is_masked() {
            true => Masker::default().arguments(command, &self.server.args),
            false => self.server.args.iter().map(|arg| arg.expose().to_owned()).collect(),
        };
        text::visible(&command_line::join([command.to_owned()].into_iter().chain(args)))
    }

    /// Trust is about where a URL leads, so its masks can stay.
    fn urls(&self) -> impl Iterator<Item = (&'static str, String)> {
        let token_url = self.server.auth_config.as_ref().and_then(|auth| auth.token_url.as_ref());
        let urls = [("URL", self.server.url.as_ref()), ("Token URL", token_url)].into_iter();
        urls.filter_map(|(label, url)| {
            // As it is requested, so that no odd spelling disguises the host.
            let url: HttpUrl = url?.expose().parse().ok()?;
            Some((label, Masker::default().url(url.expose_url().as_str())))
        })
    }
}

pub(super) async fn show(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    request.who.require(Role::Operator)?;
    let server = request.registry.server(&request.who, &id).await?;
    let query = AuditQuery { server: Some(id), limit: Some(10), ..AuditQuery::default() };
    let events = request.registry.audit_log(&request.who, query).await?.events;
    let (to_review, server) = (server.settings.env_to_review(), server.to_record());
    Ok(request.page(
        Section::Servers,
        "Trust a server",
        &Trust { request: &request, server, to_review, events },
    ))
}

pub(super) async fn grant(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    if request.posted.has("reveal") {
        return show(request, Path(Id { id })).await;
    }
    request.registry.trust_server(&request.who, &id, Some(request.posted.revision()?)).await?;
    Ok(editing::connect_next(&request, &id))
}
