//! Fake MCP servers, token endpoints and model providers for tests.
//!
//! ```
//! use mcp_testkit::{Era, FakeServer, FakeTool, Gate, Reply, ScriptedModel, Turn, json};
//!
//! let gate = Gate::new();
//! let server = FakeServer::new()
//!     .era(Era::Legacy)
//!     .require_token("abc")
//!     .tool(FakeTool::add("add"))
//!     .tool(FakeTool::echo("slow").held_by(&gate))
//!     .tool(FakeTool::from_fn("whoami", |call| Reply::text(call.token().unwrap_or("nobody"))));
//!
//! // One server, four ways in.
//! let streamable_http: String = server.url();
//! let legacy_sse: String = server.sse_url();
//! let in_process: tokio::io::DuplexStream = server.pipe();
//! let child = server.stdio(); // `child.command`, `child.args` and `child.env`
//!
//! let model = ScriptedModel::new([
//!     Turn::call("add", json!({"a": 7, "b": 5})),
//!     Turn::from_fn(|request| Turn::text(format!("It is {}.", request.tool_results()[0]))),
//! ]);
//! let openai_base_url: String = model.base_url();
//!
//! // Run the code under test, then ask what arrived.
//! assert!(server.calls().is_empty());
//! assert!(model.requests().is_empty());
//! ```
//!
//! - [`FakeServer`] is an MCP server, made of [`FakeTool`]s. A [`Fault`] makes it misbehave, and
//!   [`samples`] holds tools that clients stumble on.
//! - [`ScriptedModel`] is a model provider that plays a script of [`Turn`]s.
//! - [`FakeOAuth`] is an authorization server, whose tokens a fake server can require.
//! - [`TemporalServer`] is no fake: it runs Temporal's own development server.
//! - [`fixture`] is the server that the official conformance suite expects.
//!
//! # Invariants
//!
//! - The fakes share no code with any MCP client or SDK, so they cannot inherit its bugs.
//! - They listen on loopback only, on threads of their own: a test may be synchronous, or block.
//! - A fake stops, and its child processes end, when its last clone is dropped.
//! - Text given as raw is sent as it is, so wide integers and unknown fields survive.

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Guide;

pub mod fixture;
mod listener;
mod model;
mod oauth;
mod runtime;
pub mod samples;
mod server;
mod temporal;

pub use listener::HttpRequest;
pub use model::{Api, ModelRequest, ScriptedModel, Turn};
pub use oauth::{ClientAuth, FakeOAuth};
pub use serde_json::{Value, json};
pub use server::{
    Call, Child, Era, FakeServer, FakeTool, Fault, Gate, Received, Reply, StdioCommand,
};
pub use temporal::TemporalServer;
