//! Reads what Temporal recorded of a workflow.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use temporalio_client::{Client, UntypedWorkflow};

pub struct History(pub Value);

impl History {
    pub async fn of(client: &Client, workflow_id: &str) -> Self {
        let workflow = client.get_workflow_handle::<UntypedWorkflow>(workflow_id);
        let json = workflow.fetch_history(Default::default()).to_json().await.unwrap();
        Self(serde_json::from_slice(&json).unwrap())
    }

    /// The types of the activities that were scheduled, in order.
    pub fn activities(&self) -> Vec<&str> {
        let names = self.attributes("ActivityTaskScheduled").map(|it| &it["activity_type"]["name"]);
        names.filter_map(Value::as_str).collect()
    }

    /// The input of each activity.
    pub fn inputs(&self) -> Vec<Value> {
        let inputs = self.attributes("ActivityTaskScheduled").map(|it| &it["input"]["payloads"][0]);
        let decode = |input: &Value| BASE64_STANDARD.decode(input["data"].as_str().unwrap());
        inputs.map(|input| serde_json::from_slice(&decode(input).unwrap()).unwrap()).collect()
    }

    /// The attempt on which each activity ended, in the order of their ending.
    pub fn attempts(&self) -> Vec<u64> {
        self.attributes("ActivityTaskStarted").filter_map(|it| it["attempt"].as_u64()).collect()
    }

    fn attributes(&self, kind: &str) -> impl Iterator<Item = &Value> {
        let key = format!("{kind}EventAttributes");
        self.0["events"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(move |event| event["attributes"].get(&key))
    }

    /// Every string in it, and what each decodes to if it is base64, as payloads are.
    pub fn text(&self) -> String {
        fn text_of(value: &Value) -> String {
            match value {
                Value::String(text) => {
                    let decoded = BASE64_STANDARD.decode(text).unwrap_or_default();
                    format!("{text}\n{}\n", String::from_utf8_lossy(&decoded))
                }
                Value::Array(items) => items.iter().map(text_of).collect(),
                Value::Object(members) => members.values().map(text_of).collect(),
                _ => String::new(),
            }
        }
        text_of(&self.0)
    }
}

/// The size that Temporal counts against its limit of 50 MB.
pub async fn history_bytes(client: &Client, workflow_id: &str) -> i64 {
    let workflow = client.get_workflow_handle::<UntypedWorkflow>(workflow_id);
    let description = workflow.describe(Default::default()).await.unwrap().into_raw();
    description.workflow_execution_info.unwrap().history_size_bytes
}

/// The files of a store in a directory.
pub fn stored_files(store: &Path) -> Vec<PathBuf> {
    let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    list(store.into()).flat_map(list).collect()
}

pub fn stored_bytes(store: &Path) -> u64 {
    stored_files(store).iter().map(|file| file.metadata().unwrap().len()).sum()
}
