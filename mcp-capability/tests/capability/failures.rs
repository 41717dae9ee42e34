//! Servers that are down, hang or die.

use std::time::Duration;

use mcp_capability::{Api, Error, Mcp, McpToolset, ServerEntry};
use mcp_testkit::{Era, FakeServer, FakeTool, Fault, Gate, Turn};

use crate::support::*;

#[tokio::test]
async fn a_server_that_is_down_is_named_or_else_optional() {
    let (up, down) = (calculator(), calculator());
    let absent = Mcp::url(down.url() + "?key=hush-hush").id("tickets").tool_prefix("t");
    down.stop().await;
    let model = calling(add("add"));
    let agent = |absent| {
        let present = Mcp::local(command(&up));
        builder(Api::OpenAiChat, &model).capabilities([present, absent]).build().unwrap()
    };

    let failure = agent(absent.clone()).run("go", ()).await.unwrap_err();
    assert!(matches!(failure.error, Error::Server(_)));
    assert_contains(failure.to_string(), &["`tickets`", "connection"]);
    assert!(!format!("{failure:?}").contains("hush"));
    #[cfg(unix)]
    assert!(!is_running(up.children()[0].pid));

    let no_token = absent.clone().try_authorization_token_with(|_| Err("not linked".into()));
    for (mcp, reason) in [(absent, "connection"), (no_token, "not linked")] {
        let (answer, warnings) = with_warnings(agent(mcp.optional()).run("go", ())).await;
        assert_eq!(answer.output, "12");
        assert_contains(&warnings[0], &["`tickets` is unavailable", reason]);
    }
}

/// The clock moves only once the server holds the request, so no other wait can use up a deadline.
async fn after_a_day<T>(server: &FakeServer, method: &str, work: impl Future<Output = T>) -> T {
    let skip = async {
        server.wait_for(method).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(86_400)).await;
        tokio::time::resume();
    };
    tokio::join!(work, skip).0
}

#[tokio::test]
async fn an_entrys_deadlines_hold() {
    let entry = |server: &FakeServer| {
        let mut entry = ServerEntry::new("slow", command(server));
        entry.call_timeout = Some(Duration::from_secs(700));
        entry.connect_timeout = Some(Duration::from_secs(800));
        Mcp::from(entry)
    };
    let server = calculator().tool(FakeTool::hanging("hangs"));
    let model = calling(Turn::call("hangs", "{}"));
    let answer = after_a_day(&server, "tools/call", run(Api::OpenAi, &model, entry(&server))).await;
    assert_contains(answer.unwrap().output, &["timed out after 700s"]);

    let server = calculator().hold("tools/list", &Gate::new());
    let failure =
        after_a_day(&server, "tools/list", run(Api::OpenAi, &model, entry(&server))).await;
    assert_contains(failure.unwrap_err().to_string(), &["`slow`", "timed out after 800s"]);
}

#[tokio::test]
async fn the_model_is_told_whether_a_lost_call_may_have_run() {
    let server = calculator().fault(Fault::CallHangsUp);
    let answer = run(Api::OpenAi, &calling(add("add")), Mcp::url(server.url())).await.unwrap();
    assert_contains(answer.output, &["may have run"]);
    assert_eq!(server.calls().len(), 1);

    // With its tools cached, the second run first connects for the call.
    let server = calculator().era(Era::Legacy);
    let mcp = Mcp::url(server.url()).cache_tools_for(Duration::from_secs(3600));
    let model = calling(add("add"));
    let agent = chat_agent(&model, mcp);
    agent.run("go", ()).await.unwrap();
    server.stop().await;
    assert_contains(agent.run("go", ()).await.unwrap().output, &["The tool was not called."]);
}

#[tokio::test]
async fn an_open_toolset_serves_runs_again_once_its_server_is_back() {
    for era in [Era::Legacy, Era::Modern] {
        let server = calculator().era(era);
        let toolset = McpToolset::new(server.url());
        toolset.connect().await.unwrap();
        let model = calling(add("add"));
        let agent = chat_agent(&model, Mcp::local(&toolset));
        server.set_faults([Fault::CallHangsUp]);
        assert_contains(agent.run("go", ()).await.unwrap().output, &["may have run"]);
        server.set_faults([]);
        server.restart().await;
        assert_eq!(agent.run("go", ()).await.unwrap().output, "12");
    }
}
