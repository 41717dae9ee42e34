//! API keys: the list, issuing one and revoking one.

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;
use mcp_core::registry::{ApiKey, InvalidInput, NewApiKey, Role, ServerGrant};

use super::{
    form::{Fields, Form},
    page::{Confirmation, Reply, Section},
    pager::Pager,
    text,
    visit::{Visit, Visiting},
};
use crate::{Error, api::extract::Path};

#[derive(Template)]
#[template(path = "keys.html")]
struct List<'a> {
    visit: &'a Visit,
    keys: Vec<ApiKey>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "key_new.html")]
struct New<'a> {
    visit: &'a Visit,
    form: &'a Form,
}

#[derive(Template)]
#[template(path = "key_issued.html")]
struct Issued<'a> {
    visit: &'a Visit,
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

pub(super) async fn list(visit: Visiting) -> Reply {
    let mut keys = visit.registry.list_keys(&visit.who, visit.who.project_id()).await?;
    let search = visit.query.text("q").to_lowercase();
    keys.retain(|key| name(key).to_lowercase().contains(&search));
    let (keys, pager) = Pager::cut(&visit.query, keys);
    Ok(visit.page(Section::Keys, "Keys", &List { visit: &visit, keys, pager }))
}

fn form_page(visit: &Visit, form: &Form) -> Response {
    form.with_status(visit.page(Section::Keys, "New key", &New { visit, form }))
}

pub(super) async fn blank(visit: Visiting) -> Reply {
    visit.who.require(Role::Operator)?;
    Ok(form_page(&visit, &Form::default()))
}

pub(super) async fn create(visit: Visiting) -> Reply {
    visit.who.require(Role::Operator)?;
    let issue = async {
        let new = new_key(&visit.posted)?;
        visit.registry.create_key(&visit.who, visit.who.project_id(), new).await
    };
    Ok(match issue.await {
        Ok(key) => visit.page(Section::Keys, "New key", &Issued { visit: &visit, key }),
        Err(error) => form_page(&visit, &Form::refused(visit.posted.clone(), &error)),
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

pub(super) async fn set_valid(visit: Visiting, Path(id): Path<i64>) -> Reply {
    let valid = visit.posted.text("valid") == "true";
    visit.registry.set_key_valid(&visit.who, visit.who.project_id(), id, valid).await?;
    Ok(visit.redirect("/keys?done=saved"))
}

pub(super) async fn confirm_revocation(visit: Visiting, Path(id): Path<i64>) -> Reply {
    let key = visit.registry.key(&visit.who, visit.who.project_id(), id).await?;
    let consequence = if id == visit.who.key_id() {
        "You are signed in with this key, and will be signed out. This cannot be undone."
    } else {
        "Everything that uses this key stops working within a second. This cannot be undone."
    };
    let (visit, name) = (&**visit, name(&key));
    let question = Confirmation { visit, verb: "Revoke", name, consequence, back: "/keys" };
    Ok(visit.page(Section::Keys, "Revoke a key", &question))
}

pub(super) async fn revoke(visit: Visiting, Path(id): Path<i64>) -> Reply {
    visit.registry.delete_key(&visit.who, visit.who.project_id(), id).await?;
    Ok(visit.redirect("/keys?done=revoked"))
}
