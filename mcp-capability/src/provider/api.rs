use mcp_core::Json;

use super::{
    Abilities, Api, OutputSchema, anthropic, anthropic_reply, attachment, chat, chat_reply, google,
    google_reply, responses, responses_reply,
    wire::{Body, StreamDecoder, parse},
};
use crate::{ModelRequest, NativeServer, ProviderError, Reply, ToolDefinition};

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
    /// The part of a model's name before the colon.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::OpenAiChat => "openai-chat",
            Self::Anthropic => "anthropic",
            Self::Xai => "xai",
            Self::Google => "google",
        }
    }

    /// What it can do.
    pub fn abilities(self) -> Abilities {
        Abilities {
            native_mcp: self != Self::OpenAiChat,
            native_headers: matches!(self, Self::OpenAi | Self::Xai | Self::Google),
            native_approvals: self == Self::OpenAi,
            plain_parameter_names: self == Self::Anthropic,
            output_schema: true,
            // That depends on the model.
            tool_search: false,
            max_tools: match self {
                Self::OpenAiChat => Some(128),
                Self::Xai => Some(200),
                Self::Google => Some(512),
                Self::OpenAi | Self::Anthropic => None,
            },
        }
    }

    /// A tool's entry for a request's `tools`. It is made once and kept with the definition.
    pub fn declare(self, tool: &ToolDefinition) -> &Json {
        tool.declaration(self).get_or_init(|| match self {
            Self::OpenAi | Self::Xai => responses::declare(tool),
            Self::OpenAiChat => chat::declare(tool),
            Self::Anthropic => anthropic::declare(tool),
            Self::Google => google::declare(tool),
        })
    }

    /// A server's entry for a request, or `None` if this API has no native MCP.
    pub fn native_entry(self, server: &NativeServer) -> Option<NativeEntry> {
        match self {
            Self::OpenAi | Self::Xai => Some(responses::native_entry(self, server)),
            Self::OpenAiChat => None,
            Self::Anthropic => Some(anthropic::native_entry(server)),
            Self::Google => Some(google::native_entry(server)),
        }
    }

    /// What holds the model to `output`, or `None` if this API cannot express that schema.
    pub(super) fn output_format(self, output: &OutputSchema) -> Option<&Json> {
        let make = || match self {
            Self::OpenAi | Self::Xai => Some(responses::output_format(output, Some("json_schema"))),
            Self::OpenAiChat => Some(responses::output_format(output, None)),
            Self::Anthropic => anthropic::output_format(output),
            Self::Google => Some(google::output_format(output)),
        };
        output.format(self).get_or_init(make).as_ref()
    }

    /// The variables for the key, of which the first that is set counts, and for the base URL.
    pub(super) fn variables(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::OpenAi | Self::OpenAiChat => (&["OPENAI_API_KEY"], "OPENAI_BASE_URL"),
            Self::Anthropic => (&["ANTHROPIC_API_KEY"], "ANTHROPIC_BASE_URL"),
            Self::Xai => (&["XAI_API_KEY"], "XAI_BASE_URL"),
            Self::Google => (&["GOOGLE_API_KEY", "GEMINI_API_KEY"], "GOOGLE_GEMINI_BASE_URL"),
        }
    }

    pub(super) fn default_base_url(self) -> &'static str {
        match self {
            Self::OpenAi | Self::OpenAiChat => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com",
            Self::Xai => "https://api.x.ai/v1",
            Self::Google => "https://generativelanguage.googleapis.com",
        }
    }

    /// The path of requests, given that of the base URL, which may or may not end in a version.
    pub(super) fn path_under(self, base: &str) -> String {
        match self {
            Self::OpenAi | Self::Xai => format!("{base}/responses"),
            Self::OpenAiChat => format!("{base}/chat/completions"),
            Self::Anthropic => format!("{}/v1/messages", base.strip_suffix("/v1").unwrap_or(base)),
            Self::Google if base.ends_with("/v1") || base.ends_with("/v1beta") => {
                format!("{base}/interactions")
            }
            Self::Google => format!("{base}/v1beta/interactions"),
        }
    }

    pub(super) fn write(
        self,
        body: &mut Body<'_>,
        request: &ModelRequest<'_>,
    ) -> Result<(), ProviderError> {
        attachment::check(request.messages, body.options)?;
        match self {
            Self::OpenAi | Self::Xai => responses::write(self, body, request),
            Self::OpenAiChat => chat::write(body, request),
            Self::Anthropic => anthropic::write(body, request),
            Self::Google => {
                google::check_server_names(request.native_servers)?;
                google::write(body, request);
            }
        }
        Ok(())
    }

    pub(super) fn decode(self, body: &str) -> Result<Reply, ProviderError> {
        match self {
            Self::OpenAi | Self::Xai => responses_reply::read(self, parse(body)?),
            Self::OpenAiChat => chat_reply::decode(body),
            Self::Anthropic => anthropic_reply::read(parse(body)?),
            Self::Google => google_reply::read(parse(body)?),
        }
    }

    pub(super) fn stream_decoder(self) -> Box<dyn StreamDecoder> {
        match self {
            Self::OpenAi | Self::Xai => Box::new(responses_reply::Stream::new(self)),
            Self::OpenAiChat => Box::<chat_reply::Stream>::default(),
            Self::Anthropic => Box::<anthropic_reply::Stream>::default(),
            Self::Google => Box::<google_reply::Stream>::default(),
        }
    }
}
