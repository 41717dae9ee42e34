//! Signing a person in: the authorization code grant with PKCE.

mod authorize;
mod browser;
mod file;
mod loopback;
mod pending;
mod register;
mod source;
mod steps;
mod store;

use std::{fmt, io, sync::Arc, time::Duration};

pub use file::FileTokenStore;
use futures_util::FutureExt;
pub use pending::PendingSignIn;
pub use steps::SignInSteps;
pub use store::{Grant, MemoryTokenStore, StoreLock, TokenStore};

use crate::{HttpUrl, Secret, connect::BoxFuture};

type Callback<T> = Arc<dyn Fn(SignInPrompt) -> BoxFuture<'static, Result<T, String>> + Send + Sync>;

/// How one person signs in to the servers that ask for it, and where their tokens are kept.
///
/// ```no_run
/// use mcp_core::{HttpUrl, connect::{Connector, FileTokenStore, SignIn}};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let url: HttpUrl = "https://mcp.example.com/mcp".parse()?;
/// let sign_in = SignIn::in_browser().store(FileTokenStore::new("tokens.json"));
/// let session = Connector::shared().session(url).sign_in(sign_in).connect().await?;
/// # Ok(()) }
/// ```
///
/// Clones share their tokens, so give each person a value, or at least a store, of their own.
#[derive(Clone)]
#[must_use]
pub struct SignIn {
    redirect: Redirect,
    redirect_uri: Option<HttpUrl>,
    store: Arc<dyn TokenStore>,
    client_name: String,
    client_id: Option<String>,
    client_secret: Option<Secret>,
    client_metadata_url: Option<HttpUrl>,
    issuer: Option<String>,
    scope: Option<String>,
    timeout: Duration,
}

/// Where the browser comes back.
#[derive(Clone)]
enum Redirect {
    Loopback(Callback<()>),
    Hosted(HttpUrl, Callback<String>),
    /// To the application, which takes the [`SignInSteps`] itself.
    Deferred,
}

/// A page that a person has to visit.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SignInPrompt {
    /// What the session calls the MCP server.
    pub server: String,
    /// The page.
    pub url: HttpUrl,
    /// The `state` parameter that the browser will come back with.
    pub state: String,
}

/// A request that reached a web application's callback route.
#[derive(Debug, Clone)]
pub struct SignInCallback<U> {
    /// Who is signed in to the application in the browser that sent it, by its session cookie.
    pub user: U,
    /// Its URL, or its path and query.
    pub url: Secret,
}

impl SignIn {
    /// For a program on the person's own machine. It prints the page's URL on standard error and
    /// opens it with the command in `BROWSER`, or else in the default browser.
    pub fn in_browser() -> Self {
        Self::loopback(browser::open)
    }

    /// Like [`in_browser`](Self::in_browser), but `show` takes the person to the page. Its error
    /// ends the sign-in. The browser comes back to a listener on this machine's loopback.
    pub fn loopback<F>(show: impl Fn(SignInPrompt) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        Self::new(Redirect::Loopback(Arc::new(move |prompt| show(prompt).boxed())))
    }

    /// For a web application, which serves `redirect_uri` itself. `visit` takes `user` to the page,
    /// and returns the request that comes back.
    ///
    /// The sign-in fails if another user's browser comes back. So a user who passes the page on does
    /// not gain the account of whoever opens it.
    pub fn hosted<U, F>(
        redirect_uri: HttpUrl,
        user: U,
        visit: impl Fn(SignInPrompt) -> F + Send + Sync + 'static,
    ) -> Self
    where
        U: PartialEq + Send + Sync + 'static,
        F: Future<Output = Result<SignInCallback<U>, String>> + Send + 'static,
    {
        let user = Arc::new(user);
        let visit = move |prompt| {
            let user = user.clone();
            let check = move |callback: SignInCallback<U>| match callback.user == *user {
                true => Ok(callback.url.expose().to_owned()),
                false => Err("the browser that came back is another user's".to_owned()),
            };
            visit(prompt).map(|outcome| outcome.and_then(check)).boxed()
        };
        Self::new(Redirect::Hosted(redirect_uri, Arc::new(visit)))
    }

    /// For a service whose sessions never wait for a person. They use and refresh the stored tokens,
    /// and otherwise fail with [`needs_sign_in`](crate::connect::Error::needs_sign_in). The service
    /// then takes the [`SignInSteps`] when the person is there.
    pub fn deferred() -> Self {
        Self::new(Redirect::Deferred)
    }

    fn new(redirect: Redirect) -> Self {
        Self {
            redirect,
            redirect_uri: None,
            store: Arc::new(MemoryTokenStore::default()),
            client_name: "MCP client".into(),
            client_id: None,
            client_secret: None,
            client_metadata_url: None,
            issuer: None,
            scope: None,
            timeout: Duration::from_secs(300),
        }
    }

    /// Keeps the tokens here instead of in a [`MemoryTokenStore`] of its own.
    pub fn store(self, store: impl TokenStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// The name that a dynamically registered client has on the consent page.
    pub fn client_name(self, name: impl Into<String>) -> Self {
        Self { client_name: name.into(), ..self }
    }

    /// Uses a client that was registered beforehand.
    pub fn client(self, id: impl Into<String>, secret: Option<Secret>) -> Self {
        Self { client_id: Some(id.into()), client_secret: secret, ..self }
    }

    /// Uses this client metadata document's URL as the client's id, with issuers that accept one.
    pub fn client_metadata_url(self, url: HttpUrl) -> Self {
        Self { client_metadata_url: Some(url), ..self }
    }

    /// Signs in at this issuer alone. Without it, a [`client`](Self::client) is held to the issuer
    /// that its stored tokens came from.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Asks for these space-separated scopes instead of those that the server names.
    pub fn scope(self, scope: impl Into<String>) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Replaces the redirect URI, for a client that was registered with a fixed one. A loopback
    /// sign-in otherwise listens at `http://127.0.0.1:PORT/callback`, on a free port.
    pub fn redirect_uri(self, uri: HttpUrl) -> Self {
        Self { redirect_uri: Some(uri), ..self }
    }

    /// How long to wait for the person. Default: five minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Forgets the tokens for `server`, so that its next session signs in again.
    pub async fn sign_out(&self, server: &HttpUrl) -> io::Result<()> {
        let key = store::key(server);
        let _lock = self.store.lock(&key).await?;
        self.store.save(&key, None).await
    }
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}
