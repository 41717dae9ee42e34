//! What a server answers to one request.

use serde_json::{Value, json};

/// The answer to one request.
#[derive(Clone, Debug)]
pub struct Reply(pub(super) Kind);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Result(Value),
    Raw(String),
    /// An error, and its HTTP status.
    Error(Value, u16),
    Http {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    Never,
    HangUp,
    Endless,
}

impl Reply {
    /// A tool result of one text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::content([json!({"type": "text", "text": text.into()})])
    }

    /// A tool result of any content blocks.
    pub fn content(blocks: impl IntoIterator<Item = Value>) -> Self {
        Self::result(json!({"content": Value::from_iter(blocks)}))
    }

    /// A tool result with structured content, repeated as text.
    pub fn structured(value: Value) -> Self {
        let content = [json!({"type": "text", "text": value.to_string()})];
        Self::result(json!({"content": content, "structuredContent": value}))
    }

    /// A tool result with `isError` set.
    pub fn failure(text: impl Into<String>) -> Self {
        Self::result(json!({"content": [{"type": "text", "text": text.into()}], "isError": true}))
    }

    /// Any result. A modern client also gets the fields that its revision requires.
    pub fn result(result: Value) -> Self {
        Self(Kind::Result(result))
    }

    /// A result as exact text, which need not be valid JSON.
    pub fn raw(result: impl Into<String>) -> Self {
        Self(Kind::Raw(result.into()))
    }

    /// A JSON-RPC error.
    pub fn error(code: i64, message: impl Into<String>) -> Self {
        Self(Kind::Error(json!({"code": code, "message": message.into()}), 200))
    }

    /// A JSON-RPC error with data.
    pub fn error_with(code: i64, message: impl Into<String>, data: Value) -> Self {
        Self(Kind::Error(json!({"code": code, "message": message.into(), "data": data}), 200))
    }

    /// A bare HTTP response in place of a message. Other transports hang up.
    pub fn http(status: u16, headers: &[(&str, &str)], body: impl Into<String>) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self(Kind::Http { status, headers, body: body.into() })
    }

    /// No answer, until the request is cancelled.
    pub fn never() -> Self {
        Self(Kind::Never)
    }

    /// No answer: the connection or stream closes, or the child exits.
    pub fn hang_up() -> Self {
        Self(Kind::HangUp)
    }

    /// A line, body or event that never ends.
    pub fn endless() -> Self {
        Self(Kind::Endless)
    }

    /// Sets the HTTP status of an error.
    pub(super) fn status(mut self, status: u16) -> Self {
        if let Kind::Error(_, old) = &mut self.0 {
            *old = status;
        }
        self
    }
}
