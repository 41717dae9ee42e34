use std::{io, path::PathBuf};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use mcp_core::{
    registry::{ErrorCode, Failure, InvalidInput},
    text::error_chain,
};

use crate::request_id;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a request was not carried out. The message is for the caller, and the source for the log.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input cannot be used.
    #[error(transparent)]
    Invalid(#[from] InvalidInput),
    /// There is no working key.
    #[error("{0}")]
    Unauthorized(&'static str),
    /// The key may not do this.
    #[error("{0}")]
    Forbidden(String),
    /// There is no such route, or no such thing in the key's project.
    #[error("no such {0}")]
    NotFound(&'static str),
    /// The route does not take the method.
    #[error("this route does not take that method")]
    MethodNotAllowed,
    /// Another of this kind has the name.
    #[error("another {0} already has this name")]
    NameTaken(&'static str),
    /// The caller decided on an older state.
    #[error("the server has changed since that revision; look at it again, then retry")]
    StaleRevision,
    /// The registry needs what would be removed.
    #[error("{0}")]
    Conflict(&'static str),
    /// The database no longer holds a record in a form that can be read.
    #[error("{0}")]
    Damaged(String),
    /// The body is over this many bytes.
    #[error("the body is over the limit of {0} bytes")]
    TooLarge(usize),
    /// Too much is going on at once.
    #[error("{0}")]
    Busy(String),
    /// A key, group or server has used up its rate of tool calls.
    #[error("{message}")]
    RateLimited {
        /// Whose rate it is, and when to try again.
        message: String,
        /// How long until a call will be admitted.
        seconds: u64,
    },
    /// The database is lost, full or too slow.
    #[error("the registry cannot use its database just now; its log has the cause")]
    Unavailable(#[source] Cause),
    /// The identity provider cannot be reached, or gave no usable answer.
    #[error("{0}")]
    Provider(String),
    /// A fault in the registry.
    #[error("the registry met a fault; its log has the cause")]
    Internal(#[source] Cause),
}

impl Error {
    /// The HTTP status and the code of the envelope.
    pub fn status_and_code(&self) -> (StatusCode, ErrorCode) {
        match self {
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, ErrorCode::InvalidInput),
            Self::Unauthorized(_) => (StatusCode::UNAUTHORIZED, ErrorCode::Unauthorized),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, ErrorCode::Forbidden),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, ErrorCode::NotFound),
            Self::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, ErrorCode::MethodNotAllowed),
            Self::NameTaken(_) => (StatusCode::CONFLICT, ErrorCode::NameTaken),
            Self::StaleRevision => (StatusCode::CONFLICT, ErrorCode::StaleRevision),
            Self::Conflict(_) | Self::Damaged(_) => (StatusCode::CONFLICT, ErrorCode::Conflict),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, ErrorCode::TooLarge),
            Self::Busy(_) | Self::RateLimited { .. } => {
                (StatusCode::TOO_MANY_REQUESTS, ErrorCode::TooManyRequests)
            }
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, ErrorCode::Unavailable),
            Self::Provider(_) => (StatusCode::BAD_GATEWAY, ErrorCode::Unavailable),
            Self::Internal(_) => (StatusCode::INTERNAL_SERVER_ERROR, ErrorCode::Internal),
        }
    }

    /// The input field at fault.
    pub fn field(&self) -> Option<&str> {
        match self {
            Self::Invalid(invalid) => invalid.field.as_deref(),
            Self::NameTaken(_) => Some("name"),
            _ => None,
        }
    }

    /// Logs the cause that the caller is not told, if there is one.
    pub(crate) fn log_cause(&self) {
        if let Self::Unavailable(cause) | Self::Internal(cause) = self {
            let (request_id, cause) = (request_id::current(), error_chain(&**cause));
            tracing::error!(request_id, cause, "a request failed");
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{ColumnDecode, ColumnIndexOutOfBounds, ColumnNotFound, Decode, Encode};
        match error {
            ColumnDecode { .. }
            | ColumnIndexOutOfBounds { .. }
            | ColumnNotFound(_)
            | Decode(_)
            | Encode(_) => Self::Internal(error.to_string().into()),
            // Its text already holds its source.
            _ => Self::Unavailable(error.to_string().into()),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        self.log_cause();
        let (status, code) = self.status_and_code();
        let mut failure = Failure::new(code, self.to_string());
        failure.field = self.field().map(str::to_owned);
        failure.request_id = request_id::current();
        let mut response = (status, Json(failure)).into_response();
        let (name, value) = match self {
            Self::Unauthorized(_) => (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            Self::Busy(_) | Self::Unavailable(_) => (header::RETRY_AFTER, 1.into()),
            Self::RateLimited { seconds, .. } => (header::RETRY_AFTER, seconds.into()),
            _ => return response,
        };
        response.headers_mut().insert(name, value);
        response
    }
}

/// Why a registry's data cannot be opened or maintained. Nothing was changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// A setting cannot be used.
    #[error("{0}")]
    Setting(&'static str),
    /// There is no registry to work on.
    #[error("there is no registry in {0}; check --data-dir and --database-url")]
    NoRegistry(String),
    /// The database's file has lost its contents.
    #[error(
        "{} is empty, although there is a key for it; restore it from a backup, or delete it to \
         start with no data",
        .0.display()
    )]
    EmptyDatabase(PathBuf),
    /// The database holds encrypted data, and there is no key.
    #[error(
        "the database is encrypted, but its key is not in {} or MCP_REGISTRY_ENCRYPTION_KEY; \
         restore the key from your backup",
        .0.display()
    )]
    MissingKey(PathBuf),
    /// The key is not the database's.
    #[error("the encryption key in {0} is not the one that this database is encrypted with")]
    WrongKey(String),
    /// A later release has migrated the database.
    #[error(
        "the database is from a newer release (schema {found}; this release knows {known}); \
         upgrade, or restore an older backup"
    )]
    NewerSchema {
        /// The database's version.
        found: i64,
        /// This release's version.
        known: i64,
    },
    /// A file cannot be read or written.
    #[error("cannot use {}", .0.display())]
    File(PathBuf, #[source] io::Error),
    /// The database refused or cannot be reached.
    #[error("cannot use the database")]
    Database(#[source] Cause),
}

impl From<Error> for OpenError {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(cause) | Error::Internal(cause) => Self::Database(cause),
            other => Self::Database(other.into()),
        }
    }
}

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        Error::from(error).into()
    }
}
