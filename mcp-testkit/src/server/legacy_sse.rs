//! The HTTP+SSE transport of revision 2024-11-05.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio::sync::mpsc;

use super::{
    Received, engine,
    http::{self, Until},
    state::{Session, State, fault_value},
    stream::parse_error,
    wire,
};
use crate::{
    HttpRequest,
    listener::{json_response, status},
};

/// The session ends with its stream.
struct CloseOnDrop(Arc<State>, Arc<Session>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close_session(&self.1);
    }
}

pub(super) fn open(state: &Arc<State>, request: &HttpRequest) -> Response {
    let config = state.config();
    let (outbox, inbox) = mpsc::unbounded_channel();
    let session = state.open_session(Some(outbox));
    let path = format!("{}messages", request.path.trim_end_matches('/').trim_end_matches("sse"));
    session.data.lock().post_path = Some(path.clone());
    let announced = fault_value!(config, SseEndpoint).unwrap_or(path);
    let endpoint = format!("{announced}?s={}", session.id.as_deref().unwrap_or_default());

    let guard = CloseOnDrop(state.clone(), session);
    let events = wire::chunks(&config, wire::event(&config, "endpoint", endpoint))
        .chain(http::events(state.clone(), None, inbox, Until::SessionEnds))
        .inspect(move |_| {
            let _held_by_the_stream = &guard;
        });
    http::event_stream(&config, events.boxed())
}

pub(super) fn post(state: &Arc<State>, request: Arc<HttpRequest>) -> Response {
    let session = request.field("s").and_then(|id| state.session(&id));
    let route = session.and_then(|session| {
        let data = session.data.lock();
        let is_right_path = data.post_path.as_deref() == Some(request.path.trim_end_matches('/'));
        Some((session.clone(), data.stream.clone().filter(|_| is_right_path)?))
    });
    let Some((session, outbox)) = route else { return status(404).into_response() };
    let Some(message) = Received::parse(&request.body, Some(request.clone())) else {
        return json_response(400, parse_error(state));
    };
    engine::dispatch(state, &session, message, outbox);
    http::accepted(&state.config())
}
