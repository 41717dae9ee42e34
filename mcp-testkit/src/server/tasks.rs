//! The tasks extension: a call that runs on while the client polls it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Call, FakeTool, Received, Reply, reply::Kind};

pub(super) const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const TIMESTAMP: &str = "2026-07-28T00:00:00Z";

pub(super) struct Task {
    request: Received,
    /// The `status`, and the members that go with it, as JSON text so that raw results stay exact.
    status: Mutex<(&'static str, String)>,
    question: Mutex<Option<(String, oneshot::Sender<Value>)>>,
    cancelled: CancellationToken,
}

impl Task {
    pub async fn ask(&self, key: &str, question: Value) -> Value {
        let (sender, receiver) = oneshot::channel();
        *self.question.lock() = Some((key.to_owned(), sender));
        self.set("input_required", format!(r#","inputRequests":{}"#, json!({key: question})));
        receiver.await.unwrap_or_default()
    }

    /// Moves on, unless the task has ended.
    fn set(&self, status: &'static str, members: String) -> bool {
        let mut current = self.status.lock();
        let is_running = matches!(current.0, "working" | "input_required");
        if is_running {
            *current = (status, members);
        }
        is_running
    }

    fn describe(&self, id: &str, result_type: &str) -> Reply {
        let (status, members) = &*self.status.lock();
        let head = json!({
            "resultType": result_type, "taskId": id, "status": status, "createdAt": TIMESTAMP,
            "lastUpdatedAt": TIMESTAMP, "ttlMs": null, "pollIntervalMs": 10,
        });
        Reply::raw(format!("{}{members}}}", head.to_string().trim_end_matches('}')))
    }
}

pub(super) fn are_accepted(call: &Call) -> bool {
    call.is_modern() && !call.client_capabilities()["extensions"][EXTENSION].is_null()
}

pub(super) fn start(call: &Call, tool: &FakeTool) -> Reply {
    let id = call.state.next_id("task");
    let task = Arc::new(Task {
        request: call.message.clone(),
        status: Mutex::new(("working", String::new())),
        question: Mutex::default(),
        cancelled: call.state.until_stopped(),
    });
    call.state.tasks.lock().insert(id.clone(), task.clone());
    let created = task.describe(&id, "task");
    // The request's stream ends with this reply, so the task has nowhere to send notifications.
    let outbox = mpsc::unbounded_channel().0;
    let work = (tool.handler)(Call { task: Some(task.clone()), outbox, ..call.clone() });
    tokio::spawn(task.cancelled.clone().run_until_cancelled_owned(async move {
        match work.await.0 {
            Kind::Result(result) => task.set("completed", format!(r#","result":{result}"#)),
            Kind::Raw(result) => task.set("completed", format!(r#","result":{result}"#)),
            Kind::Error(error, _) => task.set("failed", format!(r#","error":{error}"#)),
            Kind::Http { .. } | Kind::Never | Kind::HangUp | Kind::Endless => false,
        }
    }));
    created
}

pub(super) fn answer(call: &Call) -> Reply {
    let id = call.params()["taskId"].as_str().unwrap_or_default();
    let Some(task) = call.state.tasks.lock().get(id).cloned() else {
        return Reply::error(-32602, "Unknown task");
    };
    match call.method() {
        "tasks/get" => return task.describe(id, "complete"),
        "tasks/update" => {
            let answers = &call.params()["inputResponses"];
            let answered = task.question.lock().take_if(|(key, _)| answers.get(&*key).is_some());
            if let Some((key, asker)) = answered {
                task.set("working", String::new());
                let _ = asker.send(answers[key].clone());
            }
        }
        _ => {
            if task.set("cancelled", String::new()) {
                task.cancelled.cancel();
                call.state.record(|journal| journal.cancelled.push(task.request.clone()));
            }
        }
    }
    Reply::result(json!({}))
}
