//! A crate that takes `mcp-capability` alone.
#![cfg(test)]

use mcp_capability::{Agent, HttpProvider, Mcp};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn};

#[tokio::test]
async fn an_agent_calls_a_tool() {
    let server = FakeServer::new().tool(FakeTool::add("add"));
    let script =
        ScriptedModel::new([Turn::call("add", r#"{"a":7,"b":5}"#), Turn::echo_tool_results()]);
    let model =
        HttpProvider::from_name("openai-chat:scripted").unwrap().base_url(script.base_url());
    let agent = Agent::builder(model).capability(Mcp::url(server.url())).build().unwrap();
    assert_eq!(agent.run("7 plus 5?", ()).await.unwrap().output, "12");
}
