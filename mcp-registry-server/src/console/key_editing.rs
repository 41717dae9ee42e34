//! Changing a key, and giving it a new value.

use askama::Template;
use mcp_core::registry::{ApiKey, ApiKeyRotation, ApiKeyUpdate, Group, Patch, Role};

use super::{
    form::{Fields, Form},
    grants::{self, GrantFields},
    keys::{self, Issued},
    page::{Reply, Section},
    request::{ConsoleRequest, Id, SignedIn},
    text,
};
use crate::{Error, api::extract::Path};

#[derive(Template)]
#[template(path = "key_edit.html")]
struct Edit<'a> {
    request: &'a ConsoleRequest,
    key: ApiKey,
    form: &'a Form,
    grants: GrantFields<'a>,
    groups: Vec<Group>,
}

#[derive(Template)]
#[template(path = "key_rotate.html")]
struct Rotate<'a> {
    request: &'a ConsoleRequest,
    key: ApiKey,
    form: &'a Form,
}

impl ConsoleRequest {
    async fn key(&self, id: i64) -> Result<ApiKey, Error> {
        self.registry.key(&self.who, self.who.project_id(), id).await
    }
}

/// Without `refused`, the form holds what is stored.
async fn edit_page(request: &ConsoleRequest, id: i64, refused: Option<Form>) -> Reply {
    let (key, groups) = (request.key(id).await?, request.registry.list_groups(&request.who).await?);
    let form = &refused.unwrap_or_else(|| Form::new(stored_fields(&key, &groups)));
    let grants = GrantFields::new(request, form).await?.offering_all();
    let page = Edit { request, key, form, grants, groups };
    Ok(form.with_status(request.page(Section::Keys, "Edit a key", &page)))
}

fn stored_fields(key: &ApiKey, groups: &[Group]) -> Fields {
    let mut fields = Fields::default();
    fields.set("name", keys::name(key));
    // A higher role of a key in a group is the group's, and not its own.
    fields.set("role", if key.groups.is_empty() { key.role } else { Role::Caller });
    fields.set_optional("rate", key.rate);
    let own = groups.iter().filter(|group| key.groups.contains(&group.name));
    fields.set_all("groups", own.map(|group| group.id.clone()));
    grants::tick(&mut fields, key.servers.as_deref());
    fields.with_revision()
}

pub(super) async fn show(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    edit_page(&request, id, None).await
}

pub(super) async fn save(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    request.who.require(Role::Operator)?;
    match update(&request, id).await {
        Ok(_) => Ok(request.redirect("/keys?done=saved")),
        Err(error) => {
            edit_page(&request, id, Some(Form::refused(request.posted.clone(), &error))).await
        }
    }
}

async fn update(request: &ConsoleRequest, id: i64) -> Result<ApiKey, Error> {
    let (fields, mut update) = (&request.posted, ApiKeyUpdate::new());
    let groups = request.registry.list_groups(&request.who).await?;
    fields.check_revision(&stored_fields(&request.key(id).await?, &groups))?;
    let role = fields.role()?;
    (update.name, update.role) = (Some(fields.text("name").into()), Some(role));
    update.rate = fields.rate()?.into();
    (update.groups, update.servers) = match role {
        Role::Caller => (
            Patch::Value(grants::read_groups(fields, &groups)?),
            grants::read_or_all(request).await?.into(),
        ),
        _ => (Patch::Null, Patch::Null),
    };
    request.registry.update_key(&request.who, request.who.project_id(), id, update).await
}

async fn rotation_page(request: &ConsoleRequest, id: i64, form: &Form) -> Reply {
    let page = Rotate { request, key: request.key(id).await?, form };
    Ok(form.with_status(request.page(Section::Keys, "Rotate a key", &page)))
}

pub(super) async fn confirm_rotation(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    rotation_page(&request, id, &Form::default()).await
}

pub(super) async fn rotate(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    let rotated = async {
        let (fields, mut rotation) = (&request.posted, ApiKeyRotation::new());
        rotation.grace_period_in_hours = fields.count("gracePeriodInHours", "hours")?;
        rotation.expires_in_days =
            fields.count("expiresInDays", "days")?.map_or(Patch::Absent, Patch::Value);
        let ConsoleRequest { registry, who, ticket, .. } = &**request;
        registry.identity.rotate(who, who.project_id(), id, rotation, Some(ticket.expose())).await
    };
    match rotated.await {
        Ok(key) => {
            Ok(request.page(Section::Keys, "Rotated key", &Issued { request: &request, key }))
        }
        Err(error) => {
            rotation_page(&request, id, &Form::refused(request.posted.clone(), &error)).await
        }
    }
}
