//! API keys: the list, issuing one and revoking one.

use askama::Template;
use jiff::Timestamp;
use mcp_core::registry::{ApiKey, ApiKeyUpdate, Group, NewApiKey, Role};

use super::{
    form::Form,
    grants::{self, GrantFields},
    page::{Confirmation, Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    text,
};
use crate::{Error, api::extract::Path, identity::REPLY_MINUTES};

#[derive(Template)]
#[template(path = "keys.html")]
struct List<'a> {
    request: &'a ConsoleRequest,
    keys: Vec<ApiKey>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "key_new.html")]
struct New<'a> {
    request: &'a ConsoleRequest,
    form: &'a Form,
    grants: GrantFields<'a>,
    groups: Vec<Group>,
}

#[derive(Template)]
#[template(path = "key_issued.html")]
pub(super) struct Issued<'a> {
    pub request: &'a ConsoleRequest,
    pub key: ApiKey,
}

pub(super) fn name(key: &ApiKey) -> &str {
    key.name.as_deref().unwrap_or_default()
}

fn has_expired(key: &ApiKey) -> bool {
    let end = key.expires_at.as_ref().and_then(|end| end.parse::<Timestamp>().ok());
    end.is_some_and(|end| end <= Timestamp::now())
}

/// What a limited key may use, and how fast.
fn limits(key: &ApiKey) -> Option<String> {
    let groups =
        (!key.groups.is_empty()).then(|| format!("In {}", text::visible(&key.groups.join(", "))));
    let servers = key.servers.as_deref().and_then(|servers| match (servers, &groups) {
        ([], Some(_)) => None,
        ([], None) => Some("No server".into()),
        (_, Some(_)) => Some(format!("Also {}", grants::describe(servers))),
        (_, None) => Some(format!("Only {}", grants::describe(servers))),
    });
    let rate = key.rate.map(|rate| format!("At most {rate}"));
    [groups, servers, rate].into_iter().flatten().reduce(|all, next| format!("{all} · {next}"))
}

pub(super) async fn list(request: SignedIn) -> Reply {
    let mut keys = request.registry.list_keys(&request.who, request.who.project_id()).await?;
    let search = request.query.text("q").to_lowercase();
    keys.retain(|key| name(key).to_lowercase().contains(&search));
    let (keys, pager) = Pager::cut(&request.query, keys);
    Ok(request.page(Section::Keys, "Keys", &List { request: &request, keys, pager }))
}

async fn form_page(request: &ConsoleRequest, form: &Form) -> Reply {
    let grants = GrantFields::new(request, form).await?;
    let groups = request.registry.list_groups(&request.who).await?;
    Ok(form.with_status(request.page(
        Section::Keys,
        "New key",
        &New { request, form, grants, groups },
    )))
}

pub(super) async fn blank(request: SignedIn) -> Reply {
    request.who.require(Role::Operator)?;
    form_page(&request, &Form::default()).await
}

pub(super) async fn create(request: SignedIn) -> Reply {
    request.who.require(Role::Operator)?;
    match issue(&request).await {
        Ok(key) => Ok(request.page(Section::Keys, "New key", &Issued { request: &request, key })),
        Err(error) => form_page(&request, &Form::refused(request.posted.clone(), &error)).await,
    }
}

async fn issue(request: &ConsoleRequest) -> Result<ApiKey, Error> {
    let fields = &request.posted;
    let role = fields.role()?;
    let mut new = NewApiKey::new(fields.text("name")).role(role);
    (new.expires_in_days, new.rate) = (fields.count("expiresInDays", "days")?, fields.rate()?);
    if role == Role::Caller {
        let groups = request.registry.list_groups(&request.who).await?;
        new = grants::read_groups(fields, &groups)?.into_iter().fold(new, NewApiKey::group);
        new = grants::read(request).await?.into_iter().fold(new, NewApiKey::grant);
    }
    request.registry.create_key(&request.who, request.who.project_id(), new).await
}

pub(super) async fn set_valid(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    let valid = request.posted.text("valid") == "true";
    request
        .registry
        .update_key(&request.who, request.who.project_id(), id, ApiKeyUpdate::new().valid(valid))
        .await?;
    Ok(request.redirect("/keys?done=saved"))
}

pub(super) async fn confirm_revocation(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    let key = request.registry.key(&request.who, request.who.project_id(), id).await?;
    let consequence = if id == request.who.id() {
        "You are signed in with this key, and will be signed out. This cannot be undone."
    } else {
        "Everything that uses this key stops working within a second. This cannot be undone."
    };
    let (request, object) = (&**request, &format!("“{}”", name(&key)));
    let question = Confirmation { request, verb: "Revoke", object, consequence, back: "/keys" };
    Ok(request.page(Section::Keys, "Revoke a key", &question))
}

pub(super) async fn revoke(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    request.registry.delete_key(&request.who, request.who.project_id(), id).await?;
    Ok(request.redirect("/keys?done=revoked"))
}
