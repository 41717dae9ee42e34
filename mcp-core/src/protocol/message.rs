//! The parts of messages that we read. What we only pass on stays [`Json`].

use rmcp::model::ErrorCode;
use serde::{Deserialize, Serialize};

use super::method;
use crate::{Json, JsonObject, json::member};

/// A JSON-RPC error object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct RpcError {
    /// Its code.
    pub code: i64,
    /// Its message.
    pub message: String,
    /// Its details, as they came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    /// The message is not JSON.
    pub const PARSE_ERROR: i64 = ErrorCode::PARSE_ERROR.0 as i64;
    /// The message is not a JSON-RPC request.
    pub const INVALID_REQUEST: i64 = ErrorCode::INVALID_REQUEST.0 as i64;
    /// The method does not exist.
    pub const METHOD_NOT_FOUND: i64 = ErrorCode::METHOD_NOT_FOUND.0 as i64;
    /// The parameters cannot be used.
    pub const INVALID_PARAMS: i64 = ErrorCode::INVALID_PARAMS.0 as i64;
    /// The receiver failed.
    pub const INTERNAL: i64 = ErrorCode::INTERNAL_ERROR.0 as i64;
    /// The resource does not exist, before revision 2026-07-28.
    pub const RESOURCE_NOT_FOUND: i64 = ErrorCode::RESOURCE_NOT_FOUND.0 as i64;
    /// An HTTP header disagrees with the body.
    pub const HEADER_MISMATCH: i64 = ErrorCode::HEADER_MISMATCH.0 as i64;
    /// The request needs a capability that the client has not declared.
    pub const MISSING_CAPABILITY: i64 = ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY.0 as i64;
    /// The server does not speak the requested protocol revision.
    pub const UNSUPPORTED_VERSION: i64 = ErrorCode::UNSUPPORTED_PROTOCOL_VERSION.0 as i64;

    /// An error with no details.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}

/// A message that needs no answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    /// Such as `notifications/progress`.
    pub method: String,
    /// Its parameters as they came.
    pub params: JsonObject,
}

impl Notification {
    /// The method of a log message.
    pub const LOG: &str = method::LOG;

    /// A parameter, if it is there and of this type.
    pub fn param<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        member(&self.params, name)
    }
}

/// Something that a server can ask its client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// Input from the user.
    Elicitation,
    /// A completion from a model.
    Sampling,
    /// The directories that it may work in.
    Roots,
}

impl Question {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Elicitation, Self::Sampling, Self::Roots];

    /// The kind that `method` asks.
    pub fn of(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|question| question.method() == method)
    }

    /// The method that asks it.
    pub fn method(self) -> &'static str {
        match self {
            Self::Elicitation => method::ELICIT,
            Self::Sampling => method::CREATE_MESSAGE,
            Self::Roots => method::ROOTS_LIST,
        }
    }

    /// The capability that a client declares if it answers.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Elicitation => "elicitation",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
        }
    }
}

/// The kinds of result that are not a request's final one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interim {
    /// The server asks the client something, or wants the request again.
    InputRequired,
    /// The server has started a task.
    Task,
}

impl Interim {
    /// The kind of `result`, or `None` if it is final.
    pub fn of(result: &Json) -> Option<Self> {
        // Spares nearly every result a parse.
        let may_be_interim = result.may_hold(&["\"input_required\"", "\"taskId\""]);
        let members = may_be_interim.then(|| result.to_object())??;
        match member(&members, "resultType")? {
            "input_required" => Some(Self::InputRequired),
            "task" => Some(Self::Task),
            _ => None,
        }
    }
}
