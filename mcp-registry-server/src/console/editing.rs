//! Adding a server, and changing its settings.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use mcp_core::registry::{McpServerUpdate, Patch, Role, masking::has_mask};

use super::{
    form::{Fields, Form},
    page::{Reply, Section},
    pasted,
    servers::{self, Heading, Tab},
    settings::Shown,
    visit::{Visit, Visiting},
};
use crate::{Error, Server, api::extract::Path};

const ADVANCED: [&str; 7] =
    ["description", "cwd", "pinned", "disabled", "allowedTools", "deniedTools", "userHeaders"];

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings<'a> {
    visit: &'a Visit,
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

fn page(visit: &Visit, server: Option<&Server>, form: Form) -> Response {
    let form = &form.showing_at("args", "command");
    let is_stale = server.is_some_and(|server| form.fields.revision() != Ok(server.revision));
    let heading = server.map(|server| Heading::new(visit, server, Tab::Settings));
    let title = server.map_or("Add a server", |server| &server.settings.name);
    form.with_status(visit.page(
        Section::Servers,
        title,
        &Settings { visit, heading, form, is_stale },
    ))
}

pub(super) async fn blank(visit: Visiting) -> Reply {
    visit.who.require(Role::Editor)?;
    Ok(page(&visit, None, Form::default()))
}

pub(super) async fn create(visit: Visiting) -> Reply {
    visit.who.require(Role::Editor)?;
    let mut fields = visit.posted.clone();
    if !fields.has("transport") {
        fields = match pasted::to_fields(fields.multiline("pasted").trim()) {
            Ok(fields) => fields,
            Err(invalid) => {
                return servers::list_with(&visit, &Form::refused(fields, &invalid.into())).await;
            }
        };
    } else if fields.text("transport") == "STDIO" && pasted::is_config(fields.text("command")) {
        // It may disagree with the other fields, so it is shown before it is stored.
        let form = match pasted::to_fields(fields.text("command")) {
            Ok(fields) => Form::new(fields),
            Err(invalid) => Form::refused(fields, &invalid.into()).showing_at("pasted", "command"),
        };
        return Ok(page(&visit, None, form));
    }
    if visit.posted.text("then") == "edit" {
        return Ok(page(&visit, None, Form::new(fields)));
    }
    Ok(match add(&visit, &mut fields).await {
        Ok(server) => go_on(&visit, &server),
        Err(error) => page(&visit, None, Form::refused(fields, &error)),
    })
}

async fn add(visit: &Visit, fields: &mut Fields) -> Result<Server, Error> {
    let mut new: McpServerUpdate = Shown::default().update(fields)?;
    let suggestion = new.name.is_absent().then(|| pasted::suggested_name(&new)).flatten();
    new.name = new.name.or(Patch::from(suggestion.clone()));
    let created = visit.registry.create_server(&visit.who, new.into()).await;
    if let (Err(Error::NameTaken(_)), Some(name)) = (&created, suggestion) {
        fields.set("name", name);
    }
    created
}

pub(super) async fn show(visit: Visiting, Path(id): Path<String>) -> Reply {
    let server = visit.registry.server(&visit.who, &id).await?;
    Ok(page(&visit, Some(&server), Form::new(shown(&server).fields)))
}

fn shown(server: &Server) -> Shown {
    let mut record = server.settings.to_record(&server.id);
    record.revision = Some(server.revision);
    Shown::new(record)
}

pub(super) async fn save(visit: Visiting, Path(id): Path<String>) -> Reply {
    let server = visit.registry.server(&visit.who, &id).await?;
    let save = async {
        // The masks and the untouched fields mean something only against what the form showed.
        if visit.posted.revision()? != server.revision {
            return Err(Error::StaleRevision);
        }
        let update = shown(&server).update(&visit.posted)?;
        visit.registry.update_server_at(&visit.who, &id, update, Some(server.revision)).await
    };
    Ok(match save.await {
        Ok(saved) => go_on(&visit, &saved),
        Err(error) => page(&visit, Some(&server), Form::refused(visit.posted.clone(), &error)),
    })
}

fn go_on(visit: &Visit, server: &Server) -> Response {
    if visit.posted.text("then") == "connect" {
        return connect_next(visit, &server.id);
    }
    visit.redirect(&format!("/servers/{}?done=saved", server.id))
}

/// Has the browser post again, so that reloading a failure retries the connection alone.
pub(super) fn connect_next(visit: &Visit, id: &str) -> Response {
    Redirect::temporary(&format!("{}/servers/{id}/connect", visit.base)).into_response()
}
