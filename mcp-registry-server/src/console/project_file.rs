//! The project as a file: read it, edit it, see the plan, and apply it.

use askama::Template;
use mcp_core::{
    config::parse_env_file,
    registry::{ApplyRequest, InvalidInput, Plan, Role},
};

use super::{
    form::{Fields, Form},
    page::{Reply, Section},
    request::{ConsoleRequest, SignedIn},
    text,
};
use crate::Error;

#[derive(Template)]
#[template(path = "project_file.html")]
struct ProjectFile<'a> {
    request: &'a ConsoleRequest,
    form: Form,
    plan: Option<Plan>,
}

fn page(request: &ConsoleRequest, form: Form, plan: Option<Plan>) -> Reply {
    let page = ProjectFile { request, form, plan };
    Ok(page.form.with_status(request.page(Section::Servers, "The project as a file", &page)))
}

pub(super) async fn show(request: SignedIn) -> Reply {
    let mut fields = Fields::default();
    fields.set("text", request.registry.dump(&request.who).await?.text);
    fields.set("keepSecrets", "on");
    page(&request, Form::new(fields), None)
}

pub(super) async fn apply(request: SignedIn) -> Reply {
    request.who.require(Role::Editor)?;
    let fields = request.posted.clone();
    match send(&request).await {
        Ok(_) if fields.has("plan") => Ok(request.redirect("/file?done=applied")),
        Ok(plan) => page(&request, Form::new(fields), Some(plan)),
        Err(error) => page(&request, Form::refused(fields, &error), None),
    }
}

/// Only the button under a plan sends that plan's digest, and only then does anything change.
async fn send(request: &ConsoleRequest) -> Result<Plan, Error> {
    let fields = &request.posted;
    let mut apply = ApplyRequest::new(fields.multiline("text"));
    apply.variables = parse_env_file(&fields.multiline("variables"))
        .map_err(|error| InvalidInput::new("variables", format!("cannot be read: {error}")))?;
    (apply.prune, apply.keep_secrets) = (fields.has("prune"), fields.has("keepSecrets"));
    apply.plan = fields.optional("plan");
    apply.dry_run = apply.plan.is_none();
    request.registry.apply(&request.who, apply).await
}
