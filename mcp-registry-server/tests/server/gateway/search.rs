use mcp_core::search::Embedder;
use mcp_testkit::{FakeServer, FakeTool, fixture};
use serde_json::{Value, json};

use super::{client::Mcp, serving, start, text};
use crate::support::Reply;

const PATH: &str = "/mcp?tools=search";

impl Mcp {
    async fn through_tool(&self, tool: &str, arguments: Value) -> Reply {
        self.send("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    async fn found(&self, query: &str) -> Vec<String> {
        let result = self.through_tool("search_tools", json!({"query": query})).await.result();
        let tools = result["structuredContent"]["tools"].as_array().unwrap();
        tools.iter().map(|tool| text(&tool["name"]).to_owned()).collect()
    }
}

fn tracker() -> FakeServer {
    let read_only = json!({"readOnlyHint": true});
    FakeServer::new().tools([
        FakeTool::echo("createIssue").description("Opens a ticket").field("vendor", json!(1)),
        FakeTool::echo("listIssues").field("annotations", read_only),
        FakeTool::echo("redrawIssue").field("_meta", json!({"ui": {"visibility": ["app"]}})),
    ])
}

#[tokio::test]
async fn three_tools_find_and_call_the_others_under_their_real_names() {
    let (_storage, registry) = start(|_| {}).await;
    let server = tracker();
    registry.add("tracker", &server, json!({"description": "Bugs and plans"})).await;
    for client in registry.of_both_eras(PATH).await {
        assert_eq!(client.tools().await, ["search_tools", "call_tool", "call_read_only_tool"]);
        assert_eq!(
            client.found("create an issue").await,
            ["tracker_createIssue", "tracker_listIssues"]
        );
        for arguments in [json!({"title": "x"}), json!(r#"{"title":"x"}"#)] {
            let call = json!({"name": "tracker_createIssue", "arguments": arguments});
            assert_eq!(client.through_tool("call_tool", call).await.said(), r#"{"title":"x"}"#);
        }
        client.through_tool("search_tools", json!({})).await.refuses(-32602, "`query`");
        let call = json!({"name": "tracker_createIssue", "arguments": [1]});
        client.through_tool("call_tool", call).await.refuses(-32602, "JSON object");
    }
    assert_eq!(registry.logged().await, ["createIssue ok"; 4]);
    let client = registry.modern(PATH);
    let found = client.through_tool("search_tools", json!({"query": "ticket"})).await.result();
    insta::assert_json_snapshot!([client.send("tools/list", json!({})).await.result(), found]);
}

#[tokio::test]
async fn the_read_only_tool_refuses_any_other_and_neither_calls_one_that_is_for_apps() {
    let (_storage, registry) = start(|_| {}).await;
    let server = tracker();
    registry.add("t", &server, json!({})).await;
    let client = registry.modern(PATH);
    let call = async |through, name| client.through_tool(through, json!({"name": name})).await;
    assert_eq!(call("call_read_only_tool", "t_listIssues").await.said(), "{}");
    call("call_read_only_tool", "t_createIssue").await.refuses(-32602, "not marked read-only");
    call("call_read_only_tool", "call_tool").await.refuses(-32602, "unknown tool");
    call("call_tool", "t_redrawIssue").await.refuses(-32602, "unknown tool");
    assert_eq!(server.calls().len(), 1);
    assert_eq!(registry.logged().await[..2], ["listIssues ok", "createIssue refused"]);
}

#[tokio::test]
async fn a_caller_finds_and_hears_of_only_what_it_may_call() {
    let (_storage, registry) = start(|_| {}).await;
    let personal = serving(&["my_issues"]).require_token("ann");
    let (tracker, payroll) = (tracker(), serving(&["issue_bonus"]));
    registry.add("t", &tracker, json!({})).await;
    registry.add("payroll", &payroll, json!({})).await;
    registry.add("own", &personal, json!({"userHeaders": ["Authorization"]})).await;
    let everyone = registry.modern(PATH);
    let ann = everyone.with("x-upstream-authorization", "Bearer ann");
    assert!(ann.found("issue").await.contains(&"own_my_issues".into()));
    assert_eq!(everyone.found("issue").await.len(), 3);

    let limited =
        registry.caller_limited_to(json!([{"server": "t", "tools": ["listIssues"]}])).await;
    let client = limited.modern(PATH);
    assert_eq!(client.found("issue").await, ["t_listIssues"]);
    let list = client.send("tools/list", json!({})).await.text;
    assert!(
        list.contains("t: listIssues")
            && !list.contains("payroll")
            && !list.contains("createIssue")
    );
    client
        .through_tool("call_tool", json!({"name": "t_createIssue"}))
        .await
        .refuses(-32602, "unknown tool");
    let found = limited.get("/v2/tools/search?query=issue").await.data();
    assert_eq!(
        (&found["tools"][0]["toolName"], &found["totalTools"]),
        (&json!("listIssues"), &json!(1))
    );
}

#[tokio::test]
async fn the_search_follows_changes_and_leaves_out_a_tool_that_is_held() {
    let (_storage, registry) = start(|_| {}).await;
    let (first, pinned) = (serving(&["b_mail"]), serving(&["mail"]));
    let first_path = registry.add("a", &first, json!({})).await;
    let client = registry.modern(PATH);
    assert_eq!(client.found("mail").await, ["a_b_mail"]);

    let pinned_path = registry.add("a_b", &pinned, json!({"pinned": true})).await;
    registry.connect(&pinned_path).await;
    registry.post(&format!("{pinned_path}/approve-tools"), json!({})).await.data();
    let (mut found, mut listed) =
        (client.found("mail").await, registry.modern("/mcp").tools().await);
    found.sort();
    listed.sort();
    assert_eq!((found.len(), &found), (2, &listed));

    registry.delete(&first_path).await.data();
    pinned.set_tool(FakeTool::text("mail_all", "x"));
    registry.connect(&pinned_path).await;
    assert_eq!(client.found("mail").await, ["a_b_mail"]);
}

#[tokio::test]
async fn a_servers_question_reaches_the_client_as_in_a_direct_call() {
    let (_storage, registry) = start(|_| {}).await;
    let server = fixture::server();
    registry.add("s", &server, json!({})).await;
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let arguments = json!({"name": "s_test_input_required_result_elicitation"});
    let mut call = json!({"name": "call_tool", "arguments": arguments, "_meta": meta});
    let client = registry.modern(PATH);
    call["requestState"] =
        client.send("tools/call", call.clone()).await.result()["requestState"].take();
    call["inputResponses"] = json!({"user_name": {"action": "accept", "content": {"name": "Ada"}}});
    assert!(client.send("tools/call", call).await.said().contains("Ada"));
}

#[tokio::test]
async fn the_list_stays_under_6_kb_however_the_servers_are_described() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]);
    for number in 0..40 {
        registry
            .add(&format!("server {number}"), &server, json!({"description": "\"\\".repeat(200)}))
            .await;
    }
    let list = registry.modern(PATH).send("tools/list", json!({})).await.text;
    assert!(list.len() < 6000 && list.contains("server 39"), "{} bytes", list.len());
}

#[tokio::test]
async fn words_work_when_the_embeddings_endpoint_does_not() {
    let no_embeddings = serving(&[]);
    let embedder = Embedder::new(&no_embeddings.url(), "m", None).unwrap();
    let (_storage, registry) = start(|config| config.embedder = Some(embedder)).await;
    let server = tracker();
    registry.add("t", &server, json!({})).await;
    assert_eq!(registry.modern(PATH).found("ticket").await, ["t_createIssue"]);
    assert_eq!(no_embeddings.connections(), 1);
}

#[tokio::test]
async fn a_wrong_parameter_is_refused() {
    let (_storage, registry) = start(|_| {}).await;
    registry.add("t", &tracker(), json!({})).await;
    for path in ["/mcp?tools=serch", "/mcp/t?tools=search"] {
        assert!(
            registry.modern(path).send("tools/list", json!({})).await.error(400).contains("tools")
        );
    }
    assert!(registry.get("/v2/tools/search?query=a&limit=51").await.error(400).contains("limit"));
}

#[tokio::test]
async fn a_rate_counts_the_calls_and_not_the_searches() {
    let (_storage, registry) = start(|_| {}).await;
    let server = tracker();
    registry.add("t", &server, json!({})).await;
    let (key, _) = registry.issue(json!({"name": "slow", "role": "caller", "rate": "1/min"})).await;
    let client = key.modern(PATH);
    for is_within_the_rate in [true, false] {
        let name = client.found("listIssues").await.remove(0);
        let result = client.through_tool("call_tool", json!({"name": name})).await.result();
        assert_eq!(result["isError"] != true, is_within_the_rate, "{result}");
    }
    assert_eq!(server.calls().len(), 1);
}

#[tokio::test]
async fn a_crowded_overview_keeps_the_words_that_tell_servers_apart() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]);
    for number in 0..70 {
        let about = format!("A Model Context Protocol (MCP) server that provides topic{number}.");
        registry.add(&format!("server {number}"), &server, json!({"description": about})).await;
    }
    let list = registry.modern(PATH).send("tools/list", json!({})).await.text;
    assert!(list.contains("- server 69: topic69") && !list.contains("Model Context"), "{list}");
}

#[tokio::test]
async fn a_limit_may_come_as_text() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["mail_a", "mail_b"]);
    registry.add("s", &server, json!({})).await;
    let client = registry.modern(PATH);
    for (limit, count) in [(json!("1"), 1), (json!(1), 1), (json!(null), 2)] {
        let reply =
            client.through_tool("search_tools", json!({"query": "mail", "limit": limit})).await;
        assert_eq!(reply.result()["structuredContent"]["tools"].as_array().unwrap().len(), count);
    }
    let reply = client.through_tool("search_tools", json!({"query": "mail", "limit": "few"})).await;
    reply.refuses(-32602, "whole number");
}
