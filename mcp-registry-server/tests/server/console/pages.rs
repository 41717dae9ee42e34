//! What holds for every page: text stays text, and long lists come in pages.

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use super::{api_path_of, connected, visitor::Visitor};
use crate::support::{Storage, http_server};

const MARKUP: &str = "\"'></textarea></title><script>alert(1)</script><img src=x>";

#[tokio::test]
async fn markup_is_text_on_every_page() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let schema = json!({"properties": {MARKUP: {"enum": [MARKUP], "description": MARKUP, "default": MARKUP}}});
    let fake = FakeServer::new()
        .tool(FakeTool::text(MARKUP, MARKUP).description(MARKUP).input_schema(schema));
    let server = connected(&registry, MARKUP, &fake).await;
    let path = api_path_of(&server);
    registry.post("/v2/projects", json!({"name": MARKUP, "description": MARKUP})).await.data();
    let (operator, key) = registry.issue(json!({"name": MARKUP, "role": "operator"})).await;
    let mut visitor = Visitor::signed_in(&operator).await;
    let encoded: String = url::form_urlencoded::byte_serialize(MARKUP.as_bytes()).collect();
    let result = visitor.fill(&format!("{server}/tool?name={encoded}"), "Call tool", &[]).await;
    assert!(result.text().split_once("Success").unwrap().1.contains(MARKUP));
    let refused =
        visitor.fill("/servers/new", "Add only", &[("name", MARKUP), ("command", MARKUP)]).await;
    let mut pages = vec![result, refused];

    registry.put(&path, json!({"description": MARKUP, "pinned": true})).await.data();
    fake.set_tool(FakeTool::echo(MARKUP).description(format!("{MARKUP} changed")));
    registry.connect(&path).await;
    let of_server = ["", "/changes", "/use", "/settings", "/trust", "/delete"]
        .map(|rest| format!("{server}{rest}"));
    let searches = ["/servers", "/keys", "/calls"].map(|path| format!("{path}?q={encoded}"));
    let others = ["/projects".into(), format!("/keys/{}/revoke", key.rsplit('/').next().unwrap())];
    for path in of_server.iter().chain(&searches).chain(&others) {
        pages.push(visitor.get(path).await);
    }
    for page in pages {
        assert!(page.text().contains(MARKUP), "{}: {}", page.path, page.text());
        assert!(
            !page.html.contains("<script>") && !page.html.contains("<img src=x"),
            "{}",
            page.path
        );
        assert!(!page.html.contains(" style=") && !page.html.contains("<style"), "{}", page.path);
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert_eq!(page.headers["cache-control"], "no-store");
    }
}

#[tokio::test]
async fn long_lists_are_paged_and_searched() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let tools =
        (0..2000).map(|n| FakeTool::add(format!("tool_{n:04}")).description("Adds. ".repeat(100)));
    let server = connected(&registry, "wide", &FakeServer::new().tools(tools)).await;
    for number in 0..60 {
        registry
            .create(http_server(&format!("a&b {number:02}"), "https://a.example/mcp", json!({})))
            .await;
    }
    let mut visitor = Visitor::signed_in(&registry).await;

    let first = visitor.get("/servers?q=A%26B").await;
    first.shows(200, "1–50 of 60").lacks("a&b 50");
    visitor
        .get(&first.link("Next"))
        .await
        .shows(200, "51–60 of 60")
        .shows(200, "a&b 50")
        .lacks("Next");
    visitor
        .get("/servers?page=18446744073709551615")
        .await
        .shows(200, "51–61 of 61")
        .shows(200, "2,000");
    visitor.get("/servers?page=-1&q=nothing").await.shows(200, "No server matches");

    let last = visitor.get(&format!("{server}?page=40")).await;
    assert!(last.shows(200, "1,951–2,000 of 2,000").shows(200, "tool_1999").html.len() < 40_000);
    visitor.get(&format!("{server}?q=TOOL_123")).await.shows(200, "10 tools");
}

#[tokio::test]
async fn the_call_log_counts_and_filters_calls() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new()
        .tool(FakeTool::text("works", "a result"))
        .tool(FakeTool::failing("breaks", "no"));
    let (docs, wiki) =
        (connected(&registry, "docs", &fake).await, connected(&registry, "wiki", &fake).await);
    let mut visitor = Visitor::signed_in(&registry).await;
    visitor.get("/calls").await.shows(200, "No calls in this period");
    for (server, tool) in [(&docs, "works"), (&docs, "breaks"), (&wiki, "works")] {
        visitor.fill(&format!("{server}/tool?name={tool}"), "Call tool", &[]).await;
    }

    let all = visitor.get("/calls").await;
    all.shows(200, "3 calls 1 error").lacks("a result");
    assert!(all.html.contains("<rect class=\"calls\""));
    let of_docs = visitor.get("/calls?q=docs&span=week").await;
    of_docs.shows(200, "2 calls 1 error").lacks("wiki");
    visitor.get(&of_docs.link("Errors only")).await.shows(200, "Tool error").lacks("works");

    let by_tool = visitor.get("/calls?tool=BREAK&key=operator").await;
    by_tool.shows(200, "1 call 1 error").shows(200, "Tool error").lacks("works");
    visitor.get(&by_tool.link("Last 7 days")).await.shows(200, "Tool error").lacks("works");
    let by_nobody = visitor.get("/calls?key=nobody").await;
    by_nobody.shows(200, "0 calls 0 errors").shows(200, "No call in this period matches");
}

on_both_databases!(calls_are_found_by_their_period_and_any_part_of_a_name);

async fn calls_are_found_by_their_period_and_any_part_of_a_name(storage: Storage) {
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::text("works", "a result"));
    let mut visitor = Visitor::signed_in(&registry).await;
    let mut server = String::new();
    for _ in 0..2 {
        if !server.is_empty() {
            registry.delete(&api_path_of(&server)).await.data();
        }
        server = connected(&registry, "Team Éditions", &fake).await;
        visitor.fill(&format!("{server}/tool?name=works"), "Call tool", &[]).await;
    }
    for (query, calls) in [
        ("q=team", "2 calls"),
        ("q=DITION", "2 calls"),
        ("server=Team+Éditions", "2 calls"),
        ("q=%25", "0 calls"),
        ("tool=WORK&key=oper", "2 calls"),
        ("tool=other", "0 calls"),
        ("q=édit", "Success"),
    ] {
        visitor.get(&format!("/calls?{query}")).await.shows(200, calls);
    }
    registry.put(&api_path_of(&server), json!({"name": "renamed"})).await.data();
    visitor.get("/calls?q=Name").await.shows(200, "1 call ");

    // One call is now two minutes short of a day old, and the other two minutes over.
    let age = "UPDATE calls SET started_at = started_at - 86400000 + (2 * number - 3) * 120000";
    storage.execute(age).await;
    for (span, calls) in [("hour", 0), ("day", 1), ("week", 2)] {
        let page = visitor.get(&format!("/calls?span={span}")).await;
        assert_eq!(
            page.shows(200, &format!(" {calls} call")).text().matches("Success").count(),
            calls
        );
    }
}

#[tokio::test]
async fn the_list_tells_each_status_apart_and_keeps_the_last_error() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (works, fails) = (FakeServer::new(), FakeServer::new());
    let up = api_path_of(&connected(&registry, "works", &works).await);
    registry.put(&up, json!({"description": "Edited."})).await.data();
    let down = connected(&registry, "fails", &fails).await;
    fails.stop().await;
    let error = registry.connect(&api_path_of(&down)).await["error"].take();
    let command = json!({"name": "waits", "transport": "STDIO", "command": "x"});
    registry.as_role("editor").await.create(command).await;

    let mut visitor = Visitor::signed_in(&registry).await;
    let (list, error) = (visitor.get("/servers").await, error.as_str().unwrap().replace('`', ""));
    let rows = Vec::from_iter(list.html.split("<tr class=\"linked\">").skip(1));
    for (row, status) in rows.iter().zip([">Down<", ">Needs trust<", ">Up<"]) {
        assert!(row.contains(status), "{row}");
    }
    list.shows(200, &error);
    visitor.get(&down).await.shows(200, "Down since").shows(200, &error);
}
