//! API keys: the list, issuing one and revoking one.

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;
use mcp_core::registry::{ApiKey, InvalidInput, NewApiKey, Role, ServerGrant};

use super::{
    form::{Fields, Form},
    page::{Confirmation, Reply, Section},
    pager::Pager,
    request::{ConsoleRequest, Id, SignedIn},
    text,
};
use crate::{Error, api::extract::Path};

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
}

#[derive(Template)]
#[template(path = "key_issued.html")]
struct Issued<'a> {
    request: &'a ConsoleRequest,
    key: ApiKey,
}

fn name(key: &ApiKey) -> &str {
    key.name.as_deref().unwrap_or_default()
}

fn has_expired(key: &ApiKey) -> bool {
    let end = key.expires_at.as_ref().and_then(|end| end.parse::<Timestamp>().ok());
    end.is_some_and(|end| end <= Timestamp::now())
}

/// The servers and tools to which a key is limited.
fn limits(key: &ApiKey) -> Option<String> {
    let describe = |grant: &ServerGrant| {
        let server = grant.name.as_deref().unwrap_or("a deleted server");
        let tools = grant.tools.as_ref().map(|tools| format!(" ({})", tools.join(", ")));
        format!("{server}{}", tools.unwrap_or_default())
    };
    Some(text::summary(&key.servers.as_ref()?.iter().map(describe).collect::<Vec<_>>().join(", ")))
}

pub(super) async fn list(request: SignedIn) -> Reply {
    let mut keys = request.registry.list_keys(&request.who, request.who.project_id()).await?;
    let search = request.query.text("q").to_lowercase();
    keys.retain(|key| name(key).to_lowercase().contains(&search));
    let (keys, pager) = Pager::cut(&request.query, keys);
    Ok(request.page(Section::Keys, "Keys", &List { request: &request, keys, pager }))
}

fn form_page(request: &ConsoleRequest, form: &Form) -> Response {
    form.with_status(request.page(Section::Keys, "New key", &New { request, form }))
}

pub(super) async fn blank(request: SignedIn) -> Reply {
    request.who.require(Role::Operator)?;
    Ok(form_page(&request, &Form::default()))
}

pub(super) async fn create(request: SignedIn) -> Reply {
    request.who.require(Role::Operator)?;
    let issue = async {
        let new = new_key(&request.posted)?;
        request.registry.create_key(&request.who, request.who.project_id(), new).await
    };
    Ok(match issue.await {
        Ok(key) => request.page(Section::Keys, "New key", &Issued { request: &request, key }),
        Err(error) => form_page(&request, &Form::refused(request.posted.clone(), &error)),
    })
}

fn new_key(fields: &Fields) -> Result<NewApiKey, Error> {
    let role = fields.text("role").parse().map_err(|_| InvalidInput::general("choose a role"))?;
    let mut new = NewApiKey::new(fields.text("name")).role(role);
    if fields.has("expiresInDays") {
        let days = fields.text("expiresInDays").parse();
        let invalid = |_| InvalidInput::new("expiresInDays", "must be a whole number of days");
        new = new.expires_in_days(days.map_err(invalid)?);
    }
    for line in fields.lines("servers").filter(|_| role == Role::Caller) {
        new = new.grant(match line.rsplit_once(": ").or(line.split_once(':')) {
            Some((server, tools)) => {
                let tools = tools.split(',').map(str::trim).filter(|tool| !tool.is_empty());
                ServerGrant::new(server.trim()).tools(tools)
            }
            None => ServerGrant::new(line),
        });
    }
    Ok(new)
}

pub(super) async fn set_valid(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    let valid = request.posted.text("valid") == "true";
    request.registry.set_key_valid(&request.who, request.who.project_id(), id, valid).await?;
    Ok(request.redirect("/keys?done=saved"))
}

pub(super) async fn confirm_revocation(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    let key = request.registry.key(&request.who, request.who.project_id(), id).await?;
    let consequence = if id == request.who.key_id() {
        "You are signed in with this key, and will be signed out. This cannot be undone."
    } else {
        "Everything that uses this key stops working within a second. This cannot be undone."
    };
    let (request, name) = (&**request, name(&key));
    let question = Confirmation { request, verb: "Revoke", name, consequence, back: "/keys" };
    Ok(request.page(Section::Keys, "Revoke a key", &question))
}

pub(super) async fn revoke(request: SignedIn, Path(Id { id }): Path<Id<i64>>) -> Reply {
    request.registry.delete_key(&request.who, request.who.project_id(), id).await?;
    Ok(request.redirect("/keys?done=revoked"))
}
