//! Requests to Anthropic's Messages API.

use std::{borrow::Cow, collections::HashSet};

use mcp_core::{Json, JsonObject};
use reqwest::header::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Api, NativeEntry, OutputSchema, Workaround,
    attachment::{self, Content, File, Part},
    hosted_search,
    wire::{Body, Turn, object, with_server_descriptions},
    workaround::Workarounds,
};
use crate::{
    Message, ModelRequest, NativeServer, Reply, ToolDefinition,
    message::{replies, split_at_last_prompt},
    tool::schema::{StrictProvider, enforceable},
};

const BETA_HEADER: &str = "anthropic-beta";
const MCP_BETA: &str = "mcp-client-2025-11-20";
const THINKING_BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
/// The API has no default of its own, and thinking counts. Every current model allows this many.
const MAX_TOKENS: u32 = 64_000;
/// For older models and other servers that refuse the default.
const FEWER_TOKENS: u32 = 8192;
/// A longer reply may take over ten minutes, and Anthropic asks that it be streamed.
const MAX_UNSTREAMED_TOKENS: u32 = 21_333;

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

pub(super) fn output_format(output: &OutputSchema) -> Option<Json> {
    let schema = enforceable(output.shown(), StrictProvider::Anthropic)?;
    Some(Json::of(&object([("type", Json::of("json_schema")), ("schema", schema)])))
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
        header: Some((BETA_HEADER, MCP_BETA)),
    }
}

pub(super) fn add_headers(
    headers: &mut HeaderMap,
    request: &ModelRequest<'_>,
    extra: &JsonObject,
    workarounds: &Workarounds,
) {
    // The current version refuses the sampling settings, which the one before it takes.
    let samples = request.settings.temperature.is_some()
        || ["temperature", "top_p", "top_k"].iter().any(|name| extra.contains_key(*name));
    let version = if samples { "2023-06-01" } else { "2026-10-21" };
    headers.entry("anthropic-version").or_insert(HeaderValue::from_static(version));
    // The blocks of native calls need the beta in a history too.
    if !request.native_servers.is_empty()
        || replies(request.messages).any(|reply| !reply.native_calls.is_empty())
    {
        headers.append(BETA_HEADER, HeaderValue::from_static(MCP_BETA));
    }
    if workarounds.has(&Workaround::DropStaleThinking) {
        headers.append(BETA_HEADER, HeaderValue::from_static(THINKING_BINDING_BETA));
    }
    // Some proxies keep only one line of a repeated header.
    let betas: Vec<_> = headers.get_all(BETA_HEADER).iter().map(HeaderValue::as_bytes).collect();
    if betas.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&betas.join(&b','))
    {
        headers.insert(BETA_HEADER, joined);
    }
}

pub(super) fn is_streamed(request: &ModelRequest<'_>) -> bool {
    request.on_text.is_some()
        || request.settings.max_output_tokens.unwrap_or(MAX_TOKENS) > MAX_UNSTREAMED_TOKENS
}

pub(super) fn write(body: &mut Body<'_>, request: &ModelRequest<'_>) {
    let workarounds = body.workarounds;
    let limit =
        if workarounds.has(&Workaround::ShorterReplies) { FEWER_TOKENS } else { MAX_TOKENS };
    body.field("max_tokens", &request.settings.max_output_tokens.unwrap_or(limit));
    let (system, format) = body.instructions_and_format(request);
    let system = with_server_descriptions(system, request.native_servers, |it| it.label.clone());
    body.optional("system", Some(system.trim()).filter(|text| !text.is_empty()));
    body.list("messages", |body| write_history(body, request));
    let entries: Vec<_> = request.native_servers.iter().map(native_entry).collect();
    body.tools(request, &entries);
    if !entries.is_empty() {
        body.list("mcp_servers", |body| entries.iter().for_each(|e| body.item(&e.mcp_server)));
    }
    body.object("output_config", format.map(|format| ("format", format.clone())));
    if !workarounds.has(&Workaround::WithoutCaching) {
        body.field("cache_control", &json!({"type": "ephemeral"}));
    }
    if workarounds.has(&Workaround::DropStaleThinking) {
        let binding = json!({"prefix_mismatch_behavior": "drop_block"});
        body.object(
            "thinking",
            [("type", Json::of("adaptive")), ("block_binding", binding.into())],
        );
    }
    body.optional("temperature", request.settings.temperature);
    body.optional("stream", is_streamed(request).then_some(true));
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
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
    Original(Cow<'a, Json>),
    #[serde(untagged)]
    Media(Value),
}

/// Neighbours of one role become one message: a turn's results, or the pieces of a paused turn.
fn write_history(body: &mut Body<'_>, request: &ModelRequest<'_>) {
    let (messages, workarounds) = (request.messages, body.workarounds);
    let mut abandoned = abandoned_calls(messages);
    if request.deferred_tools.is_some() {
        abandoned.extend(hosted_search::abandoned_searches(messages));
    }
    // The tools of native servers are not known here.
    let is_gone = |name: &str| {
        request.native_servers.is_empty()
            && !workarounds.offered(request.all_tools()).any(|tool| tool.name() == name)
    };
    let mut turn = Turn { role: "user", content: Vec::new() };
    for message in messages {
        let (role, blocks) = match message {
            Message::User(text) => ("user", vec![Block::Text { text: text.into() }]),
            Message::Prompt(prompt) => {
                let blocks = attachment::parts(prompt).map(|part| match part {
                    Part::Text(text) => Block::Text { text },
                    Part::File(file) => media_block(file),
                });
                ("user", blocks.collect())
            }
            Message::Assistant(reply) => ("assistant", reply_blocks(reply, &abandoned, is_gone)),
            Message::Tool(result) => {
                let text = Some(&*result.text).filter(|text| !text.trim().is_empty());
                let text = text.map(|text| Block::Text { text: text.into() });
                // The API refuses an error result that holds anything but text.
                let media = body.media(result).filter(|_| !result.is_error);
                let block = Block::ToolResult {
                    tool_use_id: plain_id(&result.call_id),
                    content: text.into_iter().chain(media.map(media_block)).collect(),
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

fn reply_blocks<'a>(
    reply: &'a Reply,
    abandoned: &HashSet<&str>,
    is_gone: impl Fn(&str) -> bool,
) -> Vec<Block<'a>> {
    #[derive(Deserialize)]
    struct Identified {
        id: String,
    }
    if let Some(items) = reply.items_from(Api::Anthropic.name()) {
        let is_kept = |item: &&Json| {
            abandoned.is_empty()
                || !item.parse().is_ok_and(|Identified { id }| abandoned.contains(&*id))
        };
        let has_stale_references = reply.found_tools.iter().any(|name| is_gone(name));
        let block = |item: &'a Json| {
            let mended = has_stale_references
                .then(|| hosted_search::without_stale_references(item, &is_gone));
            Block::Original(mended.flatten().map_or(Cow::Borrowed(item), Cow::Owned))
        };
        return items.iter().filter(is_kept).map(block).collect();
    }
    let text =
        (!reply.text.trim().is_empty()).then_some(Block::Text { text: (&reply.text).into() });
    let calls = reply.tool_calls.iter().map(|call| Block::ToolUse {
        id: plain_id(&call.id),
        name: &call.name,
        input: call.replayed_arguments(),
    });
    text.into_iter().chain(calls).collect()
}

/// Native calls that never got a result. The API refuses them once the user has spoken again.
fn abandoned_calls(messages: &[Message]) -> HashSet<&str> {
    let earlier = replies(split_at_last_prompt(messages).0);
    let mut calls: HashSet<_> =
        earlier.flat_map(|reply| &reply.native_calls).map(|call| &*call.id).collect();
    for result in replies(messages).flat_map(|reply| &reply.native_results) {
        calls.remove(&*result.call_id);
    }
    calls
}

/// Another provider's call ids can hold characters that this API refuses.
fn plain_id(id: &str) -> Cow<'_, str> {
    let is_refused = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-');
    if id.contains(is_refused) { id.replace(is_refused, "_").into() } else { id.into() }
}

fn media_block(file: File<'_>) -> Block<'_> {
    let source = match file.content {
        Content::Base64(data) => {
            json!({"type": "base64", "media_type": file.mime_type, "data": data})
        }
        Content::Url(url) => json!({"type": "url", "url": url}),
    };
    let mut block = json!({"type": file.kind()});
    block["source"] = source;
    if let Some(name) = file.name.filter(|_| file.kind() == "document") {
        block["title"] = name.into();
    }
    Block::Media(block)
}
