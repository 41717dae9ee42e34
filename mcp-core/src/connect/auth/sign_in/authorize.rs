//! Sends a person to an authorization server.

use oauth2::{CsrfToken, PkceCodeChallenge};

use super::{Grant, PendingSignIn, Redirect, SignIn, SignInPrompt, loopback};
use crate::{
    HttpUrl, Secret,
    connect::{
        Error,
        auth::{discovery::Provider, fetch::Fetcher, join_scopes},
    },
};

const OFFLINE_ACCESS: &str = "offline_access";

/// One authorization code grant with PKCE.
pub struct Authorization<'a> {
    pub settings: &'a SignIn,
    pub fetcher: &'a Fetcher,
    pub provider: &'a Provider,
    pub scope: String,
}

impl Authorization<'_> {
    /// Waits for the person. `None` if the provider was only a guess, and is not there.
    pub async fn run(self, server_name: &str) -> Result<Option<Grant>, Error> {
        let fixed = self.settings.redirect_uri.clone();
        let (redirect_uri, visit) = match self.settings.redirect.clone() {
            Redirect::Hosted(uri, visit) => (fixed.unwrap_or(uri), visit),
            Redirect::Loopback(show) => loopback::listen(fixed, show).await?,
            Redirect::Deferred => return Err(Error::sign_in_needed()),
        };
        let Some((url, pending)) = self.begin(&redirect_uri).await? else { return Ok(None) };
        let prompt = SignInPrompt { server: server_name.into(), url, state: pending.state.clone() };
        let limit = self.settings.timeout;
        let visited = tokio::time::timeout(limit, visit(prompt)).await;
        let visited = visited.unwrap_or_else(|_| Err(format!("nobody came back within {limit:?}")));
        let callback = visited
            .map_err(|why| Error::token(format!("the server needs a sign-in, but {why}")))?;
        pending.finish(self.settings, self.fetcher, &callback).await.map(Some)
    }

    /// The page for the person. `None` if the provider was only a guess, and is not there.
    pub async fn begin(
        &self,
        redirect_uri: &HttpUrl,
    ) -> Result<Option<(HttpUrl, PendingSignIn)>, Error> {
        let provider = self.provider;
        let mut url = provider.endpoint("authorization_endpoint")?;
        for (key, needed) in
            [("response_types_supported", "code"), ("code_challenge_methods_supported", "S256")]
        {
            // Many issuers that have both list neither.
            if provider.lists(key, needed) == Some(false) {
                let issuer = &provider.issuer;
                return Err(Error::token(format!(
                    "the issuer {issuer} does not offer sign-in with PKCE: `{key}` lacks `{needed}`"
                )));
            }
        }
        let scope = self.scope_with_offline_access();
        let Some(client) = self.client(redirect_uri, &scope).await? else { return Ok(None) };

        let state = CsrfToken::new_random().into_secret();
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        // OpenID Connect ignores `offline_access` unless consent is asked for. Azure AD does not,
        // and there a forced consent locks out those whom an administrator has consented for.
        let wants_consent = scope.split(' ').any(|it| it == OFFLINE_ACCESS) && !client.is_azure();
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.id)
            .append_pair("state", &state)
            .append_pair("code_challenge", challenge.as_str())
            .append_pair("code_challenge_method", challenge.method())
            .append_pair("redirect_uri", redirect_uri.expose())
            .extend_pairs((!scope.is_empty()).then_some(("scope", &scope)))
            .extend_pairs(client.resource_parameter().map(|it| ("resource", it)))
            .extend_pairs(wants_consent.then_some(("prompt", "consent")));
        let grant = Grant {
            issuer: self.provider.issuer.clone(),
            token_url: client.token_url.as_str().into(),
            resource: (&self.provider.resource).into(),
            client_id: client.id,
            client_secret: client.secret.filter(|_| self.settings.client_id.is_none()),
            secret_in_form: client.secret_in_form,
            scope: self.scope.clone(),
            access_token: Secret::default(),
            refresh_token: None,
            renew_at: None,
        };
        let pending = PendingSignIn {
            state,
            verifier: verifier.into_secret().into(),
            redirect_uri: redirect_uri.expose().into(),
            expects_issuer: provider.has_flag("authorization_response_iss_parameter_supported"),
            grant,
        };
        Ok(Some((url.as_str().parse().expect("the endpoint is an HTTP URL"), pending)))
    }

    /// Asks for a refresh token where the issuer offers one. An empty scope stays empty, since it
    /// stands for the issuer's default.
    fn scope_with_offline_access(&self) -> String {
        let is_offered = self.provider.lists("scopes_supported", OFFLINE_ACCESS) == Some(true);
        let extra = (is_offered && !self.scope.is_empty()).then(|| OFFLINE_ACCESS.to_owned());
        join_scopes([&self.scope].into_iter().chain(&extra))
    }
}
