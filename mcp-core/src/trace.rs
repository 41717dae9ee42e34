//! Spans in the terms of OpenTelemetry's MCP conventions, and W3C trace context between processes.
//!
//! Context is read from a `tracing-opentelemetry` layer, whoever installed it. With no such layer
//! these functions do nothing. Baggage is never sent, since a server may be a stranger's.

use std::collections::HashMap;

use http::{HeaderMap, HeaderValue};
use opentelemetry::{propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{HttpUrl, Json, JsonObject};

/// The `error.type` of a call whose result has `isError` set.
pub const TOOL_ERROR: &str = "tool_error";

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
/// Names come from the other side, and must not make a span as large as a message.
const MAX_NAME_CHARS: usize = 128;

/// Which end of a request a span describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The one that sends it.
    Client,
    /// The one that answers it.
    Server,
}

/// The span of one MCP request. Of `params` it records only the name of a tool or prompt.
pub fn mcp_span(side: Side, method: &str, params: &JsonObject) -> Span {
    let name = |of: &str| {
        let name: String = params.get("name").filter(|_| method == of)?.parse().ok()?;
        Some(shortened(&name).to_owned())
    };
    let title = || match name("tools/call").or_else(|| name("prompts/get")) {
        Some(target) => format!("{method} {target}"),
        None => shortened(method).to_owned(),
    };
    tracing::info_span!(
        "mcp",
        otel.name = title(),
        otel.kind = if side == Side::Client { "client" } else { "server" },
        otel.status_code = Empty,
        error.type = Empty,
        rpc.response.status_code = Empty,
        jsonrpc.request.id = Empty,
        mcp.method.name = shortened(method),
        mcp.protocol.version = Empty,
        mcp.server.name = Empty,
        gen_ai.operation.name = (method == "tools/call").then_some("execute_tool"),
        gen_ai.tool.name = name("tools/call"),
        gen_ai.prompt.name = name("prompts/get"),
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        network.transport = Empty,
        network.protocol.name = Empty,
        server.address = Empty,
        server.port = Empty,
        request_id = Empty,
    )
}

/// As much of a name as a span should hold.
pub fn shortened(name: &str) -> &str {
    name.char_indices().nth(MAX_NAME_CHARS).map_or(name, |(end, _)| &name[..end])
}

/// Fills in a span's `server.address` and `server.port`, and nothing else of the URL.
pub fn record_server(span: &Span, url: &HttpUrl) {
    span.record("server.address", url.host());
    span.record("server.port", url.expose_url().port_or_known_default().map(i64::from));
}

/// Sets an attribute to a list, which a field of `tracing` cannot hold.
pub fn record_list(span: &Span, name: &'static str, values: &[&str]) {
    if !span.is_disabled() {
        let values = values.iter().map(|&value| value.to_owned().into()).collect();
        span.set_attribute(name, opentelemetry::Value::Array(opentelemetry::Array::String(values)));
    }
}

/// Marks a span as failed. It gets no message, which could quote arguments.
pub fn fail(span: &Span, error_type: &str) {
    span.record("otel.status_code", "error");
    span.record("error.type", error_type);
}

/// Marks a span as failed with a JSON-RPC error.
pub fn fail_with_code(span: &Span, code: i64) {
    let code = code.to_string();
    span.record("rpc.response.status_code", &code);
    fail(span, &code);
}

/// Names `span` as the parent in a request's `_meta`, in place of any other.
#[cfg(feature = "connect")]
pub(crate) fn write_meta(span: &Span, meta: &mut JsonObject) {
    if span.is_disabled() {
        return;
    }
    let mut fields = fields_of(span).peekable();
    if fields.peek().is_some() {
        meta.shift_remove(STATE);
    }
    meta.extend(fields.map(|(name, value)| (name.to_owned(), Json::of(&value))));
}

/// The HTTP headers that name `span` as the parent.
pub fn headers(span: &Span) -> HeaderMap {
    let header = |(name, value)| {
        Some((http::HeaderName::from_static(name), HeaderValue::try_from(value).ok()?))
    };
    fields_of(span).filter_map(header).collect()
}

/// Makes `span`, which must not have been entered yet, a child of the span that headers name.
pub fn continue_from_headers(span: &Span, headers: &HeaderMap) {
    continue_from(span, |name| Some(headers.get(name)?.to_str().ok()?.to_owned()));
}

/// Likewise for an MCP request, whose `_meta` comes before its headers. If it has no context, it is
/// given that of the headers.
pub fn receive(span: &Span, headers: &HeaderMap, params: &mut JsonObject) {
    if span.is_disabled() && !headers.contains_key(PARENT) {
        return;
    }
    let mut meta = params.get("_meta").and_then(Json::to_object).unwrap_or_default();
    continue_from_headers(span, headers);
    continue_from(span, |name| meta.get(name)?.parse().ok());
    if headers.contains_key(PARENT) && !meta.contains_key(PARENT) {
        let header = |name: &str| Some((name.into(), Json::of(headers.get(name)?.to_str().ok()?)));
        meta.extend([PARENT, STATE].into_iter().filter_map(header));
        params.insert("_meta".into(), Json::of(&meta));
    }
}

fn continue_from(span: &Span, field: impl Fn(&str) -> Option<String>) {
    if span.is_disabled() {
        return;
    }
    let fields = [PARENT, STATE].into_iter().filter_map(|name| Some((name.into(), field(name)?)));
    let fields: HashMap<String, String> = fields.collect();
    let parent = TraceContextPropagator::new().extract_with_context(&Default::default(), &fields);
    if parent.span().span_context().is_valid() {
        // It fails only where no layer is recording.
        let _ = span.set_parent(parent);
    }
}

fn fields_of(span: &Span) -> impl Iterator<Item = (&'static str, String)> {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut fields);
    let field = move |name| Some((name, fields.remove(name).filter(|value| !value.is_empty())?));
    [PARENT, STATE].into_iter().filter_map(field)
}
