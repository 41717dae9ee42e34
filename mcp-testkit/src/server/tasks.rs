//! The tasks extension: a call that runs on while the client polls it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Call, Received, Reply, call::handler, reply::Kind};

pub(super) const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const TIMESTAMP: &str = "2026-07-28T00:00:00Z";

pub(super) struct Task {
    request: Received,
    /// The final `status`, and the member that goes with it, as text so that raw results stay exact.
    outcome: Mutex<Option<(&'static str, String)>>,
    questions: Mutex<Vec<Question>>,
    cancelled: CancellationToken,
}

struct Question {
    key: String,
    request: Value,
    asker: oneshot::Sender<Value>,
}

impl Task {
    pub async fn ask_all(&self, questions: &[(&str, &str, Value)]) -> Vec<Value> {
        let mut pending = Vec::new();
        self.questions.lock().extend(questions.iter().map(|&(key, method, ref params)| {
            let (asker, answer) = oneshot::channel();
            pending.push(answer);
            Question {
                key: key.into(),
                request: json!({"method": method, "params": params}),
                asker,
            }
        }));
        futures_util::future::try_join_all(pending).await.unwrap_or_default()
    }

    /// Ends the task, and returns false if it had ended already.
    fn end(&self, status: &'static str, member: String) -> bool {
        let mut outcome = self.outcome.lock();
        let was_running = outcome.is_none();
        outcome.get_or_insert((status, member));
        was_running
    }

    fn describe(&self, id: &str, result_type: &str) -> Reply {
        let (status, member) = self.outcome.lock().clone().unwrap_or_else(|| {
            let questions = self.questions.lock();
            if questions.is_empty() {
                return ("working", String::new());
            }
            let open: Value = questions.iter().map(|it| (&it.key, it.request.clone())).collect();
            ("input_required", format!(r#","inputRequests":{open}"#))
        });
        let head = json!({
            "resultType": result_type, "taskId": id, "status": status, "createdAt": TIMESTAMP,
            "lastUpdatedAt": TIMESTAMP, "ttlMs": null, "pollIntervalMs": 10,
        });
        Reply::raw(format!("{}{member}}}", head.to_string().trim_end_matches('}')))
    }
}

impl Call {
    /// Whether the client declared the tasks extension.
    pub fn accepts_tasks(&self) -> bool {
        self.is_modern() && !self.client_capabilities()["extensions"][EXTENSION].is_null()
    }

    /// Starts a task that does the rest of this call, and returns the reply that announces it. A
    /// client without the tasks extension gets the error that the protocol prescribes.
    pub fn start_task<F>(&self, work: impl Fn(Call) -> F + Send + Sync + 'static) -> Reply
    where
        F: Future<Output = Result<Reply, Reply>> + Send + 'static,
    {
        if !self.accepts_tasks() {
            return missing_extension();
        }
        let id = self.state.next_id("task");
        let task = Arc::new(Task {
            request: self.message.clone(),
            outcome: Mutex::default(),
            questions: Mutex::default(),
            cancelled: self.state.until_stopped(),
        });
        self.state.tasks.lock().insert(id.clone(), task.clone());
        let created = task.describe(&id, "task");
        // The request's stream ends with this reply, so the task has nowhere to send notifications.
        let outbox = mpsc::unbounded_channel().0;
        let work = handler(work)(Call { task: Some(task.clone()), outbox, ..self.clone() });
        tokio::spawn(task.cancelled.clone().run_until_cancelled_owned(async move {
            match work.await.0 {
                Kind::Result(result) => task.end("completed", format!(r#","result":{result}"#)),
                Kind::Raw(result) => task.end("completed", format!(r#","result":{result}"#)),
                Kind::Error(error, _) => task.end("failed", format!(r#","error":{error}"#)),
                Kind::Http { .. } | Kind::Never | Kind::HangUp | Kind::Endless => false,
            }
        }));
        created
    }
}

fn missing_extension() -> Reply {
    let data = json!({"requiredCapabilities": {"extensions": {EXTENSION: {}}}});
    Reply::error_with(-32021, "the client lacks the tasks extension", data).status(400)
}

pub(super) fn answer(call: &Call) -> Reply {
    if !call.accepts_tasks() {
        return missing_extension();
    }
    let id = call.params()["taskId"].as_str().unwrap_or_default();
    let Some(task) = call.state.tasks.lock().get(id).cloned() else {
        return Reply::error(-32602, "Unknown task");
    };
    match call.method() {
        "tasks/get" => return task.describe(id, "complete"),
        "tasks/update" => {
            let answers = &call.params()["inputResponses"];
            let mut questions = task.questions.lock();
            for question in questions.extract_if(.., |it| answers.get(&it.key).is_some()) {
                let _ = question.asker.send(answers[question.key].clone());
            }
        }
        _ => {
            if task.end("cancelled", String::new()) {
                task.cancelled.cancel();
                call.state.record(|journal| journal.cancelled.push(task.request.clone()));
            }
        }
    }
    Reply::result(json!({}))
}
