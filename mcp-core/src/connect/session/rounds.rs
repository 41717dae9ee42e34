//! Requests that take more than one exchange: `input_required` rounds and tasks.

use std::{collections::HashSet, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Request, Session, sender::Sender};
use crate::{
    Json, JsonObject, Tool,
    connect::{Error, tolerant::shapes::task_error, transport::Hooks},
    json::member,
    protocol::{Interim, method},
};

const MAX_ROUNDS: u32 = 10;
/// The pause before a round that asks nothing and only wants us back. It grows with each.
const ROUND_PAUSE: Duration = Duration::from_millis(50);
const DEFAULT_POLL_MS: u64 = 500;
const MIN_POLL_MS: u64 = 10;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

impl Session {
    /// Once the server has accepted the request, every error says that it may have run.
    pub(super) async fn send_and_follow(&self, mut request: Request) -> Result<Json, Error> {
        // In revision 2025-11-25 it is the client that asks for a task.
        let asks_for_task =
            request.tool.as_ref().is_some_and(requires_task) && !self.server().is_modern();
        if asks_for_task {
            request = request.param("task", Json::empty_object());
        }
        let result = self.round_trip(&request).await?;
        if !asks_for_task && Interim::of(&result).is_none() {
            return Ok(result);
        }
        let accepted = Accepted { session: self, request };
        Box::pin(accepted.follow(result, asks_for_task)).await.map_err(Error::after_acceptance)
    }
}

/// A request that the server has taken on, and that has no final result yet.
struct Accepted<'a> {
    session: &'a Session,
    request: Request,
}

impl Accepted<'_> {
    async fn follow(mut self, mut result: Json, asked_for_task: bool) -> Result<Json, Error> {
        if asked_for_task && let Some(task) = result.to_object().and_then(|it| member(&it, "task"))
        {
            return self.await_legacy_task(&task).await;
        }
        let mut round = 0;
        while let Some(kind) = Interim::of(&result) {
            let mut interim = result.to_object().unwrap_or_default();
            if kind == Interim::Task {
                return self.await_task(interim).await;
            }
            round += 1;
            if round == MAX_ROUNDS {
                let reason = format!("the server still wants input after {MAX_ROUNDS} rounds");
                return Err(Error::protocol(reason));
            }
            let questions: JsonObject = member(&interim, "inputRequests").unwrap_or_default();
            let answers = if questions.is_empty() {
                sleep(ROUND_PAUSE * round).await;
                None
            } else {
                Some(self.answer(questions).await?)
            };
            let params = &mut self.request.params;
            params.retain(|name, _| name != "inputResponses" && name != "requestState");
            params.extend(answers.map(|answers| ("inputResponses".into(), answers)));
            params.extend(interim.swap_remove_entry("requestState"));
            result = self.session.round_trip(&self.request).await?;
        }
        Ok(result)
    }

    async fn answer(&self, questions: JsonObject) -> Result<Json, Error> {
        let handlers = &self.session.0.settings.dialer.answers;
        let answers = questions.into_iter().map(async |(key, question)| {
            let mut question = question.to_object().unwrap_or_default();
            let method: String = member(&question, "method").unwrap_or_default();
            let params = question.swap_remove("params").unwrap_or_else(Json::empty_object);
            match handlers.answer(self.request.hooks.on_question.as_ref(), &method, params).await {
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
                running.unfinished = None;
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
                let update = running.request(method::TASKS_UPDATE).param("inputResponses", answers);
                self.session.round_trip(&update).await?;
            } else if is_polled || status == "working" {
                let pause = member(&task, "pollIntervalMs").unwrap_or(DEFAULT_POLL_MS);
                sleep(Duration::from_millis(pause.max(MIN_POLL_MS))).await;
            }
            let polled = self.session.round_trip(&running.request(method::TASKS_GET)).await?;
            task = polled.to_object().unwrap_or_default();
            is_polled = true;
        }
    }

    /// In revision 2025-11-25, `tasks/result` waits for the end of the task.
    async fn await_legacy_task(&self, task: &JsonObject) -> Result<Json, Error> {
        let mut running = self.adopt_task(task).await?;
        let outcome = self.session.round_trip(&running.request(method::TASKS_RESULT)).await;
        running.unfinished = None;
        outcome
    }

    async fn adopt_task(&self, task: &JsonObject) -> Result<RunningTask, Error> {
        let id = task.get("taskId").ok_or_else(|| Error::protocol("the task has no id"))?.clone();
        let sender = self.session.connection().await?.sender.clone();
        let closing = sender.link.delay_closing();
        Ok(RunningTask {
            id,
            hooks: self.request.hooks.clone(),
            unfinished: Some((sender, closing)),
        })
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
    /// Those of the call that started it.
    hooks: Hooks,
    unfinished: Option<(Sender, TaskTrackerToken)>,
}

impl RunningTask {
    fn request(&self, method: &str) -> Request {
        Request { hooks: self.hooks.clone(), ..Request::new(method) }
            .param("taskId", self.id.clone())
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        let Some((sender, closing)) = self.unfinished.take() else { return };
        let request = Request::new(method::TASKS_CANCEL).param("taskId", self.id.clone());
        sender.settings.context.clone().spawn(async move {
            let _ = timeout(CANCEL_TIMEOUT, sender.send(&request)).await;
            drop(closing);
        });
    }
}
