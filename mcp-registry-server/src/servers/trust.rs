//! Who vouched for a server's target, and where its write-only secret may go.

use mcp_core::{
    HttpUrl, Secret, StdioTransport, TokenEndpoint, Transport,
    connect::Trust,
    registry::{ConnectStage, InputLimits, InvalidInput, McpServerUpdate, Role, ServerSettings},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Server;
use crate::Error;

/// Why a registered server was not reached. The message holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ConnectFailure {
    pub stage: ConnectStage,
    /// The cause, and the fix if there is one.
    pub message: String,
    /// Whether the server refused the credentials.
    pub is_unauthorized: bool,
    pub needs_sign_in: bool,
}

impl ConnectFailure {
    pub fn new(stage: ConnectStage, message: impl Into<String>) -> Self {
        Self { stage, message: message.into(), is_unauthorized: false, needs_sign_in: false }
    }

    /// Ids are safe to paste into a shell, which names are not.
    pub fn needs_trust(server: &Server, reason: &str) -> Self {
        let Server { id, project_id, .. } = server;
        let message = format!(
            "{reason}; an operator must run `mcp-registry trust {id} --project {project_id}`"
        );
        Self::new(ConnectStage::Trust, message)
    }
}

/// What the history of a record, as opposed to its present settings, allows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrustState {
    /// Every part of the target was written or trusted by an operator.
    trusted: bool,
    /// The revision that an operator trusted, until the next change. Trusting it again is no conflict.
    trusted_revision: Option<u64>,
    /// The origin was once reached at a public address, so it must not lead to a private one.
    reached_public: bool,
    /// The origin to which callers' own headers may go. It outlives `userHeaders`, or else removing
    /// them for the move would be a way round.
    user_headers_origin: Option<String>,
    /// A hash of the destination that the client secret or `env` was entered for.
    secret_destination: Option<[u8; 32]>,
    /// The authorization server that first received the client secret.
    issuer: Option<String>,
}

impl TrustState {
    /// The state after a request has turned the settings `old`, if there were any, into `new`.
    pub(super) fn after(
        &self,
        old: Option<&ServerSettings>,
        new: &ServerSettings,
        sender: Role,
        sent: &McpServerUpdate,
    ) -> Self {
        let (mut next, by_operator) = (self.clone(), sender == Role::Operator);
        let target_changed =
            old.is_none_or(|old| !is_within_target(&old.transport, &new.transport));
        if by_operator && covers_target(sent, &new.transport) {
            next.trusted = true;
        } else if target_changed && !by_operator {
            next.trusted = false;
        }
        if old.and_then(origin) != origin(new) {
            next.reached_public = false;
        }
        let follows_target = next.trusted && next.user_headers_origin.is_some();
        let first_user_headers = next.user_headers_origin.is_none() && !new.user_headers.is_empty();
        if follows_target || first_user_headers {
            next.user_headers_origin = origin(new).or(next.user_headers_origin);
        }
        let destination = secret_destination(&new.transport);
        if destination.is_none() || renews_secret(sent, &new.transport) {
            (next.secret_destination, next.issuer) = (destination, None);
        }
        if old != Some(new) || next != *self {
            next.trusted_revision = None;
        }
        next
    }

    /// The state after an operator has looked at `revision` and trusted it.
    pub(super) fn trusting(&self, settings: &ServerSettings, revision: u64) -> Self {
        if self.is_trusted() && !self.reached_public {
            return self.clone();
        }
        let moved_to = self.user_headers_origin.as_ref().and_then(|_| origin(settings));
        Self {
            trusted: true,
            trusted_revision: Some(revision),
            reached_public: false,
            user_headers_origin: moved_to.or_else(|| self.user_headers_origin.clone()),
            ..self.clone()
        }
    }

    /// The state after a session has shown where the target leads.
    pub(super) fn having_reached(&self, public: bool, issuer: Option<&str>) -> Self {
        Self {
            reached_public: self.reached_public || public,
            issuer: self.issuer.clone().or_else(|| issuer.map(str::to_owned)),
            ..self.clone()
        }
    }

    /// The state under a name at which callers knew another server.
    pub(super) fn under_reused_name(&self) -> Self {
        // The empty origin is no server's, so nothing is released until an operator trusts it.
        let user_headers_origin = Some(String::new());
        Self { trusted: false, trusted_revision: None, user_headers_origin, ..self.clone() }
    }

    pub(super) fn has_taken_user_headers(&self) -> bool {
        self.user_headers_origin.is_some()
    }

    pub(crate) fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// How far the target may use the registry's own host and private network.
    pub(crate) fn level(&self) -> Trust {
        match (self.trusted, self.reached_public) {
            (false, _) => Trust::Untrusted,
            (true, false) => Trust::Trusted,
            (true, true) => Trust::TrustedIfOpen,
        }
    }

    /// The transport to connect with, unless someone's credentials would reach a new destination.
    pub(crate) fn release(&self, server: &Server) -> Result<Transport, ConnectFailure> {
        let settings = &server.settings;
        if !settings.user_headers.is_empty() && self.user_headers_origin != origin(settings) {
            let reason = "it has moved to another origin or taken another server's name, and callers' own headers would follow";
            return Err(ConnectFailure::needs_trust(server, reason));
        }
        let mut transport = settings.transport.clone();
        if secret_destination(&transport) != self.secret_destination {
            let message = match transport {
                Transport::Http(_) => {
                    "the client secret was entered for another origin, tenant or token URL; \
                     send `authConfig.clientSecret` again"
                }
                Transport::Stdio(_) => {
                    "the `env` values were entered for another command, arguments or directory; \
                     send `env` again"
                }
            };
            return Err(ConnectFailure::new(ConnectStage::Credentials, message));
        }
        if let Transport::Http(http) = &mut transport
            && let Some(credentials) = &mut http.client_credentials
            && let TokenEndpoint::Discover { issuer } = &mut credentials.endpoint
        {
            issuer.clone_from(&self.issuer);
        }
        if let Transport::Stdio(stdio) = &mut transport {
            stdio.home_name = Some(server.id.clone());
        }
        Ok(transport)
    }
}

impl Server {
    /// Whether `update` leads a stored `env` or client secret elsewhere without sending it again.
    /// The server could then not connect until it is sent.
    pub(crate) fn would_strand_secret(&self, update: &McpServerUpdate) -> bool {
        let Ok(new) = self.settings.merge(update.clone(), &InputLimits::NONE) else { return false };
        let destination = secret_destination(&new.transport);
        let known =
            [None, self.trust.secret_destination, secret_destination(&self.settings.transport)];
        !known.contains(&destination) && !renews_secret(update, &new.transport)
    }

    /// Fails unless the operator who names `revision` has been shown what trusting would approve.
    pub(super) fn check_reviewed(&self, revision: Option<u64>) -> Result<(), Error> {
        match revision {
            Some(shown) if shown == self.revision || self.trust.trusted_revision == revision => {
                Ok(())
            }
            Some(_) => Err(Error::StaleRevision),
            None if self.trust.is_trusted() || self.settings.env_to_review().is_empty() => Ok(()),
            None => {
                let problem = "is required, because this command's variables can choose what runs; \
                    read `envToReview` in its record, then send that record's revision";
                Err(InvalidInput::new("revision", problem).into())
            }
        }
    }
}

/// Whether no part of the target is left over from an earlier request.
fn covers_target(sent: &McpServerUpdate, transport: &Transport) -> bool {
    match transport {
        Transport::Http(_) => {
            let sent_token_url = sent.auth_config.value().and_then(|it| it.token_url.value());
            sent.url.value().is_some()
                && (sent_token_url.is_some() || token_url(transport).is_none())
        }
        Transport::Stdio(stdio) => {
            sent.command.value().is_some()
                && (sent.args.value().is_some() || stdio.args.is_empty())
                && (sent.env.value().is_some() || stdio.env.is_empty())
                && (sent.cwd.value().is_some() || stdio.cwd.is_none())
                && (sent.sandbox.value().is_some() || stdio.sandbox.is_none())
        }
    }
}

pub(super) fn has_client_secret(sent: &McpServerUpdate) -> bool {
    sent.auth_config.value().is_some_and(|config| config.new_secret().is_some())
}

fn renews_secret(sent: &McpServerUpdate, transport: &Transport) -> bool {
    match transport {
        Transport::Http(_) => has_client_secret(sent),
        Transport::Stdio(_) => sent.env.value().is_some(),
    }
}

fn origin(settings: &ServerSettings) -> Option<String> {
    settings.http().map(|http| http.url.origin())
}

fn token_url(transport: &Transport) -> Option<&HttpUrl> {
    let Transport::Http(http) = transport else { return None };
    match &http.client_credentials.as_ref()?.endpoint {
        TokenEndpoint::Url(url) => Some(url),
        TokenEndpoint::Discover { .. } | TokenEndpoint::AzureAd(_) => None,
    }
}

/// Whether trust in `old` covers `new`.
pub(super) fn is_within_target(old: &Transport, new: &Transport) -> bool {
    match (old, new) {
        (Transport::Http(a), Transport::Http(b)) => {
            a.url == b.url && token_url(old) == token_url(new)
        }
        (Transport::Stdio(a), Transport::Stdio(b)) => {
            let sandbox = |it: &StdioTransport| it.sandbox.clone().unwrap_or_default();
            (&a.command, &a.args, &a.env, &a.cwd) == (&b.command, &b.args, &b.env, &b.cwd)
                && sandbox(b).is_within(&sandbox(a))
        }
        _ => false,
    }
}

/// Identifies all who would receive the write-only secret, if there is one.
fn secret_destination(transport: &Transport) -> Option<[u8; 32]> {
    let parts = match transport {
        Transport::Stdio(stdio) if stdio.env.is_empty() => return None,
        // With `npx` or `python`, it is the arguments and the directory that pick the program.
        Transport::Stdio(stdio) => {
            let args: Vec<_> = stdio.args.iter().map(Secret::expose).collect();
            serde_json::json!([
                stdio.command,
                args,
                stdio.cwd.as_ref().map(|d| d.to_string_lossy())
            ])
        }
        Transport::Http(http) => {
            let endpoint = match &http.client_credentials.as_ref()?.endpoint {
                TokenEndpoint::Discover { .. } => "",
                TokenEndpoint::Url(url) => url.expose(),
                TokenEndpoint::AzureAd(tenant) => tenant.as_str(),
            };
            serde_json::json!([http.url.origin(), endpoint])
        }
    };
    Some(Sha256::digest(parts.to_string()).into())
}
