//! Runs that are in flight must go on after an upgrade. A recorded history stands for them.
//!
//! Never edit or replace a recording. If a change cannot replay one, put it behind
//! `WorkflowContext::patched`, and add a recording of the new behaviour.

use mcp_capability::{
    durable::{ModelChanges, Operation},
    temporal::AgentWorkflow,
};
use serde::Deserialize;
use temporalio_client::WorkflowHistory;
use temporalio_sdk::workflow_replayer::{
    WorkflowReplayError, WorkflowReplayer, WorkflowReplayerOptions,
};

use super::history::History;

/// Recorded by `interop::lost_workers::a_run_goes_on_through_a_lost_call_and_an_approval`.
const RECORDING: &str = include_str!("history-v1.json");

pub async fn replay(history: &str) -> Result<(), WorkflowReplayError> {
    let options = WorkflowReplayerOptions::new().register_workflow::<AgentWorkflow>().unwrap();
    let history = WorkflowHistory::from_json(history.as_bytes()).unwrap();
    WorkflowReplayer::new(options.build())?.replay_workflow(history).await
}

#[tokio::test]
async fn a_recorded_history_replays() {
    replay(RECORDING).await.unwrap();
}

#[tokio::test]
async fn a_history_with_other_activities_does_not_replay() {
    let error = replay(&RECORDING.replace("__get_tools", "__list_tools")).await.unwrap_err();
    assert!(format!("{error:?}").contains("Nondeterminism"), "{error:?}");
}

/// A replay reads only the activities' results. But a new worker also gets activities that an old
/// one scheduled, and it reads the model requests that an old one stored.
#[test]
fn the_recorded_inputs_can_still_be_read() {
    let (mut operations, mut requests) = (0, 0);
    for input in History(serde_json::from_str(RECORDING).unwrap()).inputs() {
        if let Some(operation) = input["task"].get("perform") {
            Operation::deserialize(operation).unwrap();
            operations += 1;
        } else if let Some(segment) = input["task"].get("ask_model") {
            requests += Vec::<ModelChanges>::deserialize(&segment["changes"]).unwrap().len();
        }
    }
    assert_eq!((operations, requests), (9, 3));
}
