//! The loop as a workflow engine drives it: everything crosses as JSON, and no executor is reused.

use mcp_capability::{
    Agent, Api, Decision, Mcp, RunState,
    durable::{AskModel, Next, Operation, Outcome, RunLoop},
};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn};
use serde::{Serialize, de::DeserializeOwned};

use crate::support::*;

/// What an engine would keep of a run.
#[derive(Default)]
struct History {
    names: Vec<String>,
    payloads: String,
    outcomes: Vec<Outcome>,
}

impl History {
    fn carry<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> T {
        let text = serde_json::to_string(value).unwrap();
        self.payloads += &text;
        serde_json::from_str(&text).unwrap()
    }
}

/// Approves every call, and takes each outcome from `perform`.
async fn drive(mut perform: impl AsyncFnMut(Operation) -> Outcome) -> String {
    let mut run = RunLoop::new(RunState::new("run-1", None, Vec::new(), "go"));
    loop {
        match run.advance() {
            Next::Perform(ticket, operation) => run.complete(ticket, perform(operation).await),
            Next::Paused => {
                let id = run.state().pending().next().unwrap().id.clone();
                run.decide(&id, Decision::Approve).unwrap();
            }
            Next::End(end) => return end.unwrap(),
            other => panic!("{other:?}"),
        }
    }
}

async fn run_on_engine(agent: &Agent) -> (String, History) {
    let (mut history, mut request) = (History::default(), AskModel::default());
    let answer = drive(async |operation| {
        let (step, is_repeatable) = (operation.step(), operation.is_repeatable());
        history.names.push(format!("{step} {} {is_repeatable}", operation.name()));
        let operation = match operation {
            Operation::AskModel(ask) => {
                request.apply(history.carry(&ask.changes()));
                assert_eq!(request, ask);
                Operation::AskModel(request.clone())
            }
            other => history.carry(&other),
        };
        let executor = agent.run("", ()).into_executor("run-1").unwrap();
        let outcome = history.carry(&executor.perform(&operation).await.unwrap());
        executor.close().await;
        history.outcomes.push(outcome.clone());
        outcome
    });
    (answer.await, history)
}

#[tokio::test]
async fn operations_are_named_by_the_capabilitys_id_hold_no_credential_and_replay() {
    let server = calculator();
    let model =
        ScriptedModel::new([add("p_add"), Turn::call("own", "{}"), Turn::echo_tool_results()]);
    let local = Mcp::url(server.url() + "?key=hush-hush").id("calc").tool_prefix("p");
    let native = Mcp::url("https://example.com/hush").native_only();
    let agent = builder(Api::OpenAi, &model)
        .capability(local.authorization_token("hush-hush").require_approval(["add"]))
        .capability(native.authorization_token("hush-hush"))
        .tool("own", "", |_, (): ()| async { Ok("I saw hush-hush") });
    let (answer, history) = run_on_engine(&agent.build().unwrap()).await;
    assert_eq!((&*answer, server.calls().len()), ("12\nI saw [redacted]", 1));
    assert!(!history.payloads.contains("hush"));
    insta::assert_snapshot!(history.names.join("\n"), @"
    0.0 agent.start true
    0.0 mcp_server.calc.get_tools true
    0.0 mcp_server.example.com.get_tools true
    0.0 model.request false
    1.0 mcp_server.calc.call_tool false
    1.0 mcp_server.calc.approve true
    1.0 mcp_server.calc.call_tool false
    1.0 model.request false
    2.0 tool.own false
    2.0 model.request false
    ");

    // A replay has no runtime, no agent and no server.
    let mut recorded = history.outcomes.into_iter();
    let replay = drive(async |_| recorded.next().unwrap());
    assert_eq!(futures_util::FutureExt::now_or_never(replay), Some(answer));
}

#[tokio::test]
async fn an_engines_history_grows_in_step_with_the_turns() {
    let server = FakeServer::new().tool(FakeTool::text("read", "word ".repeat(2000)));
    let mut sizes = Vec::new();
    for turns in [4, 16] {
        let calls = std::iter::repeat_n(Turn::call("read", "{}"), turns);
        let model = ScriptedModel::new(calls.chain([Turn::text("done")]));
        let (_, history) = run_on_engine(&chat_agent(&model, Mcp::url(server.url()))).await;
        sizes.push(history.payloads.len() / turns);
    }
    assert!(sizes[1] <= sizes[0], "{sizes:?}");
}
