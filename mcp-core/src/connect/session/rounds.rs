//! Requests that take more than one exchange: `input_required` rounds and tasks.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::try_join_all;

use crate::connect::{
    Error, Request, Session, session::engine::Connection, session::request::member,
    tolerant::shapes::task_error,
};
use crate::{Json, JsonObject, Tool};

const MAX_ROUNDS: u32 = 10;
/// The pause before a round that asks nothing and only wants us back. It grows with each.
const ROUND_PAUSE: Duration = Duration::from_millis(50);
const DEFAULT_POLL_MS: u64 = 500;
const MIN_POLL_MS: u64 = 10;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

impl Session {
    pub(crate) async fn see_through(&self, mut request: Request) -> Result<Json, Error> {
        if request.tool.as_ref().is_some_and(requires_task) && !self.server().is_modern() {
            return Box::pin(self.run_as_legacy_task(request)).await;
        }
        for round in 1..=MAX_ROUNDS {
            let result = self.send(request.clone(), false).await?;
            let Some(kind) = Interim::of(&result) else { return Ok(result) };
            let mut interim = result.to_object().unwrap_or_default();
            if kind == Interim::Task {
                return Box::pin(self.await_task(interim)).await;
            }
            let questions: JsonObject = member(&interim, "inputRequests").unwrap_or_default();
            request.params.shift_remove("inputResponses");
            request.params.shift_remove("requestState");
            if questions.is_empty() {
                tokio::time::sleep(ROUND_PAUSE * round).await;
            } else {
                request.params.insert("inputResponses".into(), self.answer(questions).await?);
            }
            request.params.extend(interim.swap_remove_entry("requestState"));
        }
        Err(Error::protocol(format!("the server still wants input after {MAX_ROUNDS} rounds")))
    }

    async fn answer(&self, questions: JsonObject) -> Result<Json, Error> {
        let answers = questions.into_iter().map(async |(key, question)| {
            let mut question = question.to_object().unwrap_or_default();
            let method: String = member(&question, "method").unwrap_or_default();
            let params = question.swap_remove("params").unwrap_or_else(Json::empty_object);
            match self.context().settings.answers.answer(&method, params).await {
                Ok(answer) => Ok((key, answer)),
                Err(error) => Err(Error::unanswered(&error.message)),
            }
        });
        Ok(Json::of(&try_join_all(answers).await?.into_iter().collect::<JsonObject>()))
    }

    async fn await_task(&self, mut task: JsonObject) -> Result<Json, Error> {
        let mut running = self.adopt_task(&task).await?;
        let mut answered = HashSet::new();
        let mut is_polled = false;
        loop {
            let status: String = member(&task, "status").unwrap_or_default();
            // The first description of a task has its status alone, with no result or questions.
            if is_polled && matches!(status.as_str(), "completed" | "failed" | "cancelled") {
                running.connection = None;
                return match (task.swap_remove("result"), task_error(&task)) {
                    (Some(result), _) if status == "completed" => Ok(result),
                    (_, Some(error)) => Err(error.into()),
                    _ => {
                        Err(Error::protocol(format!("the task ended as {status}, with no result")))
                    }
                };
            }
            let mut questions: JsonObject = member(&task, "inputRequests").unwrap_or_default();
            questions.retain(|key, _| answered.insert(key.clone()));
            if !questions.is_empty() {
                let answers = self.answer(questions).await?;
                self.send(running.request("tasks/update").param("inputResponses", answers), false)
                    .await?;
            } else if is_polled || status == "working" {
                let pause = member(&task, "pollIntervalMs").unwrap_or(DEFAULT_POLL_MS);
                tokio::time::sleep(Duration::from_millis(pause.max(MIN_POLL_MS))).await;
            }
            let polled = self.send(running.request("tasks/get"), false).await;
            task = polled.map_err(|error| error.in_doubt(true))?.to_object().unwrap_or_default();
            is_polled = true;
        }
    }

    /// In revision 2025-11-25 the client asks for the task, and `tasks/result` waits for its end.
    async fn run_as_legacy_task(&self, request: Request) -> Result<Json, Error> {
        let result = self.send(request.param("task", Json::empty_object()), false).await?;
        let Some(task) = result.to_object().and_then(|it| member(&it, "task")) else {
            return Ok(result);
        };
        let mut running = self.adopt_task(&task).await?;
        let outcome = self.send(running.request("tasks/result"), false).await;
        running.connection = None;
        outcome
    }

    async fn adopt_task(&self, task: &JsonObject) -> Result<RunningTask, Error> {
        let id = task
            .get("taskId")
            .ok_or_else(|| Error::protocol("the task has no id").in_doubt(true))?;
        Ok(RunningTask { id: id.clone(), connection: Some(self.connection().await?) })
    }
}

/// The kinds of result that are not a request's final one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interim {
    /// The server asks the client something, or wants the request again.
    InputRequired,
    /// The server has started a task.
    Task,
}

impl Interim {
    /// The kind of `result`, or `None` if it is final.
    pub fn of(result: &Json) -> Option<Self> {
        // Spares nearly every result a parse.
        let has = |word: &str| {
            memchr::memmem::find(result.as_str().as_bytes(), word.as_bytes()).is_some()
        };
        let members =
            (has("\"input_required\"") || has("\"taskId\"")).then(|| result.to_object())??;
        match member(&members, "resultType")? {
            "input_required" => Some(Self::InputRequired),
            "task" => Some(Self::Task),
            _ => None,
        }
    }
}

fn requires_task(tool: &Tool) -> bool {
    tool.definition().as_str().contains("taskSupport")
        && tool
            .definition()
            .parse::<serde_json::Value>()
            .is_ok_and(|it| it["execution"]["taskSupport"] == "required")
}

/// A task on the server, which is cancelled there if we stop waiting for it.
struct RunningTask {
    id: Json,
    connection: Option<Arc<Connection>>,
}

impl RunningTask {
    fn request(&self, method: &str) -> Request {
        Request::new(method).param("taskId", self.id.clone())
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        let request = self.request("tasks/cancel");
        connection.link.inbox.context.clone().spawn(async move {
            let _ = tokio::time::timeout(CANCEL_TIMEOUT, connection.exchange(request)).await;
        });
    }
}
