//! The web console: over plain HTTP, as a browser without JavaScript uses it, and in Chromium.

mod access;
mod adding;
mod import;
pub mod interop;
mod once;
mod pages;
mod secrets;
mod settings;
mod snippets;
mod teams;
mod tools;
mod trust;
pub mod visitor;

pub use visitor::Visitor;

use mcp_core::Transport;
use mcp_testkit::FakeServer;
use serde_json::{Value, json};

use crate::support::{Api, OPERATOR_KEY, SERVERS, TestRegistry, http_server};

/// The console's path for the server at this path of the API.
fn page_of(api_path: &str) -> String {
    api_path.replace(SERVERS, "/servers")
}

fn id_in(page_path: &str) -> &str {
    page_path.split_once("/servers/").unwrap().1.split(['/', '?']).next().unwrap()
}

fn api_path_of(page_path: &str) -> String {
    format!("{SERVERS}/{}", id_in(page_path))
}

/// Registers and connects a server. The result is its page.
async fn connected(api: &Api, name: &str, fake: &FakeServer) -> String {
    let path = api.create(http_server(name, &fake.url(), json!({}))).await;
    assert_eq!(api.connect(&path).await["connected"], true);
    page_of(&path)
}

/// What is stored, write-only values included.
async fn transport(registry: &TestRegistry, api_path: &str) -> Transport {
    let registry = registry.listening.registry();
    let operator = registry.authenticate(OPERATOR_KEY, None).await.unwrap();
    let server = registry.server(&operator, api_path.rsplit('/').next().unwrap()).await;
    server.unwrap().settings.transport
}

fn command(name: &str, command: &str, args: Value) -> Value {
    json!({"name": name, "transport": "STDIO", "command": command, "args": args})
}
