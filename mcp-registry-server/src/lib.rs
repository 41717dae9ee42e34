//! A self-hosted registry of MCP servers, as a library.
//!
//! [`Listening::start`] serves one on its own port, and [`router`] mounts one in your axum
//! application.
//!
//! ```
//! use mcp_core::registry::{ListQuery, NewMcpServer};
//! use mcp_registry_server::{Config, Listening, Registry};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let directory = tempfile::tempdir()?;
//! let key = "an operator key of 32 or more characters";
//! let registry = Registry::open(Config::new(directory.path()).operator_key(key)).await?;
//!
//! let operator = registry.authenticate(key, None).await?;
//! let docs = NewMcpServer::http("docs", "https://mcp.example.com/mcp");
//! registry.create_server(&operator, docs).await?;
//! assert_eq!(registry.list_servers(&operator, ListQuery::new()).await?.total_mcp_servers, 1);
//!
//! let listening = Listening::start(registry, "127.0.0.1:0").await?;
//! println!("serving at {}", listening.url());
//! listening.stop().await;
//! # Ok(())
//! # }
//! ```
//!
//! # Invariants
//!
//! - A route only translates. Each rule lives in one of the folders behind the doors.
//! - A write is on disk before it is acknowledged, and no lock is held during network work.
//! - API keys are stored hashed, and server configurations encrypted.
//! - What is served from memory was confirmed by the database less than a second ago.

// Proving that a whole tool call is `Send` goes deeper than the default allows.
#![recursion_limit = "256"]

mod api;
mod background;
mod call_error;
mod calls;
mod catalog;
mod config;
mod conform;
mod connections;
mod console;
mod delivery;
mod error;
mod gateway;
mod http_server;
mod identity;
mod machine;
pub mod maintenance;
mod members;
mod metrics;
mod oauth;
mod observe;
mod project_file;
mod public_url;
mod quota;
mod registry;
mod request_id;
mod servers;
mod store;
mod upstreams;

use axum::{Router, middleware};

pub use api::openapi;
use call_error::CallError;
pub use config::{Config, GatewayConfig, SignInConfig};
pub use error::{Error, OpenError};
pub use http_server::Listening;
pub use identity::{OidcConfig, Principal};
pub use public_url::PublicUrl;
pub use registry::Registry;
pub use servers::Server;
pub use store::{Change, EncryptionKey};

/// Every route of a registry. Use [`Router::nest`] to serve it under a prefix.
///
/// Call [`Registry::begin_shut_down`] when the application is told to stop, and
/// [`Registry::shut_down`] once it has stopped serving.
pub fn router(registry: &Registry) -> Router {
    let observe = middleware::from_fn_with_state(registry.clone(), observe::routed);
    api::routes(registry)
        .merge(gateway::routes(registry))
        .merge(oauth::routes())
        .merge(console::routes(registry))
        .fallback(async || Error::NotFound("route"))
        .method_not_allowed_fallback(async || Error::MethodNotAllowed)
        .layer(observe)
        .with_state(registry.clone())
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/deployment.md")]
struct DeploymentGuide;
