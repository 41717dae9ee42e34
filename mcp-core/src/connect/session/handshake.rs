//! Finds the protocol revision and the transport that a server speaks.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rmcp::model::ProtocolVersion;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    Request, connection::Connection, connector::Dialect, retry::RetryBudget, sender::Sender,
    settings::Settings,
};
use crate::{
    Json,
    connect::{Error, ErrorKind, Stage, tolerant::shapes::objects_to_version, transport::Link},
    protocol::{Question, method, revision},
};

/// How long an older server may ignore `server/discover` before we try `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The first page of tools, asked for beside `server/discover`.
pub(super) type EarlyPage = AbortOnDropHandle<Option<Json>>;

pub(super) struct Handshake<'a> {
    settings: &'a Arc<Settings>,
    /// The link of the latest attempt, and whether it is HTTP+SSE.
    link: Option<(Arc<Link>, bool)>,
    replies_on_get: Arc<AtomicBool>,
    /// Whether to ask a stateless server for its tools at once.
    lists_early: bool,
    pub early_page: Option<EarlyPage>,
}

impl<'a> Handshake<'a> {
    pub fn new(settings: &'a Arc<Settings>, lists_early: bool) -> Self {
        Self { settings, link: None, replies_on_get: Arc::default(), lists_early, early_page: None }
    }

    /// Connects within the deadline: as last time if that still works, and otherwise by trying.
    pub async fn connect(&mut self) -> Result<Connection, Error> {
        let settings = self.settings;
        let (target, limit) = (&settings.dialer.target, settings.context.limits.connect_timeout);
        let mut stage = Stage::Token;
        let connecting = async {
            if let Some(tokens) = &settings.client_tokens {
                Box::pin(tokens.prepare()).await?;
            }
            stage = Stage::Handshake;
            let mut retries = RetryBudget::new(limit);
            let connection = loop {
                match self.run().await {
                    Ok(connection) => break connection,
                    Err(error) => retries.wait_out(error).await?,
                }
            };
            if !connection.server.is_modern() {
                self.set_up_legacy_session(&connection).await;
            }
            Ok(connection)
        };
        let outcome = settings.within(limit, connecting).await;
        outcome.map_err(|error| {
            settings.connector.forget(target.server_key());
            let hint = (target.is_command() && error.kind() == ErrorKind::Timeout).then(|| {
                "it may be slow to start, serve HTTP instead, or wait for `Content-Length` headers \
                 where MCP has one message a line"
                    .to_owned()
            });
            let diagnosis = self.link.take().and_then(|(link, _)| link.inbox.diagnosis());
            error.at(stage).with_note(hint).with_note(diagnosis)
        })
    }

    async fn run(&mut self) -> Result<Connection, Error> {
        let Settings { connector, dialer, context, .. } = &**self.settings;
        let key = dialer.target.server_key();
        let known = connector.recall(key);
        if self.settings.prefers_legacy
            && known.as_ref().is_none_or(|it| *it.dialect.version == revision::MODERN)
        {
            // An HTTP+SSE server may leave this unanswered, where a command may only be slow.
            let is_command = dialer.target.is_command();
            let limit = if is_command { context.limits.connect_timeout } else { PROBE_TIMEOUT };
            match self.settings.within(limit, self.initialize(false)).await {
                Err(error) if !is_final(&error) => {}
                outcome => return outcome.map(|(connection, _)| connection),
            }
        }
        if let Some(known) = known {
            self.replies_on_get = known.replies_on_get;
            match self.attempt(known.dialect).await {
                Err(error) if !is_final(&error) => {}
                outcome => return outcome,
            }
        }
        let (connection, dialect) = Box::pin(self.negotiate()).await?;
        // A server that answered the probe late was only slow to start: ask it again next time.
        if connection.server.is_modern() || !connection.sender.link.inbox.had_late_result() {
            connector.remember(key, dialect, self.replies_on_get.clone());
        }
        Ok(connection)
    }

    /// Does once for the session what a modern request says for itself.
    async fn set_up_legacy_session(&self, Connection { sender, server }: &Connection) {
        let Settings { capabilities, dialer, log_level, .. } = &**self.settings;
        let answers = Question::ALL.iter().any(|it| capabilities.contains_key(it.capability()));
        if answers
            || dialer.on_notification.is_some()
            || self.replies_on_get.load(Ordering::Relaxed)
        {
            sender.link.listen().await;
        }
        if let Some(level) = log_level.as_ref().filter(|_| server.offers("logging")) {
            let request = Request::new(method::SET_LOG_LEVEL).param("level", Json::of(level));
            // A server that refuses, or never answers, still serves its tools.
            let _ = tokio::time::timeout(PROBE_TIMEOUT, sender.send(&request)).await;
        }
    }

    async fn negotiate(&mut self) -> Result<(Connection, Dialect), Error> {
        let settings = self.settings;
        let modern = Dialect { version: &revision::MODERN, legacy_sse: false };
        let full_limit = settings.context.limits.connect_timeout;
        let probe_limit = PROBE_TIMEOUT.min(full_limit / 3);
        let probe = match settings.within(probe_limit, self.attempt(modern)).await {
            Ok(connection) => return Ok((connection, modern)),
            Err(error) => error,
        };
        // A firewall in front of an older server can forbid the one method that it does not know.
        let may_be_firewall = probe.status() == Some(403) && settings.dialer.tokens.is_none();
        if is_final(&probe) && !may_be_firewall {
            return Err(probe);
        }

        let is_http = self.link.as_ref().is_some_and(|(link, _)| link.is_streamable_http());
        // An HTTP+SSE server may leave every POST to its stream unanswered, `initialize` too.
        if is_http
            && probe.kind() == ErrorKind::Timeout
            && let Ok(found) = settings.within(probe_limit / 3, self.initialize(true)).await
        {
            return Ok(found);
        }

        let refusal = match self.initialize(false).await {
            Err(error) if !is_final(&error) => error,
            outcome => return outcome,
        };
        let was_asleep =
            probe.kind() == ErrorKind::Timeout || matches!(probe.status(), Some(502..=504));
        if was_asleep && refusal.kind() == ErrorKind::Rpc {
            // It is awake now, and does not know `initialize`.
            if let Ok(connection) = self.attempt(modern).await {
                return Ok((connection, modern));
            }
        }
        if !is_http {
            return Err(refusal);
        }
        // A server that spoke JSON-RPC is unlikely to be an HTTP+SSE one, so its GET gets less time.
        let limit = if refusal.kind() == ErrorKind::Rpc { probe_limit } else { full_limit };
        match settings.within(limit, self.initialize(true)).await {
            Err(error) if !is_final(&error) && self.link.is_none() => Err(refusal),
            outcome => outcome,
        }
    }

    /// Offers the newest revision, and older ones to a server that refuses instead of choosing.
    async fn initialize(&mut self, legacy_sse: bool) -> Result<(Connection, Dialect), Error> {
        let mut versions = revision::LEGACY.iter().peekable();
        loop {
            let version = versions.next().expect("the loop ends with the last revision");
            let dialect = Dialect { version, legacy_sse };
            match self.attempt(dialect).await {
                Err(error)
                    if error.rpc().is_some_and(objects_to_version) && versions.peek().is_some() => {
                }
                outcome => return outcome.map(|connection| (connection, dialect)),
            }
        }
    }

    /// Keeps a child that survived the last attempt, and launches another if it did not.
    async fn attempt(&mut self, dialect: Dialect) -> Result<Connection, Error> {
        loop {
            let Dialect { legacy_sse, version } = dialect;
            let kept = self.link.take();
            let kept = kept.filter(|(link, sse)| link.inbox.is_usable() && *sse == legacy_sse);
            let is_kept = kept.is_some();
            let link = match kept {
                Some((link, _)) => link,
                None => self.settings.dialer.open(legacy_sse, &self.replies_on_get).await?,
            };
            self.link = Some((link.clone(), legacy_sse));
            match self.start(link.clone(), version).await {
                // It died of the earlier attempt, after answering it or ignoring it.
                Err(_) if is_kept && link.inbox.ended.is_cancelled() => {}
                outcome => return outcome,
            }
        }
    }

    async fn start(
        &mut self,
        link: Arc<Link>,
        version: &ProtocolVersion,
    ) -> Result<Connection, Error> {
        let is_modern = !version.has_initialize();
        link.set_protocol_version(is_modern.then_some(version.as_str()));
        let sender = Sender { settings: self.settings.clone(), link, is_modern };
        // A task of its own, so that a slow listing does not pass for an unanswered probe.
        let early_page = (self.lists_early && sender.is_stateless()).then(|| {
            let sender = sender.clone();
            let listing = async move { sender.send(&Request::new(method::TOOLS_LIST)).await.ok() };
            AbortOnDropHandle::new(self.settings.context.tasks.spawn(listing.in_current_span()))
        });
        let connection = Connection::start(sender, version).await?;
        self.early_page = early_page;
        Ok(connection)
    }
}

/// Whether another revision or transport would fail in the same way.
fn is_final(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Unreachable | Untrusted | Forbidden | Unauthorized | TooLarge | Closed)
        || error.stage() == Stage::Token
        || error.status() == Some(429)
        || error.retry_after().is_some()
}
