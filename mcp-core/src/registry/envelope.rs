use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The body of every successful reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Success<T> {
    /// Always true.
    pub success: bool,
    /// The result.
    pub data: T,
    /// Whether the route is going away.
    #[serde(default)]
    pub deprecated: bool,
}

impl<T> Success<T> {
    /// Wraps a result.
    pub fn new(data: T) -> Self {
        Self { success: true, data, deprecated: false }
    }
}

/// The body of every error reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// Always false.
    pub success: bool,
    /// What went wrong, for people.
    pub error: String,
    /// What went wrong, for programs.
    #[serde(default)]
    pub code: ErrorCode,
    /// The input field at fault, such as `authConfig.clientId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// Finds the request in the registry's log.
    pub request_id: Option<String>,
    /// Whether the route is going away.
    #[serde(default)]
    pub deprecated: bool,
}

impl Failure {
    /// A failure with no field or request id.
    pub fn new(code: ErrorCode, error: impl Into<String>) -> Self {
        let error = error.into();
        Self { success: false, error, code, field: None, request_id: None, deprecated: false }
    }
}

/// The stable name of a kind of error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// 400: the body, a parameter or the merged record is not valid.
    InvalidInput,
    /// 401: the key is missing, unknown, deactivated or expired.
    Unauthorized,
    /// 403: the key's role does not allow this.
    Forbidden,
    /// 404: no such route, or no such thing in this project.
    NotFound,
    /// 405: the route does not take this method.
    MethodNotAllowed,
    /// 409: the name is in use.
    NameTaken,
    /// 409: the record has changed since the revision that was sent.
    StaleRevision,
    /// 409: the registry needs what would be removed.
    Conflict,
    /// 413: the body is over the limit.
    TooLarge,
    /// 429: too much at once; nothing was done.
    TooManyRequests,
    /// 500: a fault in the registry.
    Internal,
    /// 503: the database cannot be read or written just now.
    Unavailable,
    /// The reply had no code, or one from a later release.
    #[default]
    #[serde(other)]
    Unknown,
}

/// Reads either envelope. `success` tells them apart, whatever the HTTP status was.
pub fn read_reply<T: DeserializeOwned>(
    body: &[u8],
) -> serde_json::Result<Result<Success<T>, Failure>> {
    #[derive(Deserialize)]
    struct Envelope {
        success: bool,
    }
    if serde_json::from_slice::<Envelope>(body)?.success {
        serde_json::from_slice(body).map(Ok)
    } else {
        serde_json::from_slice(body).map(Err)
    }
}
