//! What the loop asks for, and what it is told. All of it is data, and none of it is a credential.

use std::{fmt, sync::Arc};

use mcp_core::{Json, Tool};
use serde::{Deserialize, Serialize};

use crate::{
    Message, NativeCall, Reply, ToolCall, ToolReturn, Warning,
    approval::Verdict,
    tool::{Listing, Routes},
};

/// One piece of a run's work, for an [`Executor`](crate::durable::Executor) to perform.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Gets the run's credentials ready, and says what the agent has. It connects to nothing.
    Start,
    /// Lists one server's tools.
    ListTools(ListTools),
    /// Asks the model.
    AskModel(AskModel),
    /// Calls a tool, unless the call must be reviewed first.
    CallTool(CallTool),
    /// Puts a call to the hook and the approval rules.
    ReviewCall(CallTool),
    /// Puts a provider's approval request to the hook and the approval rules.
    ReviewNativeCall(NativeReview),
}

impl Operation {
    /// What it does: `agent.start`, `model.request`, `tool.NAME`, `agent.approve`, or
    /// `mcp_server.ID.` followed by `get_tools`, `approve` or `call_tool`.
    pub fn name(&self) -> String {
        match (self, self.server()) {
            (Self::Start, _) => "agent.start".into(),
            (Self::AskModel(_), _) => "model.request".into(),
            (Self::CallTool(it), None) => format!("tool.{}", it.call.name),
            (_, None) => "agent.approve".into(),
            (Self::ListTools(_), Some(id)) => format!("mcp_server.{id}.get_tools"),
            (Self::CallTool(_), Some(id)) => format!("mcp_server.{id}.call_tool"),
            (_, Some(id)) => format!("mcp_server.{id}.approve"),
        }
    }

    /// The id of the capability that it is about.
    pub fn server(&self) -> Option<&str> {
        match self {
            Self::Start | Self::AskModel(_) => None,
            Self::ListTools(ListTools { server, .. })
            | Self::ReviewNativeCall(NativeReview { server, .. }) => Some(&server.id),
            Self::CallTool(it) | Self::ReviewCall(it) => it.target.as_ref().map(|it| &*it.0.id),
        }
    }

    /// Its place in the run.
    pub fn step(&self) -> Step {
        match self {
            Self::Start => Step::default(),
            Self::AskModel(it) => Step { turn: it.turn, index: 0 },
            Self::ListTools(ListTools { step, .. })
            | Self::CallTool(CallTool { step, .. })
            | Self::ReviewCall(CallTool { step, .. })
            | Self::ReviewNativeCall(NativeReview { step, .. }) => *step,
        }
    }

    /// Whether it may be done again after an interruption. A tool call may not, and neither may a
    /// request in which the provider can call servers. Report those as [`Outcome::Interrupted`].
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::CallTool(it) => it.searched.is_some(),
            Self::AskModel(it) => !it.has_native_servers(),
            _ => true,
        }
    }
}

/// A place in a run. It does not depend on the order in which operations end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    /// The number of model requests before it.
    pub turn: u64,
    /// The position of a call within its turn.
    pub index: usize,
}

impl Step {
    /// The [id](crate::McpCall::id) of the call at this place.
    pub(crate) fn call_id(self, run_id: &str) -> String {
        format!("{run_id}.{self}")
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.turn, self.index)
    }
}

/// One of the run's capabilities.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerRef {
    pub(crate) id: Arc<str>,
    /// Tells apart servers that have no id, such as two commands.
    pub(crate) position: usize,
}

/// See [`Operation::ListTools`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListTools {
    pub(crate) step: Step,
    pub(crate) server: ServerRef,
    /// Whether the server has announced a change since it was last listed.
    pub(crate) is_refresh: bool,
}

/// See [`Operation::CallTool`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallTool {
    pub(crate) step: Step,
    pub(crate) call: ToolCall,
    /// `None` for a name that no server has, which may be one of the agent's own tools.
    pub(crate) target: Option<(ServerRef, Tool)>,
    pub(crate) clearance: Clearance,
    /// If this is a call of the built-in search, the servers whose tools it may find.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) searched: Option<Arc<Vec<LoadedServer>>>,
}

impl CallTool {
    /// The call as the model wrote it.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// The server's definition of the tool. One of the agent's own tools has none.
    pub fn tool(&self) -> Option<&Tool> {
        self.target.as_ref().map(|(_, tool)| tool)
    }

    /// The server's own name for the tool.
    pub fn tool_name(&self) -> &str {
        self.tool().map_or(&self.call.name, Tool::name)
    }
}

/// What a review or a person has made of a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Clearance {
    Unreviewed,
    AsWritten,
    WithArguments(Json),
}

/// See [`Operation::ReviewNativeCall`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NativeReview {
    pub(crate) step: Step,
    pub(crate) server: ServerRef,
    pub(crate) request: NativeCall,
}

/// See [`Operation::AskModel`].
///
/// It shares the conversation with the run, so making one copies nothing. Serialized, it is the
/// whole conversation. To send less, send its [`changes`](Self::changes) and
/// [`apply`](Self::apply) them, in order, to `AskModel::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AskModel {
    pub(crate) turn: u64,
    pub(crate) messages: Arc<Vec<Message>>,
    /// How many of the messages the request before had too.
    pub(crate) unchanged: usize,
    pub(crate) servers: Arc<Vec<LoadedServer>>,
    pub(crate) have_servers_changed: bool,
}

/// What a model request has that the one before it had not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelChanges {
    turn: u64,
    unchanged: usize,
    messages: Vec<Message>,
    servers: Option<Arc<Vec<LoadedServer>>>,
}

impl AskModel {
    /// What is new since the last request of this [`RunLoop`](super::RunLoop). For its first
    /// request, that is everything.
    pub fn changes(&self) -> ModelChanges {
        ModelChanges {
            turn: self.turn,
            unchanged: self.unchanged,
            messages: self.new_messages().to_vec(),
            servers: self.have_servers_changed.then(|| self.servers.clone()),
        }
    }

    /// Turns this request into the next one.
    pub fn apply(&mut self, changes: ModelChanges) {
        let messages = Arc::make_mut(&mut self.messages);
        messages.truncate(changes.unchanged);
        messages.extend(changes.messages);
        (self.turn, self.unchanged) = (changes.turn, changes.unchanged);
        self.have_servers_changed = changes.servers.is_some();
        if let Some(servers) = changes.servers {
            self.servers = servers;
        }
    }

    pub(crate) fn new_messages(&self) -> &[Message] {
        self.messages.get(self.unchanged..).unwrap_or_default()
    }

    pub(crate) fn has_native_servers(&self) -> bool {
        self.servers.iter().any(|server| server.listing.is_none())
    }
}

/// A server whose tools the model is offered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedServer {
    pub(crate) server: ServerRef,
    /// `None` for a native server.
    pub(crate) listing: Option<Arc<Listing>>,
}

/// How an [`Operation`] ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Of [`Operation::Start`].
    Started(Plan),
    /// Of [`Operation::ListTools`].
    Listed(Listed),
    /// Of [`Operation::AskModel`].
    Replied {
        /// The model's reply.
        reply: Box<Reply>,
        /// If the run wants a typed answer and this is its last reply: the answer as JSON text,
        /// or what is wrong with it.
        typed_answer: Option<Result<String, String>>,
    },
    /// Of [`Operation::CallTool`].
    Called {
        /// What the model is told.
        result: ToolReturn,
        /// Whether the server has announced other tools.
        tools_changed: bool,
    },
    /// Of [`Operation::CallTool`], when a hook or a rule covers the tool. Nothing was called.
    NeedsReview,
    /// Of [`Operation::ReviewCall`] and [`Operation::ReviewNativeCall`].
    Reviewed(Verdict),
    /// Of an operation that is not [repeatable](Operation::is_repeatable), which was begun and
    /// whose end is unknown. The model is told so.
    Interrupted,
}

/// What the loop must know of the agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub(crate) limits: Limits,
    pub(crate) own_tools: Arc<[String]>,
    /// Each capability's id, and whether it waits for `load_capability`.
    pub(crate) servers: Vec<(Arc<str>, bool)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub requests: u64,
    pub tool_calls: Option<u64>,
    pub total_tokens: Option<u64>,
    pub output_retries: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { requests: 50, tool_calls: None, total_tokens: None, output_retries: 3 }
    }
}

/// What a capability offers a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listed {
    /// Tools that the application calls.
    Local {
        /// What the server listed.
        listing: Arc<Listing>,
        /// The names that the model sees, each with its place in the listing.
        routes: Routes,
        /// What a person should know of the listing.
        warnings: Vec<Warning>,
    },
    /// A server that the provider connects to, under this label.
    Native(String),
    /// Nothing.
    NoTools,
    /// Nothing for now, for this reason.
    Unavailable(String),
}
