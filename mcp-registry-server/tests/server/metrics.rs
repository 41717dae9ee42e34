//! `/metrics`.

use mcp_testkit::{FakeServer, FakeTool};
use reqwest::Method;
use serde_json::json;

use crate::support::{Api, Reply, SERVERS, Storage, http_server};

async fn ask(api: &Api, path: &str, method: &str, tool: &str) {
    let params = json!({"name": tool, "arguments": {}});
    api.post(path, json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await;
}

#[tokio::test]
async fn only_an_operator_reads_the_metrics() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    assert_eq!(Reply::to(registry.anonymous(Method::GET, "/metrics")).await.status, 401);
    assert_eq!(registry.as_role("editor").await.get("/metrics").await.status, 403);
    let reply = registry.get("/metrics").await;
    assert!(reply.headers["content-type"].as_bytes().starts_with(b"application/openmetrics-text"));
    assert!(reply.text.ends_with("# EOF\n"));
}

#[tokio::test]
async fn requests_and_calls_are_counted_under_labels_that_no_caller_chooses() {
    let server =
        FakeServer::new().tool(FakeTool::echo("echo")).tool(FakeTool::failing("bad", "no"));
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let path = registry.create(http_server(r#"say "hi""#, &server.url(), json!({}))).await;
    let gateway = path.replace(SERVERS, "/mcp");
    for tool in ["echo", "echo", "bad"] {
        ask(&registry, &gateway, "tools/call", tool).await;
    }
    ask(&registry, "/mcp", "tools/call", "invented").await;
    ask(&registry, "/mcp", "invented/method", "").await;
    registry.get(&format!("{SERVERS}/invented")).await;
    Reply::to(registry.request(Method::from_bytes(b"invented").unwrap(), "/invented")).await;

    let text = registry.get("/metrics").await.text;
    for line in [
        r#"tool_call_duration_seconds_count{server="say \"hi\"",outcome="ok"} 2"#,
        r#"tool_call_duration_seconds_count{server="say \"hi\"",outcome="tool_error"} 1"#,
        r#"tool_call_duration_seconds_count{server="",outcome="refused"} 1"#,
        r#"gateway_request_duration_seconds_count{method="tools/call",outcome="result"} 3"#,
        r#"gateway_request_duration_seconds_count{method="_OTHER",outcome="error"} 1"#,
        r#"http_request_duration_seconds_count{method="GET",route="/v2/mcp-servers/{id}",status="404"} 1"#,
        r#"http_request_duration_seconds_count{method="_OTHER",route="unmatched",status="404"} 1"#,
        "gateway_upstreams 1",
        "gateway_active_requests 0",
    ] {
        assert!(text.contains(&format!("\nmcp_registry_{line}\n")), "{line}\n{text}");
    }
    assert!(!text.contains("invented"));
}

#[tokio::test]
async fn servers_beyond_two_hundred_share_one_label() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    for index in 0..203 {
        let name = format!("server{index}");
        registry
            .create(json!({"name": name, "transport": "STDIO", "command": "x", "disabled": true}))
            .await;
        ask(&registry, &format!("/mcp/{name}"), "tools/call", "any").await;
    }
    let text = registry.get("/metrics").await.text;
    assert_eq!(text.matches("tool_call_duration_seconds_count").count(), 201);
    assert!(text.contains(r#"_count{server="_OTHER",outcome="refused"} 3"#), "{text}");
}
