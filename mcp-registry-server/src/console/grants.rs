//! Choosing the servers and tools that a key or a group is granted.

use std::{collections::HashSet, sync::Arc};

use askama::Template;
use mcp_core::{
    Tool,
    registry::{Group, InvalidInput, ServerGrant},
};

use super::{
    form::{Fields, Form, names_in},
    request::ConsoleRequest,
    text,
};
use crate::{Error, Server};

/// What a form offers at most. The rest can be typed.
const MAX_SERVERS: usize = 200;
const MAX_TOOLS: usize = 3000;

#[derive(Template)]
#[template(path = "grants.html")]
pub(super) struct GrantFields<'a> {
    form: &'a Form,
    servers: Vec<Arc<Server>>,
    /// Whether "every server" has a box of its own. Without one, it is what ticking nothing means.
    offers_all: bool,
}

impl askama::filters::HtmlSafe for GrantFields<'_> {}

impl<'a> GrantFields<'a> {
    pub(super) async fn new(request: &ConsoleRequest, form: &'a Form) -> Result<Self, Error> {
        let servers = request.registry.project_servers(&request.who).await?;
        Ok(Self { form, servers, offers_all: false })
    }

    pub(super) fn offering_all(self) -> Self {
        Self { offers_all: true, ..self }
    }

    /// Each server on offer, with the names of its tools while there is room for them. What is ticked
    /// is always on offer, or saving the form would drop it.
    fn offered(&self) -> impl Iterator<Item = (&Server, Vec<String>)> {
        let ticked = ticked_servers(&self.form.fields);
        let servers = self.servers.iter().enumerate();
        let servers =
            servers.filter(move |(index, it)| *index < MAX_SERVERS || ticked.contains(&*it.id));
        servers.scan(MAX_TOOLS, |room, (_, server)| {
            let tools = Some(server.stored_tools()).filter(|tools| tools.len() <= *room);
            let tools = tools.unwrap_or_default();
            *room -= tools.len();
            let names = tools.iter().map(Tool::name).map(str::to_owned);
            let names = names.chain(self.form.fields.ticked(&tools_control(&server.id)));
            Some((&**server, indexmap::IndexSet::<_>::from_iter(names).into_iter().collect()))
        })
    }
}

/// Ticks the boxes for stored grants. `None` stands for every server.
pub(super) fn tick(fields: &mut Fields, grants: Option<&[ServerGrant]>) {
    fields.set_optional("allServers", grants.is_none().then_some("on"));
    let mut whole = Vec::new();
    for grant in grants.into_iter().flatten().filter(|grant| grant.name.is_some()) {
        match &grant.tools {
            None => whole.push(grant.server.clone()),
            Some(tools) => fields.set_all(
                &tools_control(&grant.server),
                tools.iter().map(|it| text::url_encoded(it)),
            ),
        }
    }
    fields.set_all("server", whole);
}

/// For a form that is [`GrantFields::offering_all`]. `None` stands for every server.
pub(super) async fn read_or_all(
    request: &ConsoleRequest,
) -> Result<Option<Vec<ServerGrant>>, Error> {
    let grants = read(request).await?;
    match request.posted.has("allServers") {
        false => Ok(Some(grants)),
        true if grants.is_empty() && !request.posted.has("groups") => Ok(None),
        true => {
            Err(InvalidInput::general("untick “Every server”, or else all that would limit it")
                .into())
        }
    }
}

/// Grants as a list shows them.
pub(super) fn describe(grants: &[ServerGrant]) -> String {
    text::visible(&Vec::from_iter(grants.iter().map(ToString::to_string)).join(", "))
}

fn tools_control(server_id: &str) -> String {
    format!("tools.{server_id}")
}

/// What was ticked and typed. A tool that is ticked brings its server along.
pub(super) async fn read(request: &ConsoleRequest) -> Result<Vec<ServerGrant>, Error> {
    let (fields, servers) =
        (&request.posted, request.registry.project_servers(&request.who).await?);
    if !deleted_servers(fields, &servers).is_empty() {
        return Err(
            InvalidInput::general("a server that you ticked has been deleted; untick it").into()
        );
    }
    let mut grants = Vec::from_iter(ticked_servers(fields).into_iter().map(|id| {
        let tools = fields.ticked(&tools_control(id));
        if tools.is_empty() { ServerGrant::new(id) } else { ServerGrant::new(id).tools(tools) }
    }));
    for line in fields.lines("servers") {
        grants
            .push(typed(line, &servers).map_err(|problem| InvalidInput::new("servers", problem))?);
    }
    Ok(grants)
}

/// The ids of the groups that were ticked.
pub(super) fn read_groups(fields: &Fields, groups: &[Group]) -> Result<Vec<String>, Error> {
    if !deleted_groups(fields, groups).is_empty() {
        return Err(
            InvalidInput::general("a group that you ticked has been deleted; untick it").into()
        );
    }
    Ok(fields.all("groups").into())
}

pub(super) fn deleted_groups<'a>(fields: &'a Fields, groups: &[Group]) -> Vec<&'a String> {
    let present = HashSet::<_>::from_iter(groups.iter().map(|group| &group.id));
    fields.all("groups").iter().filter(|id| !present.contains(id)).collect()
}

fn deleted_servers<'a>(fields: &'a Fields, servers: &[Arc<Server>]) -> Vec<&'a str> {
    let present = HashSet::<_>::from_iter(servers.iter().map(|server| &*server.id));
    ticked_servers(fields).into_iter().filter(|id| !present.contains(id)).collect()
}

fn ticked_servers(fields: &Fields) -> indexmap::IndexSet<&str> {
    let ids = fields.typed().filter_map(|(name, value)| match name {
        "server" => Some(value),
        _ => name.strip_prefix("tools."),
    });
    ids.collect()
}

/// Reads `server` or `server: tool, tool`.
fn typed(line: &str, servers: &[Arc<Server>]) -> Result<ServerGrant, String> {
    let find = |name: &str| servers.iter().find(|it| it.settings.name == name || it.id == name);
    if let Some(server) = find(line) {
        return Ok(ServerGrant::new(&server.id));
    }
    let (name, tools) = line.rsplit_once(": ").or(line.split_once(':')).unwrap_or((line, ""));
    let name = name.trim();
    let server =
        find(name).ok_or(format!("names `{name:.200}`, which is no server of this project"))?;
    let tools = names_in(tools);
    let exists = |tool: &&String| server.stored_tools().iter().any(|it| it.name() == *tool);
    match tools.iter().find(|tool| !exists(tool)) {
        Some(_) if server.tools.is_none() => {
            Err(format!("names tools of `{name}`, whose tools are not known yet; connect it first"))
        }
        Some(tool) => Err(format!("names `{tool:.200}`, which is no tool of `{name}`")),
        None if tools.is_empty() => Err(format!("names no tool after `{name}:`")),
        None => Ok(ServerGrant::new(&server.id).tools(tools)),
    }
}
