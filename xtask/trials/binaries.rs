//! The main job with the three installed binaries, which are in `MCP_BINARIES`.
#![cfg(test)]

mod installed;

use installed::{Registry, succeed};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn};

#[test]
fn a_registered_server_is_called_by_an_agent_through_the_gateway() {
    let registry = Registry::start();
    let server = FakeServer::new().tool(FakeTool::add("add"));
    let manage = |words: &[&str]| succeed(registry.command("mcp-registry").args(words));
    manage(&["add", "sums", &server.url()]);
    assert!(manage(&["connect", "sums"]).contains("add"));
    assert!(manage(&["call", "sums", "add", r#"{"a":1,"b":2}"#]).contains('3'));

    let model =
        ScriptedModel::new([Turn::call("sums_add", r#"{"a":7,"b":5}"#), Turn::echo_tool_results()]);
    let mut agent = registry.command("mcp-agent");
    agent.envs(model.env()).env("MCP_AUTHORIZATION_TOKEN", &registry.key);
    agent.args([
        "--model",
        "openai-chat:scripted",
        "--mcp",
        &format!("{}/mcp", registry.url),
        "7 plus 5?",
    ]);
    assert_eq!(succeed(&mut agent).trim(), "12");
}
