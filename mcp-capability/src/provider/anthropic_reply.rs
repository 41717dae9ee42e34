//! Replies from Anthropic's Messages API.

use std::{borrow::Cow, collections::BTreeMap};

use indexmap::IndexMap;
use mcp_core::{Json, JsonObject};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Api, TextSink, hosted_search,
    wire::{BrokenArguments, StreamDecoder, parse, raw, text_of, text_of_blocks},
};
use crate::{
    NativeCall, NativeResult, Original, ProviderError, Reply, Stop, ToolCall, Usage,
    message::push_paragraph,
};

#[derive(Default, Deserialize)]
pub(super) struct Answer {
    content: Option<Vec<Json>>,
    stop_reason: Option<String>,
    usage: Option<Tokens>,
    model: Option<String>,
    error: Option<Json>,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

impl Tokens {
    /// A stream's later counts are totals, but may leave some out.
    fn updated(self, later: Self) -> Self {
        Self {
            input_tokens: later.input_tokens.or(self.input_tokens),
            cache_creation_input_tokens: later
                .cache_creation_input_tokens
                .or(self.cache_creation_input_tokens),
            cache_read_input_tokens: later.cache_read_input_tokens.or(self.cache_read_input_tokens),
            output_tokens: later.output_tokens.or(self.output_tokens),
        }
    }

    fn usage(self) -> Usage {
        let input =
            [self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens];
        let input = input.into_iter().flatten().fold(0, u64::saturating_add);
        Usage {
            cached_input_tokens: self.cache_read_input_tokens.unwrap_or(0),
            cache_write_tokens: self.cache_creation_input_tokens.unwrap_or(0),
            ..Usage::tokens(input, self.output_tokens.unwrap_or(0))
        }
    }
}

/// Every field is raw, since a block of an unknown type may use the same name for anything.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    text: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    server_name: Option<&'a RawValue>,
    tool_use_id: Option<&'a RawValue>,
    is_error: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
}

pub(super) fn read(answer: Answer) -> Result<Reply, ProviderError> {
    if let Some(error) = answer.error {
        return Err(ProviderError::reported(error.as_str()));
    }
    let blocks =
        answer.content.ok_or_else(|| ProviderError::Malformed("it holds no content".into()))?;
    let stop = match answer.stop_reason.as_deref() {
        None | Some("end_turn" | "tool_use" | "stop_sequence") => Stop::Finished,
        Some("pause_turn" | "compaction") => Stop::Paused,
        Some(reason) => Stop::CutOff(reason.into()),
    };
    let usage = answer.usage.unwrap_or_default().usage();
    let mut reply = Reply { stop, usage, model: answer.model, ..Reply::default() };
    let mut items = Vec::with_capacity(blocks.len());
    let mut follows_text = false;
    for item in blocks {
        let block: Block = parse(item.as_str())?;
        let call = || ToolCall::new(text_of(block.id), text_of(block.name), raw(block.input));
        let kind = text_of(block.r#type);
        let mut is_replayable = true;
        match kind.as_str() {
            "text" => {
                let text = text_of(block.text);
                // The API sends blank text blocks, and refuses them in a history.
                is_replayable = !text.trim().is_empty();
                // Citations split one paragraph into neighbouring blocks.
                if follows_text {
                    reply.text.push_str(&text);
                } else {
                    push_paragraph(&mut reply.text, &text);
                }
            }
            "tool_use" => reply.tool_calls.push(call()),
            "mcp_tool_use" => {
                reply.native_calls.push(NativeCall::new(text_of(block.server_name), call()));
            }
            "mcp_tool_result" => reply.native_results.push(NativeResult {
                call_id: text_of(block.tool_use_id),
                is_error: raw(block.is_error) == "true",
                text: text_of_blocks(block.content),
                status: None,
            }),
            "tool_search_tool_result" => {
                reply.found_tools.extend(hosted_search::referenced_tools(raw(block.content)));
            }
            _ => {}
        }
        follows_text = kind == "text";
        items.extend(is_replayable.then_some(item));
    }
    reply.original = Some(Original { provider: Api::Anthropic.name().into(), items });
    Ok(reply)
}

#[derive(Default)]
pub(super) struct Stream {
    answer: Answer,
    blocks: BTreeMap<usize, PartialBlock>,
    last_text_block: Option<usize>,
    is_done: bool,
}

/// A block as it started, and what the deltas have added to each of its fields.
#[derive(Default)]
struct PartialBlock {
    start: JsonObject,
    texts: IndexMap<String, String>,
    citations: Vec<Json>,
}

impl PartialBlock {
    /// The block, and its input if that is not valid JSON.
    fn finish(self) -> (JsonObject, Option<String>) {
        let Self { start: mut block, texts, citations } = self;
        let mut broken_input = None;
        for (field, added) in texts {
            if field != "partial_json" {
                let start = block.get(&field).and_then(|start| start.parse::<String>().ok());
                block.insert(field, Json::of(&(start.unwrap_or_default() + &added)));
            } else if let Some(input) = added.parse().ok().filter(Json::is_object) {
                block.insert("input".into(), input);
            } else if !added.trim().is_empty() {
                broken_input = Some(added);
            }
        }
        if !citations.is_empty() {
            block.insert("citations".into(), Json::of(&citations));
        }
        (block, broken_input)
    }
}

impl Stream {
    fn add_delta(&mut self, index: usize, delta: IndexMap<String, &RawValue>, on_text: TextSink) {
        let block = self.blocks.entry(index).or_default();
        for (field, piece) in delta {
            match field.as_str() {
                "type" => {}
                "citation" => block.citations.push(piece.into()),
                _ if piece.get().starts_with('"') => {
                    let piece = text_of(Some(piece));
                    if field == "text" {
                        let last = self.last_text_block.replace(index);
                        if last.is_some_and(|last| index.saturating_sub(last) > 1) {
                            on_text("\n\n");
                        }
                        on_text(&piece);
                    }
                    block.texts.entry(field).or_default().push_str(&piece);
                }
                _ => drop(block.start.insert(field, piece.into())),
            }
        }
    }
}

impl StreamDecoder for Stream {
    fn feed(&mut self, data: &str, on_text: TextSink<'_>) -> Result<(), ProviderError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            #[serde(borrow, default)]
            r#type: Cow<'a, str>,
            index: Option<usize>,
            message: Option<&'a RawValue>,
            content_block: Option<&'a RawValue>,
            delta: Option<&'a RawValue>,
            usage: Option<Tokens>,
        }
        let event: Event = parse(data)?;
        let index = event.index.unwrap_or(0);
        match &*event.r#type {
            "message_start" => self.answer = parse(raw(event.message))?,
            "content_block_start" => {
                self.blocks.entry(index).or_default().start = parse(raw(event.content_block))?;
            }
            "content_block_delta" => self.add_delta(index, parse(raw(event.delta))?, on_text),
            "message_delta" => {
                self.answer.stop_reason = parse::<Answer>(raw(event.delta))?.stop_reason;
                let earlier = self.answer.usage.take().unwrap_or_default();
                self.answer.usage = Some(earlier.updated(event.usage.unwrap_or_default()));
            }
            "message_stop" => self.is_done = true,
            "error" => return Err(ProviderError::reported(data)),
            _ => {}
        }
        Ok(())
    }

    fn has_begun(&self) -> bool {
        !self.blocks.is_empty()
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ProviderError> {
        if !self.is_done {
            return Ok(None);
        }
        let mut content = self.answer.content.unwrap_or_default();
        let mut broken_inputs = BrokenArguments::default();
        content.extend(self.blocks.into_values().map(|block| broken_inputs.note(block.finish())));
        let reply = read(Answer { content: Some(content), ..self.answer })?;
        Ok(Some(broken_inputs.restore(reply)))
    }
}
