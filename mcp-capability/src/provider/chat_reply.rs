//! Replies from Chat Completions, with the habits of the servers that imitate it.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use mcp_core::{Json, JsonObject};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Api, TextSink,
    chat_arguments::Arguments,
    wire::{InputDetails, StreamDecoder, object, parse, text_of, text_of_blocks},
};
use crate::{Original, ProviderError, Reply, Stop, ToolCall, Usage};

/// Words in the finish reasons of unfinished replies, such as vLLM's `abort` and Gemini's
/// `function_call_filter: MALFORMED_FUNCTION_CALL`. Servers have as many words for a good end.
const CUT_OFF: [&str; 6] = ["length", "max_tokens", "filter", "error", "abort", "insufficient"];

/// A whole completion, or one chunk of a stream.
#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Tokens>,
    model: Option<String>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    delta: Option<IndexMap<String, &'a RawValue>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<InputDetails>,
    /// Where DeepSeek, Mistral and Moonshot count cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
    num_cached_tokens: Option<u64>,
    cached_tokens: Option<u64>,
}

impl Tokens {
    fn usage(self) -> Usage {
        let input = self.prompt_tokens.unwrap_or(0);
        // Gemini counts its reasoning in the total alone.
        let output =
            self.completion_tokens.max(self.total_tokens.map(|all| all.saturating_sub(input)));
        let mut details = self.prompt_tokens_details.unwrap_or_default();
        let elsewhere =
            self.prompt_cache_hit_tokens.or(self.num_cached_tokens).or(self.cached_tokens);
        details.cached_tokens = details.cached_tokens.or(elsewhere);
        details.usage(input, output.unwrap_or(0))
    }
}

#[derive(Deserialize)]
struct Assistant<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<String>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<usize>,
    id: Option<String>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    name: Option<String>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl<'a> Completion<'a> {
    /// Notes everything but the message in `reply`, and returns the choice that holds it.
    fn read(json: &'a str, reply: &mut Reply) -> Result<Option<Choice<'a>>, ProviderError> {
        let completion: Self = parse(json)?;
        if let Some(error) = completion.error {
            return Err(ProviderError::reported(error.get()));
        }
        reply.usage = completion.usage.map_or(reply.usage, Tokens::usage);
        reply.model = completion.model.or(reply.model.take());
        let choice = completion.choices.into_iter().flatten().next();
        let reason = choice.as_ref().and_then(|choice| choice.finish_reason.as_deref());
        if let Some(reason) = reason.filter(|it| CUT_OFF.iter().any(|word| it.contains(word))) {
            reply.stop = Stop::CutOff(reason.into());
        }
        Ok(choice)
    }
}

pub(super) fn decode(body: &str) -> Result<Reply, ProviderError> {
    let mut reply = Reply::default();
    let message = Completion::read(body, &mut reply)?
        .and_then(|choice| choice.message)
        .ok_or_else(|| ProviderError::Malformed("it holds no message".into()))?;
    with_message(reply, message.into())
}

fn with_message(mut reply: Reply, message: Json) -> Result<Reply, ProviderError> {
    let assistant: Assistant = parse(message.as_str())?;
    reply.text = text_of_blocks(assistant.content);
    reply.text.push_str(&assistant.refusal.unwrap_or_default());
    let mut ids = HashSet::new();
    let mut is_replayable = true;
    for call in assistant.tool_calls.into_iter().flatten() {
        let id = call.id.filter(|id| !id.is_empty() && ids.insert(id.clone()));
        let Function { name, arguments } = call.function.unwrap_or_default();
        is_replayable &= id.is_some() && arguments.is_some_and(|raw| raw.get().starts_with("\"{"));
        let id = id.unwrap_or_else(|| format!("call_{:016x}", fastrand::u64(..)));
        let sent = text_of(arguments);
        let is_valid = parse::<&RawValue>(&sent).is_ok();
        is_replayable &= is_valid;
        // A proxy that joins a stream's pieces passes on their repeats.
        let arguments = if is_valid { sent } else { Arguments::from(&*sent).finish() };
        reply.tool_calls.push(ToolCall::new(id, name.unwrap_or_default(), arguments));
    }
    let message = if is_replayable { message } else { repair(&message, &reply.tool_calls)? };
    reply.original =
        Some(Original { provider: Api::OpenAiChat.name().into(), items: vec![message] });
    Ok(reply)
}

/// Servers send calls with no id or with broken arguments, and then refuse them in a history.
fn repair(message: &Json, calls: &[ToolCall]) -> Result<Json, ProviderError> {
    let mut message: JsonObject = parse(message.as_str())?;
    let mut sent: Vec<JsonObject> = parse(message.get("tool_calls").map_or("[]", Json::as_str))?;
    for (sent, call) in sent.iter_mut().zip(calls) {
        sent.extend(call_fields(&call.id, &call.name, call.replayed_arguments().as_str()));
    }
    message.insert("tool_calls".into(), Json::of(&sent));
    Ok(Json::of(&message))
}

fn call_fields(id: &str, name: &str, arguments: &str) -> JsonObject {
    let function = serde_json::json!({"name": name, "arguments": arguments});
    object([("id", Json::of(id)), ("type", Json::of("function")), ("function", function.into())])
}

#[derive(Default)]
pub(super) struct Stream {
    reply: Reply,
    content: String,
    /// Fields such as `reasoning_content`, which some servers need to see again.
    others: IndexMap<String, PartialField>,
    calls: Vec<PartialCall>,
    position_of_index: HashMap<usize, usize>,
    has_finish_reason: bool,
    is_done: bool,
}

#[derive(Default)]
struct PartialCall {
    id: String,
    name: String,
    arguments: Arguments,
    /// Fields such as Gemini's `extra_content`.
    others: JsonObject,
}

enum PartialField {
    Text(String),
    List(Vec<Json>),
    Whole(Json),
}

impl Stream {
    fn add_field(&mut self, name: String, piece: &RawValue) -> Result<(), ProviderError> {
        let piece = match piece.get().as_bytes().first() {
            Some(b'"') => PartialField::Text(parse(piece.get())?),
            Some(b'[') => PartialField::List(parse(piece.get())?),
            _ => PartialField::Whole(piece.into()),
        };
        match (self.others.get_mut(&name), piece) {
            (Some(PartialField::Text(text)), PartialField::Text(more)) => text.push_str(&more),
            (Some(PartialField::List(list)), PartialField::List(more)) => list.extend(more),
            (_, piece) => drop(self.others.insert(name, piece)),
        }
        Ok(())
    }

    fn add_call(&mut self, piece: &RawValue) -> Result<(), ProviderError> {
        let Call { index, id, function } = parse(piece.get())?;
        let Function { name, arguments } = function.unwrap_or_default();
        let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = text_of(arguments);
        // Gemini sends no index, and some servers give every call the index 0.
        let held = match index {
            Some(index) => self.position_of_index.get(&index).copied(),
            None => (self.calls.iter().rposition(|call| !id.is_empty() && call.id == id))
                .or(self.calls.len().checked_sub(1)),
        };
        let continued = held.filter(|&position| {
            let call = &self.calls[position];
            let is_same_id = !id.is_empty() && id == call.id;
            let begins_anew = || name != call.name || call.arguments.are_followed_by(&arguments);
            let repeats_name = || id.is_empty() && index.is_some() && !begins_anew();
            name.is_empty() || call.name.is_empty() || is_same_id || repeats_name()
        });
        let position = continued.unwrap_or_else(|| {
            self.calls.push(PartialCall::default());
            self.calls.len() - 1
        });
        self.position_of_index.extend(index.map(|index| (index, position)));
        let call = &mut self.calls[position];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value;
            }
        }
        call.arguments.push(&arguments);
        for (key, value) in parse::<IndexMap<String, &RawValue>>(piece.get())? {
            if !matches!(&*key, "index" | "id" | "type" | "function") && value.get() != "null" {
                call.others.insert(key, value.into());
            }
        }
        Ok(())
    }
}

impl StreamDecoder for Stream {
    fn feed(&mut self, data: &str, on_text: TextSink<'_>) -> Result<(), ProviderError> {
        if data.trim() == "[DONE]" {
            self.is_done = true;
            return Ok(());
        }
        let Some(choice) = Completion::read(data, &mut self.reply)? else { return Ok(()) };
        self.has_finish_reason |= choice.finish_reason.is_some_and(|reason| !reason.is_empty());
        for (name, piece) in choice.delta.into_iter().flatten() {
            match name.as_str() {
                _ if piece.get() == "null" => {}
                "role" => {}
                "content" | "refusal" => {
                    let text = text_of_blocks(Some(piece));
                    on_text(&text);
                    self.content.push_str(&text);
                }
                "tool_calls" => {
                    let pieces: Vec<&RawValue> = parse(piece.get())?;
                    pieces.into_iter().try_for_each(|piece| self.add_call(piece))?;
                }
                _ => self.add_field(name, piece)?,
            }
        }
        Ok(())
    }

    fn has_begun(&self) -> bool {
        !self.content.is_empty() || !self.calls.is_empty()
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ProviderError> {
        if !self.is_done && !self.has_finish_reason {
            return Ok(None);
        }
        let content = Json::of(&Some(self.content).filter(|text| !text.is_empty()));
        let mut message = object([("role", Json::of("assistant")), ("content", content)]);
        message.extend(self.others.into_iter().map(|(name, field)| match field {
            PartialField::Text(text) => (name, Json::of(&text)),
            PartialField::List(list) => (name, Json::of(&list)),
            PartialField::Whole(json) => (name, json),
        }));
        if !self.calls.is_empty() {
            let calls = self.calls.into_iter().map(|call| {
                call_fields(&call.id, &call.name, &call.arguments.finish())
                    .into_iter()
                    .chain(call.others)
                    .collect()
            });
            message.insert("tool_calls".into(), Json::of(&calls.collect::<Vec<JsonObject>>()));
        }
        with_message(self.reply, Json::of(&message)).map(Some)
    }
}
