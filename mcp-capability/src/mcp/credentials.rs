//! Tokens and headers: fixed, or asked for once at the start of each run.

use std::{future::ready, sync::Arc};

use mcp_core::{BearerToken, Headers, Secret, secrets::Scrubber};

use super::Mcp;
use crate::{
    BoxError, Error, RunContext,
    credentials::{Credentials, Renewal, RunCredentials},
};

/// A gateway passes this header on to the server behind it, as `Authorization`.
const UPSTREAM_AUTHORIZATION: &str = "X-Upstream-Authorization";

/// # Credentials
///
/// They go to both sides, except that an explicit [`McpServerTool`](crate::McpServerTool) with a
/// local fallback keeps its own. A function is called once at the start of each run, and once more
/// if the server answers 401 in mid-run. Each run then has a session of its own.
///
/// On the entry of a registry's gateway, a token is for the server behind the gateway. It is sent
/// as `X-Upstream-Authorization`, and the registry's key stays in `Authorization`.
impl<D> Mcp<D> {
    /// A bearer token, as `abc` or `Bearer abc`. It replaces an `Authorization` header.
    pub fn authorization_token(self, token: impl Into<Secret>) -> Self {
        let token = BearerToken::parse(token.into().expose());
        Self { token_function: None, ..self }.edit(|settings| {
            settings.credentials.token = settings.accept(token, "`authorization_token`");
        })
    }

    /// A bearer token for each run. With `None` or an empty token, the run sends no credential:
    /// not even a fixed `Authorization` header.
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

    /// Like [`authorization_token_with_async`](Self::authorization_token_with_async), for an
    /// `async move` closure that captures something, such as a pool. Each call gets a clone of it.
    pub fn authorization_token_async<F>(
        self,
        function: impl FnOnce(RunContext<D>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<String>, BoxError>> + Send + 'static,
    {
        self.authorization_token_with_async(move |context| function.clone()(context))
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

    /// Like [`headers_with_async`](Self::headers_with_async), for an `async move` closure that
    /// captures something. Each call gets a clone of it.
    pub fn headers_async<F, H, N, V>(
        self,
        function: impl FnOnce(RunContext<D>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<H, BoxError>> + Send + 'static,
        H: IntoIterator<Item = (N, V)>,
        N: Into<String>,
        V: Into<Secret>,
    {
        self.headers_with_async(move |context| function.clone()(context))
    }

    /// The fixed header that a token function takes over, even in a run that gets no token.
    pub(super) fn replaced_header(&self) -> Option<&'static str> {
        let name =
            if self.settings.is_gateway() { UPSTREAM_AUTHORIZATION } else { "Authorization" };
        self.token_function.is_some().then_some(name)
    }
}

impl<D: Send + Sync + 'static> Mcp<D> {
    pub(super) async fn run_credentials(
        &self,
        context: &RunContext<D>,
        fixed_secrets: Arc<Scrubber>,
    ) -> Result<RunCredentials, Error> {
        let has_function = self.token_function.is_some() || self.headers_function.is_some();
        let renewal = has_function.then(|| -> Renewal {
            let held = Arc::new((self.clone(), context.clone()));
            Box::new(move || {
                let held = held.clone();
                Box::pin(async move { held.0.ask(&held.1).await })
            })
        });
        let mut credentials = RunCredentials::new(self.ask(context).await?, renewal, fixed_secrets);
        credentials.replaced_header = self.replaced_header();
        #[cfg(feature = "sign-in")]
        if let Some(source) = &self.sign_in {
            credentials.sign_in = Some(source.sign_in(context));
        }
        Ok(credentials)
    }

    async fn ask(&self, context: &RunContext<D>) -> Result<Credentials, Error> {
        let failed = |source| Error::Credentials { id: self.settings.name(), source };
        let mut credentials = self.settings.credentials.clone();
        if let Some(header) = self.replaced_header() {
            credentials.headers.retain(|name| !name.eq_ignore_ascii_case(header));
        }
        if let Some(function) = &self.token_function {
            let token = function(context, ()).await.map_err(failed)?;
            let token =
                token.filter(|text| !text.trim().is_empty()).map(|t| BearerToken::parse(&t));
            credentials.token = token.transpose().map_err(|error| failed(error.into()))?;
        }
        if let Some(function) = &self.headers_function {
            credentials.headers.extend(&function(context, ()).await.map_err(failed)?);
        }
        if let Some(token) = credentials.token.take_if(|_| self.settings.is_gateway()) {
            let value = format!("Bearer {}", token.expose());
            let inserted = credentials.headers.insert(UPSTREAM_AUTHORIZATION, value);
            inserted.map_err(|error| failed(error.into()))?;
        }
        Ok(credentials)
    }
}
