use futures_util::future::join_all;
use serde_json::json;

use super::{client::Mcp, serving, start};
use crate::support::{Storage, eventually};

on_both_databases!(replicas_share_a_rate_within_the_stated_error, a_rate_outlasts_a_restart);

impl Mcp {
    /// How many of `count` calls at once are admitted.
    async fn admitted(&self, tool: &str, count: usize) -> usize {
        let replies = join_all((0..count).map(|_| self.call(tool))).await;
        replies.iter().filter(|reply| reply.result()["isError"] != true).count()
    }
}

#[tokio::test]
async fn a_call_must_fit_every_rate_and_a_refused_one_uses_up_none() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]);
    registry.add("s", &server, json!({"rate": "9/day"})).await;
    registry
        .post("/v2/groups", json!({"name": "team", "allServers": true, "rate": "6/day"}))
        .await
        .data();
    let (ann, path) =
        registry.issue(json!({"name": "ann", "groups": ["team"], "rate": "2/day"})).await;
    let (bob, _) = registry.issue(json!({"name": "bob", "groups": ["team"]})).await;

    for (client, admitted, owner) in [
        (ann.modern("/mcp/s"), 2, "this key, which is 2/day"),
        (bob.legacy("/mcp/s").await, 4, "group `team`, which is 6/day"),
        (registry.modern("/mcp/s"), 3, "MCP server `s`, which is 9/day"),
    ] {
        assert_eq!(client.admitted("a", 20).await, admitted);
        let refusal = client.call("a").await;
        let seconds = &refusal.result()["_meta"]["retryAfterSeconds"];
        let said = refusal.said();
        assert!(
            said.contains(owner) && said.ends_with(&format!("again in {seconds} seconds")),
            "{said}"
        );
    }
    assert_eq!(server.calls().len(), 9);
    assert_eq!(ann.modern("/mcp/s").tools().await, ["a"]);

    let refusal = ann.post("/v2/mcp-servers/s/call-tool", json!({"name": "a"})).await;
    refusal.error(429);
    let seconds: u32 = refusal.headers["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((43_000..=43_200).contains(&seconds), "{seconds}");

    registry.add("free", &server, json!({})).await;
    registry.put(&path, json!({"groups": [], "servers": null, "rate": "1/s"})).await.data();
    let client = ann.modern("/mcp/free");
    assert!((1..20).contains(&client.admitted("a", 20).await));
    eventually("the allowance comes back", async || client.admitted("a", 1).await == 1).await;
}

async fn replicas_share_a_rate_within_the_stated_error(storage: Storage) {
    let (first, second) = (storage.start().await, storage.start().await);
    let server = serving(&["a"]);
    first.add("s", &server, json!({})).await;
    let (key, _) = first.issue(json!({"name": "k", "role": "caller", "rate": "50/day"})).await;
    let clients = [key.modern("/mcp/s"), second.with_key(&key.key).modern("/mcp/s")];
    let admitted: usize =
        join_all(clients.iter().map(|it| it.admitted("a", 80))).await.iter().sum();
    assert!((50..=55).contains(&admitted), "{admitted}");
}

async fn a_rate_outlasts_a_restart(storage: Storage) {
    let (registry, server) = (storage.start().await, serving(&["a"]));
    registry.add("s", &server, json!({"rate": "3/day"})).await;
    assert_eq!(registry.modern("/mcp/s").admitted("a", 5).await, 3);
    registry.listening.stop().await;
    assert_eq!(storage.start().await.modern("/mcp/s").admitted("a", 5).await, 0);
}
