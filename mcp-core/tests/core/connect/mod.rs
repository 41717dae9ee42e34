//! Sessions with fake servers, over every transport.

#[cfg(all(feature = "confine", target_os = "linux"))]
mod confinement;
mod features;
mod guard;
mod http;
mod listing;
mod oauth;
mod questions;
mod quirks;
mod recovery;
mod reserve;
mod stdio;
mod tasks;

use std::time::Duration;

use mcp_core::{
    HttpTransport, Json, Limits, StdioTransport, ToolResult,
    connect::{Connector, Error, Request, Session, SessionBuilder, Target},
};
use mcp_testkit::{Era, FakeServer, FakeTool};

/// A way to reach a fake server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Pipe,
    Stdio,
    Http,
    Sse,
}

/// Each way with each era that it exists in.
const EVERY_WAY: [(Way, Era); 7] = [
    (Way::Pipe, Era::Modern),
    (Way::Pipe, Era::Legacy),
    (Way::Stdio, Era::Modern),
    (Way::Stdio, Era::Legacy),
    (Way::Http, Era::Modern),
    (Way::Http, Era::Legacy),
    (Way::Sse, Era::Legacy),
];

fn echo_server(era: Era) -> FakeServer {
    FakeServer::new().era(era).tool(FakeTool::echo("echo"))
}

fn http(url: &str) -> HttpTransport {
    HttpTransport::new(url.parse().unwrap())
}

fn stdio(server: &FakeServer) -> StdioTransport {
    let child = server.stdio();
    let transport = StdioTransport::new(child.command).args(child.args);
    child.env.into_iter().fold(transport, |transport, (name, value)| transport.env(name, value))
}

fn target(server: &FakeServer, way: Way) -> Target {
    match way {
        Way::Pipe => {
            let server = server.clone();
            Target::pipe(move || server.pipe())
        }
        Way::Stdio => stdio(server).into(),
        Way::Http => http(&server.url()).into(),
        Way::Sse => http(&server.sse_url()).into(),
    }
}

/// On a connector of its own, which has met no server before.
fn session_to(target: impl Into<Target>) -> SessionBuilder {
    Connector::builder().build().session(target)
}

async fn connect(server: &FakeServer, way: Way) -> Session {
    session_to(target(server, way))
        .connect()
        .await
        .unwrap_or_else(|error| panic!("{way:?}: {error}"))
}

fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

/// For a test that waits for a deadline to pass.
const SHORT: Duration = Duration::from_millis(400);

/// Lets a deadline pass without waiting for it. The fakes have a clock of their own.
async fn skip_time(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

fn json(text: &str) -> Json {
    text.parse().unwrap()
}

fn call_of(tool: &str) -> Request {
    Request::new("tools/call").param("name", Json::of(tool))
}

async fn call(session: &Session, tool: &str, arguments: &str) -> Result<ToolResult, Error> {
    let request = call_of(tool).param("arguments", json(arguments));
    session.request(request).await.map(ToolResult::from)
}

async fn tool_names(session: &Session) -> Result<Vec<String>, Error> {
    Ok(session.list_tools().await?.tools.iter().map(|tool| tool.name().to_owned()).collect())
}

#[track_caller]
fn assert_mentions(error: &Error, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} should mention {words:?}");
}
