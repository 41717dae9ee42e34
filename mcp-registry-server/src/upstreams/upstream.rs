//! A session that has started, and what the gateway keeps about it.

use std::{
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use mcp_core::{
    Json, Limits,
    connect::{Interests, Notification, Request, ServerInfo, Session, Subscription},
    protocol::method,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{Masker, listing::Listings};
use crate::servers::{Credentials, Server};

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
    pub(super) server_name: String,
    pub(super) is_process: bool,
    pub(super) limits: Limits,
    /// Whether its last request got no usable answer.
    pub(super) has_failed: AtomicBool,
    /// The deadline of a request that it left unanswered, until it has been pinged.
    pub(super) ping_deadline: Mutex<Option<Instant>>,
    pub(super) ping_requested: Notify,
    /// Opened before the first listing, so that no change is missed.
    first_subscription: Mutex<Option<Subscription>>,
    /// The lowest level that an older server has been asked to log.
    log_level: Mutex<Option<LogLevel>>,
}

impl Upstream {
    pub(super) fn new(
        session: Session,
        server: &Server,
        credentials: &Credentials,
        limits: Limits,
    ) -> Self {
        Self {
            masker: Masker::new(&session, server, credentials),
            session,
            listings: Listings::default(),
            server_name: server.settings.name.clone(),
            is_process: server.is_command(),
            limits,
            has_failed: AtomicBool::new(false),
            ping_deadline: Mutex::default(),
            ping_requested: Notify::new(),
            first_subscription: Mutex::default(),
            log_level: Mutex::default(),
        }
    }

    pub(super) async fn subscribed(self) -> Self {
        Self { first_subscription: self.subscribe().await.into(), ..self }
    }

    /// Hears of changed lists and of log messages. Listening to an older child costs nothing.
    /// Anything else is asked only for what it has offered.
    pub async fn subscribe(&self) -> Option<Subscription> {
        if let Some(first) = self.first_subscription.lock().take() {
            return Some(first);
        }
        let server = self.session.server();
        let capabilities: serde_json::Value = server.capabilities.parse().unwrap_or_default();
        let is_free = self.is_process && !server.is_modern();
        let [tools, prompts, resources] = ["tools", "prompts", "resources"]
            .map(|it| is_free || capabilities[it]["listChanged"] == true);
        let interests = Interests { tools, prompts, resources, logs: true, ..Default::default() };
        if tools || prompts || resources {
            self.session.subscribe(interests).await.ok()
        } else {
            None
        }
    }

    /// An older server has one level for a session, so it gets the lowest that any client wants.
    pub async fn ask_for_logs(&self, server: &ServerInfo, level: LogLevel) {
        let is_lower = {
            let mut asked = self.log_level.lock();
            asked.is_none_or(|asked| level < asked).then(|| *asked = Some(level)).is_some()
        };
        if is_lower && server.offers("logging") {
            let request = Request::new(method::SET_LOG_LEVEL).param("level", Json::of(&level));
            let setting = Box::pin(self.session.send(request));
            // A server that refuses still serves its tools.
            let _ = tokio::time::timeout(SET_LEVEL_TIMEOUT, setting).await;
        }
    }
}
