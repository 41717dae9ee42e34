//! Requests to the Responses API of OpenAI and xAI.

use mcp_core::Json;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Api, NativeEntry, OutputSchema,
    attachment::{self, Content, File, Part},
    wire::{Body, Turn, flagged_text, image_caption},
};
use crate::{
    Message, ModelRequest, NativeServer, Reply, ToolDefinition, ToolReturn,
    tool::schema::{StrictProvider, enforceable},
};

pub(super) fn declare(tool: &ToolDefinition) -> Json {
    #[derive(Serialize)]
    struct Declaration<'a> {
        r#type: &'static str,
        #[serde(flatten)]
        tool: &'a ToolDefinition,
        strict: bool,
    }
    // Strict mode is this API's default, and would make every optional parameter required.
    Json::of(&Declaration { r#type: "function", tool, strict: false })
}

/// The format of a typed answer. Chat Completions has the same one, with its `type` elsewhere.
pub(super) fn output_format(output: &OutputSchema, r#type: Option<&'static str>) -> Json {
    #[derive(Serialize)]
    struct Format<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        r#type: Option<&'static str>,
        name: &'a str,
        schema: Json,
        strict: bool,
    }
    let closed = enforceable(output.shown(), StrictProvider::OpenAi);
    let strict = closed.is_some();
    // Even without strict mode, the root must have `properties`.
    let schema = closed.unwrap_or_else(|| {
        let mut root = output.shown().to_object().unwrap_or_default();
        root.entry("properties".into()).or_insert_with(Json::empty_object);
        Json::of(&root)
    });
    Json::of(&Format { r#type, name: output.name(), schema, strict })
}

pub(super) fn native_entry(api: Api, server: &NativeServer) -> NativeEntry {
    let mut entry =
        json!({"type": "mcp", "server_label": server.label, "server_url": server.url.expose()});
    if api.abilities().native_approvals {
        entry["require_approval"] = if server.needs_approval { "always" } else { "never" }.into();
    }
    if let Some(token) = &server.authorization_token {
        entry["authorization"] = token.expose().into();
    }
    if let Some(names) = &server.allowed_tools {
        entry["allowed_tools"] = json!(names);
    }
    if let Some(description) = &server.description {
        entry["server_description"] = json!(description);
    }
    if !server.headers.is_empty() {
        entry["headers"] = server.headers.iter().map(|(k, v)| (k, v.expose().trim())).collect();
    }
    NativeEntry { tool: entry.into(), mcp_server: None, header: None }
}

pub(super) fn write(api: Api, body: &mut Body<'_>, request: &ModelRequest<'_>) {
    let (instructions, format) = body.instructions_and_format(request);
    let instructions = Some(&*instructions).filter(|text| !text.is_empty());
    body.list("input", |body| {
        // Both take a system message, where xAI has not always taken `instructions`.
        if let Some(content) = instructions.filter(|_| api == Api::Xai) {
            body.item(&Turn { role: "system", content });
        }
        write_history(api, body, request.messages);
    });
    body.optional("instructions", instructions.filter(|_| api != Api::Xai));
    let entries: Vec<_> = request.native_servers.iter().map(|it| native_entry(api, it)).collect();
    body.tools(request, &entries);
    body.object("text", format.map(|format| ("format", format.clone())));
    if may_reason(&body.options.model) {
        body.field("include", &["reasoning.encrypted_content"]);
    }
    body.optional("max_output_tokens", request.settings.max_output_tokens);
    body.optional("temperature", request.settings.temperature);
    body.optional("stream", request.on_text.map(|_| true));
}

/// Models that do not reason refuse a request for their reasoning.
fn may_reason(model: &str) -> bool {
    !["gpt-3", "gpt-4", "-chat", "non-reasoning"].iter().any(|mark| model.contains(mark))
}

fn write_history(api: Api, body: &mut Body<'_>, messages: &[Message]) {
    let mut images = Vec::new();
    let mut reply_is_ours = false;
    for (index, message) in messages.iter().enumerate() {
        match message {
            Message::User(text) => body.item(&Turn { role: "user", content: text }),
            Message::Prompt(prompt) => {
                let content = attachment::parts(prompt).map(|part| match part {
                    Part::Text(text) => text_part(&text),
                    Part::File(file) => media_part(file),
                });
                body.item(&Turn { role: "user", content: content.collect::<Value>() });
            }
            Message::Assistant(reply) => {
                let items = reply.items_from(api.name());
                reply_is_ours = items.is_some();
                match items {
                    Some(items) => items.iter().for_each(|item| body.item(item)),
                    None => write_foreign_reply(body, reply),
                }
            }
            // xAI takes images from the user alone.
            Message::Tool(result) if api == Api::Xai => {
                write_result(body, result, Vec::new());
                for image in body.media(result).filter(|file| file.kind() == "image") {
                    images.extend([text_part(&image_caption(result)), media_part(image)]);
                }
            }
            Message::Tool(result) => {
                write_result(body, result, body.media(result).map(media_part).collect());
            }
            Message::Approval(approval) if reply_is_ours => {
                let mut item = json!({
                    "type": "mcp_approval_response",
                    "approval_request_id": approval.request_id,
                    "approve": approval.refusal.is_none(),
                });
                if let Some(reason) = &approval.refusal {
                    item["reason"] = json!(reason);
                }
                body.item(&item);
            }
            Message::Approval(_) => {}
        }
        if !images.is_empty() && !matches!(messages.get(index + 1), Some(Message::Tool(_))) {
            body.item(&Turn { role: "user", content: std::mem::take(&mut images) });
        }
    }
}

fn write_foreign_reply(body: &mut Body<'_>, reply: &Reply) {
    if !reply.text.is_empty() {
        body.item(&Turn { role: "assistant", content: &reply.text });
    }
    for call in &reply.tool_calls {
        body.item(&json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.replayed_arguments().as_str(),
        }));
    }
}

fn write_result(body: &mut Body<'_>, result: &ToolReturn, media: Vec<Value>) {
    #[derive(Serialize)]
    struct Output<'a, T> {
        r#type: &'static str,
        call_id: &'a str,
        output: T,
    }
    let (r#type, call_id, text) = ("function_call_output", &result.call_id, flagged_text(result));
    if media.is_empty() {
        return body.item(&Output { r#type, call_id, output: text });
    }
    let parts = std::iter::once(text_part(&text)).chain(media);
    body.item(&Output { r#type, call_id, output: parts.collect::<Vec<_>>() });
}

fn text_part(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn media_part(file: File<'_>) -> Value {
    match file.content {
        _ if file.kind() == "image" => {
            json!({"type": "input_image", "image_url": file.url(), "detail": "auto"})
        }
        Content::Url(url) => json!({"type": "input_file", "file_url": url}),
        Content::Base64(_) => {
            json!({"type": "input_file", "filename": file.name_with_extension(), "file_data": file.url()})
        }
    }
}
