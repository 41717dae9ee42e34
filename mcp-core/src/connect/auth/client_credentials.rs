//! The client credentials grant, for one session.

use std::{sync::OnceLock, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};
use url::Url;

use super::{
    Rejection, Server, TokenSource,
    challenge::Challenge,
    discovery::{discover, request_challenge},
    exchange::{Client, Tokens, time_until_renewal},
    fetch::{Fetcher, describe, in_time},
    renewals::Renewals,
};
use crate::{
    BearerToken, ClientCredentials, HttpUrl, TokenEndpoint,
    connect::{BoxFuture, Error, http_client::HttpClient, policy::Trust},
};

const AZURE_AUTHORITY: &str = "https://login.microsoftonline.com";
/// For a token that does not say how long it lasts.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);

pub struct ClientTokens {
    credentials: ClientCredentials,
    server: Server,
    azure_authority: Option<HttpUrl>,
    /// Found once, so that the session keeps to one issuer.
    endpoint: OnceCell<(Fetcher, Mutex<Client>)>,
    issuer: OnceLock<String>,
    /// What the server said it lacks, when no scope is configured.
    wanted_scope: Mutex<Option<String>>,
    cached: Mutex<Option<CachedToken>>,
    renewals: Renewals,
}

struct CachedToken {
    token: BearerToken,
    renew_at: Instant,
    expires_at: Instant,
    /// Even a token that is not to be reused is good for one request.
    is_unused: bool,
}

impl ClientTokens {
    /// `None` unless the server has client credentials.
    pub(in crate::connect) fn new(
        server: &Server,
        azure_authority: Option<&HttpUrl>,
    ) -> Option<Self> {
        let credentials = server.http.client_credentials.clone()?;
        let (server, azure_authority) = (server.clone(), azure_authority.cloned());
        let (endpoint, issuer, wanted_scope, cached, renewals) = Default::default();
        Some(Self {
            credentials,
            server,
            azure_authority,
            endpoint,
            issuer,
            wanted_scope,
            cached,
            renewals,
        })
    }

    /// The discovered issuer, from the moment that the secret is about to go to it.
    pub fn issuer(&self) -> Option<&str> {
        self.issuer.get().map(String::as_str)
    }

    /// Gets the first token ahead of the handshake, whose own deadlines are short.
    pub async fn prepare(&self) -> Result<(), Error> {
        if self.endpoint.initialized() { Ok(()) } else { self.renew().await }
    }

    fn take(&self, deadline: impl Fn(&CachedToken) -> Instant) -> Option<BearerToken> {
        let mut cached = self.cached.lock();
        let cached = cached.as_mut()?;
        let is_good = std::mem::take(&mut cached.is_unused) || Instant::now() < deadline(cached);
        is_good.then(|| cached.token.clone())
    }

    async fn renew(&self) -> Result<(), Error> {
        let (fetcher, known) = self.endpoint.get_or_try_init(|| self.locate()).await?;
        let scope = self.credentials.scope.clone().or_else(|| self.wanted_scope.lock().clone());
        let mut grant = vec![("grant_type", "client_credentials")];
        grant.extend(scope.as_deref().filter(|it| !it.trim().is_empty()).map(|it| ("scope", it)));

        let asked = Instant::now();
        let mut client = known.lock().clone();
        let Tokens { access, lifetime, .. } = match client.exchange(fetcher, &grant).await {
            // An endpoint chosen by hand may know nothing of resources. A discovered one must, or
            // a server could name an issuer to get a token that is good elsewhere.
            Err(failure)
                if failure.code.as_deref() == Some("invalid_target") && self.issuer().is_none() =>
            {
                client.resource = None;
                client.exchange(fetcher, &grant).await?
            }
            outcome => outcome?,
        };
        *known.lock() = client;
        let lifetime = lifetime.unwrap_or(ASSUMED_LIFETIME);
        let (renew_at, expires_at) = (asked + time_until_renewal(lifetime), asked + lifetime);
        *self.cached.lock() =
            Some(CachedToken { token: access, renew_at, expires_at, is_unused: true });
        Ok(())
    }

    async fn locate(&self) -> Result<(Fetcher, Mutex<Client>), Error> {
        let (pools, trust) = (&self.server.context.pools, self.server.context.trust);
        let mut fetcher = Fetcher::new(&self.server).await?;
        let client = |token_url, secret_in_form, resource| {
            let id = self.credentials.client_id.clone();
            let secret = Some(self.credentials.client_secret.clone());
            Mutex::new(Client { token_url, id, secret, secret_in_form, resource })
        };
        let (url, trust, is_azure) = match &self.credentials.endpoint {
            TokenEndpoint::Discover { issuer } => {
                let challenge =
                    in_time(fetcher.timeout, request_challenge(&self.server, &fetcher)).await?;
                let found = discover(&self.server, &fetcher, &challenge, issuer.as_deref()).await?;
                let provider = found.ok_or_else(|| {
                    Error::token("the server publishes no OAuth metadata; give its token URL")
                })?;
                let url = provider.endpoint("token_endpoint")?;
                let client = client(url, provider.wants_secret_in_form(), Some(provider.resource));
                self.issuer.get_or_init(|| provider.issuer);
                return Ok((fetcher, client));
            }
            TokenEndpoint::Url(url) => (url.expose_url().clone(), trust, false),
            TokenEndpoint::AzureAd(tenant) => {
                let authority = self.azure_authority.as_ref();
                let base = authority.map_or(AZURE_AUTHORITY, |it| it.expose_url().as_str());
                let (base, tenant) = (base.trim_end_matches('/'), tenant.as_str());
                let url = Url::parse(&format!("{base}/{tenant}/oauth2/v2.0/token"))
                    .expect("a tenant is safe in a URL");
                // The authority is the connector's own setting, whoever wrote the target.
                (url, if trust == Trust::Untrusted { Trust::Trusted } else { trust }, true)
            }
        };
        let trust = if trust == Trust::TrustedIfOpen { Trust::Trusted } else { trust };
        let http = HttpClient::for_server(pools, &url, trust).await;
        fetcher.http =
            http.map_err(|error| error.while_getting_token(&describe("token endpoint", &url)))?;
        Ok((fetcher, client(url, is_azure, (!is_azure).then(|| self.server.resource()))))
    }
}

impl TokenSource for ClientTokens {
    fn token(&self) -> BoxFuture<'_, Result<Option<BearerToken>, Error>> {
        Box::pin(async {
            let fresh = || self.take(|cached| cached.renew_at);
            if let Some(token) = fresh() {
                return Ok(Some(token));
            }
            let renewing = self.renewals.run(async {
                loop {
                    match fresh() {
                        Some(token) => return Ok(token),
                        None => self.renew().await?,
                    }
                }
            });
            let outcome = Box::pin(renewing).await;
            outcome.or_else(|error| self.take(|cached| cached.expires_at).ok_or(error)).map(Some)
        })
    }

    fn refused<'a>(&'a self, refusal: &'a Rejection) -> BoxFuture<'a, Result<bool, Error>> {
        let challenge = Challenge::parse(refusal.challenge.as_deref().unwrap_or_default());
        let may_widen = challenge.lacks_scope && self.credentials.scope.is_none();
        let wanted = challenge.scope.filter(|_| may_widen);
        let is_worth_retrying = refusal.attempt == 1 && (refusal.status == 401 || wanted.is_some());
        if is_worth_retrying {
            if let Some(wanted) = wanted {
                let mut scope = self.wanted_scope.lock();
                *scope = Some(super::join_scopes(scope.iter().chain([&wanted])));
            }
            self.cached.lock().take_if(|cached| Some(&cached.token) == refusal.token.as_ref());
        }
        Box::pin(async move { Ok(is_worth_retrying) })
    }
}
