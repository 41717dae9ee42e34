//! The registry as an OAuth authorization server for its own gateway.
//!
//! A subject consents to one of the `clients`, which makes an authorization. `grants` turns that into
//! `tokens`, and `access_tokens` turns a token back into the subject, with a caller's role.

mod access_tokens;
mod clients;
mod grants;
mod redirect_uri;
mod tokens;

use std::{sync::Arc, time::Duration};

use mcp_core::connect::Connector;

pub(super) use self::access_tokens::ConnectedClient;
use self::access_tokens::KnownTokens;
pub(crate) use self::{
    access_tokens::is_access_token,
    clients::{Client, ClientMetadata},
    grants::{CodeChallenge, Consent, Redemption, TokenRequest},
    redirect_uri::RedirectUri,
    tokens::Tokens,
};
use super::{Identity, sign_ins::proof};
use crate::{
    Config, Error,
    background::Background,
    quota::Quota,
    store::{Store, random_text},
};

const MAX_DOCUMENT_FETCHES: usize = 32;

pub(crate) struct Authorizations {
    store: Arc<Store>,
    identity: Arc<Identity>,
    connector: Connector,
    document_fetches: Arc<Quota>,
    access_token_lifetime: Duration,
    refresh_token_grace: Duration,
    known: KnownTokens,
}

impl Authorizations {
    pub fn start(
        identity: &Arc<Identity>,
        connector: Connector,
        config: &Config,
        background: &Background,
    ) -> Arc<Self> {
        let store = &identity.store;
        let authorizations = Arc::new(Self {
            store: store.clone(),
            identity: identity.clone(),
            connector,
            document_fetches: Quota::new(MAX_DOCUMENT_FETCHES),
            access_token_lifetime: config.sign_in.access_token_lifetime,
            refresh_token_grace: config.sign_in.refresh_token_grace,
            known: KnownTokens::new(),
        });
        store.keep_current(&authorizations);
        background
            .spawn_until_halted(authorizations.clone().disconnect_ended_clients(store.changes()));
        authorizations
    }

    /// The credential of the subject that a secret from [`new_secret`] names, if there is one.
    async fn credential_in(&self, secret: &str, prefix: &str) -> Result<Option<[u8; 32]>, Error> {
        let Some(ticket) = secret.strip_prefix(prefix) else { return Ok(None) };
        match self.identity.credential_of(ticket).await {
            Err(Error::Unauthorized(_)) => Ok(None),
            found => found.map(Some),
        }
    }
}

/// The prefix tells the kinds apart, also for secret scanners.
fn new_secret(prefix: &str, subject_id: i64) -> String {
    format!("{prefix}{subject_id}.{}", random_text())
}

/// Why an OAuth request is refused.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OAuthError {
    /// One of OAuth's error codes, and a sentence for the client's developer or user.
    #[error("{1}")]
    Refused(&'static str, String),
    #[error(transparent)]
    Registry(#[from] Error),
}

impl OAuthError {
    pub fn new(code: &'static str, description: impl Into<String>) -> Self {
        Self::Refused(code, description.into())
    }
}
