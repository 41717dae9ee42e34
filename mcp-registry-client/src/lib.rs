//! A typed client for the MCP registry, and for Confident AI's hosted service, whose API it shares.
//!
//! ```no_run
//! use mcp_registry_client::{Client, NewMcpServer};
//!
//! # async fn register() -> Result<(), mcp_registry_client::Error> {
//! let servers = Client::from_env()?.mcp_servers();
//! let id = servers.create(NewMcpServer::http("docs", "https://mcp.example.com/mcp")).await?.id;
//! for tool in servers.connect(&id).await?.available_tools {
//!     println!("{}", tool.name);
//! }
//! # Ok(()) }
//! ```
//!
//! An agent takes the registry's gateway as it would any other server:
//!
//! ```
//! let client = mcp_registry_client::Client::new("https://registry.example.com", "k3y")?;
//! let docs = client.gateway_for("docs")?;
//! assert!(docs.local_only);
//! assert_eq!(docs.transport.label(), "registry.example.com");
//! # Ok::<(), mcp_registry_client::Error>(())
//! ```
//!
//! [`blocking`] has the same methods without `async`.
//!
//! # Invariants
//!
//! - The key goes to the base URL alone. No redirect is followed, a loopback registry is never
//!   reached through a proxy, and the saved login's key serves only the URL it was saved for.
//! - A request that may have had its effect is sent again only if a repeat is harmless.
//! - No error and no `Debug` output holds the key or more of a URL than its origin.

mod access;
pub mod blocking;
mod builder;
mod client;
mod error;
mod groups;
mod people;
mod request;
mod servers;
mod tools;

pub use access::{ApiKeys, Projects};
pub use builder::ClientBuilder;
pub use client::Client;
pub use error::{Error, Result};
pub use groups::Groups;
#[doc(no_inline)]
pub use mcp_core::{
    ClientCredentials, Headers, Json, Secret, ServerEntry, TokenEndpoint, ToolResult,
    registry::{
        ApiKey, ApiKeyRef, ApiKeyRotation, ApiKeyUpdate, ApplyRequest, AuditEvent, AuditLog,
        AuditQuery, AuthConfigInput, AuthType, CallBucket, CallCountQuery, CallCounts, CallLog,
        CallOutcome, CallQuery, ConfinementReport, ConnectStage, CreatedProject, Door, ErrorCode,
        Failure, FieldChange, FoundTool, Group, GroupInput, GroupRef, HistoryQuery, ListQuery,
        LoggedCall, MaskedAuthConfig, McpServer, McpServerComparison, McpServerConnection,
        McpServerList, McpServerRef, McpServerSummary, McpServerTool, McpServerUpdate, Means,
        NewApiKey, NewMcpServer, NewProject, Organization, Patch, Person, Plan, PlanStep, Project,
        ProjectDump, ProjectRef, ProjectUpdate, Protection, Rate, Role, Sandbox, ServerGrant,
        ServerState, ServerStatus, Sharing, SignInLink, SignInMode, ToolApproval, ToolCall,
        ToolCallReport, ToolChange, ToolChangeKind, ToolEvent, ToolHistory, ToolMatches, ToolQuery,
        ToolReview, TransportKind,
    },
};
pub use servers::McpServers;

#[cfg(doctest)]
#[doc = include_str!("../../docs/client.md")]
struct ClientPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/gateway.md")]
struct GatewayPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide-agent.md")]
#[doc = include_str!("../../docs/guide-gateway.md")]
struct Guides;

#[cfg(doctest)]
#[doc = include_str!("../../mcp-registry-server/tests/server/console/rust_snippets.md")]
struct ConsoleSnippets;
