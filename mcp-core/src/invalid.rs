/// A setting that cannot be used. The message never repeats a value that may be secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidValue {
    /// The text is not an absolute `http` or `https` URL.
    #[error("not an absolute http or https URL: {0}")]
    Url(String),
    /// HTTP does not allow this header name.
    #[error(
        "a header name must be letters, digits and punctuation such as `-`, with no spaces or colon"
    )]
    HeaderName,
    /// HTTP cannot carry the value of the named header.
    #[error(
        "the value of header `{0}` holds a control character or text outside ASCII, such as a line break or a no-break space"
    )]
    HeaderValue(String),
    /// The named header belongs to HTTP or to MCP itself.
    #[error("header `{0}` is set by the connection itself and cannot be configured")]
    ReservedHeader(String),
    /// A bearer token is empty, has another scheme or cannot travel in a header.
    #[error("the authorization token {0}")]
    Token(&'static str),
    /// An Azure tenant is neither a GUID nor a domain name.
    #[error("an Azure tenant id must be a GUID or a domain name")]
    AzureTenant,
}
