use mcp_core::{
    connect::{self, ErrorKind, RpcError},
    registry::{CallOutcome, Role},
};

use crate::{Error, Server, service::ConnectFailure};

/// Why a request through the gateway has no result.
#[derive(Debug, Clone)]
pub(crate) enum Fault {
    /// The request is malformed or out of bounds.
    Refused(String),
    /// The method is not served, or not to this key.
    NoMethod(&'static str),
    /// This header disagrees with the body.
    HeaderMismatch(String),
    /// A limit was reached, and nothing was sent.
    Overloaded(String),
    /// The server's own error.
    Server(RpcError),
    /// The server gave no usable answer. `detail` may show configuration, and `summary` never does.
    Failed { summary: String, detail: String, is_timeout: bool },
}

impl Fault {
    pub(super) fn failed(message: String) -> Self {
        Self::Failed { summary: message.clone(), detail: message, is_timeout: false }
    }

    pub(super) fn unknown_tool(name: &str) -> Self {
        Self::Refused(format!("unknown tool `{name:.255}`, or not one that this key may call"))
    }

    pub(super) fn unanswerable(server: &Server) -> Self {
        Self::failed(format!(
            "MCP server `{}` needs input from its client (elicitation, sampling or roots), which \
             the gateway passes on only between a server and a client of protocol revision \
             2026-07-28 or later",
            server.settings.name
        ))
    }

    pub(super) fn unreached(server: &Server, failure: ConnectFailure) -> Self {
        let (name, stage) = (&server.settings.name, failure.stage);
        let summary =
            format!("MCP server `{name}` is unavailable ({stage}); an editor can see the cause");
        Self::Failed { summary, detail: failure.message, is_timeout: false }
    }

    pub(super) fn of(server: &Server, error: connect::Error) -> Self {
        let is_own = error.stage() == connect::Stage::Call && error.kind() == ErrorKind::Rpc;
        if let Some(rpc) = error.rpc().filter(|_| is_own) {
            return Self::Server(rpc.clone());
        }
        if error.needs_input() {
            return Self::unanswerable(server);
        }
        let cause = match error.kind() {
            ErrorKind::Timeout => "timed out",
            ErrorKind::Unauthorized => "refused the credentials",
            ErrorKind::TooLarge => "went beyond a size limit",
            ErrorKind::Protocol | ErrorKind::Rpc => "gave no usable answer",
            _ => "is unavailable",
        };
        let doubt = if error.may_have_run() {
            "; the call may have run, and its outcome is unknown"
        } else {
            ""
        };
        Self::Failed {
            summary: format!("MCP server `{}` {cause}{doubt}", server.settings.name),
            detail: error.to_string(),
            is_timeout: error.kind() == ErrorKind::Timeout,
        }
    }

    /// What a key of this role is told.
    pub(crate) fn message(&self, role: Role) -> &str {
        match self {
            Self::Refused(text) | Self::HeaderMismatch(text) | Self::Overloaded(text) => text,
            Self::NoMethod(text) => text,
            Self::Server(error) => &error.message,
            Self::Failed { detail, .. } if role >= Role::Editor => detail,
            Self::Failed { summary, .. } => summary,
        }
    }

    pub(super) fn outcome(&self) -> CallOutcome {
        match self {
            Self::Refused(_) | Self::NoMethod(_) | Self::HeaderMismatch(_) => CallOutcome::Refused,
            Self::Overloaded(_) => CallOutcome::Overloaded,
            Self::Server(_) => CallOutcome::ServerError,
            Self::Failed { is_timeout: true, .. } => CallOutcome::Timeout,
            Self::Failed { .. } => CallOutcome::TransportError,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        error.log_cause();
        match error {
            Error::Busy(message) => Self::Overloaded(message),
            Error::Unavailable(_) | Error::Internal(_) => Self::failed(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}
