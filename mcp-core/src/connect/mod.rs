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
//! Each folder imports only from those below it:
//!
//! | Folder | Job |
//! |---|---|
//! | `session` | The handshake, requests, listings, tasks and subscriptions |
//! | `transport` | Moves raw messages over a pipe, Streamable HTTP or HTTP+SSE |
//! | `auth` | Client credentials and sign-in |
//! | `tolerant` | Reads servers that bend the protocol |
//! | `policy` | Which addresses may be reached, and how a command is launched |
//!
//! # Invariants
//!
//! - A call that may have run is never sent again.
//! - Credentials go to the origin they were given for, and errors are scrubbed of them.
//! - Every wait has a deadline and every buffer a limit.
//! - Closing or dropping a session ends its tasks and its child's whole process group.

mod auth;
mod context;
mod error;
mod http_client;
mod policy;
mod redact;
mod session;
mod tolerant;
mod transport;

#[cfg(feature = "sign-in")]
pub use auth::sign_in::{
    FileTokenStore, Grant, MemoryTokenStore, PendingSignIn, SignIn, SignInCallback, SignInPrompt,
    SignInSteps, StoreLock, TokenStore,
};
pub use auth::{Rejection, TokenSource};
pub use error::{Error, ErrorKind, Stage};
pub use futures_util::future::BoxFuture;
pub use ipnet::IpNet;
#[cfg(feature = "confine")]
pub use policy::{Confinement, ConfinementBuilder};
pub use policy::{Network, Resolver, Trust};
pub use rmcp;
pub use session::{
    Catalog, Connector, ConnectorBuilder, Request, ServerInfo, Session, SessionBuilder,
    Subscription, ToolList, typed,
};
#[cfg(fuzzing)]
pub use tolerant::properties::check_decoding;
pub use transport::Target;

pub use crate::protocol::{Interests, Notification, Question, RpcError};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/connecting.md")]
struct ConnectingGuide;
