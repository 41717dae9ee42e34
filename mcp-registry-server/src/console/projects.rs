//! Choosing the project in which an operator works.

use askama::Template;
use axum::response::IntoResponse;
use mcp_core::registry::{NewProject, Project};

use super::{
    browser::Cookie,
    form::Form,
    page::{Reply, Section},
    pager::Pager,
    text,
    visit::{Visit, Visiting},
};

#[derive(Template)]
#[template(path = "projects.html")]
struct List<'a> {
    visit: &'a Visit,
    projects: Vec<Project>,
    pager: Pager,
    form: &'a Form,
}

async fn page(visit: &Visit, form: &Form) -> Reply {
    let all = visit.registry.list_projects(&visit.who).await?;
    let (projects, pager) = Pager::cut(&visit.query, all);
    let list = List { visit, projects, pager, form };
    Ok(form.with_status(visit.page(Section::Other, "Projects", &list)))
}

pub(super) async fn list(visit: Visiting) -> Reply {
    page(&visit, &Form::default()).await
}

pub(super) async fn create(visit: Visiting) -> Reply {
    let new = NewProject::new(visit.posted.text("name"));
    let created = match visit.registry.create_project(&visit.who, new).await {
        Ok(created) => created,
        Err(error) => return page(&visit, &Form::refused(visit.posted.clone(), &error)).await,
    };
    // No one has seen the key that comes with a project, so it would only clutter the list.
    if let Some(key) = created.api_key {
        visit.registry.delete_key(&visit.who, &created.project.id, key.id).await?;
    }
    enter(&visit, &created.project)
}

pub(super) async fn switch(visit: Visiting) -> Reply {
    enter(&visit, &visit.registry.project(&visit.who, visit.posted.text("project")).await?)
}

fn enter(visit: &Visit, project: &Project) -> Reply {
    let cookie = Cookie { ticket: visit.ticket.expose(), project_id: Some(&project.id) };
    let cookie = cookie.header(&visit.registry, &visit.origin, &visit.base);
    Ok((cookie, visit.redirect("/servers")).into_response())
}
