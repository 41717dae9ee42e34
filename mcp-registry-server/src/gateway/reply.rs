//! Wraps a result or an error for the client, around the server's own bytes.

use axum::{body::Body, response::Response};
use http::{HeaderValue, StatusCode, header};
use mcp_core::Json;

use super::error_reply::ErrorReply;
use crate::delivery::{CHUNK_BYTES, Delivery};

/// One JSON-RPC response, in pieces.
pub(super) struct Reply {
    status: StatusCode,
    head: String,
    /// A large result, and where in it the text that follows `head` begins.
    result: Option<(Json, usize)>,
}

/// What a result must have for the client that gets it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RequiredFields {
    Nothing,
    ResultType,
    /// And `ttlMs` and `cacheScope`.
    CacheHints,
}

impl RequiredFields {
    pub fn of(method: &str, is_modern: bool) -> Self {
        match method {
            _ if !is_modern => Self::Nothing,
            "server/discover" | "resources/read" => Self::CacheHints,
            _ if method.ends_with("/list") => Self::CacheHints,
            _ => Self::ResultType,
        }
    }

    /// The members that `result` lacks.
    fn missing(self, result: &Json) -> impl Iterator<Item = &'static str> {
        // Servers mostly write it first or last, which spares a large result a second reading.
        let is_marked = result.as_str().starts_with(r#"{"resultType":""#)
            || result.as_str().ends_with(r#","resultType":"complete"}"#);
        let is_checked = self == Self::CacheHints || self == Self::ResultType && !is_marked;
        let members = is_checked.then(|| result.to_object()).flatten().map(|members| {
            let member = |name| members.get(name).map(Json::as_str).filter(|it| *it != "null");
            let is_complete = member("resultType").is_none_or(|it| it == r#""complete""#);
            let lacks_hint =
                |name| self == Self::CacheHints && is_complete && member(name).is_none();
            [
                member("resultType").is_none().then_some(r#""resultType":"complete""#),
                lacks_hint("ttlMs").then_some(r#""ttlMs":0"#),
                lacks_hint("cacheScope").then_some(r#""cacheScope":"private""#),
            ]
        });
        members.into_iter().flatten().flatten()
    }
}

impl Reply {
    pub fn result(id: &Json, result: Json, needs: RequiredFields) -> Self {
        let text = result.as_str();
        let is_copied = text.len() <= CHUNK_BYTES;
        let mut head = String::with_capacity(128 + if is_copied { text.len() } else { 0 });
        head.extend([r#"{"jsonrpc":"2.0","id":"#, id.as_str(), r#","result":"#]);
        let mut from = 0;
        for member in needs.missing(&result) {
            head.extend([if from == 0 { "{" } else { "," }, member]);
            from = 1;
        }
        if from == 1 && !text[1..].trim_start().starts_with('}') {
            head.push(',');
        }
        if is_copied {
            head.extend([&text[from..], "}"]);
        }
        Self { status: StatusCode::OK, head, result: (!is_copied).then_some((result, from)) }
    }

    pub fn pieces(&self) -> [&str; 3] {
        let (result, end) =
            self.result.as_ref().map_or(("", ""), |(it, from)| (&it.as_str()[*from..], "}"));
        [&self.head, result, end]
    }

    pub fn into_response(self, delivery: Delivery) -> Response {
        let (status, length) = (self.status, self.pieces().map(str::len).iter().sum::<usize>());
        if self.result.is_none() && length <= 2 * CHUNK_BYTES {
            return self.into_short_response();
        }
        let body = delivery.body(async move |writer| writer.write_all(&self.pieces()).await);
        let mut response = json_response(status, body);
        response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        response
    }

    /// For a reply that the gateway wrote itself.
    pub fn into_short_response(self) -> Response {
        let text = if self.result.is_some() { self.pieces().concat() } else { self.head };
        json_response(self.status, text.into())
    }
}

impl From<ErrorReply> for Reply {
    fn from(ErrorReply { status, id, error }: ErrorReply) -> Self {
        let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
        let head = format!(r#"{{"jsonrpc":"2.0",{id}"error":{}}}"#, Json::of(&error));
        Self { status, head, result: None }
    }
}

fn json_response(status: StatusCode, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if status == StatusCode::TOO_MANY_REQUESTS {
        headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
