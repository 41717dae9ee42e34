//! A crate that takes `mcp-core` alone.
#![cfg(test)]

use mcp_core::{
    config::{Reader, Variables},
    connect::Connector,
};
use mcp_testkit::{FakeServer, FakeTool, json};

#[tokio::test]
async fn a_command_from_a_config_file_is_launched_and_called() {
    let server = FakeServer::new().tool(FakeTool::add("add"));
    let child = server.stdio();
    let file = json!({"mcpServers": {"sums": {"command": child.command, "args": child.args, "env": child.env}}});
    let config = Reader::new(Variables::new()).read(file.to_string()).unwrap();
    let entry = config.into_servers().unwrap().remove(0);

    let session = Connector::shared().session(entry.transport).connect().await.unwrap();
    let tools = session.list_tools().await.unwrap().tools;
    let result = session.call_tool(&tools[0], json!({"a": 7, "b": 5}).into()).await.unwrap();
    assert_eq!(result.joined_text(), "12");
    session.close().await;
}
