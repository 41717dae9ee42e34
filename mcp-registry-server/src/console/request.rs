//! One request of someone who is signed in.

use std::sync::Arc;

use askama::Template;
use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{StatusCode, request::Parts};
use mcp_core::{Secret, names, registry::Role};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{
    browser::{self, Base},
    form::{Fields, Form},
    idempotency, login,
    page::{self, ErrorPage, Reply, Section},
    text::url_encoded,
};
use crate::{Error, Principal, Registry, Server, store::random_bytes};

pub(super) type SignedIn = Extension<Arc<ConsoleRequest>>;

/// The `{id}` of a route.
#[derive(Deserialize)]
pub(super) struct Id<T = String> {
    pub id: T,
}

pub(super) struct ConsoleRequest {
    pub registry: Registry,
    pub who: Principal,
    pub ticket: Secret,
    /// With `base`, the registry's address as this browser knows it.
    pub origin: String,
    pub base: String,
    /// What the address of each page of this project begins with, `base` included.
    pub project_path: String,
    /// Known to operators alone.
    pub project_name: Option<String>,
    /// Tells the forms of this page from those of every other.
    pub form_id: String,
    pub query: Fields,
    /// Empty unless a form was posted.
    pub posted: Fields,
}

impl ConsoleRequest {
    pub(super) fn is_editor(&self) -> bool {
        self.who.role() >= Role::Editor
    }

    pub(super) fn is_operator(&self) -> bool {
        self.who.role() >= Role::Operator
    }

    /// Ties a form to this sign-in.
    pub(super) fn form_token(&self) -> String {
        let hash = Sha256::digest(format!("form {}", self.ticket.expose()));
        BASE64_URL_SAFE_NO_PAD.encode(&hash[..18])
    }

    /// An `mcp-registry` command that acts in this project. Only an operator's key needs telling.
    pub(super) fn command(&self, arguments: &str) -> String {
        let Some(name) = &self.project_name else { return format!("mcp-registry {arguments}") };
        // Only a plain word means the same to every shell.
        let project = if names::is_portable(name) { name } else { self.who.project_id() };
        format!("mcp-registry {arguments} --project {project}")
    }

    /// A server that this key may look at. A caller's pages show its name and tools alone.
    pub(super) async fn server(&self, id: &str) -> Result<Arc<Server>, Error> {
        // Memory may not have heard yet of what was just done through another replica.
        if self.is_editor() && self.query.has("done") {
            return self.registry.server(&self.who, id).await.map(Arc::new);
        }
        self.registry.usable_server(&self.who, id).await
    }

    /// Leads to a page of this project.
    pub(super) fn redirect(&self, path: &str) -> Response {
        Redirect::to(&format!("{}{path}", self.project_path)).into_response()
    }

    /// Hashes are compared so that the time taken tells nothing.
    fn has_form_token(&self) -> bool {
        Sha256::digest(self.posted.text("token")) == Sha256::digest(self.form_token())
    }
}

pub(super) fn project_path(base: &str, project_id: &str) -> String {
    format!("{base}/p/{project_id}")
}

/// Offers to send a form again that was opened under an earlier sign-in.
#[derive(Template)]
#[template(path = "resend.html")]
struct Resend<'a> {
    request: &'a ConsoleRequest,
}

/// Lets in those who are signed in, with forms from their own pages.
pub(super) async fn admit(
    State(registry): State<Registry>,
    Extension(Base(base)): Extension<Base>,
    incoming: Request,
    next: Next,
) -> Reply {
    let origin = browser::origin(&incoming);
    let (parts, body) = incoming.into_parts();
    let is_form = !parts.method.is_safe();
    let posted = if is_form { Fields::read(&registry, body).await? } else { Fields::default() };
    if !posted.has(login::KEY_FIELD) {
        let ticket = browser::ticket(&registry, &parts.headers).unwrap_or_default().into();
        return serve(registry, base, ticket, parts, posted, next).await;
    }
    let ticket = match login::exchange_key(&registry, &posted, &origin).await {
        Ok(ticket) => ticket,
        Err(form) => {
            return Ok(login::page(&registry, &base, wanted_page(&parts), &form, Some(&posted)));
        }
    };
    let cookie = browser::set_cookie(&registry, ticket.expose(), &origin, &base);
    Ok((cookie, serve(registry, base, ticket, parts, posted, next).await?).into_response())
}

async fn serve(
    registry: Registry,
    base: String,
    ticket: Secret,
    mut parts: Parts,
    posted: Fields,
    next: Next,
) -> Reply {
    let wanted = parts.uri.path().strip_prefix("/p/").and_then(|rest| rest.split('/').next());
    let (resumed, wrong_project) =
        match registry.identity.resume_sign_in(ticket.expose(), wanted).await {
            // The error is shown within the key's own project, so that its links lead somewhere.
            Err(error @ (Error::NotFound(_) | Error::Forbidden(_))) => {
                (registry.identity.resume_sign_in(ticket.expose(), None).await, Some(error))
            }
            resumed => (resumed, None),
        };
    let (who, origin) = match resumed {
        Err(Error::Unauthorized(_)) => {
            return Ok(ask_to_sign_in(&registry, &base, &parts, &posted));
        }
        resumed => resumed?,
    };
    let project_name = match who.role() {
        Role::Operator => Some(registry.project(&who, who.project_id()).await?.name),
        _ => None,
    };
    let request = Arc::new(ConsoleRequest {
        project_path: project_path(&base, who.project_id()),
        form_id: hex::encode(random_bytes::<16>()),
        query: Fields::of_query(&parts.uri),
        registry,
        who,
        ticket,
        origin,
        base,
        project_name,
        posted,
    });

    let is_own_form = || request.has_form_token() || request.posted.has(login::KEY_FIELD);
    let response = if let Some(error) = wrong_project {
        ErrorPage::from(error).into_response()
    } else if !parts.method.is_safe() && !is_own_form() {
        let page = request.page(Section::Other, "Send it again?", &Resend { request: &request });
        (StatusCode::FORBIDDEN, page).into_response()
    } else {
        parts.extensions.insert(request.clone());
        idempotency::handle(&request, Request::from_parts(parts, Body::empty()), next)
            .await
            .into_response()
    };
    Ok(page::render_error(response, &request.base, Some(&request)))
}

fn wanted_page(parts: &Parts) -> &str {
    parts.uri.path_and_query().map_or("/", |path| path.as_str())
}

fn ask_to_sign_in(registry: &Registry, base: &str, parts: &Parts, posted: &Fields) -> Response {
    let wanted = wanted_page(parts);
    if !parts.method.is_safe() {
        return login::page(registry, base, wanted, &Form::default(), Some(posted));
    }
    let query =
        if wanted == "/" { String::new() } else { format!("?next={}", url_encoded(wanted)) };
    Redirect::to(&format!("{base}/sign-in{query}")).into_response()
}
