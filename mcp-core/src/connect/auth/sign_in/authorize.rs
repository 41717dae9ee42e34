//! One visit to an authorization server. rmcp chooses or registers the client, and makes the
//! request with its PKCE challenge and state. The code is redeemed by `exchange`, like every other
//! grant: rmcp's own exchange would log it.

use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    InMemoryStateStore, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest, StateStore,
    StoredAuthorizationState,
};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Grant, SignIn, SignInPrompt, Way, loopback};
use crate::{
    HttpUrl, Secret,
    connect::{
        Error,
        auth::{
            discovery::Provider,
            exchange::{Client, denial, is_error_code},
            fetch::{Fetcher, forbidden},
        },
    },
    http_url::is_loopback,
};

pub struct Visit<'a> {
    pub settings: &'a SignIn,
    pub server_name: &'a str,
    pub fetcher: &'a Fetcher,
    pub provider: &'a Provider,
    pub scope: String,
}

/// A request that is ready for the browser.
struct Prepared {
    client: Client,
    url: Url,
    state: StoredAuthorizationState,
}

impl Visit<'_> {
    /// `None` if the provider was only a guess, and is not there.
    pub async fn run(self) -> Result<Option<Grant>, Error> {
        let fixed = self.settings.redirect_uri.clone();
        let (redirect_uri, visit) = match self.settings.way.clone() {
            Way::Hosted(uri, visit) => (fixed.unwrap_or(uri), visit),
            Way::Loopback(show) => loopback::listen(fixed, show).await?,
        };
        let Some(Prepared { mut client, url, state }) = self.prepare(&redirect_uri).await? else {
            return Ok(None);
        };
        let prompt = SignInPrompt {
            server: self.server_name.to_owned(),
            url: url.as_str().parse().expect("the endpoint is an HTTP URL"),
            state: state.csrf_token.clone(),
        };
        let limit = self.settings.timeout;
        let visited = tokio::time::timeout(limit, visit(prompt)).await;
        let visited = visited.unwrap_or_else(|_| Err(format!("nobody came back within {limit:?}")));
        let target = visited
            .map_err(|why| Error::token(format!("the server needs a sign-in, but {why}")))?;
        let code = read_code(redirect_uri.expose_url().join(&target).ok(), &state)?;

        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &state.pkce_verifier),
            ("redirect_uri", redirect_uri.expose()),
        ];
        let tokens = client.exchange(self.fetcher, &fields).await?;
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
        Ok(Some(grant.with_tokens(tokens)))
    }

    async fn prepare(&self, redirect_uri: &HttpUrl) -> Result<Option<Prepared>, Error> {
        let Self { settings, provider, .. } = self;
        let token_url = provider.endpoint("token_endpoint")?;
        let mut metadata = provider.metadata.clone();
        metadata.insert("issuer".into(), provider.issuer.as_str().into());
        for key in ["authorization_endpoint", "token_endpoint"] {
            metadata.insert(key.into(), provider.endpoint(key)?.as_str().into());
        }
        let metadata = serde_json::from_value(Value::Object(metadata)).map_err(|why| {
            Error::token(format!(
                "the metadata of the issuer {} is invalid: {why}",
                provider.issuer
            ))
        })?;

        let registrar = Arc::new(Registrar {
            fetcher: self.fetcher.clone(),
            url: provider.endpoint("registration_endpoint"),
            outcome: Mutex::default(),
        });
        let failed = |why: AuthError| Error::token(why.to_string());
        let manager =
            AuthorizationManager::new_with_oauth_http_client(&provider.resource, registrar.clone());
        let mut manager = manager.await.map_err(failed)?;
        let states = InMemoryStateStore::new();
        manager.set_metadata(metadata);
        manager.set_state_store(states.clone());
        // The specification wants `iss` only from an issuer that promises it.
        manager.set_allow_missing_response_issuer(true);

        let is_native = is_loopback(redirect_uri.expose_url());
        let mut request = AuthorizationRequest::new(redirect_uri.expose())
            .with_initial_scope_selection()
            .with_scopes(self.scope.split_whitespace())
            .with_client_name(&settings.client_name)
            .with_application_type(if is_native { "native" } else { "web" });
        request.client_id.clone_from(&settings.client_id);
        request.client_metadata_url =
            settings.client_metadata_url.as_ref().map(|it| it.expose().to_owned());
        let started = AuthorizationSession::new(manager, request).await;
        let registration = match registrar.outcome.lock().take() {
            Some(Err((Some(_), _))) if provider.is_guessed => return Ok(None),
            outcome => outcome.transpose().map_err(|(_, error)| error)?,
        };
        let session = started.map_err(|(_, why)| match why {
            AuthError::RegistrationFailed(_) if registrar.url.is_err() && settings.client_metadata_url.is_none() => Error::token(format!(
                "the issuer {} does not register clients on request; register one there and give its id",
                provider.issuer
            )),
            why => failed(why),
        })?;

        let mut url = Url::parse(&session.auth_url).expect("rmcp made it from a URL");
        let state = states.load(&parameter(&url, "state").unwrap_or_default()).await;
        let state = state.map_err(failed)?.expect("rmcp saves the state of each request");
        let (secret, method) = match registration {
            Some(it) => (it.client_secret, it.token_endpoint_auth_method),
            None => (settings.client_secret.clone(), None),
        };
        let client = Client {
            token_url,
            id: parameter(&url, "client_id").unwrap_or_default(),
            secret: secret.filter(|it| !it.expose().is_empty()),
            secret_in_form: match method.as_deref() {
                Some("client_secret_basic") => false,
                Some("client_secret_post") => true,
                _ => provider.wants_secret_in_form(),
            },
            resource: Some(provider.resource.clone()),
        };

        // Issuers compare a resource as text, and rmcp has put a slash after a bare origin.
        let others: Vec<_> =
            url.query_pairs().into_owned().filter(|(name, _)| name != "resource").collect();
        // OpenID Connect ignores `offline_access` unless consent is asked for. Azure AD does not,
        // and there a forced consent locks out those whom an administrator has consented for.
        let wants_consent =
            state.requested_scopes.iter().any(|it| it == "offline_access") && !client.is_azure();
        url.query_pairs_mut()
            .clear()
            .extend_pairs(others)
            .extend_pairs(client.resource_parameter().map(|it| ("resource", it)))
            .extend_pairs(wants_consent.then_some(("prompt", "consent")));
        Ok(Some(Prepared { client, url, state }))
    }
}

/// Checks that the answer is to our request and from our issuer (RFC 9207), and only then reads it.
fn read_code(url: Option<Url>, sent: &StoredAuthorizationState) -> Result<String, Error> {
    let value = |name| parameter(url.as_ref()?, name);
    if value("state").as_ref() != Some(&sent.csrf_token) {
        return Err(forbidden("the browser came back from another sign-in".into()));
    }
    let issuer = value("iss");
    if (issuer.is_some() || sent.require_issuer) && issuer != sent.expected_issuer {
        let expected = sent.expected_issuer.as_deref().unwrap_or_default();
        return Err(forbidden(format!(
            "the browser came back without proof that it was at the issuer {expected}"
        )));
    }
    value("code").ok_or_else(|| match value("error").filter(|code| is_error_code(code)) {
        Some(code) => Error::token(format!("the sign-in was refused with `{code}`")),
        None => Error::token("the browser came back without a code"),
    })
}

pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// Carries rmcp's registration request, and keeps what rmcp would drop or quote.
struct Registrar {
    fetcher: Fetcher,
    url: Result<Url, Error>,
    outcome: Mutex<Option<Result<Registration, Failure>>>,
}

/// The status, if there was an answer, and the error.
type Failure = (Option<StatusCode>, Error);

#[derive(Deserialize)]
struct Registration {
    client_id: String,
    client_secret: Option<Secret>,
    token_endpoint_auth_method: Option<String>,
}

impl Registrar {
    async fn register(&self, request: http::Request<Vec<u8>>) -> Result<Registration, Failure> {
        const WHAT: &str = "registration endpoint";
        let url = self.url.as_ref().map_err(|error| (None, error.clone()))?;
        let (parts, body) = request.into_parts();
        let reply = self.fetcher.fetch(WHAT, url, parts.headers, Some(body.into())).await;
        let reply = reply.map_err(|error| (None, error))?;
        let registration = reply.json().filter(|_| reply.status.is_success());
        registration.ok_or_else(|| (Some(reply.status), denial(WHAT, url, &reply).error))
    }
}

impl OAuthHttpClient for Registrar {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let outcome = self.register(request.request).await;
            let id = outcome.as_ref().ok().map(|it| it.client_id.clone());
            *self.outcome.lock() = Some(outcome);
            let body = json!({"client_id": id.ok_or("not registered")?, "redirect_uris": []});
            Ok(http::Response::new(body.to_string().into_bytes()))
        })
    }
}
