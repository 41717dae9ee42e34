//! An authorization's life: consent, the code, each refresh, and its end.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_core::{Secret, registry::Door};
use oauth2::{PkceCodeChallenge, PkceCodeVerifier};
use serde_json::json;

use super::{
    Authorizations, Client, OAuthError, RedirectUri, new_secret, proof,
    tokens::{REFRESH_PREFIX, Tokens, family_of},
};
use crate::{
    Error,
    identity::Principal,
    public_url::PublicUrl,
    store::{Actor, Change, Event, StoredAuthorization, Target, is_id, new_id, now},
};

const CODE_PREFIX: &str = "mcpac_";
const CODE_LIFETIME_MS: i64 = 5 * 60_000;

/// What a client asks a person to allow.
pub(crate) struct Consent {
    pub client: Client,
    pub redirect_uri: RedirectUri,
    pub issuer: PublicUrl,
    /// `None` for the whole gateway.
    pub server: Option<String>,
    pub code_challenge: CodeChallenge,
}

/// The hash of the verifier that a client must show with its code.
pub(crate) struct CodeChallenge(String);

impl CodeChallenge {
    /// The only flow is the authorization code, with PKCE and `S256`.
    pub fn of_request<'a>(
        parameter: impl Fn(&str) -> Result<&'a str, OAuthError>,
    ) -> Result<Self, OAuthError> {
        if parameter("response_type")? != "code" {
            return Err(OAuthError::new(
                "unsupported_response_type",
                "`response_type` must be `code`",
            ));
        }
        let challenge = parameter("code_challenge")?;
        let is_hash = BASE64_URL_SAFE_NO_PAD.decode(challenge).is_ok_and(|hash| hash.len() == 32);
        if !is_hash || parameter("code_challenge_method").ok() != Some("S256") {
            return Err(OAuthError::new("invalid_request", "the client must use PKCE with `S256`"));
        }
        Ok(Self(challenge.into()))
    }
}

pub(crate) struct TokenRequest<'a> {
    pub client_id: &'a str,
    pub resource: Option<&'a str>,
    pub redemption: Redemption<'a>,
}

/// What a client hands in for tokens.
pub(crate) enum Redemption<'a> {
    Code { code: &'a str, verifier: &'a str, redirect_uri: Option<&'a str> },
    RefreshToken(&'a str),
}

impl Authorizations {
    /// Records a person's consent. The result is the code for the client.
    pub async fn allow(&self, who: &Principal, consent: &Consent) -> Result<Secret, Error> {
        self.identity.admit_sign_in(who.id())?;
        let (code, now) = (new_secret(CODE_PREFIX, who.id()), now());
        let authorization = StoredAuthorization {
            id: new_id(),
            subject_id: who.id(),
            project_id: who.project_id().into(),
            client_id: consent.client.id.clone(),
            client_name: consent.client.name.clone(),
            redirect_uri: consent.redirect_uri.as_str().into(),
            issuer: consent.issuer.to_string(),
            server: consent.server.clone(),
            code_challenge: consent.code_challenge.0.clone(),
            refresh_proof: None,
            generation: 0,
            created_at: now,
            renewed_at: now,
            expires_at: now + CODE_LIFETIME_MS,
        };
        let mut write = self.store.begin().await?;
        let code_proof = proof(&code, who.subject.credential);
        let ids = write.insert_authorization(&authorization, &code_proof).await?;
        let details =
            json!({"returnsTo": consent.redirect_uri.destination(), "server": consent.server});
        let event =
            who.event("client.connect", Target::new(&authorization.id, &consent.client.name));
        write.commit(Change::Disconnected { ids }, event.changes(&(), &details)).await?;
        Ok(code.into())
    }

    /// Issues tokens. A code that comes a second time ends the whole authorization, since one of the
    /// two who sent it must have stolen it. So does a refresh token, once its grace period is over.
    pub async fn redeem(&self, request: TokenRequest<'_>) -> Result<Tokens, OAuthError> {
        let found = match request.redemption {
            Redemption::Code { code, .. } => self.find(code, CODE_PREFIX).await?,
            Redemption::RefreshToken(token) => self.find(family_of(token), REFRESH_PREFIX).await?,
        };
        let (stored, credential) =
            found.ok_or_else(|| invalid("it is not known, has expired or was revoked"))?;
        if stored.client_id != request.client_id {
            return Err(invalid("it was issued to another client"));
        }
        if let Redemption::Code { verifier, redirect_uri, .. } = request.redemption {
            if redirect_uri.is_some_and(|uri| uri != stored.redirect_uri) {
                return Err(invalid("it was issued for another redirect URI"));
            }
            if !matches_challenge(verifier, &stored.code_challenge) {
                return Err(invalid("the code verifier does not match the challenge"));
            }
        }
        check_resource(&stored, request.resource)?;
        self.check_subject(&stored, credential).await?;
        let tokens = match request.redemption {
            Redemption::Code { .. } => self.issue_first(&stored, credential).await?,
            Redemption::RefreshToken(token) => self.refresh(&stored, credential, token).await?,
        };
        if tokens.is_none() {
            self.end_for_client(&stored, "client.token_reuse").await?;
        }
        tokens.ok_or_else(|| invalid("it was used before, so this client has been disconnected"))
    }

    async fn check_subject(
        &self,
        stored: &StoredAuthorization,
        credential: [u8; 32],
    ) -> Result<(), OAuthError> {
        match self.identity.authenticate_hash(credential, Some(&stored.project_id)).await {
            Ok(_) => Ok(()),
            // Clients throw their tokens away at `invalid_grant`, and these may work again.
            Err(Error::Unauthorized(_))
                if self.identity.awaits_provider(stored.subject_id).await? =>
            {
                let problem = "the identity provider has not confirmed this person's access yet";
                Err(OAuthError::new("temporarily_unavailable", problem))
            }
            Err(Error::Unauthorized(why)) => Err(invalid(why)),
            Err(error) => Err(error.into()),
        }
    }

    /// Ends the authorization that an access or refresh token belongs to. An unknown one is no error.
    pub async fn revoke(&self, token: &str) -> Result<(), Error> {
        let stored = match self.find(family_of(token), REFRESH_PREFIX).await? {
            Some((stored, _)) => Some(stored),
            None => self.find_by_access_token(token).await?.map(|(found, _)| found.authorization),
        };
        if let Some(stored) = stored {
            self.end_for_client(&stored, "client.revoke").await?;
        }
        Ok(())
    }

    /// The clients that act for this subject.
    pub async fn list(&self, who: &Principal) -> Result<Vec<StoredAuthorization>, Error> {
        self.store.authorizations(who.id()).await
    }

    /// Ends the tokens and the running calls of one of the subject's own clients.
    pub async fn disconnect(&self, who: &Principal, id: &str) -> Result<(), Error> {
        let event = |target| who.event("client.disconnect", target);
        let has_ended = is_id(id) && self.end(who.id(), id, event).await?;
        if has_ended { Ok(()) } else { Err(Error::NotFound("client")) }
    }

    /// For an end that a request to the token or revocation endpoint causes.
    async fn end_for_client(
        &self,
        stored: &StoredAuthorization,
        action: &'static str,
    ) -> Result<bool, Error> {
        let actor = Actor {
            id: Some(stored.subject_id),
            name: stored.client_name.as_str().into(),
            door: Door::Oauth,
        };
        let event = |target| Event::new(&stored.project_id, actor, action, target);
        self.end(stored.subject_id, &stored.id, event).await
    }

    async fn end(
        &self,
        subject_id: i64,
        id: &str,
        event: impl FnOnce(Target) -> Event,
    ) -> Result<bool, Error> {
        let mut write = self.store.begin().await?;
        let Some(name) = write.delete_authorization(subject_id, id).await? else {
            return Ok(false);
        };
        write
            .commit(Change::Disconnected { ids: vec![id.into()] }, event(Target::new(id, name)))
            .await?;
        Ok(true)
    }

    /// The authorization that a code or a family of refresh tokens belongs to, and its subject's
    /// credential. The prefix keeps one kind from passing for the other.
    async fn find(
        &self,
        secret: &str,
        prefix: &str,
    ) -> Result<Option<(StoredAuthorization, [u8; 32])>, Error> {
        let Some(credential) = self.credential_in(secret, prefix).await? else { return Ok(None) };
        let stored = self.store.authorization(&proof(secret, credential)).await?;
        Ok(stored.zip(Some(credential)))
    }
}

fn invalid(problem: &str) -> OAuthError {
    OAuthError::new("invalid_grant", problem)
}

fn matches_challenge(verifier: &str, challenge: &str) -> bool {
    // The library panics on any other length.
    (43..=128).contains(&verifier.len())
        && PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier.into()))
            .as_str()
            == challenge
}

fn check_resource(stored: &StoredAuthorization, resource: Option<&str>) -> Result<(), OAuthError> {
    let Some(resource) = resource else { return Ok(()) };
    let server = stored.issuer.parse::<PublicUrl>().ok().and_then(|it| it.server_in(resource));
    if server.as_ref() == Some(&stored.server) {
        return Ok(());
    }
    Err(OAuthError::new("invalid_target", "the person allowed another `resource`"))
}
