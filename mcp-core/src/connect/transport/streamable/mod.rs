//! Streamable HTTP: each message is a POST, answered with JSON or with a stream of events.

mod listener;

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{FutureExt, StreamExt};
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use parking_lot::Mutex;
use reqwest::Response;
use tokio::{sync::OnceCell, time::timeout};

use self::listener::Position;
use super::{
    Outgoing,
    body::{self, Body, Events},
    endpoint::{Endpoint, HttpRequest, retry_after, status_error},
    inbox::Inbox,
    outgoing::NOTICE_TIMEOUT,
    pending::Reserve,
};
use crate::{
    Json,
    connect::{
        Error, ErrorKind,
        tolerant::{
            Frame, decode,
            shapes::{refuses_revision, refuses_session},
        },
    },
    protocol::{
        RpcError,
        header::{PROTOCOL_VERSION, SESSION_ID},
    },
};

/// How long a stream may stay open after its reply, for the sake of reusing its connection.
const LINGER: Duration = Duration::from_secs(1);

pub struct Streamable {
    pub(super) endpoint: Endpoint,
    pub(super) inbox: Arc<Inbox>,
    version: Mutex<Option<HeaderValue>>,
    session: Mutex<Option<HeaderValue>>,
    /// The server has forgotten the session. Requests still name it, so that each is refused alike.
    is_forgotten: AtomicBool,
    /// Whether the server accepted the listening GET, once that has been tried.
    listening: OnceCell<bool>,
    /// Tells later sessions to listen from the start, so that the reply to a first call is not lost.
    replies_on_get: Arc<AtomicBool>,
}

impl Streamable {
    pub(super) fn new(
        endpoint: Endpoint,
        inbox: Arc<Inbox>,
        replies_on_get: Arc<AtomicBool>,
    ) -> Self {
        let (version, session, is_forgotten, listening) = Default::default();
        Self { endpoint, inbox, version, session, is_forgotten, listening, replies_on_get }
    }

    pub fn set_protocol_version(&self, version: Option<&str>) {
        *self.version.lock() = version.and_then(|it| HeaderValue::from_str(it).ok());
    }

    /// Adds the headers that every request carries.
    pub(super) fn headers(&self, mut headers: HeaderMap, accept: &'static str) -> HeaderMap {
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        headers.extend(self.version.lock().clone().map(|it| (PROTOCOL_VERSION, it)));
        headers.extend(self.session.lock().clone().map(|it| (SESSION_ID, it)));
        headers
    }

    pub(super) async fn send(self: &Arc<Self>, message: Outgoing) -> Result<(), Error> {
        let is_modern = !message.mirrored.is_empty();
        let mut headers = self.headers(message.mirrored, "application/json, text/event-stream");
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let Outgoing { body, is_repeatable, .. } = message;
        let call = HttpRequest {
            method: Method::POST,
            url: None,
            headers,
            body: Some(body),
            is_repeatable,
        };
        let has_session = call.headers.contains_key(SESSION_ID);
        loop {
            let response = self.endpoint.send(&call).await?;
            if !is_modern {
                self.keep_session(&call, &response);
            }
            let Some(id) = message.id else { return Ok(()) };
            let status = response.status();
            let exchange = Exchange {
                http: self,
                id,
                status,
                pause: retry_after(&response),
                is_modern,
                has_session,
                reserve: &message.reserve,
            };
            if exchange.read(response).await? {
                return Ok(());
            }
            // Accepted with no reply: some servers send it on the listening stream instead.
            let was_listening = self.listening.initialized();
            if is_modern || !Box::pin(self.listen()).await {
                let reason = format!("the server answered HTTP {status} with no reply");
                return Err(Error::protocol(reason).sent(true));
            }
            self.replies_on_get.store(true, Ordering::Relaxed);
            if was_listening || !is_repeatable || !has_session {
                return Ok(());
            }
        }
    }

    /// Some servers replace the id as they go. A late response does not bring an older one back.
    fn keep_session(&self, call: &HttpRequest, response: &Response) {
        self.endpoint.keep_cookies(response);
        let offered = response.headers().get(SESSION_ID).filter(|id| !id.is_empty());
        if let Some(id) = offered.filter(|_| response.status().is_success()) {
            let mut session = self.session.lock();
            if session.as_ref() != Some(id) && session.as_ref() == call.headers.get(SESSION_ID) {
                session.insert(id.clone()).set_sensitive(true);
            }
        }
    }

    pub async fn listen(self: &Arc<Self>) -> bool {
        *self.listening.get_or_init(|| listener::start(self)).await
    }

    /// Tells the server that the session is over. Whether it cares does not matter.
    pub fn end_session(self: &Arc<Self>) {
        let id = self.session.lock().take();
        let Some(id) = id.filter(|_| !self.is_forgotten.load(Ordering::Relaxed)) else { return };
        let mut headers = self.headers(HeaderMap::new(), "application/json, text/event-stream");
        headers.insert(SESSION_ID, id);
        let http = self.clone();
        self.inbox.context.spawn(async move {
            let call = HttpRequest::without_body(Method::DELETE, headers);
            let _ = timeout(NOTICE_TIMEOUT, http.endpoint.send(&call)).await;
        });
    }

    pub(super) fn limit(&self) -> usize {
        self.inbox.context.limits.max_message_bytes
    }
}

/// The response to one request.
struct Exchange<'a> {
    http: &'a Arc<Streamable>,
    id: i64,
    status: StatusCode,
    pause: Option<Duration>,
    is_modern: bool,
    has_session: bool,
    reserve: &'a Reserve,
}

impl Exchange<'_> {
    /// Settles the request, or returns `false` if the response was a success with nothing in it.
    async fn read(&self, response: Response) -> Result<bool, Error> {
        let is_html = body::media_type(&response).eq_ignore_ascii_case("text/html");
        let is_failure = !self.status.is_success();
        let (reply, text) = match body::read(response, self.http.limit(), self.reserve).await {
            Ok(Body::Events(events)) => (Some(Box::pin(self.follow(events)).await?), String::new()),
            Ok(Body::Text(text)) => (self.take_reply(decode(&text)), text),
            Err(_) if is_failure => (None, String::new()),
            Err(error) => return Err(error),
        };
        let own_error =
            reply.as_ref().filter(|it| it.is_own).and_then(|it| it.outcome.as_ref().err());
        let has_result = reply.as_ref().is_some_and(|it| it.outcome.is_ok());
        if self.has_session && !has_result && refuses_session(self.status, own_error, &text) {
            self.http.is_forgotten.store(true, Ordering::Relaxed);
            self.http.inbox.retire();
            let reason = format!("the server no longer knows our session (HTTP {})", self.status);
            return Err(Error::lost(reason).with_status(self.status).refusing_session());
        }
        let is_own = own_error.is_some();
        if !has_result && refuses_revision(self.status, own_error, &text, self.is_modern) {
            self.http.inbox.retire();
            let note = reply.is_none().then(|| "it refuses the protocol revision".to_owned());
            let failure = self.failure(reply.and_then(|it| it.outcome.err()));
            return Err(failure.with_note(note).refusing_session());
        }
        let outcome = match reply.map(|it| it.outcome) {
            Some(Ok(result)) => Ok(result),
            Some(Err(error)) if !is_failure => Err(error.into()),
            // With no id, it comes from a handler that catches whatever fails, at any point.
            Some(Err(error)) => {
                Err(self.failure(Some(error)).sent(!is_own && self.status.is_server_error()))
            }
            None if is_failure => Err(self.failure(None)),
            None if self.status == StatusCode::ACCEPTED || text.trim().is_empty() => {
                return Ok(false);
            }
            None => {
                let what = if is_html { "a web page" } else { "something other than JSON-RPC" };
                Err(Error::protocol(format!("the server answered with {what}")).sent(true))
            }
        };
        self.http.inbox.settle(self.id, outcome);
        Ok(true)
    }

    fn failure(&self, error: Option<RpcError>) -> Error {
        // The server has been replaced by one of another revision, so the next call asks again.
        let is_stale = match &error {
            Some(error) => matches!(
                error.code,
                RpcError::UNSUPPORTED_VERSION | RpcError::INVALID_REQUEST | -32000
            ),
            None => true,
        };
        if self.is_modern && is_stale && matches!(self.status.as_u16(), 400 | 404 | 405) {
            self.http.inbox.retire();
        }
        let failure = match (status_error(self.status), error) {
            (refusal, error) if refusal.kind() == ErrorKind::Unauthorized => {
                refusal.with_note(error.map(|error| error.message))
            }
            (_, Some(error)) => Error::from(error).with_status(self.status),
            (plain, None) => plain,
        };
        failure.with_retry_after(self.pause)
    }

    /// Delivers the messages, but for the reply to this request, which it returns.
    fn take_reply(&self, frames: Vec<Frame>) -> Option<Reply> {
        let inbox = &self.http.inbox;
        let mut reply = None::<Reply>;
        for frame in frames {
            match frame {
                Frame::Reply { is_marked: false, id, .. }
                    if !self.status.is_success() && id != Some(self.id) => {}
                // Only one reply belongs in this response, whatever became of its id.
                Frame::Reply { id, outcome, .. }
                    if !self.has_session
                        || id.is_none_or(|id| id == self.id || !inbox.is_waiting(id)) =>
                {
                    if !reply.as_ref().is_some_and(|it| it.is_own) {
                        let is_foreign = id.is_some_and(|id| id != self.id);
                        reply = Some(Reply { outcome, is_own: id == Some(self.id), is_foreign });
                    }
                }
                other => inbox.deliver(other, Some(self.id)),
            }
        }
        reply
    }

    /// Reads events up to the reply, resuming the stream if it breaks and the server allows that.
    async fn follow(&self, mut events: Events) -> Result<Reply, Error> {
        let mut position = Position::default();
        let mut foreign = None;
        loop {
            let broke = match events.next().await {
                Some(Ok(event)) if event.event.as_deref() == Some("endpoint") => {
                    return Err(Error::protocol("the server speaks HTTP+SSE"));
                }
                Some(Ok(event)) => {
                    position.advance(&event);
                    match self.take_reply(self.http.inbox.read_event(&event)) {
                        // The right one may still come.
                        Some(reply) if reply.is_foreign => foreign = Some(reply),
                        Some(reply) => {
                            self.drain(events);
                            return Ok(reply);
                        }
                        // The request has been settled, and the caller is about to drop us.
                        None if !self.http.inbox.is_waiting(self.id) => return pending().await,
                        None => {}
                    }
                    continue;
                }
                Some(Err(error)) if error.kind() == ErrorKind::TooLarge => return Err(error),
                Some(Err(error)) => error,
                None if !self.status.is_success() => self.failure(None),
                None => match foreign.take().filter(|_| !position.is_resumable()) {
                    Some(reply) => return Ok(reply),
                    None => Error::lost("the server closed the stream before it replied"),
                },
            };
            if self.is_modern || !position.is_resumable() {
                return Err(broke);
            }
            events = listener::resume(self.http, &mut position, self.reserve.clone())
                .await
                .ok_or(broke)?;
        }
    }

    /// A connection returns to the pool only once its response has been read to the end.
    fn drain(&self, mut events: Events) {
        let (inbox, id) = (self.http.inbox.clone(), self.id);
        let mut rest = Box::pin(async move {
            while let Some(Ok(event)) = events.next().await {
                inbox.read_event(&event).into_iter().for_each(|it| inbox.deliver(it, Some(id)));
            }
        });
        if (&mut rest).now_or_never().is_none() {
            self.http.inbox.spawn(timeout(LINGER, rest).map(drop));
        }
    }
}

struct Reply {
    outcome: Result<Json, RpcError>,
    /// It has this request's id.
    is_own: bool,
    /// It has some other number for an id.
    is_foreign: bool,
}
