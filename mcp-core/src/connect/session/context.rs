use std::{sync::Arc, time::Duration};

use tokio::{sync::OnceCell, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Span;
use url::Url;

use crate::connect::{
    Error, SessionBuilder,
    auth::{self, ClientTokens},
    redact::Redactor,
    session::spans,
    transport::web::Web,
};

/// What the connections of one session have in common.
pub(crate) struct Context {
    pub settings: SessionBuilder,
    pub redactor: Redactor,
    pub tasks: TaskTracker,
    pub closed: CancellationToken,
    pub client_tokens: Option<Arc<ClientTokens>>,
    web: OnceCell<Web>,
}

impl Context {
    pub fn new(mut settings: SessionBuilder) -> Arc<Self> {
        Arc::new_cyclic(|context| Self {
            client_tokens: auth::equip(&mut settings, context),
            redactor: Redactor::new(settings.target.transport().cloned()),
            settings,
            tasks: TaskTracker::new(),
            closed: CancellationToken::new(),
            web: OnceCell::new(),
        })
    }

    /// The session's HTTP. How far it may reach is settled at first use, for good.
    pub async fn web(&self, server: &Url) -> Result<&Web, Error> {
        let pools = &self.settings.connector.0.pools;
        self.web.get_or_try_init(|| Web::for_server(pools, server, self.settings.trust)).await
    }

    pub fn reached_open_network(&self) -> bool {
        self.web.get().is_some_and(Web::is_open)
    }

    /// Starts a task that closing waits for. Outside a runtime, as in a late drop, it does nothing.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.spawn_on(task, &runtime);
        }
    }

    /// Gives `work` a deadline, which stands still while a person is signing in.
    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let paused =
            || self.settings.tokens.as_ref().map_or(Duration::ZERO, |it| it.waited_for_user());
        let (started, paused_before) = (Instant::now(), paused());
        let mut work = std::pin::pin!(work);
        let mut remaining = limit;
        loop {
            if let Ok(outcome) = tokio::time::timeout(remaining, &mut work).await {
                return outcome;
            }
            let spent = started.elapsed().saturating_sub(paused().saturating_sub(paused_before));
            remaining = limit.saturating_sub(spent);
            if remaining.is_zero() {
                return Err(Error::timeout(limit));
            }
        }
    }

    pub fn fetches_tokens(&self) -> bool {
        #[cfg(feature = "sign-in")]
        if self.settings.sign_in.is_some() {
            return true;
        }
        self.client_tokens.is_some()
    }

    pub fn issuer(&self) -> Option<&str> {
        self.client_tokens.as_ref()?.issuer()
    }

    pub fn report(&self, error: Error, span: &Span) -> Error {
        spans::fail(span, &error);
        error.with_issuer(self.issuer()).finish(&self.settings.name, &self.redactor)
    }
}
