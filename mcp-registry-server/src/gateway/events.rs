//! Event streams, behind a queue that a slow reader cannot make grow.

use std::{borrow::Cow, sync::Arc, time::Duration};

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header;
use mcp_core::{Json, connect::Notification};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::reply::Reply;
use crate::delivery::{Delivery, Writer};

const QUEUED_BYTES: u32 = 1 << 20;
/// What an event costs beside its text.
const EVENT_OVERHEAD: usize = 128;
/// Proxies cut a line that is silent for longer than about this.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(10);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// An event, and its share of the queue.
type Queued = (Bytes, OwnedSemaphorePermit);

#[derive(Clone)]
pub(super) struct Outbox {
    events: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

pub(super) struct Events {
    first: Option<Queued>,
    rest: mpsc::UnboundedReceiver<Queued>,
}

pub(super) fn channel() -> (Outbox, Events) {
    let (events, rest) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(QUEUED_BYTES as usize));
    (Outbox { events, room }, Events { first: None, rest })
}

impl Outbox {
    /// `false` if the reader is too far behind. An empty queue takes a notice of any size.
    pub fn offer(&self, notice: &Notification) -> bool {
        let (method, params) = (Json::of(&notice.method), Json::of(&notice.params));
        let message = format!(r#"{{"jsonrpc":"2.0","method":{method},"params":{params}}}"#);
        self.queue(&message)
    }

    /// Likewise, for a request to the client.
    pub fn ask(&self, id: &Json, method: &str, params: &Json) -> bool {
        self.queue(&format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        ))
    }

    fn queue(&self, message: &str) -> bool {
        let event = Bytes::from(format!("data: {}\n\n", message.replace(['\r', '\n'], " ")));
        let cost = (event.len() + EVENT_OVERHEAD).min(QUEUED_BYTES as usize) as u32;
        let room = self.room.clone().try_acquire_many_owned(cost);
        room.is_ok_and(|room| self.events.send((event, room)).is_ok())
    }
}

impl Events {
    /// Waits for the first event, which may never come.
    pub async fn begin(&mut self) {
        self.first = self.rest.recv().await;
        if self.first.is_none() {
            std::future::pending().await
        }
    }

    pub fn has_begun(&self) -> bool {
        self.first.is_some() || !self.rest.is_empty()
    }

    /// Streams the events, and then the reply that `work` ends with.
    pub fn into_response(
        mut self,
        delivery: Delivery,
        work: impl Future<Output = Option<Reply>> + Send + 'static,
    ) -> Response {
        let body = delivery.body(async move |writer| {
            let (finished, mut is_finished) = tokio::sync::oneshot::channel();
            let working = async { finished.send(work.await).map_err(drop) };
            let writing = async {
                // Some clients and proxies show no response until its body has begun.
                let mut event = COMMENT;
                let reply = loop {
                    writer.write_all(&[event]).await?;
                    event = tokio::select! {
                        biased;
                        Some((event, _)) = self.next() => event,
                        reply = &mut is_finished => break reply.ok()??,
                        () = tokio::time::sleep(KEEP_ALIVE) => COMMENT,
                    };
                };
                write_reply(&writer, reply).await
            };
            tokio::try_join!(working, async { writing.await.ok_or(()) }).ok().map(drop)
        });
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream"),
            (header::CACHE_CONTROL, "no-store"),
            (header::HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        (headers, body).into_response()
    }

    async fn next(&mut self) -> Option<Queued> {
        match self.first.take() {
            None => tokio::task::unconstrained(self.rest.recv()).await,
            first => first,
        }
    }
}

/// In JSON a line end can only be white space, and in an event it would end the data.
async fn write_reply(writer: &Writer, reply: Reply) -> Option<()> {
    let [head, result, end] =
        reply.pieces().map(|piece| match memchr::memchr2(b'\r', b'\n', piece.as_bytes()) {
            Some(_) => Cow::Owned(piece.replace(['\r', '\n'], "")),
            None => Cow::Borrowed(piece),
        });
    writer.write_all(&["data: ", &head, &result, &end, "\n\n"]).await
}
