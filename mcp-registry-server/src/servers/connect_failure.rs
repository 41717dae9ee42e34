use mcp_core::registry::ConnectStage;

use super::Server;

/// Why a registered server was not reached. The message holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ConnectFailure {
    pub stage: ConnectStage,
    /// The cause, and the fix if there is one.
    pub message: String,
    /// Whether the server refused the credentials.
    pub is_unauthorized: bool,
    pub needs_sign_in: bool,
}

impl ConnectFailure {
    pub fn new(stage: ConnectStage, message: impl Into<String>) -> Self {
        Self { stage, message: message.into(), is_unauthorized: false, needs_sign_in: false }
    }

    /// Ids are safe to paste into a shell, which names are not.
    pub fn needs_trust(server: &Server, reason: &str) -> Self {
        let Server { id, project_id, .. } = server;
        let message = format!(
            "{reason}; an operator must run `mcp-registry trust {id} --project {project_id}`"
        );
        Self::new(ConnectStage::Trust, message)
    }
}
