//! Groups: the list, and the form that creates or changes one.

use askama::Template;
use mcp_core::registry::{ApiKey, Group, GroupInput, Patch, Role};

use super::{
    form::{Fields, Form},
    grants::{self, GrantFields},
    keys,
    page::{Confirmation, Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    text,
};
use crate::{Error, api::extract::Path};

#[derive(Template)]
#[template(path = "groups.html")]
struct List<'a> {
    request: &'a ConsoleRequest,
    groups: Vec<Group>,
    keys: Vec<ApiKey>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "group.html")]
struct Edit<'a> {
    request: &'a ConsoleRequest,
    /// `None` for a new one.
    group: Option<Group>,
    keys: Vec<ApiKey>,
    form: &'a Form,
    grants: GrantFields<'a>,
}

fn members<'a>(group: &Group, keys: &'a [ApiKey]) -> Vec<&'a ApiKey> {
    keys.iter().filter(|key| key.groups.contains(&group.name)).collect()
}

fn servers(group: &Group) -> String {
    match &group.servers[..] {
        _ if group.all_servers || group.role > Role::Caller => "Every server".into(),
        [] => "No server".into(),
        granted => grants::describe(granted),
    }
}

pub(super) async fn list(request: SignedIn) -> Reply {
    let keys = request.registry.list_keys(&request.who, request.who.project_id()).await?;
    let (groups, pager) =
        Pager::cut(&request.query, request.registry.list_groups(&request.who).await?);
    Ok(request.page(Section::Groups, "Groups", &List { request: &request, groups, keys, pager }))
}

/// Without `refused`, the form holds what is stored.
async fn form_page(request: &ConsoleRequest, id: Option<&str>, refused: Option<Form>) -> Reply {
    let keys = request.registry.list_keys(&request.who, request.who.project_id()).await?;
    let group = match id {
        Some(id) => Some(request.registry.group(&request.who, id).await?),
        None => None,
    };
    let form = &refused
        .unwrap_or_else(|| Form::new(group.as_ref().map(stored_fields).unwrap_or_default()));
    let grants = GrantFields::new(request, form).await?.offering_all();
    let title = if group.is_some() { "Edit a group" } else { "New group" };
    Ok(form.with_status(request.page(
        Section::Groups,
        title,
        &Edit { request, group, keys, form, grants },
    )))
}

fn stored_fields(group: &Group) -> Fields {
    let mut fields = Fields::default();
    fields.set("name", &group.name);
    fields.set_optional("description", group.description.as_ref());
    fields.set("role", group.role);
    fields.set_optional("rate", group.rate);
    fields.set("claims", group.claims.join("\n"));
    fields.set("emails", group.emails.join("\n"));
    grants::tick(&mut fields, (!group.all_servers).then_some(&group.servers));
    fields.with_revision()
}

async fn read(request: &ConsoleRequest) -> Result<GroupInput, Error> {
    let (fields, role) = (&request.posted, request.posted.role()?);
    let mut input = GroupInput::new().name(fields.text("name")).role(role);
    input.description = fields.has("description").then(|| fields.multiline("description")).into();
    input.rate = fields.rate()?.into();
    input.claims = Patch::Value(fields.lines("claims").map(Into::into).collect());
    input.emails = Patch::Value(fields.lines("emails").map(Into::into).collect());
    let granted = match role {
        Role::Caller => grants::read_or_all(request).await?,
        _ => Some(Vec::new()),
    };
    (input.all_servers, input.servers) = (Some(granted.is_none()), granted.into());
    Ok(input)
}

async fn store(request: &ConsoleRequest, id: Option<&str>) -> Reply {
    let ConsoleRequest { registry, who, posted, .. } = request;
    who.require(Role::Operator)?;
    let stored = async {
        if let Some(id) = id {
            posted.check_revision(&stored_fields(&registry.group(who, id).await?))?;
        }
        match (id, read(request).await?) {
            (Some(id), input) => registry.update_group(who, id, input).await,
            (None, input) => registry.create_group(who, input).await,
        }
    };
    match stored.await {
        Ok(_) => Ok(request.redirect("/groups?done=saved")),
        Err(error) => form_page(request, id, Some(Form::refused(posted.clone(), &error))).await,
    }
}

pub(super) async fn blank(request: SignedIn) -> Reply {
    form_page(&request, None, None).await
}

pub(super) async fn create(request: SignedIn) -> Reply {
    store(&request, None).await
}

pub(super) async fn show(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    form_page(&request, Some(&id), None).await
}

pub(super) async fn save(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    store(&request, Some(&id)).await
}

pub(super) async fn confirm_deletion(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    request.who.require(Role::Operator)?;
    let object = &format!("“{}”", request.registry.group(&request.who, &id).await?.name);
    let consequence =
        "Within a second, its members lose all that it gave them. This cannot be undone.";
    let question =
        Confirmation { request: &request, verb: "Delete", object, consequence, back: "/groups" };
    Ok(request.page(Section::Groups, "Delete a group", &question))
}

pub(super) async fn delete(request: SignedIn, Path(Id { id }): Path<Id>) -> Reply {
    request.registry.delete_group(&request.who, &id).await?;
    Ok(request.redirect("/groups?done=group-deleted"))
}
