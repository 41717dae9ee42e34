//! Requests to Chat Completions.

use std::borrow::Cow;

use mcp_core::Json;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Api, Workaround,
    attachment::{self, Part},
    wire::{Body, Turn, asking_for_output, flagged_text, image_caption},
};
use crate::{Message, ModelRequest, Reply, ToolDefinition};

/// What the assistant says where a model takes no user's message straight after a tool's.
const ACKNOWLEDGEMENT: &str = "OK.";

pub(super) fn declare(tool: &ToolDefinition) -> Json {
    #[derive(Serialize)]
    struct Declaration<'a> {
        r#type: &'static str,
        function: &'a ToolDefinition,
    }
    Json::of(&Declaration { r#type: "function", function: tool })
}

pub(super) fn write(body: &mut Body<'_>, request: &ModelRequest<'_>) {
    let is_openai = body.host == "api.openai.com" || body.host.ends_with(".openai.azure.com");
    let model = &body.options.model;
    let is_openais_model = is_openai || model.starts_with("gpt-") && !model.starts_with("gpt-oss");
    // Ollama, vLLM and others hold every reply to a format, so that no tool is ever called.
    let (instructions, format) = if is_openais_model || request.tools.is_empty() {
        body.instructions_and_format(request)
    } else {
        (asking_for_output(request), None)
    };
    body.list("messages", |body| {
        if !instructions.is_empty() {
            body.item(&Turn { role: "system", content: instructions });
        }
        write_history(body, request.messages);
    });
    body.tools(request, &[]);
    if let Some(format) = format {
        body.object(
            "response_format",
            [("type", Json::of("json_schema")), ("json_schema", format.clone())],
        );
    }
    // OpenAI's newer models refuse the old name, and other servers ignore the new one.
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
    let alternates = body.workarounds.has(&Workaround::AlternateRoles);
    for (index, message) in messages.iter().enumerate() {
        match message {
            Message::User(text) if images.is_empty() => {
                body.item(&Turn { role: "user", content: text })
            }
            Message::User(text) => {
                write_parts(body, images.drain(..).chain([Part::Text(text.into())]))
            }
            Message::Prompt(prompt) => {
                write_parts(body, images.drain(..).chain(attachment::parts(prompt)))
            }
            Message::Assistant(reply) => write_reply(body, reply),
            Message::Tool(result) => {
                let content = flagged_text(result);
                body.item(&ToolTurn { role: "tool", tool_call_id: &result.call_id, content });
                for image in body.media(result).filter(|file| file.kind() == "image") {
                    images.extend([Part::Text(image_caption(result).into()), Part::File(image)]);
                }
                let next =
                    messages[index + 1..].iter().find(|it| !matches!(it, Message::Approval(_)));
                let user_is_next = next.is_some_and(|next| next.user_text().is_some());
                if matches!(next, Some(Message::Tool(_))) || images.is_empty() && !user_is_next {
                    continue;
                }
                if alternates {
                    body.item(&Turn { role: "assistant", content: ACKNOWLEDGEMENT });
                }
                // Otherwise the images join the user's message, since some models refuse two in a row.
                if !user_is_next {
                    write_parts(body, images.drain(..));
                }
            }
            Message::Approval(_) => {}
        }
    }
}

fn write_parts<'a>(body: &mut Body<'_>, parts: impl Iterator<Item = Part<'a>>) {
    let content = parts.map(|part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::File(file) if file.kind() == "image" => {
            json!({"type": "image_url", "image_url": {"url": file.url()}})
        }
        Part::File(file) => {
            json!({"type": "file", "file": {"filename": file.name_with_extension(), "file_data": file.url()}})
        }
    });
    body.item(&Turn { role: "user", content: content.collect::<Value>() });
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
