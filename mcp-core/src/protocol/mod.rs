//! The words of the protocol, for a client and a gateway alike: revisions, methods, `_meta` keys,
//! headers and error codes. Those that rmcp exports are taken from it.

mod interests;
mod message;
pub mod method;
pub mod mirrored;

pub use interests::Interests;
pub use message::{Interim, Notification, Question, RpcError};

/// The name of the extension that lets a server answer a call with a task.
pub const TASKS_EXTENSION: &str = rmcp::model::TASKS_EXTENSION_ID;

/// The protocol revisions that we speak.
pub mod revision {
    use rmcp::model::ProtocolVersion;

    /// The revision that has no `initialize` and no sessions.
    pub static MODERN: ProtocolVersion = ProtocolVersion::V_2026_07_28;

    /// The revisions that start with `initialize`, newest first.
    pub static LEGACY: [ProtocolVersion; 4] = [
        ProtocolVersion::V_2025_11_25,
        ProtocolVersion::V_2025_06_18,
        ProtocolVersion::V_2025_03_26,
        ProtocolVersion::V_2024_11_05,
    ];

    /// Whether `name` is one of [`LEGACY`].
    pub fn is_legacy(name: &str) -> bool {
        LEGACY.iter().any(|revision| revision.as_str() == name)
    }
}

/// The keys of `_meta`.
pub mod meta {
    /// What the protocol's own keys start with.
    pub(crate) const PREFIX: &str = "io.modelcontextprotocol/";
    /// The task that a request belongs to, in revision 2025-11-25.
    pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
    /// A modern request's revision.
    pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    /// A modern client's name and version.
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    /// A modern client's capabilities.
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    /// The lowest level of log message that a modern request wants.
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    /// A modern server's name and version.
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    /// The `subscriptions/listen` request that a notification belongs to.
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    /// What a request's progress notifications are to carry.
    pub const PROGRESS_TOKEN: &str = "progressToken";
}

/// The headers of Streamable HTTP, beside the [`mirrored`] ones.
pub mod header {
    use http::HeaderName;

    /// The session of a legacy revision.
    pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
    /// A request's revision.
    pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
}
