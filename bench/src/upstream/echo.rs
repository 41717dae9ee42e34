//! An MCP server whose tools all echo. It does little else, so that it is never what is timed.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::Result;
use axum::{
    body::Body,
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";
/// A message that starts with a user's name is echoed only under a token that does too.
const USER: &str = "user-";
const COMPLETE: &str = r#""resultType":"complete""#;
const QUESTION: &str = r#""resultType":"input_required","requestState":"asked","inputRequests":{"sure":{"method":"elicitation/create","params":{"message":"Go on?","requestedSchema":{"type":"object","properties":{}}}}}"#;
const NAMES_RESOURCE: &str = r#","_meta":{"ui":{"resourceUri":"echo:notes"}}"#;
const UNCACHED: &str = r#""ttlMs":0,"cacheScope":"private""#;

static LISTINGS: AtomicU64 = AtomicU64::new(0);

pub fn listings() -> u64 {
    LISTINGS.load(Relaxed)
}

/// The result that a call asks for.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    /// Its least size. With 0 it is the message alone.
    pub bytes: usize,
    pub is_structured: bool,
    /// Whether the call is as large as its result.
    pub is_padded: bool,
}

const LINE: &str = r#" A line of prose, with a \"quotation\" in it and a line break at its end.\n"#;

/// Text for the inside of a JSON string, of at least this size once it is read.
fn prose(bytes: usize) -> String {
    // Three of a line's bytes are escapes, which its reader does not count.
    LINE.repeat(bytes.div_ceil(LINE.len() - 3))
}

impl Shape {
    pub const BOTH_WAYS: Self = Self { is_padded: true, ..Self::text(256 << 10) };
    pub const LARGE: [(&str, Self); 4] = [
        ("256 KiB of text", Self::text(256 << 10)),
        ("5 MiB of text", Self::text(5 << 20)),
        ("256 KiB structured", Self::structured(256 << 10)),
        ("5 MiB structured", Self::structured(5 << 20)),
    ];

    pub const fn text(bytes: usize) -> Self {
        Self { bytes, is_structured: false, is_padded: false }
    }

    pub const fn structured(bytes: usize) -> Self {
        Self { is_structured: true, ..Self::text(bytes) }
    }

    pub fn arguments(self, message: &str) -> String {
        match self {
            Self { bytes: 0, .. } => format!(r#"{{"message":"{message}"}}"#),
            Self { bytes, is_padded: true, .. } => {
                format!(r#"{{"message":"{message}","bytes":{bytes},"padding":"{}"}}"#, prose(bytes))
            }
            Self { bytes, is_structured, .. } => {
                format!(r#"{{"message":"{message}","bytes":{bytes},"structured":{is_structured}}}"#)
            }
        }
    }
}

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow)]
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
    #[serde(rename = "inputResponses")]
    answers: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    message: &'a str,
    #[serde(default)]
    bytes: usize,
    #[serde(default)]
    structured: bool,
    /// Whether to put a question to the client first.
    #[serde(default)]
    ask: bool,
}

pub async fn over_http(
    Path((kind, tools)): Path<(String, usize)>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let Ok(request) = serde_json::from_str::<Request>(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let token =
        headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    let arguments = request.params.as_ref().and_then(|it| it.arguments.as_ref());
    let user =
        arguments.and_then(|it| it.message.split(' ').next()).filter(|it| it.starts_with(USER));
    if user.is_some() && user != token.and_then(|token| token.split('.').next()) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let has_sessions = kind == "sessions";
    if has_sessions && request.method != "initialize" && !headers.contains_key("mcp-session-id") {
        return StatusCode::BAD_REQUEST.into_response();
    }
    if let (Some(id), "subscriptions/listen") = (request.id, request.method) {
        return acknowledge(id);
    }
    match reply(&request, tools, &kind) {
        None => StatusCode::ACCEPTED.into_response(),
        Some(reply) if has_sessions => {
            let headers = [("content-type", "text/event-stream"), ("mcp-session-id", "session")];
            (headers, format!("event: message\ndata: {reply}\n\n")).into_response()
        }
        Some(reply) => ([("content-type", "application/json")], reply).into_response(),
    }
}

/// A stream that stays open, and on which no change ever comes.
fn acknowledge(id: &RawValue) -> Response {
    let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
    let params = json!({"_meta": meta, "notifications": {"toolsListChanged": true}});
    let method = "notifications/subscriptions/acknowledged";
    let event =
        format!("data: {}\n\n", json!({"jsonrpc": "2.0", "method": method, "params": params}));
    let events = stream::iter([Ok::<_, std::io::Error>(event)]).chain(stream::pending());
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

pub fn over_stdio(line: &str) -> Result<Option<String>> {
    Ok(reply(&serde_json::from_str(line)?, 20, "stdio"))
}

fn reply(request: &Request<'_>, tools: usize, kind: &str) -> Option<String> {
    let id = request.id?;
    let announces = kind == "announcing";
    let more = if kind == "prompts" { r#","prompts":{},"resources":{}"# } else { "" };
    let capabilities = format!(r#""capabilities":{{"tools":{{"listChanged":{announces}}}{more}}}"#);
    let identity = r#"{"name":"echo","version":"1"}"#;
    let answers = request.params.as_ref().and_then(|it| it.answers);
    let is_accepted = answers.is_some_and(|it| it.get().contains("accept"));
    let members = match (
        request.method,
        request.params.as_ref().and_then(|it| it.arguments.as_ref()),
    ) {
        ("tools/call", Some(Arguments { ask: true, .. })) if !is_accepted => QUESTION.into(),
        ("tools/call", Some(arguments)) if kind == "prompts" => echo(arguments) + NAMES_RESOURCE,
        ("tools/call", Some(arguments)) => echo(arguments),
        ("tools/list", _) => {
            LISTINGS.fetch_add(1, Relaxed);
            format!(r#"{COMPLETE},{UNCACHED},"tools":{}"#, definitions(tools))
        }
        ("prompts/list", _) => format!(r#"{COMPLETE},{UNCACHED},"prompts":[{{"name":"greet"}}]"#),
        ("resources/list", _) => {
            format!(r#"{COMPLETE},{UNCACHED},"resources":[{{"name":"notes","uri":"echo:notes"}}]"#)
        }
        ("server/discover", _) => format!(
            r#"{COMPLETE},{UNCACHED},"supportedVersions":["{MODERN}"],{capabilities},"_meta":{{"io.modelcontextprotocol/serverInfo":{identity}}}"#
        ),
        ("initialize", _) => {
            format!(r#""protocolVersion":"{LEGACY}",{capabilities},"serverInfo":{identity}"#)
        }
        ("ping", _) => String::new(),
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Some(format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#));
        }
    };
    Some(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{members}}}}}"#))
}

fn echo(&Arguments { message, bytes, structured, .. }: &Arguments<'_>) -> String {
    const ROW: &str = r#"{"id":1234567,"name":"a row of a table","score":0.25,"tags":["a","b"]},"#;
    if structured {
        let rows = ROW.repeat(bytes.div_ceil(ROW.len()));
        return format!(
            r#"{COMPLETE},"content":[{{"type":"text","text":"{message}"}}],"structuredContent":{{"message":"{message}","rows":[{rows}{{}}]}}"#
        );
    }
    let lines = prose(bytes);
    format!(r#"{COMPLETE},"content":[{{"type":"text","text":"{message}{lines}"}}]"#)
}

fn definitions(count: usize) -> Arc<str> {
    static LISTS: Mutex<BTreeMap<usize, Arc<str>>> = Mutex::new(BTreeMap::new());
    let define = |index| {
        json!({
            "name": format!("echo{index}"),
            "description": "Returns the message that it is given, padded to a size if one is asked for.",
            "inputSchema": {
                "type": "object",
                "properties": {
                    "message": {"type": "string", "description": "What to return."},
                    "bytes": {"type": "integer", "description": "The least size of the result."},
                    "structured": {"type": "boolean", "description": "Whether to pad with rows."},
                },
                "required": ["message"],
            },
        })
    };
    let mut lists = LISTS.lock().expect("nothing panics while it holds the lock");
    let list = || (0..count).map(define).collect::<Value>().to_string().into();
    lists.entry(count).or_insert_with(list).clone()
}
