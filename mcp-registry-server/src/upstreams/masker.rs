//! Keeps credentials out of all that a server says.

use std::sync::Arc;

use mcp_core::{
    Json, Scrubber, Tool,
    connect::{self, Notification, RpcError, Session},
};

use crate::{
    CallError,
    servers::{Credentials, Server, mask_tools},
};

#[derive(Clone)]
pub(crate) struct Masker {
    /// It is asked each time, since it fetches new tokens.
    session: Session,
    /// The record's credentials, if a caller's have replaced them in the session. The server still
    /// knows them from other sessions.
    replaced: Option<Arc<Scrubber>>,
}

impl Masker {
    pub fn new(session: &Session, server: &Server, credentials: &Credentials) -> Self {
        let replaced = credentials.is_personal().then(|| server.scrubber().into());
        Self { session: session.clone(), replaced }
    }

    fn scrubbers(&self) -> impl Iterator<Item = Arc<Scrubber>> {
        std::iter::once(self.session.scrubber()).chain(self.replaced.clone())
    }

    pub fn json(&self, json: Json) -> Json {
        self.scrubbers().fold(json, |json, scrubber| scrubber.scrub_json(json))
    }

    pub fn text(&self, text: String) -> String {
        self.scrubbers().fold(text, |text, scrubber| scrubber.scrub(&text))
    }

    pub fn tools(&self, tools: &[Tool]) -> Arc<[Tool]> {
        self.scrubbers().fold(tools.into(), |tools, scrubber| mask_tools(&scrubber, &tools))
    }

    pub fn notification(&self, notice: Notification) -> Notification {
        let params =
            notice.params.into_iter().map(|(key, value)| (self.text(key), self.json(value)));
        Notification { params: params.collect(), method: self.text(notice.method) }
    }

    pub fn error(&self, server_name: &str, error: connect::Error) -> CallError {
        match CallError::of(server_name, error, self.replaced.is_some()) {
            CallError::Server(RpcError { code, message, data }) => {
                let (message, data) = (self.text(message), data.map(|data| self.json(data)));
                CallError::Server(RpcError { code, message, data })
            }
            other => other,
        }
    }
}
