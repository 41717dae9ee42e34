use mcp_core::connect::RpcError;
use mcp_core::registry::{CallOutcome, Role};

use crate::Error;

/// Why a request through the gateway has no result.
#[derive(Debug, Clone)]
pub(crate) enum CallError {
    /// The request is malformed or out of bounds.
    Refused(String),
    /// The method is not served, or not to this caller.
    NoMethod(&'static str),
    /// This header disagrees with the body.
    HeaderMismatch(String),
    /// A limit was reached, and nothing was sent.
    Overloaded(String),
    /// A rate is used up for this many seconds, and nothing was sent.
    RateLimited { message: String, seconds: u64 },
    /// The caller's access ended while the request was under way.
    Revoked,
    /// Someone must sign in to the server first. The gateway puts the link into `message`.
    SignInRequired { server_name: String, message: String },
    /// The server refused the caller's own credentials, and nothing has run.
    CredentialsRefused { summary: String, detail: String },
    /// The server's own error.
    Server(RpcError),
    /// The server gave no usable answer. `detail` may show configuration, and `summary` never does.
    Failed { summary: String, detail: String, is_timeout: bool },
}

/// The specification leaves codes outside JSON-RPC's reserved range to applications.
const OVERLOADED: i64 = 429;
/// Tells a client that it may renew its token for the server, and send the request again.
const UPSTREAM_UNAUTHORIZED: &str = "upstream_unauthorized";

impl CallError {
    pub fn to_rpc(&self, role: Role) -> RpcError {
        let code = match self {
            Self::Server(error) => return error.clone(),
            Self::Refused(_) => RpcError::INVALID_PARAMS,
            Self::NoMethod(_) => RpcError::METHOD_NOT_FOUND,
            Self::HeaderMismatch(_) => RpcError::HEADER_MISMATCH,
            Self::Overloaded(_) | Self::RateLimited { .. } => OVERLOADED,
            Self::Failed { .. } | Self::Revoked | Self::SignInRequired { .. } => RpcError::INTERNAL,
            Self::CredentialsRefused { .. } => RpcError::INTERNAL,
        };
        let data = self.reason().map(|reason| serde_json::json!({"reason": reason}).into());
        RpcError { code, message: self.message(role).into(), data }
    }

    /// The cause, for a program that can act on it.
    pub fn reason(&self) -> Option<&'static str> {
        matches!(self, Self::CredentialsRefused { .. }).then_some(UPSTREAM_UNAUTHORIZED)
    }

    /// For a request that continues a call. That call has begun, so nothing may invite a repeat.
    pub fn in_later_step(self) -> Self {
        let Self::CredentialsRefused { summary, detail } = self else { return self };
        let [summary, detail] = [summary, detail].map(|it| it + "; the call may have run in part");
        Self::Failed { summary, detail, is_timeout: false }
    }

    pub fn failed(message: String) -> Self {
        Self::Failed { summary: message.clone(), detail: message, is_timeout: false }
    }

    pub fn unknown_tool(name: &str) -> Self {
        Self::Refused(format!("unknown tool `{name:.255}`, or not one that this key may call"))
    }

    /// What a caller of this role is told.
    pub fn message(&self, role: Role) -> &str {
        match self {
            Self::Refused(text) | Self::HeaderMismatch(text) | Self::Overloaded(text) => text,
            Self::NoMethod(text) => text,
            Self::SignInRequired { message, .. } | Self::RateLimited { message, .. } => message,
            Self::Revoked => {
                "this key no longer works or may no longer do this, so its request was cancelled; a call may have run in part"
            }
            Self::Server(error) => &error.message,
            Self::Failed { summary, detail, .. } | Self::CredentialsRefused { summary, detail } => {
                if role >= Role::Editor {
                    detail
                } else {
                    summary
                }
            }
        }
    }

    /// A rate's refusal as a tool's result. Clients show those to the model, which can then wait.
    pub fn into_tool_result(self) -> Result<mcp_core::Json, Self> {
        let Self::RateLimited { message, seconds } = self else { return Err(self) };
        let content = [serde_json::json!({"type": "text", "text": message})];
        let meta = serde_json::json!({"retryAfterSeconds": seconds});
        Ok(serde_json::json!({"content": content, "isError": true, "_meta": meta}).into())
    }

    pub fn outcome(&self) -> CallOutcome {
        match self {
            Self::Refused(_) | Self::NoMethod(_) | Self::HeaderMismatch(_) => CallOutcome::Refused,
            Self::Overloaded(_) | Self::RateLimited { .. } => CallOutcome::Overloaded,
            Self::SignInRequired { .. } => CallOutcome::Refused,
            Self::Revoked => CallOutcome::Cancelled,
            Self::Server(_) => CallOutcome::ServerError,
            Self::Failed { is_timeout: true, .. } => CallOutcome::Timeout,
            Self::Failed { .. } | Self::CredentialsRefused { .. } => CallOutcome::TransportError,
        }
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        error.log_cause();
        match error {
            Error::RateLimited { message, seconds } => Self::RateLimited { message, seconds },
            Error::Busy(message) => Self::Overloaded(message),
            Error::Unavailable(_) | Error::Internal(_) => Self::failed(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}
