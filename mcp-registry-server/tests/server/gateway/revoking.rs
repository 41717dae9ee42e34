//! What ends when a key stops working, or a client ends its session.

use futures_util::{StreamExt, stream};
use http::Method;
use mcp_testkit::{Era, FakeServer, FakeTool};
use serde_json::json;

use super::{serving, start};
use crate::support::{Reply, SERVERS, Storage, eventually, http_server};

on_both_databases!(
    revoking_cancels_calls_on_every_replica,
    an_ended_session_stays_ended_on_every_replica,
    a_session_that_changes_its_log_level_makes_no_change_for_others,
);

async fn revoking_cancels_calls_on_every_replica(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let server = FakeServer::new().era(Era::Legacy).tool(FakeTool::hanging("wait"));
    one.add("s", &server, json!({})).await;
    for (round, deactivates) in [(1, true), (2, false)] {
        let (caller, key) = one.issue(json!({"name": "k", "role": "caller"})).await;
        let elsewhere = two.with_key(&caller.key);
        let calls = [
            caller.modern("/mcp/s").start_call("wait"),
            elsewhere.legacy("/mcp").await.start_call("s_wait"),
        ];
        let path = format!("{SERVERS}/s/call-tool");
        let by_api =
            tokio::spawn(async move { elsewhere.post(&path, json!({"name": "wait"})).await });
        server.wait_until(|server| server.calls().len() == 3 * round).await;

        if deactivates {
            one.put(&key, json!({"valid": false})).await
        } else {
            one.delete(&key).await
        }
        .data();
        for call in calls {
            call.await.unwrap().refuses(-32603, "no longer works");
        }
        assert_eq!(by_api.await.unwrap().data()["outcome"], "cancelled");
        server.wait_until(|server| server.cancellations().len() == 3 * round).await;
    }
}

#[tokio::test]
async fn revoking_ends_the_keys_own_upstream() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["tool"]).era(Era::Legacy);
    registry.add("s", &server, json!({})).await;
    let (caller, key) = registry.issue(json!({"name": "k", "role": "caller"})).await;
    caller.modern("/mcp/s").call("tool").await;
    assert_eq!(registry.gauge("upstreams").await, 1);
    registry.delete(&key).await.data();
    eventually("it has ended", async || registry.gauge("upstreams").await == 0).await;
}

#[tokio::test]
async fn deleting_a_project_cancels_the_calls_of_its_keys() {
    let (_storage, registry) = start(|_| {}).await;
    let project = registry.post("/v2/projects", json!({"name": "other"})).await.data();
    let (id, server) = (
        project["project"]["id"].as_str().unwrap(),
        FakeServer::new().tool(FakeTool::hanging("wait")),
    );
    let add = registry.request(Method::POST, SERVERS).header("x-project-id", id);
    Reply::to(add.json(&http_server("s", &server.url(), json!({})))).await.data();
    let editor = registry.with_key(project["apiKey"]["value"].as_str().unwrap());
    let call = editor.modern("/mcp/s").start_call("wait");
    server.wait_for("tools/call").await;
    registry.delete(&format!("/v2/projects/{id}")).await.data();
    call.await.unwrap().refuses(-32603, "no longer works");
}

#[tokio::test]
async fn activating_a_key_again_brings_back_no_sign_in() {
    let (_storage, registry) = start(|_| {}).await;
    let (editor, key) = registry.issue(json!({"name": "k"})).await;
    let mut browser = crate::console::Visitor::signed_in(&editor).await;
    for valid in [false, true] {
        registry.put(&key, json!({"valid": valid})).await.data();
    }
    assert!(browser.get("/").await.path.starts_with("/sign-in"));
    editor.get(SERVERS).await.data();
}

async fn an_ended_session_stays_ended_on_every_replica(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let (ended, kept) = (one.legacy("/mcp").await, one.legacy("/mcp").await);
    ended.through(&two).send("ping", json!({})).await.result();
    assert_eq!(Reply::to(ended.http(Method::DELETE)).await.status, 200);
    let is_ended = async || ended.through(&two).send("ping", json!({})).await.status == 404;
    eventually("the other replica knows", is_ended).await;

    // A replica that starts now has forgotten as much as one that has seen many other sessions.
    let later = storage.start().await;
    assert_eq!(ended.through(&later).send("ping", json!({})).await.status, 404);
    kept.through(&later).send("ping", json!({})).await.result();
}

async fn a_session_that_changes_its_log_level_makes_no_change_for_others(storage: Storage) {
    storage.start().await.add("s", &serving(&["a"]), json!({})).await;
    let registry = storage.start().await;
    let mut changes = registry.listening.registry().changes();
    let client = registry.legacy("/mcp").await;
    let set =
        async |level| drop(client.send("logging/setLevel", json!({"level": level})).await.result());
    stream::iter(["debug", "error"].repeat(10)).for_each_concurrent(None, set).await;

    let (_, key) = registry.issue(json!({"name": "k"})).await;
    let id = key.rsplit('/').next().unwrap().parse().unwrap();
    assert_eq!(changes.recv().await.unwrap(), mcp_registry_server::Change::Key { id });
}
