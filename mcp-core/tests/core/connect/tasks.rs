//! Calls that the server accepts, and finishes later.

use mcp_testkit::{Reply, json as value};

use super::*;

#[tokio::test]
async fn a_task_is_followed_to_its_result() {
    let tool = FakeTool::text("slow", "done").delay(Duration::from_millis(50)).as_task();
    let modern = FakeServer::new().tool(tool);
    let legacy = starts_legacy_task().on("tasks/result", Reply::text("done"));
    for (server, method) in [(modern, "tasks/get"), (legacy, "tasks/result")] {
        let session = connect(&server, Way::Http).await;
        let tool = &session.list_tools().await.unwrap().tools[0];
        assert_eq!(session.call_tool(tool, json("{}")).await.unwrap().joined_text(), "done");
        assert!(!server.requests(method).is_empty());
    }
}

#[tokio::test]
async fn an_abandoned_task_is_cancelled() {
    let server = FakeServer::new().tool(FakeTool::hanging("hang").as_task());
    let session = connect(&server, Way::Http).await;
    tokio::select! {
        _ = call(&session, "hang", "{}") => panic!("the task should hang"),
        _ = server.wait_for("tasks/get") => {}
    }
    let cancel = server.wait_for("tasks/cancel").await;
    assert_eq!(cancel.params()["taskId"], server.requests("tasks/get")[0].params()["taskId"]);
}

fn starts_legacy_task() -> FakeServer {
    let tool = FakeTool::raw_result("slow", r#"{"task":{"taskId":"t"}}"#);
    FakeServer::new()
        .era(Era::Legacy)
        .tool(tool.field("execution", value!({"taskSupport": "required"})))
}

fn answers_with(result: serde_json::Value) -> FakeServer {
    FakeServer::new().tool(FakeTool::raw_result("slow", result.to_string()))
}

/// Calls the server's only tool with a handler for roots, and expects a failure.
async fn failure_of(server: &FakeServer) -> Error {
    let builder = session_to(target(server, Way::Http));
    let builder = builder.answer(mcp_core::connect::Question::Roots, async |_| Ok(json("{}")));
    let session = builder.connect().await.unwrap();
    let tool = &session.list_tools().await.unwrap().tools[0];
    session.call_tool(tool, json("{}")).await.unwrap_err()
}

#[tokio::test]
async fn a_failure_in_any_later_step_says_that_the_call_may_have_run() {
    let task = value!({"resultType": "task", "taskId": "t", "status": "input_required"});
    let mut asking = task.clone();
    asking["inputRequests"] = value!({"q": {"method": "roots/list"}});
    for failure in [
        Reply::http(401, &[], ""),
        Reply::http(429, &[], ""),
        Reply::http(404, &[], ""),
        Reply::http(307, &[("location", "http://other.invalid/mcp")], ""),
        Reply::error(-32602, "unknown task"),
        Reply::hang_up(),
    ] {
        for (server, step) in [
            (starts_legacy_task(), "tasks/result"),
            (answers_with(task.clone()), "tasks/get"),
            (answers_with(asking.clone()), "tasks/update"),
        ] {
            let server = server.on(step, failure.clone());
            let error = failure_of(&server).await;
            assert!(error.may_have_run(), "{step}: {error}");
            assert_mentions(&error, &["may have run"]);
            assert!(server.calls().len() == 1 && !server.requests(step).is_empty(), "{step}");
        }
    }
}

#[tokio::test]
async fn an_unanswered_question_says_that_the_call_may_have_run() {
    for kind in ["input_required", "task"] {
        let questions = value!({"q": {"method": "elicitation/create"}});
        let result = value!({"resultType": kind, "taskId": "t", "inputRequests": questions});
        let error = failure_of(&answers_with(result)).await;
        assert!(error.needs_input() && error.may_have_run(), "{error}");
    }
}

#[tokio::test]
async fn only_a_refusal_of_the_first_round_says_that_the_call_did_not_run() {
    let refuses = FakeServer::new().tool(FakeTool::new("slow", Reply::http(401, &[], "")));
    assert!(!failure_of(&refuses).await.may_have_run());

    let refuses_later = FakeServer::new().tool(FakeTool::from_fn("slow", |call| {
        match call.params().get("requestState") {
            None => Reply::raw(r#"{"resultType":"input_required","requestState":"s"}"#),
            Some(_) => Reply::http(401, &[], ""),
        }
    }));
    let error = failure_of(&refuses_later).await;
    assert!(error.status() == Some(401) && error.may_have_run(), "{error}");
}

#[tokio::test]
async fn a_server_that_goes_away_during_a_task_may_have_run_it() {
    let server = FakeServer::new().tool(FakeTool::hanging("hang").as_task());
    let (error, ()) = tokio::join!(failure_of(&server), async {
        server.wait_for("tasks/get").await;
        server.stop().await;
    });
    assert!(error.may_have_run(), "{error}");
}
