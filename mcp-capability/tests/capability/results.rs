//! What the model is shown of a result.

use mcp_capability::{Api, Mcp, ToolReturn};
use mcp_testkit::{FakeServer, FakeTool, Reply, Turn, Value, json, samples};

use crate::support::*;

async fn shown(tools: Vec<FakeTool>, configure: impl Fn(Mcp) -> Mcp) -> Vec<ToolReturn> {
    let server = FakeServer::new().tools(tools);
    let model = calling(Turn::from_fn(|request| {
        request.tool_names().iter().fold(Turn::text(""), |turn, name| turn.and_call(name, "{}"))
    }));
    let answer = run(Api::OpenAi, &model, configure(Mcp::url(server.url()))).await.unwrap();
    returns(&answer.messages).into_iter().cloned().collect()
}

fn returning(name: &str, result: Value) -> FakeTool {
    FakeTool::new(name, Reply::result(result))
}

#[tokio::test]
async fn every_kind_of_result_reaches_the_model() {
    let text = |text| json!({"type": "text", "text": text});
    let image = json!({"type": "image", "data": "aGk=", "mimeType": "image/png"});
    let mut tools = samples::odd_results();
    tools.extend([
        returning(
            "repeated",
            json!({"content": [text("{ \"a\": 1 }")], "structuredContent": {"a": 1}}),
        ),
        returning(
            "wrapped",
            json!({"content": [text("hi")], "structuredContent": {"result": "hi"}}),
        ),
        returning(
            "summary",
            json!({"content": [text("1 row")], "structuredContent": {"rows": [7]}}),
        ),
        returning("image", json!({"content": [image], "structuredContent": {"png": "aGk=", "width": 3}})),
        returning(
            "audiences",
            json!({"content": [
                {"type": "text", "text": "for the user", "annotations": {"audience": ["user"]}},
                text("for both"),
            ]}),
        ),
        returning(
            "resources",
            json!({"content": [
                {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "hello"}},
                {"type": "resource", "resource": {"uri": "file:///a.zip", "blob": "aGk="}},
                {"type": "resource", "resource": {"uri": "file:///a.csv", "blob": "aGk=", "mimeType": "text/csv"}},
            ]}),
        ),
        FakeTool::new("rpc_error", Reply::error(-32602, "bad arguments")),
    ]);
    let results = shown(tools, |mcp| mcp).await;
    let describe = |it: &ToolReturn| {
        format!("{} (error: {}, media: {})\n{}\n", it.name, it.is_error, it.media.len(), it.text)
    };
    insta::assert_snapshot!(results.iter().map(describe).collect::<Vec<_>>().join("\n"));
}

#[tokio::test]
async fn a_large_result_is_cut_and_the_cut_is_marked() {
    let by_default = shown(vec![samples::large_result(1_000_000)], |mcp| mcp).await;
    let (kept, mark) = by_default[0].text.split_at(100_000);
    assert!(kept.bytes().all(|byte| byte == b'x'));
    assert_eq!(mark, "\n[Cut: these are the first 100000 of about 1000000 bytes.]");

    let image = json!({"type": "image", "data": "aGVsbG8=", "mimeType": "image/png"});
    let tools = vec![
        FakeTool::text("accents", "ééé"),
        returning("two", json!({"content": [image, image]})),
    ];
    let cut = shown(tools.clone(), |mcp| mcp.max_result_bytes(3)).await;
    assert_eq!(cut[0].text, "é\n[Cut: these are the first 2 of 6 bytes.]");
    let one_image = shown(tools, |mcp| mcp.max_media_bytes(10)).await;
    assert_eq!(one_image[1].media.len(), 1);
    assert_contains(&one_image[1].text, &["too large"]);
}

#[tokio::test]
async fn a_cut_splits_no_escape_and_leaves_no_start_of_a_token() {
    let token = format!("tok-{}", "4f9c2b7e".repeat(100));
    // Each shift puts the cut at another place in an escape or a token.
    let shifted = |text: String| {
        let tool = |shift| FakeTool::text(format!("t{shift}"), "x".repeat(shift) + &text);
        (0..12).map(tool).collect::<Vec<_>>()
    };
    let line = "é\"\u{1}\u{1f600}\\\n";
    let cut = shown(shifted(line.repeat(5000)), |mcp| mcp.max_result_bytes(1000)).await;
    for (shift, result) in cut.iter().enumerate() {
        let (kept, _) = result.text.split_once("\n[Cut").unwrap();
        assert!(kept.len() > 990 && ("x".repeat(shift) + &line.repeat(100)).starts_with(kept));
    }
    let settings = |mcp: Mcp| mcp.authorization_token(&*token).max_result_bytes(1000);
    for result in shown(shifted(token.repeat(50)), settings).await {
        assert_eq!(result.text.trim_start_matches('x'), "[redacted]".repeat(50));
    }
}

#[tokio::test]
async fn numbers_pass_exactly_on_every_provider() {
    let arguments = r#"{"odd":9007199254740993,"wide":123456789012345678901234567890,"part":0.6}"#;
    let server = FakeServer::new().tool(FakeTool::echo("echo"));
    for api in APIS {
        let model = calling(Turn::call("echo", arguments));
        let agent = builder(api, &model).capability(Mcp::url(server.url())).build().unwrap();
        assert_eq!(agent.run("go", ()).await.unwrap().output, arguments);
        assert_eq!(agent.run("go", ()).on_event(drop).await.unwrap().output, arguments);
    }
}

#[tokio::test]
async fn arguments_that_are_no_object_go_back_to_the_model() {
    let server = FakeServer::new().tool(FakeTool::echo("echo"));
    for api in APIS {
        let model = calling(Turn::call("echo", r#""bare""#).and_call("echo", r#"{"a":"#));
        let agent = builder(api, &model).capability(Mcp::url(server.url())).build().unwrap();
        let answer = agent.run("go", ()).on_event(drop).await.unwrap();
        assert_contains(answer.output, &["must be a JSON object", "not valid JSON"]);
    }
    assert!(server.calls().is_empty());
}
