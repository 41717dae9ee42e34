//! Carries a suspended request's progress and log messages to the request that resumes it.
//!
//! An address takes one message. So the resuming request answers each batch with a new address,
//! which also keeps a talkative server from flooding the database.

use std::{future::pending, sync::Arc};

use mcp_core::{
    Json,
    protocol::{Notification, meta::PROGRESS_TOKEN, method},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{
    ClientRequest,
    mailbox::{Inbox, Mailbox},
    send::Sink,
};

/// Beyond this, notices are dropped, as they are for a client that reads too slowly.
const MAX_QUEUED_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Batch {
    notices: Vec<Notification>,
    /// Gets the address for the next batch.
    reply_to: String,
}

#[derive(Default)]
struct Queue {
    /// That of the first request, which gets the notices directly until it is suspended.
    first_sink: Option<Sink>,
    notices: Vec<Notification>,
    bytes: usize,
}

/// The suspended request's end.
#[derive(Default)]
pub(super) struct NoticeRelay {
    queue: Arc<Mutex<Queue>>,
    queued: Arc<Notify>,
    address: Option<String>,
    next_address: Option<Inbox>,
}

impl NoticeRelay {
    /// Takes over the notices of `request`, if it wants any.
    pub fn of(request: &mut ClientRequest) -> Self {
        let relay = Self::default();
        let Some(first_sink) = request.sink.take() else { return relay };
        relay.queue.lock().first_sink = Some(first_sink);
        let (queue, queued) = (relay.queue.clone(), relay.queued.clone());
        request.sink = Some(Box::new(move |notice| {
            let queue = &mut *queue.lock();
            if let Some(sink) = &queue.first_sink {
                sink(notice);
            } else if queue.bytes < MAX_QUEUED_BYTES {
                queue.bytes += Json::of(&notice).as_str().len();
                queue.notices.push(notice);
                queued.notify_one();
            }
        }));
        relay
    }

    /// From now on, notices wait for a resuming request.
    pub fn suspend(&self) {
        self.queue.lock().first_sink = None;
    }

    pub fn resume(&mut self, address: Option<String>) {
        (self.address, self.next_address) = (address, None);
    }

    /// Waits until there are notices and an address for them. Dropping the future loses neither.
    pub async fn ready(&mut self) -> String {
        if let Some(inbox) = &mut self.next_address {
            let address = inbox.receive().await.parse().ok();
            self.resume(address);
        }
        while self.queue.lock().notices.is_empty() {
            self.queued.notified().await;
        }
        match self.address.take() {
            Some(address) => address,
            None => pending().await,
        }
    }

    /// A batch that cannot be sent is lost, and the call goes on.
    pub async fn send(&mut self, mailbox: &Arc<Mailbox>, caller_id: i64, address: &str) {
        let inbox = mailbox.open(caller_id);
        let batch = Batch { notices: self.take(), reply_to: inbox.address.clone() };
        self.next_address = Some(inbox);
        if let Err(error) = mailbox.send(caller_id, address, Json::of(&batch)).await {
            error.log_cause();
        }
    }

    pub fn take(&self) -> Vec<Notification> {
        let mut queue = self.queue.lock();
        queue.bytes = 0;
        std::mem::take(&mut queue.notices)
    }
}

/// Gives a batch to the resuming request, and returns the inbox for the next one.
pub(super) async fn receive_batch(
    mailbox: &Arc<Mailbox>,
    caller_id: i64,
    batch: Json,
    request: &ClientRequest,
) -> Inbox {
    let next = mailbox.open(caller_id);
    if let Ok(Batch { notices, reply_to }) = batch.parse() {
        deliver(notices, request);
        if let Err(error) = mailbox.send(caller_id, &reply_to, Json::of(&next.address)).await {
            error.log_cause();
        }
    }
    next
}

/// The resuming request has a progress token and a log level of its own.
pub(super) fn deliver(notices: Vec<Notification>, request: &ClientRequest) {
    let Some(sink) = &request.sink else { return };
    let meta = request.params.get("_meta").and_then(Json::to_object).unwrap_or_default();
    for mut notice in notices {
        match (&*notice.method, meta.get(PROGRESS_TOKEN)) {
            (method::PROGRESS, None) => continue,
            (method::PROGRESS, Some(token)) => {
                notice.params.insert(PROGRESS_TOKEN.into(), token.clone());
            }
            (method::LOG, _) if !request.log_level.is_some_and(|it| it.admits(&notice)) => continue,
            _ => {}
        }
        sink(notice);
    }
}
