//! Replies from Gemini's Interactions API.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use mcp_core::{Json, JsonObject};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    Api, TextSink,
    wire::{BrokenArguments, StreamDecoder, parse, raw, text_of, text_of_blocks},
};
use crate::{
    NativeCall, NativeResult, Original, ProviderError, Reply, Stop, ToolCall, Usage,
    message::push_paragraph,
};

/// The field in which Gemini passes on an MCP server's whole result, as a string.
const MCP_RESULT: &str = "call_tool_result_json";

#[derive(Default, Deserialize)]
pub(super) struct Interaction {
    steps: Option<Vec<Json>>,
    status: Option<String>,
    usage: Option<Tokens>,
    model: Option<String>,
    error: Option<Json>,
    errors: Option<Vec<Json>>,
}

#[derive(Default, Deserialize)]
struct Tokens {
    total_input_tokens: Option<u64>,
    total_cached_tokens: Option<u64>,
    total_output_tokens: Option<u64>,
    total_thought_tokens: Option<u64>,
}

impl Tokens {
    fn usage(self) -> Usage {
        let thought = self.total_thought_tokens.unwrap_or(0);
        let output = self.total_output_tokens.unwrap_or(0).saturating_add(thought);
        let usage = Usage::tokens(self.total_input_tokens.unwrap_or(0), output);
        Usage { cached_input_tokens: self.total_cached_tokens.unwrap_or(0), ..usage }
    }
}

/// Every field is raw, since a step of an unknown type may use the same name for anything.
#[derive(Deserialize)]
struct Step<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    call_id: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    server_name: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
    is_error: Option<&'a RawValue>,
}

pub(super) fn read(interaction: Interaction) -> Result<Reply, ProviderError> {
    let Interaction { steps, status, usage, model, error, errors } = interaction;
    let has_failed = status.as_deref() == Some("failed");
    if let Some(error) = error.or(errors.filter(|_| has_failed).and_then(|mut all| all.pop())) {
        return Err(ProviderError::reported(error.as_str()));
    }
    let stop = match status.as_deref() {
        None if steps.is_none() => {
            return Err(ProviderError::Malformed("it holds no steps".into()));
        }
        None | Some("completed" | "requires_action") => Stop::Finished,
        Some(status) => Stop::CutOff(status.into()),
    };
    let mut reply =
        Reply { stop, usage: usage.unwrap_or_default().usage(), model, ..Reply::default() };
    let mut items = steps.unwrap_or_default();
    let mut calls = Vec::new();
    for item in &mut items {
        let step: Step = parse(item.as_str())?;
        let call = || ToolCall::new(text_of(step.id), text_of(step.name), text_of(step.arguments));
        match text_of(step.r#type).as_str() {
            "model_output" => push_paragraph(&mut reply.text, &text_of_blocks(step.content)),
            "function_call" => calls.push(call()),
            "mcp_server_tool_call" => {
                reply.native_calls.push(NativeCall::new(text_of(step.server_name), call()));
            }
            "function_result" | "mcp_server_tool_result" => {
                let members = step.result.and_then(|result| parse::<JsonObject>(result.get()).ok());
                let whole = members.and_then(|mut members| members.swap_remove(MCP_RESULT));
                reply.native_results.push(native_result(&step, whole.as_ref()));
                // Gemini refuses its own copies of that result in a history.
                if let Some(whole) = whole {
                    *item =
                        with_field(item, "result", JsonObject::from([(MCP_RESULT.into(), whole)]));
                }
            }
            _ => {}
        }
    }
    // Gemini also reports a native call as a function named `server:tool`, which has its result.
    let answered: HashSet<_> = reply.native_results.iter().map(|it| it.call_id.clone()).collect();
    for call in calls {
        if answered.contains(&call.id) {
            let (server, name) = call.name.split_once(':').unwrap_or(("", &call.name));
            let call = ToolCall::new(&call.id, name, &call.arguments);
            reply.native_calls.push(NativeCall::new(server, call));
        } else {
            reply.tool_calls.push(call);
        }
    }
    reply.original = Some(Original { provider: Api::Google.name().into(), items });
    Ok(reply)
}

fn with_field(step: &Json, name: &str, value: JsonObject) -> Json {
    let mut step = step.to_object().unwrap_or_default();
    step.insert(name.into(), Json::of(&value));
    Json::of(&step)
}

fn native_result(step: &Step<'_>, whole: Option<&Json>) -> NativeResult {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct McpResult<'a> {
        #[serde(borrow)]
        content: &'a RawValue,
        is_error: Option<bool>,
    }
    let whole = whole.and_then(|text| text.parse::<String>().ok());
    let result = parse::<McpResult>(whole.as_deref().unwrap_or(raw(step.result))).ok();
    NativeResult {
        call_id: text_of(step.call_id),
        is_error: raw(step.is_error) == "true"
            || result.as_ref().is_some_and(|result| result.is_error == Some(true)),
        text: text_of_blocks(result.map(|result| result.content).or(step.result)),
        status: None,
    }
}

#[derive(Default)]
pub(super) struct Stream {
    steps: BTreeMap<usize, PartialStep>,
    model: Option<String>,
    last_text_step: Option<usize>,
    completed: Option<Interaction>,
}

/// A step as it started, and what the deltas have added.
#[derive(Default)]
struct PartialStep {
    start: JsonObject,
    text: String,
    arguments: String,
    signature: String,
    summary: Vec<Json>,
}

impl PartialStep {
    /// The step, and its arguments if they are not valid JSON.
    fn finish(self) -> (JsonObject, Option<String>) {
        let Self { start: mut step, text, arguments, signature, summary } = self;
        let mut extend = |field: &str, more: Vec<Json>| {
            if !more.is_empty() {
                let list = step.get(field).and_then(|list| list.parse::<Vec<Json>>().ok());
                step.insert(field.into(), Json::of(&[list.unwrap_or_default(), more].concat()));
            }
        };
        let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}).into());
        extend("content", Vec::from_iter(text));
        extend("summary", summary);
        if !signature.is_empty() {
            let start = step.get("signature").and_then(|start| start.parse::<String>().ok());
            step.insert("signature".into(), Json::of(&(start.unwrap_or_default() + &signature)));
        }
        match arguments.parse().ok().filter(Json::is_object) {
            Some(arguments) => drop(step.insert("arguments".into(), arguments)),
            None if arguments.trim().is_empty() => {}
            None => return (step, Some(arguments)),
        }
        (step, None)
    }
}

impl Stream {
    fn show(&mut self, index: usize, text: &str, on_text: TextSink<'_>) {
        if !text.is_empty() {
            if self.last_text_step.replace(index).is_some_and(|last| last != index) {
                on_text("\n\n");
            }
            on_text(text);
        }
    }

    fn add_delta(&mut self, index: usize, mut delta: JsonObject, on_text: TextSink<'_>) {
        let mut take = |field| delta.shift_remove(field).and_then(|it| it.parse::<String>().ok());
        let step = self.steps.entry(index).or_default();
        match take("type").unwrap_or_default().as_str() {
            "text" => {
                let text = take("text").unwrap_or_default();
                step.text.push_str(&text);
                self.show(index, &text, on_text);
            }
            "arguments_delta" => step.arguments.extend(take("arguments")),
            "thought_signature" => step.signature.extend(take("signature")),
            "thought_summary" => step.summary.extend(delta.shift_remove("content")),
            // Citations and generated media are not needed to go on with a conversation.
            "text_annotation_delta" | "image" | "audio" | "video" | "document" => {}
            _ => step.start.extend(delta),
        }
    }
}

impl StreamDecoder for Stream {
    fn feed(&mut self, data: &str, on_text: TextSink<'_>) -> Result<(), ProviderError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            #[serde(borrow, default)]
            event_type: Cow<'a, str>,
            index: Option<usize>,
            step: Option<&'a RawValue>,
            delta: Option<JsonObject>,
            interaction: Option<Interaction>,
        }
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let event: Event = parse(data)?;
        let index = event.index.unwrap_or(0);
        match &*event.event_type {
            "interaction.created" => self.model = event.interaction.and_then(|it| it.model),
            "step.start" => {
                let step: Step = parse(raw(event.step))?;
                if text_of(step.r#type) == "model_output" {
                    self.show(index, &text_of_blocks(step.content), on_text);
                }
                self.steps.entry(index).or_default().start = parse(raw(event.step))?;
            }
            "step.delta" => self.add_delta(index, event.delta.unwrap_or_default(), on_text),
            "interaction.completed" => self.completed = Some(event.interaction.unwrap_or_default()),
            "error" | "" => return Err(ProviderError::reported(data)),
            _ => {}
        }
        Ok(())
    }

    fn has_begun(&self) -> bool {
        !self.steps.is_empty() || self.is_done()
    }

    fn is_done(&self) -> bool {
        self.completed.is_some()
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ProviderError> {
        let Some(mut interaction) = self.completed else { return Ok(None) };
        let mut broken_arguments = BrokenArguments::default();
        if !self.steps.is_empty() {
            let steps = self.steps.into_values().map(|step| broken_arguments.note(step.finish()));
            interaction.steps = Some(steps.collect());
        }
        interaction.model = interaction.model.or(self.model);
        // The model has begun, and callers take a status such as 503 to mean that it has not.
        let reply = read(interaction).map_err(ProviderError::without_status)?;
        Ok(Some(broken_arguments.restore(reply)))
    }
}
