//! A crate that takes `mcp-registry-client` alone.
#![cfg(test)]

mod installed;

use installed::{Registry, succeed};
use mcp_registry_client::{Client, NewMcpServer};
use mcp_testkit::{FakeServer, FakeTool};

#[tokio::test]
async fn a_server_is_registered_and_its_tools_are_discovered() {
    let registry = Registry::start();
    let server = FakeServer::new().tool(FakeTool::add("add"));
    let servers = Client::new(&registry.url, &registry.key).unwrap().mcp_servers();
    let id = servers.create(NewMcpServer::http("sums", server.url())).await.unwrap().id;
    assert_eq!(servers.connect(&id).await.unwrap().available_tools[0].name, "add");
    assert!(succeed(registry.command("mcp-registry").arg("list")).contains("sums"));
}
