//! The spans of a session. They name the server's host and never the rest of its URL.

use tracing::{Span, field::Empty};

use crate::{
    JsonObject, Transport,
    connect::{Error, ErrorKind, transport::Dialer},
    trace,
};

/// Covers all that comes before the first request: launch, tokens and each handshake.
pub(super) fn connect(dialer: &Dialer) -> Span {
    tracing::info_span!(
        "connect",
        otel.name = format_args!("connect {}", dialer.context.name),
        otel.status_code = Empty,
        error.type = Empty,
        mcp.server.name = &*dialer.context.name,
    )
}

pub(super) fn request(dialer: &Dialer, method: &str, params: &JsonObject) -> Span {
    let span = trace::mcp_span(trace::Side::Client, method, params);
    if span.is_disabled() {
        return span;
    }
    span.record("mcp.server.name", &*dialer.context.name);
    if let Some(Transport::Http(http)) = dialer.target.transport() {
        span.record("network.transport", "tcp");
        span.record("network.protocol.name", "http");
        trace::record_server(&span, &http.url);
    } else {
        span.record("network.transport", "pipe");
    }
    span
}

pub(super) fn fail(span: &Span, error: &Error) {
    if let Some(rpc) = error.rpc() {
        return trace::fail_with_code(span, rpc.code);
    }
    let error_type = match error.kind() {
        ErrorKind::Unreachable => "unreachable",
        ErrorKind::Untrusted => "untrusted",
        ErrorKind::Forbidden => "forbidden",
        ErrorKind::Unauthorized => "unauthorized",
        ErrorKind::Timeout => "timeout",
        ErrorKind::ConnectionLost => "connection_lost",
        ErrorKind::TooLarge => "too_large",
        ErrorKind::Protocol | ErrorKind::Rpc => "protocol",
        ErrorKind::Closed => "closed",
    };
    trace::fail(span, error_type);
}
