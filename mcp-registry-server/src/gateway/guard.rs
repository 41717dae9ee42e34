//! Turns away requests from web pages, from rebound host names, and from the registry itself.

use std::net::IpAddr;

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header, uri::Authority};

use super::reply::{INVALID_REQUEST, Refusal};
use crate::Registry;

/// The result is the origin of a page that may read the reply, if that takes our leave.
pub(super) fn check(
    registry: &Registry,
    request: &Request,
) -> Result<Option<HeaderValue>, Refusal> {
    let (config, headers) = (&registry.config().gateway, request.headers());
    let refuse = |status, message| Err(Refusal::new(status, INVALID_REQUEST, message));
    let is_own = |via: &HeaderValue| via.to_str().is_ok_and(|via| via.contains(&registry.via()));
    if headers.get_all(header::VIA).iter().any(is_own) {
        return refuse(
            StatusCode::LOOP_DETECTED,
            "a server's URL must not be the registry's own gateway",
        );
    }

    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = host.as_ref().or(request.uri().authority());
    let is_listed =
        |name: &str| config.allow_hosts.iter().any(|it| it == "*" || it.eq_ignore_ascii_case(name));
    // Only a name can be rebound to our address.
    let is_ours = |name| is_loopback(name) || address(name).is_some() || is_listed(name);
    let Some(host) = host.filter(|host| is_ours(host.host())) else {
        let message = "the gateway does not answer to this host name; add it with `--allow-host`";
        return refuse(StatusCode::FORBIDDEN, message);
    };

    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(None) };
    if config.allow_origins.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(origin.as_bytes())) {
        return Ok(Some(origin.clone()));
    }
    match Uri::try_from(origin.as_bytes()).ok().as_ref().and_then(Uri::authority) {
        Some(page) if page == host || is_loopback(page.host()) && is_loopback(host.host()) => {
            Ok(None)
        }
        _ => refuse(
            StatusCode::FORBIDDEN,
            "the gateway does not serve pages of this origin; add it with `--allow-origin`",
        ),
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|it| it.is_loopback())
}

/// The names of `Mcp-Param-*` and `X-Upstream-*` headers are open-ended, so all are allowed.
pub(super) fn preflight(request: &HeaderMap) -> Response {
    let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE")];
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let headers = asked.map(|asked| [(header::ACCESS_CONTROL_ALLOW_HEADERS, asked)]);
    (StatusCode::NO_CONTENT, methods, headers, ()).into_response()
}

pub(super) fn share_with(origin: Option<HeaderValue>, response: &mut HeaderMap) {
    if let Some(origin) = origin {
        response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        response.insert(header::VARY, HeaderValue::from_static("origin"));
    }
}
