//! Turns away requests from web pages, from rebound host names, and from the registry itself.

use std::net::IpAddr;

use axum::extract::Request;
use http::{HeaderValue, Method, StatusCode, Uri, header, uri::Authority};
use mcp_core::protocol::RpcError;
use tower_http::cors::{AllowHeaders, AllowOrigin, Any, CorsLayer};

use super::error_reply::ErrorReply;
use crate::{GatewayConfig, Registry};

pub(super) fn check(registry: &Registry, request: &Request) -> Result<(), ErrorReply> {
    let (config, headers) = (&registry.config().gateway, request.headers());
    let refuse = |status, message| Err(ErrorReply::new(status, RpcError::INVALID_REQUEST, message));
    let is_own =
        |via: &HeaderValue| via.to_str().is_ok_and(|via| via.contains(&registry.upstreams.via));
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

    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    if is_listed_origin(&config.allow_origins, origin) {
        return Ok(());
    }
    match Uri::try_from(origin.as_bytes()).ok().as_ref().and_then(Uri::authority) {
        Some(page) if page == host || is_loopback(page.host()) && is_loopback(host.host()) => {
            Ok(())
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

fn is_listed_origin(origins: &[String], origin: &HeaderValue) -> bool {
    origins.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
}

/// Lets pages of the listed origins read replies. `None` if there are none.
pub(super) fn cors(config: &GatewayConfig) -> Option<CorsLayer> {
    let origins = Some(config.allow_origins.clone()).filter(|origins| !origins.is_empty())?;
    let layer = CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(move |origin, _| is_listed_origin(&origins, origin)))
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        // The names of `Mcp-Param-*` and `X-Upstream-*` headers are open-ended.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(Any);
    Some(layer)
}
