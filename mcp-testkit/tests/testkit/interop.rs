//! The fakes, as the official SDKs see them.

use std::{env, process::Command};

use mcp_testkit::{FakeOAuth, FakeServer, FakeTool, ScriptedModel, Turn, Value, json};

fn official_clients(arguments: &[&str]) -> Vec<Value> {
    let node = env::var("MCP_INTEROP_DIR").expect("xtask sets MCP_INTEROP_DIR") + "/bin/node";
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../interop/official_clients.js");
    let output = Command::new(node).arg(script).args(arguments).env_clear().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs cargo xtask test --interop"]
fn the_providers_sdks_read_the_scripted_model() {
    let arguments = json!({"a": 7, "note": "été"});
    let model = ScriptedModel::new([
        Turn::error(429, "Slow down").retry_after(0),
        Turn::text("Adding now.").and_call("add", &arguments),
    ]);
    let expected = json!(["Adding now.", "add", arguments]);
    assert_eq!(official_clients(&["model", &model.origin()]), vec![expected; 6]);
    assert_eq!(model.requests().len(), 7);
}

#[test]
#[ignore = "needs cargo xtask test --interop"]
fn the_typescript_sdk_gets_a_token_and_calls_over_both_http_transports() {
    let oauth = FakeOAuth::new().client("app", "secret");
    let server = FakeServer::new().require_oauth(&oauth).tool(FakeTool::add("add"));
    let results = official_clients(&["server", &server.origin(), "app", "secret"]);
    assert_eq!(results, vec![json!([{"type": "text", "text": "12"}]); 2]);
    assert_eq!(oauth.issued().len(), 2);
}
