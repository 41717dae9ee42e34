//! A conversation, in a form that every provider can take up and that serializes without loss.

use std::ops::AddAssign;

use mcp_core::Json;
use serde::{Deserialize, Serialize};

/// One entry of a conversation.
///
/// Store a history with `serde_json`'s string or writer functions, not as a `Value`, which would
/// round wide numbers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    User(String),
    /// What the model answered to one request.
    Assistant(Reply),
    /// The outcome of one of the preceding reply's tool calls.
    Tool(ToolReturn),
    /// The answer to one of the preceding reply's approval requests.
    Approval(Approval),
}

/// A model's answer to one request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reply {
    /// What the model wrote.
    pub text: String,
    /// The calls that the application must make.
    pub tool_calls: Vec<ToolCall>,
    /// The MCP calls that the provider made itself.
    pub native_calls: Vec<NativeCall>,
    /// Their results. One can belong to a call of the reply before.
    pub native_results: Vec<NativeResult>,
    /// The MCP calls that the provider will make once they are approved.
    pub approval_requests: Vec<NativeCall>,
    /// Why the model stopped.
    pub stop: Stop,
    /// The tokens of this request.
    pub usage: Usage,
    /// The model that answered, as the provider names it.
    pub model: Option<String>,
    /// The reply as it came. The same provider is sent this in place of the fields above, so
    /// set it to `None` after editing them.
    pub original: Option<Original>,
}

impl Reply {
    /// A finished answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that asks for tool calls.
    pub fn calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { tool_calls: calls.into_iter().collect(), ..Self::default() }
    }

    /// The items as they came, if `provider` sent them.
    pub fn items_from(&self, provider: &str) -> Option<&[Json]> {
        let original = self.original.as_ref().filter(|original| original.provider == provider)?;
        Some(&original.items)
    }
}

/// A reply in its provider's own format: reasoning, signatures and unknown items included.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Original {
    /// The provider that understands the items.
    pub provider: String,
    /// The items, in order.
    pub items: Vec<Json>,
}

/// Why a model stopped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It finished, or waits for its tool calls.
    #[default]
    Finished,
    /// The provider paused a long turn, which goes on when the conversation is sent again.
    Paused,
    /// It was cut off, for the reason that the provider gave, such as `max_tokens`.
    CutOff(String),
}

/// A model's request to call a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its [`ToolReturn`].
    pub id: String,
    /// The tool, under the name that the model knows.
    pub name: String,
    /// The arguments as the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

impl ToolCall {
    /// A call of the tool `name`.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }

    /// The arguments as a JSON object, or what to tell the model about them.
    pub(crate) fn parsed_arguments(&self) -> Result<Json, String> {
        // Models write nothing at all for a tool without parameters.
        if matches!(self.arguments.trim(), "" | "null") {
            return Ok(Json::empty_object());
        }
        match self.arguments.parse::<Json>() {
            Ok(json) if json.is_object() => Ok(json),
            Ok(_) => Err("The arguments must be a JSON object. The tool was not called.".into()),
            Err(error) => {
                Err(format!("The arguments are not valid JSON: {error}. The tool was not called."))
            }
        }
    }

    /// The arguments for a history, where providers accept nothing but an object.
    pub(crate) fn replayed_arguments(&self) -> Json {
        self.parsed_arguments().unwrap_or_else(|_| Json::empty_object())
    }
}

/// What the model is told of a tool call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolReturn {
    /// The id of the [`ToolCall`].
    pub call_id: String,
    /// The tool, under the name that the model knows.
    pub name: String,
    /// Whether the call failed or was refused.
    pub is_error: bool,
    /// The result as text. It mentions each image, sound or file in its place.
    pub text: String,
    /// The images and documents, for providers that can show them to the model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
}

impl ToolReturn {
    /// A success.
    pub fn text(call: &ToolCall, text: impl Into<String>) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            is_error: false,
            text: text.into(),
            media: Vec::new(),
        }
    }

    /// A failure.
    pub fn error(call: &ToolCall, text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(call, text) }
    }
}

/// An image or a PDF document from a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Media {
    /// `image/png`, `image/jpeg`, `image/gif`, `image/webp` or `application/pdf`.
    pub mime_type: String,
    /// The bytes, in base64.
    pub data: String,
}

impl Media {
    /// Whether it is an image rather than a document.
    pub fn is_image(&self) -> bool {
        self.mime_type.starts_with("image/")
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.mime_type, self.data)
    }
}

/// A call to an MCP server that the provider makes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NativeCall {
    /// The provider's id for it.
    pub id: String,
    /// The server's [label](crate::NativeServer::label).
    pub server: String,
    /// The server's own name for the tool.
    pub name: String,
    /// The arguments as the model wrote them.
    pub arguments: String,
}

impl NativeCall {
    /// The call `call`, made to the server with this label.
    pub fn new(server: impl Into<String>, call: ToolCall) -> Self {
        Self { id: call.id, server: server.into(), name: call.name, arguments: call.arguments }
    }
}

/// The outcome of a [`NativeCall`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NativeResult {
    /// The id of the call.
    pub call_id: String,
    /// Whether it failed.
    pub is_error: bool,
    /// Its text.
    pub text: String,
    /// The HTTP status with which the server refused the provider, if it did.
    pub status: Option<u16>,
}

/// The answer to an approval request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The id of the request.
    pub request_id: String,
    /// Why the call was refused. `None` approves it.
    pub refusal: Option<String>,
}

/// What a request or a run consumed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Model requests, not counting retries.
    pub requests: u64,
    /// Tool calls that the model asked the application for.
    pub tool_calls: u64,
    /// Tokens read, cached ones included.
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
}

impl Usage {
    /// The tokens of one request.
    pub fn tokens(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Tokens read and written.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.tool_calls = self.tool_calls.saturating_add(other.tool_calls);
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// Appends `paragraph`, after a blank line if there is text before it.
pub(crate) fn push_paragraph(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}
