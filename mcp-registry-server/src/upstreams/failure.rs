//! What editors and callers are told when a server fails.

use mcp_core::{
    connect::{self, ErrorKind, Stage},
    registry::ConnectStage,
};

use crate::{
    CallError,
    servers::{ConnectFailure, Server},
};

impl ConnectFailure {
    pub fn of(server: &Server, error: &connect::Error) -> Self {
        if error.kind() == ErrorKind::Untrusted {
            return Self::needs_trust(server, &error.to_string());
        }
        let stage = match error.stage() {
            Stage::Launch => ConnectStage::Launch,
            Stage::NameLookup => ConnectStage::NameLookup,
            Stage::Connection => ConnectStage::Connection,
            Stage::Tls => ConnectStage::Tls,
            Stage::Token => ConnectStage::Token,
            Stage::Handshake => ConnectStage::Handshake,
            _ => ConnectStage::Listing,
        };
        Self::new(stage, error.to_string())
    }
}

impl CallError {
    pub(super) fn unreached(server: &Server, failure: ConnectFailure) -> Self {
        let (name, stage) = (&server.settings.name, failure.stage);
        let summary =
            format!("MCP server `{name}` is unavailable ({stage}); an editor can see the cause");
        Self::Failed { summary, detail: failure.message, is_timeout: false }
    }

    pub fn unanswerable(server_name: &str) -> Self {
        Self::failed(format!(
            "MCP server `{server_name}` needs input from its client (elicitation, sampling or roots), which \
             the gateway passes on only between a server and a client of protocol revision \
             2026-07-28 or later",
        ))
    }

    pub(super) fn of(server_name: &str, error: connect::Error) -> Self {
        let is_own = error.stage() == Stage::Call && error.kind() == ErrorKind::Rpc;
        if let Some(rpc) = error.rpc().filter(|_| is_own) {
            return Self::Server(rpc.clone());
        }
        if error.needs_input() {
            return Self::unanswerable(server_name);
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
            summary: format!("MCP server `{server_name}` {cause}{doubt}"),
            detail: error.to_string(),
            is_timeout: error.kind() == ErrorKind::Timeout,
        }
    }
}
