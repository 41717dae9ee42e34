//! A sign-in in separate steps, for which no session waits.

use super::{Grant, PendingSignIn, SignIn, authorize::Authorization, store};
use crate::{
    HttpUrl,
    connect::{
        Error, Stage,
        auth::{
            Server,
            challenge::Challenge,
            discovery::{Provider, discover, request_challenge},
            fetch::{Fetcher, in_time},
            join_scopes,
        },
    },
};

/// The steps of a [deferred](SignIn::deferred) sign-in to one server. Each can run in another process.
/// [`SessionBuilder::sign_in_steps`](crate::connect::SessionBuilder::sign_in_steps) makes it.
pub struct SignInSteps {
    pub(in crate::connect) settings: SignIn,
    pub(in crate::connect) server: Server,
}

impl SignInSteps {
    /// The authorization server at which people sign in, if the server names one.
    pub async fn issuer(&self) -> Result<Option<String>, Error> {
        let found = self.report(self.discover().await)?.2;
        let offers_sign_in = |it: &Provider| it.metadata.contains_key("authorization_endpoint");
        Ok(found.filter(offers_sign_in).map(|provider| provider.issuer))
    }

    /// Returns the page for the person to visit, and what [`finish`](Self::finish) needs.
    ///
    /// Keep the second value with that person's own browser session, and look for it nowhere else.
    /// Someone who is passed the page then cannot sign in for its sender.
    pub async fn begin(&self, redirect_uri: &HttpUrl) -> Result<(HttpUrl, PendingSignIn), Error> {
        let beginning = async {
            let Self { settings, server } = self;
            let (fetcher, challenge, found) = self.discover().await?;
            let provider =
                found.map_or_else(|| Provider::guess(server, settings.issuer.as_deref()), Ok)?;
            let named = challenge.scope.unwrap_or_else(|| provider.scopes.join(" "));
            // The stored scopes include any that a call was refused for.
            let stored = settings.store.load(&store::key(&server.http.url)).await.ok().flatten();
            let stored = stored.filter(|grant| grant.issuer == provider.issuer);
            let usual = settings.scope.as_ref().unwrap_or(&named);
            let scope = join_scopes([usual].into_iter().chain(stored.as_ref().map(|it| &it.scope)));
            let authorization =
                Authorization { settings, fetcher: &fetcher, provider: &provider, scope };
            let begun = authorization.begin(redirect_uri).await?;
            begun.ok_or_else(|| Error::token("the server offers no sign-in with OAuth"))
        };
        self.report(beginning.await)
    }

    /// Takes the URL that the browser came back to, or its path and query. Put the result where the
    /// sign-in's [`store`](SignIn::store) will load it.
    pub async fn finish(&self, pending: PendingSignIn, callback: &str) -> Result<Grant, Error> {
        let finishing = async {
            pending.finish(&self.settings, &Fetcher::new(&self.server).await?, callback).await
        };
        self.report(finishing.await)
    }

    async fn discover(&self) -> Result<(Fetcher, Challenge, Option<Provider>), Error> {
        let fetcher = Fetcher::new(&self.server).await?;
        let challenge = in_time(fetcher.timeout, request_challenge(&self.server, &fetcher)).await?;
        let pinned = self.settings.issuer.as_deref();
        let provider = discover(&self.server, &fetcher, &challenge, pinned).await?;
        Ok((fetcher, challenge, provider))
    }

    /// Names the server in an error, and scrubs it.
    fn report<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        let context = &self.server.context;
        let outcome = outcome.map_err(|error| error.at(Stage::Token).sent(false));
        outcome.map_err(|error| error.finish(&context.name, &context.redactor.scrubber()))
    }
}
