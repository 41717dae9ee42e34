//! The one path by which every request reaches a server, the handshake included.

use std::sync::Arc;

use http::HeaderMap;
use serde::{Deserialize, Serialize, Serializer, de::IgnoredAny};
use tracing::Span;

use super::{Request, settings::Settings};
use crate::{
    Json, JsonObject,
    connect::{
        Error,
        transport::{Link, Outgoing, PendingRequest},
    },
    json::member,
    protocol::{meta, method, mirrored},
    trace,
};

/// Sends requests on one link, in the form that one era of the protocol wants.
#[derive(Clone)]
pub(super) struct Sender {
    pub settings: Arc<Settings>,
    pub link: Arc<Link>,
    pub is_modern: bool,
}

impl Sender {
    /// Whether it speaks stateless HTTP.
    pub fn is_stateless(&self) -> bool {
        self.is_modern && self.link.is_streamable_http()
    }

    /// One request and its reply. Dropping the future cancels the request.
    pub async fn send(&self, request: &Request) -> Result<Json, Error> {
        let Request { method, params, tool, hooks } = request;
        let id = self.link.next_id();
        let (meta, progress_token) = self.meta_for(request, id);

        let values = params.values().chain(&meta);
        let mut body =
            Vec::with_capacity(values.map(|it| it.as_str().len() + 32).sum::<usize>() + 96);
        let envelope = Envelope { jsonrpc: "2.0", id, method, params: Params { params, meta } };
        serde_json::to_writer(&mut body, &envelope).expect("text and raw JSON always serialize");
        let limit = self.settings.context.limits.max_message_bytes;
        if body.len() > limit {
            return Err(Error::too_large(limit).sent(false));
        }

        let is_stateless = self.is_stateless();
        let message = Outgoing {
            body: body.into(),
            id: Some(id),
            mirrored: match is_stateless {
                true => mirrored::headers(method, params, tool.as_ref()),
                false => HeaderMap::new(),
            },
            is_repeatable: request.is_repeatable(),
            reserve: hooks.reserve.clone(),
        };
        let pending = PendingRequest {
            hooks: hooks.clone(),
            progress_token,
            is_subscription: method == method::LISTEN,
            may_cause_questions: !self.is_modern && request.may_cause_questions(),
        };
        // Without sessions, closing the HTTP request is itself the cancellation.
        let needs_cancel = !is_stateless && !request.is_handshake();
        self.link.round_trip(id, message, pending, needs_cancel).await
    }

    /// The `_meta` to send, and the caller's own progress token if ours has replaced it.
    fn meta_for(&self, request: &Request, id: i64) -> (Option<Json>, Option<Json>) {
        let Settings { modern_meta, log_level, dialer, .. } = &*self.settings;
        let given = request.params.get("_meta");
        let keys: MetaKeys = member(&request.params, "_meta").unwrap_or_default();
        // Asking for progress makes many servers stream their reply, so we ask only if someone listens.
        let wants_progress = keys.progress_token.is_some()
            || request.method == method::TOOLS_CALL
                && request.hooks.sink.is_none()
                && dialer.on_notification.is_some();
        let is_complete = self.is_modern && keys.version.is_some() && log_level.is_none();
        let span = Span::current();

        // Nearly every request leaves here, with a `_meta` that is never taken apart.
        if !wants_progress && span.is_disabled() {
            match given {
                None => return (self.is_modern.then(|| modern_meta.clone()), None),
                Some(given) if is_complete => return (Some(given.clone()), None),
                Some(_) => {}
            }
        }

        let mut meta = given.and_then(Json::to_object).unwrap_or_default();
        if !self.is_modern {
            meta.retain(|key, _| !key.starts_with(meta::PREFIX) || key == meta::RELATED_TASK);
        } else if !is_complete {
            let mut ours = modern_meta.to_object().unwrap_or_default();
            ours.extend(meta);
            meta = ours;
        }
        let callers_token =
            wants_progress.then(|| meta.insert(meta::PROGRESS_TOKEN.into(), Json::of(&id)));
        span.record("jsonrpc.request.id", tracing::field::display(id));
        trace::write_meta(&span, &mut meta);
        ((!meta.is_empty()).then(|| Json::of(&meta)), callers_token.flatten())
    }
}

/// The keys of a caller's `_meta` that decide whether it can go out as it is.
#[derive(Default, Deserialize)]
struct MetaKeys {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<IgnoredAny>,
    #[serde(rename = "progressToken")]
    progress_token: Option<IgnoredAny>,
}

#[derive(Serialize)]
struct Envelope<'a> {
    jsonrpc: &'static str,
    id: i64,
    method: &'a str,
    params: Params<'a>,
}

/// A request's parameters with another `_meta`, which spares a copy of them.
struct Params<'a> {
    params: &'a JsonObject,
    meta: Option<Json>,
}

impl Serialize for Params<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let members = self.params.iter().map(|(name, value)| (name.as_str(), value));
        let meta = self.meta.iter().map(|meta| ("_meta", meta));
        serializer.collect_map(members.filter(|(name, _)| *name != "_meta").chain(meta))
    }
}
