//! Carries an older server's questions to a client of revision 2026-07-28.
//!
//! The server asks while the request is open. The client expects an `input_required` result, and
//! then sends the request again with its answer, perhaps to another replica. So the first request
//! is suspended here, and each later one only delivers an answer and fetches the next step.

use std::{sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, FutureExt, MaybeDone, maybe_done};
use mcp_core::{
    Json,
    protocol::{Notification, Question, RpcError},
};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    Calls, ClientRequest, Context,
    mailbox::{Inbox, Mailbox},
    notice_relay::{self, NoticeRelay},
};
use crate::CallError;

/// The key of the one question in each `input_required` result.
const KEY: &str = "question";
/// How long a request that has ended keeps its outcome for a client that is still answering.
const GRACE: Duration = Duration::from_secs(60);
/// How long the replica that holds a request may take to confirm an answer.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(10);

/// No server has a longer deadline.
const LONGEST_CALL: Duration = Duration::from_secs(86_400);

type Work = BoxFuture<'static, Result<Json, CallError>>;

struct OpenQuestion {
    kind: Question,
    params: Json,
    answer: oneshot::Sender<Json>,
}

/// What a client's next request sends to the suspended one.
#[derive(Serialize, Deserialize)]
struct Resume {
    answer: Option<Json>,
    /// Gets an address at which to cancel, which shows that the request is still there.
    confirm_to: String,
    /// Gets the next `Step`, with the notices that have not been sent yet.
    reply_to: String,
    /// Gets the first batch of notices, if the request wants any.
    notices_to: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Step {
    Result(Json),
    Error(i64, String, Option<Json>),
}

impl Calls {
    /// Serves a request of a modern client that answers questions, by `serve` unless it continues
    /// an earlier one.
    pub async fn with_suspension(
        self: &Arc<Self>,
        context: &Context,
        mut request: ClientRequest,
        serve: impl FnOnce(Arc<Self>, Context, ClientRequest) -> Work,
    ) -> Result<Json, CallError> {
        let state = request.params.get("requestState").and_then(|it| it.parse::<String>().ok());
        if let Some(address) = state.filter(|it| self.mailbox.is_for(context.who().id(), it)) {
            context.permit.admit()?;
            return context
                .unless_revoked(Box::pin(self.resume(context, &address, &request)))
                .await;
        }
        let (asking, mut questions) = mpsc::unbounded_channel();
        request.ask = Some(Arc::new(move |kind, params| {
            let (answer, answered) = oneshot::channel();
            let _ = asking.send(OpenQuestion { kind, params, answer });
            answered
                .map(|it| {
                    it.map_err(|_| RpcError::new(RpcError::INTERNAL, "the client gave no answer"))
                })
                .boxed()
        }));
        let notices = NoticeRelay::of(&mut request);
        let mut work = serve(self.clone(), context.clone(), request);
        let asked = tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            Some(asked) = questions.recv() => asked,
        };
        notices.suspend();
        let inbox = self.mailbox.open(context.who().id());
        let result = input_required(&asked, &inbox);
        let (mailbox, context) = (self.mailbox.clone(), context.clone());
        let held = Suspended { mailbox, context, work: maybe_done(work), questions, notices };
        self.background.spawn_until_halted(held.run(asked, inbox));
        Ok(result)
    }

    async fn resume(
        &self,
        context: &Context,
        address: &str,
        request: &ClientRequest,
    ) -> Result<Json, CallError> {
        let (mailbox, caller_id) = (&self.mailbox, context.who().id());
        let gone = || {
            CallError::failed("the request that asked this question is no longer under way; it may have run in part".into())
        };
        let (mut confirmation, mut reply) = (mailbox.open(caller_id), mailbox.open(caller_id));
        let mut batch = mailbox.open(caller_id);
        let answers = request.params.get("inputResponses").and_then(Json::to_object);
        let resume = Resume {
            answer: answers.and_then(|mut it| it.swap_remove(KEY)),
            confirm_to: confirmation.address.clone(),
            reply_to: reply.address.clone(),
            notices_to: request.sink.is_some().then(|| batch.address.clone()),
        };
        if !mailbox.send(caller_id, address, Json::of(&resume)).await? {
            return Err(gone());
        }
        let confirmed =
            timeout(CONFIRM_TIMEOUT, confirmation.receive()).await.map_err(|_| gone())?;
        // A client that hangs up cancels the request, wherever that is held.
        let mut cancel_at = scopeguard::guard(confirmed.parse::<String>().ok(), |address| {
            let (Some(address), mailbox) = (address, mailbox.clone()) else { return };
            self.background.spawn_until_halted(async move {
                mailbox.send(caller_id, &address, Json::empty_object()).await
            });
        });
        let next_step = async {
            loop {
                let notices = tokio::select! {
                    biased;
                    notices = batch.receive() => notices,
                    step = reply.receive() => return step,
                };
                batch = notice_relay::receive_batch(mailbox, caller_id, notices, request).await;
            }
        };
        let step = timeout(LONGEST_CALL, next_step).await.map_err(|_| gone())?;
        *cancel_at = None;
        context.permit.reserve_reply(step.as_str().len()).await;
        let (notices, step): (Vec<Notification>, Step) = step.parse().map_err(|_| gone())?;
        notice_relay::deliver(notices, request);
        match step {
            Step::Result(result) => Ok(result),
            Step::Error(code, message, data) => {
                Err(CallError::Server(RpcError { code, message, data }))
            }
        }
    }
}

struct Suspended {
    mailbox: Arc<Mailbox>,
    context: Context,
    work: MaybeDone<Work>,
    questions: mpsc::UnboundedReceiver<OpenQuestion>,
    notices: NoticeRelay,
}

impl Suspended {
    async fn run(mut self, mut asked: OpenQuestion, mut inbox: Inbox) -> Option<()> {
        let (mailbox, who) = (&self.mailbox, self.context.who());
        let send = async |address: &str, message| {
            mailbox.send(who.id(), address, message).await.ok().filter(|it| *it)
        };
        loop {
            let expired = async {
                (&mut self.work).await;
                let _ = timeout(GRACE, who.revoked()).await;
            };
            let resume: Resume = tokio::select! {
                resume = inbox.receive() => resume.parse().ok()?,
                () = expired => return None,
            };
            let mut cancellation = mailbox.open(who.id());
            send(&resume.confirm_to, Json::of(&cancellation.address)).await?;
            let OpenQuestion { answer, .. } = asked;
            let _ = resume.answer.map(|it| answer.send(it));
            self.notices.resume(resume.notices_to);
            let next_question = loop {
                tokio::select! {
                    biased;
                    () = &mut self.work => break None,
                    Some(next) = self.questions.recv() => break Some(next),
                    _ = cancellation.receive() => return None,
                    address = self.notices.ready() => {
                        self.notices.send(mailbox, who.id(), &address).await;
                    }
                }
            };
            let Some(next_question) = next_question else {
                let step = match std::pin::Pin::new(&mut self.work).take_output()? {
                    Ok(result) => Step::Result(result),
                    Err(error) => {
                        let RpcError { code, message, data } =
                            error.in_later_step().to_rpc(who.role());
                        Step::Error(code, message, data)
                    }
                };
                return send(&resume.reply_to, Json::of(&(self.notices.take(), step)))
                    .await
                    .map(drop);
            };
            asked = next_question;
            inbox = mailbox.open(who.id());
            let step = Step::Result(input_required(&asked, &inbox));
            send(&resume.reply_to, Json::of(&(self.notices.take(), step))).await?;
        }
    }
}

fn input_required(asked: &OpenQuestion, inbox: &Inbox) -> Json {
    let (method, params, state) = (asked.kind.method(), &asked.params, &inbox.address);
    let question = format!(r#"{{"{KEY}":{{"method":"{method}","params":{params}}}}}"#);
    let result = format!(
        r#"{{"resultType":"input_required","inputRequests":{question},"requestState":"{state}"}}"#
    );
    result.parse().expect("its parts are JSON")
}
