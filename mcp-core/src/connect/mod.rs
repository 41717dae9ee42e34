//! The one place that reaches an MCP server: a child process, a URL or a server in this process.
//!
//! ```no_run
//! use mcp_core::{Json, StdioTransport, connect::Connector};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let server = StdioTransport::new("npx").args(["-y", "@modelcontextprotocol/server-everything"]);
//! let session = Connector::shared().session(server).connect().await?;
//! let tools = session.list_tools().await?.tools;
//! let result = session.call_tool(&tools[0], r#"{"message":"hi"}"#.parse::<Json>()?).await?;
//! println!("{}", result.joined_text());
//! session.close().await;
//! # Ok(()) }
//! ```
//!
//! A [`Session`] holds one connection at a time. A connection is rmcp's service loop on top of a
//! link, which moves raw messages over a pipe, Streamable HTTP or HTTP+SSE. Whatever forgives a
//! server for bending the protocol is in `tolerant`.
//!
//! # Invariants
//!
//! - A call that may have run is never sent again.
//! - Credentials go to the origin they were given for, and errors are scrubbed of them.
//! - Every wait has a deadline and every buffer a limit.
//! - Closing or dropping a session ends its tasks and its child's whole process group.

mod builder;
mod connector;
mod context;
mod engine;
mod error;
mod foreign;
mod handshake;
mod link;
mod listing;
pub mod mirrored;
mod network;
mod oauth;
mod patience;
mod questions;
mod redact;
mod request;
mod rounds;
mod server_info;
mod session;
mod spans;
mod subscription;
mod target;
mod token;
mod tolerant;
mod web;

pub use builder::SessionBuilder;
pub use connector::{Connector, ConnectorBuilder};
pub use error::{Error, ErrorKind, RpcError, Stage};
pub use futures_util::future::BoxFuture;
pub use ipnet::IpNet;
pub use listing::{Catalog, ToolList};
pub use network::{Network, Resolver, Trust};
#[cfg(feature = "sign-in")]
pub use oauth::sign_in::{
    FileTokenStore, Grant, MemoryTokenStore, SignIn, SignInPrompt, StoreLock, TokenStore,
};
pub use questions::Question;
pub use request::{Notification, Request};
pub use rmcp;
pub use rounds::Interim;
pub use server_info::ServerInfo;
pub use session::Session;
pub use subscription::{Interests, Subscription};
pub use target::Target;
pub use token::{Refusal, TokenSource};
#[cfg(fuzzing)]
pub use tolerant::properties::check_decoding;
