//! As little of an MCP client as it takes to load a gateway.

use std::{borrow::Cow, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, RequestBuilder, Response, header::HeaderValue};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use crate::{
    load,
    upstream::{LEGACY, MODERN, Shape},
};

const IDENTITY: &str = r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}"#;
const ACCEPT: &str = r#"{"action":"accept","content":{}}"#;

pub struct McpClient {
    url: reqwest::Url,
    key: String,
    connections: usize,
    capabilities: Value,
    /// For a client of the older protocol, each connection's session id, if it was given one.
    sessions: Option<Vec<Option<HeaderValue>>>,
}

#[derive(Deserialize)]
struct Reply<T> {
    id: u64,
    result: T,
}

#[derive(Deserialize)]
struct Called<'a> {
    #[serde(borrow)]
    content: [Text<'a>; 1],
    #[serde(rename = "structuredContent")]
    structured: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Text<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

impl McpClient {
    pub fn new(url: &str, key: &str, connections: usize) -> Result<Self> {
        let (url, key) = (url.parse()?, key.into());
        Ok(Self { url, key, connections, capabilities: json!({}), sessions: None })
    }

    /// Makes it a client that can fill in a form.
    pub fn answering(self) -> Self {
        Self { capabilities: json!({"elicitation": {}}), ..self }
    }

    /// Makes it a client of the older protocol, with a session for each connection.
    pub fn initialized(mut self) -> Result<Self> {
        let client = load::client()?;
        let identity = json!({"name": "bench", "version": "1"});
        let params = json!({
            "protocolVersion": LEGACY, "capabilities": self.capabilities, "clientInfo": identity,
        });
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let done = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        let open = async || {
            let response = load::send(self.post(&client).json(&hello)).await?;
            let session = response.headers().get("mcp-session-id").cloned();
            response.bytes().await?;
            load::send(in_session(self.post(&client), &session).json(&done)).await?;
            Ok(session)
        };
        let sessions: Result<_> = (0..self.connections).map(|_| load::block_on(open())).collect();
        self.sessions = Some(sessions?);
        Ok(self)
    }

    /// Calls an echo tool, with another 100-byte message each time.
    pub fn call(&self, tool: &str, shape: Shape, length: Duration) -> Result<Vec<Duration>> {
        load::run(self.connections, length, async |client, connection, id| {
            let message = format!("call {id:095}");
            let params = format!(r#""name":"{tool}","arguments":{}"#, shape.arguments(&message));
            let request = self.request(client, connection, id, "tools/call", &params);
            let request =
                if self.sessions.is_none() { request.header("mcp-name", tool) } else { request };
            let body = load::send(request).await?.bytes().await?;
            let Called { content: [Text { text }], structured } = result(&body, id)?;
            let size = text.len() + structured.map_or(0, |it| it.get().len());
            ensure!(text.starts_with(&message) && size >= shape.bytes, "wrong echo: {text:.300}");
            Ok(())
        })
    }

    /// Calls an echo tool that first asks a question, and accepts that.
    pub fn call_and_answer(&self, tool: &str, length: Duration) -> Result<Vec<Duration>> {
        let params = format!(r#""name":"{tool}","arguments":{{"message":"hello","ask":true}}"#);
        load::run(self.connections, length, async |client, connection, id| {
            let call = |params: &str| {
                let request = self.request(client, connection, id, "tools/call", params);
                load::send(request.header("mcp-name", tool))
            };
            let mut response = call(&params).await?;
            let response = match &self.sessions {
                None => {
                    let asked: Value = result(&response.bytes().await?, id)?;
                    let questions = asked["inputRequests"].as_object();
                    let key = questions.and_then(|it| it.keys().next()).context("no question")?;
                    let (answers, state) =
                        (format!("{{{key:?}:{ACCEPT}}}"), &asked["requestState"]);
                    call(&format!(r#"{params},"inputResponses":{answers},"requestState":{state}"#))
                        .await?
                }
                Some(sessions) => {
                    let asked = &next_event(&mut response).await?["id"];
                    let answer = format!(r#"{{"jsonrpc":"2.0","id":{asked},"result":{ACCEPT}}}"#);
                    load::send(in_session(self.post(client), &sessions[connection]).body(answer))
                        .await?;
                    response
                }
            };
            let body = response.bytes().await?;
            let Called { content: [Text { text }], .. } = result(&body, id)?;
            ensure!(text == "hello", "wrong echo: {text:.300}");
            Ok(())
        })
    }

    /// Asks `search_tools`, whose best match must start with `expected`.
    pub fn search(&self, query: &str, expected: &str, length: Duration) -> Result<Vec<Duration>> {
        let params = format!(r#""name":"search_tools","arguments":{{"query":"{query}"}}"#);
        load::run(self.connections, length, async |client, connection, id| {
            let request = self.request(client, connection, id, "tools/call", &params);
            let body =
                load::send(request.header("mcp-name", "search_tools")).await?.bytes().await?;
            let found: Value = result(&body, id)?;
            let best = &found["structuredContent"]["tools"][0]["name"];
            ensure!(best.as_str().is_some_and(|it| it.starts_with(expected)), "found {best}");
            Ok(())
        })
    }

    /// Lists every page of `tools`, `prompts` or `resources`.
    pub fn list(&self, kind: &str, expected: usize, length: Duration) -> Result<Vec<Duration>> {
        #[derive(Deserialize)]
        struct Page<'a> {
            #[serde(alias = "prompts", alias = "resources")]
            tools: Vec<IgnoredAny>,
            #[serde(borrow, rename = "nextCursor")]
            next: Option<&'a RawValue>,
        }
        let method = format!("{kind}/list");
        load::run(self.connections, length, async |client, connection, id| {
            let (mut count, mut params) = (0, Some(String::new()));
            while let Some(members) = params {
                let request = self.request(client, connection, id, &method, &members);
                let body = load::send(request).await?.bytes().await?;
                let page: Page = result(&body, id)?;
                count += page.tools.len();
                params = page.next.map(|cursor| format!(r#""cursor":{cursor}"#));
            }
            ensure!(count == expected, "{count} {kind} were listed, not {expected}");
            Ok(())
        })
    }

    fn request(
        &self,
        client: &Client,
        connection: usize,
        id: u64,
        method: &str,
        members: &str,
    ) -> RequestBuilder {
        let post = self.post(client);
        let (request, meta) = match &self.sessions {
            Some(sessions) => (in_session(post, &sessions[connection]), String::new()),
            None => (
                post.header("mcp-protocol-version", MODERN).header("mcp-method", method),
                format!(
                    r#""_meta":{{{IDENTITY},"io.modelcontextprotocol/clientCapabilities":{}}}"#,
                    self.capabilities
                ),
            ),
        };
        let comma = if members.is_empty() || meta.is_empty() { "" } else { "," };
        request.body(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{members}{comma}{meta}}}}}"#
        ))
    }

    fn post(&self, client: &Client) -> RequestBuilder {
        let request = client.post(self.url.clone()).bearer_auth(&self.key);
        let request = request.header("accept", "application/json, text/event-stream");
        request.header("content-type", "application/json")
    }
}

fn in_session(request: RequestBuilder, session: &Option<HeaderValue>) -> RequestBuilder {
    let request = request.header("mcp-protocol-version", LEGACY);
    session.iter().fold(request, |request, id| request.header("mcp-session-id", id))
}

/// The next message on a stream. The server sends nothing more until it is answered.
async fn next_event(response: &mut Response) -> Result<Value> {
    let mut text = String::new();
    loop {
        text += str::from_utf8(&response.chunk().await?.context("the stream ended")?)?;
        let mut data = text.lines().filter_map(|line| line.strip_prefix("data:"));
        if let Some(message) = data.find_map(|it| serde_json::from_str(it).ok()) {
            return Ok(message);
        }
    }
}

/// The result in a JSON reply, or in the last event of a stream.
fn result<'a, T: Deserialize<'a>>(body: &'a [u8], id: u64) -> Result<T> {
    let body = str::from_utf8(body)?;
    let last_event = || body.lines().rev().find_map(|line| line.strip_prefix("data:"));
    let text = if body.starts_with('{') { body } else { last_event().unwrap_or(body) };
    let reply: Reply<T> = serde_json::from_str(text).with_context(|| format!("{body:.500}"))?;
    ensure!(reply.id == id, "the reply to request {id} has the id {}", reply.id);
    Ok(reply.result)
}
