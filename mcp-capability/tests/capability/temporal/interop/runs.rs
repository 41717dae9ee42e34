//! Activities, retries, credentials, sessions and cancellation.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_capability::{
    Api, Mcp, RunContext,
    temporal::{AgentActivities, RunInfo},
};
use mcp_core::text::error_chain;
use mcp_testkit::{FakeTool, Gate, ScriptedModel, Turn, json};
use temporalio_client::{ClientOptions, errors::WorkflowGetResultError};

use crate::{
    support::{PUBLIC_URL, add, answering, assert_contains, calling},
    temporal::{desk::*, history::History, workers::with_worker},
};

async fn answer(desk: &Desk, activities: AgentActivities<User>, owner: &str) -> String {
    let run = desk.start_impatient(owner).await;
    match with_worker(&desk.client, activities, run.get_result(Default::default())).await {
        Ok(result) => result.output,
        Err(error) => error_chain(&error),
    }
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn each_operation_is_a_named_activity_and_a_run_reuses_its_session() {
    let wide = r#"{"n":123456789012345678901234567890}"#;
    let shop = shop().tool(FakeTool::add("add"));
    let model = ScriptedModel::new([
        add("add").and_call("ping", "{}"),
        Turn::call("refund", wide),
        Turn::text("done"),
    ]);
    let desk = Desk::open(&model, &shop).await;
    let capability = desk.addresses.capability().require_approval(["refund"]);
    let agent = desk.addresses.builder(Api::OpenAiChat).capability(capability);
    let agent = agent.tool("ping", "Answers", async |_, ()| Ok("pong"));
    assert_eq!(answer(&desk, desk.addresses.activities_of(agent), "ada").await, "done");

    let history = History::of(&desk.client, "ada").await;
    let names = history.activities().join(" ").replace("agent__desk__", "");
    let expected = "start mcp_server__shop__get_tools \
        model_request mcp_server__shop__call_tool call_tool \
        model_request mcp_server__shop__call_tool mcp_server__shop__approve \
        close mcp_server__shop__call_tool model_request close";
    assert_eq!(names, expected);
    assert_eq!(model.requests()[1].tool_results(), ["12", "pong"]);
    assert_eq!(shop.calls()[1].raw_arguments(), wide);
    // One before the pause, and one after it.
    assert_eq!((shop.sessions_opened(), shop.sessions_closed()), (2, 2));
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_session_is_closed_when_its_run_goes_quiet_but_not_during_a_call() {
    let (gate, idle) = (Gate::new(), Duration::from_millis(200));
    let shop = shop().tool(FakeTool::text("slow", "in time").delay(idle * 4));
    let model = ScriptedModel::new([Turn::call("slow", "{}"), Turn::echo_tool_results()]);
    let desk = Desk::open(&model, &shop).await;
    let activities = desk.addresses.activities().idle_timeout(idle);
    assert_eq!(answer(&desk, activities, "ada").await, "in time");

    // A terminated workflow gets no chance to close anything.
    let model = ScriptedModel::new([Turn::text("never").held_by(&gate)]);
    let addresses = Addresses { model: model.base_url(), ..desk.addresses.clone() };
    let run = desk.start_impatient("bob").await;
    with_worker(&desk.client, addresses.activities().idle_timeout(idle), async {
        model.wait_for_requests(1).await;
        run.terminate(Default::default()).await.unwrap();
        shop.wait_until(|shop| shop.sessions_closed() == shop.sessions_opened()).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_long_call_outlives_the_heartbeat_timeout_and_cancelling_ends_it() {
    let slow = FakeTool::text("slow", "in time").delay(Duration::from_secs(7));
    let shop = shop().tool(slow).tool(FakeTool::hanging("hang"));
    let model = ScriptedModel::new([Turn::call("slow", "{}"), Turn::call("hang", "{}")]);
    let desk = Desk::open(&model, &shop).await;
    let run = desk.start_impatient("ada").await;
    let end = with_worker(&desk.client, desk.addresses.activities(), async {
        shop.wait_until(|shop| shop.calls().len() == 2).await;
        run.cancel(Default::default()).await.unwrap();
        run.get_result(Default::default()).await
    })
    .await;
    assert!(matches!(end, Err(WorkflowGetResultError::Cancelled { .. })), "{end:?}");
    assert_eq!(model.requests()[1].tool_results(), ["in time"]);
    shop.wait_until(|shop| shop.cancellations().len() == 1).await;
    assert_eq!((shop.sessions_opened(), shop.sessions_closed()), (1, 1));
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn only_temporal_retries_a_model_request_and_only_if_that_can_help() {
    let (shop, busy) = (shop(), Turn::error(429, "busy").times(3));
    let model = ScriptedModel::new([busy, Turn::text("done"), Turn::error(400, "no such model")]);
    let model = model.in_order();
    let desk = Desk::open(&model, &shop).await;
    assert_eq!(answer(&desk, desk.addresses.activities(), "ada").await, "done");
    assert_eq!(History::of(&desk.client, "ada").await.attempts(), [1, 1, 4, 1]);
    assert_eq!(model.requests().len(), 4);

    let failure = answer(&desk, desk.addresses.activities(), "bob").await;
    assert_contains(failure, &["model.request", "HTTP 400: no such model"]);
    assert_eq!(model.requests().len(), 5);
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_request_with_native_servers_is_retried_only_if_it_cannot_have_called_them() {
    let turns = [Turn::error(429, "busy").times(2), Turn::error(500, "oops"), Turn::text("no")];
    let (model, shop) = (ScriptedModel::new(turns).in_order(), shop());
    let desk = Desk::open(&model, &shop).await;
    let native = Mcp::url(PUBLIC_URL)
        .native_only()
        .authorization_token_with(|ctx: &RunContext<User>| Some(ctx.deps.token.clone()));
    let agent = desk.addresses.builder(Api::OpenAi).capability(native);
    assert_contains(answer(&desk, desk.addresses.activities_of(agent), "ada").await, &["oops"]);
    assert_eq!(model.requests().len(), 3);
    assert_contains(&model.requests()[2].body, &[&token_of("ada")]);
    assert!(!History::of(&desk.client, "ada").await.text().contains(TOKEN_PREFIX));
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_call_is_made_once_the_deps_can_be_had_and_errors_of_credentials_stay_out_of_the_history()
{
    let (model, shop) = (calling(Turn::call("refund", r#"{"order":1}"#)), shop());
    let desk = Desk::open(&model, &shop).await;
    let agent = desk.addresses.builder(Api::OpenAiChat);
    let agent = agent.capability(desk.addresses.capability().require_approval(["refund"]));
    let broken =
        Mcp::url(PUBLIC_URL).optional().authorization_token_async(async |ctx: RunContext<User>| {
            Err::<Option<String>, _>(format!("{} is unknown", ctx.deps.token).into())
        });
    let agent = agent.capability(broken);
    // The second time is for the approved call, since the run was closed while it waited.
    let count = Arc::new(AtomicU32::new(0));
    let deps = async move |run: RunInfo| match count.fetch_add(1, Relaxed) {
        1 | 2 => Err(format!("{} has expired", token_of(&run.owner)).into()),
        _ => Ok(User { token: token_of(&run.owner) }),
    };
    let activities = AgentActivities::new(&agent.build().unwrap(), &desk.addresses.store(), deps);
    assert_eq!(answer(&desk, activities, "ada").await, r#"{"order":1}"#);
    assert_eq!(shop.calls().len(), 1);
    let history = History::of(&desk.client, "ada").await.text();
    assert_contains(&history, &["gives the deps failed", "no credentials for capability"]);
    assert!(!history.contains(TOKEN_PREFIX));
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_typed_answer_is_asked_for_again_and_arrives_as_json() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Resolution {
        refunded: bool,
    }
    let turns = [Turn::text("yes"), Turn::text(json!({"refunded": true}).to_string())];
    let (model, shop) = (ScriptedModel::new(turns), shop());
    let desk = Desk::open(&model, &shop).await;
    let activities = desk.addresses.activities().configure_run(|run, _| run.output::<Resolution>());
    let json = answer(&desk, activities, "ada").await;
    assert!(serde_json::from_str::<Resolution>(&json).unwrap().refunded);
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_worker_that_is_set_up_wrongly_fails_the_run_and_says_why() {
    let (model, shop) = (answering(), shop());
    let desk = Desk::open(&model, &shop).await;
    let at = &desk.addresses;
    let always_ada = at.builder(Api::OpenAiChat).owner_with(|_| "ada".into());
    let cases = [
        (at.activities_of(always_ada), "another owner"),
        (at.activities().safe_to_repeat("shops", ["x"]), "capability `shops` is declared safe"),
        (at.activities().own_tools_safe_to_repeat(["x"]), "tool `x` is declared safe"),
        (
            at.activities().configure_run(|run, _| run.capability(Mcp::url(PUBLIC_URL))),
            "add this run's capability to the agent",
        ),
    ];
    for (number, (activities, reason)) in cases.into_iter().enumerate() {
        assert_contains(answer(&desk, activities, &format!("user-{number}")).await, &[reason]);
    }

    let plain = at.connect(ClientOptions::new("default").build()).await;
    let run = desk.start_impatient("ada").await;
    let end = with_worker(&plain, at.activities(), run.get_result(Default::default())).await;
    assert_contains(error_chain(&end.unwrap_err()), &["store.data_converter()"]);
    assert!(model.requests().is_empty());
}
