//! A request being answered, and what its handler can do meanwhile.

use std::{ops::Deref, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::{
    Received, Reply,
    state::{Outbox, Session, State},
    tasks::Task,
    wire::Out,
};

const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

pub(super) type Handler = Arc<dyn Fn(Call) -> BoxFuture<'static, Reply> + Send + Sync>;

pub(super) fn handler<F>(run: impl Fn(Call) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = Result<Reply, Reply>> + Send + 'static,
{
    let run = Arc::new(run);
    Arc::new(move |call| {
        let run = run.clone();
        // A failed assertion in a closure must fail the test, not leave its client waiting.
        let outcome = AssertUnwindSafe(async move { run(call).await }).catch_unwind();
        Box::pin(outcome.map(|outcome| match outcome {
            Ok(Ok(reply) | Err(reply)) => reply,
            Err(_) => Reply::error(-32603, "the fake server's handler panicked"),
        }))
    })
}

pub(super) fn sync(run: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Handler {
    handler(move |call| std::future::ready(Ok(run(&call))))
}

/// A request being answered. It dereferences to the [`Received`] message.
#[derive(Clone)]
pub struct Call {
    pub(super) message: Received,
    pub(super) state: Arc<State>,
    pub(super) session: Arc<Session>,
    pub(super) outbox: Outbox,
    pub(super) task: Option<Arc<Task>>,
    /// The answers that this round has used, which the next round must not ask for again.
    pub(super) answers: Arc<Mutex<Map<String, Value>>>,
}

impl Deref for Call {
    type Target = Received;

    fn deref(&self) -> &Received {
        &self.message
    }
}

impl Call {
    /// What the client declared that it can do.
    pub fn client_capabilities(&self) -> Value {
        if self.is_modern() {
            return self.meta("clientCapabilities").clone();
        }
        self.session.data.lock().capabilities.clone().unwrap_or_default()
    }

    /// Reports progress, if the client asked for it.
    pub fn progress(&self, progress: u64, total: u64) {
        if let Some(token) = self.params()["_meta"].get("progressToken") {
            let params = json!({"progressToken": token, "progress": progress, "total": total});
            self.notify("notifications/progress", params);
        }
    }

    /// Sends a log message, if the client's level admits it. A modern client must have set one.
    pub fn log(&self, level: &str, data: impl Into<Value>) {
        let threshold = if self.is_modern() {
            self.meta("logLevel").as_str().map(str::to_owned)
        } else {
            Some(self.session.data.lock().log_level.clone().unwrap_or_else(|| "debug".into()))
        };
        let rank = |level: &str| LOG_LEVELS.iter().position(|known| *known == level);
        if threshold.is_some_and(|threshold| rank(level) >= rank(&threshold)) {
            self.notify("notifications/message", json!({"level": level, "data": data.into()}));
        }
    }

    /// Sends any notification ahead of the reply.
    pub fn notify(&self, method: &str, params: Value) {
        self.send(Out::notification(method, params));
    }

    /// Sends a notification to every client that listens for its kind.
    pub fn broadcast(&self, method: &str, params: Value) {
        self.state.broadcast(method, &params);
    }

    /// Asks the client a question, such as `elicitation/create`, and returns its answer.
    ///
    /// A legacy client gets a request. For a modern one the error is an `input_required` result:
    /// pass it on with `?`, and the handler runs again once the client has the answer. `key`
    /// tells the questions of one call apart.
    pub async fn ask(&self, key: &str, method: &str, params: Value) -> Result<Value, Reply> {
        Ok(self.ask_all(&[(key, method, params)]).await?.remove(0))
    }

    /// Asks several questions in one round. See [`Self::ask`].
    pub async fn ask_all(&self, questions: &[(&str, &str, Value)]) -> Result<Vec<Value>, Reply> {
        for (_, method, _) in questions {
            self.require_capability(method.split('/').next().unwrap_or_default())?;
        }
        if let Some(task) = &self.task {
            return Ok(task.ask_all(questions).await);
        }
        if self.is_modern() {
            return self.ask_by_round(questions);
        }
        let mut answers = Vec::new();
        for (_, method, params) in questions {
            answers.push(self.ask_by_request(method, params).await?);
        }
        Ok(answers)
    }

    /// Fails as the protocol prescribes unless the client declared this capability.
    pub fn require_capability(&self, name: &str) -> Result<(), Reply> {
        if name == "ping" || !self.client_capabilities()[name].is_null() {
            return Ok(());
        }
        let message = format!("the client lacks the {name} capability");
        Err(if self.is_modern() {
            Reply::error_with(-32021, message, json!({"requiredCapabilities": {name: {}}}))
                .status(400)
        } else {
            Reply::failure(message)
        })
    }

    fn ask_by_round(&self, questions: &[(&str, &str, Value)]) -> Result<Vec<Value>, Reply> {
        let earlier = match self.params()["requestState"].as_str() {
            Some(state) => self.state.rounds.lock().get(state).cloned(),
            None => Some(Value::Null),
        };
        let earlier =
            earlier.ok_or_else(|| Reply::error(-32602, "the request state was altered"))?;
        let mut answers = self.answers.lock();
        let mut open = Map::new();
        for &(key, method, ref params) in questions {
            match earlier.get(key).or(self.params()["inputResponses"].get(key)) {
                Some(answer) if answer.is_object() => answers.insert(key.into(), answer.clone()),
                Some(_) => return Err(Reply::error(-32602, format!("`{key}` is not an object"))),
                None => open.insert(key.into(), json!({"method": method, "params": params})),
            };
        }
        if open.is_empty() {
            return Ok(questions.iter().map(|(key, ..)| answers[*key].clone()).collect());
        }
        let state = self.state.next_id("round");
        self.state.rounds.lock().insert(state.clone(), answers.clone().into());
        Err(Reply::result(
            json!({"resultType": "input_required", "inputRequests": open, "requestState": state}),
        ))
    }

    async fn ask_by_request(&self, method: &str, params: &Value) -> Result<Value, Reply> {
        let id = self.state.next_id("question");
        let (sender, receiver) = oneshot::channel();
        self.state.questions.lock().insert(id.clone(), sender);
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send(Out::Message(request.to_string()));
        let mut answer = receiver.await.unwrap_or_default();
        match answer.get_mut("result") {
            Some(result) => Ok(result.take()),
            None => {
                Err(Reply::failure(format!("the client refused {method}: {}", answer["error"])))
            }
        }
    }

    pub(super) fn send(&self, out: Out) {
        // A client that has gone needs no answer.
        let _ = self.outbox.send(out);
    }
}
