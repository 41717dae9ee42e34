//! A session that has started, and what the gateway keeps about it.

use std::time::Duration;

use mcp_core::{
    Json,
    connect::{Interests, Notification, Request, ServerInfo, Session, Subscription},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Masker, listing::Listings};
use crate::{CallError, servers::Access};

/// How long a server that ignores `logging/setLevel` may hold up a request.
const SET_LEVEL_TIMEOUT: Duration = Duration::from_secs(2);

/// The severity of a log message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl LogLevel {
    /// Whether a client that asked for this level wants the log message.
    pub fn admits(self, message: &Notification) -> bool {
        message.param::<Self>("level").is_none_or(|level| level >= self)
    }
}

pub(crate) struct Upstream {
    pub session: Session,
    pub masker: Masker,
    pub listings: Listings,
    /// The caller whose own credentials the session has, if it has any.
    pub person: Option<i64>,
    /// Opened before the first listing, so that no change is missed.
    first_subscription: Mutex<Option<Subscription>>,
    /// The lowest level that an older server has been asked to log.
    log_level: Mutex<Option<LogLevel>>,
    pub(super) server_name: String,
    is_process: bool,
}

impl Upstream {
    pub(super) async fn new(session: Session, access: &Access) -> Self {
        let mut upstream = Self {
            masker: Masker::new(&session, &access.server, &access.credentials),
            session,
            listings: Listings::default(),
            person: access.credentials.is_personal().then(|| access.who.id()),
            first_subscription: Mutex::default(),
            log_level: Mutex::default(),
            server_name: access.server.settings.name.clone(),
            is_process: access.server.is_command(),
        };
        upstream.first_subscription = upstream.subscribe_to_tools().await.into();
        upstream
    }

    /// What callers are told while it waits to be restarted.
    pub(super) fn stopped(&self) -> CallError {
        let name = &self.server_name;
        CallError::failed(format!(
            "MCP server `{name}` has stopped, and will be tried again shortly"
        ))
    }

    /// Listening to an older child costs nothing. Anything else is asked only if it has offered.
    pub async fn subscribe_to_tools(&self) -> Option<Subscription> {
        if let Some(first) = self.first_subscription.lock().take() {
            return Some(first);
        }
        let server = self.session.server();
        let capabilities: serde_json::Value = server.capabilities.parse().unwrap_or_default();
        let is_free = self.is_process && !server.is_modern();
        if !is_free && capabilities["tools"]["listChanged"] != true {
            return None;
        }
        self.session.subscribe(Interests { tools: true, ..Default::default() }).await.ok()
    }

    /// An older server has one level for a session, so it gets the lowest that any client wants.
    pub async fn ask_for_logs(&self, server: &ServerInfo, level: LogLevel) {
        let is_lower = {
            let mut asked = self.log_level.lock();
            asked.is_none_or(|asked| level < asked).then(|| *asked = Some(level)).is_some()
        };
        if is_lower && server.offers("logging") {
            let request = Request::new("logging/setLevel").param("level", Json::of(&level));
            let setting = Box::pin(self.session.send(request));
            // A server that refuses still serves its tools.
            let _ = tokio::time::timeout(SET_LEVEL_TIMEOUT, setting).await;
        }
    }
}
