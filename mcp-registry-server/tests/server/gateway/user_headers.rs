use http::Method;
use mcp_testkit::{Era, FakeOAuth, FakeServer, FakeTool, Reply};
use serde_json::json;

use super::{client::Mcp, start};
use crate::support;

fn whoami() -> FakeServer {
    FakeServer::new()
        .tool(FakeTool::from_fn("whoami", |call| Reply::text(call.token().unwrap_or("nobody"))))
        .tool(FakeTool::text("diary", "dear diary").only_for("ada-s3cret"))
}

fn as_user(client: &Mcp, token: &str) -> Mcp {
    client.with("x-upstream-authorization", &format!("Bearer {token}"))
}

#[tokio::test]
async fn users_of_one_key_get_their_own_sessions_and_tools_and_none_is_stored() {
    for era in [Era::Modern, Era::Legacy] {
        let (storage, registry) = start(|_| {}).await;
        let server = whoami().era(era);
        let settings =
            json!({"userHeaders": ["Authorization"], "headers": {"Authorization": "Bearer team"}});
        let path = registry.add("s", &server, settings).await;
        for (route, prefix) in [("/mcp", "s_"), ("/mcp/s", "")] {
            let (team, name) = (registry.modern(route), |tool| format!("{prefix}{tool}"));
            let (ada, bob) = (as_user(&team, "ada-s3cret"), as_user(&team, "bob-s3cret"));
            assert_eq!(ada.call(&name("diary")).await.said(), "dear diary");
            assert_eq!(ada.tools().await, [name("whoami"), name("diary")]);
            for (client, token) in [(&bob, "Bearer bob-s3cret"), (&team, "Bearer team")] {
                assert_eq!(client.tools().await, [name("whoami")]);
                assert!(!client.call(&name("whoami")).await.said().contains("s3cret"));
                let sent =
                    server.http_requests().into_iter().rfind(|it| it.method == "POST").unwrap();
                assert_eq!(sent.headers["authorization"], token);
                client.call(&name("diary")).await.refuses(-32602, "");
            }
        }
        // One for each of the three, and one for the discovery.
        assert_eq!(server.sessions_opened(), if era == Era::Legacy { 4 } else { 0 });
        assert!(!registry.get(&path).await.text.contains("diary"));
        assert!(!registry.get(&format!("{path}/tool-history")).await.text.contains("diary"));
        registry.listening.stop().await;
        let stored = std::fs::read(storage.config.data_dir.join("registry.db")).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains("s3cret"));
    }
}

#[tokio::test]
async fn a_header_with_no_stored_value_is_required_and_no_other_is_taken() {
    let (_storage, registry) = start(|_| {}).await;
    let server = whoami();
    registry.add("s", &server, json!({"userHeaders": ["Authorization"]})).await;
    let (client, merged) = (registry.modern("/mcp/s"), registry.modern("/mcp"));
    client.call("whoami").await.refuses(-32602, "X-Upstream-Authorization");
    merged.call("s_whoami").await.refuses(-32602, "X-Upstream-Authorization");
    let listed = merged.send("tools/list", json!({})).await.result();
    assert_eq!(listed["_meta"]["mcp-registry/unavailable"][0]["server"], "s");
    client.with("x-upstream-authorization", "").call("whoami").await.refuses(-32602, "empty");
    let ada = as_user(&client, "ada");
    ada.with("x-upstream-x-admin", "1").call("whoami").await.refuses(-32602, "does not take");
    ada.with("x-upstream-host", "a").call("whoami").await.error(400);
    as_user(&ada, "bob").call("whoami").await.error(400);
    assert!(server.http_requests().is_empty());
}

#[tokio::test]
async fn on_the_merged_route_a_credential_reaches_only_the_server_that_it_must_be_for() {
    let (_storage, registry) = start(|_| {}).await;
    let (one, two, plain) = (whoami(), whoami(), whoami());
    registry.add("one", &one, json!({"userHeaders": ["Authorization"]})).await;
    registry.add("plain", &plain, json!({})).await;
    let client = as_user(&registry.modern("/mcp"), "bob");
    assert_eq!(client.call("one_whoami").await.said(), "bob");
    assert_eq!(client.call("plain_whoami").await.said(), "nobody");

    registry.add("two", &two, json!({"userHeaders": ["authorization"]})).await;
    assert_eq!(client.tools().await, ["plain_whoami"]);
    client.call("two_whoami").await.refuses(-32602, "must not reach the wrong one");
    assert!(two.http_requests().is_empty());
    let limited = registry.caller_limited_to(json!([{"server": "one"}])).await;
    assert_eq!(client.through(&limited).tools().await, ["one_whoami"]);
}

#[tokio::test]
async fn a_users_token_replaces_the_registrys_oauth_token() {
    let (_storage, registry) = start(|_| {}).await;
    let (oauth, server) = (FakeOAuth::new().client("id", "secret"), whoami());
    let config = json!({"clientId": "id", "clientSecret": "secret", "tokenUrl": oauth.token_url()});
    let settings = json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": config, "userHeaders": ["Authorization"]});
    registry.add("s", &server, settings).await;
    let client = registry.modern("/mcp/s");
    assert_eq!(as_user(&client, "bob").call("whoami").await.said(), "bob");
    client.call("whoami").await.result();
    assert_eq!([server.calls()[1].token().unwrap()], *oauth.issued());
}

#[tokio::test]
async fn an_editor_lends_a_credential_to_review_a_server_that_requires_one() {
    let (_storage, registry) = start(|_| {}).await;
    let server = whoami();
    let path =
        registry.add("s", &server, json!({"userHeaders": ["Authorization"], "pinned": true})).await;
    let bob = as_user(&registry.modern("/mcp"), "bob");
    bob.call("s_whoami").await.refuses(-32602, "held");

    let connect = registry.request(Method::POST, &format!("{path}/connect"));
    support::Reply::to(connect.header("x-upstream-authorization", "Bearer ada-s3cret"))
        .await
        .data();
    registry.post(&format!("{path}/approve-tools"), json!({})).await.data();
    assert_eq!(bob.tools().await, ["s_whoami"]);
    assert_eq!(bob.call("s_whoami").await.said(), "bob");
    assert!(registry.modern("/mcp").tools().await.is_empty());
}

#[tokio::test]
async fn on_the_merged_route_an_editor_cannot_attract_callers_credentials() {
    let mut storage = support::Storage::sqlite();
    storage.config.allow_networks.push("127.0.0.1/32".parse().unwrap());
    let (registry, server) = (storage.start().await, whoami());
    let editor = registry.as_role("editor").await;
    let path = editor.add("s", &server, json!({"userHeaders": ["Authorization"]})).await;
    let client = as_user(&registry.modern("/mcp"), "bob");
    assert!(client.tools().await.is_empty());
    client.call("s_whoami").await.refuses(-32602, "mcp-registry trust");
    assert!(server.http_requests().is_empty());

    let limited = registry.caller_limited_to(json!([{"server": "s"}])).await;
    assert_eq!(client.through(&limited).call("s_whoami").await.said(), "bob");
    registry.post(&format!("{path}/trust"), json!({})).await.data();
    assert_eq!(client.call("s_whoami").await.said(), "bob");
}

#[tokio::test]
async fn a_refused_token_is_named_as_such_only_if_it_is_the_callers_and_nothing_has_run() {
    let renewable = json!({"reason": "upstream_unauthorized"});
    let data = |reply: support::Reply| {
        reply.refuses(-32603, "refused");
        reply.messages().pop().unwrap()["error"]["data"].take()
    };
    for era in [Era::Modern, Era::Legacy] {
        for (route, tool) in [("/mcp", "s_whoami"), ("/mcp/s", "whoami")] {
            let (_storage, registry) = start(|_| {}).await;
            let server = whoami().era(era).require_token("good");
            let settings = json!({"userHeaders": ["Authorization"], "headers": {"Authorization": "Bearer good"}});
            registry.add("s", &server, settings).await;
            let clients = registry.as_role("caller").await.of_both_eras(route).await;
            for client in &clients {
                assert_eq!(data(as_user(client, "expired").call(tool).await), renewable);
                as_user(client, "good").call(tool).await.result();
            }
            if route == "/mcp" {
                let listed = as_user(&clients[0], "expired").send("tools/list", json!({})).await;
                let unavailable = &listed.result()["_meta"]["mcp-registry/unavailable"];
                assert_eq!(unavailable[0]["reason"], renewable["reason"]);
            } else {
                let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
                for (client, method) in clients.iter().zip(["server/discover", "initialize"]) {
                    assert_eq!(
                        data(as_user(client, "expired").send(method, hello.clone()).await),
                        renewable
                    );
                }
            }

            server.revoke("good");
            let client = as_user(&clients[0], "good");
            let later_step = json!({"name": tool, "requestState": "of the server"});
            assert_eq!(data(client.call(tool).await), renewable);
            assert_eq!(data(client.send("tools/call", later_step).await), json!(null));
            assert_eq!(data(registry.modern(route).call(tool).await), json!(null));
            assert_eq!(server.calls().len(), 2);
        }
    }
}
