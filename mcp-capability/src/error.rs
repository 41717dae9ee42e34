use std::fmt;

use mcp_core::{InvalidValue, text::error_chain};
use serde::{Deserialize, Serialize};

use crate::{Message, ProviderError, RunState, Usage};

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
    #[error("`require_approval` names the tool {tool:?}, which {owner} does not have; {hint}")]
    UnknownApprovalTool { owner: String, tool: String, hint: String },
    #[error(
        "this run acts for a user and can be stored, so it needs an owner; add `.owner(name)` to the run, or `.owner_with(..)` to the agent"
    )]
    NoOwner,
    #[error("no call with the id {0:?} waits for approval in this run")]
    NotPending(String),
    #[error("the edited arguments of call {0:?} are not a JSON object")]
    EditedArguments(String),
    #[error("`{0}` is for a new run; a resumed run has its conversation already")]
    NotForResume(&'static str),
    #[error("the JSON Schema of the output type `{name}` cannot be used: {cause}")]
    OutputSchema { name: String, cause: String },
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
    /// Calls wait for approval. Store the state, and pass it to [`Agent::resume`](crate::Agent::resume).
    #[error("the run is paused until its pending calls are approved or refused")]
    Paused(Box<RunState>),
    /// In an agent loop of your own, a person must approve this call first.
    #[error("the tool {tool:?} of capability `{id}` needs a person's approval")]
    NeedsApproval { id: String, tool: String },
    /// A stored run or a journal was resumed under another name than its owner's.
    #[error("the run has another owner; resume it under the name that it was started with")]
    OtherOwner,
    /// The function that gives the instructions failed.
    #[error("the instructions could not be had")]
    Instructions(#[source] BoxError),
    /// The model gave no answer that fits the output type, however often it was asked.
    #[error("the model's answer does not fit the output type: {reason}")]
    InvalidOutput { reason: String },
    /// A tool, a hook or another of the application's functions panicked.
    #[error("step `{step}` panicked")]
    Panicked { step: String },
    /// The journal or the workflow engine could not record or replay a step.
    #[error("the durable run failed at step `{step}`")]
    Durable { step: String, source: BoxError },
}

impl Error {
    /// Whether a call, or a model request with native servers, that failed with this may have run
    /// a tool first.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Provider(error) => error.may_have_run(),
            error => {
                matches!(error, Self::Hook { .. } | Self::Panicked { .. } | Self::Durable { .. })
            }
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
    /// What the run consumed. After a resume, it leaves out what was consumed before.
    pub usage: Usage,
    pub(crate) history_length: usize,
}

impl RunError {
    /// The messages that this run added to its history, beginning with the prompt.
    pub fn new_messages(&self) -> &[Message] {
        self.messages.get(self.history_length..).unwrap_or_default()
    }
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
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
    /// The provider would not take the tools as they were, so the model searches for them.
    #[error("the model is given `search_tools` in place of its tools, since {reason}")]
    SearchingTools { reason: String },
    /// A name in [`ToolSearch::always_offer`](crate::ToolSearch::always_offer) is not a tool's.
    #[error("`always_offer` names the tool {tool:?}, which does not exist")]
    UnknownOfferedTool { tool: String },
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
