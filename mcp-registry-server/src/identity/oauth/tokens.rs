//! Issues tokens, and rotates them.
//!
//! A client's windows and parallel requests often send the same refresh token at once. Each pair of
//! tokens is therefore derived from the refresh token before it. Any replica can then give a latecomer
//! the pair that the first sender got, although only hashes are stored. The chain never forks, so a
//! thief and the client still collide at a later refresh.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use mcp_core::Secret;
use sha2::Sha256;

use super::{Authorizations, access_tokens::ACCESS_PREFIX, new_secret, proof};
use crate::{
    Error,
    store::{Renewal, StoredAccessToken, StoredAuthorization, now, random_text},
};

pub(super) const REFRESH_PREFIX: &str = "mcprt_";
/// Each refresh starts it anew.
const REFRESH_LIFETIME_MS: i64 = 30 * 86_400_000;

pub(crate) struct Tokens {
    pub access: Secret,
    pub refresh: Secret,
    pub lifetime: Duration,
}

/// The part that all refresh tokens of one authorization share. It lets a used token be recognised
/// without a row for each.
pub(super) fn family_of(refresh_token: &str) -> &str {
    refresh_token.rsplit_once('.').map_or("", |(family, _)| family)
}

impl Authorizations {
    /// The tokens for a code. `None` if it was redeemed before.
    pub(super) async fn issue_first(
        &self,
        stored: &StoredAuthorization,
        credential: [u8; 32],
    ) -> Result<Option<Tokens>, Error> {
        let seed = format!("{}.{}", new_secret(REFRESH_PREFIX, stored.subject_id), random_text());
        let tokens = self.tokens_after(&seed, stored.subject_id, credential);
        let is_issued = stored.generation == 0 && self.save(stored, credential, &tokens).await?;
        Ok(is_issued.then_some(tokens))
    }

    /// The tokens for a refresh token. `None` if it was used before, and its grace period is over.
    pub(super) async fn refresh(
        &self,
        stored: &StoredAuthorization,
        credential: [u8; 32],
        token: &str,
    ) -> Result<Option<Tokens>, Error> {
        let mut tokens = self.tokens_after(token, stored.subject_id, credential);
        if stored.is_latest(token, credential) && self.save(stored, credential, &tokens).await? {
            return Ok(Some(tokens));
        }
        // The access token that its first use brought tells when that was.
        let first = self.store.access_token(&proof(tokens.access.expose(), credential)).await?;
        let age = |it: &StoredAccessToken| time_between(it.created_at, now());
        let Some(first) = first.filter(|it| age(it) < self.refresh_token_grace) else {
            return Ok(None);
        };
        // The client may have gone on since, and would save an older pair over its newest.
        for _ in first.generation..first.authorization.generation {
            tokens = self.tokens_after(tokens.refresh.expose(), stored.subject_id, credential);
        }
        tokens.lifetime = time_between(now(), first.expires_at);
        Ok(first.authorization.is_latest(tokens.refresh.expose(), credential).then_some(tokens))
    }

    fn tokens_after(&self, refresh_token: &str, subject_id: i64, credential: [u8; 32]) -> Tokens {
        let derive = |purpose| {
            let mac = Hmac::<Sha256>::new_from_slice(&self.store.signing_key(purpose));
            let mac = mac.expect("HMAC takes a key of any length");
            let mac = mac.chain_update(credential).chain_update(refresh_token);
            BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())
        };
        Tokens {
            access: format!("{ACCESS_PREFIX}{subject_id}.{}", derive("access token")).into(),
            refresh: format!("{}.{}", family_of(refresh_token), derive("refresh token")).into(),
            lifetime: self.access_token_lifetime,
        }
    }

    /// `false` if someone else was quicker with the same code or refresh token.
    async fn save(
        &self,
        stored: &StoredAuthorization,
        credential: [u8; 32],
        tokens: &Tokens,
    ) -> Result<bool, Error> {
        let refresh = tokens.refresh.expose();
        let renewal = Renewal {
            family_proof: proof(family_of(refresh), credential),
            refresh_proof: proof(refresh, credential),
            refresh_expires_at: now() + REFRESH_LIFETIME_MS,
            access_proof: proof(tokens.access.expose(), credential),
            access_expires_at: now() + tokens.lifetime.as_millis() as i64,
        };
        self.store.renew_authorization(stored, &renewal).await
    }
}

impl StoredAuthorization {
    fn is_latest(&self, refresh_token: &str, credential: [u8; 32]) -> bool {
        self.refresh_proof.as_deref() == Some(&proof(refresh_token, credential))
    }
}

fn time_between(earlier: i64, later: i64) -> Duration {
    Duration::from_millis((later - earlier).try_into().unwrap_or(0))
}
