//! Requests to Gemini's Interactions API.

use mcp_core::Json;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Api, NativeEntry, OutputSchema, ProviderError,
    attachment::{self, Content, Part},
    wire::{Body, object, with_server_descriptions},
};
use crate::{Message, ModelRequest, NativeServer, Reply, ToolDefinition, tool::schema::for_gemini};

/// Gemini refuses a call without its signature, unless it has this documented placeholder:
/// `skip_thought_signature_validator`, in base64.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub(super) fn declare(tool: &ToolDefinition) -> Json {
    #[derive(Serialize)]
    struct Declaration<T> {
        r#type: &'static str,
        #[serde(flatten)]
        tool: T,
    }
    let tool = tool.with_parameters(for_gemini(tool.parameters()));
    Json::of(&Declaration { r#type: "function", tool })
}

pub(super) fn output_format(output: &OutputSchema) -> Json {
    let (mime_type, schema) = (Json::of("application/json"), for_gemini(output.shown()));
    Json::of(&object([("type", Json::of("text")), ("mime_type", mime_type), ("schema", schema)]))
}

/// The API refuses a `-` in a server's name.
fn server_name(server: &NativeServer) -> String {
    server.label.replace('-', "_")
}

/// Gives each native call the label of its server in place of the name that Gemini knows.
pub(super) fn restore_labels(reply: &mut Reply, servers: &[NativeServer]) {
    for call in &mut reply.native_calls {
        if let Some(server) = servers.iter().find(|server| server_name(server) == call.server) {
            call.server.clone_from(&server.label);
        }
    }
}

pub(super) fn native_entry(server: &NativeServer) -> NativeEntry {
    let mut entry =
        json!({"type": "mcp_server", "name": server_name(server), "url": server.url.expose()});
    for (name, value) in server.headers.iter() {
        entry["headers"][name] = value.expose().trim().into();
    }
    if let Some(token) = &server.authorization_token {
        entry["headers"]["Authorization"] = format!("Bearer {}", token.expose()).into();
    }
    if let Some(names) = &server.allowed_tools {
        entry["allowed_tools"] = json!([{"tools": names}]);
    }
    NativeEntry { tool: entry.into(), mcp_server: None, header: None }
}

pub(super) fn check_server_names(servers: &[NativeServer]) -> Result<(), ProviderError> {
    let mut labels = std::collections::HashMap::new();
    for server in servers {
        if let Some(first) = labels.insert(server_name(server), &server.label) {
            return Err(ProviderError::Unsupported(format!(
                "`google` cannot tell the servers `{first}` and `{}` apart; give one another id",
                server.label
            )));
        }
    }
    Ok(())
}

pub(super) fn write(body: &mut Body<'_>, request: &ModelRequest<'_>) {
    let (instructions, format) = body.instructions_and_format(request);
    let instructions = with_server_descriptions(instructions, request.native_servers, server_name);
    body.optional("system_instruction", Some(instructions.trim()).filter(|it| !it.is_empty()));
    body.list("input", |body| write_history(body, request.messages));
    let entries: Vec<_> = request.native_servers.iter().map(native_entry).collect();
    body.tools(request, &entries);
    body.optional("response_format", format);
    let settings = [
        request.settings.max_output_tokens.map(|limit| ("max_output_tokens", Json::of(&limit))),
        request.settings.temperature.map(|value| ("temperature", Json::of(&value))),
    ];
    body.object("generation_config", settings.into_iter().flatten());
    // Each request carries the whole conversation, so Google need not keep it.
    body.field("store", &false);
    body.optional("stream", request.on_text.map(|_| true));
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Step<'a> {
    UserInput { content: Vec<Value> },
    ModelOutput { content: Vec<Value> },
    FunctionCall { id: &'a str, name: &'a str, arguments: Json, signature: &'static str },
    FunctionResult { call_id: &'a str, name: &'a str, result: Vec<Value>, is_error: bool },
}

fn write_history(body: &mut Body<'_>, messages: &[Message]) {
    for message in messages {
        match message {
            Message::User(words) => body.item(&Step::UserInput { content: vec![text(words)] }),
            Message::Prompt(prompt) => {
                body.item(&Step::UserInput {
                    content: attachment::parts(prompt).map(content).collect(),
                });
            }
            Message::Assistant(reply) => write_reply(body, reply),
            Message::Tool(result) => {
                let images = body.media(result).filter(|file| file.kind() == "image");
                let images = images.map(|file| content(Part::File(file)));
                body.item(&Step::FunctionResult {
                    call_id: &result.call_id,
                    name: &result.name,
                    result: std::iter::once(text(&result.text)).chain(images).collect(),
                    is_error: result.is_error,
                });
            }
            Message::Approval(_) => {}
        }
    }
}

fn write_reply(body: &mut Body<'_>, reply: &Reply) {
    if let Some(steps) = reply.items_from(Api::Google.name()) {
        return steps.iter().for_each(|step| body.item(step));
    }
    if !reply.text.is_empty() {
        body.item(&Step::ModelOutput { content: vec![text(&reply.text)] });
    }
    for call in &reply.tool_calls {
        let (id, name, arguments) = (&call.id, &call.name, call.replayed_arguments());
        body.item(&Step::FunctionCall { id, name, arguments, signature: NO_SIGNATURE });
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn content(part: Part<'_>) -> Value {
    match part {
        Part::Text(words) => text(&words),
        Part::File(file) => {
            let (field, value) = match file.content {
                Content::Base64(data) => ("data", data),
                Content::Url(url) => ("uri", url),
            };
            json!({"type": file.kind(), "mime_type": file.mime_type, field: value})
        }
    }
}
