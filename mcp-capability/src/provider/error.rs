use serde_json::Value;

use super::{endpoint::NetworkError, hosted_search, wire::error_text, workaround::tool_index};
use crate::{BoxError, ConfigError};

/// A model request that failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// The provider answered with an HTTP error, or reported the like of one in a stream.
    #[error("the model provider answered HTTP {status}: {message}")]
    Status {
        /// The HTTP status.
        status: u16,
        /// The provider's own text, with credentials removed.
        message: String,
    },
    /// The provider took the request and then reported a failure, in these words.
    #[error("the model provider reported an error: {0}")]
    Failed(String),
    /// No whole answer came.
    #[error("no answer from the model provider at {host}")]
    Connection {
        /// The provider's host.
        host: String,
        /// The cause.
        source: BoxError,
    },
    /// The answer is not what the API describes.
    #[error("the model provider's answer cannot be read: {0}")]
    Malformed(String),
    /// The request holds something that this provider cannot take, so it was not sent.
    #[error("{0}")]
    Unsupported(String),
    /// A setting cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// Any other failure of your own [`Provider`](super::Provider).
    #[error(transparent)]
    Other(BoxError),
}

impl ProviderError {
    /// An error within a reply whose own status was 200. A temporary one, such as Anthropic's
    /// `overloaded_error`, gets the status that it would have had by itself.
    pub(super) fn reported(json: &str) -> Self {
        let body: Value = serde_json::from_str(json).unwrap_or_default();
        let error = body.get("error").unwrap_or(&body);
        let status = ["code", "type", "status"].iter().find_map(|field| status_of(&error[field]));
        match status.filter(|status| is_transient_status(*status)) {
            Some(status) => Self::Status { status, message: error_text(json) },
            None => Self::Failed(error_text(json)),
        }
    }

    /// Drops the status of an error that came after the model had begun. Callers take a status
    /// such as 529 to mean that nothing ran.
    pub(super) fn without_status(self) -> Self {
        match self {
            Self::Status { message, .. } => Self::Failed(message),
            error => error,
        }
    }

    /// Whether the same request could succeed later. [`ModelRequest::may_retry`](super::ModelRequest::may_retry)
    /// also knows whether it is safe to send.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Status { status, .. } => is_transient_status(*status),
            Self::Connection { .. } => {
                !matches!(self.network_error(), Some(NetworkError::TooLarge))
            }
            _ => false,
        }
    }

    /// Whether the provider refuses its own tool search, or so many tools at once.
    pub(crate) fn calls_for_tool_search(&self) -> bool {
        let Self::Status { status: 400 | 413 | 422, message } = self else { return false };
        let words = message.to_lowercase();
        let has = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
        let is_about_the_list =
            has(&["tools", "functions", "function declarations"]) && tool_index(&words).is_none();
        hosted_search::is_blamed(&words)
            || is_about_the_list
                && has(&["too long", "too many", "maximum", "at most", "limit", "exceed"])
    }

    pub(super) fn network_error(&self) -> Option<&NetworkError> {
        let Self::Connection { source, .. } = self else { return None };
        source.downcast_ref()
    }

    /// Whether the model may have begun on the request, and so have called a native server.
    pub fn may_have_run(&self) -> bool {
        match self {
            // 503 and Anthropic's 529 turn a request away for lack of capacity.
            Self::Status { status, .. } => *status >= 500 && !matches!(status, 503 | 529),
            Self::Connection { .. } => {
                !matches!(self.network_error(), Some(NetworkError::Http(it)) if it.is_connect())
            }
            Self::Config(_) | Self::Unsupported(_) => false,
            Self::Failed(_) | Self::Malformed(_) | Self::Other(_) => true,
        }
    }
}

pub(super) fn is_transient_status(status: u16) -> bool {
    matches!(status, 408 | 409 | 429 | 500..)
}

/// The status that an error's code stands for, whichever provider's it is.
fn status_of(code: &Value) -> Option<u16> {
    let Some(name) = code.as_str() else { return code.as_u64()?.try_into().ok() };
    Some(match &*name.to_ascii_lowercase() {
        "overloaded_error" => 529,
        "server_is_overloaded" | "slow_down" | "service_unavailable_error" | "unavailable" => 503,
        "rate_limit_error" | "rate_limit_exceeded" | "too_many_requests" | "resource_exhausted" => {
            429
        }
        "api_error" | "server_error" | "internal_error" | "internal" => 500,
        "timeout_error" | "deadline_exceeded" => 504,
        number => number.parse().ok()?,
    })
}
