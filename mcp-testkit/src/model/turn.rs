//! One step of a model's script.

use std::sync::Arc;

use axum::response::{AppendHeaders, IntoResponse, Response};

use super::{ModelRequest, wire};
use crate::{Gate, listener::status};

/// What the model does when it is asked.
#[derive(Clone)]
pub struct Turn {
    kind: Kind,
    headers: Vec<(String, String)>,
    gate: Option<Gate>,
    pub(super) times: Option<usize>,
}

#[derive(Clone)]
enum Kind {
    Say(Speech),
    Computed(Arc<dyn Fn(&ModelRequest) -> Turn + Send + Sync>),
    Raw { status: u16, content_type: &'static str, body: String },
    Error { status: u16, message: String },
    HangUp,
}

#[derive(Clone, Default)]
pub(super) struct Speech {
    pub text: Option<String>,
    /// Tool names, and their arguments as text.
    pub calls: Vec<(String, String)>,
}

impl Turn {
    /// Answers with text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::of(Kind::Say(Speech { text: Some(text.into()), calls: Vec::new() }))
    }

    /// Calls a tool. The arguments are a JSON value, or exact text that need not be valid.
    pub fn call(tool: impl Into<String>, arguments: impl ToString) -> Self {
        Self::of(Kind::Say(Speech::default())).and_call(tool, arguments)
    }

    /// Adds a tool call to a turn made by [`Self::text`] or [`Self::call`], and panics on another.
    pub fn and_call(mut self, tool: impl Into<String>, arguments: impl ToString) -> Self {
        let Kind::Say(speech) = &mut self.kind else {
            panic!("only text and calls can have a call added")
        };
        speech.calls.push((tool.into(), arguments.to_string()));
        self
    }

    /// Answers with the text of every tool result so far, one a line.
    pub fn echo_tool_results() -> Self {
        Self::from_fn(|request| Self::text(request.tool_results().join("\n")))
    }

    /// Lets a closure choose the turn.
    pub fn from_fn(turn: impl Fn(&ModelRequest) -> Self + Send + Sync + 'static) -> Self {
        Self::of(Kind::Computed(Arc::new(turn)))
    }

    /// Answers with this exact JSON body.
    pub fn raw(body: impl ToString) -> Self {
        Self::raw_status(200, body)
    }

    /// Answers with this status and exact JSON body.
    pub fn raw_status(status: u16, body: impl ToString) -> Self {
        Self::of(Kind::Raw { status, content_type: "application/json", body: body.to_string() })
    }

    /// Answers with this exact event stream.
    pub fn raw_stream(events: impl Into<String>) -> Self {
        Self::of(Kind::Raw { status: 200, content_type: "text/event-stream", body: events.into() })
    }

    /// Fails with an error in the provider's format. A failure happens once, and the retry gets
    /// the next turn; at the end of a script it happens every time.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self::of(Kind::Error { status, message: message.into() })
    }

    /// Fails by dropping the connection. See [`Self::error`].
    pub fn hang_up() -> Self {
        Self::of(Kind::HangUp)
    }

    /// Adds a `Retry-After` header.
    pub fn retry_after(self, seconds_or_date: impl ToString) -> Self {
        self.header("retry-after", seconds_or_date)
    }

    /// Adds a response header.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Plays this turn so many times in all, after which the next turn takes its place.
    pub fn times(mut self, times: usize) -> Self {
        self.times = Some(times);
        self
    }

    /// Holds the answer while the gate is closed.
    pub fn held_by(mut self, gate: &Gate) -> Self {
        self.gate = Some(gate.clone());
        self
    }

    fn of(kind: Kind) -> Self {
        Self { kind, headers: Vec::new(), gate: None, times: None }
    }

    pub(super) fn is_error(&self) -> bool {
        matches!(self.kind, Kind::Error { .. } | Kind::HangUp | Kind::Raw { status: 400.., .. })
    }

    pub(super) async fn play(self, request: &ModelRequest) -> Response {
        if let Some(gate) = self.gate {
            gate.pass().await;
        }
        let response = match self.kind {
            Kind::Say(speech) => wire::speak(request, &speech),
            Kind::Computed(turn) => Box::pin(turn(request).play(request)).await,
            Kind::Raw { status: code, content_type, body } => {
                (status(code), [("content-type", content_type)], body).into_response()
            }
            Kind::Error { status, message } => wire::error(request.api, status, &message),
            Kind::HangUp => request.hang_up().await,
        };
        (AppendHeaders(self.headers), response).into_response()
    }
}
