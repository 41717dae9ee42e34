//! The GET streams of Streamable HTTP before 2026-07-28: one to listen on, and those that resume.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderValue, Method};
use sse_stream::Sse;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{
    Inbox,
    body::{self, Events},
    endpoint::Call,
    streamable::Streamable,
};

const DEFAULT_RETRY: Duration = Duration::from_millis(250);
const MIN_RETRY: Duration = Duration::from_millis(10);
/// Streams in a row that bring nothing, before we stop asking for more.
const MAX_FRUITLESS: u32 = 3;
/// A listening stream that lasts this long was worth having, even if nothing came.
const STEADY: Duration = Duration::from_secs(10);
/// Some servers send no headers until they have an event.
const HEADERS_TIMEOUT: Duration = Duration::from_secs(1);

/// How far a stream has got, and how the server wants it reopened.
#[derive(Default)]
pub struct Position {
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
    fruitless: u32,
}

impl Position {
    pub fn advance(&mut self, event: &Sse) {
        let id = event.id.as_deref().filter(|id| !id.is_empty());
        if let Some(id) = id.and_then(|id| HeaderValue::from_str(id).ok())
            && self.last_id.as_ref() != Some(&id)
        {
            self.last_id = Some(id);
            self.fruitless = 0;
        }
        self.retry = event.retry.map(Duration::from_millis).or(self.retry);
    }

    pub fn is_resumable(&self) -> bool {
        self.last_id.is_some()
    }
}

pub fn deliver(event: &Sse, inbox: &Inbox) {
    for frame in inbox.read_event(event) {
        inbox.deliver(frame, None);
    }
}

/// Opens the listening stream and keeps it open. Returns whether the server seems to offer one.
pub async fn start(http: &Arc<Streamable>) -> bool {
    let (report, offered) = oneshot::channel();
    let owned = http.clone();
    http.inbox.spawn(async move {
        let http = owned;
        let mut position = Position::default();
        let mut stream = open(&http, &position).await;
        let _ = report.send(stream.is_some());
        let mut was_offered = false;
        while let Some(mut events) = stream {
            let opened = Instant::now();
            let fruitless = position.fruitless;
            while let Some(Ok(event)) = events.next().await {
                position.advance(&event);
                deliver(&event, &http.inbox);
            }
            // New event ids alone do not keep a stream that closes at once going for ever.
            position.fruitless = if opened.elapsed() >= STEADY { 0 } else { fruitless };
            was_offered = true;
            stream = resume(&http, &mut position).await;
        }
        if was_offered {
            http.inbox.subscribers.end();
        }
    });
    timeout(HEADERS_TIMEOUT, offered).await.unwrap_or(Ok(true)).unwrap_or(false)
}

/// Reopens a stream after the pause that the server asked for.
pub async fn resume(http: &Streamable, position: &mut Position) -> Option<Events> {
    if position.fruitless == MAX_FRUITLESS {
        return None;
    }
    let pause = position.retry.unwrap_or(DEFAULT_RETRY * 2_u32.pow(position.fruitless));
    position.fruitless += 1;
    sleep(pause.max(MIN_RETRY)).await;
    open(http, position).await
}

async fn open(http: &Streamable, position: &Position) -> Option<Events> {
    let mut headers = http.headers(HeaderMap::new(), "text/event-stream");
    if let Some(id) = &position.last_id {
        headers.insert("last-event-id", id.clone());
    }
    let response = http.endpoint.send(&Call::without_body(Method::GET, headers)).await.ok()?;
    (response.status().is_success() && body::declares_events(&response))
        .then(|| body::events(Bytes::new(), response, http.limit()))
}
