//! Adding the servers of a config file, after showing what it holds and asking for what it lacks.

mod preview;
mod source;

use std::collections::HashSet;

use askama::Template;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use mcp_core::{
    config::{Client, Entry, Missing},
    registry::{InvalidInput, McpServerUpdate, NewMcpServer, NewMcpServers, Role, ServerSettings},
};
pub(super) use source::check_typed;

use self::{
    preview::{Preview, Row, value_control},
    source::{CARRIED, carried, missing, read, to_server},
};
use super::{
    editing,
    form::{Fields, Form},
    page::{Reply, Section},
    request::{ConsoleRequest, SignedIn},
    text,
};
use crate::{Error, Server};

const CONNECTS_AT_ONCE: usize = 4;

#[derive(Template)]
#[template(path = "import.html")]
struct Import<'a> {
    request: &'a ConsoleRequest,
    form: &'a Form,
    preview: &'a Preview,
}

/// The box that says that a placeholder is the real value.
fn keep_control(value: &Missing) -> String {
    format!("keep.{}", value_control(value))
}

fn variable_label(variable: &Missing) -> &str {
    match variable {
        Missing::Env(name) | Missing::Input(name) | Missing::File(name) => name,
        Missing::Workspace => "Workspace folder",
        _ => "Home directory",
    }
}

fn page(request: &ConsoleRequest, form: &Form, preview: &Preview) -> Response {
    let import = Import { request, form, preview };
    form.with_status(request.page(Section::Servers, "Add from a config file", &import))
}

pub(super) async fn blank(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    Ok(page(&request, &Form::default(), &Preview::default()))
}

/// Takes over from a form for one server, in which `config` was pasted or dropped.
pub(super) async fn begin(request: &ConsoleRequest, config: &str) -> Reply {
    let mut fields = Fields::default();
    for (name, value) in request.posted.typed().filter(|(_, value)| *value != config) {
        match name {
            "fileName" | "then" => fields.set(name, value),
            _ => fields.set(&format!("{CARRIED}{name}"), value),
        }
    }
    fields.set("config", config);
    go_on(request, fields).await
}

pub(super) async fn add(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    go_on(&request, request.posted.clone()).await
}

async fn go_on(request: &ConsoleRequest, mut fields: Fields) -> Reply {
    let is_dropped = fields.has("fileName");
    if is_dropped {
        let client = Client::from_path(fields.text("fileName").as_ref());
        fields.set("client", client.map_or("", Client::id));
    }
    let preview = match Preview::new(request, &fields).await {
        Ok(preview) => preview,
        Err(error) => {
            return Ok(page(request, &Form::refused(fields, &error), &Preview::default()));
        }
    };
    let wants_to_add = !is_dropped && matches!(fields.text("then"), "connect" | "stop");
    let was_shown = fields.text("shown") == preview.digest;
    if !(wants_to_add && was_shown) {
        preview.fill_in(&mut fields);
    }
    if !(wants_to_add && (was_shown || !fields.has("shown") && preview.is_plain())) {
        return Ok(page(request, &Form::new(fields), &preview));
    }
    match store(request, &preview, &fields).await {
        Ok(added) => Ok(connect(request, &added).await),
        Err(error) => Ok(page(request, &Form::refused(fields, &error), &preview)),
    }
}

async fn store(
    request: &ConsoleRequest,
    preview: &Preview,
    fields: &Fields,
) -> Result<Vec<Server>, Error> {
    let open =
        preview.variables.keys().chain(preview.rows.iter().flat_map(|row| &row.placeholders));
    let values = open.map(|value| match (value, fields.text(&value_control(value))) {
        (Missing::Placeholder(it), "") if fields.has(&keep_control(value)) => {
            (value, it.text.expose())
        }
        typed => typed,
    });
    let entries = read(fields, values.filter(|(_, value)| !value.is_empty()))?.entries;
    let chosen =
        Vec::from_iter(preview.usable().filter(|row| fields.all("take").contains(&row.id)));
    let typed = carried(fields)?;
    let has_secrets =
        !(typed.headers.is_absent() && typed.env.is_absent() && typed.auth_config.is_absent());
    if chosen.is_empty() {
        return Err(InvalidInput::general("tick the servers to add").into());
    } else if chosen.len() > 1 && has_secrets {
        let problem = "the credentials that you typed are for one server, so tick only one";
        return Err(InvalidInput::general(problem).into());
    }
    let registered = request.registry.project_servers(&request.who).await?;
    let mut names: HashSet<_> = registered.iter().map(|server| &*server.settings.name).collect();
    let mut batch = Vec::new();
    for row in chosen {
        batch.push(complete(request, row, &entries[row.index], &typed, fields)?);
        if !names.insert(fields.text(&row.name_control())) {
            return Err(
                InvalidInput::new(row.name_control(), "is the name of another server").into()
            );
        }
    }
    let mut added = Vec::new();
    for batch in batch.chunks(NewMcpServers::MAX) {
        added.extend(request.registry.create_servers(&request.who, batch.to_vec()).await?);
    }
    Ok(added)
}

/// The server of a row, under the name that it was given.
fn complete(
    request: &ConsoleRequest,
    row: &Row,
    entry: &Entry,
    typed: &McpServerUpdate,
    fields: &Fields,
) -> Result<NewMcpServer, InvalidInput> {
    if let Some(value) = missing(entry).first() {
        return Err(InvalidInput::new(value_control(value), "is required"));
    }
    let unusable =
        |why| InvalidInput::new(row.name_control(), format!("server cannot be added: {why}"));
    let server = to_server(request, entry, typed).map_err(unusable)?.to_input().fields().clone();
    let new = NewMcpServer::from(server.name(fields.text(&row.name_control())));
    ServerSettings::new(new.clone(), &request.registry.config().input_limits)
        .map_err(|invalid| unusable(invalid.to_string()))?;
    Ok(new)
}

async fn connect(request: &ConsoleRequest, added: &[Server]) -> Response {
    if let [server] = added {
        return editing::after_saving(request, server);
    }
    if request.posted.text("then") == "connect" {
        let enabled = added.iter().filter(|server| !server.settings.disabled);
        // The list shows how each attempt ended.
        let connect = async |server: &Server| {
            let attempt = request.registry.connect_server(&request.who, &server.id).await;
            attempt.err().inspect(Error::log_cause);
        };
        stream::iter(enabled).for_each_concurrent(CONNECTS_AT_ONCE, connect).await;
    }
    request.redirect("/servers?done=added")
}
