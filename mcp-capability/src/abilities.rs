//! Which API a provider speaks and what it can do. Tools are shaped by both.

/// A provider's wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// `openai`: the Responses API.
    OpenAi,
    /// `openai-chat`: Chat Completions, also of Ollama, vLLM, llama.cpp and Mistral.
    OpenAiChat,
    /// `anthropic`: the Messages API.
    Anthropic,
    /// `xai`: xAI's version of the Responses API.
    Xai,
    /// `google`: Gemini's Interactions API.
    Google,
}

impl Api {
    pub(crate) const ALL: [Self; 5] =
        [Self::OpenAi, Self::OpenAiChat, Self::Anthropic, Self::Xai, Self::Google];
    pub(crate) const COUNT: usize = Self::ALL.len();
}

/// What a provider can do, which decides the side that a capability runs on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Abilities {
    /// It connects to MCP servers itself, with a bearer token and a list of allowed tools.
    pub native_mcp: bool,
    /// It sends such a server other headers too.
    pub native_headers: bool,
    /// It can ask before each call to such a server.
    pub native_approvals: bool,
    /// It takes only parameter names of up to 64 letters, digits, `_`, `.` and `-`.
    pub plain_parameter_names: bool,
    /// It asks the model for an answer that fits [`ModelRequest::output`](crate::ModelRequest::output). Otherwise the agent
    /// does so in the instructions.
    pub output_schema: bool,
    /// It searches [`ModelRequest::deferred_tools`](crate::ModelRequest::deferred_tools) itself.
    pub tool_search: bool,
    /// The most tools that it takes in one request, if it has a limit.
    pub max_tools: Option<usize>,
}
