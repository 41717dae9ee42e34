//! Bare requests, for what an MCP client would hide.

use std::sync::LazyLock;

use mcp_testkit::{Value, json};
use reqwest::{Client, RequestBuilder, Response, redirect::Policy};

/// Unpooled, since each test has a runtime of its own.
pub static HTTP: LazyLock<Client> = LazyLock::new(|| {
    Client::builder().no_proxy().redirect(Policy::none()).pool_max_idle_per_host(0).build().unwrap()
});

pub fn message(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub fn initialize() -> Value {
    message("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}}))
}

pub fn post(url: &str, method: &str, params: Value) -> RequestBuilder {
    HTTP.post(url).json(&message(method, params))
}

pub fn post_modern(url: &str, method: &str, mut params: Value) -> RequestBuilder {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let name = params["name"].as_str().unwrap_or_default().to_owned();
    post(url, method, params)
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", method)
        .header("mcp-name", name)
}

pub async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

pub async fn body(request: RequestBuilder) -> Value {
    request.send().await.unwrap().json().await.unwrap()
}

pub fn header(response: &Response, name: &str) -> String {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
}

pub async fn open_session(url: &str) -> String {
    header(&HTTP.post(url).json(&initialize()).send().await.unwrap(), "mcp-session-id")
}

pub async fn next_event(stream: &mut Response) -> String {
    let mut event = Vec::new();
    while !event.ends_with(b"\n\n") {
        event.extend(stream.chunk().await.unwrap().expect("the stream goes on"));
    }
    String::from_utf8(event).unwrap()
}
