//! Keys, roles and projects.

use http::Method;
use mcp_core::ToolFilter;
use serde_json::{Value, json};

use crate::support::{Api, Reply, SERVERS, Storage, eventually, http_server};

on_both_databases!(
    a_project_is_closed_to_other_keys_and_takes_its_own_with_it,
    a_key_stops_at_once_when_deactivated_revoked_or_expired,
    a_grant_follows_a_rename_but_not_a_new_server_of_that_name,
);

fn named(name: &str) -> Value {
    http_server(name, "https://example.com/mcp", json!({}))
}

#[tokio::test]
async fn every_described_route_checks_the_key_and_its_role() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (caller, editor) = (registry.as_role("caller").await, registry.as_role("editor").await);
    let document = registry.get("/openapi.json").await.json();
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() >= 10);
    for (path, operations) in paths.iter().filter(|(path, _)| path.starts_with("/v2")) {
        let for_operators = ["/v2/projects", "/v2/organization", "/v2/people", "/trust"]
            .iter()
            .any(|p| path.contains(p));
        let for_callers = ["/call-tool", "/sign-in", "/search"].iter().any(|it| path.ends_with(it));
        let path = path.replace("{apiKeyId}", "1").replace("/search", "/search?query=a");
        for method in operations.as_object().unwrap().keys() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let for_operators = for_operators || path.contains("/groups") && method != Method::GET;
            let body = match path.rsplit('/').next().unwrap() {
                "rotate" => json!({}),
                "{person}" => json!({"disabled": true}),
                "withdraw-approval" => json!({"tools": []}),
                "apply" => json!({"text": ""}),
                _ => json!({"name": "x"}),
            };
            let send = |api: &Api| Reply::to(api.request(method.clone(), &path).json(&body));
            Reply::to(registry.anonymous(method.clone(), &path)).await.error(401);
            send(&registry.with_key("unknown")).await.error(401);
            assert_eq!(send(&caller).await.status == 403, !for_callers, "{method} {path}");
            assert_eq!(send(&editor).await.status == 403, for_operators, "{method} {path}");
        }
    }
}

#[tokio::test]
async fn the_sdks_header_carries_a_key_too() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let request =
        registry.anonymous(Method::GET, SERVERS).header("CONFIDENT_API_KEY", &registry.key);
    assert_eq!(Reply::to(request).await.headers["cache-control"], "no-store");
}

async fn a_project_is_closed_to_other_keys_and_takes_its_own_with_it(storage: Storage) {
    let registry = storage.start().await;
    let made = registry.post("/v2/projects", json!({"name": "other"})).await.data();
    let id = made["project"]["id"].as_str().unwrap();
    let other = registry.with_key(made["apiKey"]["value"].as_str().unwrap());
    let (ours, theirs) = (registry.create(named("twin")).await, other.create(named("twin")).await);

    other.get(&ours).await.error(404);
    other.put(&ours, json!({})).await.error(404);
    other.post(&format!("{ours}/connect"), Value::Null).await.error(404);
    other.delete(&ours).await.error(404);
    assert_eq!(other.get(SERVERS).await.data()["totalMcpServers"], 1);

    let get_there =
        |api: &Api| Reply::to(api.request(Method::GET, &theirs).header("X-Project-Id", id));
    registry.get(&theirs).await.error(404);
    get_there(&registry).await.data();
    get_there(&registry.as_role("editor").await).await.error(403);

    registry.delete(&format!("/v2/projects/{id}")).await.data();
    other.get(SERVERS).await.error(401);
    assert_eq!(get_there(&registry).await.error(404), "no such project");
    registry.get(&ours).await.data();
}

async fn a_key_stops_at_once_when_deactivated_revoked_or_expired(storage: Storage) {
    let registry = storage.start().await;
    let (editor, key) = registry.issue(json!({"name": "k"})).await;
    editor.get(SERVERS).await.data();
    let was_used = async || registry.get(&key).await.data()["lastUsed"].is_string();
    eventually("the use is noted", was_used).await;

    registry.put(&key, json!({"valid": false})).await.data();
    assert!(editor.get(SERVERS).await.error(401).contains("deactivated"));
    registry.put(&key, json!({"valid": true})).await.data();
    editor.get(SERVERS).await.data();
    registry.delete(&key).await.data();
    editor.get(SERVERS).await.error(401);

    let (brief, _) = registry.issue(json!({"name": "k", "expiresInDays": 1})).await;
    storage.execute("UPDATE api_keys SET expires_at = expires_at - 86400000").await;
    assert!(brief.get(SERVERS).await.error(401).contains("expired"));
}

#[tokio::test]
async fn the_last_operator_key_cannot_be_removed() {
    let mut storage = Storage::sqlite();
    storage.config.operator_key = None;
    let registry = storage.start().await;
    let key = registry.listening.registry().first_operator_key().await.unwrap().unwrap();
    let first = registry.with_key(key.expose());
    let own = format!("{}/1", first.keys_path().await);
    first.delete(&own).await.error(409);
    first.put(&own, json!({"valid": false})).await.error(409);
    first.as_role("operator").await.delete(&own).await.data();
}

async fn a_grant_follows_a_rename_but_not_a_new_server_of_that_name(storage: Storage) {
    let registry = storage.start().await;
    let path = registry.create(named("docs")).await;
    let servers = json!([{"server": "docs", "tools": ["search"]}]);
    let (caller, _) =
        registry.issue(json!({"name": "k", "role": "caller", "servers": servers})).await;
    let service = registry.listening.registry();
    let who = service.authenticate(&caller.key, None).await.unwrap();
    let granted = service.usable_server(&who, "docs").await.unwrap();
    assert_eq!(who.grant(&granted.id), Some(&ToolFilter::only(["search"])));

    registry.put(&path, json!({"name": "manuals"})).await.data();
    registry.create(named("docs")).await;
    assert_eq!(service.usable_server(&who, "manuals").await.unwrap().id, granted.id);
    assert_eq!(service.usable_server(&who, "docs").await.unwrap_err().status_and_code().0, 404);
}
