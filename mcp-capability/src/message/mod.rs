//! A conversation, in a form that every provider can take up and that serializes without loss.

pub(crate) mod json_text;
mod original;
mod prompt;
mod usage;
mod workaround;

use mcp_core::Json;
pub use original::Original;
pub(crate) use original::version_1_form;
pub(crate) use prompt::Source;
pub use prompt::{Attachment, Prompt};
use serde::{Deserialize, Serialize};
pub use usage::Usage;

pub use workaround::Workaround;

use crate::Warning;

/// One entry of a conversation.
///
/// A stored history loads again without loss from a JSON string, a `serde_json::Value` or a field
/// of your own types, also under `#[serde(tag)]` and `#[serde(flatten)]`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(
    clippy::large_enum_variant,
    reason = "a box would burden every pattern, and histories are short"
)]
pub enum Message {
    /// What the user said.
    User(String),
    /// What the user said, with images or documents.
    Prompt(Prompt),
    /// What the model answered to one request.
    Assistant(Reply),
    /// The outcome of one of the preceding reply's tool calls.
    Tool(ToolReturn),
    /// The answer to one of the preceding reply's approval requests.
    Approval(Approval),
}

impl Message {
    /// What the user said, if this is the user's message.
    pub fn user_text(&self) -> Option<&str> {
        match self {
            Self::User(text) | Self::Prompt(Prompt { text, .. }) => Some(text),
            _ => None,
        }
    }
}

/// The model's replies in a conversation.
pub(crate) fn replies(messages: &[Message]) -> impl DoubleEndedIterator<Item = &Reply> {
    messages.iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    })
}

/// Splits a conversation just before the last thing that the user said.
pub(crate) fn split_at_last_prompt(messages: &[Message]) -> (&[Message], &[Message]) {
    messages.split_at(messages.iter().rposition(|it| it.user_text().is_some()).unwrap_or(0))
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
    /// The tools that the provider found on its MCP servers, if it says. OpenAI does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub native_listings: Vec<NativeListing>,
    /// The tools that the provider's own search found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found_tools: Vec<String>,
    /// What had to change before the provider took the request. Later requests keep these changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workarounds: Vec<Workaround>,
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

    /// What a person should know about this reply, such as a tool that the provider refused.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.workarounds.iter().filter_map(Workaround::warning)
    }

    /// The items as they came, if `provider` sent them.
    pub fn items_from(&self, provider: &str) -> Option<&[Json]> {
        let original = self.original.as_ref().filter(|original| original.provider == provider)?;
        Some(&original.items)
    }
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
    /// If this is the result of a [search](crate::ToolSearch), the tools that it found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found_tools: Vec<String>,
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
            found_tools: Vec::new(),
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

/// The tools that a provider found on an MCP server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NativeListing {
    /// The server's [label](crate::NativeServer::label).
    pub server: String,
    /// The server's own names for its tools.
    pub tools: Vec<String>,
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

impl Approval {
    /// Lets the provider make the call.
    pub fn granted(request_id: impl Into<String>) -> Self {
        Self { request_id: request_id.into(), refusal: None }
    }

    /// Forbids the call. The model is told the reason.
    pub fn refused(request_id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { request_id: request_id.into(), refusal: Some(reason.into()) }
    }
}

/// Appends `paragraph`, after a blank line if there is text before it.
pub(crate) fn push_paragraph(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}
