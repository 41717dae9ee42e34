use std::time::Duration;

use http::Method;
use mcp_testkit::{Era, FakeServer, FakeTool, fixture};
use serde_json::json;

use crate::support::{Reply, Storage, eventually};

on_both_databases!(
    a_cancellation_reaches_the_replica_that_has_the_call,
    a_subscription_made_on_one_replica_is_heard_on_another,
    #[cfg(all(unix, feature = "cli"))]
    two_replicas_serve_one_client_in_turn,
);

async fn a_cancellation_reaches_the_replica_that_has_the_call(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let server = FakeServer::new().era(Era::Legacy).tool(FakeTool::hanging("wait"));
    one.add("s", &server, json!({})).await;
    let (client, other_session) = (one.legacy("/mcp/s").await, one.legacy("/mcp/s").await);
    let (call, other_call) = (client.start_call("wait"), other_session.start_call("wait"));
    server.wait_until(|server| server.calls().len() == 2).await;

    let notice =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}});
    assert_eq!(Reply::to(client.through(&two).http(Method::POST).json(&notice)).await.status, 202);
    assert!(call.await.unwrap().messages().is_empty());
    server.wait_until(|server| server.cancellations().len() == 1).await;
    assert_eq!(one.logged().await, ["wait cancelled"]);
    other_call.abort();
}

async fn a_subscription_made_on_one_replica_is_heard_on_another(storage: Storage) {
    const WATCHED: &str = "test://watched-resource";
    let (one, two, server) =
        (storage.start().await, storage.start().await, fixture::server().era(Era::Legacy));
    one.add("s", &server, json!({})).await;
    let client = one.legacy("/mcp/s").await;
    let mut events = client.through(&two).listen(&[]).await;
    client.send("resources/subscribe", json!({"uri": WATCHED})).await.result();
    server.wait_until(|server| server.requests("resources/subscribe").len() == 2).await;
    let updating = eventually("never", async || {
        server.notify("notifications/resources/updated", json!({"uri": WATCHED}));
        false
    });
    tokio::select! {
        () = updating => {}
        _ = events.until("resources/updated") => {}
    }

    client.send("logging/setLevel", json!({"level": "error"})).await.result();
    let late = storage.start().await;
    assert_eq!(client.through(&late).call("test_tool_with_logging").await.messages().len(), 1);
}

#[cfg(all(unix, feature = "cli"))]
async fn two_replicas_serve_one_client_in_turn(storage: Storage) {
    use crate::binary::{Running, command};

    let mut one = Running::start(&mut command(&storage)).await;
    let two = Running::start(&mut command(&storage)).await;
    let (server, other) = (super::serving(&["a"]).era(Era::Legacy), super::serving(&["b"]));
    one.api.add("s", &server, json!({})).await;
    let (caller, key) = two.api.issue(json!({"name": "k", "role": "caller"})).await;
    let client = caller.legacy("/mcp").await;
    let turns = [&one, &two].map(|replica| client.through(&replica.api.with_key(&caller.key)));
    assert_eq!(turns[0].tools().await, ["s_a"]);
    for client in turns.iter().rev().cycle().take(10) {
        assert_eq!(client.call("s_a").await.said(), "a");
    }
    eventually("both have saved their calls", async || two.api.logged().await.len() == 10).await;

    two.api.delete(&key).await.data();
    turns[1].call("s_a").await.error(401);
    // Load cannot break the promise: a replica that is a second behind catches up before it answers.
    let revoked = std::time::Instant::now();
    eventually("the other replica refuses the key", async || {
        let is_due = revoked.elapsed() >= Duration::from_secs(1);
        let is_refused = turns[0].send("ping", json!({})).await.status == 401;
        assert!(is_refused || !is_due, "the key still works after a second");
        is_refused
    })
    .await;
    turns[0].call("s_a").await.error(401);

    let survivor = one.api.legacy("/mcp").await.through(&two.api);
    one.api.add("last", &other, json!({})).await;
    one.child.kill().await.unwrap();
    eventually("the last record is served", async || survivor.tools().await == ["last_b", "s_a"])
        .await;
    assert_eq!(survivor.call("last_b").await.said(), "b");
    assert_eq!(two.api.logged().await.len(), 11);
    two.stop().await;
}
