//! Who vouched for a server's target.

use mcp_core::{
    HttpUrl, StdioTransport, TokenEndpoint, Transport,
    connect::Trust,
    registry::{InvalidInput, McpServerUpdate, Role, ServerSettings},
};
use serde::{Deserialize, Serialize};

use super::{
    Server,
    secret_binding::{origin, renews_secret, secret_destination},
};
use crate::Error;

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
    pub(super) user_headers_origin: Option<String>,
    /// A hash of the destination that the client secret or `env` was entered for.
    pub(super) secret_destination: Option<[u8; 32]>,
    /// The authorization server that first received the client secret.
    pub(super) issuer: Option<String>,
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
        // The empty origin is no server's, so no header is sent until an operator trusts it.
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
}

impl Server {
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
