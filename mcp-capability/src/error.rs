use std::fmt;

use mcp_core::{InvalidValue, text::error_chain};

use crate::{Message, ProviderError, Usage};

/// Any error, as your own tools, hooks and credential functions return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A setting that cannot work. The message gives the fix, and `Debug` prints it too.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum ConfigError {
    #[error(
        "{0:?} does not name a model; write PROVIDER:NAME, where the provider is openai, openai-chat, anthropic, google or xai"
    )]
    ModelName(String),
    #[error("no API key; set {key_variable}, or set {url_variable} to a server that needs none")]
    NoApiKey { key_variable: &'static str, url_variable: &'static str },
    #[error("the request field `{0}` belongs to the agent; remove that `body_field`")]
    BodyField(&'static str),
    #[error("{setting} cannot be used: {cause}")]
    Invalid { setting: &'static str, cause: InvalidValue },
    #[error("the prompt is empty and there is no unfinished history to go on from")]
    NoPrompt,
    #[error("{0} is empty; give it a value or leave it out")]
    Empty(&'static str),
    #[error(
        "two capabilities share the id `{0}`; give each its own with `.id(..)` (a `tool_prefix` does not change the id)"
    )]
    DuplicateId(String),
    #[error(
        "capabilities `{first}` and `{second}` would both be `{label}` to the provider; give one another id"
    )]
    DuplicateLabel { label: String, first: String, second: String },
    #[error("{setting} needs an id that you chose; add `.id(..)` to capability `{id}`")]
    NeedsId { id: String, setting: &'static str },
    #[error(
        "capability `{id}` has no URL that a provider may be given, so it cannot be native; use `Mcp::url(..)` or `Mcp::native(..)`"
    )]
    NoNativeUrl { id: String },
    #[error(
        "capability `{id}` runs locally, which needs the `local` feature of mcp-capability; turn that on, or add `.native_only()`"
    )]
    NoLocalFeature { id: String },
    #[error(
        "capability `{id}` is native only, but {reason}; give it a local side, or use another provider"
    )]
    NativeUnsupported { id: String, reason: &'static str },
    #[error(
        "capability `{id}` has a token or headers, but its local side is not a URL and cannot carry them; put them in the command's environment or the client, or in an `McpServerTool` for the native side"
    )]
    CredentialsNeedUrl { id: String },
    #[error(
        "capability `{id}` has credentials in two places; keep those of its `McpServerTool` or client credentials, or those of the capability"
    )]
    CredentialsTwice { id: String },
    #[error(
        "capability `{id}` signs in each run's user, so `cache_tools_for` could show one user another's tools; remove it"
    )]
    CacheAcrossUsers { id: String },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: std::path::PathBuf, cause: String },
    #[error(
        "the tool name {0:?} would be refused by providers; use up to 64 letters, digits, `_` and `-`, beginning with a letter"
    )]
    ToolName(String),
    #[error(
        "the arguments of tool `{0}` are not a JSON object; make them a struct with named fields"
    )]
    ToolArguments(String),
    #[error(
        "{first} and {second} both have a tool named `{tool}`; rename it, or give a capability a `tool_prefix`"
    )]
    ToolClash { tool: String, first: String, second: String },
    /// A fault in the settings of your own [`Provider`](crate::Provider).
    #[error("{0}")]
    Other(String),
}

impl ConfigError {
    pub(crate) fn invalid(setting: &'static str) -> impl FnOnce(InvalidValue) -> Self {
        move |cause| Self::Invalid { setting, cause }
    }
}

impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a run, or an operation on a server, failed. `id` names the capability.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields repeat from variant to variant")]
pub enum Error {
    /// A setting cannot work, which only the run could show.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A credential function failed, or returned something that cannot be sent.
    #[error("no credentials for capability `{id}`")]
    Credentials { id: String, source: BoxError },
    /// A server refused the credentials.
    #[error("MCP server `{id}` refused the credentials with HTTP {status}: {reason}")]
    Unauthorized { id: String, status: u16, reason: String },
    /// A server could not be reached, or failed a request.
    #[cfg(feature = "local")]
    #[error(transparent)]
    Server(mcp_core::connect::Error),
    /// The application asked a toolset for a tool that its server does not list.
    #[error("MCP server `{id}` has no tool named {tool:?}")]
    UnknownTool { id: String, tool: String },
    /// A hook returned an error.
    #[error("a hook of capability `{id}` failed")]
    Hook { id: String, source: BoxError },
    /// A model request failed.
    #[error(transparent)]
    Provider(#[from] ProviderError),
    /// The model's reply was cut off. What came of it is the last message of the history.
    #[error("the model's reply was cut off: {reason}")]
    CutOff { reason: String },
    /// The run reached one of its limits.
    #[error("the run reached its limit `{setting}` of {limit}")]
    Limit { setting: &'static str, limit: u64 },
    /// The run was cancelled.
    #[error("the run was cancelled")]
    Cancelled,
    /// The [`Workflow`](crate::durable::Workflow) could not record or replay a step.
    #[error("the workflow failed at step `{step}`")]
    Workflow { step: String, source: BoxError },
}

impl Error {
    /// Whether a step that ended with this may have called a tool first.
    pub(crate) fn may_follow_a_call(&self) -> bool {
        match self {
            Self::Provider(error) => error.may_have_run(),
            error => matches!(error, Self::Hook { .. }),
        }
    }
}

/// A failed run, with what it had done until then.
#[non_exhaustive]
pub struct RunError {
    /// What went wrong.
    pub error: Error,
    /// The whole conversation. Each tool call has its result, so another run can go on from it.
    pub messages: Vec<Message>,
    /// What the run consumed.
    pub usage: Usage,
}

impl std::error::Error for RunError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

/// The causes and not the conversation, since this is what `main` and `unwrap` print.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&error_chain(&self.error))
    }
}

/// Something that does not stop a run, but that a person should know. `id` names the capability.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields repeat from variant to variant")]
pub enum Warning {
    /// An optional or deferred capability could not be had.
    #[error("capability `{id}` is unavailable: {reason}")]
    Unavailable { id: String, reason: String },
    /// An entry of a server's tool list was left out.
    #[error("MCP server `{id}`: left out: {reason}")]
    UnusableTool { id: String, reason: String },
    /// A name among the allowed tools is not one of the server's.
    #[error("MCP server `{id}`: the allowed tool {tool:?} does not exist")]
    UnknownAllowedTool { id: String, tool: String },
    /// The provider refused a tool's definition, so the run goes on without that tool.
    #[error("the tool `{tool}` was left out, since {reason}")]
    RefusedTool { tool: String, reason: String },
    /// The model refused the images or documents of a tool's result, so it is only told of them.
    #[error("the model refused a tool's images or documents, so it is only told of them")]
    RefusedMedia,
    /// A resumed run had ended while the provider may have been calling a native server. The model
    /// is told the same.
    #[error(
        "An earlier attempt to answer was interrupted. The outcome of any calls that it made to remote MCP servers is unknown: check before repeating one."
    )]
    InterruptedRequest,
}
