//! What a request says about the browser that sent it, and what every page asks of that browser.

use axum::{
    extract::Request,
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use mcp_core::HttpUrl;

use super::page;
use crate::{Error, Registry, identity::SIGN_IN_SECONDS, public_url};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; media-src data:; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

const PAGE_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer` a browser would send `Origin: null` with our own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// The path at which the browser sees the console, with no slash at the end.
#[derive(Clone)]
pub(super) struct Base(pub String);

/// Whether the forms at this path are answered with a redirect to another site. Browsers hold that
/// redirect, and each one after it, to `form-action`.
fn has_forms_that_leave(path: &str) -> bool {
    path == "/oauth/authorize" || path.starts_with("/p/") && path.ends_with("/sign-in")
}

/// Refuses changes that another origin asks for, and sets the headers of every page.
pub(super) async fn protect(mut request: Request, next: Next) -> Response {
    let base = public_url::base_path(request.uri(), request.headers(), request.extensions());
    let may_leave = has_forms_that_leave(request.uri().path());
    let mut response = if request.method().is_safe() || is_from_our_page(&request) {
        request.extensions_mut().insert(Base(base.clone()));
        next.run(request).await
    } else {
        let refusal = "this form was sent from another site, so nothing was changed";
        page::ErrorPage::from(Error::Forbidden(refusal.into())).into_response()
    };
    response = page::render_error(response, &base, None);
    response.headers_mut().extend(PAGE_HEADERS.map(|(n, v)| (n, HeaderValue::from_static(v))));
    if may_leave {
        let policy = HeaderValue::try_from(POLICY.replace("form-action 'self'; ", ""));
        response
            .headers_mut()
            .insert(header::CONTENT_SECURITY_POLICY, policy.expect("it is ASCII"));
    }
    response
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// `same-site` is not enough: to a browser, every port of `localhost` is the same site.
fn is_from_our_page(request: &Request) -> bool {
    let headers = request.headers();
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        // Browsers leave `Sec-Fetch-Site` out over plain HTTP, except to a loopback address.
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, theirs)| {
            theirs == public_url::host(request.uri(), headers)
                || Some(theirs) == text(headers, "x-forwarded-host")
        }),
        // Not a browser, so it holds no one else's cookie.
        (None, None) => true,
    }
}

/// The origin of the page that sent a form. Unlike `Host`, no proxy rewrites it.
pub(super) fn origin(request: &Request) -> String {
    let headers = request.headers();
    let sent = text(headers, "origin").and_then(|origin| origin.parse::<HttpUrl>().ok());
    sent.map(|url| url.origin()).unwrap_or_else(|| public_url::origin(request.uri(), headers))
}

/// The ticket in the browser's cookie.
pub(super) fn ticket<'a>(registry: &Registry, headers: &'a HeaderMap) -> Option<&'a str> {
    cookie(headers, &cookie_name(registry, true))
        .or_else(|| cookie(headers, &cookie_name(registry, false)))
}

pub(super) fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // Another application's cookie on this host need not be text.
    let lines = headers.get_all(header::COOKIE).into_iter();
    let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok());
    pairs.find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The header that stores a ticket in the cookie. An empty ticket removes the cookie.
pub(super) fn set_cookie(
    registry: &Registry,
    ticket: &str,
    origin: &str,
    base: &str,
) -> [(HeaderName, String); 1] {
    let is_secure = origin.starts_with("https:");
    let seconds = if ticket.is_empty() { 0 } else { SIGN_IN_SECONDS };
    let path = if is_secure || base.is_empty() { "/" } else { base };
    let secure = if is_secure { "; Secure" } else { "" };
    let attributes = format!("Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    [(header::SET_COOKIE, format!("{}={ticket}; {attributes}", cookie_name(registry, is_secure)))]
}

/// Cookies ignore ports, so each registry has a name of its own. `__Host-` keeps sibling domains
/// from setting it, and needs `Path=/`.
fn cookie_name(registry: &Registry, is_secure: bool) -> String {
    let prefix = if is_secure { "__Host-" } else { "" };
    let suffix = hex::encode(&registry.store.signing_key("console cookie name")[..4]);
    format!("{prefix}mcp_registry_{suffix}")
}
