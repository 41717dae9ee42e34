//! HTTP+SSE (2024-11-05): replies come on one GET stream, which first says where to POST.

use std::sync::Arc;

use futures_util::StreamExt;
use http::{
    Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use url::Url;

use super::{
    Outgoing,
    body::{self, Body},
    endpoint::{Endpoint, HttpRequest, retry_after, status_error},
    inbox::Inbox,
    pending::Reserve,
};
use crate::connect::{
    Error,
    http_client::one_header,
    tolerant::{Frame, decode, shapes::refuses_session},
};

pub struct LegacySse {
    endpoint: Endpoint,
    messages: Url,
    inbox: Arc<Inbox>,
}

impl LegacySse {
    pub(super) async fn open(endpoint: Endpoint, inbox: &Arc<Inbox>) -> Result<Self, Error> {
        let headers = one_header(ACCEPT, "text/event-stream");
        let response = endpoint.send(&HttpRequest::without_body(Method::GET, headers)).await?;
        if !response.status().is_success() {
            return Err(status_error(response.status()).with_retry_after(retry_after(&response)));
        }
        endpoint.keep_cookies(&response);
        let limit = inbox.context.limits.max_message_bytes;
        let Body::Events(mut events) = body::read(response, limit, &Reserve::default()).await?
        else {
            return Err(Error::protocol("the URL does not serve an event stream"));
        };
        let announced = loop {
            let ended = || Error::protocol("the event stream ended before it named an endpoint");
            let event = events.next().await.ok_or_else(ended)??;
            if event.event.as_deref() == Some("endpoint") {
                break event.data.unwrap_or_default();
            }
        };
        // Some servers encode the reference as a JSON string, like their other events.
        let reference = serde_json::from_str(&announced).unwrap_or(announced);
        let messages =
            endpoint.resolve(&endpoint.url(), reference.trim(), "wants its messages at")?;

        let readers_inbox = inbox.clone();
        inbox.spawn(async move {
            readers_inbox.end(loop {
                match events.next().await {
                    Some(Ok(event)) => readers_inbox.deliver_event(&event).await,
                    Some(Err(error)) => break error,
                    None => break Error::lost("the server closed the event stream"),
                }
            });
        });
        Ok(Self { endpoint, messages, inbox: inbox.clone() })
    }

    pub(super) async fn send(&self, message: Outgoing) -> Result<(), Error> {
        let call = HttpRequest {
            method: Method::POST,
            url: Some(self.messages.clone()),
            headers: one_header(CONTENT_TYPE, "application/json"),
            body: Some(message.body),
            is_repeatable: message.is_repeatable,
        };
        let response = self.endpoint.send(&call).await?;
        let status = response.status();
        let limit = self.inbox.context.limits.max_message_bytes;
        let text = match body::read(response, limit, &message.reserve).await {
            Ok(Body::Text(text)) => text,
            _ => String::new(),
        };
        // Some servers reply here, as well as or instead of on the stream.
        for frame in decode(&text) {
            if let Frame::Reply { id, outcome, .. } = &frame
                && *id == message.id
                && outcome.as_ref().map_or(true, |result| result.as_str() != "{}")
                && !matches!(status.as_u16(), 401 | 403)
            {
                self.inbox.deliver(frame, None);
                return Ok(());
            }
        }
        if status.is_success() {
            return Ok(());
        }
        let error = status_error(status);
        if !refuses_session(status, None, &text) {
            return Err(error);
        }
        self.inbox.retire();
        let hint = "the endpoint that the event stream announced is not there; \
            a proxy may have added a path prefix that the server leaves out";
        Err(error
            .with_note((status == StatusCode::NOT_FOUND).then(|| hint.into()))
            .refusing_session())
    }
}
