//! Answers what a server asks of us.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::{
    Json,
    connect::BoxFuture,
    protocol::{Question, RpcError, method},
};

/// A server with this many unanswered questions gets no more of our memory.
const MAX_OPEN_QUESTIONS: usize = 64;

pub type QuestionHandler =
    Arc<dyn Fn(Question, Json) -> BoxFuture<'static, Result<Json, RpcError>> + Send + Sync>;

type SendAnswer = Box<dyn Fn(Json) -> BoxFuture<'static, ()> + Send + Sync>;

/// A session's handler for each kind of question.
#[derive(Clone, Default)]
pub struct Answers([Option<QuestionHandler>; Question::ALL.len()]);

impl Answers {
    pub fn set(&mut self, question: Question, handler: QuestionHandler) {
        self.0[question as usize] = Some(handler);
    }

    pub fn has(&self, question: Question) -> bool {
        self.0[question as usize].is_some()
    }

    /// Asks the handler of the request that caused the question, or else the session's.
    pub async fn answer(
        &self,
        requests_handler: Option<&QuestionHandler>,
        method: &str,
        params: Json,
    ) -> Result<Json, RpcError> {
        if let Some(question) = Question::of(method)
            && let Some(handler) = requests_handler.or(self.0[question as usize].as_ref())
        {
            return handler(question, params).await;
        }
        let message = format!("this client does not answer `{method}`");
        Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message))
    }
}

/// The request that a question belongs to.
pub enum Cause {
    /// One with a handler of its own. The token is cancelled when the request ends.
    Request(QuestionHandler, CancellationToken),
    /// It may be one with a handler of its own, but that cannot be told.
    Unknown,
    /// None that wants questions.
    Session,
}

/// The requests that a server has sent on one link, and that we have not answered yet.
pub struct OpenQuestions {
    answers: Answers,
    /// Set once the link is open. A question can come before that.
    send: SetOnce<SendAnswer>,
    /// The server's id of each, which some use more than once, and the token that withdraws it.
    open: Mutex<Vec<(Json, Arc<CancellationToken>)>>,
}

impl OpenQuestions {
    pub fn new(answers: Answers) -> Self {
        Self { answers, send: SetOnce::new(), open: Mutex::default() }
    }

    pub fn reply_with(&self, send: SendAnswer) {
        let _ = self.send.set(send);
    }

    /// Returns the task that answers the question, unless too many are open.
    pub fn accept(
        self: &Arc<Self>,
        id: Json,
        method: String,
        params: Json,
        cause: Cause,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let mut open = self.open.lock();
        if open.len() >= MAX_OPEN_QUESTIONS {
            return None;
        }
        let (this, withdrawn) = (self.clone(), Arc::new(CancellationToken::new()));
        open.push((id.clone(), withdrawn.clone()));
        Some(async move {
            let answer = withdrawn.run_until_cancelled(this.answer(&method, params, cause)).await;
            if let Some(answer) = answer {
                let outcome = match answer {
                    Ok(result) => ("result", result),
                    Err(error) => ("error", Json::of(&error)),
                };
                let members = [("jsonrpc", Json::of("2.0")), ("id", id), outcome];
                this.send.wait().await(Json::of(&IndexMap::from(members))).await;
            }
            this.open.lock().retain(|(_, token)| !Arc::ptr_eq(token, &withdrawn));
        })
    }

    pub fn withdraw(&self, id: &Json) {
        self.open.lock().iter().filter(|(open, _)| open == id).for_each(|(_, it)| it.cancel());
    }

    async fn answer(&self, method: &str, params: Json, cause: Cause) -> Result<Json, RpcError> {
        let refusal = |why| Err(RpcError::new(RpcError::INTERNAL, why));
        match cause {
            _ if method == method::PING => Ok(Json::empty_object()),
            Cause::Request(handler, ended) => {
                let answering = self.answers.answer(Some(&handler), method, params);
                let answer = ended.run_until_cancelled(answering).await;
                answer.unwrap_or_else(|| refusal("the request that caused the question has ended"))
            }
            Cause::Unknown if Question::of(method).is_some_and(|it| !self.answers.has(it)) => {
                refusal("this client cannot tell which of its requests caused the question")
            }
            Cause::Unknown | Cause::Session => self.answers.answer(None, method, params).await,
        }
    }
}
