//! Reads an HTTP response, within the size limit, as text or as events.

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::header::CONTENT_TYPE;
use reqwest::Response;
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;

use super::pending::Reserve;
use crate::connect::{
    Error,
    http_client::broken,
    tolerant::{self, EventText, FLUSH_DELAY, Frame, TooLong, shapes::is_event_stream},
};

/// A body that is still only white space at this size is not going to be an event stream.
const MAX_HEAD_BYTES: usize = 64 << 10;

pub type Events = BoxStream<'static, Result<Sse, Error>>;

pub enum Body {
    Text(String),
    Events(Events),
}

/// The content type without its parameters.
pub fn media_type(response: &Response) -> &str {
    content_type(response).split(';').next().unwrap_or_default().trim()
}

pub fn declares_events(response: &Response) -> bool {
    media_type(response).eq_ignore_ascii_case("text/event-stream")
}

fn content_type(response: &Response) -> &str {
    response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default()
}

fn charset(response: &Response) -> &'static Encoding {
    let mut parameters = content_type(response).split(';').filter_map(|it| it.split_once('='));
    let label = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    label.and_then(|(_, it)| Encoding::for_label(it.trim_matches('"').as_bytes())).unwrap_or(UTF_8)
}

pub async fn read(mut response: Response, limit: usize, reserve: &Reserve) -> Result<Body, Error> {
    let is_declared = declares_events(&response);
    let mut bytes = Vec::new();
    let mut reserved = 0;
    let mut is_events = None;
    while let Some(chunk) = next_chunk(&mut response, &bytes).await.map_err(broken)? {
        bytes.extend_from_slice(&chunk);
        if is_events.is_none() {
            is_events = is_event_stream(&bytes, is_declared)
                .or((bytes.len() > MAX_HEAD_BYTES).then_some(is_declared));
        }
        if is_events == Some(true) {
            return Ok(Body::Events(events(bytes.into(), response, limit, reserve.clone())));
        }
        let remaining = response.content_length().unwrap_or(0).try_into().unwrap_or(usize::MAX);
        if bytes.len().saturating_add(remaining) > limit {
            return Err(Error::too_large(limit));
        }
        if bytes.len() + remaining > reserved {
            reserved = bytes.len() + remaining;
            reserve.room_for(reserved).await;
        }
        bytes.reserve_exact(remaining);
    }
    Ok(Body::Text(match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => text,
        Ok(text) => tolerant::text(text.as_bytes(), UTF_8).into_owned(),
        Err(invalid) => tolerant::text(invalid.as_bytes(), charset(&response)).into_owned(),
    }))
}

/// A body of no stated length ends with its reply, even if the server leaves it open.
async fn next_chunk(response: &mut Response, so_far: &[u8]) -> reqwest::Result<Option<Bytes>> {
    if response.content_length().is_none() && so_far.trim_ascii_end().ends_with(b"}") {
        if let Ok(chunk) = timeout(FLUSH_DELAY, response.chunk()).await {
            return chunk;
        }
        let text = tolerant::text(so_far, UTF_8);
        let is_reply = |frame: &Frame| matches!(frame, Frame::Reply { .. });
        if tolerant::ends_whole(&text) && tolerant::decode(&text).iter().any(is_reply) {
            return Ok(None);
        }
    }
    response.chunk().await
}

/// The events of a response of which `head` has been read already.
pub fn events(head: Bytes, response: Response, limit: usize, reserve: Reserve) -> Events {
    let text = EventText::new(charset(&response), limit);
    let chunks = stream::iter([Ok(head)]).chain(response.bytes_stream()).boxed();
    let lines = stream::unfold(Some((chunks, text, reserve)), move |state| async move {
        let (mut chunks, mut text, reserve) = state?;
        let too_large = |TooLong| Error::too_large(limit);
        let next = if text.may_hold_message() {
            match timeout(FLUSH_DELAY, chunks.next()).await {
                Ok(next) => next,
                Err(_) => match text.flush() {
                    Ok(event) if event.is_empty() => chunks.next().await,
                    event => {
                        return Some((event.map_err(too_large), Some((chunks, text, reserve))));
                    }
                },
            }
        } else {
            chunks.next().await
        };
        let Some(chunk) = next else { return Some((text.finish().map_err(too_large), None)) };
        reserve.room_for(text.buffered_bytes() + chunk.as_ref().map_or(0, Bytes::len)).await;
        let lines = chunk.map_err(broken).and_then(|chunk| text.feed(&chunk).map_err(too_large));
        Some((lines, Some((chunks, text, reserve))))
    });
    let lines = lines.map(|lines| lines.map(Bytes::from));
    let events = SseByteStream::new(lines).map(|event| {
        event.map_err(|error| match error {
            sse_stream::Error::Body(ours) => match ours.downcast::<Error>() {
                Ok(ours) => *ours,
                Err(other) => Error::lost(other.to_string()),
            },
            other => Error::lost(other.to_string()),
        })
    });
    events.boxed()
}
