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
        if error.needs_sign_in() {
            return Self::needs_sign_in(server);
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
        let is_unauthorized = error.kind() == ErrorKind::Unauthorized;
        Self { is_unauthorized, ..Self::new(stage, error.to_string()) }
    }

    pub(super) fn stopped(server_name: &str) -> Self {
        Self::new(
            ConnectStage::Connection,
            format!("MCP server `{server_name}` has stopped, and will be tried again shortly"),
        )
    }
}

impl CallError {
    pub fn unreached(name: &str, failure: ConnectFailure, is_personal: bool) -> Self {
        let summary = match failure.stage {
            _ if failure.needs_sign_in => return Self::sign_in_required(name),
            // A token that the registry fetches is not the caller's.
            stage if failure.is_unauthorized && is_personal && stage != ConnectStage::Token => {
                return Self::credentials_refused(name, &failure.message);
            }
            ConnectStage::Starting => {
                format!("MCP server `{name}` is still starting; try again shortly")
            }
            stage => {
                format!("MCP server `{name}` is unavailable ({stage}); an editor can see the cause")
            }
        };
        Self::Failed { summary, detail: failure.message, is_timeout: false }
    }

    fn credentials_refused(server_name: &str, cause: &str) -> Self {
        let summary = format!(
            "MCP server `{server_name}` refused your own credentials; check what you send for it"
        );
        Self::CredentialsRefused { detail: format!("{summary} ({cause})"), summary }
    }

    pub fn unanswerable(server_name: &str, may_have_run: bool) -> Self {
        let doubt = if may_have_run { "; the call may have run in part" } else { "" };
        Self::failed(format!(
            "MCP server `{server_name}` needs input from its client (elicitation, sampling or roots), \
             which this client did not give{doubt}",
        ))
    }

    pub(super) fn of(server_name: &str, error: connect::Error, is_personal: bool) -> Self {
        let is_own = error.stage() == Stage::Call && error.kind() == ErrorKind::Rpc;
        if let Some(rpc) = error.rpc().filter(|_| is_own) {
            return Self::Server(rpc.clone());
        }
        if error.needs_sign_in() && !error.may_have_run() {
            return Self::sign_in_required(server_name);
        }
        if error.needs_input() {
            return Self::unanswerable(server_name, error.may_have_run());
        }
        let is_personal = is_personal && error.stage() != Stage::Token;
        if is_personal && error.kind() == ErrorKind::Unauthorized && !error.may_have_run() {
            return Self::credentials_refused(server_name, &error.to_string());
        }
        let cause = match error.kind() {
            ErrorKind::Timeout => "timed out",
            ErrorKind::Unauthorized if is_personal => "refused your own credentials",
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
