//! What a server received, and waiting for it.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, value::RawValue};

use super::{Child, FakeServer};
use crate::{HttpRequest, listener::Listener, runtime::wait};

#[derive(Default)]
pub(super) struct Journal {
    pub messages: Vec<Received>,
    pub http: Vec<Arc<HttpRequest>>,
    pub cancelled: Vec<Received>,
    pub children: Vec<Child>,
    pub sessions_opened: usize,
    pub sessions_closed: usize,
}

/// A JSON-RPC message that a server received.
#[derive(Clone, Debug)]
pub struct Received {
    text: Arc<str>,
    json: Arc<Value>,
    http: Option<Arc<HttpRequest>>,
    pub(super) session: Option<String>,
}

impl Received {
    pub(super) fn parse(text: &str, http: Option<Arc<HttpRequest>>) -> Option<Self> {
        let json = serde_json::from_str(text).ok().filter(Value::is_object)?;
        Some(Self { text: text.trim().into(), json: Arc::new(json), http, session: None })
    }

    /// The message exactly as sent.
    pub fn raw(&self) -> &str {
        &self.text
    }

    /// The whole message.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// The method, which is empty for an answer to one of the server's questions.
    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or_default()
    }

    /// The parameters, or null.
    pub fn params(&self) -> &Value {
        &self.json["params"]
    }

    /// The tool or prompt that it names, or nothing.
    pub fn name(&self) -> &str {
        self.params()["name"].as_str().unwrap_or_default()
    }

    /// The arguments of the tool or prompt, or null.
    pub fn arguments(&self) -> &Value {
        &self.params()["arguments"]
    }

    /// The arguments exactly as sent, or `{}` if there were none.
    pub fn raw_arguments(&self) -> &str {
        fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
            let members: HashMap<String, &RawValue> = serde_json::from_str(object).ok()?;
            members.get(key).map(|value| value.get())
        }
        member(&self.text, "params").and_then(|params| member(params, "arguments")).unwrap_or("{}")
    }

    /// The HTTP request that carried it, if one did.
    pub fn http(&self) -> Option<&HttpRequest> {
        self.http.as_deref()
    }

    /// A header of that request.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.http()?.header(name)
    }

    /// The bearer token of that request.
    pub fn token(&self) -> Option<&str> {
        self.http()?.token()
    }

    /// The session or connection that it came on. A stateless HTTP request has none.
    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// Whether it carries its protocol version, as requests do from 2026-07-28.
    pub fn is_modern(&self) -> bool {
        !self.meta("protocolVersion").is_null()
    }

    pub(super) fn id(&self) -> &Value {
        &self.json["id"]
    }

    pub(super) fn is_request(&self) -> bool {
        !self.method().is_empty() && !self.id().is_null()
    }

    pub(super) fn meta(&self, key: &str) -> &Value {
        &self.params()["_meta"][format!("io.modelcontextprotocol/{key}")]
    }
}

/// Asking a server what happened. Each wait panics after a minute.
impl FakeServer {
    /// Every message that got past the HTTP layer, in order.
    pub fn received(&self) -> Vec<Received> {
        self.state().read(|journal| journal.messages.clone())
    }

    /// The method of each of those messages.
    pub fn methods(&self) -> Vec<String> {
        self.received().iter().map(|message| message.method().to_owned()).collect()
    }

    /// The messages of one method.
    pub fn requests(&self, method: &str) -> Vec<Received> {
        self.received().into_iter().filter(|message| message.method() == method).collect()
    }

    /// The `tools/call` requests.
    pub fn calls(&self) -> Vec<Received> {
        self.requests("tools/call")
    }

    /// Every HTTP request, including those that were refused.
    pub fn http_requests(&self) -> Vec<HttpRequest> {
        self.state().read(|journal| journal.http.iter().map(|it| HttpRequest::clone(it)).collect())
    }

    /// The requests that a client cancelled while they ran: by notification or, over modern
    /// HTTP, by hanging up.
    pub fn cancellations(&self) -> Vec<Received> {
        self.state().read(|journal| journal.cancelled.clone())
    }

    /// How many sessions began: pipes, children, legacy SSE streams and legacy HTTP sessions.
    pub fn sessions_opened(&self) -> usize {
        self.state().read(|journal| journal.sessions_opened)
    }

    /// How many of them have ended.
    pub fn sessions_closed(&self) -> usize {
        self.state().read(|journal| journal.sessions_closed)
    }

    /// How many TCP connections the HTTP listener accepted.
    pub fn connections(&self) -> usize {
        self.0.http.get().map_or(0, Listener::connections)
    }

    /// How many clients have a stream open for change notices.
    pub fn listeners(&self) -> usize {
        self.state().listeners()
    }

    /// The processes that were launched with [`Self::stdio`].
    pub fn children(&self) -> Vec<Child> {
        self.state().read(|journal| journal.children.clone())
    }

    /// Waits for the first message of this method, which may have come already.
    pub async fn wait_for(&self, method: &str) -> Received {
        wait(&self.state().changed, method, || self.requests(method).into_iter().next()).await
    }

    /// Waits until something holds of what the server has recorded, such as
    /// `|server| server.sessions_closed() == 2`.
    pub async fn wait_until(&self, holds: impl Fn(&Self) -> bool) {
        let what = "a condition on the fake server";
        wait(&self.state().changed, what, || holds(self).then_some(())).await;
    }

    /// Waits until every child launched so far has ended.
    pub async fn wait_for_children_to_end(&self) {
        let ended = || self.children().iter().all(|child| child.ended).then_some(());
        wait(&self.state().changed, "the fake server's children to end", ended).await;
    }
}
