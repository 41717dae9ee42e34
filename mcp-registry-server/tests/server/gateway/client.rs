use std::time::Duration;

use http::Method;
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use super::text;
use crate::support::{Api, Reply};

pub const MODERN: &str = "2026-07-28";
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Mcp {
    pub api: Api,
    pub path: String,
    pub is_modern: bool,
    pub headers: Vec<(String, String)>,
    pub capabilities: Value,
}

impl Api {
    pub fn modern(&self, path: &str) -> Mcp {
        Mcp {
            api: self.clone(),
            path: path.into(),
            is_modern: true,
            headers: Vec::new(),
            capabilities: json!({}),
        }
    }

    /// A client that has initialized a session.
    pub async fn legacy(&self, path: &str) -> Mcp {
        self.modern(path).initialized().await
    }

    pub async fn of_both_eras(&self, path: &str) -> [Mcp; 2] {
        self.declaring(path, json!({})).await
    }

    /// A modern and an older client with these capabilities.
    pub async fn declaring(&self, path: &str, capabilities: Value) -> [Mcp; 2] {
        let modern = Mcp { capabilities, ..self.modern(path) };
        [modern.clone(), modern.initialized().await]
    }
}

impl Mcp {
    async fn initialized(self) -> Self {
        let client = Mcp { is_modern: false, ..self };
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": client.capabilities});
        let reply = client.send("initialize", params).await;
        assert_eq!(reply.result()["protocolVersion"], "2025-11-25");
        client.with("mcp-session-id", reply.headers["mcp-session-id"].to_str().unwrap())
    }

    pub fn with(&self, header: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((header.into(), value.into()));
        client
    }

    /// The same client and session, through another replica or under another key.
    pub fn through(&self, api: &Api) -> Self {
        Self { api: api.clone(), ..self.clone() }
    }

    /// With the key and `self.headers` alone.
    pub fn http(&self, method: Method) -> RequestBuilder {
        let request = self.api.request(method, &self.path);
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub fn request(&self, method: &str, mut params: Value) -> RequestBuilder {
        let mut request = self.http(Method::POST);
        if self.is_modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
            if capabilities.is_null() {
                *capabilities = self.capabilities.clone();
            }
            request = request.header("mcp-protocol-version", MODERN).header("mcp-method", method);
            if let Some(name) =
                ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str())
            {
                request = request.header("mcp-name", name);
            }
        }
        request.json(&json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}))
    }

    pub async fn send(&self, method: &str, params: Value) -> Reply {
        Reply::to(self.request(method, params)).await
    }

    pub async fn call(&self, tool: &str) -> Reply {
        self.send("tools/call", json!({"name": tool, "arguments": {}})).await
    }

    /// A call that goes on while the test does.
    pub fn start_call(&self, tool: &'static str) -> tokio::task::JoinHandle<Reply> {
        let client = self.clone();
        tokio::spawn(async move { client.call(tool).await })
    }

    pub async fn tools(&self) -> Vec<String> {
        let tools = self.send("tools/list", json!({})).await.result()["tools"].take();
        tools.as_array().unwrap().iter().map(|tool| text(&tool["name"]).to_owned()).collect()
    }

    /// The stream of change notices, for all lists and these resources.
    pub async fn listen(&self, uris: &[&str]) -> Events {
        if !self.is_modern {
            let events = Events::of(self.http(Method::GET)).await;
            for uri in uris {
                self.send("resources/subscribe", json!({"uri": uri})).await.result();
            }
            return events;
        }
        let all = json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": uris});
        let mut events =
            Events::of(self.request("subscriptions/listen", json!({"notifications": all}))).await;
        assert_eq!(
            events.next().await.unwrap()["method"],
            "notifications/subscriptions/acknowledged"
        );
        events
    }
}

impl Reply {
    /// The messages of a JSON body or an event stream.
    pub fn messages(&self) -> Vec<Value> {
        if self.headers["content-type"] != "text/event-stream" {
            return vec![self.json()];
        }
        let data = self.text.lines().filter_map(|line| line.strip_prefix("data: "));
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        let mut reply = self.messages().pop().unwrap();
        assert!(
            self.status == 200 && reply["id"] == 7 && reply["result"].is_object(),
            "{}",
            self.text
        );
        reply["result"].take()
    }

    /// The text of a tool's result.
    #[track_caller]
    pub fn said(&self) -> String {
        text(&self.result()["content"][0]["text"]).to_owned()
    }

    /// Checks that this is a JSON-RPC error of this code, which says `words`.
    #[track_caller]
    pub fn refuses(&self, code: i64, words: &str) {
        let error = &self.messages().pop().unwrap()["error"];
        assert!(error["code"] == code && text(&error["message"]).contains(words), "{}", self.text);
    }
}

pub struct Events {
    response: Response,
    unread: String,
}

impl Events {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(
            response.headers()["content-type"],
            "text/event-stream",
            "{:?}",
            response.status()
        );
        Self { response, unread: String::new() }
    }

    /// `None` at the stream's end.
    pub async fn next(&mut self) -> Option<Value> {
        let reading = async {
            loop {
                while let Some(end) = self.unread.find("\n\n") {
                    let event: String = self.unread.drain(..end + 2).collect();
                    if let Some(data) = event.strip_prefix("data: ") {
                        return Some(serde_json::from_str(data).unwrap());
                    }
                }
                self.unread += str::from_utf8(&self.response.chunk().await.ok()??).unwrap();
            }
        };
        tokio::time::timeout(TIMEOUT, reading).await.expect("no event came")
    }

    /// The parameters of the next notification of this kind, such as `tools/list_changed`.
    pub async fn until(&mut self, kind: &str) -> Value {
        loop {
            let mut notice = self.next().await.expect("the stream ended");
            if notice["method"] == format!("notifications/{kind}") {
                return notice["params"].take();
            }
        }
    }
}
