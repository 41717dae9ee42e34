//! The connect route, against servers that speak the real protocol.

use std::time::Duration;

use mcp_testkit::{Era, FakeServer, FakeTool, Fault, Gate, samples};
use serde_json::{Value, json};

use crate::support::{SERVERS, Storage, http_server, stdio_server};

on_both_databases!(
    tools_are_stored_whole_and_survive_a_restart,
    update_resets_connected_and_a_failure_keeps_the_tools,
    an_outcome_is_dropped_if_the_record_changed_meanwhile,
);

fn adder() -> FakeServer {
    FakeServer::new().tool(FakeTool::add("add"))
}

async fn tools_are_stored_whole_and_survive_a_restart(storage: Storage) {
    let definition = r#"{"name":"wide","inputSchema":{"maximum":123456789012345678901234567890},"title":"T\u0000","x-new":[1.10]}"#;
    let server = FakeServer::new().tool(FakeTool::echo("wide").raw_definition(definition));
    let registry = storage.start().await;
    let path = registry.create(stdio_server("files", &server)).await;
    assert_eq!(registry.connect(&path).await["connected"], true);
    registry.listening.stop().await;
    server.wait_for_children_to_end().await;

    let registry = storage.start().await;
    let record = registry.get(&path).await;
    let shown = r#"[{"name":"wide","description":null,"inputSchema":{"maximum":123456789012345678901234567890},"annotations":null,"title":"T\u0000","x-new":[1.10]}]"#;
    assert!(record.text.contains(shown), "{}", record.text);
    let row = &registry.get(SERVERS).await.data()["mcpServers"][0];
    assert_eq!((&row["connected"], &row["toolCount"]), (&json!(true), &json!(1)));
}

async fn update_resets_connected_and_a_failure_keeps_the_tools(storage: Storage) {
    let (server, registry) = (adder(), storage.start().await);
    let path = registry.create(http_server("sums", &server.url(), json!({}))).await;
    assert!(server.http_requests().is_empty(), "creating must not connect");
    let tools = registry.connect(&path).await["availableTools"].take();
    assert_eq!(tools[0]["name"], "add");

    let updated = registry.put(&path, json!({})).await.data();
    assert_eq!((&updated["connected"], &updated["availableTools"]), (&json!(false), &tools));

    assert_eq!(registry.connect(&path).await["connected"], true);
    server.set_faults([Fault::Status(500)]);
    assert_eq!(registry.connect(&path).await["availableTools"], json!([]));
    let record = registry.get(&path).await.data();
    assert_eq!((&record["connected"], &record["availableTools"]), (&json!(false), &tools));
}

async fn an_outcome_is_dropped_if_the_record_changed_meanwhile(storage: Storage) {
    let registry = storage.start().await;
    for is_deleted in [false, true] {
        let gate = Gate::new();
        let server = adder().hold("tools/list", &gate);
        let name = format!("deleted {is_deleted}");
        let path = registry.create(http_server(&name, &server.url(), json!({}))).await;
        let change = async {
            server.wait_for("tools/list").await;
            match is_deleted {
                true => registry.delete(&path).await.data(),
                false => registry.put(&path, json!({"description": "new"})).await.data(),
            };
            gate.open();
        };
        tokio::join!(registry.connect(&path), change);

        let record = registry.get(&path).await;
        if is_deleted {
            record.error(404);
        } else {
            assert_eq!(record.data()["connected"], false);
            assert_eq!(record.data()["availableTools"], Value::Null);
        }
    }
}

#[tokio::test]
async fn stored_headers_are_sent_and_the_api_key_is_not() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let server = adder().era(Era::Legacy).require_header("X-Api-Key", "upstream-key");
    for (name, url) in [("streamable", server.url()), ("sse", server.sse_url())] {
        let headers = json!({"headers": {"X-Api-Key": "upstream-key"}});
        let path = registry.create(http_server(name, &url, headers)).await;
        assert_eq!(registry.connect(&path).await["error"], Value::Null);
    }
    assert!(!format!("{:?}", server.http_requests()).contains(&registry.key));
}

#[tokio::test]
async fn unusable_tools_are_reported_and_the_rest_are_kept() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let server = FakeServer::new().tools(samples::odd_definitions());
    let path = registry.create(http_server("odd", &server.url(), json!({}))).await;
    let verdict = registry.connect(&path).await;
    assert_eq!(verdict["availableTools"].as_array().unwrap().len(), 2);
    assert_eq!(verdict["skippedTools"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_failure_names_its_stage_and_no_secret() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let check = async |input: Value, stage: &str, cause: &str| {
        let verdict = registry.connect(&registry.create(input).await).await;
        let error = verdict["error"].as_str().unwrap();
        assert_eq!(
            (&verdict["connected"], &verdict["stage"]),
            (&json!(false), &json!(stage)),
            "{error}"
        );
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    };
    let secrets = json!({"headers": {"X-Key": "s3cret-in-header"}});

    let missing = json!({"name": "a", "transport": "STDIO", "command": "no-such-program"});
    check(missing, "launch", "no-such-program").await;

    let stopped = adder();
    let url = format!("{}?key=s3cret-in-query", stopped.url());
    stopped.stop().await;
    check(http_server("b", &url, secrets.clone()), "connection", "refused").await;

    let echoing = adder().fault(Fault::EchoesRequest(401));
    let url = format!("{}?key=s3cret-in-query", echoing.url());
    check(http_server("c", &url, secrets), "handshake", "401").await;

    let complaint = Fault::Stderr("bad token s3cret-in-env".into());
    let crashing = adder().fault(complaint).fault(Fault::ExitsAtLaunch(3));
    let mut input = stdio_server("d", &crashing);
    input["env"]["TOKEN"] = "s3cret-in-env".into();
    check(input, "handshake", "bad token").await;
}

#[tokio::test]
async fn attempts_are_bounded_in_time_and_number() {
    let mut storage = Storage::sqlite();
    storage.config.limits.connect_timeout = Duration::from_secs(3);
    storage.config.max_connects = 1;
    let registry = storage.start().await;
    let server = adder().hold("tools/list", &Gate::new());
    let path = registry.create(http_server("slow", &server.url(), json!({}))).await;
    let second = async {
        server.wait_for("tools/list").await;
        registry.post(&format!("{path}/connect"), Value::Null).await.error(429)
    };
    let (verdict, refusal) = tokio::join!(registry.connect(&path), second);
    assert_eq!(verdict["stage"], "listing");
    assert_eq!(refusal, "over the limit of 1 connection attempts at once");
}
