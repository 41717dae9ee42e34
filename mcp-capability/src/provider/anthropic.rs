//! Requests to Anthropic's Messages API.

use std::{borrow::Cow, collections::HashSet, fmt::Write};

use mcp_core::{Json, JsonObject};
use reqwest::header::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Api, NativeEntry,
    wire::{Body, Turn},
};
use crate::{Media, Message, ModelRequest, NativeServer, Reply, ToolDefinition};

const MCP_BETA: (&str, &str) = ("anthropic-beta", "mcp-client-2025-11-20");
/// The API has no default of its own.
const MAX_TOKENS: u32 = 8192;

pub(super) fn declare(tool: &ToolDefinition) -> Json {
    #[derive(Serialize)]
    struct Declaration<'a> {
        name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<&'a str>,
        input_schema: &'a Json,
    }
    let (name, description) = (tool.name(), tool.description());
    Json::of(&Declaration { name, description, input_schema: tool.parameters() })
}

pub(super) fn native_entry(server: &NativeServer) -> NativeEntry {
    let mut mcp_server = json!({"type": "url", "name": server.label, "url": server.url.expose()});
    if let Some(token) = &server.authorization_token {
        mcp_server["authorization_token"] = token.expose().into();
    }
    let mut toolset = json!({"type": "mcp_toolset", "mcp_server_name": server.label});
    if let Some(names) = &server.allowed_tools {
        toolset["default_config"] = json!({"enabled": false});
        toolset["configs"] = names.iter().map(|name| (name, json!({"enabled": true}))).collect();
    }
    NativeEntry {
        tool: toolset.into(),
        mcp_server: Some(mcp_server.into()),
        header: Some(MCP_BETA),
    }
}

pub(super) fn add_headers(headers: &mut HeaderMap, request: &ModelRequest<'_>, extra: &JsonObject) {
    // The current version refuses the sampling settings, which the one before it takes.
    let samples = request.settings.temperature.is_some()
        || ["temperature", "top_p", "top_k"].iter().any(|name| extra.contains_key(*name));
    let version = if samples { "2023-06-01" } else { "2026-10-21" };
    headers.entry("anthropic-version").or_insert(HeaderValue::from_static(version));
    // The blocks of native calls need the beta in a history too.
    if !request.native_servers.is_empty()
        || replies(request.messages).any(|reply| !reply.native_calls.is_empty())
    {
        headers.append(MCP_BETA.0, HeaderValue::from_static(MCP_BETA.1));
    }
}

pub(super) fn write(body: &mut Body<'_>, request: &ModelRequest<'_>) {
    body.field("max_tokens", &request.settings.max_output_tokens.unwrap_or(MAX_TOKENS));
    body.optional("system", Some(system_prompt(request).trim()).filter(|text| !text.is_empty()));
    body.list("messages", |body| write_history(body, request.messages));
    let entries: Vec<_> = request.native_servers.iter().map(native_entry).collect();
    if !request.tools.is_empty() || !entries.is_empty() {
        body.list("tools", |body| {
            request.tools.iter().for_each(|tool| body.item(Api::Anthropic.declare(tool)));
            entries.iter().for_each(|entry| body.item(&entry.tool));
        });
    }
    if !entries.is_empty() {
        body.list("mcp_servers", |body| entries.iter().for_each(|e| body.item(&e.mcp_server)));
    }
    body.optional("temperature", request.settings.temperature);
    body.optional("stream", request.on_text.map(|_| true));
}

/// A server's entry has no field for its description, so that goes here.
fn system_prompt<'a>(request: &ModelRequest<'a>) -> Cow<'a, str> {
    let mut prompt = Cow::from(request.instructions);
    for server in request.native_servers {
        if let Some(description) = &server.description {
            _ = write!(prompt.to_mut(), "\n\nMCP server `{}`: {description}", server.label);
        }
    }
    prompt
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: Json,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Block<'a>>,
        is_error: bool,
    },
    #[serde(untagged)]
    Original(&'a Json),
    #[serde(untagged)]
    Media(Value),
}

/// Neighbours of one role become one message: a turn's results, or the pieces of a paused turn.
fn write_history(body: &mut Body<'_>, messages: &[Message]) {
    let abandoned = abandoned_calls(messages);
    let mut turn = Turn { role: "user", content: Vec::new() };
    for message in messages {
        let (role, blocks) = match message {
            Message::User(text) => ("user", vec![Block::Text { text }]),
            Message::Assistant(reply) => ("assistant", reply_blocks(reply, &abandoned)),
            Message::Tool(result) => {
                let text = Some(&*result.text).filter(|text| !text.trim().is_empty());
                let text = text.map(|text| Block::Text { text });
                // The API refuses an error result that holds anything but text.
                let media = if result.is_error { &[] } else { body.media(result) };
                let block = Block::ToolResult {
                    tool_use_id: plain_id(&result.call_id),
                    content: text.into_iter().chain(media.iter().map(media_block)).collect(),
                    is_error: result.is_error,
                };
                ("user", vec![block])
            }
            Message::Approval(_) => continue,
        };
        if role != turn.role && !blocks.is_empty() {
            if !turn.content.is_empty() {
                body.item(&turn);
            }
            turn = Turn { role, content: Vec::new() };
        }
        turn.content.extend(blocks);
    }
    if !turn.content.is_empty() {
        body.item(&turn);
    }
}

fn reply_blocks<'a>(reply: &'a Reply, abandoned: &HashSet<&str>) -> Vec<Block<'a>> {
    #[derive(Deserialize)]
    struct Identified {
        id: String,
    }
    if let Some(items) = reply.items_from(Api::Anthropic.name()) {
        let is_kept = |item: &&Json| {
            abandoned.is_empty()
                || !item.parse().is_ok_and(|Identified { id }| abandoned.contains(&*id))
        };
        return items.iter().filter(is_kept).map(Block::Original).collect();
    }
    let text = (!reply.text.trim().is_empty()).then_some(Block::Text { text: &reply.text });
    let calls = reply.tool_calls.iter().map(|call| Block::ToolUse {
        id: plain_id(&call.id),
        name: &call.name,
        input: call.replayed_arguments(),
    });
    text.into_iter().chain(calls).collect()
}

/// Native calls that never got a result. The API refuses them once the user has spoken again.
fn abandoned_calls(messages: &[Message]) -> HashSet<&str> {
    let last_prompt = messages.iter().rposition(|message| matches!(message, Message::User(_)));
    let earlier = replies(&messages[..last_prompt.unwrap_or(0)]);
    let mut calls: HashSet<_> =
        earlier.flat_map(|reply| &reply.native_calls).map(|call| &*call.id).collect();
    for result in replies(messages).flat_map(|reply| &reply.native_results) {
        calls.remove(&*result.call_id);
    }
    calls
}

fn replies(messages: &[Message]) -> impl Iterator<Item = &Reply> {
    messages.iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    })
}

/// Another provider's call ids can hold characters that this API refuses.
fn plain_id(id: &str) -> Cow<'_, str> {
    let is_refused = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-');
    if id.contains(is_refused) { id.replace(is_refused, "_").into() } else { id.into() }
}

fn media_block(media: &Media) -> Block<'_> {
    let source = json!({"type": "base64", "media_type": media.mime_type, "data": media.data});
    let kind = if media.is_image() { "image" } else { "document" };
    Block::Media(json!({"type": kind, "source": source}))
}
