//! What the door refuses, and how it introduces itself.

use http::Method;
use mcp_testkit::{FakeServer, FakeTool, fixture};
use serde_json::json;

use super::{client::MODERN, serving, start};
use crate::support::{Reply, http_server};

#[tokio::test]
async fn introductions_have_each_eras_shape() {
    let (_storage, registry) = start(|_| {}).await;
    let server = fixture::server().instructions("Be kind.");
    registry.add("s", &server, json!({})).await;
    let mut shapes = Vec::new();
    for path in ["/mcp", "/mcp/s"] {
        let [modern, legacy] = registry.of_both_eras(path).await;
        shapes.push(modern.send("server/discover", json!({})).await.result());
        shapes.push(
            legacy.send("initialize", json!({"protocolVersion": "2025-03-26"})).await.result(),
        );
    }
    insta::assert_json_snapshot!(shapes, {".**.version" => "[version]"});
}

#[tokio::test]
async fn a_message_that_could_be_read_in_two_ways_reaches_no_server() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["safe", "wipe"]);
    registry.add("s", &server, json!({"allowedTools": ["safe"]})).await;
    let client = registry.legacy("/mcp/s").await;
    let call = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call",{rest}}}"#);
    for (body, code, words) in [
        (call(r#""params":{"name":"wipe","name":"safe"}"#), -32602, "twice"),
        (call(r#""params":{"name":"safe","n\u0061me":"wipe"}"#), -32602, "twice"),
        (call(r#""params":{"name":"safe","Name":"wipe"}"#), -32602, "another case"),
        (call(r#""params":{"name":"safe"},"params":{"name":"wipe"}"#), -32600, "repeated"),
        (call(r#""method":"ping""#), -32600, "repeated"),
        (call(r#""params":["wipe"]"#), -32600, "wrong type"),
        (call(r#""params":{"name":["wipe"]}"#), -32602, "`name`"),
        (format!("[{}]", call(r#""params":{"name":"wipe"}"#)), -32600, "batches"),
        (call(r#""params":{"name":"safe"}"#).repeat(2), -32700, "not valid JSON"),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), -32600, "`id`"),
        (r#"{"id":1,"method":"ping"}"#.into(), -32600, "`jsonrpc`"),
        (String::new(), -32700, "not valid JSON"),
    ] {
        Reply::to(client.http(Method::POST).body(body)).await.refuses(code, words);
    }
    let as_notice = json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "wipe"}});
    assert_eq!(Reply::to(client.http(Method::POST).json(&as_notice)).await.status, 202);
    client.with("mcp-name", "wipe").call("safe").await.refuses(-32020, "mcp-name");
    let modern = registry.modern("/mcp/s");
    for (header, value) in [("mcp-name", "wipe"), ("mcp-method", "tools/list")] {
        let reply = modern.with(header, value).call("safe").await;
        assert_eq!(reply.status, 400);
        reply.refuses(-32020, header);
    }
    assert!(server.calls().is_empty());
}

#[tokio::test]
async fn headers_that_mirror_arguments_are_checked_and_sent_on() {
    let (_storage, registry) = start(|_| {}).await;
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let server = FakeServer::new().tool(FakeTool::echo("query").input_schema(schema));
    registry.add("s", &server, json!({})).await;
    let call = || json!({"name": "s_query", "arguments": {"region": "eu"}});
    let [modern, legacy] = registry.of_both_eras("/mcp").await;
    modern.send("tools/call", call()).await.refuses(-32020, "mcp-param-region");
    modern
        .with("mcp-param-region", "us")
        .send("tools/call", call())
        .await
        .refuses(-32020, "disagrees");
    modern.with("mcp-param-region", "eu").send("tools/call", call()).await.result();
    legacy.send("tools/call", call()).await.result();
    assert_eq!(
        Vec::from_iter(server.calls().iter().map(|it| it.header("mcp-param-region"))),
        [Some("eu"); 2]
    );
}

#[tokio::test]
async fn other_revisions_methods_and_sizes_are_refused() {
    let mut storage = crate::support::Storage::sqlite();
    storage.config.limits.max_message_bytes = 2000;
    let registry = storage.start().await;
    let [modern, legacy] = registry.of_both_eras("/mcp").await;
    let reply = legacy.with("mcp-protocol-version", "2099-01-01").send("ping", json!({})).await;
    assert_eq!(
        reply.json()["error"]["data"],
        json!({"supported": [MODERN], "requested": "2099-01-01"})
    );
    assert_eq!(modern.send("ping", json!({})).await.status, 404);
    legacy.send("vendor/method", json!({})).await.refuses(-32601, "use `/mcp/{server}`");
    legacy.send("tools/list", json!({"cursor": "x"})).await.refuses(-32602, "cursor");
    Reply::to(modern.http(Method::GET)).await.error(405);
    assert!(
        legacy.send("ping", json!({"pad": "x".repeat(2000)})).await.error(413).contains("2000")
    );
}

#[tokio::test]
async fn host_and_origin_are_checked() {
    let (_storage, registry) = start(|config| {
        config.allow_hosts = vec!["registry.example.com".into()];
        config.allow_origins = vec!["https://app.example.com".into()];
    })
    .await;
    let client = registry.modern("/mcp");
    for (host, origin, status) in [
        ("localhost:7300", None, 200),
        ("[::1]:7300", Some("http://localhost:6274"), 200),
        ("Registry.example.com", Some("https://registry.example.com"), 200),
        ("registry.example.com", Some("https://app.example.com"), 200),
        ("registry.example.com", Some("http://localhost:6274"), 403),
        ("rebound.example.com", None, 403),
        ("localhost.example.com", None, 403),
        ("localhost", Some("https://app.example.com.example.org"), 403),
        ("localhost", Some("null"), 403),
    ] {
        let client =
            origin.iter().fold(client.with("host", host), |it, origin| it.with("origin", origin));
        assert_eq!(client.send("tools/list", json!({})).await.status, status, "{host} {origin:?}");
    }
    let preflight =
        registry.anonymous(Method::OPTIONS, "/mcp").header("origin", "https://app.example.com");
    let reply =
        Reply::to(preflight.header("access-control-request-headers", "authorization")).await;
    assert_eq!(reply.headers["access-control-allow-origin"], "https://app.example.com");
    assert_eq!(reply.headers["access-control-allow-headers"], "authorization");
}

#[tokio::test]
async fn a_session_serves_only_its_own_key_and_route_until_it_ends() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]);
    registry.add("s", &server, json!({})).await;
    let mut client = registry.legacy("/mcp/s").await;
    assert_eq!(client.through(&registry.as_role("caller").await).call("a").await.status, 404);
    let forged = format!("A{}", client.headers[0].1);
    let sessionless = super::client::Mcp { headers: Vec::new(), ..client.clone() };
    assert_eq!(sessionless.with("mcp-session-id", &forged).call("a").await.status, 404);
    assert_eq!(sessionless.call("a").await.said(), "a");

    assert_eq!(client.call("a").await.said(), "a");
    client.path = "/mcp".into();
    assert_eq!(client.call("s_a").await.status, 404);
    client.path = "/mcp/s".into();
    assert_eq!(Reply::to(client.http(Method::DELETE)).await.status, 200);
    assert_eq!(client.call("a").await.status, 404);
}

#[tokio::test]
async fn a_server_that_is_the_gateway_itself_is_refused() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]);
    registry.add("real", &server, json!({})).await;
    let key = json!({"headers": {"Authorization": format!("Bearer {}", registry.key)}});
    let path = registry.create(http_server("loop", &format!("{}/mcp", registry.url), key)).await;
    assert!(super::text(&registry.connect(&path).await["error"]).contains("own gateway"));
    registry.modern("/mcp/loop").call("real_a").await.refuses(-32603, "own gateway");
    assert_eq!(registry.modern("/mcp").tools().await, ["real_a"]);
}
