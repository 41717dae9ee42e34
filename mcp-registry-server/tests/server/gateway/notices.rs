use mcp_testkit::{Era, FakeTool, fixture};
use serde_json::json;

use super::{serving, start};
use crate::support::stdio_server;

const WATCHED: &str = "test://watched-resource";

#[tokio::test]
async fn a_servers_notices_reach_clients_of_either_era() {
    let (_storage, registry) = start(|_| {}).await;
    for (name, era) in [("modern", Era::Modern), ("legacy", Era::Legacy)] {
        let server = fixture::server().era(era);
        registry.add(name, &server, json!({})).await;
        for client in registry.of_both_eras(&format!("/mcp/{name}")).await {
            let mut events = client.listen(&[WATCHED]).await;
            server.notify("notifications/resources/updated", json!({"uri": "test://static-text"}));
            server.notify("notifications/resources/updated", json!({"uri": WATCHED, "vendor": 1}));
            let updated = events.until("resources/updated").await;
            assert_eq!((&updated["uri"], &updated["vendor"]), (&json!(WATCHED), &json!(1)));
            if client.is_modern {
                assert_eq!(updated["_meta"]["io.modelcontextprotocol/subscriptionId"], 7);
            } else {
                assert_eq!(updated.get("_meta"), None);
            }
            server.notify("notifications/prompts/list_changed", json!({}));
            events.until("prompts/list_changed").await;
            server.set_tool(FakeTool::echo("new"));
            events.until("tools/list_changed").await;
        }
    }
}

#[tokio::test]
async fn a_stream_outlasts_a_crash_and_ends_with_its_server_or_key() {
    let (_storage, registry) = start(|_| {}).await;
    let server = fixture::server().era(Era::Legacy);
    let path = registry.create(stdio_server("s", &server)).await;
    let mut events = registry.modern("/mcp/s").listen(&[WATCHED]).await;
    server.expire_sessions();
    events.until("resources/updated").await;
    server.notify("notifications/resources/updated", json!({"uri": WATCHED, "after": "restart"}));
    assert_eq!(events.until("resources/updated").await["after"], "restart");

    let (caller, key) = registry.issue(json!({"name": "k", "role": "caller"})).await;
    let mut revoked = caller.legacy("/mcp/s").await.listen(&[]).await;
    registry.delete(&key).await.data();
    while revoked.next().await.is_some() {}
    registry.put(&path, json!({"disabled": true})).await.data();
    while events.next().await.is_some() {}
    server.wait_for_children_to_end().await;
}

#[tokio::test]
async fn an_approval_or_a_new_server_is_announced() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]);
    let mut merged = registry.modern("/mcp").listen(&[]).await;
    let path = registry.add("s", &server, json!({"pinned": true})).await;
    merged.until("tools/list_changed").await;
    registry.connect(&path).await;
    let mut one = registry.legacy("/mcp/s").await.listen(&[]).await;
    registry.post(&format!("{path}/approve-tools"), json!({})).await.data();
    one.until("tools/list_changed").await;
}

#[tokio::test]
async fn an_import_is_announced_and_a_shutdown_ends_the_stream() {
    let (_storage, registry) = start(|_| {}).await;
    let mut merged = registry.modern("/mcp").listen(&[]).await;
    let batch = json!({"mcpServers": [stdio_server("s", &serving(&["a"]))]});
    registry.post("/v2/mcp-server-batches", batch).await.data();
    merged.until("tools/list_changed").await;
    registry.listening.registry().begin_shut_down();
    while merged.next().await.is_some() {}
}
