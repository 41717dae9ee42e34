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

use crate::connect::{
    Error,
    tolerant::{self, EventText, TooLong, shapes::is_event_stream},
    web::broken,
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

pub async fn read(mut response: Response, limit: usize) -> Result<Body, Error> {
    let is_declared = declares_events(&response);
    let mut bytes = Vec::new();
    let mut is_events = None;
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        bytes.extend_from_slice(&chunk);
        if is_events.is_none() {
            is_events = is_event_stream(&bytes, is_declared)
                .or((bytes.len() > MAX_HEAD_BYTES).then_some(is_declared));
        }
        if is_events == Some(true) {
            return Ok(Body::Events(events(bytes.into(), response, limit)));
        }
        let remaining = response.content_length().unwrap_or(0).try_into().unwrap_or(usize::MAX);
        if bytes.len().saturating_add(remaining) > limit {
            return Err(Error::too_large(limit));
        }
        bytes.reserve(remaining);
    }
    Ok(Body::Text(match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => text,
        Ok(text) => tolerant::text(text.as_bytes(), UTF_8).into_owned(),
        Err(invalid) => tolerant::text(invalid.as_bytes(), charset(&response)).into_owned(),
    }))
}

/// The events of a response of which `head` has been read already.
pub fn events(head: Bytes, response: Response, limit: usize) -> Events {
    let mut text = EventText::new(charset(&response), limit);
    let chunks = stream::iter([Ok(head)]).chain(response.bytes_stream()).map(Some);
    let lines = chunks.chain(stream::iter([None])).map(move |chunk| {
        let lines = match chunk {
            Some(chunk) => text.feed(&chunk.map_err(broken)?),
            None => text.finish(),
        };
        lines.map(Bytes::from).map_err(|TooLong| Error::too_large(limit))
    });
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
