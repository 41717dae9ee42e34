//! What the MCP capability and the MCP registry share: tools, transports and secrets.
//!
//! ```
//! use mcp_core::{HttpTransport, ServerEntry};
//!
//! let transport = HttpTransport::new("https://mcp.example.com/k3y/mcp".parse()?)
//!     .header("X-Api-Key", "s3cret")?;
//! let server = ServerEntry::new("docs", transport);
//!
//! let printed = format!("{server:?}");
//! assert!(printed.contains("mcp.example.com"));
//! assert!(!printed.contains("k3y") && !printed.contains("s3cret"));
//! # Ok::<(), mcp_core::InvalidValue>(())
//! ```
//!
//! # Invariants
//!
//! - With default features this crate performs no I/O.
//! - A value that may hold a credential never prints it. A URL prints as its host.
//! - JSON from a server stays as it came: unknown fields, key order and numbers of any width.

#[cfg(feature = "browser")]
pub mod browser;
#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "connect")]
pub mod connect;
mod entry;
mod headers;
mod http_url;
mod invalid;
mod json;
mod limits;
pub mod names;
#[cfg(feature = "connect")]
pub mod protocol;
pub mod registry;
#[cfg(feature = "search")]
pub mod search;
pub mod secrets;
#[cfg(feature = "telemetry")]
pub mod telemetry;
pub mod text;
mod tool;
mod tool_result;
#[cfg(feature = "trace")]
pub mod trace;
mod transport;

pub use entry::{ServerEntry, ToolFilter};
pub use headers::Headers;
pub use http_url::HttpUrl;
pub use invalid::InvalidValue;
pub use json::{Json, JsonObject};
pub use limits::Limits;
pub use secrets::{BearerToken, Scrubber, Secret};
pub use tool::{Tool, UnusableTool};
pub use tool_result::{Content, ToolResult};
pub use transport::{
    AzureTenant, ClientCredentials, HttpTransport, StdioTransport, TokenEndpoint, Transport,
};
