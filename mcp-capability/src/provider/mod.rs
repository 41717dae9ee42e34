//! Model providers: the trait, and the APIs that are built in.

mod anthropic;
mod anthropic_reply;
mod api;
mod attachment;
mod chat;
mod chat_arguments;
mod chat_reply;
mod client;
mod endpoint;
mod error;
mod exchange;
mod google;
mod google_reply;
mod hosted_search;
mod http;
mod native_server;
mod output;
mod responses;
mod responses_reply;
mod retry;
mod wire;
mod workaround;

use std::sync::Arc;

pub use api::NativeEntry;
pub use error::ProviderError;
pub use http::HttpProvider;
pub use native_server::NativeServer;
pub use output::OutputSchema;
use serde::Serialize;

use crate::{Abilities, Api, BoxFuture, ConfigError, Message, Reply, ToolDefinition, Workaround};

/// Something that answers model requests. [`HttpProvider`] is the built-in one.
///
/// ```
/// use mcp_capability::{Agent, BoxFuture, ModelRequest, Provider, ProviderError, Reply};
///
/// struct Counter;
///
/// impl Provider for Counter {
///     fn name(&self) -> &str { "counter" }
///     fn model(&self) -> &str { "v1" }
///     fn respond<'a>(&'a self, request: ModelRequest<'a>) -> BoxFuture<'a, Result<Reply, ProviderError>> {
///         Box::pin(async move { Ok(Reply::text(request.messages.len().to_string())) })
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), mcp_capability::BoxError> {
/// let agent = Agent::builder(Counter).build()?;
/// assert_eq!(agent.run("How many messages?", ()).await?.output, "1");
/// # Ok(()) }
/// ```
pub trait Provider: Send + Sync + 'static {
    /// What errors and spans call the provider.
    fn name(&self) -> &str;

    /// The model that requests ask for.
    fn model(&self) -> &str;

    /// What it can do. The default has no native MCP.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Reports a wrong setting when the agent is built, rather than in its first run.
    fn check(&self) -> Result<(), ConfigError> {
        Ok(())
    }

    /// Makes one request.
    fn respond<'a>(
        &'a self,
        request: ModelRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply, ProviderError>>;
}

/// A [`Provider`], or a name such as `"openai:gpt-6.1-sol"` for [`HttpProvider::from_name`].
pub trait IntoProvider {
    /// The provider, with its settings checked.
    fn into_provider(self) -> Result<Arc<dyn Provider>, ConfigError>;
}

impl<P: Provider> IntoProvider for P {
    fn into_provider(self) -> Result<Arc<dyn Provider>, ConfigError> {
        (Arc::new(self) as Arc<dyn Provider>).into_provider()
    }
}

impl IntoProvider for Arc<dyn Provider> {
    fn into_provider(self) -> Result<Arc<dyn Provider>, ConfigError> {
        self.check().map(|()| self)
    }
}

impl IntoProvider for &str {
    fn into_provider(self) -> Result<Arc<dyn Provider>, ConfigError> {
        HttpProvider::from_name(self)?.into_provider()
    }
}

impl IntoProvider for &String {
    fn into_provider(self) -> Result<Arc<dyn Provider>, ConfigError> {
        self.as_str().into_provider()
    }
}

impl IntoProvider for String {
    fn into_provider(self) -> Result<Arc<dyn Provider>, ConfigError> {
        self.as_str().into_provider()
    }
}

/// One request to a model.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The system prompt, which may be empty.
    pub instructions: &'a str,
    /// The conversation so far.
    pub messages: &'a [Message],
    /// The tools that the application runs.
    pub tools: &'a [ToolDefinition],
    /// If set, the provider offers [its own search](Abilities::tool_search) over these further
    /// tools and over those of the native servers.
    pub deferred_tools: Option<&'a [ToolDefinition]>,
    /// The MCP servers that the provider connects to.
    pub native_servers: &'a [NativeServer],
    /// The schema of the final answer, if it is to be JSON.
    pub output: Option<&'a OutputSchema>,
    /// Whether a failure must be reported at once, because the caller does the retrying.
    pub single_attempt: bool,
    /// How to generate.
    pub settings: ModelSettings,
    /// If set, the reply should be streamed, and each piece of its text passed here.
    pub on_text: Option<TextSink<'a>>,
}

/// Takes the pieces of a reply's text as they arrive.
pub type TextSink<'a> = &'a (dyn Fn(&str) + Send + Sync);

impl<'a> ModelRequest<'a> {
    /// A request with no instructions and no tools.
    pub fn new(messages: &'a [Message]) -> Self {
        Self { messages, ..Self::default() }
    }

    /// Whether sending this request again could help, and cannot repeat a call to a native server.
    pub fn may_retry(&self, error: &ProviderError) -> bool {
        error.is_transient() && !self.may_have_called_a_server(error)
    }

    /// The tools that the application runs, deferred or not.
    fn all_tools(&self) -> impl Iterator<Item = &'a ToolDefinition> + use<'a> {
        self.tools.iter().chain(self.deferred_tools.unwrap_or_default())
    }

    fn may_have_called_a_server(&self, error: &ProviderError) -> bool {
        !self.native_servers.is_empty() && error.may_have_run()
    }
}

/// The settings that every provider has. What is unset is left to the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelSettings {
    /// The most tokens in one reply.
    pub max_output_tokens: Option<u32>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
}
