//! The list of servers, the heading of a server's pages, and connecting and deleting.

use askama::Template;
use mcp_core::{
    Transport,
    registry::{
        ConnectStage, ListQuery, McpServerConnection, McpServerSummary, ServerSettings,
        ServerState, ServerStatus,
    },
    secrets::masking::Masker,
};

use super::{
    command_line,
    page::{Confirmation, Reply, Section},
    pager::{PAGE_SIZE, Pager},
    request::{ConsoleRequest, Id, SignedIn},
    text, tools,
};
use crate::{Error, Server, api::extract::Path};

/// The word for a state, and the class that colours it.
pub(super) fn describe(status: &ServerStatus) -> (String, &'static str) {
    let tone = match status.state {
        ServerState::Up => "good",
        ServerState::Down | ServerState::Damaged => "bad",
        ServerState::Starting | ServerState::NeedsTrust => "warn",
        _ => "off",
    };
    (text::sentence(&status.state.to_string()).replace('.', ""), tone)
}

#[derive(Template)]
#[template(path = "servers.html")]
struct List<'a> {
    request: &'a ConsoleRequest,
    rows: Vec<Row>,
    pager: Pager,
}

struct Row {
    id: String,
    name: String,
    tool_count: Option<u64>,
    /// For editors.
    summary: Option<McpServerSummary>,
    held_count: Option<String>,
}

fn address(server: &McpServerSummary) -> String {
    let url = server.url.as_ref().map(|url| Masker::default().url(url.expose()));
    text::summary(
        url.as_deref().and_then(|url| Some(url.split_once("://")?.1)).unwrap_or("Command"),
    )
}

pub(super) async fn list(request: SignedIn) -> Reply {
    let (rows, pager) =
        if request.is_editor() { registered(&request).await? } else { usable(&request).await? };
    Ok(request.page(Section::Servers, "Servers", &List { request: &request, rows, pager }))
}

async fn registered(request: &ConsoleRequest) -> Result<(Vec<Row>, Pager), Error> {
    let fetch = |page: usize| {
        let query = ListQuery::new().page(page as u64).page_size(PAGE_SIZE as u64);
        request.registry.list_servers(&request.who, query.search(request.query.text("q")))
    };
    let wanted = Pager::wanted(&request.query);
    let mut list = fetch(wanted).await?;
    let pager = Pager::new(&request.query, list.total_mcp_servers as usize);
    if pager.number != wanted {
        list = fetch(pager.number).await?;
    }
    let mut rows = Vec::new();
    for server in &list.mcp_servers {
        let pinned = match server.pinned {
            true => request.registry.servers.find(request.who.project_id(), &server.id).await?,
            false => None,
        };
        rows.push(Row {
            id: server.id.clone(),
            name: server.name.clone(),
            tool_count: server.tool_count,
            summary: Some(server.clone()),
            held_count: pinned.as_deref().and_then(held_count),
        });
    }
    Ok((rows, pager))
}

/// How many tools are held for review, if any are. Comparing changed ones is slow, so it stops early.
fn held_count(server: &Server) -> Option<String> {
    match server.stored_tools().iter().filter(|tool| server.awaits_approval(tool)).take(10).count()
    {
        0 => None,
        10 => Some("10+".into()),
        count => Some(count.to_string()),
    }
}

async fn usable(request: &ConsoleRequest) -> Result<(Vec<Row>, Pager), Error> {
    let all = request.registry.project_servers(&request.who).await?;
    let search = request.query.text("q").to_lowercase();
    let matching = all.iter().filter(|server| {
        server.is_usable_by(&request.who) && server.settings.name.to_lowercase().contains(&search)
    });
    let (servers, pager) = Pager::cut(&request.query, matching.collect());
    let rows = servers.into_iter().map(|server| Row {
        id: server.id.clone(),
        name: server.settings.name.clone(),
        tool_count: server.tools.as_ref().map(|_| tools::shown(request, server).count() as u64),
        summary: None,
        held_count: None,
    });
    Ok((rows.collect(), pager))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Tools,
    Changes,
    Use,
    Settings,
}

#[derive(Template)]
#[template(path = "heading.html")]
pub(super) struct Heading<'a> {
    request: &'a ConsoleRequest,
    server: &'a Server,
    tab: Tab,
    /// For editors.
    pub status: Option<ServerStatus>,
    /// The server's page.
    pub path: String,
}

impl<'a> Heading<'a> {
    pub(super) fn new(request: &'a ConsoleRequest, server: &'a Server, tab: Tab) -> Self {
        let status = request.is_editor().then(|| request.registry.status(server));
        Self {
            request,
            server,
            tab,
            status,
            path: format!("{}/servers/{}", request.project_path, server.id),
        }
    }

    pub fn needs_trust(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.state == ServerState::NeedsTrust)
    }

    pub fn is_starting(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.state == ServerState::Starting)
    }

    /// A server that has not connected may be waiting for a sign-in that nobody has set up yet.
    fn offers_sign_in(&self) -> bool {
        let Server { settings, connected, .. } = self.server;
        let may_need_one = settings.http().is_some() && !connected && !settings.disabled;
        self.server.has_each_user_sign_in()
            || self.request.is_editor() && (settings.sign_in.is_some() || may_need_one)
    }

    fn is_trusted(&self) -> bool {
        self.server.trust.is_trusted()
    }
}

/// A server's URL or command line, masked.
pub(super) fn target(settings: &ServerSettings) -> String {
    let mut masker = Masker::default();
    text::summary(&match &settings.transport {
        Transport::Http(http) => masker.url(http.url.expose()),
        Transport::Stdio(stdio) => command_line::join(
            [stdio.command.clone()]
                .into_iter()
                .chain(masker.arguments(&stdio.command, &stdio.args)),
        ),
    })
}

impl askama::filters::HtmlSafe for Heading<'_> {}

pub(super) async fn connect(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.registry.server(&request.who, &id).await?;
    if server.settings.disabled {
        return Ok(request.redirect(&format!("/servers/{id}?done=disabled")));
    }
    let headers = tools::user_headers(&request, &server)?;
    let verdict = request.registry.connect_server_with(&request.who, &id, &headers).await?;
    if verdict.connected && verdict.skipped_tools.is_empty() && verdict.mended_tools.is_empty() {
        let server = request.registry.server(&request.who, &id).await?;
        let done = if held_count(&server).is_some() { "held" } else { "connected" };
        return Ok(request.redirect(&format!("/servers/{id}?done={done}")));
    }
    tools::list_with(&request, &id, Some(&verdict)).await
}

/// What failed, and what to look at.
pub(super) fn explain(verdict: &McpServerConnection) -> (&'static str, &'static str) {
    match verdict.stage.unwrap_or(ConnectStage::Unknown) {
        ConnectStage::Trust => ("trust", "It would use the registry’s own host or network."),
        ConnectStage::Credentials => ("credentials", "Enter them again in the settings."),
        ConnectStage::Launch => ("launch", "The command must exist on the registry’s host."),
        ConnectStage::NameLookup => ("name lookup", "Check the host name in the URL."),
        ConnectStage::Connection => {
            ("connection", "Check that it runs and can be reached from the registry.")
        }
        ConnectStage::Tls => ("TLS", "Check the server’s certificate."),
        ConnectStage::Token => ("token", "Check the client id, secret and scope."),
        ConnectStage::Handshake => {
            ("handshake", "Check the address or arguments, and any credentials.")
        }
        _ => ("listing", "The server answered, but did not list its tools."),
    }
}

pub(super) async fn confirm_deletion(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.registry.server(&request.who, &id).await?;
    let question = Confirmation {
        request: &request,
        verb: "Delete",
        object: &format!("“{}”", server.settings.name),
        consequence: "Its settings, secrets and tools are removed, and the gateway stops serving \
            it. This cannot be undone.",
        back: &format!("/servers/{id}/settings"),
    };
    Ok(request.page(Section::Servers, "Delete a server", &question))
}

pub(super) async fn delete(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    request.registry.delete_server(&request.who, &id).await?;
    Ok(request.redirect("/servers?done=deleted"))
}
