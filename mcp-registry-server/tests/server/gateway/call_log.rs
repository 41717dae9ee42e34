use std::time::Duration;

use futures_util::future::join_all;
use mcp_testkit::{FakeTool, Reply};
use serde_json::{Value, json};

use super::serving;
use crate::support::Storage;

on_both_databases!(
    each_call_is_logged_by_its_outcome,
    no_caller_pushes_out_anothers_calls,
    the_log_is_paged_and_bounded
);

async fn each_call_is_logged_by_its_outcome(mut storage: Storage) {
    storage.config.limits.call_timeout = Duration::from_secs(2);
    let registry = storage.start().await;
    let server = serving(&[]).tools([
        FakeTool::echo("echo"),
        FakeTool::failing("fail", "the disk is full"),
        FakeTool::new(
            "quote",
            Reply::structured(json!({"isError": true, "resultType": "input_required"})),
        ),
        FakeTool::new("error", Reply::error(-1, "no")),
        FakeTool::new("crash", Reply::hang_up()),
        FakeTool::hanging("hang"),
    ]);
    let path = registry.add("s", &server, json!({})).await;
    let caller = registry.as_role("caller").await;
    let client = caller.legacy("/mcp").await;
    client
        .send("tools/call", json!({"name": "s_echo", "arguments": {"private": "s3cret"}}))
        .await
        .result();
    for tool in ["s_fail", "s_quote", "s_error", "s_hang", "s_crash", "no\0such"] {
        client.call(tool).await;
    }
    let report = registry.post("/v2/mcp-servers/s/call-tool", json!({"name": "fail"})).await.data();
    assert_eq!(
        (&report["outcome"], &report["result"]["isError"]),
        (&json!("tool_error"), &json!(true))
    );
    registry
        .post(&format!("{path}/call-tool"), json!({"name": "echo", "arguments": 1}))
        .await
        .error(400);

    let expected = [
        "echo ok",
        "fail tool_error",
        "quote ok",
        "error server_error",
        "hang timeout",
        "crash transport_error",
        "no\u{fffd}such refused",
        "fail tool_error",
    ];
    assert_eq!(registry.logged().await, expected);
    assert!(!registry.get("/v2/calls").await.text.contains("s3cret"));
    let page = registry.get("/v2/calls?tool=echo").await.data();
    insta::allow_duplicates! {
        insta::assert_json_snapshot!(page, {
            ".**.time" => "[time]", ".**.serverId" => "[id]", ".**.durationMs" => "[ms]",
        });
    }

    registry.put(&path, json!({"name": "renamed"})).await.data();
    let count = async |query: &str| {
        registry.get(&format!("/v2/calls?{query}")).await.data()["calls"].as_array().unwrap().len()
    };
    for (query, expected) in [
        ("server=renamed", 7),
        ("failed=true", 6),
        ("failed=false", 2),
        ("outcome=tool_error", 2),
        ("keyId=0", 1),
        ("key=0", 1),
        ("key=CONFIGURED*", 1),
        ("tool=*CH*", 2),
        ("tool=ech_", 0),
        ("server=*name*", 0),
        ("until=2020-01-01T00:00:00Z", 0),
        ("after=6", 2),
        ("server=%00", 0),
    ] {
        assert_eq!(count(query).await, expected, "{query}");
    }
    for query in ["limit=0", "limit=1001", "outcome=odd", "failed=1"] {
        registry.get(&format!("/v2/calls?{query}")).await.error(400);
    }
    let buckets =
        registry.get("/v2/calls/counts?buckets=3&server=renamed").await.data()["buckets"].take();
    let sum = |key: &str| {
        buckets.as_array().unwrap().iter().map(|it| it[key].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!((sum("calls"), sum("errors"), &buckets[0]["calls"]), (7, 5, &json!(0)));
    registry.delete(&path).await.data();
    assert_eq!(count("server=s").await, 7);
}

async fn the_log_is_paged_and_bounded(mut storage: Storage) {
    storage.config.gateway.call_log_rows = 100;
    let (registry, server) = (storage.start().await, serving(&["a"]));
    registry.add("s", &server, json!({})).await;
    let client = registry.modern("/mcp/s");
    join_all((0..141).map(|_| client.call("a"))).await;

    let (mut numbers, mut query) = (Vec::new(), String::new());
    loop {
        let page = registry.get(&format!("/v2/calls?limit=30{query}")).await.data();
        numbers.extend(page["calls"].as_array().unwrap().iter().map(|call| call["number"].clone()));
        let Some(next) = page["next"].as_u64() else { break };
        query = format!("&before={next}");
    }
    assert_eq!(numbers, (42..=141).rev().map(Value::from).collect::<Vec<_>>());
    storage.execute("UPDATE calls SET started_at = 0 WHERE number < 141").await;
    assert_eq!(registry.logged().await.len(), 1);
}

#[tokio::test]
async fn a_failure_in_pythons_spelling_is_logged_as_one() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let server = serving(&[]).tool(FakeTool::raw_result("t", r#"{"content":[],"is_error":true}"#));
    registry.add("s", &server, json!({})).await;
    registry.post("/v2/mcp-servers/s/call-tool", json!({"name": "t"})).await.data();
    assert_eq!(registry.get("/v2/calls").await.data()["calls"][0]["outcome"], "tool_error");
}

async fn no_caller_pushes_out_anothers_calls(mut storage: Storage) {
    storage.config.gateway.call_log_rows = 10;
    let (registry, server) = (storage.start().await, serving(&["a", "b"]));
    registry.add("s", &server, json!({"deniedTools": ["denied"]})).await;
    let runaway = registry.as_role("caller").await.modern("/mcp/s");
    registry.modern("/mcp/s").call("a").await.result();
    join_all((0..25).map(|_| runaway.call("b"))).await;
    registry.logged().await;
    join_all((0..25).map(|_| runaway.call("denied"))).await;
    assert_eq!(
        registry.logged().await,
        [&["a ok"], &["b ok"; 10][..], &["denied refused"; 10]].concat()
    );
}
