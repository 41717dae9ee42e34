//! The span and the metric of one MCP request.

use std::time::Instant;

use mcp_core::{
    protocol::header::PROTOCOL_VERSION,
    trace::{self, Side},
};
use tracing::Span;

use super::{GatewayRequest, error_reply::ErrorReply, message::Message};
use crate::{Registry, metrics, request_id};

/// A request under way. Dropping it counts it, so that one whose caller hangs up is counted too.
pub(super) struct Observed {
    registry: Registry,
    pub span: Span,
    method: &'static str,
    outcome: &'static str,
    began: Instant,
}

impl GatewayRequest {
    /// A trace that only a header names moves into `_meta`, so that it goes on to the server
    /// whether or not we export spans ourselves.
    pub(super) fn observe(&self, message: &mut Message) -> Observed {
        let span = trace::mcp_span(Side::Server, &message.method, &message.params);
        trace::receive(&span, &self.headers, &mut message.params);
        if !span.is_disabled() {
            let version = self.headers.get(PROTOCOL_VERSION).and_then(|it| it.to_str().ok());
            let id = message.id.as_ref().map(|id| id.as_str().trim_matches('"'));
            span.record("mcp.protocol.version", version);
            span.record("jsonrpc.request.id", id.map(trace::shortened));
            span.record("network.transport", "tcp");
            span.record("network.protocol.name", "http");
            span.record("request_id", request_id::current());
        }
        Observed {
            registry: self.registry.clone(),
            span,
            method: metrics::mcp_method(&message.method),
            outcome: "cancelled",
            began: Instant::now(),
        }
    }
}

impl Observed {
    /// Notes how the request ended, and passes that on.
    pub fn end<T>(mut self, outcome: Result<T, ErrorReply>) -> Result<T, ErrorReply> {
        self.outcome = if outcome.is_ok() { "result" } else { "error" };
        outcome.inspect_err(|reply| trace::fail_with_code(&self.span, reply.error.code))
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        if self.outcome == "cancelled" {
            trace::fail(&self.span, "cancelled");
        }
        self.registry.metrics.count_mcp_request(self.method, self.outcome, self.began.elapsed());
    }
}
