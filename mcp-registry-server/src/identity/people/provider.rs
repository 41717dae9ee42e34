//! The company's identity provider, spoken to by OpenID Connect.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_core::{HttpUrl, Secret, text::error_chain};
use oauth2::{PkceCodeChallenge, PkceCodeVerifier};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::{
    OpenError,
    store::{Profile, now},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const METADATA_LIFETIME: Duration = Duration::from_secs(300);
const MAX_REPLY_BYTES: usize = 1 << 20;
const CLOCK_SKEW_SECONDS: f64 = 60.0;
const MAX_NAME_CHARS: usize = 200;
/// Port 0 stands for the URL's own.
const LOOPBACK: [SocketAddr; 2] = [
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0),
    SocketAddr::new(IpAddr::V6(Ipv6Addr::LOCALHOST), 0),
];
/// Errors that are about the person. Any other is taken for a fault of the provider or its set-up.
const REFUSALS: [&str; 5] = [
    "invalid_grant",
    "access_denied",
    "interaction_required",
    "login_required",
    "consent_required",
];

/// An OpenID Connect provider at which people sign in.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OidcConfig {
    /// The provider's issuer. It must use HTTPS, unless it is on this machine.
    pub issuer: HttpUrl,
    /// The registry's client id there.
    pub client_id: String,
    /// Its secret, unless it is a public client.
    pub client_secret: Option<Secret>,
    /// The claim whose values groups list. Default: `groups`.
    pub groups_claim: String,
    /// Scopes to ask for beside `openid`, `email`, `profile` and `offline_access`.
    pub extra_scopes: Vec<String>,
    /// How often the provider is asked whether each person still has access. Default: 15 minutes.
    pub recheck_interval: Duration,
}

impl OidcConfig {
    /// The defaults.
    pub fn new(issuer: HttpUrl, client_id: impl Into<String>) -> Self {
        Self {
            issuer,
            client_id: client_id.into(),
            client_secret: None,
            groups_claim: "groups".into(),
            extra_scopes: Vec::new(),
            recheck_interval: Duration::from_secs(900),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProviderError {
    #[error("the identity provider no longer accepts this sign-in")]
    Refused,
    /// It completes "the identity provider …".
    #[error("the identity provider {0}")]
    Failed(String),
}

fn failed(problem: impl Into<String>) -> ProviderError {
    ProviderError::Failed(problem.into())
}

#[derive(Clone, Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    userinfo_endpoint: Option<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct ProviderTokens {
    access_token: Secret,
    id_token: Option<Secret>,
    pub refresh_token: Option<Secret>,
}

type Claims = Map<String, Value>;

/// One browser's visit to the provider. All its values derive from one secret in that browser's cookie.
pub(crate) struct Attempt<'a> {
    pub secret: &'a str,
    pub redirect_uri: String,
}

impl Attempt<'_> {
    fn derive(&self, purpose: &str) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{purpose} {}", self.secret)))
    }

    pub fn state(&self) -> String {
        self.derive("state")
    }
}

pub(crate) struct Provider {
    pub(super) config: OidcConfig,
    http: reqwest::Client,
    metadata: parking_lot::Mutex<Option<(std::time::Instant, Metadata)>>,
}

impl Metadata {
    fn is_entra(&self) -> bool {
        self.token_endpoint.ends_with("/oauth2/v2.0/token")
    }

    fn offers_offline_access(&self) -> bool {
        self.scopes_supported.iter().any(|it| it == "offline_access")
    }
}

impl Provider {
    /// It reaches nothing yet, so the registry starts and serves keys while the provider is down.
    pub fn new(config: &OidcConfig, proxy_from_env: bool) -> Result<Self, OpenError> {
        let http =
            reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let http = match config.issuer.expose_url().scheme() {
            "https" if proxy_from_env => http,
            "https" => http.no_proxy(),
            // Nothing else proves who answers, so no proxy or name server may lead off this machine.
            _ if config.issuer.is_loopback() => {
                http.no_proxy().resolve_to_addrs(config.issuer.host(), &LOOPBACK)
            }
            _ => return Err(OpenError::Setting("the OIDC issuer must be an HTTPS URL")),
        };
        let http = http
            .build()
            .map_err(|_| OpenError::Setting("cannot load the system's TLS certificates"))?;
        Ok(Self { config: config.clone(), http, metadata: Default::default() })
    }

    /// Plain HTTP is for an issuer on this machine, and only at its own origin.
    fn endpoint(&self, text: &str) -> Result<url::Url, ProviderError> {
        let url = text.parse().ok().filter(|url: &HttpUrl| {
            url.expose_url().scheme() == "https" || url.origin() == self.config.issuer.origin()
        });
        Ok(url.ok_or_else(|| failed("names an endpoint that is not HTTPS"))?.expose_url().clone())
    }

    fn scope(&self, metadata: &Metadata) -> String {
        let mut scopes = vec!["openid", "email", "profile"];
        scopes.extend(metadata.offers_offline_access().then_some("offline_access"));
        scopes.extend(self.config.extra_scopes.iter().map(String::as_str));
        scopes.join(" ")
    }

    pub(super) fn issuer(&self) -> &str {
        self.config.issuer.expose().trim_end_matches('/')
    }

    fn is_google(&self) -> bool {
        self.issuer() == "https://accounts.google.com"
    }

    async fn metadata(&self) -> Result<Metadata, ProviderError> {
        let kept = self.metadata.lock().clone();
        if let Some((_, metadata)) = kept.filter(|(since, _)| since.elapsed() < METADATA_LIFETIME) {
            return Ok(metadata);
        }
        let url = format!("{}/.well-known/openid-configuration", self.issuer());
        let metadata: Metadata = read(self.http.get(url)).await?;
        if metadata.issuer.trim_end_matches('/') != self.issuer() {
            return Err(failed(format!(
                "calls itself {:.200}, and `--oidc-issuer` must say the same",
                metadata.issuer
            )));
        }
        *self.metadata.lock() = Some((std::time::Instant::now(), metadata.clone()));
        Ok(metadata)
    }

    /// The provider's page at which the person signs in.
    pub async fn page(&self, attempt: &Attempt<'_>) -> Result<String, ProviderError> {
        let metadata = self.metadata().await?;
        let mut url = self.endpoint(&metadata.authorization_endpoint)?;
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(
            attempt.derive("verifier"),
        ));
        let is_google = self.is_google();
        // OpenID Connect gives a refresh token only if consent is asked for. Entra needs no such prompt,
        // and there it locks out those whom an administrator has consented for.
        let wants_consent = is_google || metadata.offers_offline_access() && !metadata.is_entra();
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.config.client_id)
            .append_pair("redirect_uri", &attempt.redirect_uri)
            .append_pair("scope", &self.scope(&metadata))
            .append_pair("state", &attempt.state())
            .append_pair("nonce", &attempt.derive("nonce"))
            .append_pair("code_challenge", challenge.as_str())
            .append_pair("code_challenge_method", challenge.method())
            .extend_pairs(is_google.then_some(("access_type", "offline")))
            .extend_pairs(wants_consent.then_some(("prompt", "consent")));
        Ok(url.into())
    }

    /// Who came back with this code, and their refresh token if the provider gives one.
    pub(super) async fn redeem(
        &self,
        attempt: &Attempt<'_>,
        code: &str,
    ) -> Result<(Profile, Option<Secret>), ProviderError> {
        let verifier = attempt.derive("verifier");
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &attempt.redirect_uri),
            ("code_verifier", &verifier),
        ];
        let tokens = self.exchange(form).await?;
        let claims = self.id_claims(&tokens).await?.ok_or_else(|| failed("sent no ID token"))?;
        if claims.get("nonce") != Some(&attempt.derive("nonce").into()) {
            return Err(failed("sent the ID token of another sign-in"));
        }
        Ok((self.complete(claims, &tokens).await?, tokens.refresh_token))
    }

    pub(super) async fn refresh(&self, token: &Secret) -> Result<ProviderTokens, ProviderError> {
        let metadata = self.metadata().await?;
        let scope = self.scope(&metadata);
        let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", token.expose())];
        // Entra has groups in the ID token alone, which it promises only for the scope `openid`.
        // Some other providers refuse a refresh that names a scope.
        form.extend(metadata.is_entra().then_some(("scope", &*scope)));
        self.exchange(form).await
    }

    /// What the provider says about the owner of refreshed tokens.
    pub(super) async fn profile(&self, tokens: &ProviderTokens) -> Result<Profile, ProviderError> {
        self.complete(self.id_claims(tokens).await?.unwrap_or_default(), tokens).await
    }

    async fn exchange<'a>(
        &'a self,
        mut form: Vec<(&'a str, &'a str)>,
    ) -> Result<ProviderTokens, ProviderError> {
        let metadata = self.metadata().await?;
        let mut request = self.http.post(self.endpoint(&metadata.token_endpoint)?);
        let methods = metadata.token_endpoint_auth_methods_supported;
        let takes_basic = methods.is_none_or(|it| it.iter().any(|it| it == "client_secret_basic"));
        let encode =
            |text: &str| String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes()));
        match &self.config.client_secret {
            Some(secret) if takes_basic => {
                request = request
                    .basic_auth(encode(&self.config.client_id), Some(encode(secret.expose())));
            }
            secret => {
                form.push(("client_id", &self.config.client_id));
                form.extend(secret.iter().map(|secret| ("client_secret", secret.expose())));
            }
        }
        let request = request.form(&form);
        read(request).await
    }

    /// The token comes straight from the token endpoint, so TLS proves its origin in place of its
    /// signature (OpenID Connect Core, section 3.1.3.7). No token from a browser ever gets here.
    async fn id_claims(&self, tokens: &ProviderTokens) -> Result<Option<Claims>, ProviderError> {
        let Some(token) = &tokens.id_token else { return Ok(None) };
        let payload =
            token.expose().split('.').nth(1).and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it).ok());
        let claims = payload.and_then(|json| serde_json::from_slice::<Claims>(&json).ok());
        let claims = claims.ok_or_else(|| failed("sent an ID token that cannot be read"))?;
        let (issuer, id) = (self.metadata().await?.issuer, &self.config.client_id);
        let expiry = claims.get("exp").and_then(Value::as_f64).unwrap_or_default();
        // Google may leave the scheme out of its own name.
        let is_issuer = |it: &str| it == issuer || self.is_google() && it == "accounts.google.com";
        // A token for several audiences must say that it was issued to us.
        let audiences = texts(claims.get("aud"));
        let is_ours =
            audiences.contains(id) && claims.get("azp").map_or(audiences.len() == 1, |it| it == id);
        let problem = if !claims.get("iss").and_then(Value::as_str).is_some_and(is_issuer) {
            "sent another issuer's ID token"
        } else if !is_ours {
            "sent an ID token for another client"
        } else if expiry + CLOCK_SKEW_SECONDS < now() as f64 / 1000.0 {
            "sent an ID token that has expired"
        } else {
            return Ok(Some(claims));
        };
        Err(failed(problem))
    }

    /// Many providers keep some claims out of the ID token, and give them at the UserInfo endpoint.
    async fn complete(
        &self,
        claims: Claims,
        tokens: &ProviderTokens,
    ) -> Result<Profile, ProviderError> {
        let groups_claim = &self.config.groups_claim;
        let is_whole = claims.contains_key(groups_claim) && claims.contains_key("email_verified");
        let mut sources = vec![claims];
        if let Some(url) = self.metadata().await?.userinfo_endpoint.filter(|_| !is_whole) {
            sources.push(
                read(self.http.get(self.endpoint(&url)?).bearer_auth(tokens.access_token.expose()))
                    .await?,
            );
        }
        sources.retain(|source| !source.is_empty());
        let find = |name: &str| sources.iter().find_map(|source| source.get(name));
        let text = |name: &str| find(name)?.as_str().filter(|it| !it.is_empty());
        let subject = text("sub").filter(|_| sources.iter().all(|it| it.get("sub") == find("sub")));
        let subject = subject.ok_or_else(|| failed("does not say who signed in"))?;
        let email = sources.iter().find_map(|source| {
            let is_verified =
                source.get("email_verified").is_some_and(|it| it == true || it == "true");
            source.get("email")?.as_str().filter(|_| is_verified).map(str::to_ascii_lowercase)
        });
        // Anyone can open a private Google account under a work address, and keep it after leaving.
        let email = email
            .filter(|it| !self.is_google() || text("hd").is_some() || it.ends_with("@gmail.com"));
        let name =
            email.as_deref().or(text("preferred_username")).or(text("name")).unwrap_or(subject);
        Ok(Profile {
            subject: subject.into(),
            name: name.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect(),
            claims: texts(find(groups_claim)),
            email,
        })
    }
}

/// A claim that is a string or a list of them.
fn texts(claim: Option<&Value>) -> Vec<String> {
    let values =
        claim.map_or(&[][..], |it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    values.iter().filter_map(|value| Some(value.as_str()?.to_owned())).collect()
}

/// Errors quote only the provider's error code, since its prose can repeat a secret.
async fn read<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T, ProviderError> {
    let unreachable = |error: reqwest::Error| {
        failed(format!("cannot be reached: {}", error_chain(&error.without_url())))
    };
    let mut response =
        request.header("accept", "application/json").send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(failed("sent a reply of over 1 MiB"));
        }
    }
    let status = response.status();
    if status.is_success() {
        return serde_json::from_slice(&body)
            .map_err(|_| failed("sent a reply that is not OpenID Connect"));
    }
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    Err(match reply["error"].as_str() {
        Some(code) if REFUSALS.contains(&code) && status.is_client_error() => {
            ProviderError::Refused
        }
        Some(code) => failed(format!("answered `{code:.40}`")),
        None => failed(format!("answered HTTP {status}")),
    })
}
