//! The web console: over plain HTTP, as a browser without JavaScript uses it, and in Chromium.

mod access;
mod editing;
mod import;
pub mod interop;
mod once;
mod pages;
mod snippets;
mod teams;
mod tools;
pub mod visitor;

pub use visitor::Visitor;

use mcp_testkit::FakeServer;
use serde_json::json;

use crate::support::{Api, SERVERS, http_server};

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
