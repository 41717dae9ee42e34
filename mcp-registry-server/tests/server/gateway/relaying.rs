//! What passes between a client and one server.

use http::Method;
use mcp_testkit::{Call, Era, FakeServer, FakeTool, Fault, Reply, fixture, samples};
use serde_json::{Value, json};

use super::{start, text};
use crate::support::{self, http_server, stdio_server};

/// The fixture in each era and on each transport, registered under the names that are returned.
fn everywhere(server: impl Fn() -> FakeServer) -> Vec<(FakeServer, Value)> {
    let mut ways = Vec::new();
    for (era, name) in [(Era::Modern, "modern"), (Era::Legacy, "legacy")] {
        let server = server().era(era);
        ways.push((server.clone(), http_server(&format!("{name}-http"), &server.url(), json!({}))));
        ways.push((server.clone(), stdio_server(&format!("{name}-stdio"), &server)));
    }
    let server = server();
    ways.push((server.clone(), http_server("sse", &server.sse_url(), json!({}))));
    ways
}

#[tokio::test]
async fn clients_of_either_era_reach_servers_of_either_era_on_any_transport() {
    let (_storage, registry) = start(|_| {}).await;
    for (_server, record) in everywhere(fixture::server) {
        let path = format!("/mcp/{}", text(&record["name"]));
        let record = registry.create(record).await;
        for client in registry.of_both_eras(&path).await {
            assert!(client.tools().await.contains(&"test_simple_text".into()), "{path}");
            let read =
                client.send("resources/read", json!({"uri": "test://static-text"})).await.result();
            assert!(text(&read["contents"][0]["text"]).contains("static text"));
            if client.is_modern {
                let hints = [&read["resultType"], &read["ttlMs"], &read["cacheScope"]];
                assert_eq!(json!(hints), json!(["complete", 0, "private"]), "{path}");
            }
            let prompt = client.send("prompts/get", json!({"name": "test_simple_prompt"})).await;
            assert_eq!(prompt.result()["messages"][0]["role"], "user");
            let completion = json!({
                "ref": {"type": "ref/prompt", "name": "test_prompt_with_arguments"},
                "argument": {"name": "arg1", "value": "pari"},
            });
            let completed = client.send("completion/complete", completion).await.result();
            assert_eq!(completed["completion"]["values"], json!(["paris"]));

            let call =
                json!({"name": "test_tool_with_progress", "_meta": {"progressToken": "mine"}});
            let messages = client.send("tools/call", call).await.messages();
            let tokens =
                Vec::from_iter(messages.iter().map(|it| it["params"]["progressToken"].as_str()));
            assert_eq!(tokens, [Some("mine"), Some("mine"), Some("mine"), None], "{path}");
        }
        assert_eq!(registry.get(&record).await.data()["connected"], false);
    }
}

#[tokio::test]
async fn results_and_arguments_pass_as_they_came() {
    const ARGUMENTS: &str = r#"{"z":123456789012345678901234567890, "a":0.60}"#;
    let (_storage, registry) = start(|_| {}).await;
    let server = FakeServer::new().era(Era::Legacy).tools(samples::odd_results());
    let server = server.tools([FakeTool::echo("echo"), samples::large_result(5 << 20)]);
    registry.add("odd", &server, json!({})).await;
    let [modern, legacy] = registry.of_both_eras("/mcp/odd").await;

    let mut replies = String::new();
    for tool in
        ["is_error", "null_content", "empty_structure", "nothing", "mixed_content", "wide_numbers"]
    {
        replies += &format!("{}\n{}\n", modern.call(tool).await.text, legacy.call(tool).await.text);
    }
    insta::assert_snapshot!(replies);

    let call = format!(r#"{{"name":"echo","arguments":{ARGUMENTS},"vendor":1}}"#);
    let call = format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{call}}}"#);
    assert_eq!(support::Reply::to(legacy.http(Method::POST).body(call)).await.said(), ARGUMENTS);
    assert_eq!(server.calls().last().unwrap().params()["vendor"], 1);

    let large = modern.call("large").await;
    assert_eq!(large.headers["content-length"], large.text.len().to_string());
    assert_eq!((large.said().len(), &large.result()["resultType"]), (5 << 20, &json!("complete")));
}

#[tokio::test]
async fn the_reply_is_json_unless_a_notification_comes_first() {
    let (_storage, registry) = start(|_| {}).await;
    let talk = FakeTool::from_fn("talk", |call| {
        call.log("debug", "detail");
        call.log("error", format!("the token {} is old", call.token().unwrap()));
        Reply::raw("{\r\n\"content\": [{\"type\": \"text\", \"text\": \"done\"}]\n}")
    });
    for (name, era) in [("modern", Era::Modern), ("legacy", Era::Legacy)] {
        let server = FakeServer::new().era(era).tool(talk.clone());
        registry
            .add(name, &server, json!({"headers": {"Authorization": "Bearer upstream-s3cret"}}))
            .await;
        let [modern, legacy] = registry.of_both_eras(&format!("/mcp/{name}")).await;
        assert_eq!(modern.call("talk").await.headers["content-type"], "application/json");

        let at_debug =
            json!({"name": "talk", "_meta": {"io.modelcontextprotocol/logLevel": "debug"}});
        let reply = modern.send("tools/call", at_debug).await;
        assert_eq!((reply.messages().len(), &*reply.said()), (3, "done"));
        assert!(!reply.text.contains("s3cret"), "{}", reply.text);

        assert_eq!(legacy.call("talk").await.messages().len(), 2);
        assert_eq!(
            legacy.with("accept", "application/json").call("talk").await.messages().len(),
            1
        );
        legacy.send("logging/setLevel", json!({"level": "critical"})).await.result();
        assert_eq!(legacy.call("talk").await.headers["content-type"], "application/json");
    }
}

#[tokio::test]
async fn a_reader_that_falls_behind_loses_progress_but_not_the_result() {
    const STEPS: u64 = 20_000;
    let (_storage, registry) = start(|_| {}).await;
    let flood = FakeTool::from_fn("flood", |call| {
        let message = "x".repeat(1000);
        let token = &call.params()["_meta"]["progressToken"];
        for step in 0..STEPS {
            let params = json!({"progressToken": token, "progress": step, "message": message});
            call.notify("notifications/progress", params);
        }
        Reply::text("done")
    });
    let server = FakeServer::new().tool(flood);
    registry.add("s", &server, json!({})).await;
    let call = json!({"name": "flood", "_meta": {"progressToken": 1}});
    let unread = registry.modern("/mcp/s").request("tools/call", call).send().await.unwrap();
    support::eventually("the call ends unread", async || registry.logged().await == ["flood ok"])
        .await;
    let text = unread.text().await.unwrap();
    assert!(text.matches("data: ").count() < STEPS as usize);
    assert!(text.trim_end().lines().last().unwrap().contains("done"));
}

#[tokio::test]
async fn questions_pass_between_modern_peers_and_are_a_clear_error_otherwise() {
    const TOOL: &str = "test_input_required_result_elicitation";
    let (_storage, registry) = start(|_| {}).await;
    let server = fixture::server();
    registry.add("s", &server, json!({})).await;
    let [modern, legacy] = registry.of_both_eras("/mcp/s").await;
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});

    let asked = modern.send("tools/call", json!({"name": TOOL, "_meta": meta})).await.result();
    assert_eq!(asked["resultType"], "input_required");
    let answers = json!({"user_name": {"action": "accept", "content": {"name": "Ada"}}});
    let mut call = json!({"name": TOOL, "_meta": meta, "inputResponses": answers});
    call["requestState"] = asked["requestState"].clone();
    assert!(modern.send("tools/call", call).await.said().contains("Ada"));

    legacy.call(TOOL).await.refuses(-32603, "needs input from its client");
    let question = json!({"q": {"method": "roots/list"}});
    let careless =
        Reply::result(json!({"resultType": "input_required", "inputRequests": question}));
    server.set_tool(FakeTool::new("careless", careless));
    legacy.call("careless").await.refuses(-32603, "needs input from its client");
    assert_eq!(
        registry.logged().await[..2],
        [format!("{TOOL} input_required"), format!("{TOOL} ok")]
    );
}

#[tokio::test]
async fn a_task_goes_only_to_a_client_that_may_follow_it() {
    let (_storage, registry) = start(|_| {}).await;
    let server = FakeServer::new().tool(FakeTool::text("job", "finished").as_task());
    registry.add("s", &server, json!({})).await;
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": capabilities});
    let call = |name| json!({"name": name, "_meta": meta});

    let [modern, legacy] = registry.of_both_eras("/mcp/s").await;
    let id = modern.send("tools/call", call("job")).await.result()["taskId"].take();
    assert_eq!(
        modern.send("tasks/get", json!({"taskId": id, "_meta": meta})).await.result()["taskId"],
        id
    );
    assert_eq!(legacy.call("job").await.said(), "finished");
    assert_eq!(registry.modern("/mcp").send("tools/call", call("s_job")).await.said(), "finished");
    let limited = registry.caller_limited_to(json!([{"server": "s", "tools": ["job"]}])).await;
    assert_eq!(limited.modern("/mcp/s").send("tools/call", call("job")).await.said(), "finished");
}

#[tokio::test]
async fn cancellation_reaches_the_server() {
    let (_storage, registry) = start(|_| {}).await;
    for (name, era) in [("modern", Era::Modern), ("legacy", Era::Legacy)] {
        let server = FakeServer::new().era(era).tool(FakeTool::hanging("wait"));
        registry.add(name, &server, json!({})).await;
        let [modern, legacy] = registry.of_both_eras(&format!("/mcp/{name}")).await;

        let call = modern.start_call("wait");
        server.wait_for("tools/call").await;
        call.abort();
        let cancelled = |server: &FakeServer| {
            server.cancellations().iter().filter(|it| it.name() == "wait").count()
        };
        server.wait_until(|server| cancelled(server) == 1).await;

        let call = legacy.start_call("wait");
        server.wait_until(|server| server.calls().len() == 2).await;
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}});
        assert_eq!(support::Reply::to(legacy.http(Method::POST).json(&notice)).await.status, 202);
        assert_eq!(call.await.unwrap().messages(), [] as [Value; 0]);
        server.wait_until(|server| cancelled(server) == 2).await;
    }
    assert_eq!(registry.logged().await, ["wait cancelled"; 4]);
}

#[tokio::test]
async fn callers_with_the_same_ids_and_tokens_get_their_own_replies() {
    let (_storage, registry) = start(|_| {}).await;
    let gate = mcp_testkit::Gate::new();
    let count = FakeTool::from_fn("count", |call: &Call| {
        call.progress(call.arguments()["n"].as_u64().unwrap(), 100);
        Reply::text(call.arguments()["n"].to_string())
    });
    let server = FakeServer::new().era(Era::Legacy).tool(count.held_by(&gate));
    registry.create(stdio_server("s", &server)).await;
    let client = registry.modern("/mcp/s");
    let call = |n| json!({"name": "count", "arguments": {"n": n}, "_meta": {"progressToken": 1}});
    let calls = futures_util::future::join_all((0..20).map(|n| client.send("tools/call", call(n))));
    let (replies, ()) = tokio::join!(calls, async {
        server.wait_until(|server| server.calls().len() == 20).await;
        gate.open();
    });
    for (n, reply) in replies.iter().enumerate() {
        assert_eq!(
            reply.messages()[0]["params"],
            json!({"progressToken": 1, "progress": n, "total": 100})
        );
        assert_eq!(reply.said(), n.to_string());
    }
    assert_eq!(server.children().len(), 1);
}

#[tokio::test]
async fn a_servers_error_passes_and_its_failure_shows_a_caller_no_configuration() {
    let (_storage, registry) = start(|_| {}).await;
    let server =
        FakeServer::new().era(Era::Legacy).on("resources/read", Reply::error(-32002, "gone"));
    let server = server.tool(FakeTool::new("odd", Reply::error_with(-7, "no", json!({"why": 1}))));
    registry.add("s", &server, json!({})).await;
    let [modern, legacy] = registry.of_both_eras("/mcp/s").await;
    assert_eq!(
        modern.call("odd").await.json()["error"],
        json!({"code": -7, "message": "no", "data": {"why": 1}})
    );
    modern.send("resources/read", json!({"uri": "a:b"})).await.refuses(-32602, "gone");
    legacy.send("resources/read", json!({"uri": "a:b"})).await.refuses(-32002, "gone");

    server.set_faults([Fault::Status(401)]);
    let refused = modern.call("odd").await;
    assert_eq!(refused.status, 200);
    refused.refuses(-32603, "401");

    let broken = FakeServer::new()
        .fault(Fault::Stderr("/etc/private.conf".into()))
        .fault(Fault::ExitsAtLaunch(3));
    registry.create(stdio_server("broken", &broken)).await;
    registry.modern("/mcp/broken").call("any").await.refuses(-32603, "private.conf");
    let reply = registry.as_role("caller").await.modern("/mcp/broken").call("any").await;
    reply.refuses(-32603, "`broken` is unavailable");
    assert!(!reply.text.contains("private.conf"));
}

#[tokio::test]
async fn a_silent_call_through_the_api_keeps_its_line_open() {
    let (_storage, registry) = start(|_| {}).await;
    let gate = mcp_testkit::Gate::new();
    let server = FakeServer::new().tool(FakeTool::text("slow", "at last").held_by(&gate));
    let path = registry.add("s", &server, json!({})).await + "/call-tool";
    let request = registry.request(Method::POST, &path).json(&json!({"name": "slow"}));
    let mut response = request.send().await.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), " ");
    gate.open();
    let reply: Value = response.json().await.unwrap();
    assert_eq!(reply["data"]["result"]["content"][0]["text"], "at last");
    assert_eq!(registry.logged().await, ["slow ok"]);
}
