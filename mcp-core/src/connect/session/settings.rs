use std::{sync::Arc, time::Duration};

use rmcp::model::Implementation;
use tokio::time::Instant;
use tracing::Span;

use super::{SessionBuilder, connector::Connector, spans};
use crate::{
    Json, JsonObject,
    connect::{
        Error,
        auth::{self, ClientTokens, TokenSource},
        context::Context,
        redact::Redactor,
        transport::Dialer,
    },
    json::member,
    protocol::{Question, TASKS_EXTENSION, meta, revision},
};

/// What stays the same for the life of a session, however often it reconnects.
pub(super) struct Settings {
    pub context: Arc<Context>,
    pub dialer: Dialer,
    pub connector: Connector,
    pub client_tokens: Option<Arc<ClientTokens>>,
    /// Whether the session gets tokens that its caller never sees.
    pub fetches_tokens: bool,
    /// What we declare to a server of a legacy revision.
    pub capabilities: JsonObject,
    /// What each request to a modern server says about us.
    pub modern_meta: Json,
    pub log_level: Option<String>,
    pub prefers_legacy: bool,
}

impl Settings {
    pub fn new(builder: SessionBuilder) -> Self {
        let SessionBuilder { connector, mut target, mut capabilities, answers, .. } = builder;
        let context = Arc::new(Context {
            name: builder.name,
            limits: builder.limits,
            trust: builder.trust,
            pools: connector.0.pools.clone(),
            redactor: Redactor::new(target.transport().cloned()),
            tasks: Default::default(),
            closed: Default::default(),
            output: builder.output,
            http: Default::default(),
        });

        let server = target.http_mut().filter(|_| builder.tokens.is_none());
        let server =
            server.map(|http| auth::Server { context: context.clone(), http: http.clone() });
        let client_tokens = server.as_ref().and_then(|server| {
            ClientTokens::new(server, connector.0.azure_authority.as_ref()).map(Arc::new)
        });
        let fetched = client_tokens.clone().map(|it| it as Arc<dyn TokenSource>);
        #[cfg(feature = "sign-in")]
        let fetched = fetched.or_else(|| builder.sign_in?.token_source(server?));

        for question in Question::ALL.into_iter().filter(|&it| answers.has(it)) {
            capabilities.entry(question.capability().into()).or_insert_with(Json::empty_object);
        }
        Self {
            fetches_tokens: fetched.is_some(),
            dialer: Dialer {
                context: context.clone(),
                target,
                launch: connector.0.launch.clone(),
                tokens: builder.tokens.or(fetched),
                reuse_connections: builder.reuse_connections,
                answers,
                on_notification: builder.on_notification,
            },
            modern_meta: modern_meta(capabilities.clone(), builder.log_level.as_deref()),
            log_level: builder.log_level,
            prefers_legacy: builder.prefers_legacy,
            context,
            connector,
            client_tokens,
            capabilities,
        }
    }

    /// Gives `work` a deadline, which stands still while a person is signing in.
    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let paused =
            || self.dialer.tokens.as_ref().map_or(Duration::ZERO, |it| it.waited_for_user());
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

    pub fn issuer(&self) -> Option<&str> {
        self.client_tokens.as_ref()?.issuer()
    }

    /// Records `error` on `span`, and makes it fit to show.
    pub fn report(&self, error: Error, span: &Span) -> Error {
        spans::fail(span, &error);
        error
            .with_issuer(self.issuer())
            .finish(&self.context.name, &self.context.redactor.scrubber())
    }
}

pub(super) fn client_info() -> Json {
    Json::of(&Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
}

fn modern_meta(mut capabilities: JsonObject, log_level: Option<&str>) -> Json {
    let mut extensions: JsonObject = member(&capabilities, "extensions").unwrap_or_default();
    extensions.entry(TASKS_EXTENSION.into()).or_insert_with(Json::empty_object);
    capabilities.insert("extensions".into(), Json::of(&extensions));
    let mut meta = JsonObject::from([
        (meta::PROTOCOL_VERSION.into(), Json::of(&revision::MODERN)),
        (meta::CLIENT_INFO.into(), client_info()),
        (meta::CLIENT_CAPABILITIES.into(), Json::of(&capabilities)),
    ]);
    meta.extend(log_level.map(|level| (meta::LOG_LEVEL.into(), Json::of(level))));
    Json::of(&meta)
}
