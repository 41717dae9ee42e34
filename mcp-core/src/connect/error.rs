use std::{fmt, time::Duration};

use crate::{Scrubber, protocol::RpcError, text::printable_line};

/// A server's own words are cut here, so that an error stays a line.
const MAX_SHOWN_CHARS: usize = 4_000;

/// Why a server could not be reached, or a request got no result.
///
/// It prints on one line that names the server, the stage and the cause, with no secret in it.
/// A tool that ran and failed is not an `Error`: see [`ToolResult`](crate::ToolResult).
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    stage: Option<Stage>,
    server: Option<String>,
    reason: String,
    status: Option<u16>,
    rpc: Option<RpcError>,
    issuer: Option<String>,
    retry_after: Option<Duration>,
    /// The request went out, and no answer says what became of it.
    was_sent: bool,
    /// The server had taken the call on before this failure. Nothing clears it.
    was_accepted: bool,
    needs_input: bool,
    needs_sign_in: bool,
    session_refused: bool,
}

/// What went wrong, in the terms that a caller acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The command did not start, or the host could not be found or reached.
    Unreachable,
    /// The target is a command or a private address, and no operator has trusted it.
    Untrusted,
    /// The address or redirect is refused whatever the trust.
    Forbidden,
    /// The server refused the credentials, or no token could be had.
    Unauthorized,
    /// A deadline passed.
    Timeout,
    /// The server went away before it answered.
    ConnectionLost,
    /// A message or a listing is beyond the [`Limits`](crate::Limits).
    TooLarge,
    /// The server's answer is not MCP, or asks for something that we cannot give.
    Protocol,
    /// The server answered with a JSON-RPC error: see [`Error::rpc`].
    Rpc,
    /// The session was closed.
    Closed,
}

/// The step that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Starting the command.
    Launch,
    /// Looking up the host.
    NameLookup,
    /// Opening the socket.
    Connection,
    /// Securing it.
    Tls,
    /// Getting a token.
    Token,
    /// Agreeing on a protocol revision.
    Handshake,
    /// Listing tools, resources or prompts.
    Listing,
    /// Any other request.
    Call,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Launch => "launch",
            Self::NameLookup => "name lookup",
            Self::Connection => "connection",
            Self::Tls => "TLS",
            Self::Token => "token",
            Self::Handshake => "handshake",
            Self::Listing => "listing",
            Self::Call => "call",
        })
    }
}

impl Error {
    /// For a [`TokenSource`](super::TokenSource) that has no token to give.
    pub fn token(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unauthorized, reason).at(Stage::Token)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The step that failed.
    pub fn stage(&self) -> Stage {
        self.0.stage.unwrap_or(Stage::Call)
    }

    /// The cause alone, without the server's name and the stage.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// Whether a call was sent and its outcome is unknown. Such a call must not be repeated blindly.
    pub fn may_have_run(&self) -> bool {
        self.0.was_accepted || self.0.was_sent && self.stage() == Stage::Call
    }

    /// Whether the server asked a [`Question`](super::Question) that got no answer.
    pub fn needs_input(&self) -> bool {
        self.0.needs_input
    }

    /// Whether a person must sign in, under a sign-in that does not wait for one.
    pub fn needs_sign_in(&self) -> bool {
        self.0.needs_sign_in
    }

    /// The HTTP status of a refusal.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The server's own error, if it sent one.
    pub fn rpc(&self) -> Option<&RpcError> {
        self.0.rpc.as_ref()
    }

    /// The issuer that the client secret went to before this failure, as
    /// [`Session::issuer`](super::Session::issuer) would have told.
    pub fn issuer(&self) -> Option<&str> {
        self.0.issuer.as_deref()
    }

    pub(super) fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            stage: None,
            server: None,
            reason: reason.into(),
            status: None,
            rpc: None,
            issuer: None,
            retry_after: None,
            was_sent: false,
            was_accepted: false,
            needs_input: false,
            needs_sign_in: false,
            session_refused: false,
        }))
    }

    pub(super) fn protocol(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::Protocol, reason)
    }

    pub(super) fn unanswered(why: &str) -> Self {
        let mut error = Self::protocol(format!("the server needs input, but {why}"));
        error.0.needs_input = true;
        error
    }

    #[cfg(feature = "sign-in")]
    pub(super) fn sign_in_needed() -> Self {
        let mut error = Self::token("the server needs a sign-in");
        error.0.needs_sign_in = true;
        error
    }

    pub(super) fn lost(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::ConnectionLost, reason).sent(true)
    }

    pub(super) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the session is closed")
    }

    pub(super) fn timeout(limit: Duration) -> Self {
        Self::new(ErrorKind::Timeout, format!("timed out after {limit:?}")).sent(true)
    }

    pub(super) fn too_large(limit: usize) -> Self {
        let reason = format!("a message is larger than the size limit of {limit} bytes");
        Self::new(ErrorKind::TooLarge, reason).sent(true)
    }

    /// Sets the stage, unless a step nearer to the cause has.
    pub(super) fn at(mut self, stage: Stage) -> Self {
        self.0.stage.get_or_insert(stage);
        self
    }

    /// Says whether the request went out with no word of its fate.
    pub(super) fn sent(mut self, was_sent: bool) -> Self {
        self.0.was_sent = was_sent;
        self
    }

    /// Marks a failure in a later step of a call that the server has accepted.
    pub(super) fn after_acceptance(mut self) -> Self {
        self.0.was_accepted = true;
        self
    }

    pub(super) fn with_status(mut self, status: http::StatusCode) -> Self {
        self.0.status = Some(status.as_u16());
        self
    }

    pub(super) fn with_issuer(mut self, issuer: Option<&str>) -> Self {
        self.0.issuer = issuer.map(str::to_owned);
        self
    }

    /// Puts a failure to reach `endpoint` at the token stage, and keeps its own stage as a word.
    pub(super) fn while_getting_token(mut self, endpoint: &str) -> Self {
        let step = self.0.stage.replace(Stage::Token).filter(|&stage| stage != Stage::Token);
        let step = step.map(|step| format!("{step} failed: ")).unwrap_or_default();
        self.0.reason = format!("{endpoint}: {step}{}", self.0.reason);
        self.sent(false)
    }

    pub(super) fn with_note(mut self, note: Option<String>) -> Self {
        self.0.reason.extend(note.iter().flat_map(|note| ["; ", note]));
        self
    }

    /// Records how long the server asked us to wait.
    pub(super) fn with_retry_after(mut self, pause: Option<Duration>) -> Self {
        self.0.retry_after = pause;
        self.with_note(pause.map(|pause| format!("it asks us to wait {pause:?}")))
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Marks a request that the server turned away unread because it has forgotten our session, or
    /// no longer speaks its revision.
    pub(super) fn refusing_session(mut self) -> Self {
        self.0.session_refused = true;
        self.sent(false)
    }

    pub(super) fn is_method_not_found(&self) -> bool {
        self.rpc().is_some_and(|rpc| rpc.code == RpcError::METHOD_NOT_FOUND)
    }

    pub(super) fn is_session_refusal(&self) -> bool {
        self.0.session_refused
    }

    /// Makes it fit to leave this module: named, scrubbed and on one line.
    pub(super) fn finish(mut self, server: &str, scrubber: &Scrubber) -> Self {
        let details = &mut *self.0;
        if details.server.is_none() {
            details.server = Some(printable_line(server).into_owned());
            let reason: String =
                scrubber.scrub(&details.reason).chars().take(MAX_SHOWN_CHARS).collect();
            details.reason = printable_line(&reason).into_owned();
            if let Some(rpc) = &mut details.rpc {
                rpc.message = scrubber.scrub(&rpc.message);
                rpc.data = rpc.data.take().map(|data| scrubber.scrub_json(data));
            }
        }
        self
    }
}

impl From<RpcError> for Error {
    fn from(rpc: RpcError) -> Self {
        let mut error = Self::new(ErrorKind::Rpc, format!("{} (error {})", rpc.message, rpc.code));
        error.0.rpc = Some(rpc);
        error
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(server) = &self.0.server {
            write!(f, "MCP server `{server}`: ")?;
        }
        write!(f, "{} failed: {}", self.stage(), self.reason())?;
        if self.may_have_run() {
            f.write_str("; the call may have run, and its outcome is unknown")?;
        }
        Ok(())
    }
}
