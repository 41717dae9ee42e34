//! The people who have signed in to a project.

use askama::Template;
use mcp_core::registry::Person;

use super::{
    page::{Confirmation, Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    text,
};
use crate::{Error, api::extract::Path};

#[derive(Template)]
#[template(path = "people.html")]
struct List<'a> {
    request: &'a ConsoleRequest,
    people: Vec<Person>,
    pager: Pager,
}

pub(super) async fn list(request: SignedIn) -> Reply {
    let mut people = request.registry.list_people(&request.who).await?;
    let search = request.query.text("q").to_lowercase();
    people.retain(|person| person.name.to_lowercase().contains(&search));
    let (people, pager) = Pager::cut(&request.query, people);
    Ok(request.page(Section::People, "People", &List { request: &request, people, pager }))
}

pub(super) async fn confirm_disabling(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    let people = request.registry.list_people(&request.who).await?;
    let person =
        people.iter().find(|it| it.id == id).ok_or(Error::NotFound("person in this project"))?;
    let consequence = "Their clients, running calls and sign-ins to servers end within a second, in every project.";
    let (request, object) = (&**request, &format!("“{}”", person.name));
    let question = Confirmation { request, verb: "Disable", object, consequence, back: "/people" };
    Ok(request.page(Section::People, "Disable a person", &question))
}

pub(super) async fn disable(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    request.registry.set_person_disabled(&request.who, &id.to_string(), true).await?;
    Ok(request.redirect("/people?done=saved"))
}

pub(super) async fn enable(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    request.registry.set_person_disabled(&request.who, &id.to_string(), false).await?;
    Ok(request.redirect("/people?done=saved"))
}
