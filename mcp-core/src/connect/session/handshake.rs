//! Finds the protocol revision and the transport that a server speaks.

use std::{sync::Arc, time::Duration};

use rmcp::model::ProtocolVersion;

use crate::connect::{
    Error, ErrorKind, Request, Stage, session::context::Context, session::engine::Connection,
    session::patience::Patience, tolerant::shapes::objects_to_version, transport::Link,
};
use crate::{Json, Transport};

/// How long an older server may ignore `server/discover` before we try `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const MODERN: ProtocolVersion = ProtocolVersion::V_2026_07_28;
const LEGACY: [ProtocolVersion; 4] = [
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_03_26,
    ProtocolVersion::V_2024_11_05,
];

/// What worked for a server.
#[derive(Clone)]
pub(crate) struct Dialect {
    version: ProtocolVersion,
    legacy_sse: bool,
    pub replies_on_get: bool,
}

/// Connects within the deadline: as last time if that still works, and otherwise by trying.
pub(crate) async fn connect(context: &Arc<Context>) -> Result<Connection, Error> {
    let mut handshake = Handshake { context, link: None };
    let limit = context.settings.limits.connect_timeout;
    let mut stage = Stage::Token;
    let connecting = async {
        if let Some(tokens) = &context.client_tokens {
            Box::pin(tokens.prepare()).await?;
        }
        stage = Stage::Handshake;
        let mut patience = Patience::new(limit);
        loop {
            match handshake.run().await {
                Ok(connection) => return Ok(connection),
                Err(error) => patience.wait_out(error).await?,
            }
        }
    };
    let outcome = context.within(limit, connecting).await;
    outcome.map_err(|error| {
        context.settings.connector.forget(context.settings.target.server_key());
        let is_command = matches!(context.settings.target.transport(), Some(Transport::Stdio(_)));
        let hint = (is_command && error.kind() == ErrorKind::Timeout).then(|| {
            "it may be slow to start, serve HTTP instead, or wait for `Content-Length` headers \
             where MCP has one message a line"
                .to_owned()
        });
        let diagnosis = handshake.link.and_then(|(link, _)| link.inbox.diagnosis());
        error.at(stage).with_note(hint).with_note(diagnosis)
    })
}

struct Handshake<'a> {
    context: &'a Arc<Context>,
    /// The link of the latest attempt, and whether it is HTTP+SSE.
    link: Option<(Arc<Link>, bool)>,
}

impl Handshake<'_> {
    async fn run(&mut self) -> Result<Connection, Error> {
        let settings = &self.context.settings;
        let key = settings.target.server_key();
        let known = settings.connector.recall(key);
        let replies_on_get = known.as_ref().is_some_and(|dialect| dialect.replies_on_get);
        let remembered = match known {
            Some(dialect) => match self.attempt(&dialect).await {
                Err(error) if is_final(&error) => return Err(error),
                outcome => outcome.ok(),
            },
            None => None,
        };
        let connection = match remembered {
            Some(connection) => connection,
            None => {
                let (connection, dialect) = Box::pin(self.negotiate()).await?;
                // A server that answered the probe late was only slow to start: ask it again next time.
                if connection.server.is_modern() || !connection.link.inbox.had_late_result() {
                    settings.connector.remember(key, dialect);
                }
                connection
            }
        };
        if !connection.server.is_modern() {
            if replies_on_get || !settings.answers.is_empty() || settings.on_notification.is_some()
            {
                connection.link.listen().await;
            }
            if let Some(level) =
                settings.log_level.as_ref().filter(|_| connection.server.offers("logging"))
            {
                let request = Request::new("logging/setLevel").param("level", Json::of(level));
                // A server that refuses, or never answers, still serves its tools.
                let _ = tokio::time::timeout(PROBE_TIMEOUT, connection.exchange(request)).await;
            }
        }
        Ok(connection)
    }

    async fn negotiate(&mut self) -> Result<(Connection, Dialect), Error> {
        let context = self.context;
        let modern = Dialect { version: MODERN, legacy_sse: false, replies_on_get: false };
        let patience = PROBE_TIMEOUT.min(context.settings.limits.connect_timeout / 3);
        let probe = match context.within(patience, self.attempt(&modern)).await {
            Ok(connection) => return Ok((connection, modern)),
            Err(error) => error,
        };
        // A firewall in front of an older server can forbid the one method that it does not know.
        let may_be_firewall = probe.status() == Some(403) && context.settings.tokens.is_none();
        if is_final(&probe) && !may_be_firewall {
            return Err(probe);
        }

        let is_http = self.link.as_ref().is_some_and(|(link, _)| link.is_streamable_http());
        // An HTTP+SSE server may leave every POST to its stream unanswered, `initialize` too.
        if is_http
            && probe.kind() == ErrorKind::Timeout
            && let Ok(found) = context.within(patience / 3, self.initialize(true)).await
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
            if let Ok(connection) = self.attempt(&modern).await {
                return Ok((connection, modern));
            }
        }
        if !is_http {
            return Err(refusal);
        }
        // A server that spoke JSON-RPC is unlikely to be an HTTP+SSE one, so its GET gets less time.
        let limit = if refusal.kind() == ErrorKind::Rpc {
            patience
        } else {
            context.settings.limits.connect_timeout
        };
        match context.within(limit, self.initialize(true)).await {
            Err(error) if !is_final(&error) && self.link.is_none() => Err(refusal),
            outcome => outcome,
        }
    }

    /// Offers the newest revision, and older ones to a server that refuses instead of choosing.
    async fn initialize(&mut self, legacy_sse: bool) -> Result<(Connection, Dialect), Error> {
        let mut versions = LEGACY.into_iter().peekable();
        loop {
            let version = versions.next().expect("the loop ends with the last revision");
            let dialect = Dialect { version, legacy_sse, replies_on_get: false };
            match self.attempt(&dialect).await {
                Err(error)
                    if error.rpc().is_some_and(objects_to_version) && versions.peek().is_some() => {
                }
                outcome => return outcome.map(|connection| (connection, dialect)),
            }
        }
    }

    /// Keeps a child that survived the last attempt, and launches another if it did not.
    async fn attempt(&mut self, dialect: &Dialect) -> Result<Connection, Error> {
        loop {
            let kept = self
                .link
                .take()
                .filter(|(link, sse)| link.inbox.is_usable() && *sse == dialect.legacy_sse);
            let (link, is_kept) = match kept {
                Some((link, _)) => (link, true),
                None => (Link::open(self.context, dialect.legacy_sse).await?, false),
            };
            self.link = Some((link.clone(), dialect.legacy_sse));
            match Connection::start(&link, &dialect.version).await {
                // It died of the earlier attempt, after answering it or ignoring it.
                Err(_) if is_kept && link.ended().is_cancelled() => {}
                outcome => return outcome,
            }
        }
    }
}

/// Whether another revision or transport would fail in the same way.
fn is_final(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Unreachable | Untrusted | Forbidden | Unauthorized | TooLarge | Closed)
        || error.stage() == Stage::Token
        || error.status() == Some(429)
        || error.pause().is_some()
}
