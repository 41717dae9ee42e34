use std::time::Duration;

use mcp_core::names;
use mcp_testkit::{FakeServer, FakeTool, Gate, samples};
use serde_json::json;

use super::{serving, start};
use crate::support::{eventually, stdio_server};

#[tokio::test]
async fn every_name_is_portable_and_leads_to_its_own_tool() {
    let (_storage, registry) = start(|_| {}).await;
    let described = FakeTool::text("plain", "plain").field("vendor", json!({"kept": true}));
    let server = FakeServer::new().tools(samples::awkward_names()).tool(described);
    registry.add("My Files (2)", &server, json!({})).await;
    let client = registry.modern("/mcp");
    let mut reached = Vec::new();
    for name in client.tools().await {
        assert!(names::is_portable(&name) && name.starts_with("My_Files_2_"), "{name}");
        reached.push(client.call(&name).await.said());
    }
    assert_eq!(reached, registry.modern("/mcp/My%20Files%20(2)").tools().await);
    assert_eq!(
        client.send("tools/list", json!({})).await.result()["tools"][5]["vendor"]["kept"],
        true
    );
}

#[tokio::test]
async fn no_tool_takes_the_name_of_another() {
    let (_storage, registry) = start(|_| {}).await;
    let (first, second) = (serving(&["c"]), serving(&["b_c", "other"]));
    registry.add("a_b", &first, json!({})).await;
    let client = registry.modern("/mcp");
    assert_eq!(client.tools().await, ["a_b_c"]);

    registry.add("a", &second, json!({})).await;
    let names = client.tools().await;
    assert_eq!(names.len(), 3);
    assert_eq!(client.call(&names[0]).await.said(), "b_c");
    assert_eq!(client.call(&names[1]).await.said(), "c");
    client.call("a_b_c").await.refuses(-32602, "of server `a` or");
    let limited = registry.caller_limited_to(json!([{"server": "a_b"}])).await.modern("/mcp");
    assert_eq!(limited.tools().await, [names[1].clone()]);
    assert!(!limited.call("a_b_c").await.text.contains(&names[0]));
}

#[tokio::test]
async fn stored_tools_are_listed_without_asking_their_server_until_it_is_edited() {
    let (_storage, registry) = start(|_| {}).await;
    let (server, moved) = (serving(&["old"]), serving(&["new"]));
    let path = registry.create(stdio_server("s", &server)).await;
    registry.connect(&path).await;
    assert_eq!(registry.modern("/mcp").tools().await, ["s_old"]);
    assert_eq!(server.children().len(), 1);
    registry.put(&path, json!({"transport": "HTTP", "url": moved.url()})).await.data();
    assert_eq!(registry.modern("/mcp").tools().await, ["s_new"]);
}

#[tokio::test]
async fn a_hung_or_dead_server_is_reported_and_joins_when_it_answers() {
    let (_storage, registry) = start(|config| config.list_wait = Duration::from_millis(100)).await;
    let gate = Gate::new();
    let (healthy, hung, dead) =
        (serving(&["a"]), serving(&["b"]).hold("tools/list", &gate), serving(&["c"]));
    registry.connect(&registry.add("healthy", &healthy, json!({})).await).await;
    registry.add("hung", &hung, json!({})).await;
    registry.add("dead", &dead, json!({})).await;
    dead.stop().await;

    let client = registry.legacy("/mcp").await;
    let mut events = client.listen(&[]).await;
    let listed = client.send("tools/list", json!({})).await.result();
    let missing = &listed["_meta"]["mcp-registry/unavailable"];
    assert_eq!([&missing[0]["server"], &missing[1]["server"]], ["dead", "hung"]);
    assert_eq!(client.tools().await, ["healthy_a"]);
    assert_eq!(client.call("healthy_a").await.said(), "a");

    gate.open();
    events.until("tools/list_changed").await;
    assert_eq!(client.tools().await, ["healthy_a", "hung_b"]);
    assert_eq!(hung.requests("tools/list").len(), 1);
}

#[tokio::test]
async fn listing_many_commands_stays_within_the_limit_on_processes() {
    let (_storage, registry) = start(|config| {
        config.max_processes = 2;
        config.list_wait = Duration::from_secs(60);
    })
    .await;
    let server = serving(&["a"]);
    for number in 0..8 {
        registry.create(stdio_server(&format!("s{number}"), &server)).await;
    }
    assert_eq!(registry.modern("/mcp").tools().await.len(), 8);
    server.wait_until(|server| server.children().iter().filter(|it| !it.ended).count() == 2).await;
    assert_eq!(server.children().len(), 8);
}

#[tokio::test]
async fn a_server_that_is_only_ever_listed_is_checked_now_and_then() {
    let (_storage, registry) =
        start(|config| config.refresh_interval = Duration::from_millis(50)).await;
    let server = serving(&["a"]);
    registry.connect(&registry.add("s", &server, json!({})).await).await;
    server.remove_tool("a");
    eventually("it is missed", async || registry.modern("/mcp").tools().await.is_empty()).await;
}

#[tokio::test]
async fn a_very_long_list_comes_in_pages() {
    let (_storage, registry) = start(|_| {}).await;
    let wordy = |name| FakeTool::echo(name).description("x".repeat(3 << 20));
    let server = FakeServer::new().tools(["a", "b", "c"].map(wordy));
    registry.connect(&registry.add("s", &server, json!({})).await).await;
    let client = registry.modern("/mcp");
    let cursor = client.send("tools/list", json!({})).await.result()["nextCursor"].take();
    let last = client.send("tools/list", json!({"cursor": cursor})).await.result();
    assert_eq!((&last["tools"][0]["name"], last.get("nextCursor")), (&json!("s_c"), None));
}

#[tokio::test]
async fn a_call_finds_its_server_under_any_name_and_after_a_rename() {
    let (_storage, registry) = start(|_| {}).await;
    let (server, client) = (serving(&["read_file"]), registry.modern("/mcp"));
    let path = registry.add("first", &server, json!({})).await;
    let mut earlier = "first_read_file".to_owned();
    assert_eq!(client.call(&earlier).await.said(), "read_file");
    let long = [53, 54, 55, 200].map(|length| "n".repeat(length));
    for name in ["a_b_", "7 up", "日本語"].map(String::from).into_iter().chain(long) {
        registry.put(&path, json!({"name": name})).await.data();
        client.call(&earlier).await.refuses(-32602, "unknown tool");
        earlier = client.tools().await.remove(0);
        assert_eq!(client.call(&earlier).await.said(), "read_file", "{name}");
    }
    for name in ["", "_", "no\0such_tool", "é_tool"] {
        registry.legacy("/mcp").await.call(name).await.refuses(-32602, "unknown tool");
    }
}
