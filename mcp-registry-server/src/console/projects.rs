//! The list of projects, and creating one.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use http::Uri;
use mcp_core::registry::{NewProject, Project};

use super::{
    form::Form,
    page::{Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, SignedIn, project_path},
    text,
};

#[derive(Template)]
#[template(path = "projects.html")]
struct List<'a> {
    request: &'a ConsoleRequest,
    projects: Vec<Project>,
    pager: Pager,
    form: &'a Form,
}

async fn page(request: &ConsoleRequest, form: &Form) -> Reply {
    let all = request.registry.list_projects(&request.who).await?;
    let (projects, pager) = Pager::cut(&request.query, all);
    let list = List { request, projects, pager, form };
    Ok(form.with_status(request.page(Section::Other, "Projects", &list)))
}

pub(super) async fn list(request: SignedIn) -> Reply {
    page(&request, &Form::default()).await
}

pub(super) async fn create(request: SignedIn) -> Reply {
    let new = NewProject::new(request.posted.text("name"));
    let created = match request.registry.create_project(&request.who, new).await {
        Ok(created) => created,
        Err(error) => return page(&request, &Form::refused(request.posted.clone(), &error)).await,
    };
    // No one has seen the key that comes with a project, so it would only clutter the list.
    if let Some(key) = created.api_key {
        request.registry.delete_key(&request.who, &created.project.id, key.id).await?;
    }
    Ok(Redirect::to(&servers_path(&request, &created.project)).into_response())
}

fn servers_path(request: &ConsoleRequest, project: &Project) -> String {
    project_path(&request.base, &project.id) + "/servers"
}

/// Leads from an address that names no project to that page of the key's own.
pub(super) async fn enter_own(request: SignedIn, uri: Uri) -> Response {
    let page = uri.path_and_query().filter(|page| page.path() != "/");
    request.redirect(page.map_or("/servers", |page| page.as_str()))
}
