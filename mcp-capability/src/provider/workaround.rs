//! Going on when a provider refuses one part of a request.

use super::{
    Api, ModelRequest, ProviderError,
    exchange::{Failure, Options},
};
use crate::{
    Message, ToolDefinition, Workaround,
    message::{replies, split_at_last_prompt},
};

/// The most changes for one reply. A provider that refuses more has some other fault.
const MAX_NEW: usize = 16;

impl Workaround {
    pub(super) fn without_tool(tool: &ToolDefinition, error: &ProviderError) -> Self {
        Self::WithoutTool { tool: tool.name().into(), reason: error.to_string() }
    }

    /// Whether its cause stays in the history. The others are tried afresh with each prompt, when
    /// the tools or the model may have changed.
    fn lasts(&self) -> bool {
        matches!(self, Self::DropStaleThinking | Self::AlternateRoles)
    }
}

/// The workarounds that apply to one request.
pub(super) struct Workarounds {
    all: Vec<Workaround>,
    /// How many of them come from the history.
    recorded: usize,
}

impl Workarounds {
    pub fn recorded_in(messages: &[Message], api: Api) -> Self {
        let recorded = |messages| {
            let own = replies(messages).filter(move |reply| reply.items_from(api.name()).is_some());
            own.flat_map(|reply| &reply.workarounds)
        };
        let (earlier, current) = split_at_last_prompt(messages);
        let all: Vec<_> =
            recorded(earlier).filter(|it| it.lasts()).chain(recorded(current)).cloned().collect();
        Self { recorded: all.len(), all }
    }

    pub fn has(&self, workaround: &Workaround) -> bool {
        self.all.contains(workaround)
    }

    /// Those of `tools` that have not been refused.
    pub fn offered<'a>(
        &'a self,
        tools: impl IntoIterator<Item = &'a ToolDefinition>,
    ) -> impl Iterator<Item = &'a ToolDefinition> {
        tools.into_iter().filter(|offered| {
            !(self.all.iter()).any(
                |it| matches!(it, Workaround::WithoutTool { tool, .. } if tool == offered.name()),
            )
        })
    }

    pub fn has_room(&self) -> bool {
        self.all.len() - self.recorded < MAX_NEW
    }

    pub fn add(&mut self, workaround: Workaround) {
        tracing::debug!(?workaround, "sending the model request again");
        self.all.push(workaround);
    }

    pub fn into_new(mut self) -> Vec<Workaround> {
        self.all.split_off(self.recorded)
    }

    /// The workaround that the provider's words call for.
    pub fn suggest(
        &self,
        failure: &Failure,
        request: &ModelRequest<'_>,
        options: &Options,
    ) -> Option<Workaround> {
        // llama.cpp refuses with 500, and OpenRouter with 404.
        let ProviderError::Status { status: 400 | 404 | 422 | 500, message } = &failure.error
        else {
            return None;
        };
        let words = format!("{} {message}", failure.field).to_lowercase();
        if let Some(tool) = blamed_tool(&words, self.offered(request.all_tools())) {
            return Some(Workaround::without_tool(tool, &failure.error));
        }
        let is_ours =
            |field| options.api == Api::Anthropic && !options.body_fields.contains_key(field);
        let has_default_limit =
            is_ours("max_tokens") && request.settings.max_output_tokens.is_none();
        let table: [(_, _, &[&str]); 5] = [
            (
                Workaround::DropStaleThinking,
                options.api == Api::Anthropic,
                &["bound to a different conversation"],
            ),
            (Workaround::WithoutCaching, is_ours("cache_control"), &["cache_control"]),
            (Workaround::ShorterReplies, has_default_limit, &["max_tokens"]),
            (
                Workaround::WithoutOutputSchema,
                request.output.is_some(),
                &[
                    "format",
                    "schema",
                    "output_config",
                    "grammar",
                    "mime type",
                    "structured",
                    "json mode",
                ],
            ),
            (
                Workaround::WithoutMedia,
                shows_tool_media(request, options),
                &["image", "multimodal", "multi-modal", "vision", "pdf"],
            ),
        ];
        let mut fitting = table.into_iter().filter(|(workaround, applies, signs)| {
            *applies && !self.has(workaround) && signs.iter().any(|sign| words.contains(sign))
        });
        fitting.next().map(|(workaround, ..)| workaround)
    }

    /// A workaround that is worth a try whatever the words. Every later request would fail too,
    /// since the cause is in the history.
    pub fn guess(
        &self,
        error: &ProviderError,
        request: &ModelRequest<'_>,
        options: &Options,
    ) -> Option<Workaround> {
        let is_chat = options.api == Api::OpenAiChat;
        // Servers that apply a model's chat template report its complaints with 500.
        match error {
            ProviderError::Status { status: 400 | 422, .. } => {}
            ProviderError::Status { status: 500, .. } if is_chat => {}
            _ => return None,
        }
        let has_media = shows_tool_media(request, options) && !self.has(&Workaround::WithoutMedia);
        let user_follows_tool = (request.messages.windows(2))
            .any(|pair| matches!(pair[0], Message::Tool(_)) && pair[1].user_text().is_some());
        if is_chat && (has_media || user_follows_tool) && !self.has(&Workaround::AlternateRoles) {
            return Some(Workaround::AlternateRoles);
        }
        (has_media && !error.is_transient()).then_some(Workaround::WithoutMedia)
    }
}

fn shows_tool_media(request: &ModelRequest<'_>, options: &Options) -> bool {
    !options.is_text_only
        && request.messages.iter().any(|it| matches!(it, Message::Tool(it) if !it.media.is_empty()))
}

/// The place in `tools` that an error points to. Gemini says `tools[0].function_declarations[3]`,
/// OpenAI `tools[3]` and Anthropic `tools.3`.
pub(super) fn tool_index(words: &str) -> Option<usize> {
    let index_after = |path: &str| {
        let mut digits = words.split_once(path)?.1.split(|c: char| !c.is_ascii_digit());
        digits.next()?.parse().ok()
    };
    ["function_declarations[", "tools[", "tools.", "tools/"].into_iter().find_map(index_after)
}

/// The tool that an error points to, by its place in the request or by its name.
fn blamed_tool<'a>(
    words: &str,
    mut tools: impl Iterator<Item = &'a ToolDefinition>,
) -> Option<&'a ToolDefinition> {
    if let Some(index) = tool_index(words) {
        return tools.nth(index);
    }
    // A name alone could be that of a parameter, so it must follow one of these words.
    let names = |tool: &&ToolDefinition| {
        let name = tool.name().to_lowercase();
        let mut after =
            ["function ", "tool "].into_iter().flat_map(|noun| words.split(noun).skip(1));
        after.any(|rest| {
            rest.trim_start_matches(['\'', '"', '`']).split(['\'', '"', '`', ' ', ':', ',']).next()
                == Some(&name)
        })
    };
    is_about_a_schema(words).then(|| tools.find(names))?
}

/// Whether the provider refuses a schema, perhaps without saying whose.
pub(super) fn blames_some_schema(error: &ProviderError) -> bool {
    matches!(error, ProviderError::Status { status: 400 | 422 | 500, message }
        if is_about_a_schema(&message.to_lowercase()))
}

/// Groq also speaks of a schema when the model's tool call does not fit one.
fn is_about_a_schema(words: &str) -> bool {
    ["schema", "grammar", "parameters"].iter().any(|sign| words.contains(sign))
        && !words.contains("tool call")
}
