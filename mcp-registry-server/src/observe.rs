//! What every HTTP request leaves behind: an id, a metric, a span and, at debug level, a log line.

use std::{panic::AssertUnwindSafe, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use mcp_core::trace;
use tracing::{Instrument, Span, field::Empty};

use crate::{Error, Registry, metrics, request_id};

/// Probes are noise, and the gateway has a span for each MCP request instead.
const UNTRACED: [&str; 5] = ["/mcp", "/mcp/{server}", "/healthz", "/readyz", "/metrics"];

pub(crate) async fn routed(
    State(registry): State<Registry>,
    request: Request,
    next: Next,
) -> Response {
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("unmatched", MatchedPath::as_str);
    around(&registry, route, request, |request| next.run(request)).await
}

/// Answers a request with `handle`, or with a 500 if that panics.
pub(crate) async fn around<F: Future<Output = Response>>(
    registry: &Registry,
    route: &str,
    request: Request,
    handle: impl FnOnce(Request) -> F,
) -> Response {
    let (start, method) = (Instant::now(), metrics::http_method(request.method()));
    let id = request_id::of(request.headers());
    let request_id = id.to_str().unwrap_or_default();

    let span = span(method, route, request_id);
    trace::continue_from_headers(&span, request.headers());
    let handling = std::pin::pin!(handle(request));
    let handling = AssertUnwindSafe(handling).catch_unwind().map(|outcome| {
        outcome.unwrap_or_else(|_| Error::Internal("a handler panicked".into()).into_response())
    });
    let mut response = request_id::scope(id.clone(), handling).instrument(span.clone()).await;

    let (status, took) = (response.status(), start.elapsed());
    registry.metrics.count_request(method, route, status, took);
    span.record("http.response.status_code", i64::from(status.as_u16()));
    if status.is_server_error() {
        trace::fail(&span, status.as_str());
    }
    let (status, seconds) = (status.as_u16(), took.as_secs_f64());
    tracing::debug!(request_id, method, route, status, seconds, "answered");
    response.headers_mut().insert(request_id::HEADER, id);
    response
}

fn span(method: &str, route: &str, request_id: &str) -> Span {
    if UNTRACED.iter().any(|end| route.trim_end_matches('/').ends_with(end)) {
        return Span::none();
    }
    tracing::info_span!(
        "request",
        otel.name = format_args!("{method} {route}"),
        otel.kind = "server",
        otel.status_code = Empty,
        error.type = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
        request_id,
    )
}
