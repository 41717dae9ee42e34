use std::sync::Arc;

use futures_util::{StreamExt, future::join_all};
use mcp_capability::{
    Agent, Api, BoxFuture, ConfigError, Error, Event, Mcp, Message, ModelRequest, Provider,
    ProviderError, Reply, RunContext, ToolCall,
};
use mcp_testkit::{FakeServer, FakeTool, Gate, ScriptedModel, Turn, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Division {
    a: i64,
    b: i64,
}

#[tokio::test]
async fn own_tools_work_beside_a_servers() {
    let server = calculator();
    let calls = add("add")
        .and_call("divide", json!({"a": 12, "b": 4}))
        .and_call("divide", json!({"a": 1, "b": 0}))
        .and_call("divide", json!({"a": "one", "b": 1}))
        .and_call("whoami", "")
        .and_call("absent", "{}");
    let model = calling(calls);
    let agent =
        builder(Api::OpenAiChat, &model)
            .capability(Mcp::url(server.url()))
            .tool("divide", "Divides", |_, it: Division| async move {
                Ok(json!({"quotient": it.a.checked_div(it.b).ok_or("division by zero")?}))
            })
            .tool("whoami", "Names the user", |ctx: RunContext<&str>, (): ()| async move {
                Ok(*ctx.deps)
            })
            .build()
            .unwrap();
    let answer = agent.run("go", "alice").await.unwrap();
    insta::assert_snapshot!(answer.output, @r#"
    12
    {"quotient":3}
    Error: division by zero
    Error: The arguments do not fit the schema: a: invalid type: string "one", expected i64 at line 1 column 10
    alice
    Error: There is no tool named "absent".
    "#);
    assert_eq!((answer.usage.requests, answer.usage.tool_calls), (2, 6));
    assert!(answer.usage.input_tokens > 0 && answer.usage.output_tokens > 0);
}

#[test]
fn own_tools_are_checked_when_the_agent_is_built() {
    let start = || builder::<()>(Api::OpenAi, &answering());
    let nothing = |_, (): ()| async { Ok(()) };
    let error = start().tool("two words", "", nothing).build().unwrap_err();
    assert!(matches!(error, ConfigError::ToolName(_)));
    let error = start().tool("a", "", nothing).tool("a", "", nothing).build().unwrap_err();
    assert!(matches!(error, ConfigError::ToolClash { .. }));
    let error = start().tool("a", "", |_, it: String| async { Ok(it) }).build().unwrap_err();
    assert!(matches!(error, ConfigError::ToolArguments(_)));
}

#[tokio::test]
async fn the_calls_of_one_turn_run_at_once_and_return_in_order() {
    let gate = Gate::new();
    let opener = gate.clone();
    let server = FakeServer::new().tool(FakeTool::text("waits", "first").held_by(&gate)).tool(
        FakeTool::from_fn("opens", move |_| {
            opener.open();
            mcp_testkit::Reply::text("second")
        }),
    );
    let model = calling(Turn::call("waits", "{}").and_call("opens", "{}"));
    let answer = run(Api::Anthropic, &model, Mcp::url(server.url())).await.unwrap();
    assert_eq!(answer.output, "first\nsecond");
}

#[tokio::test]
async fn instructions_join_the_system_prompt_unless_turned_off() {
    let server = calculator().instructions("Add with care.");
    let mcp = Mcp::url(server.url()).id("calc");
    let expected =
        ["Be brief.\n\nInstructions from MCP server `calc`:\nAdd with care.", "Be brief."];
    for (mcp, expected) in [mcp.clone(), mcp.without_instructions()].into_iter().zip(expected) {
        let model = answering();
        let agent = builder(Api::OpenAi, &model).instructions("Be brief.").capability(mcp);
        agent.build().unwrap().run("go", ()).await.unwrap();
        assert_eq!(model.requests()[0].json["instructions"], expected);
    }
}

#[tokio::test]
async fn every_provider_streams_events() {
    for api in APIS {
        let server = calculator();
        let first = Turn::text("Let me add.").and_call("add", json!({"a": 7, "b": 5}));
        let model = ScriptedModel::new([first, Turn::text("It is twelve, in all.")]);
        let agent = builder(api, &model).capability(Mcp::url(server.url())).build().unwrap();
        let mut story = String::new();
        let mut events = agent.run("go", ()).stream();
        while let Some(event) = events.next().await {
            story += &match event.unwrap() {
                Event::Text(text) => text,
                Event::ToolCall(call) => format!("<{} {}>", call.name, call.arguments),
                Event::ToolReturn(result) => format!("<{}>", result.text),
                Event::Finished(run) => format!("<{}>", run.output),
                other => panic!("{other:?}"),
            };
        }
        let expected =
            r#"Let me add.<add {"a":7,"b":5}><12>It is twelve, in all.<It is twelve, in all.>"#;
        assert_eq!(story, expected, "{api:?}");
        assert!(model.requests().iter().all(|request| request.is_streamed()));
    }
}

#[tokio::test]
async fn a_stored_history_goes_on_with_any_provider() {
    let server = calculator();
    for first in APIS {
        let earlier = run(first, &calling(add("add")), Mcp::url(server.url())).await.unwrap();
        let stored = serde_json::to_string(&earlier.messages).unwrap();
        let history: Vec<Message> = serde_json::from_str(&stored).unwrap();
        assert_eq!(history, earlier.messages);
        for second in APIS {
            let model = ScriptedModel::from_fn(|it| {
                Turn::text(format!("{} {:?}", it.turn(), it.tool_results()))
            });
            let agent = builder(second, &model).build().unwrap();
            let later = agent.run("again", ()).history(history.clone()).await.unwrap();
            assert_eq!((&*later.output, later.messages.len()), (r#"2 ["12"]"#, 6));
        }
    }
}

#[tokio::test]
async fn each_limit_ends_the_run_with_a_whole_history() {
    let server = calculator();
    let model = ScriptedModel::new([add("add")]).repeat_last();
    let start = || builder(Api::OpenAiChat, &model).capability(Mcp::url(server.url()));
    let table = [
        (start(), "max_requests", 50, 50),
        (start().max_requests(2), "max_requests", 2, 2),
        (start().max_tool_calls(2), "max_tool_calls", 3, 2),
        (start().max_total_tokens(1), "max_total_tokens", 1, 0),
    ];
    for (agent, expected, requests, calls) in table {
        let calls_before = server.calls().len();
        let failure = agent.build().unwrap().run("go", ()).await.unwrap_err();
        assert!(matches!(failure.error, Error::Limit { setting, .. } if setting == expected));
        assert_eq!(
            (failure.usage.requests, server.calls().len() - calls_before),
            (requests, calls)
        );
        assert_eq!(returns(&failure.messages).len() as u64, requests);
    }
}

#[tokio::test]
async fn a_failed_run_can_be_taken_up_from_its_history() {
    let server = calculator();
    let model = ScriptedModel::new([add("add"), Turn::error(400, "no"), Turn::echo_tool_results()]);
    let agent = chat_agent(&model, Mcp::url(server.url()));
    let failure = agent.run("go", ()).await.unwrap_err();
    assert_eq!(agent.run("", ()).history(failure.messages).await.unwrap().output, "12");
    assert_eq!(server.calls().len(), 1);
    let nothing = agent.run(" ", ()).await.unwrap_err();
    assert!(matches!(nothing.error, Error::Config(ConfigError::NoPrompt)));
}

#[tokio::test]
async fn cancelling_keeps_finished_results_and_ends_the_child() {
    let server = calculator().tool(FakeTool::hanging("hangs"));
    let model = calling(Turn::call("hangs", "{}").and_call("add", json!({"a": 7, "b": 5})));
    let returned = Arc::new(tokio::sync::Notify::new());
    let signal = returned.clone();
    let failure = chat_agent(&model, Mcp::local(command(&server)))
        .run("go", ())
        .on_event(move |event| {
            if let Event::ToolReturn(_) = event {
                returned.notify_one();
            }
        })
        .cancel_on(async move { signal.notified().await })
        .await
        .unwrap_err();
    assert!(matches!(failure.error, Error::Cancelled));
    let results = returns(&failure.messages);
    assert_contains(&results[0].text, &["outcome is unknown"]);
    assert_eq!(results[1].text, "12");
    #[cfg(unix)]
    assert!(!is_running(server.children()[0].pid));
}

#[tokio::test]
async fn dropping_a_run_ends_its_child() {
    let server = FakeServer::new().tool(FakeTool::hanging("hangs"));
    let model = calling(Turn::call("hangs", "{}"));
    let agent = chat_agent(&model, Mcp::local(command(&server)));
    tokio::select! {
        _ = agent.run("go", ()) => panic!("the call never ends"),
        _ = server.wait_for("tools/call") => {}
    }
    server.wait_for_children_to_end().await;
}

/// Calls `add` and repeats the result, with no HTTP, whose pooled connections outlive a run.
struct Adder;

impl Provider for Adder {
    fn name(&self) -> &str {
        "adder"
    }

    fn model(&self) -> &str {
        "1"
    }

    fn respond<'a>(
        &'a self,
        request: ModelRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply, ProviderError>> {
        Box::pin(std::future::ready(Ok(match returns(request.messages).first() {
            Some(result) => Reply::text(&result.text),
            None => Reply::calls([ToolCall::new("1", "add", r#"{"a":7,"b":5}"#)]),
        })))
    }
}

#[tokio::test]
async fn no_task_session_or_child_outlives_its_run() {
    let server = calculator();
    // Opened off this runtime, so that the tasks of the server's end are not counted as ours.
    let far = server.clone();
    let pipe = mcp_capability::Target::pipe(move || {
        std::thread::scope(|scope| scope.spawn(|| far.pipe()).join().unwrap())
    });
    for (mcp, runs) in [(Mcp::local(command(&server)), 8), (Mcp::local(pipe), 200)] {
        let agent = Agent::builder(Adder).capability(mcp).build().unwrap();
        for answer in join_all((0..runs).map(|_| agent.run("go", ()).into_future())).await {
            assert_eq!(answer.unwrap().output, "12");
        }
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    }
    assert_eq!(server.children().len(), 8);
    #[cfg(unix)]
    assert!(!server.children().iter().any(|child| is_running(child.pid)));
    server.wait_until(|server| server.sessions_closed() == 208).await;
}

/// The clock is paused, and so moves only if everything waits for a timer.
#[tokio::test(start_paused = true)]
async fn a_run_waits_for_no_timer() {
    let server = calculator();
    let agent = Agent::builder(Adder).capability(Mcp::local(piped(&server))).build().unwrap();
    let started = tokio::time::Instant::now();
    assert_eq!(agent.run("go", ()).await.unwrap().output, "12");
    assert!(started.elapsed().is_zero(), "{:?}", started.elapsed());
}
