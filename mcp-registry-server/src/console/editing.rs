//! Adding a server, and changing its settings.

use std::collections::BTreeSet;

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use mcp_core::{
    registry::{InvalidInput, McpServerUpdate, Patch, Role},
    secrets::masking::has_mask,
};

use super::{
    form::{Fields, Form},
    import,
    page::{Reply, Section},
    pasted,
    request::{ConsoleRequest, Id, SignedIn},
    servers::{Heading, Tab},
    settings::{SANDBOX_FIELDS, Shown, TIMEOUT_FIELDS},
};
use crate::{Error, Server, api::extract::Path};

/// With the sandbox, the deadlines and `sharing`, the fields under "More settings".
const ADVANCED: &[&str] = &[
    "description",
    "cwd",
    "rate",
    "pinned",
    "disabled",
    "allowedTools",
    "deniedTools",
    "userHeaders",
];

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings<'a> {
    request: &'a ConsoleRequest,
    /// `None` for a new server.
    heading: Option<Heading<'a>>,
    form: &'a Form,
    /// The names to choose from, once the server's tools are known.
    tools: Option<BTreeSet<&'a str>>,
    /// The origin to which the form would send the stored headers, if it is a new one.
    new_origin: Option<String>,
}

impl Settings<'_> {
    /// What was typed there, and any error about it, must not be folded away.
    fn opens_advanced(&self) -> bool {
        let mut names = ADVANCED.iter().chain(&SANDBOX_FIELDS).chain(&TIMEOUT_FIELDS);
        self.heading.is_some()
            || names.any(|name| self.form.fields.has(name))
            || !matches!(self.form.fields.text("sharing"), "" | "caller")
    }

    fn mask_hint(&self, name: &str) -> &'static str {
        let hint = "A part that could be a key is masked. Leave its mask to keep it.";
        if has_mask(self.form.fields.text(name)) { hint } else { "" }
    }

    fn secret_hint(&self) -> &'static str {
        if self.heading.is_some() {
            "Leave it blank to keep the stored one, unless its type, the origin, the tenant or the token URL changes."
        } else {
            ""
        }
    }
}

fn page(request: &ConsoleRequest, server: Option<&Server>, form: Form) -> Response {
    let form = &form.showing_at("args", "command");
    let heading = server.map(|server| Heading::new(request, server, Tab::Settings));
    let title = server.map_or("Add a server", |server| &server.settings.name);
    let tools = server.and_then(tool_names);
    let record = server.map(|server| server.settings.to_record(&server.id));
    let with_headers = record.filter(|record| record.headers.iter().flatten().next().is_some());
    let new_origin = with_headers.and_then(|record| record.other_origin(form.fields.text("url")));
    let settings = Settings { request, heading, form, tools, new_origin };
    form.with_status(request.page(Section::Servers, title, &settings))
}

/// The server's tools, and any other that its lists name, so that saving drops none of those.
fn tool_names(server: &Server) -> Option<BTreeSet<&str>> {
    let lists = &server.settings.tools;
    let listed = lists.allowed.iter().flatten().chain(&lists.denied).map(String::as_str);
    let offered = server.tools.as_ref().filter(|tools| !tools.is_empty())?;
    Some(offered.iter().map(|tool| tool.name()).chain(listed).collect())
}

pub(super) async fn blank(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    Ok(page(&request, None, Form::default()))
}

pub(super) async fn create(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    let posted = &request.posted;
    let target = match posted.text("transport") {
        "" => "pasted",
        "STDIO" => "command",
        _ => "url",
    };
    let config = posted.exact(if posted.has("config") { "config" } else { target });
    if posted.has("config") || pasted::is_config(config) {
        return match import::check_typed(&request) {
            Ok(()) => import::begin(&request, config).await,
            Err(invalid) => {
                Ok(page(&request, None, Form::refused(posted.clone(), &invalid.into())))
            }
        };
    }
    let mut fields = if target == "pasted" {
        pasted::to_fields(&posted.multiline(target))
    } else {
        posted.clone()
    };
    if request.posted.text("then") == "edit" {
        return Ok(page(&request, None, Form::new(fields)));
    }
    Ok(match add(&request, &mut fields).await {
        Ok(server) => after_saving(&request, &server),
        Err(error) => page(&request, None, Form::refused(fields, &error)),
    })
}

async fn add(request: &ConsoleRequest, fields: &mut Fields) -> Result<Server, Error> {
    let mut new: McpServerUpdate = Shown::default().update(fields)?;
    let suggestion = new.name.is_absent().then(|| pasted::suggested_name(&new)).flatten();
    new.name = new.name.or(Patch::from(suggestion.clone()));
    let created = request.registry.create_server(&request.who, new.into()).await;
    if let (Err(Error::NameTaken(_)), Some(name)) = (&created, suggestion) {
        fields.set("name", name);
    }
    created
}

pub(super) async fn show(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.registry.server(&request.who, &id).await?;
    Ok(page(&request, Some(&server), Form::new(shown(&server).fields)))
}

fn shown(server: &Server) -> Shown {
    let mut record = server.settings.to_record(&server.id);
    record.revision = Some(server.revision);
    Shown::new(record)
}

pub(super) async fn save(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    let server = request.registry.server(&request.who, &id).await?;
    let save = async {
        // The masks and the untouched fields mean something only against what the form showed.
        if request.posted.revision()? != server.revision {
            return Err(Error::StaleRevision);
        }
        let update = shown(&server).update(&request.posted)?;
        if server.needs_secret_again(&update) {
            return Err(enter_again(&request.posted).into());
        }
        request.registry.servers.update(&request.who, &id, update, Some(server.revision)).await
    };
    Ok(match save.await {
        Ok(saved) => after_saving(&request, &saved),
        Err(error) => page(&request, Some(&server), Form::refused(request.posted.clone(), &error)),
    })
}

fn enter_again(posted: &Fields) -> InvalidInput {
    let (field, change) = match posted.text("transport") {
        "STDIO" => ("env", "command line or directory; type every value"),
        _ => ("authConfig.clientSecret", "origin, tenant or token URL; type it"),
    };
    InvalidInput::new(field, format!("was entered for another {change} again"))
}

pub(super) fn after_saving(request: &ConsoleRequest, server: &Server) -> Response {
    if request.posted.text("then") == "connect" && !server.settings.disabled {
        return connect_next(request, &server.id);
    }
    request.redirect(&format!("/servers/{}?done=saved", server.id))
}

/// Has the browser post again, so that reloading a failure retries the connection alone.
pub(super) fn connect_next(request: &ConsoleRequest, id: &str) -> Response {
    Redirect::temporary(&format!("{}/servers/{id}/connect", request.project_path)).into_response()
}
