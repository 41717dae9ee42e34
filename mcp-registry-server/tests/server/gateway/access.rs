use http::Method;
use mcp_testkit::{Era, FakeTool, Reply, fixture};
use serde_json::json;

use super::{serving, start};
use crate::support;

#[tokio::test]
async fn limits_bind_listing_and_calling_alike_on_every_route() {
    let (_storage, registry) = start(|_| {}).await;
    let (docs, crm) = (serving(&["read", "write", "wipe", "drop"]), serving(&["find"]));
    let rules = json!({"allowedTools": ["read", "write", "drop"], "deniedTools": ["drop"]});
    let path = registry.add("docs", &docs, rules).await;
    registry.add("crm", &crm, json!({})).await;
    assert_eq!(registry.modern("/mcp").tools().await, ["crm_find", "docs_read", "docs_write"]);

    let limited =
        registry.caller_limited_to(json!([{"server": "docs", "tools": ["read", "wipe"]}])).await;
    for (route, prefix) in [("/mcp", "docs_"), ("/mcp/docs", "")] {
        for client in limited.of_both_eras(route).await {
            assert_eq!(client.tools().await, [format!("{prefix}read")]);
            assert_eq!(client.call(&format!("{prefix}read")).await.said(), "read");
            for tool in ["write", "wipe", "drop", "READ", "missing"] {
                client.call(&format!("{prefix}{tool}")).await.refuses(-32602, "unknown tool");
            }
        }
    }
    let report = limited.post(&format!("{path}/call-tool"), json!({"name": "write"})).await.data();
    assert_eq!(report["outcome"], "refused");
    limited.modern("/mcp").call("crm_find").await.refuses(-32602, "unknown tool");
    limited.modern("/mcp/crm").call("find").await.error(404);
    assert!(crm.calls().is_empty() && docs.calls().iter().all(|call| call.name() == "read"));

    registry.put(&path, json!({"disabled": true})).await.data();
    assert!(limited.modern("/mcp").tools().await.is_empty());
    limited.modern("/mcp").call("docs_read").await.refuses(-32602, "unknown tool");
    limited.modern("/mcp/docs").call("read").await.refuses(-32602, "disabled");
    limited.modern("/mcp/docs").send("tools/list", json!({})).await.refuses(-32602, "disabled");
}

#[tokio::test]
async fn a_key_limited_to_some_tools_gets_nothing_else_of_the_server() {
    let (_storage, registry) = start(|_| {}).await;
    let server = fixture::server();
    registry.add("s", &server, json!({})).await;
    let limited =
        registry.caller_limited_to(json!([{"server": "s", "tools": ["test_simple_text"]}])).await;
    let [modern, legacy] = limited.of_both_eras("/mcp/s").await;
    let params = json!({"uri": "test://static-text"});
    for client in [&modern, &legacy] {
        for method in [
            "resources/list",
            "resources/templates/list",
            "resources/read",
            "resources/subscribe",
            "prompts/list",
            "prompts/get",
            "completion/complete",
            "tasks/get",
            "tasks/list",
            "vendor/run",
        ] {
            client.send(method, params.clone()).await.refuses(-32601, "");
        }
    }
    let offered = modern.send("server/discover", json!({})).await.result()["capabilities"].take();
    assert_eq!(offered, json!({"tools": {"listChanged": true}, "logging": {}}));

    let mut events = modern.listen(&["test://watched-resource"]).await;
    server.notify("notifications/resources/updated", json!({"uri": "test://watched-resource"}));
    server.notify("notifications/prompts/list_changed", json!({}));
    server.notify("notifications/tools/list_changed", json!({}));
    assert_eq!(events.next().await.unwrap()["method"], "notifications/tools/list_changed");
    let harmless = ["server/discover", "subscriptions/listen", "tools/list"];
    assert!(
        server.methods().iter().all(|method| harmless.contains(&&**method)),
        "{:?}",
        server.methods()
    );
}

#[tokio::test]
async fn unknown_methods_and_unlisted_tools_pass_only_where_no_rule_applies() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"])
        .on("vendor/run", Reply::text("ran"))
        .on("tools/call", Reply::text("lenient"));
    let path = registry.add("s", &server, json!({})).await;
    let client = registry.modern("/mcp/s");
    assert_eq!(client.send("vendor/run", json!({})).await.said(), "ran");
    assert_eq!(client.call("A").await.said(), "lenient");
    client.send("Tools/Call", json!({"name": "a"})).await.refuses(-32601, "does not pass");

    registry.put(&path, json!({"deniedTools": ["a"]})).await.data();
    client.send("vendor/run", json!({})).await.refuses(-32601, "does not pass");
    client.call("A").await.refuses(-32602, "unknown tool");
}

#[tokio::test]
async fn a_key_is_needed_stays_in_its_project_and_never_goes_upstream() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&[]).era(Era::Legacy).require_token("stored").tool(FakeTool::echo("echo"));
    let path =
        registry.add("s", &server, json!({"headers": {"Authorization": "Bearer stored"}})).await;
    support::Reply::to(registry.anonymous(Method::POST, "/mcp/s")).await.error(401);
    let other = registry.post("/v2/projects", json!({"name": "other"})).await.data();
    let other = registry.with_key(super::text(&other["apiKey"]["value"]));
    let by_id = format!("/mcp/{}", path.rsplit('/').next().unwrap());
    other.modern(&by_id).call("echo").await.error(404);
    assert!(other.modern("/mcp").tools().await.is_empty());

    let caller = registry.as_role("caller").await;
    let client = caller.modern(&by_id).with("confident_api_key", &caller.key).with("cookie", "c=1");
    client.call("echo").await.result();
    let sent = format!("{:?}", server.http_requests());
    assert!(sent.contains("echo") && !sent.contains(&caller.key) && !sent.contains("c=1"));
    assert!(other.logged().await.is_empty());
    for route in [
        "/v2/calls",
        "/v2/calls/counts",
        &format!("{path}/pending-tools"),
        &format!("{path}/tool-history"),
    ] {
        caller.get(route).await.error(403);
    }
    caller.post(&format!("{path}/approve-tools"), json!({})).await.error(403);
}

#[tokio::test]
async fn an_untrusted_command_is_not_launched() {
    let (_storage, registry) = start(|_| {}).await;
    let (server, editor) = (serving(&["a"]), registry.as_role("editor").await);
    let path = editor.create(support::stdio_server("s", &server)).await;
    editor.modern("/mcp/s").call("a").await.refuses(-32603, "mcp-registry trust");
    assert!(editor.modern("/mcp").tools().await.is_empty() && server.children().is_empty());
    registry.post(&format!("{path}/trust"), json!({"revision": 1})).await.data();
    assert_eq!(editor.modern("/mcp").tools().await, ["s_a"]);
}
