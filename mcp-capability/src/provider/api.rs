use mcp_core::Json;

use super::{
    Abilities, anthropic, anthropic_reply, chat, chat_reply, responses, responses_reply,
    wire::{Body, StreamDecoder},
};
use crate::{ModelRequest, NativeServer, ProviderError, Reply, ToolDefinition};

/// A provider's wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// `openai`: the Responses API.
    OpenAi,
    /// `openai-chat`: Chat Completions, also of Ollama, vLLM, llama.cpp and Gemini.
    OpenAiChat,
    /// `anthropic`: the Messages API.
    Anthropic,
    /// `xai`: xAI's version of the Responses API.
    Xai,
}

/// What a request needs for the provider to connect to an MCP server. It holds credentials, so it
/// has no `Debug`.
#[derive(Clone)]
#[non_exhaustive]
pub struct NativeEntry {
    /// The entry for the request's `tools`.
    pub tool: Json,
    /// Anthropic's entry for the request's `mcp_servers`.
    pub mcp_server: Option<Json>,
    /// A header that the request needs.
    pub header: Option<(&'static str, &'static str)>,
}

impl Api {
    pub(super) const ALL: [Self; 4] = [Self::OpenAi, Self::OpenAiChat, Self::Anthropic, Self::Xai];
    pub(crate) const COUNT: usize = Self::ALL.len();

    /// The part of a model's name before the colon.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::OpenAiChat => "openai-chat",
            Self::Anthropic => "anthropic",
            Self::Xai => "xai",
        }
    }

    /// What it can do.
    pub fn abilities(self) -> Abilities {
        Abilities {
            native_mcp: self != Self::OpenAiChat,
            native_headers: matches!(self, Self::OpenAi | Self::Xai),
            native_approvals: self == Self::OpenAi,
            plain_parameter_names: self == Self::Anthropic,
        }
    }

    /// A tool's entry for a request's `tools`. It is made once and kept with the definition.
    pub fn declare(self, tool: &ToolDefinition) -> &Json {
        tool.declaration(self).get_or_init(|| match self {
            Self::OpenAi | Self::Xai => responses::declare(tool),
            Self::OpenAiChat => chat::declare(tool),
            Self::Anthropic => anthropic::declare(tool),
        })
    }

    /// A server's entry for a request, or `None` if this API has no native MCP.
    pub fn native_entry(self, server: &NativeServer) -> Option<NativeEntry> {
        match self {
            Self::OpenAi | Self::Xai => Some(responses::native_entry(self, server)),
            Self::OpenAiChat => None,
            Self::Anthropic => Some(anthropic::native_entry(server)),
        }
    }

    /// The variables for the key and the base URL.
    pub(super) fn variables(self) -> (&'static str, &'static str) {
        match self {
            Self::OpenAi | Self::OpenAiChat => ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
            Self::Anthropic => ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
            Self::Xai => ("XAI_API_KEY", "XAI_BASE_URL"),
        }
    }

    pub(super) fn default_base_url(self) -> &'static str {
        match self {
            Self::OpenAi | Self::OpenAiChat => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com",
            Self::Xai => "https://api.x.ai/v1",
        }
    }

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::OpenAi | Self::Xai => "/responses",
            Self::OpenAiChat => "/chat/completions",
            Self::Anthropic => "/v1/messages",
        }
    }

    pub(super) fn write(self, body: &mut Body<'_>, request: &ModelRequest<'_>) {
        match self {
            Self::OpenAi | Self::Xai => responses::write(self, body, request),
            Self::OpenAiChat => chat::write(body, request),
            Self::Anthropic => anthropic::write(body, request),
        }
    }

    pub(super) fn decode(self, body: &str) -> Result<Reply, ProviderError> {
        match self {
            Self::OpenAi | Self::Xai => responses_reply::decode(self, body),
            Self::OpenAiChat => chat_reply::decode(body),
            Self::Anthropic => anthropic_reply::decode(body),
        }
    }

    pub(super) fn stream_decoder(self) -> Box<dyn StreamDecoder> {
        match self {
            Self::OpenAi | Self::Xai => Box::new(responses_reply::Stream::new(self)),
            Self::OpenAiChat => Box::<chat_reply::Stream>::default(),
            Self::Anthropic => Box::<anthropic_reply::Stream>::default(),
        }
    }
}
