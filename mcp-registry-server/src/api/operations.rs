//! Routes for load balancers and tools. Only the metrics need a key.

use std::sync::LazyLock;

use axum::{extract::State, response::IntoResponse};
use http::header::CONTENT_TYPE;
use mcp_core::registry::Role;

use crate::{Error, Principal, Registry, metrics};

/// Check that the process answers
#[utoipa::path(
    get,
    path = "/healthz",
    tag = "operations",
    security(),
    responses((status = OK, description = "It does.", body = str)),
)]
pub async fn check_health() -> &'static str {
    "ok\n"
}

/// Check that the registry can serve
///
/// Answers 503 while the database is out of reach.
#[utoipa::path(
    get,
    path = "/readyz",
    tag = "operations",
    security(),
    responses((status = OK, description = "It can.", body = str)),
)]
pub async fn check_ready(State(registry): State<Registry>) -> Result<&'static str, Error> {
    registry.check_ready().await.map(|()| "ready\n")
}

pub async fn read_metrics(
    State(registry): State<Registry>,
    who: Principal,
) -> Result<impl IntoResponse, Error> {
    who.require(Role::Operator)?;
    registry.metrics.active_requests.set(registry.calls.active_requests() as i64);
    registry.metrics.buffered_bytes.set(registry.calls.buffered_bytes() as i64);
    registry.metrics.set_servers_up(registry.upstreams.last_outcomes());
    registry.metrics.upstreams.set(registry.upstreams.count() as i64);
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], registry.metrics.text()))
}

pub async fn describe() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(super::openapi);
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
