//! A turn in each provider's wire format.

use std::{convert::Infallible, fmt::Display};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde_json::{Value, json};

use super::{Api, ModelRequest, turn::Speech};
use crate::listener::json_response;

const CREATED: u64 = 1_785_196_800;
pub(super) const INPUT_TOKENS: u64 = 10;
pub(super) const OUTPUT_TOKENS: u64 = 5;

pub(super) fn speak(request: &ModelRequest, speech: &Speech) -> Response {
    let turn = Spoken { speech, model: &request.json["model"], number: request.turn() };
    if !request.is_streamed() {
        let body = match request.api {
            Api::ChatCompletions => turn.chat().to_string(),
            Api::Responses => turn.response("completed", &turn.output_items()).to_string(),
            Api::Messages => turn.message(),
            Api::Interactions => turn.interaction(),
        };
        return json_response(200, body);
    }
    let named = |event: Value| {
        let name = event["type"].as_str().or(event["event_type"].as_str());
        format!("event: {}\ndata: {event}\n\n", name.unwrap_or_default())
    };
    let events: Vec<String> = match request.api {
        Api::ChatCompletions => {
            turn.chat_events(request.json["stream_options"]["include_usage"] == true)
        }
        Api::Responses => turn.response_events().into_iter().map(named).collect(),
        Api::Messages => turn.message_events().into_iter().map(named).collect(),
        Api::Interactions => turn.interaction_events().into_iter().map(named).collect(),
    };
    let body = Body::from_stream(stream::iter(events.into_iter().map(Ok::<_, Infallible>)));
    ([("content-type", "text/event-stream")], body).into_response()
}

pub(super) fn error(api: Api, status: u16, message: &str) -> Response {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let body = match api {
        Api::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
        _ => json!({"error": {"message": message, "type": kind, "param": null, "code": null}}),
    };
    json_response(status, body)
}

/// Text streams word by word.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}

/// Arguments stream in two pieces, neither of which is JSON.
pub(super) fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

/// `base` with the members of `more`.
pub(super) fn merged(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

pub(super) struct Spoken<'a> {
    pub speech: &'a Speech,
    pub model: &'a Value,
    pub number: usize,
}

impl Spoken<'_> {
    /// The id, tool and arguments of each call.
    pub(super) fn calls(&self) -> impl Iterator<Item = (String, &str, &str)> {
        let calls = self.speech.calls.iter().enumerate();
        calls.map(|(index, (name, arguments))| {
            (format!("call_{}_{index}", self.number), &**name, &**arguments)
        })
    }

    pub(super) fn stop_reason(
        &self,
        for_text: &'static str,
        for_calls: &'static str,
    ) -> &'static str {
        if self.speech.calls.is_empty() { for_text } else { for_calls }
    }

    fn chat_envelope(&self, object: &str, choices: Value) -> Value {
        let id = format!("chatcmpl-{}", self.number);
        json!({"id": id, "object": object, "created": CREATED, "model": self.model, "choices": choices})
    }

    fn chat_usage() -> Value {
        json!({"usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }})
    }

    fn chat_call(id: &str, name: &str, arguments: &str) -> Value {
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
    }

    fn chat(&self) -> Value {
        let mut message =
            json!({"role": "assistant", "content": self.speech.text, "refusal": null});
        if !self.speech.calls.is_empty() {
            message["tool_calls"] = self
                .calls()
                .map(|(id, name, arguments)| Self::chat_call(&id, name, arguments))
                .collect();
        }
        let reason = self.stop_reason("stop", "tool_calls");
        let choices = json!([{"index": 0, "message": message, "finish_reason": reason}]);
        merged(self.chat_envelope("chat.completion", choices), Self::chat_usage())
    }

    fn chat_events(&self, with_usage: bool) -> Vec<String> {
        let data = |data: &dyn Display| format!("data: {data}\n\n");
        let chunk = |choices| self.chat_envelope("chat.completion.chunk", choices);
        let delta = |delta: Value, reason: Option<&str>| {
            data(&chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}])))
        };
        let mut events = vec![delta(json!({"role": "assistant", "content": ""}), None)];
        let text = self.speech.text.iter().flat_map(|text| words(text));
        events.extend(text.map(|word| delta(json!({"content": word}), None)));
        for (index, (id, name, arguments)) in self.calls().enumerate() {
            let pieces = halves(arguments).map(|half| json!({"function": {"arguments": half}}));
            for piece in std::iter::once(Self::chat_call(&id, name, "")).chain(pieces) {
                events.push(delta(
                    json!({"tool_calls": [merged(json!({"index": index}), piece)]}),
                    None,
                ));
            }
        }
        events.push(delta(json!({}), Some(self.stop_reason("stop", "tool_calls"))));
        events.extend(with_usage.then(|| data(&merged(chunk(json!([])), Self::chat_usage()))));
        events.push(data(&"[DONE]"));
        events
    }

    fn output_items(&self) -> Vec<Value> {
        let message = self.speech.text.iter().map(|text| {
            json!({
                "type": "message", "id": format!("msg_{}", self.number), "status": "completed",
                "role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": []}],
            })
        });
        let calls = self.calls().map(|(id, name, arguments)| {
            json!({
                "type": "function_call", "id": format!("fc_{id}"), "status": "completed",
                "call_id": id, "name": name, "arguments": arguments,
            })
        });
        message.chain(calls).collect()
    }

    fn response(&self, status: &str, output: &[Value]) -> Value {
        let usage = (status == "completed").then(|| {
            json!({
                "input_tokens": INPUT_TOKENS, "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            })
        });
        json!({
            "id": format!("resp_{}", self.number), "object": "response", "created_at": CREATED,
            "status": status, "error": null, "incomplete_details": null, "model": self.model,
            "output": output, "usage": usage,
        })
    }

    fn response_events(&self) -> Vec<Value> {
        let mut events = Vec::new();
        let mut emit = |kind: &str, place: &Value, members: Value| {
            let head = json!({"type": format!("response.{kind}"), "sequence_number": events.len()});
            events.push(merged(merged(head, place.clone()), members));
        };
        let items = self.output_items();
        emit("created", &Value::Null, json!({"response": self.response("in_progress", &[])}));
        for (index, item) in items.iter().enumerate() {
            let slot = json!({"output_index": index});
            let mut place = json!({"output_index": index, "item_id": item["id"]});
            let begun =
                |empty| merged(merged(item.clone(), json!({"status": "in_progress"})), empty);
            if let Some(arguments) = item["arguments"].as_str() {
                emit("output_item.added", &slot, json!({"item": begun(json!({"arguments": ""}))}));
                for half in halves(arguments) {
                    emit("function_call_arguments.delta", &place, json!({"delta": half}));
                }
                emit("function_call_arguments.done", &place, json!({"arguments": arguments}));
            } else {
                let part = &item["content"][0];
                place["content_index"] = 0.into();
                emit("output_item.added", &slot, json!({"item": begun(json!({"content": []}))}));
                emit(
                    "content_part.added",
                    &place,
                    json!({"part": merged(part.clone(), json!({"text": ""}))}),
                );
                for word in words(part["text"].as_str().unwrap_or_default()) {
                    emit("output_text.delta", &place, json!({"delta": word}));
                }
                emit("output_text.done", &place, json!({"text": part["text"]}));
                emit("content_part.done", &place, json!({"part": part}));
            }
            emit("output_item.done", &slot, json!({"item": item}));
        }
        emit("completed", &Value::Null, json!({"response": self.response("completed", &items)}));
        events
    }

    fn message_head(&self, stop_reason: Option<&str>, output_tokens: u64) -> Value {
        json!({
            "id": format!("msg_{}", self.number), "type": "message", "role": "assistant",
            "model": self.model, "stop_reason": stop_reason, "stop_sequence": null,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": output_tokens},
        })
    }

    /// Joined as text, since here the arguments are JSON within JSON and must stay exact.
    fn message(&self) -> String {
        let text =
            self.speech.text.iter().map(|text| json!({"type": "text", "text": text}).to_string());
        let calls = self.calls().map(|(id, name, arguments)| {
            format!(
                r#"{{"type":"tool_use","id":"{id}","name":{},"input":{arguments}}}"#,
                json!(name)
            )
        });
        let head = self.message_head(Some(self.stop_reason("end_turn", "tool_use")), OUTPUT_TOKENS);
        format!(
            r#"{{"content":[{}],{}"#,
            Vec::from_iter(text.chain(calls)).join(","),
            &head.to_string()[1..]
        )
    }

    fn message_events(&self) -> Vec<Value> {
        let text = self.speech.text.iter().map(|text| {
            let deltas = words(text).map(|word| json!({"type": "text_delta", "text": word}));
            (json!({"type": "text", "text": ""}), Vec::from_iter(deltas))
        });
        let calls = self.calls().map(|(id, name, arguments)| {
            let deltas = halves(arguments)
                .map(|half| json!({"type": "input_json_delta", "partial_json": half}));
            (json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas.into())
        });
        let message = merged(self.message_head(None, 1), json!({"content": []}));
        let mut events =
            vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        for (index, (block, deltas)) in text.chain(calls).enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            for delta in deltas {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let delta =
            json!({"stop_reason": self.stop_reason("end_turn", "tool_use"), "stop_sequence": null});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}));
        events.push(json!({"type": "message_stop"}));
        events
    }
}
