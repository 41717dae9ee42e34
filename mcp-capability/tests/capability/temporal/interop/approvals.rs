//! Calls that wait for a person.

use mcp_capability::{
    Json,
    temporal::{AgentWorkflow, CallDecision},
};
use mcp_core::text::error_chain;
use mcp_testkit::Turn;
use temporalio_client::errors::WorkflowGetResultError;

use crate::{
    support::{assert_contains, calling, returns},
    temporal::{desk::*, workers::with_worker},
};

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn calls_wait_with_no_worker_and_each_is_decided_once() {
    let order = r#"{"order":1}"#;
    let calls = Turn::call("refund", order).and_call("refund", order).and_call("refund", order);
    let (model, shop) = (calling(calls), shop());
    let desk = Desk::open(&model, &shop).await;
    let run = desk.start("ada").await;
    let mut pending = with_worker(&desk.client, desk.addresses.activities(), async {
        let pending = wait_for_pending(&run, 3).await;
        shop.wait_until(|shop| shop.sessions_closed() == 1).await;
        pending
    })
    .await;
    pending.sort_by(|a, b| a.id.cmp(&b.id));
    assert_eq!((&*pending[0].name, &*pending[0].arguments), ("refund", order));
    assert!(shop.calls().is_empty());

    for _ in 0..2 {
        let approval = CallDecision::approve(&pending[0].id);
        run.signal(AgentWorkflow::send_decision, approval, Default::default()).await.unwrap();
    }
    let edited = r#"{"order":123456789012345678901234567890}"#;
    let edit = |text: &str| CallDecision::edit(&pending[1].id, text.parse::<Json>().unwrap());
    let decide = async |decision| {
        let update = run.execute_update(AgentWorkflow::decide, decision, Default::default());
        update.await.map_err(|error| error_chain(&error))
    };
    let result = with_worker(&desk.client, desk.addresses.activities(), async {
        wait_for_pending(&run, 2).await;
        let again = decide(CallDecision::approve(&pending[0].id)).await;
        assert_contains(again.unwrap_err(), &["no call with the id"]);
        assert_contains(decide(edit("[]")).await.unwrap_err(), &["not a JSON object"]);
        decide(edit(edited)).await.unwrap();
        decide(CallDecision::refuse(&pending[2].id, "twice is enough")).await.unwrap();
        run.get_result(Default::default()).await.unwrap()
    })
    .await;

    let calls: Vec<_> = shop.calls().iter().map(|call| call.raw_arguments().to_owned()).collect();
    assert_eq!(calls, [order, edited]);
    assert_contains(&returns(&result.messages)[2].text, &["twice is enough"]);
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_run_can_be_cancelled_while_it_waits() {
    let (model, shop) = (calling(Turn::call("refund", "{}")), shop());
    let desk = Desk::open(&model, &shop).await;
    let run = desk.start("ada").await;
    with_worker(&desk.client, desk.addresses.activities(), async {
        wait_for_pending(&run, 1).await;
        run.cancel(Default::default()).await.unwrap();
        let end = run.get_result(Default::default()).await;
        assert!(matches!(end, Err(WorkflowGetResultError::Cancelled { .. })), "{end:?}");
        wait_for_pending(&run, 0).await;
    })
    .await;
    assert!(shop.calls().is_empty());
}
