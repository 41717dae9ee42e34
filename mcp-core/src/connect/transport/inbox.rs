//! Takes each message from a server to whoever is waiting for it.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sse_stream::Sse;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Answers, PendingRequest, Sink, Subscribers,
    pending::Reserve,
    questions::{Cause, OpenQuestions},
};
use crate::{
    Json, JsonObject,
    connect::{
        Error,
        context::Context,
        tolerant::{Frame, decode, id_of_broken_reply, number_of, shapes::is_clients_method},
    },
    json::member,
    protocol::{Notification, meta, method},
};

/// Of a child's stderr and stray output, this much is kept and a fifth is shown.
const TAIL_BYTES: usize = 8 << 10;
const MAX_AWAITED_ECHOES: usize = 64;
/// A server does not say when it has stopped work on a cancelled request. We assume it has by then.
const TIME_TO_STOP: Duration = Duration::from_secs(60);

pub struct Inbox {
    pub context: Arc<Context>,
    pub questions: Arc<OpenQuestions>,
    pub subscribers: Subscribers,
    /// Cancelled when the link has ended, for whatever reason.
    pub ended: CancellationToken,
    on_notification: Option<Sink>,
    is_retired: AtomicBool,
    /// What we write comes back, as from a terminal.
    echoes: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<i64, Waiter>,
    end: Option<Error>,
    /// Messages that wanted no reply, sent since the last one came. Some servers reply anyway.
    posted: usize,
    /// Our answers to the server's questions, whose echoes would pass for replies to our requests.
    awaited_echoes: VecDeque<Frame>,
    has_abandoned: bool,
    /// When each caller last gave up on a request that may still cause a question.
    abandoned_by: HashMap<u64, Instant>,
    had_late_result: bool,
    stderr: Vec<u8>,
    noise: Vec<u8>,
}

struct Waiter {
    reply: oneshot::Sender<Result<Json, Error>>,
    request: PendingRequest,
    /// Made when something first needs to know that the request has ended.
    ended: Option<DropGuard>,
}

impl Waiter {
    fn ended(&mut self) -> CancellationToken {
        self.ended.get_or_insert_with(|| CancellationToken::new().drop_guard()).token().clone()
    }
}

/// A request's place in the inbox, given up on drop.
pub struct Expected<'a> {
    inbox: &'a Inbox,
    id: i64,
    reply: oneshot::Receiver<Result<Json, Error>>,
}

impl Expected<'_> {
    pub async fn received(&mut self) -> Result<Json, Error> {
        (&mut self.reply).await.unwrap_or_else(|_| Err(Error::closed().sent(true)))
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        let mut state = self.inbox.state.lock();
        let waiter = state.waiting.remove(&self.id);
        state.has_abandoned |= waiter.is_some();
        if let Some(waiter) = waiter.as_ref().filter(|it| it.request.may_cause_questions) {
            state.abandoned_by.retain(|_, since| since.elapsed() < TIME_TO_STOP);
            state.abandoned_by.insert(waiter.request.hooks.caller, Instant::now());
        }
        // The waiter holds a caller's closure, which must not be dropped under the lock.
        drop(state);
    }
}

impl Inbox {
    pub fn new(context: Arc<Context>, answers: Answers, on_notification: Option<Sink>) -> Self {
        Self {
            context,
            on_notification,
            questions: Arc::new(OpenQuestions::new(answers)),
            subscribers: Subscribers::default(),
            ended: CancellationToken::new(),
            is_retired: AtomicBool::new(false),
            echoes: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    pub fn expect(&self, id: i64, request: PendingRequest) -> Result<Expected<'_>, Error> {
        let mut state = self.state.lock();
        if let Some(end) = &state.end {
            return Err(end.clone().sent(false));
        }
        let (sender, reply) = oneshot::channel();
        state.waiting.insert(id, Waiter { reply: sender, request, ended: None });
        Ok(Expected { inbox: self, id, reply })
    }

    pub fn is_waiting(&self, id: i64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    pub fn settle(&self, id: i64, outcome: Result<Json, Error>) {
        let mut state = self.state.lock();
        match state.waiting.remove(&id) {
            Some(waiter) => {
                state.posted = 0;
                drop(state);
                let _ = waiter.reply.send(outcome);
            }
            None => state.had_late_result |= outcome.is_ok(),
        }
    }

    pub fn settle_as_broken(&self, id: i64) {
        self.settle(id, Err(Error::protocol("the reply is not valid JSON").sent(true)));
    }

    /// The messages in an event's data. A reply that is beyond repair fails its request instead.
    pub fn read_event(&self, event: &Sse) -> Vec<Frame> {
        let data = event.data.as_deref().unwrap_or_default();
        let frames = decode(data);
        if frames.is_empty()
            && let Some(id) = id_of_broken_reply(data)
        {
            self.settle_as_broken(id);
        }
        frames
    }

    /// Delivers each message of an event on a stream that all requests share.
    pub async fn deliver_event(&self, event: &Sse) {
        for frame in self.read_event(event) {
            self.deliver_shared(frame).await;
        }
    }

    /// Delivers from a stream that all requests share. Only now is it known whose reply this is, so
    /// the stream waits here until that caller has room for it.
    pub async fn deliver_shared(&self, frame: Frame) {
        if let Some((bytes, reserve, ended)) = self.reservation_for(&frame) {
            ended.run_until_cancelled(reserve.room_for(bytes)).await;
        }
        self.deliver(frame, None);
    }

    fn reservation_for(&self, frame: &Frame) -> Option<(usize, Reserve, CancellationToken)> {
        let Frame::Reply { id, outcome, .. } = frame else { return None };
        let size = |json: &Json| json.as_str().len();
        let bytes = match outcome {
            Ok(result) => size(result),
            Err(error) => error.message.len() + error.data.as_ref().map_or(0, size),
        };
        let mut state = Reserve::applies_to(bytes).then(|| self.state.lock())?;
        let id = id.or_else(|| state.only_call())?;
        let waiter = state.waiting.get_mut(&id)?;
        Some((bytes, waiter.request.hooks.reserve.clone(), waiter.ended()))
    }

    /// `origin` is the request whose HTTP response carried the frame.
    pub fn deliver(&self, frame: Frame, origin: Option<i64>) {
        if self.is_echo(&frame) {
            return;
        }
        match frame {
            Frame::Reply { id: Some(id), outcome, .. } => {
                self.settle(id, outcome.map_err(Error::from))
            }
            Frame::Reply { id: None, outcome, is_marked: true } => {
                let is_substantial =
                    outcome.as_ref().is_ok_and(|it| !matches!(it.as_str(), "{}" | "[]"));
                if let Some(id) = self.owner_of_reply_without_id(is_substantial) {
                    self.settle(id, outcome.map_err(Error::from));
                }
            }
            Frame::Reply { .. } => {}
            Frame::Request { id, method, params } => {
                let cause = self.state.lock().cause_of_question(origin);
                if let Some(answering) = self.questions.accept(id, method, params, cause) {
                    self.spawn(answering);
                }
            }
            Frame::Notification(notification) => self.notify(notification, origin),
        }
    }

    fn is_echo(&self, frame: &Frame) -> bool {
        if matches!(frame, Frame::Request { method, .. } if is_clients_method(method)) {
            self.echoes.store(true, Ordering::Relaxed);
            return true;
        }
        self.echoes.load(Ordering::Relaxed) && {
            let awaited = &mut self.state.lock().awaited_echoes;
            awaited.iter().position(|it| it == frame).and_then(|at| awaited.remove(at)).is_some()
        }
    }

    /// A reply with no id answers the only open request, unless it may answer something else: a
    /// notification (if it is an error or empty), or a request that was given up on.
    fn owner_of_reply_without_id(&self, is_substantial: bool) -> Option<i64> {
        let mut state = self.state.lock();
        if !is_substantial && state.posted > 0 {
            state.posted -= 1;
            return None;
        }
        state.only_call().filter(|_| !state.has_abandoned)
    }

    fn notify(&self, mut notification: Notification, origin: Option<i64>) {
        let number = |token: &Json| number_of(token.as_str());
        let subscription = member::<JsonObject>(&notification.params, "_meta")
            .and_then(|meta| meta.get(meta::SUBSCRIPTION_ID).and_then(number));
        let state = self.state.lock();
        let owner = match notification.method.as_str() {
            method::CANCELLED => {
                drop(state);
                notification.params.get("requestId").inspect(|id| self.questions.withdraw(id));
                return;
            }
            method::PROGRESS => {
                notification.params.get(meta::PROGRESS_TOKEN).and_then(number).or(origin)
            }
            method::LOG => origin.or_else(|| state.only_call()),
            _ => subscription.or(origin.filter(|id| state.is_subscription(*id))),
        };
        let request = owner.and_then(|id| state.waiting.get(&id)).map(|waiter| &waiter.request);
        let (sink, progress_token) = request
            .map(|it| (it.hooks.sink.clone(), it.progress_token.clone()))
            .unwrap_or_default();
        drop(state);

        if let Some(token) = progress_token.filter(|_| notification.method == method::PROGRESS) {
            notification.params.insert(meta::PROGRESS_TOKEN.into(), token);
        }
        // A server's log, like its errors, often quotes the credential that it was given.
        if notification.method == method::LOG
            && let Some(data) = notification.params.get_mut("data")
        {
            *data = self.context.redactor.scrubber().scrub_json(data.clone());
        }
        if sink.is_none() {
            self.subscribers.publish(&notification);
        }
        if let Some(sink) = sink.as_ref().or(self.on_notification.as_ref()) {
            sink(notification);
        }
    }

    pub fn note_posted(&self, message: &str) {
        let mut state = self.state.lock();
        state.posted += 1;
        if self.echoes.load(Ordering::Relaxed) {
            state.awaited_echoes.truncate(MAX_AWAITED_ECHOES);
            decode(message).into_iter().for_each(|it| state.awaited_echoes.push_front(it));
        }
    }

    /// Whether a result came for a request that we had stopped waiting for.
    pub fn had_late_result(&self) -> bool {
        self.state.lock().had_late_result
    }

    pub fn keep_stderr(&self, bytes: &[u8]) {
        keep_tail(&mut self.state.lock().stderr, bytes);
        if let Some(output) = self.context.output.as_ref().filter(|output| !output.is_closed()) {
            output.send_replace(self.diagnosis().unwrap_or_default());
        }
    }

    pub fn keep_noise(&self, line: &str) {
        let noise = &mut self.state.lock().noise;
        keep_tail(noise, line.as_bytes());
        noise.push(b'\n');
    }

    /// What the server has printed beside its messages.
    pub fn diagnosis(&self) -> Option<String> {
        let state = self.state.lock();
        let streams = [("stderr", &state.stderr), ("stdout, which is not MCP", &state.noise)];
        let parts = streams.into_iter().filter_map(|(name, tail)| {
            // Scrubbed before it is cut, so that no part of a secret is left at the cut.
            // The NULs are those of UTF-16, which `wsl.exe` and PowerShell write.
            let text = String::from_utf8_lossy(tail).replace('\0', "");
            let text = self.context.redactor.scrubber().scrub(&text);
            let shown = &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES / 5))..];
            let lines: Vec<_> = shown.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
            (!lines.is_empty()).then(|| format!("{name}: {}", lines.join(" | ")))
        });
        Some(parts.collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
    }

    /// Lets open requests finish, but has the next one start a new connection.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Release);
        self.subscribers.end();
    }

    pub fn is_usable(&self) -> bool {
        !self.is_retired.load(Ordering::Acquire)
    }

    /// Fails every open request with `cause` and stops the link's tasks. The first cause stands.
    pub fn end(&self, cause: Error) {
        self.retire();
        let mut state = self.state.lock();
        let cause = state.end.get_or_insert(cause).clone();
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        for waiter in waiting.into_values() {
            let _ = waiter.reply.send(Err(cause.clone().sent(true)));
        }
        self.ended.cancel();
    }

    /// Runs `task` until it finishes or the link ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.ended.clone().run_until_cancelled_owned(task);
        self.context.spawn(async move {
            task.await;
        });
    }
}

impl State {
    fn is_subscription(&self, id: i64) -> bool {
        self.waiting.get(&id).is_some_and(|waiter| waiter.request.is_subscription)
    }

    fn only_call(&self) -> Option<i64> {
        self.only(|request| !request.is_subscription)
    }

    fn only(&self, counts: impl Fn(&PendingRequest) -> bool) -> Option<i64> {
        let mut found = self.waiting.iter().filter(|(_, waiter)| counts(&waiter.request));
        found.next().filter(|_| found.next().is_none()).map(|(&id, _)| id)
    }

    /// A question belongs to the request whose HTTP response carried it. On a shared stream it
    /// belongs to the only request that can have caused it, if there is just one.
    fn cause_of_question(&mut self, origin: Option<i64>) -> Cause {
        let only_cause = || {
            let id = self.only(|request| request.may_cause_questions)?;
            let caller = self.waiting[&id].request.hooks.caller;
            let is_rival = |(&other, since): (&u64, &Instant)| {
                other != caller && since.elapsed() < TIME_TO_STOP
            };
            (!self.abandoned_by.iter().any(is_rival)).then_some(id)
        };
        let Some(waiter) = origin.or_else(only_cause).and_then(|id| self.waiting.get_mut(&id))
        else {
            let is_wanted = self.waiting.values().any(|it| it.request.hooks.on_question.is_some());
            return if is_wanted { Cause::Unknown } else { Cause::Session };
        };
        let handler = waiter.request.hooks.on_question.clone();
        handler.map_or(Cause::Session, |handler| Cause::Request(handler, waiter.ended()))
    }
}

fn keep_tail(tail: &mut Vec<u8>, bytes: &[u8]) {
    tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
}
