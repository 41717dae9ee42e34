//! Tokens and headers: fixed, or asked for once at the start of each run.

use std::{future::ready, sync::Arc};

use mcp_core::{BearerToken, Headers, Secret};
use tokio::sync::OnceCell;

use super::Mcp;
use crate::{BoxError, BoxFuture, Error, RunContext};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub token: Option<BearerToken>,
    pub headers: Headers,
}

impl Credentials {
    pub fn is_empty(&self) -> bool {
        self.token.is_none() && self.headers.is_empty()
    }
}

type Ask = Box<dyn Fn() -> BoxFuture<'static, Result<Credentials, Error>> + Send + Sync>;

/// The credentials of one run, which may be renewed once.
pub(crate) struct RunCredentials {
    first: Credentials,
    renewed: OnceCell<Credentials>,
    ask_again: Option<Ask>,
    #[cfg(feature = "sign-in")]
    pub sign_in: Option<Box<mcp_core::connect::SignIn>>,
}

impl RunCredentials {
    pub fn current(&self) -> &Credentials {
        self.renewed.get().unwrap_or(&self.first)
    }

    /// The first and any renewed credentials.
    #[cfg(feature = "local")]
    pub fn all(&self) -> impl Iterator<Item = &Credentials> {
        std::iter::once(&self.first).chain(self.renewed.get())
    }

    #[cfg(feature = "local")]
    pub fn may_have_token(&self) -> bool {
        self.first.token.is_some() || self.ask_again.is_some()
    }

    pub fn can_renew(&self) -> bool {
        self.ask_again.is_some() && !self.renewed.initialized()
    }

    /// Asks the functions again. Calls that were refused together share one answer.
    pub async fn renew(&self) -> Result<(), Error> {
        if let Some(ask) = &self.ask_again {
            self.renewed.get_or_try_init(ask).await?;
        }
        Ok(())
    }
}

/// # Credentials
///
/// They go to both sides, except that an explicit [`McpServerTool`](crate::McpServerTool) with a
/// local fallback keeps its own. A function is called once at the start of each run, and once more
/// if the server answers 401 in mid-run. Each run then has a session of its own.
impl<D> Mcp<D> {
    /// A bearer token, as `abc` or `Bearer abc`. It replaces an `Authorization` header.
    pub fn authorization_token(self, token: impl Into<Secret>) -> Self {
        let token = BearerToken::parse(token.into().expose());
        Self { token_function: None, ..self }.edit(|settings| {
            settings.credentials.token = settings.accept(token, "`authorization_token`");
        })
    }

    /// A bearer token for each run. `None`, or an empty token, sends none.
    pub fn authorization_token_with(
        self,
        function: impl Fn(&RunContext<D>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.try_authorization_token_with(move |context| Ok(function(context)))
    }

    /// Like [`authorization_token_with`](Self::authorization_token_with); an error fails the run.
    pub fn try_authorization_token_with(
        self,
        function: impl Fn(&RunContext<D>) -> Result<Option<String>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.authorization_token_with_async(move |context| ready(function(&context)))
    }

    /// Like [`try_authorization_token_with`](Self::try_authorization_token_with), but async.
    pub fn authorization_token_with_async<F>(
        mut self,
        function: impl Fn(RunContext<D>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<String>, BoxError>> + Send + 'static,
    {
        self.token_function =
            Some(Arc::new(move |context, ()| Box::pin(function(context.clone()))));
        self.edit(|settings| settings.credentials.token = None)
    }

    /// Adds headers to every request to the server.
    pub fn headers(
        self,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<Secret>)>,
    ) -> Self {
        self.edit(|settings| {
            let headers = settings.accept(Headers::from_pairs(headers), "`headers`");
            settings.credentials.headers.extend(&headers.unwrap_or_default());
        })
    }

    /// Headers for each run, as name and value pairs, over any fixed ones.
    pub fn headers_with<H, N, V>(
        self,
        function: impl Fn(&RunContext<D>) -> H + Send + Sync + 'static,
    ) -> Self
    where
        H: IntoIterator<Item = (N, V)> + Send + 'static,
        N: Into<String>,
        V: Into<Secret>,
    {
        self.try_headers_with(move |context| Ok(function(context)))
    }

    /// Like [`headers_with`](Self::headers_with); an error fails the run.
    pub fn try_headers_with<H, N, V>(
        self,
        function: impl Fn(&RunContext<D>) -> Result<H, BoxError> + Send + Sync + 'static,
    ) -> Self
    where
        H: IntoIterator<Item = (N, V)> + Send + 'static,
        N: Into<String>,
        V: Into<Secret>,
    {
        self.headers_with_async(move |context| ready(function(&context)))
    }

    /// Like [`try_headers_with`](Self::try_headers_with), but async.
    pub fn headers_with_async<F, H, N, V>(
        mut self,
        function: impl Fn(RunContext<D>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<H, BoxError>> + Send + 'static,
        H: IntoIterator<Item = (N, V)>,
        N: Into<String>,
        V: Into<Secret>,
    {
        self.headers_function = Some(Arc::new(move |context, ()| {
            let pairs = function(context.clone());
            Box::pin(async move { Ok(Headers::from_pairs(pairs.await?)?) })
        }));
        self
    }
}

impl<D: Send + Sync + 'static> Mcp<D> {
    pub(super) async fn run_credentials(
        &self,
        context: &RunContext<D>,
    ) -> Result<RunCredentials, Error> {
        let has_function = self.token_function.is_some() || self.headers_function.is_some();
        let ask_again = has_function.then(|| -> Ask {
            let held = Arc::new((self.clone(), context.clone()));
            Box::new(move || {
                let held = held.clone();
                Box::pin(async move { held.0.ask(&held.1).await })
            })
        });
        Ok(RunCredentials {
            first: self.ask(context).await?,
            renewed: OnceCell::new(),
            ask_again,
            #[cfg(feature = "sign-in")]
            sign_in: self.person.as_ref().map(|person| person.sign_in(context).into()),
        })
    }

    async fn ask(&self, context: &RunContext<D>) -> Result<Credentials, Error> {
        let failed = |source| Error::Credentials { id: self.settings.name(), source };
        let mut credentials = self.settings.credentials.clone();
        if let Some(function) = &self.token_function {
            let token = function(context, ()).await.map_err(failed)?;
            let token =
                token.filter(|text| !text.trim().is_empty()).map(|t| BearerToken::parse(&t));
            credentials.token = token.transpose().map_err(|error| failed(error.into()))?;
        }
        if let Some(function) = &self.headers_function {
            credentials.headers.extend(&function(context, ()).await.map_err(failed)?);
        }
        Ok(credentials)
    }
}
