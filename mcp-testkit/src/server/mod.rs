//! The fake MCP server: how a test declares, reaches and changes it.

mod access;
mod call;
mod catalog;
mod engine;
mod fault;
mod http;
mod journal;
mod legacy_sse;
mod modern;
mod reply;
mod state;
mod stdio;
mod stream;
mod tasks;
mod tool;
mod wire;

use std::{
    fmt, io,
    sync::{Arc, OnceLock},
};

use serde_json::{Value, json};
use tokio::{io::DuplexStream, runtime::Handle};

pub use self::{
    call::Call,
    fault::Fault,
    journal::Received,
    reply::Reply,
    stdio::{Child, StdioCommand},
    tool::{FakeTool, Gate},
};
use self::{
    call::{Handler, handler},
    catalog::Item,
    state::{Config, State},
};
use crate::{FakeOAuth, listener::Listener, runtime::RUNTIME};

/// The protocol revisions that a server speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Era {
    /// 2024-11-05 to 2025-11-25, which begin with `initialize`.
    Legacy,
    /// 2026-07-28, which has `server/discover` and no sessions.
    Modern,
    /// Whichever the client speaks.
    #[default]
    Both,
}

/// A fake MCP server. Clones are handles on the same server, which stops with the last of them.
#[derive(Clone, Default)]
pub struct FakeServer(Arc<Running>);

#[derive(Default)]
struct Running {
    state: Arc<State>,
    http: OnceLock<Listener>,
    bridge: OnceLock<stdio::Bridge>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.state.end_everything();
    }
}

impl fmt::Debug for FakeServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FakeServer").field(&self.state().config().name).finish()
    }
}

/// Declaring a server.
impl FakeServer {
    /// A server named `fake`, with no tools, that speaks both eras and replies in JSON.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the name that it reports.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.with(|config| config.name = name.into())
    }

    /// Sets its instructions for the model.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        self.with(|config| config.instructions = Some(text.into()))
    }

    /// Chooses the revisions that it speaks.
    pub fn era(self, era: Era) -> Self {
        self.with(|config| config.era = era)
    }

    /// Makes it a legacy server that answers `initialize` with this version, whatever was asked.
    pub fn protocol_version(self, version: impl Into<String>) -> Self {
        self.era(Era::Legacy).with(|config| config.protocol_version = Some(version.into()))
    }

    /// Replies over HTTP with event streams. By default it streams only when it has more to say
    /// than the result.
    pub fn sse_replies(self) -> Self {
        self.with(|config| config.sse_replies = true)
    }

    /// Gives legacy HTTP clients no session id.
    pub fn without_sessions(self) -> Self {
        self.with(|config| config.sessionless = true)
    }

    /// Keeps no messages, so that a long benchmark runs in constant memory.
    pub fn without_recording(self) -> Self {
        self.with(|config| config.unrecorded = true)
    }

    /// Splits every list into pages of this many entries.
    pub fn page_size(self, entries: usize) -> Self {
        self.with(|config| config.page_size = Some(entries.max(1)))
    }

    /// Adds a tool.
    pub fn tool(self, tool: FakeTool) -> Self {
        self.tools([tool])
    }

    /// Adds several tools.
    pub fn tools(self, tools: impl IntoIterator<Item = FakeTool>) -> Self {
        self.with(|config| config.tools.extend(tools))
    }

    /// Adds a text resource.
    pub fn resource(self, uri: &str, text: &str) -> Self {
        let contents = json!({"contents": [{"uri": uri, "mimeType": "text/plain", "text": text}]});
        let definition =
            json!({"uri": uri, "name": uri, "description": "A text", "mimeType": "text/plain"});
        self.resource_with(definition, move |_| Reply::result(contents.clone()))
    }

    /// Adds a resource, or a template if the definition has a `uriTemplate`. A template serves
    /// every URI that begins as it does.
    pub fn resource_with(
        self,
        definition: Value,
        read: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.resources.push(Item { definition, handler: call::sync(read) }))
    }

    /// Adds a prompt of one user message. Each `{name}` in the text is a required argument.
    pub fn prompt(self, name: &str, text: &str) -> Self {
        self.with(|config| config.prompts.push(catalog::text_prompt(name, text)))
    }

    /// Adds a prompt with any definition and result.
    pub fn prompt_with<F>(
        self,
        definition: Value,
        get: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply, Reply>> + Send + 'static,
    {
        self.with(|config| config.prompts.push(Item { definition, handler: handler(get) }))
    }

    /// Completes the argument of this name with those values that begin with what was typed.
    pub fn completion(self, argument: &str, values: &[&str]) -> Self {
        let values = values.iter().map(ToString::to_string).collect();
        self.with(|config| drop(config.completions.insert(argument.to_owned(), values)))
    }

    /// Answers every request of this method with `reply`, in place of the usual answer.
    pub fn on(self, method: &str, reply: Reply) -> Self {
        self.answer(method, call::sync(move |_| reply.clone()))
    }

    /// Answers every request of this method with a closure, in place of the usual answer.
    pub fn on_async<F>(
        self,
        method: &str,
        reply: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply, Reply>> + Send + 'static,
    {
        self.answer(method, handler(reply))
    }

    /// Holds every request of this method while the gate is closed, then answers as usual.
    pub fn hold(self, method: &str, gate: &Gate) -> Self {
        self.with(|config| drop(config.holds.insert(method.to_owned(), gate.clone())))
    }

    /// Switches a fault on.
    pub fn fault(self, fault: Fault) -> Self {
        self.with(|config| config.faults.push(fault))
    }

    /// Answers 401 over HTTP unless the request bears this token, or another that was required.
    pub fn require_token(self, token: impl Into<String>) -> Self {
        self.with(|config| config.access.tokens.push(token.into()))
    }

    /// Answers 401 over HTTP unless the request has this header.
    pub fn require_header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|config| config.access.headers.push((name.into(), value.into())))
    }

    /// Answers 401 over HTTP unless the request bears a valid token of this authorization
    /// server, which the challenge and the RFC 9728 metadata name.
    pub fn require_oauth(self, oauth: &FakeOAuth) -> Self {
        self.with(|config| config.access.oauth = Some(oauth.clone()))
    }

    /// Answers 403 `insufficient_scope` to this method unless the OAuth token has this scope.
    pub fn require_scope(self, method: impl Into<String>, scope: impl Into<String>) -> Self {
        self.with(|config| config.access.scopes.push((method.into(), scope.into())))
    }

    fn answer(self, method: &str, handler: Handler) -> Self {
        self.with(|config| drop(config.overrides.insert(method.to_owned(), handler)))
    }

    fn with(self, change: impl FnOnce(&mut Config)) -> Self {
        self.state().configure(change);
        self
    }

    fn state(&self) -> &Arc<State> {
        &self.0.state
    }
}

/// Reaching a server.
impl FakeServer {
    /// Its Streamable HTTP endpoint, `http://127.0.0.1:PORT/mcp`.
    pub fn url(&self) -> String {
        self.origin() + "/mcp"
    }

    /// Its legacy HTTP+SSE endpoint, `http://127.0.0.1:PORT/sse`, which refuses a POST with 405.
    pub fn sse_url(&self) -> String {
        self.origin() + "/sse"
    }

    /// `http://127.0.0.1:PORT`. Any path that ends in `/sse` is a legacy endpoint, and any other
    /// is a Streamable HTTP one.
    pub fn origin(&self) -> String {
        self.0.http.get_or_init(|| self.listen(0).expect("loopback has a free port")).origin()
    }

    /// Listens on this loopback port rather than a free one. Call it before asking for a URL.
    pub fn on_port(self, port: u16) -> io::Result<Self> {
        let already = |_| io::Error::other("the server is already listening");
        self.0.http.set(self.listen(port)?).map_err(already)?;
        Ok(self)
    }

    /// A fresh in-process connection, which carries one JSON message a line.
    pub fn pipe(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(64 * 1024);
        // On the caller's runtime, a paused clock does not run ahead of the server.
        let runtime = Handle::try_current().unwrap_or_else(|_| RUNTIME.handle().clone());
        runtime.spawn(stream::serve(self.state().clone(), server));
        client
    }

    /// A command whose standard input and output lead to this server.
    ///
    /// It runs the current executable, which this crate takes over before `main` and turns into
    /// a relay. So closures and recording work as they do over any other transport.
    pub fn stdio(&self) -> StdioCommand {
        let bridge = self.0.bridge.get_or_init(|| stdio::Bridge::start(self.state().clone()));
        bridge.command(&self.state().config())
    }

    fn listen(&self, port: u16) -> io::Result<Listener> {
        let state = self.state().clone();
        Listener::start(port, move |request| http::serve(state.clone(), request))
    }
}

/// Changing a server while it runs.
impl FakeServer {
    /// Adds a tool, or replaces the one of that name, and tells clients that listen.
    pub fn set_tool(&self, tool: FakeTool) {
        self.change_tools(|tools| match tools.iter_mut().find(|old| old.name == tool.name) {
            Some(old) => *old = tool,
            None => tools.push(tool),
        });
    }

    /// Removes a tool, and tells clients that listen.
    pub fn remove_tool(&self, name: &str) {
        self.change_tools(|tools| tools.retain(|tool| tool.name != name));
    }

    /// Sends a notification, such as `notifications/resources/updated`, to clients that asked
    /// for its kind.
    pub fn notify(&self, method: &str, params: Value) {
        self.state().broadcast(method, &params);
    }

    /// Replaces the faults. An empty list mends the server.
    pub fn set_faults(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state().configure(|config| config.faults = faults.into_iter().collect());
    }

    /// Answers 401 to this token from now on.
    pub fn revoke(&self, token: impl Into<String>) {
        self.state().configure(|config| config.access.revoked.push(token.into()));
    }

    /// Ends every session: their ids get 404, their streams close and their children exit.
    pub fn expire_sessions(&self) {
        self.state().end_sessions();
    }

    /// Ends every session, drops every connection and refuses new HTTP ones.
    pub async fn stop(&self) {
        if let Some(listener) = self.0.http.get() {
            listener.stop().await;
        }
        self.state().end_everything();
    }

    /// Stops, if it has not, and listens again on the same port.
    pub async fn restart(&self) {
        self.stop().await;
        if let Some(listener) = self.0.http.get() {
            listener.resume().await;
        }
    }

    fn change_tools(&self, change: impl FnOnce(&mut Vec<FakeTool>)) {
        self.state().configure(|config| change(&mut config.tools));
        self.notify("notifications/tools/list_changed", json!({}));
    }
}
