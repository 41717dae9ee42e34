//! Event streams, behind a queue that a slow reader cannot make grow.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header;
use mcp_core::{Json, connect::Notification};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::reply::Reply;
use crate::service::Admission;

const QUEUED_BYTES: u32 = 1 << 20;
/// What an event costs beside its text.
const EVENT_OVERHEAD: usize = 128;
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// An event, and its share of the queue.
type Queued = (Bytes, OwnedSemaphorePermit);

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
    ///
    /// `work` gets a task of its own, so that its deadlines hold even if nobody reads. The client's
    /// hanging up cancels it.
    pub fn into_response(
        self,
        admission: Admission,
        work: impl Future<Output = Option<Reply>> + Send + 'static,
    ) -> Response {
        let work = AbortOnDropHandle::new(tokio::spawn(work));
        let steps = stream::unfold(Some((self, work, Arc::new(admission))), async |state| {
            let (mut events, mut work, admission) = state?;
            let event = match events.first.take() {
                Some((first, _)) => first,
                None => tokio::select! {
                    biased;
                    Some((event, _)) = events.rest.recv() => event,
                    reply = &mut work => {
                        let late = std::iter::from_fn(|| Some(events.rest.try_recv().ok()?.0));
                        let reply = reply.ok().flatten().map(|reply| last_event(reply, admission));
                        return Some((late.chain(reply.into_iter().flatten()).collect(), None));
                    }
                    () = tokio::time::sleep(KEEP_ALIVE) => Bytes::from_static(b":\n\n"),
                },
            };
            Some((vec![event], Some((events, work, admission))))
        });
        // Some clients and proxies show no response until its body has begun.
        let opening = stream::iter([Bytes::from_static(b":\n\n")]);
        let body = opening.chain(steps.flat_map(stream::iter)).map(Ok::<_, Infallible>);
        let headers = [
            (header::CONTENT_TYPE, "text/event-stream"),
            (header::CACHE_CONTROL, "no-store"),
            (header::HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        (headers, Body::from_stream(body)).into_response()
    }
}

/// In JSON a line end can only be white space, and in an event it would end the data.
fn last_event(reply: Reply, admission: Arc<Admission>) -> impl Iterator<Item = Bytes> {
    let on_one_line = |piece: Bytes| match memchr::memchr2(b'\r', b'\n', &piece) {
        Some(_) => piece.iter().filter(|byte| !b"\r\n".contains(byte)).copied().collect(),
        None => piece,
    };
    let pieces = reply.into_pieces(Some(admission)).into_iter().map(on_one_line);
    [Bytes::from_static(b"data: ")].into_iter().chain(pieces).chain([Bytes::from_static(b"\n\n")])
}
