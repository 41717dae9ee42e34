use std::time::Duration;

use mcp_core::registry::{ErrorCode, Failure, LoginError};

/// What this crate's calls return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A failed attempt to connect to an MCP server is a reply, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A URL, key or id cannot be used. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// There is no key for this registry. Nothing was sent.
    #[error("no API key for {origin}{}; set MCP_REGISTRY_API_KEY", saved_note(origin, saved_for.as_deref()))]
    NoKey {
        /// The registry's origin.
        origin: String,
        /// The origin of the registry that the saved login is for, if there is one.
        saved_for: Option<String>,
    },
    /// The saved login cannot be read.
    #[error(transparent)]
    Login(#[from] LoginError),
    /// The HTTP client or its runtime cannot be set up.
    #[error("cannot set up the HTTP client")]
    Setup(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// No connection could be opened. Nothing was sent.
    #[error("cannot reach the registry at {origin}")]
    Unreachable {
        /// The registry's origin.
        origin: String,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The connection broke. The request may have had its effect.
    #[error("lost the connection to the registry before its reply")]
    ConnectionLost(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The reply did not come in time. The request may have had its effect.
    #[error("the registry did not reply within {0:?}")]
    Timeout(Duration),
    /// The registry refused the request.
    #[error("{}", failure.error)]
    Api {
        /// The HTTP status.
        status: u16,
        /// The message, the code, the field at fault and the request id.
        failure: Failure,
    },
    /// What came back is not a reply of a registry: a redirect or a proxy's error page, say.
    #[error("unexpected reply with status {status}: {problem}")]
    UnexpectedReply {
        /// The HTTP status.
        status: u16,
        /// What is wrong with it.
        problem: String,
    },
}

fn saved_note(origin: &str, saved_for: Option<&str>) -> String {
    match saved_for {
        None => String::new(),
        Some(at) if at == origin => " at this path (the saved login is for another one)".into(),
        Some(at) => format!(" (the saved login is for another URL, at {at})"),
    }
}

impl Error {
    /// The kind of refusal, if the registry refused.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Api { failure, .. } => Some(failure.code),
            _ => None,
        }
    }

    /// The HTTP status, if a reply came.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api { status, .. } | Self::UnexpectedReply { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the registry has no such thing in this project.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(ErrorCode::NotFound)
    }
}
