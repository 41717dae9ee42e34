//! Signing in: clients at the gateway, and the registry at upstream servers.

pub mod client;
mod consent;
#[cfg(feature = "cli")]
mod interop;
mod people;
mod provider;
mod registration;
mod tokens;
mod upstream;

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use crate::support::{Api, http_server};

/// Registers the server `notes`, with the tools `read` and `wait`. The second never answers.
async fn add_notes(api: &Api) -> FakeServer {
    let notes =
        FakeServer::new().tools([FakeTool::text("read", "a note"), FakeTool::hanging("wait")]);
    api.create(http_server("notes", &notes.url(), json!({}))).await;
    notes
}
