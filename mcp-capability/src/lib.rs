//! Gives an agent the tools of an MCP server, run by the application or by the model provider.
//!
//! ```
//! use mcp_capability::{Agent, Mcp, RunContext};
//!
//! struct User { token: String }
//!
//! # #[tokio::main] async fn main() -> Result<(), mcp_capability::BoxError> {
//! # use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn};
//! # let server = FakeServer::new().require_token("abc").tool(FakeTool::add("add"));
//! # let answer = Turn::from_fn(|r| Turn::text(format!("The answer is {}.", r.tool_results()[0])));
//! # let script = ScriptedModel::new([Turn::call("add", r#"{"a":7,"b":5}"#), answer]);
//! # let model = mcp_capability::HttpProvider::from_name("openai:m")?.base_url(script.base_url());
//! # let url = server.url();
//! // `model` is a name such as "openai:gpt-6.1-sol", or a provider.
//! let agent = Agent::builder(model)
//!     .capability(Mcp::url(url).authorization_token_with(|ctx: &RunContext<User>| {
//!         Some(ctx.deps.token.clone())
//!     }))
//!     .build()?;
//!
//! let answer = agent.run("What is 7 plus 5?", User { token: "abc".into() }).await?;
//! assert_eq!(answer.output, "The answer is 12.");
//! # Ok(()) }
//! ```
//!
//! Start with [`Mcp`] and [`Agent`]. [`McpToolset`] is a server by itself, and [`Mcp::resolve`]
//! serves an agent loop of your own.
//!
//! # Invariants
//!
//! - The side is chosen before anything connects. A native run opens no local connection.
//! - A setting that a provider cannot honour is never dropped: the local side runs, or it is an error.
//! - Runs with their own credentials never share a session, and no session outlives its run.
//! - A tool call that may have run is never sent again.
//! - One approval is one call, and a stored run resumes only under the name of its owner.
//! - No credential, and no part of a URL but its host, reaches an id, span, error, journal or model.
//!
//! # Features
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `local` | the local side and [`McpToolset`], on rmcp | yes |
//! | `config` | reading the config files of MCP clients | yes |
//! | `in-process` | an rmcp server in this process as the local side | no |
//! | `sign-in` | signing a person in through the browser | no |
//! | `temporal` | durable runs on Temporal, with its official SDK | no |
//! | `cli` | the `mcp-agent` command | no |

mod abilities;
mod agent;
mod approval;
mod context;
mod credentials;
pub mod durable;
mod error;
mod event;
mod id_and_filter;
mod mcp;
mod message;
mod provider;
mod run;
#[cfg(feature = "temporal")]
pub mod temporal;
mod tool;
#[cfg(feature = "local")]
mod toolset;

pub use abilities::{Abilities, Api};
pub use agent::{Agent, AgentBuilder, Run, ToolSearch};
pub use approval::{Decision, McpCall, PendingCall};
pub use context::RunContext;
pub use error::{BoxError, ConfigError, Error, RunError, Warning};
pub use event::{Event, RunOutput};
pub use futures_util::{future::BoxFuture, stream::BoxStream};
#[cfg(feature = "local")]
pub use mcp::LocalTools;
pub use mcp::{Mcp, McpServerTool, NativeTools, Resolved};
#[cfg(feature = "local")]
pub use mcp_core::connect::{self, Target};
pub use mcp_core::search::Embedder;
pub use mcp_core::{
    self, ClientCredentials, HttpTransport, Json, ServerEntry, StdioTransport, Tool, ToolResult,
};
pub use message::{
    Approval, Attachment, Media, Message, NativeCall, NativeListing, NativeResult, Original,
    Prompt, Reply, Stop, ToolCall, ToolReturn, Usage, Workaround,
};
pub use provider::{
    HttpProvider, IntoProvider, ModelRequest, ModelSettings, NativeEntry, NativeServer,
    OutputSchema, Provider, ProviderError, TextSink,
};
pub use run::RunState;
pub use tool::ToolDefinition;
#[cfg(feature = "local")]
pub use toolset::{LogMessage, McpToolset, Progress};

#[cfg(all(doctest, feature = "config"))]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/capability.md")]
#[doc = include_str!("../../docs/agent.md")]
#[doc = include_str!("../../docs/approvals.md")]
#[doc = include_str!("../../docs/toolset.md")]
#[doc = include_str!("../../docs/durable-runs.md")]
#[doc = include_str!("../../docs/providers.md")]
#[doc = include_str!("../../docs/tool-search.md")]
struct Guides;

#[cfg(all(doctest, feature = "temporal"))]
#[doc = include_str!("../../docs/temporal.md")]
struct TemporalGuide;

#[cfg(all(doctest, feature = "config", feature = "sign-in"))]
#[doc = include_str!("../tests/capability/guides-v1.md")]
struct FirstGuides;
