//! A server's tools.

use std::collections::HashSet;

use askama::Template;
use mcp_core::{
    Headers, Json, Tool,
    registry::{ConnectStage, InvalidInput, McpServerConnection},
};

use super::{
    confinement::Confinement,
    page::{Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    servers::{self, Heading, Tab},
    text,
};
use crate::{Server, api::extract::Path};

/// An editor sees every tool, and a caller those that the gateway would list.
pub(super) fn shown<'a>(
    request: &'a ConsoleRequest,
    server: &'a Server,
) -> impl Iterator<Item = &'a Tool> {
    let (all, served) = match request.is_editor() {
        true => (server.stored_tools(), None),
        false => (&[][..], Some(server.tools_for(&request.who))),
    };
    all.iter().chain(served.into_iter().flatten())
}

/// The server's own hints, then what the registry holds against the tool, each with its class.
pub(super) fn badges(server: &Server, tool: &Tool) -> Vec<(&'static str, &'static str)> {
    let hints = tool.annotations().and_then(Json::to_object).unwrap_or_default();
    let has = |hint| hints.get(hint).is_some_and(|value: &Json| value.as_str() == "true");
    let badges = [
        (tool.is_read_only(), "Read-only", "good"),
        (has("destructiveHint") && !tool.is_read_only(), "Destructive", "bad"),
        (has("idempotentHint"), "Idempotent", ""),
        (has("openWorldHint"), "Open world", ""),
        (!server.settings.tools.admits(tool.name()), "Not served", "warn"),
        (server.awaits_approval(tool), "Held for review", "warn"),
    ];
    badges.into_iter().filter_map(|(is_set, text, class)| is_set.then_some((text, class))).collect()
}

#[derive(Template)]
#[template(path = "tools.html")]
struct List<'a> {
    request: &'a ConsoleRequest,
    server: &'a Server,
    heading: Heading<'a>,
    verdict: Option<&'a McpServerConnection>,
    /// For editors, like the two below.
    confinement: Option<Confinement>,
    mended: Vec<String>,
    skipped: &'a [String],
    tools: Vec<&'a Tool>,
    pager: Pager,
}

pub(super) async fn list(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    list_with(&request, &id, None).await
}

/// The list, under what the connection attempt that has just ended has to report.
pub(super) async fn list_with(
    request: &ConsoleRequest,
    id: &str,
    verdict: Option<&McpServerConnection>,
) -> Reply {
    let server = &*request.server(id).await?;
    let search = request.query.text("q").to_lowercase();
    let holds = |text: &str| search.is_empty() || text.to_lowercase().contains(&search);
    let matching = shown(request, server)
        .filter(|tool| holds(tool.name()) || tool.description().is_some_and(holds));
    let (tools, pager) = Pager::cut(&request.query, matching.collect());
    let heading = Heading::new(request, server, Tab::Tools);
    let is_shown = request.is_editor() && server.settings.http().is_none();
    let confinement = is_shown.then(|| Confinement::of(&server.to_record())).flatten();
    let (mended, skipped) = match verdict {
        Some(verdict) if verdict.connected => {
            (verdict.mended_tools.clone(), &*verdict.skipped_tools)
        }
        _ if request.is_editor() => (server.mended_tools(), &*server.features.skipped_tools),
        _ => Default::default(),
    };
    let list =
        List { request, server, heading, verdict, confinement, mended, skipped, tools, pager };
    Ok(request.page(Section::Servers, &server.settings.name, &list))
}

/// The names in a server's lists that are none of its tools, such as mistyped ones.
fn unknown_listed_tools(server: &Server) -> Vec<String> {
    let lists = &server.settings.tools;
    let offered: HashSet<_> = server.stored_tools().iter().map(Tool::name).collect();
    let listed = lists.allowed.iter().flatten().chain(&lists.denied);
    listed.filter(|name| !offered.contains(name.as_str())).map(|name| text::summary(name)).collect()
}

pub(super) fn header_control(name: &str) -> String {
    format!("header.{name}")
}

/// The visitor's own values for the headers that the server leaves to its callers.
pub(super) fn user_headers(
    request: &ConsoleRequest,
    server: &Server,
) -> Result<Headers, InvalidInput> {
    let mut headers = Headers::new();
    for name in &server.settings.user_headers {
        let control = header_control(name);
        if request.posted.has(&control) {
            let inserted = headers.insert(name, request.posted.text(&control));
            inserted.map_err(|why| InvalidInput::new(control, format!("cannot be used: {why}")))?;
        }
    }
    Ok(headers)
}
