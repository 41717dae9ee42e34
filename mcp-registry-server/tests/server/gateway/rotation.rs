use mcp_testkit::FakeTool;
use serde_json::json;

use super::{serving, start, text};
use crate::support::{SERVERS, Storage, eventually};

on_both_databases!(the_old_value_works_for_the_grace_period_alone);

async fn the_old_value_works_for_the_grace_period_alone(storage: Storage) {
    let registry = storage.start().await;
    let server = serving(&[]).tool(FakeTool::hanging("hang"));
    registry.add("s", &server, json!({})).await;
    let (first, path) = registry.issue(json!({"name": "k", "expiresInDays": 1})).await;
    let rotate = async |body| registry.post(&format!("{path}/rotate"), body).await.data();

    let key = rotate(json!({"gracePeriodInHours": 48})).await;
    assert_eq!(key["rotatesAt"], key["expiresAt"]);
    let second = registry.with_key(text(&key["shadowValue"]));
    assert!(
        text(&key["value"]).contains('•') && !registry.get(&path).await.text.contains(&second.key)
    );
    assert!(first.get(SERVERS).await.headers["sunset"].to_str().unwrap().ends_with("GMT"));
    assert!(!second.get(SERVERS).await.headers.contains_key("sunset"));

    let call = second.modern("/mcp/s").start_call("hang");
    eventually("the call runs", async || server.calls().len() == 1).await;
    let third =
        registry.with_key(text(&rotate(json!({"gracePeriodInSeconds": 1})).await["shadowValue"]));
    first.get(SERVERS).await.error(401);
    call.await.unwrap().refuses(-32603, "no longer works");
    assert!(second.get(SERVERS).await.error(401).contains("rotated"));
    let key = registry.get(&path).await.data();
    assert!(
        key["rotatesAt"].is_null()
            && text(&key["value"]).ends_with(&third.key[third.key.len() - 4..])
    );

    let key = rotate(json!({"expiresInDays": null})).await;
    assert!(key["shadowValue"].is_null() && key["expiresAt"].is_null());
    third.get(SERVERS).await.error(401);
    registry.with_key(text(&key["value"])).get(SERVERS).await.data();
}

#[tokio::test]
async fn an_expired_key_needs_a_new_lifetime_and_gets_no_grace() {
    let (storage, registry) = start(|_| {}).await;
    let (old, path) = registry.issue(json!({"name": "k"})).await;
    storage.execute("UPDATE api_keys SET expires_at = 1").await;
    let rotate = async |body| registry.post(&format!("{path}/rotate"), body).await;
    assert!(rotate(json!({})).await.error(400).contains("`expiresInDays` is required"));
    rotate(json!({"expiresInDays": 1, "gracePeriodInHours": 1})).await.error(400);
    rotate(json!({"expiresInDays": 1, "grace": 1})).await.error(400);
    let new = registry.with_key(text(&rotate(json!({"expiresInDays": 1})).await.data()["value"]));
    new.post(&format!("{path}/rotate"), json!({})).await.error(403);
    old.get(SERVERS).await.error(401);
}
