//! The gateway, through a client that speaks raw JSON-RPC in either protocol era.

mod access;
mod call_log;
pub mod client;
#[cfg(target_os = "linux")]
mod commands;
mod comparison;
mod conforming;
mod groups;
mod interop;
mod limits;
mod masking;
mod merged;
mod merged_features;
mod notices;
mod protocol;
mod questions;
mod rates;
mod relaying;
mod replicas;
mod review;
mod revoking;
mod rotation;
mod search;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod soak;
mod upstreams;
mod user_headers;

use mcp_registry_server::GatewayConfig;
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::{Value, json};

use crate::support::{Api, Storage, TestRegistry, http_server};

/// A registry on SQLite, which lives as long as the storage.
async fn start(configure: impl FnOnce(&mut GatewayConfig)) -> (Storage, TestRegistry) {
    let mut storage = Storage::sqlite();
    configure(&mut storage.config.gateway);
    let registry = storage.start().await;
    (storage, registry)
}

/// A server whose tools each return their own name.
fn serving(names: &[&str]) -> FakeServer {
    FakeServer::new().tools(names.iter().map(|name| FakeTool::text(*name, *name)))
}

impl Api {
    /// Registers a fake by its URL. The result is its path in the API.
    pub async fn add(&self, name: &str, server: &FakeServer, more: Value) -> String {
        self.create(http_server(name, &server.url(), more)).await
    }

    async fn caller_limited_to(&self, servers: Value) -> Self {
        self.issue(json!({"name": "limited", "role": "caller", "servers": servers})).await.0
    }

    /// The tool and outcome of each logged call, oldest first.
    async fn logged(&self) -> Vec<String> {
        let calls = self.get("/v2/calls").await.data()["calls"].take();
        let line = |call: &Value| format!("{} {}", text(&call["tool"]), text(&call["outcome"]));
        calls.as_array().unwrap().iter().rev().map(line).collect()
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}
