//! Requests to Chat Completions.

use std::borrow::Cow;

use mcp_core::Json;
use serde::Serialize;
use serde_json::json;

use super::{
    Api,
    wire::{Body, Turn, flagged_text, image_caption},
};
use crate::{Message, ModelRequest, Reply, ToolDefinition};

pub(super) fn declare(tool: &ToolDefinition) -> Json {
    #[derive(Serialize)]
    struct Declaration<'a> {
        r#type: &'static str,
        function: &'a ToolDefinition,
    }
    Json::of(&Declaration { r#type: "function", function: tool })
}

pub(super) fn write(body: &mut Body<'_>, request: &ModelRequest<'_>) {
    body.list("messages", |body| {
        if !request.instructions.is_empty() {
            body.item(&Turn { role: "system", content: request.instructions });
        }
        write_history(body, request.messages);
    });
    if !request.tools.is_empty() {
        body.list("tools", |body| {
            request.tools.iter().for_each(|tool| body.item(Api::OpenAiChat.declare(tool)));
        });
    }
    // OpenAI's newer models refuse the old name, and other servers ignore the new one.
    let is_openai = body.host == "api.openai.com" || body.host.ends_with(".openai.azure.com");
    let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
    body.optional(limit, request.settings.max_output_tokens);
    body.optional("temperature", request.settings.temperature);
    if request.on_text.is_some() {
        body.field("stream", &true);
        body.field("stream_options", &json!({"include_usage": true}));
    }
}

#[derive(Serialize)]
struct ToolTurn<'a> {
    role: &'static str,
    tool_call_id: &'a str,
    content: Cow<'a, str>,
}

fn write_history(body: &mut Body<'_>, messages: &[Message]) {
    // A tool message takes text alone, and nothing may come between those of one turn.
    let mut images = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        match message {
            Message::User(text) => body.item(&Turn { role: "user", content: text }),
            Message::Assistant(reply) => write_reply(body, reply),
            Message::Tool(result) => {
                let content = flagged_text(result);
                body.item(&ToolTurn { role: "tool", tool_call_id: &result.call_id, content });
                for image in body.media(result).iter().filter(|media| media.is_image()) {
                    images.push(json!({"type": "text", "text": image_caption(result)}));
                    images
                        .push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
                }
            }
            Message::Approval(_) => {}
        }
        if !images.is_empty() && !matches!(messages.get(index + 1), Some(Message::Tool(_))) {
            body.item(&Turn { role: "user", content: std::mem::take(&mut images) });
        }
    }
}

fn write_reply(body: &mut Body<'_>, reply: &Reply) {
    if reply.text.is_empty() && reply.tool_calls.is_empty() {
        return;
    }
    if let Some(items) = reply.items_from(Api::OpenAiChat.name()) {
        return items.iter().for_each(|item| body.item(item));
    }
    let mut message = json!({"role": "assistant", "content": reply.text});
    if !reply.tool_calls.is_empty() {
        let calls = reply.tool_calls.iter().map(|call| {
            let arguments = call.replayed_arguments();
            let function = json!({"name": call.name, "arguments": arguments.as_str()});
            json!({"id": call.id, "type": "function", "function": function})
        });
        message["tool_calls"] = calls.collect();
    }
    body.item(&message);
}
