//! One open connection to a server, over whichever transport it has.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, AtomicI64, Ordering},
};

use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{
    Dialer, Outgoing, PendingRequest, endpoint::Endpoint, inbox::Inbox, legacy_sse::LegacySse,
    outgoing::NOTICE_TIMEOUT, pipe::Pipe, process, streamable::Streamable, target::Kind,
};
use crate::{
    Json, Transport,
    connect::{Error, context::Context},
    protocol::method,
};

impl Dialer {
    /// The link sets `replies_on_get` if its server turns out to reply on the listening stream.
    pub async fn open(
        &self,
        legacy_sse: bool,
        replies_on_get: &Arc<AtomicBool>,
    ) -> Result<Arc<Link>, Error> {
        let Self { context, answers, on_notification, .. } = self;
        let inbox = Arc::new(Inbox::new(context.clone(), answers.clone(), on_notification.clone()));
        let channel = match &self.target.0 {
            Kind::Pipe(open) => Channel::Pipe(Pipe::in_process(open, &inbox).await?),
            Kind::Transport(Transport::Stdio(stdio)) => {
                Channel::Pipe(process::launch(&self.launch, stdio, &inbox)?)
            }
            Kind::Transport(Transport::Http(http)) => {
                let endpoint = Endpoint::new(self, http).await?;
                if legacy_sse {
                    Channel::LegacySse(Box::new(LegacySse::open(endpoint, &inbox).await?))
                } else {
                    let http = Streamable::new(endpoint, inbox.clone(), replies_on_get.clone());
                    Channel::Streamable(Arc::new(http))
                }
            }
        };
        let (last_id, cancellations) = Default::default();
        let link = Arc::new(Link { inbox, channel, last_id, cancellations });
        let weak = Arc::downgrade(&link);
        link.inbox.questions.reply_with(Box::new(move |answer| {
            let link = weak.upgrade();
            Box::pin(async move {
                if let Some(link) = link {
                    link.post(&answer).await;
                }
            })
        }));
        link.inbox.spawn(close_with_session(Arc::downgrade(&link), context.clone()));
        Ok(link)
    }
}

async fn close_with_session(link: Weak<Link>, context: Arc<Context>) {
    context.closed.cancelled().await;
    if let Some(link) = link.upgrade() {
        link.cancellations.close();
        let _ = timeout(NOTICE_TIMEOUT, link.cancellations.wait()).await;
        link.close();
    }
}

pub struct Link {
    pub inbox: Arc<Inbox>,
    channel: Channel,
    /// Ids go on counting across handshakes, so a late reply is never taken for another.
    last_id: AtomicI64,
    /// What the server is still to be told to stop. Closing waits for these.
    cancellations: TaskTracker,
}

enum Channel {
    Pipe(Pipe),
    Streamable(Arc<Streamable>),
    LegacySse(Box<LegacySse>),
}

impl Link {
    pub fn is_streamable_http(&self) -> bool {
        matches!(self.channel, Channel::Streamable(_))
    }

    /// Starts at 1, since hand-written servers take an id of 0 for none.
    pub fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Sends a request and waits for its reply. If the future is dropped first and `needs_cancel`
    /// is set, the server gets `notifications/cancelled`.
    pub async fn round_trip(
        self: &Arc<Self>,
        id: i64,
        message: Outgoing,
        request: PendingRequest,
        needs_cancel: bool,
    ) -> Result<Json, Error> {
        let mut reply = self.inbox.expect(id, request)?;
        let mut cancel =
            CancelOnDrop { link: self, id, closing: needs_cancel.then(|| self.delay_closing()) };
        let outcome = tokio::select! {
            biased;
            sent = self.send(message) => match sent {
                Ok(()) => reply.received().await,
                Err(error) => Err(error),
            },
            outcome = reply.received() => outcome,
        };
        cancel.closing = None;
        outcome
    }

    /// Keeps the link open for a moment after its session closes, until the token is dropped.
    pub fn delay_closing(&self) -> TaskTrackerToken {
        self.cancellations.token()
    }

    /// Sends a notification or an answer. A failure is left for the next request to report: many
    /// servers refuse or ignore these and work all the same.
    pub async fn post(&self, message: &impl Serialize) {
        let text = serde_json::to_string(message).expect("messages always serialize");
        self.inbox.note_posted(&text);
        let message = Outgoing { body: text.into(), ..Outgoing::default() };
        let _ = timeout(NOTICE_TIMEOUT, self.send(message)).await;
    }

    async fn send(&self, message: Outgoing) -> Result<(), Error> {
        match &self.channel {
            Channel::Pipe(pipe) => pipe.send(message).await,
            Channel::Streamable(http) => http.send(message).await,
            Channel::LegacySse(sse) => Box::pin(sse.send(message)).await,
        }
    }

    /// Names the revision on later HTTP requests, or starts afresh with none.
    pub fn set_protocol_version(&self, version: Option<&str>) {
        if let Channel::Streamable(http) = &self.channel {
            http.set_protocol_version(version);
        }
    }

    /// Makes sure that messages which belong to no request can arrive.
    pub async fn listen(&self) {
        if let Channel::Streamable(http) = &self.channel {
            http.listen().await;
        }
    }

    fn close(&self) {
        if let Channel::Streamable(http) = &self.channel {
            http.end_session();
        }
        self.inbox.end(Error::closed());
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

/// Tells the server when its caller stops waiting.
struct CancelOnDrop<'a> {
    link: &'a Arc<Link>,
    id: i64,
    /// `None` if there is nothing to tell.
    closing: Option<TaskTrackerToken>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Some(closing) = self.closing.take() else { return };
        let params = json!({"requestId": self.id, "reason": "the caller stopped waiting"});
        let notice = json!({"jsonrpc": "2.0", "method": method::CANCELLED, "params": params});
        let link = self.link.clone();
        self.link.inbox.context.spawn(async move {
            link.post(&notice).await;
            drop(closing);
        });
    }
}
