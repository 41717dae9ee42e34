//! Adding a server, and changing its settings.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use mcp_core::registry::{McpServerUpdate, Patch, Role, masking::has_mask};

use super::{
    form::{Fields, Form},
    page::{Reply, Section},
    pasted,
    request::{ConsoleRequest, Id, SignedIn},
    servers::{self, Heading, Tab},
    settings::Shown,
};
use crate::{Error, Server, api::extract::Path};

const ADVANCED: [&str; 7] =
    ["description", "cwd", "pinned", "disabled", "allowedTools", "deniedTools", "userHeaders"];

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings<'a> {
    request: &'a ConsoleRequest,
    /// `None` for a new server.
    heading: Option<Heading<'a>>,
    form: &'a Form,
    is_stale: bool,
}

impl Settings<'_> {
    fn opens_advanced(&self) -> bool {
        self.heading.is_some() || ADVANCED.iter().any(|name| self.form.fields.has(name))
    }

    fn mask_hint(&self, name: &str) -> &'static str {
        let hint = "A part that could be a key is masked. Leave its mask to keep it.";
        if has_mask(self.form.fields.text(name)) { hint } else { "" }
    }

    fn secret_hint(&self) -> &'static str {
        if self.heading.is_some() {
            "Leave it blank to keep the stored one, unless the type of authentication changes."
        } else {
            ""
        }
    }
}

fn page(request: &ConsoleRequest, server: Option<&Server>, form: Form) -> Response {
    let form = &form.showing_at("args", "command");
    let is_stale = server.is_some_and(|server| form.fields.revision() != Ok(server.revision));
    let heading = server.map(|server| Heading::new(request, server, Tab::Settings));
    let title = server.map_or("Add a server", |server| &server.settings.name);
    form.with_status(request.page(
        Section::Servers,
        title,
        &Settings { request, heading, form, is_stale },
    ))
}

pub(super) async fn blank(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    Ok(page(&request, None, Form::default()))
}

pub(super) async fn create(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    let mut fields = request.posted.clone();
    if !fields.has("transport") {
        fields = match pasted::to_fields(fields.multiline("pasted").trim()) {
            Ok(fields) => fields,
            Err(invalid) => {
                return servers::list_with(&request, &Form::refused(fields, &invalid.into())).await;
            }
        };
    } else if fields.text("transport") == "STDIO" && pasted::is_config(fields.text("command")) {
        // It may disagree with the other fields, so it is shown before it is stored.
        let form = match pasted::to_fields(fields.text("command")) {
            Ok(fields) => Form::new(fields),
            Err(invalid) => Form::refused(fields, &invalid.into()).showing_at("pasted", "command"),
        };
        return Ok(page(&request, None, form));
    }
    if request.posted.text("then") == "edit" {
        return Ok(page(&request, None, Form::new(fields)));
    }
    Ok(match add(&request, &mut fields).await {
        Ok(server) => go_on(&request, &server),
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
        request.registry.update_server_at(&request.who, &id, update, Some(server.revision)).await
    };
    Ok(match save.await {
        Ok(saved) => go_on(&request, &saved),
        Err(error) => page(&request, Some(&server), Form::refused(request.posted.clone(), &error)),
    })
}

fn go_on(request: &ConsoleRequest, server: &Server) -> Response {
    if request.posted.text("then") == "connect" {
        return connect_next(request, &server.id);
    }
    request.redirect(&format!("/servers/{}?done=saved", server.id))
}

/// Has the browser post again, so that reloading a failure retries the connection alone.
pub(super) fn connect_next(request: &ConsoleRequest, id: &str) -> Response {
    Redirect::temporary(&format!("{}/servers/{id}/connect", request.project_path)).into_response()
}
