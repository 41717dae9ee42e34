//! Wraps a result or an error for the client, around the server's own bytes.

use std::{
    collections::VecDeque,
    convert::Infallible,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    body::{Body, HttpBody},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body::{Frame, SizeHint};
use mcp_core::{Json, connect::RpcError, registry::Role};
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    Error,
    service::{Admission, Fault},
};

pub(super) const INVALID_REQUEST: i64 = -32600;
/// In the range that is left to implementations.
const OVERLOADED: i64 = -32005;
/// A result up to this size is copied into one buffer, and a larger one is sent from where it is.
const MAX_COPIED_BYTES: usize = 16 << 10;

/// A JSON-RPC error, and the HTTP status that goes with it.
pub(super) struct Refusal {
    status: StatusCode,
    id: Option<Json>,
    error: RpcError,
}

impl Refusal {
    pub fn new(status: StatusCode, code: i64, message: impl Into<String>) -> Self {
        Self { status, id: None, error: RpcError { code, message: message.into(), data: None } }
    }

    /// The status tells an older client to start a new session.
    pub fn no_session() -> Self {
        let message = "the session has ended, or is not of this key and route; initialize again";
        Self::new(StatusCode::NOT_FOUND, INVALID_REQUEST, message)
    }

    pub fn unavailable(error: Error) -> Self {
        error.log_cause();
        Self::new(error.status_and_code().0, RpcError::INTERNAL, error.to_string())
    }

    /// A server's failure is a 200: any other status would tell the client that its session, its
    /// key or its protocol revision is at fault.
    pub fn of(fault: Fault, role: Role, is_modern: bool) -> Self {
        let (code, data) = match &fault {
            Fault::Refused(_) => (RpcError::INVALID_PARAMS, None),
            Fault::NoMethod(_) => (RpcError::METHOD_NOT_FOUND, None),
            Fault::HeaderMismatch(_) => (RpcError::HEADER_MISMATCH, None),
            Fault::Overloaded(_) => (OVERLOADED, None),
            Fault::Server(error) => (error.code, error.data.clone()),
            Fault::Failed { .. } => (RpcError::INTERNAL, None),
        };
        let status = match code {
            _ if matches!(fault, Fault::Overloaded(_)) => StatusCode::TOO_MANY_REQUESTS,
            _ if !is_modern => StatusCode::OK,
            RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        Self {
            status,
            id: None,
            error: RpcError { code, message: fault.message(role).into(), data },
        }
    }

    /// Where there is no request to answer, only the status can say that something is wrong.
    pub fn outside_a_request(self) -> Response {
        Self { status: StatusCode::BAD_REQUEST, ..self }.into_response()
    }

    pub fn code(&self) -> i64 {
        self.error.code
    }

    pub fn answering(self, id: Option<Json>) -> Self {
        Self { id, ..self }
    }

    pub fn with_data(mut self, data: Json) -> Self {
        self.error.data = Some(data);
        self
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        Reply::from(self).into_json(None)
    }
}

/// One JSON-RPC response, in pieces.
pub(super) struct Reply {
    status: StatusCode,
    head: String,
    /// A large result, and where in it the text that follows `head` begins.
    result: Option<(Json, usize)>,
}

impl From<Refusal> for Reply {
    fn from(Refusal { status, id, error }: Refusal) -> Self {
        let (id, error) = (id.as_ref().map_or("null", Json::as_str), Json::of(&error));
        let head = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
        Self { status, head, result: None }
    }
}

/// What a result must have for the client that gets it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    ResultType,
    /// And `ttlMs` and `cacheScope`.
    CacheHints,
}

impl Needs {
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
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Present<'a> {
            result_type: Option<&'a str>,
            ttl_ms: Option<IgnoredAny>,
            cache_scope: Option<IgnoredAny>,
        }
        // Servers mostly write it first or last, which spares a large result a second reading.
        let is_marked = result.as_str().starts_with(r#"{"resultType":""#)
            || result.as_str().ends_with(r#","resultType":"complete"}"#);
        let is_checked = result.is_object()
            && (self == Self::CacheHints || self == Self::ResultType && !is_marked);
        let present = is_checked.then(|| result.parse::<Present>().ok()).flatten();
        let members = present.map(|it| {
            let has_hints =
                self == Self::CacheHints && it.result_type.is_none_or(|it| it == "complete");
            [
                it.result_type.is_none().then_some(r#""resultType":"complete""#),
                (has_hints && it.ttl_ms.is_none()).then_some(r#""ttlMs":0"#),
                (has_hints && it.cache_scope.is_none()).then_some(r#""cacheScope":"private""#),
            ]
        });
        members.into_iter().flatten().flatten()
    }
}

impl Reply {
    pub fn result(id: &Json, result: Json, needs: Needs) -> Self {
        let text = result.as_str();
        let is_copied = text.len() <= MAX_COPIED_BYTES;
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

    /// A large result keeps its request's place until the client has read it, which bounds what
    /// slow readers can make us hold.
    pub fn into_pieces(self, admission: Option<Arc<Admission>>) -> VecDeque<Bytes> {
        struct Held(
            Json,
            #[expect(dead_code, reason = "held for its drop")] Option<Arc<Admission>>,
        );
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                self.0.as_str().as_bytes()
            }
        }
        let mut pieces = VecDeque::from([self.head.into()]);
        if let Some((result, from)) = self.result {
            pieces.extend([Bytes::from_owner(Held(result, admission)).slice(from..), "}".into()]);
        }
        pieces
    }

    pub fn into_json(self, admission: Option<Admission>) -> Response {
        let status = self.status;
        let mut response = Response::new(match self.result {
            None => Body::from(self.head),
            Some(_) => Body::new(Pieces(self.into_pieces(admission.map(Arc::new)))),
        });
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if status == StatusCode::TOO_MANY_REQUESTS {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// A body of known length.
struct Pieces(VecDeque<Bytes>);

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|piece| piece.len() as u64).sum())
    }
}
