//! A server that repeats its credentials shows them to no caller.

use mcp_testkit::{Call, Era, FakeServer, FakeTool, Reply};
use serde_json::json;

use super::start;
use crate::support::{stdio_server, with};

const SECRET: &str = "sk-live-4f9a8b7c6d5e4f3a2b1c";

fn indiscreet() -> FakeServer {
    let said = format!("the token is {SECRET}");
    let talkative = FakeTool::from_fn("tell", |call: &Call| {
        call.log("error", SECRET);
        Reply::structured(json!({SECRET: [format!("Bearer {SECRET}")]}))
    });
    let refusing = FakeTool::new("refuse", Reply::error_with(-1, &said, json!({"said": said})));
    (FakeServer::new().name(SECRET).instructions(&said))
        .tools([talkative.description(&said), refusing])
        .resource("note:///env", &said)
        .prompt("p", &said)
}

#[tokio::test]
async fn nothing_that_a_server_sends_holds_its_credentials() {
    let (_storage, registry) = start(|_| {}).await;
    let (by_url, launched) = (indiscreet(), indiscreet().era(Era::Legacy));
    let headers = json!({"headers": {"X-Api-Key": SECRET}, "userHeaders": ["X-Api-Key"]});
    let mut command = stdio_server("launched", &launched);
    command["env"] = with(command["env"].take(), json!({"SERVICE_TOKEN": SECRET}));
    let paths = [registry.add("by_url", &by_url, headers).await, registry.create(command).await];
    let caller = registry.as_role("caller").await;

    let mut clients = Vec::from(caller.of_both_eras("/mcp/by_url").await);
    clients.extend(caller.of_both_eras("/mcp/launched").await);
    // The stored value is not sent in this session, and the server knows it all the same.
    clients.push(caller.modern("/mcp/by_url").with("x-upstream-x-api-key", "my-own-value"));
    for client in clients {
        let handshake = if client.is_modern { "server/discover" } else { "initialize" };
        for (method, params) in [
            (handshake, json!({})),
            ("tools/list", json!({})),
            ("tools/call", json!({"name": "tell"})),
            ("tools/call", json!({"name": "refuse"})),
            ("resources/read", json!({"uri": "note:///env"})),
            ("prompts/get", json!({"name": "p"})),
        ] {
            let text = client.send(method, params).await.text;
            assert!(text.contains("[redacted]") && !text.contains(SECRET), "{method}: {text}");
        }
    }
    for path in paths {
        let connected = registry.connect(&path).await.to_string();
        let history = registry.get(&format!("{path}/tool-history")).await.text;
        let merged = caller.modern("/mcp").send("tools/list", json!({})).await.text;
        for text in [connected, history, merged] {
            assert!(text.contains("[redacted]") && !text.contains(SECRET), "{text}");
        }
    }
}
