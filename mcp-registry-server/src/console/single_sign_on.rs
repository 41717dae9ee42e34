//! The browser's way to the identity provider and back.
//!
//! What the way back needs is kept in a cookie, so any replica can serve it, a stranger can make the
//! registry store nothing, and no other browser can finish the sign-in.

use axum::{
    Extension,
    extract::State,
    response::{AppendHeaders, IntoResponse, Redirect},
};
use http::{header::SET_COOKIE, request::Parts};

use super::{
    browser::{self, Base},
    form::Fields,
    login::path_after_sign_in,
    page::{Reply, render_error},
    text::url_encoded,
};
use crate::{Error, PublicUrl, Registry, identity::Attempt, store::random_bytes};

const ATTEMPT_SECONDS: i64 = 10 * 60;

/// The link that starts a sign-in, if there is a provider. `next` is the page to come back to.
pub(super) fn link(registry: &Registry, base: &str, next: &str) -> Option<String> {
    let url =
        registry.config().sign_in.public_url.as_ref().map_or(base.into(), ToString::to_string);
    registry
        .identity
        .provider()
        .ok()
        .map(|_| format!("{url}/oauth/oidc/start?next={}", url_encoded(next)))
}

fn attempt<'a>(secret: &'a str, url: &PublicUrl) -> Attempt<'a> {
    Attempt { secret, redirect_uri: format!("{url}/oauth/oidc/callback") }
}

/// Each attempt has a cookie of its own, so that several clients can sign in at once.
fn cookie_name(state: &str, url: &PublicUrl) -> String {
    let prefix = if url.is_secure() { "__Host-" } else { "" };
    format!("{prefix}mcp_registry_attempt_{:.12}", url_encoded(state))
}

fn set_cookie(state: &str, url: &PublicUrl, value: &str, seconds: i64) -> String {
    let secure = if url.is_secure() { "; Secure" } else { "" };
    format!(
        "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
        cookie_name(state, url)
    )
}

pub(super) async fn start(State(registry): State<Registry>, request: Parts) -> Reply {
    let (url, query) =
        (PublicUrl::of(registry.config(), &request)?, Fields::of_query(&request.uri));
    let secret = hex::encode(random_bytes::<32>());
    let attempt = attempt(&secret, &url);
    let page = registry.identity.provider()?.page(&attempt).await.map_err(Error::from)?;
    let next = path_after_sign_in(query.text("next"));
    let in_path = next.strip_prefix("/p/").and_then(|rest| rest.split('/').next());
    let project = Some(query.text("project")).filter(|it| !it.is_empty()).or(in_path);
    let kept = [("secret", &*secret), ("next", next), ("project", project.unwrap_or_default())];
    let value = serde_urlencoded::to_string(kept).expect("pairs of strings make a form");
    let cookie = set_cookie(&attempt.state(), &url, &value, ATTEMPT_SECONDS);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&page)).into_response())
}

pub(super) async fn callback(
    State(registry): State<Registry>,
    Extension(Base(base)): Extension<Base>,
    request: Parts,
) -> Reply {
    let (url, query) =
        (PublicUrl::of(registry.config(), &request)?, Fields::of_query(&request.uri));
    let state = query.exact("state");
    let kept = Fields::parse(
        browser::cookie(&request.headers, &cookie_name(state, &url)).unwrap_or_default().as_bytes(),
    );
    let attempt = attempt(kept.exact("secret"), &url);
    if !kept.has("secret") || attempt.state() != state {
        let problem = "this sign-in has expired, or was started in another browser; start it again";
        return Err(Error::Forbidden(problem.into()).into());
    }
    let outcome: Reply = async {
        if !query.has("code") {
            return Err(Error::Forbidden("the identity provider did not sign you in".into()).into());
        }
        let (origin, project) = (url.url().origin(), Some(kept.text("project")));
        let ticket = registry
            .identity
            .sign_in_person(&attempt, query.exact("code"), project, &origin)
            .await?;
        let cookie = browser::set_cookie(&registry, ticket.expose(), &origin, &base);
        let next = format!("{base}{}", path_after_sign_in(kept.exact("next")));
        Ok((cookie, Redirect::to(&next)).into_response())
    }
    .await;
    // A state works once, whatever the outcome. A later rendering of the error would drop the header.
    let response = render_error(outcome.into_response(), &base, None);
    Ok((AppendHeaders([(SET_COOKIE, set_cookie(state, &url, "", 0))]), response).into_response())
}
