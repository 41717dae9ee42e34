//! The options of a run in the application's own workflow.

use mcp_capability::{Api, Mcp};
use mcp_testkit::{FakeTool, Gate, ScriptedModel, Turn};

use crate::{
    support::{PUBLIC_URL, assert_contains, calling},
    temporal::{desk::*, workers::with_worker, workflows::Hurried},
};

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_request_with_native_servers_that_times_out_is_followed_by_a_warning_to_the_model() {
    let gate = Gate::new();
    let model = ScriptedModel::new([Turn::text("late").held_by(&gate), Turn::text("done")]);
    let (model, shop) = (model.in_order(), shop());
    let desk = Desk::open(&model, &shop).await;
    let agent = desk.addresses.builder(Api::OpenAi).capability(Mcp::url(PUBLIC_URL).native_only());
    let run = desk.start_hurried("ada").await;
    let result = run.get_result(Default::default());
    let answer = with_worker(&desk.client, desk.addresses.activities_of(agent), result).await;
    assert_eq!(answer.unwrap(), "done");
    assert_contains(&model.requests()[1].body, &["\"ada\"", "An earlier attempt"]);
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_token_cancels_the_run_and_the_workflow_goes_on() {
    let (model, shop) = (calling(Turn::call("hang", "{}")), shop().tool(FakeTool::hanging("hang")));
    let desk = Desk::open(&model, &shop).await;
    let run = desk.start_hurried("ada").await;
    let answer = with_worker(&desk.client, desk.addresses.activities(), async {
        shop.wait_for("tools/call").await;
        run.signal(Hurried::stop, (), Default::default()).await.unwrap();
        run.get_result(Default::default()).await
    })
    .await;
    assert_eq!(answer.unwrap(), "the run was cancelled");
    shop.wait_until(|shop| shop.cancellations().len() == 1).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_call_that_nobody_can_approve_fails_the_run() {
    let (model, shop) = (calling(Turn::call("refund", "{}")), shop());
    let desk = Desk::open(&model, &shop).await;
    let run = desk.start_hurried("ada").await;
    let result = run.get_result(Default::default());
    let answer = with_worker(&desk.client, desk.addresses.activities(), result).await;
    assert_contains(answer.unwrap(), &["add `.approvals(..)`"]);
    assert!(shop.calls().is_empty());
}
