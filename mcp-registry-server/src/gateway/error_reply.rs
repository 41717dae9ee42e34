//! JSON-RPC errors, and the HTTP status that goes with each.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use mcp_core::{Json, connect::RpcError, registry::Role};

use super::reply::Reply;
use crate::{CallError, Error};

pub(super) struct ErrorReply {
    pub status: StatusCode,
    pub id: Option<Json>,
    pub error: RpcError,
}

impl ErrorReply {
    pub fn new(status: StatusCode, code: i64, message: impl Into<String>) -> Self {
        Self { status, id: None, error: RpcError::new(code, message) }
    }

    /// The status tells an older client to start a new session.
    pub fn no_session() -> Self {
        let message = "the session has ended, or is not of this key and route; initialize again";
        Self::new(StatusCode::NOT_FOUND, RpcError::INVALID_REQUEST, message)
    }

    pub fn unavailable(error: Error) -> Self {
        error.log_cause();
        Self::new(error.status_and_code().0, RpcError::INTERNAL, error.to_string())
    }

    /// A server's failure is a 200: any other status would tell the client that its session, its
    /// key or its protocol revision is at fault.
    pub fn of(error: CallError, role: Role, is_modern: bool) -> Self {
        let rpc = error.to_rpc(role);
        let status = match rpc.code {
            _ if matches!(error, CallError::Overloaded(_)) => StatusCode::TOO_MANY_REQUESTS,
            _ if !is_modern => StatusCode::OK,
            RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        Self { status, id: None, error: rpc }
    }

    /// Where there is no request to answer, only the status can say that something is wrong.
    pub fn outside_a_request(self) -> Self {
        let status = if self.status.is_success() { StatusCode::BAD_REQUEST } else { self.status };
        Self { status, ..self }
    }

    pub fn answering(self, id: Option<Json>) -> Self {
        Self { id, ..self }
    }

    pub fn with_data(mut self, data: Json) -> Self {
        self.error.data = Some(data);
        self
    }
}

impl IntoResponse for ErrorReply {
    fn into_response(self) -> Response {
        Reply::from(self).into_short_response()
    }
}
