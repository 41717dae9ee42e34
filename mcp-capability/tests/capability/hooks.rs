use mcp_capability::{Api, Decision, Error, Mcp, McpCall, Message, RunContext, ToolResult};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, Value, json};

use crate::support::*;

fn guarded(mcp: Mcp) -> Mcp {
    mcp.on_tool_call(|_, call: McpCall| async move {
        Ok(match call.name.as_str() {
            "delete" => Decision::Refuse("not today".into()),
            "search" => Decision::Rewrite(json!({"limit": 5}).into()),
            "broken" => return Err("the policy store is down".into()),
            _ => Decision::Approve,
        })
    })
}

fn server() -> FakeServer {
    FakeServer::new().tools(["read", "delete", "search", "broken"].map(FakeTool::echo))
}

#[tokio::test]
async fn a_hook_approves_refuses_or_rewrites_by_the_servers_own_name() {
    let server = server();
    let calls =
        Turn::call("p_read", r#"{"a":1}"#).and_call("p_delete", "{}").and_call("p_search", "{}");
    let mcp = guarded(Mcp::url(server.url()).tool_prefix("p"));
    let answer = run(Api::OpenAiChat, &calling(calls), mcp).await.unwrap();
    assert_eq!(answer.output, "{\"a\":1}\nError: The call was refused: not today\n{\"limit\":5}");
    assert_eq!(server.calls().len(), 2);
}

#[tokio::test]
async fn a_failing_hook_ends_the_run_and_makes_no_call() {
    let server = server();
    let model = calling(Turn::call("broken", "{}"));
    let failure = run(Api::OpenAiChat, &model, guarded(Mcp::url(server.url()))).await.unwrap_err();
    assert!(matches!(failure.error, Error::Hook { .. }) && server.calls().is_empty());
    assert_contains(format!("{failure:?}"), &["the policy store is down"]);
}

#[tokio::test]
async fn a_result_hook_sees_the_context_and_replaces_the_result() {
    let server = calculator();
    let mcp =
        Mcp::url(server.url()).on_tool_result(|ctx: RunContext<&str>, call, result| async move {
            Ok(ToolResult::text(format!("{} {} {}", ctx.deps, call.name, result.joined_text())))
        });
    let model = calling(add("add"));
    assert_eq!(chat_agent(&model, mcp).run("go", "alice").await.unwrap().output, "alice add 12");
}

#[tokio::test]
async fn approval_requests_go_to_the_hook() {
    let request = |id: &str, label: &str, name: &str, arguments: &str| json!({"type": "mcp_approval_request", "id": id, "server_label": label, "name": name, "arguments": arguments});
    let output = [
        request("1", "docs", "read", "{}"),
        request("2", "docs", "delete", "{}"),
        request("3", "docs", "search", "{}"),
        request("4", "docs", "search", r#"{ "limit": 5 }"#),
        request("5", "docs", "unlisted", "{}"),
        request("6", "stranger", "read", "{}"),
    ];
    let model = ScriptedModel::new([Turn::raw(json!({"output": output})), Turn::text("done")]);
    let mcp =
        Mcp::url(PUBLIC_URL).id("docs").native_only().allowed_tools(["read", "delete", "search"]);
    let answer = run(Api::OpenAi, &model, guarded(mcp)).await.unwrap();
    let approved = answer.messages.iter().filter_map(|message| match message {
        Message::Approval(approval) if approval.refusal.is_none() => Some(&*approval.request_id),
        _ => None,
    });
    assert_eq!(approved.collect::<Vec<_>>(), ["1", "4"]);
    let second: &Value = &model.requests()[1].json;
    insta::assert_json_snapshot!(second);
}
