//! The GET streams of Streamable HTTP before 2026-07-28: one to listen on, and those that resume.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderValue, Method};
use sse_stream::Sse;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::Streamable;
use crate::connect::transport::{
    body::{self, Events},
    endpoint::HttpRequest,
    pending::Reserve,
};

/// The pauses before reopening a stream. We stop asking after this many in a row bring nothing.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(3);
const MIN_RETRY: Duration = Duration::from_millis(10);
/// A listening stream that lasts this long was worth having, even if nothing came.
const MIN_USEFUL_LIFETIME: Duration = Duration::from_secs(10);
/// Some servers send no headers until they have an event.
const HEADERS_TIMEOUT: Duration = Duration::from_secs(1);

/// How far a stream has got, and how the server wants it reopened.
#[derive(Default)]
pub struct Position {
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
    empty_streams: usize,
}

impl Position {
    pub fn advance(&mut self, event: &Sse) {
        let id = event.id.as_deref().filter(|id| !id.is_empty());
        if let Some(id) = id.and_then(|id| HeaderValue::from_str(id).ok())
            && self.last_id.as_ref() != Some(&id)
        {
            self.last_id = Some(id);
            self.empty_streams = 0;
        }
        self.retry = event.retry.map(Duration::from_millis).or(self.retry);
    }

    pub fn is_resumable(&self) -> bool {
        self.last_id.is_some()
    }
}

/// Opens the listening stream and keeps it open. Returns whether the server seems to offer one.
pub async fn start(http: &Arc<Streamable>) -> bool {
    let (report, offered) = oneshot::channel();
    let owned = http.clone();
    http.inbox.spawn(async move {
        let http = owned;
        let mut position = Position::default();
        let mut stream = open(&http, &position, Reserve::default()).await;
        let _ = report.send(stream.is_some());
        let mut was_offered = false;
        while let Some(mut events) = stream {
            let opened = Instant::now();
            let empty_streams = position.empty_streams;
            while let Some(Ok(event)) = events.next().await {
                position.advance(&event);
                http.inbox.deliver_event(&event).await;
            }
            // New event ids alone do not keep a stream that closes at once going for ever.
            position.empty_streams =
                if opened.elapsed() >= MIN_USEFUL_LIFETIME { 0 } else { empty_streams };
            was_offered = true;
            stream = resume(&http, &mut position, Reserve::default()).await;
        }
        if was_offered {
            http.inbox.subscribers.end();
        }
    });
    timeout(HEADERS_TIMEOUT, offered).await.unwrap_or(Ok(true)).unwrap_or(false)
}

/// Reopens a stream after the pause that the server asked for.
pub async fn resume(
    http: &Streamable,
    position: &mut Position,
    reserve: Reserve,
) -> Option<Events> {
    let backoff = BACKOFF.build().nth(position.empty_streams)?;
    position.empty_streams += 1;
    sleep(position.retry.unwrap_or(backoff).max(MIN_RETRY)).await;
    open(http, position, reserve).await
}

async fn open(http: &Streamable, position: &Position, reserve: Reserve) -> Option<Events> {
    let mut headers = http.headers(HeaderMap::new(), "text/event-stream");
    if let Some(id) = &position.last_id {
        headers.insert("last-event-id", id.clone());
    }
    let response =
        http.endpoint.send(&HttpRequest::without_body(Method::GET, headers)).await.ok()?;
    (response.status().is_success() && body::declares_events(&response))
        .then(|| body::events(Bytes::new(), response, http.limit(), reserve))
}
