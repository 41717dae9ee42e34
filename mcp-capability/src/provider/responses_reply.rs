//! Replies from the Responses API of OpenAI and xAI.

use std::borrow::Cow;

use mcp_core::Json;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Api, TextSink,
    wire::{InputDetails, StreamDecoder, error_text, parse, raw, text_of, text_of_blocks},
};
use crate::{
    NativeCall, NativeListing, NativeResult, Original, ProviderError, Reply, Stop, ToolCall,
    message::push_paragraph,
};

#[derive(Deserialize)]
pub(super) struct Response<'a> {
    output: Option<Vec<Json>>,
    status: Option<String>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    incomplete_details: Option<Incomplete>,
    usage: Option<Tokens>,
    model: Option<String>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<InputDetails>,
}

/// Every field is raw, since an item of an unknown type may use the same name for anything.
#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    call_id: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    server_label: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    tools: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

pub(super) fn read(api: Api, response: Response<'_>) -> Result<Reply, ProviderError> {
    if let Some(error) = response.error {
        return Err(ProviderError::reported(error.get()));
    }
    let mut items =
        response.output.ok_or_else(|| ProviderError::Malformed("it holds no output".into()))?;
    let mut reply = Reply { model: response.model, ..Reply::default() };
    if let Some(Tokens { input_tokens, output_tokens, input_tokens_details }) = response.usage {
        let details = input_tokens_details.unwrap_or_default();
        reply.usage = details.usage(input_tokens.unwrap_or(0), output_tokens.unwrap_or(0));
    }
    if let Some(status) = response.status.filter(|status| status != "completed") {
        let reason = response.incomplete_details.and_then(|details| details.reason);
        reply.stop = Stop::CutOff(reason.unwrap_or(status));
    }
    let mut replayable = 0;
    for (index, item) in items.iter().enumerate() {
        let item: Item = parse(item.as_str())?;
        let kind = text_of(item.r#type);
        if kind != "reasoning" {
            replayable = index + 1;
        }
        let call = |id| ToolCall::new(text_of(id), text_of(item.name), text_of(item.arguments));
        let native_call = || NativeCall::new(text_of(item.server_label), call(item.id));
        match kind.as_str() {
            "message" => push_paragraph(&mut reply.text, &text_of_blocks(item.content)),
            "function_call" => reply.tool_calls.push(call(item.call_id)),
            "mcp_approval_request" => reply.approval_requests.push(native_call()),
            "mcp_call" => {
                reply.native_calls.push(native_call());
                reply.native_results.push(native_result(&item));
            }
            // The model goes on without that server's tools, which a person should hear of.
            "mcp_list_tools" if item.error.is_some() => {
                let listing = ToolCall::new(text_of(item.id), "tools/list", "{}");
                reply.native_calls.push(NativeCall::new(text_of(item.server_label), listing));
                reply.native_results.push(native_result(&item));
            }
            "tool_search_output" => reply.found_tools.extend(tool_names(item.tools)),
            "mcp_list_tools" => reply.native_listings.push(NativeListing {
                server: text_of(item.server_label),
                tools: tool_names(item.tools),
            }),
            _ => {}
        }
    }
    // The API refuses reasoning that nothing follows, as when a reply is cut off in mid-thought.
    items.truncate(replayable);
    reply.original = Some(Original { provider: api.name().into(), items });
    Ok(reply)
}

fn tool_names(tools: Option<&RawValue>) -> Vec<String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    parse::<Vec<Named>>(raw(tools)).into_iter().flatten().map(|tool| tool.name).collect()
}

fn native_result(item: &Item<'_>) -> NativeResult {
    #[derive(Deserialize)]
    struct Failure {
        r#type: String,
        code: u16,
    }
    let failure = item.error.and_then(|error| parse::<Failure>(error.get()).ok());
    NativeResult {
        call_id: text_of(item.id),
        is_error: item.error.is_some(),
        text: item.error.map_or_else(|| text_of(item.output), |error| error_text(error.get())),
        status: failure
            .filter(|failure| failure.r#type == "http_error")
            .map(|failure| failure.code),
    }
}

pub(super) struct Stream {
    api: Api,
    /// Used only if the final event repeats no items, since not every item gets a `done` event.
    done_items: Vec<Json>,
    last_text_item: Option<u64>,
    has_begun: bool,
    reply: Option<Reply>,
}

impl Stream {
    pub fn new(api: Api) -> Self {
        Self { api, done_items: Vec::new(), last_text_item: None, has_begun: false, reply: None }
    }
}

impl StreamDecoder for Stream {
    fn feed(&mut self, data: &str, on_text: TextSink<'_>) -> Result<(), ProviderError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            #[serde(borrow, default)]
            r#type: Cow<'a, str>,
            delta: Option<&'a RawValue>,
            output_index: Option<u64>,
            item: Option<&'a RawValue>,
            response: Option<&'a RawValue>,
        }
        let event: Event = parse(data)?;
        self.has_begun |= event.output_index.is_some() || event.item.is_some();
        match (&*event.r#type, event.response) {
            ("response.output_text.delta" | "response.refusal.delta", _) => {
                let item = event.output_index.unwrap_or(0);
                if self.last_text_item.replace(item).is_some_and(|last| last != item) {
                    on_text("\n\n");
                }
                on_text(&text_of(event.delta));
            }
            ("response.output_item.done", _) => self.done_items.extend(event.item.map(Json::from)),
            ("response.completed" | "response.incomplete" | "response.failed", Some(response)) => {
                let mut response: Response = parse(response.get())?;
                if response.output.as_ref().is_none_or(Vec::is_empty) {
                    response.output = Some(std::mem::take(&mut self.done_items));
                }
                self.has_begun |= response.output.as_ref().is_some_and(|items| !items.is_empty());
                self.reply = Some(read(self.api, response)?);
            }
            ("error" | "", _) => return Err(ProviderError::reported(data)),
            _ => {}
        }
        Ok(())
    }

    fn has_begun(&self) -> bool {
        self.has_begun
    }

    fn is_done(&self) -> bool {
        self.reply.is_some()
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ProviderError> {
        Ok(self.reply)
    }
}
