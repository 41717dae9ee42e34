//! Moves raw messages to and from one server, over whichever carrier it has.

mod body;
mod endpoint;
mod foreign;
mod inbox;
mod legacy_sse;
mod listener;
mod pipe;
mod process;
mod streamable;
pub(super) mod target;
pub(super) mod web;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::HeaderMap;
pub use inbox::{Inbox, Route};
use serde::Serialize;
use serde_json::json;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{endpoint::Endpoint, legacy_sse::LegacySse, pipe::Pipe, streamable::Streamable};
use crate::connect::{
    Error, Request, mirrored, session::context::Context, transport::target::Kind,
};
use crate::{Json, JsonObject, Transport};

/// How long a message that needs no answer may hold anything up.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Link {
    pub inbox: Arc<Inbox>,
    carrier: Carrier,
    /// Cancellations on their way out, which closing waits for.
    notices: TaskTracker,
}

enum Carrier {
    Pipe(Pipe),
    Streamable(Arc<Streamable>),
    LegacySse(Box<LegacySse>),
}

/// One message, ready to send.
struct Outgoing {
    body: Bytes,
    /// Set for a request.
    id: Option<i64>,
    /// Empty before revision 2026-07-28.
    mirrored: HeaderMap,
    is_repeatable: bool,
}

#[derive(Serialize)]
struct Envelope<'a> {
    jsonrpc: &'static str,
    id: i64,
    method: &'a str,
    params: &'a JsonObject,
}

impl Link {
    pub async fn open(context: &Arc<Context>, legacy_sse: bool) -> Result<Arc<Self>, Error> {
        let inbox = Arc::new(Inbox::new(context.clone()));
        let carrier = match &context.settings.target.0 {
            Kind::Pipe(open) => Carrier::Pipe(Pipe::in_process(open, &inbox).await?),
            Kind::Transport(Transport::Stdio(stdio)) => {
                Carrier::Pipe(process::launch(stdio, &inbox)?)
            }
            Kind::Transport(Transport::Http(http)) => {
                let endpoint = Endpoint::new(context, http).await?;
                if legacy_sse {
                    Carrier::LegacySse(Box::new(LegacySse::open(endpoint, &inbox).await?))
                } else {
                    Carrier::Streamable(Arc::new(Streamable::new(endpoint, inbox.clone())))
                }
            }
        };
        Ok(Arc::new(Self { inbox, carrier, notices: TaskTracker::new() }))
    }

    pub fn is_streamable_http(&self) -> bool {
        matches!(self.carrier, Carrier::Streamable(_))
    }

    /// Sends a request and waits for its reply. Dropping the future cancels the request.
    pub async fn round_trip(
        self: &Arc<Self>,
        id: i64,
        request: &Request,
        route: Route,
        is_modern: bool,
    ) -> Result<Json, Error> {
        let Request { method, params, tool, .. } = request;
        let is_stateless = is_modern && self.is_streamable_http();
        let mut body = Vec::with_capacity(
            params.values().map(|it| it.as_str().len() + 32).sum::<usize>() + 96,
        );
        serde_json::to_writer(&mut body, &Envelope { jsonrpc: "2.0", id, method, params })
            .expect("text and raw JSON always serialize");
        let limit = self.inbox.context.settings.limits.max_message_bytes;
        if body.len() > limit {
            return Err(Error::too_large(limit).in_doubt(false));
        }
        let message = Outgoing {
            body: body.into(),
            id: Some(id),
            mirrored: if is_stateless {
                mirrored::headers(method, params, tool.as_ref())
            } else {
                HeaderMap::new()
            },
            is_repeatable: request.is_repeatable(),
        };

        let mut reply = self.inbox.expect(id, route)?;
        // Without sessions, closing the HTTP request is itself the cancellation.
        let mut cancel =
            Cancellation((!is_stateless && !request.is_handshake()).then_some((self, id)));
        let outcome = tokio::select! {
            biased;
            sent = self.send(message) => match sent {
                Ok(()) => reply.received().await,
                Err(error) => Err(error),
            },
            outcome = reply.received() => outcome,
        };
        cancel.0 = None;
        outcome
    }

    /// Sends a notification or an answer. A failure is left for the next request to report: many
    /// servers refuse or ignore these and work all the same.
    pub async fn post(&self, message: &impl Serialize) {
        let text = serde_json::to_string(message).expect("messages always serialize");
        self.inbox.note_posted(&text);
        let body = text.into();
        let message = Outgoing { body, id: None, mirrored: HeaderMap::new(), is_repeatable: false };
        let _ = tokio::time::timeout(NOTICE_TIMEOUT, self.send(message)).await;
    }

    async fn send(&self, message: Outgoing) -> Result<(), Error> {
        match &self.carrier {
            Carrier::Pipe(pipe) => pipe.send(message).await,
            Carrier::Streamable(http) => http.send(message).await,
            Carrier::LegacySse(sse) => Box::pin(sse.send(message)).await,
        }
    }

    /// Names the revision on later HTTP requests, or starts afresh with none.
    pub fn set_protocol_version(&self, version: Option<&str>) {
        if let Carrier::Streamable(http) = &self.carrier {
            http.set_protocol_version(version);
        }
    }

    /// Makes sure that messages which belong to no request can arrive.
    pub async fn listen(&self) {
        if let Carrier::Streamable(http) = &self.carrier {
            http.listen().await;
        }
    }

    pub async fn close(&self) {
        self.notices.close();
        self.notices.wait().await;
        self.close_now();
    }

    fn close_now(&self) {
        if let Carrier::Streamable(http) = &self.carrier {
            http.end_session();
        }
        self.inbox.end(Error::closed());
    }

    /// Cancelled when the link has ended, for whatever reason.
    pub fn ended(&self) -> &CancellationToken {
        &self.inbox.ended
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close_now();
    }
}

/// Tells the server when its caller stops waiting.
struct Cancellation<'a>(Option<(&'a Arc<Link>, i64)>);

impl Drop for Cancellation<'_> {
    fn drop(&mut self) {
        let Some((link, id)) = self.0 else { return };
        let params = json!({"requestId": id, "reason": "the caller stopped waiting"});
        let notice =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        let sender = link.clone();
        let sending = link.notices.track_future(async move { sender.post(&notice).await });
        link.inbox.context.spawn(sending);
    }
}
