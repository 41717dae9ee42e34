//! Clients that we did not write, through the gateway to a real stdio server and one behind OAuth.

use std::{env, path::PathBuf};

use mcp_testkit::{FakeOAuth, FakeServer, FakeTool};
use serde_json::{Value, json};
use tokio::process::Command;

use super::start;
use crate::support::with;

/// What the script makes of the gateway, and how many calls it left in the log.
async fn run(program: &str, script: &str, client: Option<&str>) -> (Value, usize) {
    let peers = PathBuf::from(env::var_os("MCP_INTEROP_DIR").expect("xtask sets MCP_INTEROP_DIR"));
    let (_storage, registry) = start(|config| config.list_wait *= 10).await;
    let everything =
        peers.join("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    let launch = json!({"command": peers.join("bin/node"), "args": [everything, "stdio"]});
    let record = with(json!({"name": "everything", "transport": "STDIO"}), launch);
    // The first list would not wait for a command that is still starting.
    registry.connect(&registry.create(record).await).await;
    let oauth = FakeOAuth::new().client("registry", "s3cret");
    let sums = FakeServer::new().require_oauth(&oauth).tool(FakeTool::add("add"));
    let config = json!({"clientId": "registry", "clientSecret": "s3cret"});
    registry
        .add("sums", &sums, json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": config}))
        .await;

    let mut command = Command::new(peers.join(program));
    command.env_clear().env("MCP_REGISTRY_API_KEY", registry.as_role("caller").await.key);
    command.arg(format!("{}/../interop/{script}", env!("CARGO_MANIFEST_DIR")));
    let output = command.arg(&registry.url).args(client).kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let calls = registry.logged().await.len();
    registry.listening.stop().await;
    (serde_json::from_slice(&output.stdout).unwrap(), calls)
}

fn tools_work() -> Value {
    json!({"listed": true, "sum": "12", "echo": "Echo: hi"})
}

fn all_works() -> (Value, usize) {
    (with(tools_work(), json!({"progress": true, "contents": 1, "messages": 1})), 3)
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn the_typescript_sdk_uses_the_gateway() {
    assert_eq!(run("bin/node", "gateway_client.js", None).await, all_works());
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn fastmcp_uses_the_gateway_in_either_era() {
    for mode in ["auto", "legacy"] {
        assert_eq!(run("venv/bin/python", "gateway_clients.py", Some(mode)).await, all_works());
    }
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn pydantic_ai_uses_the_gateway() {
    let found = run("venv/bin/python", "gateway_clients.py", Some("pydantic-ai")).await;
    assert_eq!(found, (tools_work(), 2));
}
