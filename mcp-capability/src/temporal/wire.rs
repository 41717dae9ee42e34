//! What a workflow and its activities send each other. Histories keep it, so a change here must
//! still replay `tests/capability/temporal/history-v1.json`.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use temporalio_common::{data_converters::RawValue, protos::temporal::api::common::v1::Payload};

use super::{conversation::Segment, store::Key};
use crate::run::{Operation, Outcome};

pub(super) const ENCODING: &str = "encoding";

/// The input of every activity.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub run_id: String,
    pub owner: String,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Task {
    /// Any operation but a model request.
    Perform(Box<Operation>),
    /// A model request, as what is new since the last one.
    AskModel(Segment),
    /// Ends the run's sessions.
    Close,
}

/// The output of an activity that performed an operation.
#[derive(Serialize, Deserialize)]
pub(super) struct Response {
    pub outcome: Outcome,
    /// After a model request: where its segment is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<Key>,
}

/// The details of a failed activity.
#[derive(Serialize, Deserialize)]
pub(super) struct FailureDetails {
    pub may_have_run: bool,
}

/// The SDK's converter reads JSON through a `Value`, which would round wide integers in schemas
/// and arguments. So we make and read these payloads ourselves.
pub(super) fn encode(value: &impl Serialize) -> RawValue {
    RawValue::new(vec![Payload {
        metadata: [(ENCODING.into(), b"json/plain".into())].into(),
        data: serde_json::to_vec(value).expect("these types have only string keys"),
        ..Payload::default()
    }])
}

pub(super) fn decode<T: DeserializeOwned>(value: &RawValue) -> serde_json::Result<T> {
    serde_json::from_slice(value.payloads.first().map_or(&[], |payload| &payload.data))
}

/// The activity types of one agent. They follow Pydantic AI's pattern.
pub(super) struct ActivityNames<'a> {
    pub agent: &'a str,
}

impl ActivityNames<'_> {
    const OF_AGENT: [&'static str; 5] = ["start", "model_request", "call_tool", "approve", "close"];
    const OF_SERVER: [&'static str; 3] = ["get_tools", "call_tool", "approve"];

    pub fn of(&self, operation: &Operation) -> String {
        let action = match operation {
            Operation::Start => "start",
            Operation::ListTools(_) => "get_tools",
            Operation::AskModel(_) => "model_request",
            Operation::CallTool(_) => "call_tool",
            Operation::ReviewCall(_) | Operation::ReviewNativeCall(_) => "approve",
        };
        self.name(operation.server(), action)
    }

    pub fn close(&self) -> String {
        self.name(None, "close")
    }

    pub fn all(&self, server_ids: &[String]) -> Vec<String> {
        let of_server = |id| Self::OF_SERVER.map(|action| self.name(Some(id), action));
        let of_agent = Self::OF_AGENT.map(|action| self.name(None, action));
        server_ids.iter().map(String::as_str).flat_map(of_server).chain(of_agent).collect()
    }

    fn name(&self, server: Option<&str>, action: &str) -> String {
        match server {
            Some(id) => format!("agent__{}__mcp_server__{id}__{action}", self.agent),
            None => format!("agent__{}__{action}", self.agent),
        }
    }
}
