//! One session's use of a person's tokens: when to reuse, refresh, or sign in.

use std::{
    io,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, oneshot},
    time::Instant,
};
use url::Url;

use super::{Grant, Redirect, SignIn, StoreLock, authorize::Authorization, store};
use crate::{
    BearerToken,
    connect::{
        BoxFuture, Error,
        auth::{
            Rejection, Server, TokenSource,
            challenge::Challenge,
            discovery::{Provider, discover, is_same_issuer},
            exchange::{Client, TokenError, time_until_renewal},
            fetch::Fetcher,
            join_scopes,
            renewals::Renewals,
        },
    },
};

/// Enough for a stored token, a refreshed one and a sign-in to be refused in turn.
const MAX_REFUSALS: u32 = 3;

#[derive(Clone)]
struct UserTokens(Arc<Shared>);

struct Shared {
    settings: SignIn,
    server: Server,
    key: String,
    loaded: OnceCell<()>,
    cached: Mutex<Option<CachedToken>>,
    renewals: Renewals,
    waits: Mutex<WaitingTime>,
}

#[derive(Clone)]
struct CachedToken {
    grant: Arc<Grant>,
    token: BearerToken,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Store,
    Refresh,
    SignIn,
}

impl Grant {
    /// The same grant with the tokens that its endpoint gives for `fields`.
    pub(super) async fn exchange(
        &self,
        settings: &SignIn,
        fetcher: &Fetcher,
        fields: &[(&str, &str)],
    ) -> Result<Self, TokenError> {
        let damaged = |_| TokenError {
            is_final: true,
            ..Error::token("the stored token endpoint is not a URL").into()
        };
        let mut client = Client {
            token_url: Url::parse(self.token_url.expose()).map_err(damaged)?,
            id: self.client_id.clone(),
            secret: settings
                .client_secret
                .clone()
                .filter(|it| !it.expose().is_empty())
                .or_else(|| self.client_secret.clone()),
            secret_in_form: self.secret_in_form,
            resource: Some(self.resource.expose().to_owned()),
        };
        let tokens = client.exchange(fetcher, fields).await?;
        Ok(Self {
            access_token: tokens.access.expose().into(),
            refresh_token: tokens.refresh.or_else(|| self.refresh_token.clone()),
            renew_at: tokens.lifetime.map(|it| (now() + time_until_renewal(it)).as_secs()),
            secret_in_form: client.secret_in_form,
            ..self.clone()
        })
    }

    fn needs_refresh(&self) -> bool {
        self.refresh_token.is_some() && self.renew_at.is_some_and(|it| it <= now().as_secs())
    }
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl SignIn {
    /// `None` if the server is configured with an `Authorization` header, which comes first.
    pub(in crate::connect) fn token_source(self, server: Server) -> Option<Arc<dyn TokenSource>> {
        if server.http.headers.get("authorization").is_some() {
            return None;
        }
        let key = store::key(&server.http.url);
        let (loaded, cached, renewals, waits) = Default::default();
        let shared = Shared { settings: self, server, key, loaded, cached, renewals, waits };
        Some(Arc::new(UserTokens(Arc::new(shared))))
    }
}

impl UserTokens {
    fn cached(&self) -> Option<CachedToken> {
        self.0.cached.lock().clone()
    }

    fn cache(&self, grant: Option<Grant>, origin: Origin) {
        *self.0.cached.lock() = grant.and_then(|grant| {
            let token = BearerToken::parse(grant.access_token.expose()).ok()?;
            Some(CachedToken { grant: Arc::new(grant), token, origin })
        });
    }

    async fn ask_store<T>(&self, work: BoxFuture<'_, io::Result<T>>) -> Result<T, Error> {
        // Whoever holds the lock may be waiting for the person.
        let limit = self.0.settings.timeout + self.0.server.context.limits.connect_timeout;
        let outcome = tokio::time::timeout(limit, work).await;
        let outcome = outcome.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        outcome.map_err(|why| Error::token(format!("cannot use the token store: {why}")))
    }

    async fn load(&self) -> Result<(), Error> {
        let Shared { settings, key, .. } = &*self.0;
        let stored = self.ask_store(settings.store.load(key)).await?;
        let is_ours = |grant: &Grant| {
            settings.client_id.as_ref().is_none_or(|id| *id == grant.client_id)
                && settings.issuer.as_ref().is_none_or(|it| is_same_issuer(it, &grant.issuer))
        };
        let stored = stored.filter(is_ours);
        if stored.as_ref() != self.cached().as_ref().map(|cached| &*cached.grant) {
            self.cache(stored, Origin::Store);
        }
        Ok(())
    }

    async fn save(&self, grant: Grant, origin: Origin) -> Result<(), Error> {
        self.cache(Some(grant.clone()), origin);
        self.ask_store(self.0.settings.store.save(&self.0.key, Some(grant))).await
    }

    /// Takes this person's turn, and catches up with what other sessions did in theirs.
    async fn lock(&self) -> Result<Arc<StoreLock>, Error> {
        let lock = self.ask_store(self.0.settings.store.lock(&self.0.key)).await?;
        self.load().await?;
        Ok(Arc::new(lock))
    }

    /// Whether it got a new token. It goes on if the caller gives up, or else the only refresh
    /// token that still works could be lost on its way to the store.
    async fn refresh(&self, grant: &Grant, lock: &Arc<StoreLock>) -> Result<bool, Error> {
        let (this, grant, lock) = (self.clone(), grant.clone(), lock.clone());
        let (sender, outcome) = oneshot::channel();
        self.0.server.context.spawn(async move {
            let _ = sender.send(this.redeem_refresh_token(grant).await);
            drop(lock);
        });
        outcome.await.unwrap_or_else(|_| Err(Error::closed()))
    }

    async fn redeem_refresh_token(&self, grant: Grant) -> Result<bool, Error> {
        let Some(token) = &grant.refresh_token else { return Ok(false) };
        let fields = [("grant_type", "refresh_token"), ("refresh_token", token.expose())];
        let fetcher = Fetcher::new(&self.0.server).await?;
        match grant.exchange(&self.0.settings, &fetcher, &fields).await {
            Ok(renewed) => self.save(renewed, Origin::Refresh).await.map(|()| true),
            // The tokens stay until a sign-in replaces them, and only a refusal tries this again.
            Err(failure) if failure.is_final => {
                self.save(Grant { renew_at: None, ..grant }, Origin::Store).await?;
                Ok(false)
            }
            Err(failure) => Err(failure.error),
        }
    }

    async fn refresh_if_due(&self) -> Result<(), Error> {
        let lock = self.lock().await?;
        if let Some(cached) = self.cached().filter(|cached| cached.grant.needs_refresh()) {
            self.refresh(&cached.grant, &lock).await?;
        }
        Ok(())
    }

    async fn recover(&self, refusal: &Rejection, challenge: Challenge) -> Result<bool, Error> {
        let Shared { settings, server, .. } = &*self.0;
        let lock = self.lock().await?;
        let cached = self.cached();
        if cached.as_ref().is_some_and(|cached| Some(&cached.token) != refusal.token.as_ref()) {
            return Ok(true);
        }
        let fetcher = Fetcher::new(server).await?;
        let first_issuer = cached.as_ref().map(|cached| &cached.grant.issuer);
        let pinned =
            settings.issuer.as_ref().or(first_issuer.filter(|_| settings.client_id.is_some()));
        let pinned = pinned.map(String::as_str);
        let found = discover(server, &fetcher, &challenge, pinned).await?;
        let provider = found.map_or_else(|| Provider::guess(server, pinned), Ok)?;
        let cached = cached.filter(|cached| cached.grant.issuer == provider.issuer);

        let named = challenge.scope.unwrap_or_else(|| provider.scopes.join(" "));
        let scope = match &cached {
            Some(CachedToken { grant, origin, .. }) if challenge.lacks_scope => {
                let wider = join_scopes([&grant.scope, &named]);
                if wider == grant.scope && *origin == Origin::SignIn {
                    return Ok(false);
                }
                if let Redirect::Deferred = settings.redirect {
                    self.save(Grant { scope: wider.clone(), ..(**grant).clone() }, *origin).await?;
                }
                wider
            }
            _ => join_scopes([settings.scope.as_ref().unwrap_or(&named)]),
        };
        if let Some(cached) = cached.filter(|_| !challenge.lacks_scope) {
            match (refusal.attempt > 1).then_some(cached.origin) {
                Some(Origin::SignIn) => return Ok(false),
                Some(Origin::Refresh) => {}
                _ if self.refresh(&cached.grant, &lock).await? => return Ok(true),
                _ => {}
            }
        }

        let authorization =
            Authorization { settings, fetcher: &fetcher, provider: &provider, scope };
        let Some(grant) = authorization.run(&server.context.name).await? else { return Ok(false) };
        self.save(grant, Origin::SignIn).await?;
        Ok(true)
    }

    /// Runs a renewal with the session's deadlines stopped. Each of its steps has its own.
    async fn renew<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let _waiting = Waiting::begin(&self.0.waits);
        self.0.renewals.run(work).await
    }
}

impl TokenSource for UserTokens {
    fn token(&self) -> BoxFuture<'_, Result<Option<BearerToken>, Error>> {
        Box::pin(async {
            // A server that needs no token needs no store. If this one does, its refusal brings
            // back the errors that are dropped here.
            self.0.loaded.get_or_init(|| Box::pin(self.load().map(drop))).await;
            if self.cached().is_some_and(|cached| cached.grant.needs_refresh()) {
                let _ = Box::pin(self.renew(self.refresh_if_due())).await;
            }
            Ok(self.cached().map(|cached| cached.token))
        })
    }

    fn refused<'a>(&'a self, refusal: &'a Rejection) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async {
            let challenge = Challenge::parse(refusal.challenge.as_deref().unwrap_or_default());
            if refusal.attempt > MAX_REFUSALS || refusal.status == 403 && !challenge.lacks_scope {
                return Ok(false);
            }
            self.renew(self.recover(refusal, challenge)).await
        })
    }

    fn waited_for_user(&self) -> Duration {
        let waits = self.0.waits.lock();
        waits.past + waits.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// The time during which at least one request was waiting.
#[derive(Default)]
struct WaitingTime {
    past: Duration,
    since: Option<Instant>,
    open: usize,
}

struct Waiting<'a>(&'a Mutex<WaitingTime>);

impl<'a> Waiting<'a> {
    fn begin(shared: &'a Mutex<WaitingTime>) -> Self {
        let mut waits = shared.lock();
        waits.open += 1;
        waits.since.get_or_insert_with(Instant::now);
        Self(shared)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.lock();
        waits.open -= 1;
        let is_last = waits.open == 0;
        if let Some(since) = waits.since.take_if(|_| is_last) {
            waits.past += since.elapsed();
        }
    }
}
