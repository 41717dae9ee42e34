//! One request of someone who is signed in.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_core::{Secret, registry::Role};
use sha2::{Digest, Sha256};

use super::{
    browser::{Base, Cookie},
    form::Fields,
    page::{self, Reply},
    text::url_encoded,
};
use crate::{Error, Principal, Registry, Server};

pub(super) type Visiting = Extension<Arc<Visit>>;

pub(super) struct Visit {
    pub registry: Registry,
    pub who: Principal,
    pub ticket: Secret,
    /// With `base`, the registry's address as this browser knows it.
    pub origin: String,
    pub base: String,
    /// Known to operators alone.
    pub project_name: Option<String>,
    pub query: Fields,
    /// Empty unless a form was posted.
    pub posted: Fields,
}

impl Visit {
    pub(super) fn is_editor(&self) -> bool {
        self.who.role() >= Role::Editor
    }

    pub(super) fn is_operator(&self) -> bool {
        self.who.role() >= Role::Operator
    }

    /// Ties a form to this sign-in, and to the project for which it was filled in.
    pub(super) fn form_token(&self) -> String {
        let input = format!("form {} {}", self.ticket.expose(), self.who.project_id());
        BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(input)[..18])
    }

    /// A server that this key may look at. A caller's pages show its name and tools alone.
    pub(super) async fn server(&self, id: &str) -> Result<Arc<Server>, Error> {
        // Memory may not have heard yet of what was just done through another replica.
        if self.is_editor() && self.query.has("done") {
            return self.registry.server(&self.who, id).await.map(Arc::new);
        }
        self.registry.usable_server(&self.who, id).await
    }

    pub(super) fn redirect(&self, path: &str) -> Response {
        Redirect::to(&format!("{}{path}", self.base)).into_response()
    }
}

/// Lets in those who are signed in, with forms from their own pages.
pub(super) async fn admit(
    State(registry): State<Registry>,
    Extension(Base(base)): Extension<Base>,
    request: Request,
    next: Next,
) -> Reply {
    let (mut parts, body) = request.into_parts();
    let (who, origin, ticket) = match resume(&registry, &parts.headers).await {
        Err(Error::Unauthorized(_)) => {
            let wanted = parts.uri.path_and_query().map_or("/", |path| path.as_str());
            let mut url = format!("{base}/sign-in");
            if parts.method.is_safe() && wanted != "/" {
                url += &format!("?next={}", url_encoded(wanted));
            }
            return Ok(Redirect::to(&url).into_response());
        }
        resumed => resumed?,
    };
    let project_name = match who.role() {
        Role::Operator => Some(registry.project(&who, who.project_id()).await?.name),
        _ => None,
    };
    let is_change = !parts.method.is_safe();
    let posted =
        if is_change { Fields::read(&registry, body).await } else { Ok(Fields::default()) };
    let (posted, unreadable) = match posted {
        Ok(posted) => (posted, None),
        Err(error) => (Fields::default(), Some(error)),
    };
    let query = Fields::of_query(&parts.uri);
    let visit =
        Arc::new(Visit { registry, who, ticket, origin, base, project_name, query, posted });

    // Hashes are compared so that the time taken tells nothing.
    let has_token =
        || Sha256::digest(visit.posted.text("token")) == Sha256::digest(visit.form_token());
    let response = if let Some(error) = unreadable {
        page::Refusal::from(error).into_response()
    } else if is_change && !has_token() {
        let refusal = "this form was opened under another sign-in or project, so nothing was \
            changed; go back, reload the page and send it again";
        page::Refusal::from(Error::Forbidden(refusal.into())).into_response()
    } else {
        parts.extensions.insert(visit.clone());
        next.run(Request::from_parts(parts, Body::empty())).await
    };
    Ok(page::explain_refusal(response, &visit.base, Some(&visit)))
}

async fn resume(
    registry: &Registry,
    headers: &http::HeaderMap,
) -> Result<(Principal, String, Secret), Error> {
    let cookie = Cookie::read(registry, headers).ok_or(Error::Unauthorized("not signed in"))?;
    let (who, origin) = match registry.resume_sign_in(cookie.ticket, cookie.project_id).await {
        // The project has been deleted, or was never this key's to choose.
        Err(Error::NotFound(_) | Error::Forbidden(_)) => {
            registry.resume_sign_in(cookie.ticket, None).await
        }
        resumed => resumed,
    }?;
    Ok((who, origin, cookie.ticket.into()))
}
