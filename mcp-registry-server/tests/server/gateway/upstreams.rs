use std::time::Duration;

use mcp_testkit::{Era, FakeServer, FakeTool, Fault, Gate, Reply};
use serde_json::json;

use super::{serving, start};
use crate::support::{eventually, stdio_server};

#[tokio::test]
async fn an_upstream_that_holds_state_is_kept_apart_for_each_key() {
    let (_storage, registry) = start(|_| {}).await;
    let (process, session, stateless) =
        (serving(&["a"]), serving(&["a"]).era(Era::Legacy), serving(&["a"]));
    registry.create(stdio_server("process", &process)).await;
    registry.add("session", &session, json!({})).await;
    registry.add("stateless", &stateless, json!({})).await;
    assert!(process.children().is_empty());
    let (first, key) = registry.issue(json!({"name": "first", "role": "caller"})).await;
    for api in [&first, &registry.as_role("caller").await, &first] {
        for name in ["process", "session", "stateless"] {
            assert_eq!(api.modern(&format!("/mcp/{name}")).call("a").await.said(), "a");
        }
    }
    assert_eq!((process.children().len(), session.sessions_opened()), (2, 2));
    assert_eq!(stateless.requests("server/discover").len(), 1);

    registry.delete(&key).await.data();
    process.wait_until(|server| server.children()[0].ended).await;
    session.wait_until(|server| server.sessions_closed() == 1).await;
    assert!(!process.children()[1].ended);
}

#[tokio::test]
async fn an_idle_process_is_stopped_and_started_again() {
    let (_storage, registry) =
        start(|config| config.idle_timeout = Duration::from_millis(50)).await;
    let server = serving(&["a"]);
    registry.create(stdio_server("s", &server)).await;
    for launches in 1..=2 {
        assert_eq!(registry.modern("/mcp/s").call("a").await.said(), "a");
        server.wait_for_children_to_end().await;
        assert_eq!(server.children().len(), launches);
    }
}

#[tokio::test]
async fn a_crashed_server_is_restarted_less_and_less_often() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]).tool(FakeTool::new("crash", Reply::hang_up()));
    let path = registry.create(stdio_server("s", &server)).await;
    let client = registry.modern("/mcp/s");
    client.call("crash").await.refuses(-32603, "may have run");
    assert_eq!(client.call("a").await.said(), "a");
    assert_eq!((server.children().len(), server.calls().len()), (2, 2));

    for _ in 0..30 {
        client.call("crash").await.refuses(-32603, "");
    }
    assert!(server.children().len() < 12);
    registry.connect(&path).await;
    assert_eq!(client.call("a").await.said(), "a");
}

#[tokio::test]
async fn an_edit_retires_the_old_process_once_its_calls_have_ended() {
    let (_storage, registry) = start(|_| {}).await;
    let gate = Gate::new();
    let server = serving(&["a"]).tool(FakeTool::text("slow", "slow").held_by(&gate));
    let path = registry.create(stdio_server("s", &server)).await;
    let client = registry.modern("/mcp/s");
    let slow = client.start_call("slow");
    server.wait_for("tools/call").await;

    registry.put(&path, json!({"description": "edited"})).await.data();
    assert_eq!(client.call("a").await.said(), "a");
    assert_eq!(server.children().len(), 2);
    gate.open();
    assert_eq!(slow.await.unwrap().said(), "slow");
    server.wait_until(|server| server.children()[0].ended).await;
    registry.delete(&path).await.data();
    server.wait_for_children_to_end().await;
}

#[tokio::test]
async fn at_the_limit_an_idle_process_makes_room_and_a_busy_one_does_not() {
    let (_storage, registry) =
        start(|it| (it.max_processes, it.max_processes_per_key) = (2, 1)).await;
    let server = serving(&["a"]).tool(FakeTool::hanging("wait"));
    for name in ["one", "two"] {
        registry.create(stdio_server(name, &server)).await;
    }
    registry.modern("/mcp/one").call("a").await.result();
    let _busy = registry.modern("/mcp/two").start_call("wait");
    server.wait_until(|server| server.calls().len() == 2 && server.children()[0].ended).await;
    let refused = registry.modern("/mcp/one").call("a").await;
    assert_eq!((refused.status, &refused.headers["retry-after"]), (429, &"1".parse().unwrap()));
    refused.refuses(429, "limit of 1 launched servers for one key");

    let _also_busy = registry.as_role("caller").await.modern("/mcp/one").start_call("wait");
    server.wait_until(|server| server.calls().len() == 3).await;
    let third = registry.as_role("caller").await.modern("/mcp/one");
    third.call("a").await.refuses(429, "limit of 2 launched servers,");
    assert_eq!(server.children().len(), 3);
}

#[tokio::test]
async fn a_hung_server_fills_only_its_own_share() {
    let (_storage, registry) = start(|config| {
        (config.max_requests_per_upstream, config.max_requests_per_key, config.max_requests) =
            (4, 3, 6);
    })
    .await;
    let hung = || FakeServer::new().tool(FakeTool::hanging("wait"));
    let (first, second, healthy) = (hung(), hung(), serving(&["a"]));
    for (name, server) in [("first", &first), ("second", &second), ("healthy", &healthy)] {
        registry.add(name, server, json!({})).await;
    }
    let client = registry.modern("/mcp");
    client.tools().await;
    let waiting = [client.start_call("first_wait"), client.start_call("first_wait")];
    first.wait_until(|server| server.calls().len() == 2).await;
    client.call("first_wait").await.refuses(429, "one key's share of the limit of 4 requests");
    assert_eq!(client.call("healthy_a").await.said(), "a");

    let mut others = vec![client.start_call("second_wait")];
    second.wait_for("tools/call").await;
    client.call("healthy_a").await.refuses(429, "limit of 3 requests at once for one key");
    for count in 2..=4 {
        let other = registry.as_role("caller").await.modern("/mcp");
        assert_eq!(other.call("healthy_a").await.said(), "a");
        others.push(other.start_call("second_wait"));
        second.wait_until(|server| server.calls().len() == count).await;
    }
    let last = registry.as_role("caller").await.modern("/mcp");
    last.call("healthy_a").await.refuses(429, "over the limit of 6");
    assert_eq!(registry.logged().await.last().unwrap(), "a overloaded");

    waiting.iter().for_each(|call| call.abort());
    eventually("there is room", async || last.call("healthy_a").await.status == 200).await;
}

#[tokio::test]
async fn shutdown_drains_calls_ends_streams_and_children_and_saves_the_log() {
    let (storage, registry) = start(|_| {}).await;
    let gate = Gate::new();
    let server = serving(&[])
        .fault(Fault::StubbornGrandchild)
        .tool(FakeTool::text("slow", "done").held_by(&gate));
    registry.create(stdio_server("s", &server)).await;
    let client = registry.modern("/mcp/s");
    let mut events = client.listen(&[]).await;
    let call = client.start_call("slow");
    server.wait_for("tools/call").await;

    let stopping = tokio::spawn(registry.listening.stop());
    while events.next().await.unwrap()["result"]["resultType"] != "complete" {}
    gate.open();
    assert_eq!(call.await.unwrap().said(), "done");
    stopping.await.unwrap();
    server.wait_for_children_to_end().await;
    assert_eq!(storage.start().await.logged().await, ["slow ok"]);
}
