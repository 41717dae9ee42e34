//! How a server is doing, and who shares its processes and sessions.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Who shares a process or a session that can hold state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// Each key or person has their own.
    #[default]
    Caller,
    /// Each session of a client has its own. A client without sessions has its caller's.
    Session,
    /// All callers use one.
    Everyone,
}

/// What a server is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ServerState {
    /// Its command is running, or its URL answered when it was last tried.
    Up,
    /// The last attempt to use it failed.
    Down,
    /// Its command has been launched, and has not answered yet.
    Starting,
    /// Its command is not running, or its URL has not been tried yet.
    Idle,
    /// An operator must trust its target.
    NeedsTrust,
    /// The gateway leaves it out.
    Disabled,
    /// The database holds its record or its tools in a form that cannot be read.
    Damaged,
    /// A state that this release does not know.
    #[serde(other)]
    Unknown,
}

/// In words, such as `needs trust`.
impl fmt::Display for ServerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeedsTrust => f.write_str("needs trust"),
            other => other.serialize(f),
        }
    }
}

/// How a server is now, as the replica that answers sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ServerStatus {
    /// What it is doing.
    pub state: ServerState,
    /// When that began, in RFC 3339, if the replica saw it.
    pub since: Option<String>,
    /// The last error, unless the server has worked since.
    pub error: Option<String>,
    /// What a command that is starting has printed last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
}

impl From<ServerState> for ServerStatus {
    fn from(state: ServerState) -> Self {
        Self { state, since: None, error: None, progress: None }
    }
}
