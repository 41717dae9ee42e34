use std::{fmt, sync::Arc};

use futures_util::FutureExt;

use super::{Connector, answers::with_defaults};
use crate::{
    Headers, Json, JsonObject, Limits,
    connect::{
        auth::TokenSource,
        policy::Trust,
        transport::{Answers, Sink, Target},
    },
    protocol::{Notification, Question, RpcError},
};

/// The settings of a [`Session`](super::Session). Clone one to open several sessions that differ a little.
#[derive(Clone)]
#[must_use]
pub struct SessionBuilder {
    pub(super) connector: Connector,
    pub(super) target: Target,
    pub(super) name: Arc<str>,
    pub(super) trust: Trust,
    pub(super) limits: Limits,
    pub(super) tokens: Option<Arc<dyn TokenSource>>,
    #[cfg(feature = "sign-in")]
    pub(super) sign_in: Option<crate::connect::SignIn>,
    pub(super) answers: Answers,
    pub(super) capabilities: JsonObject,
    pub(super) on_notification: Option<Sink>,
    pub(super) log_level: Option<String>,
    pub(super) reuse_connections: bool,
    pub(super) prefers_legacy: bool,
    pub(super) output: Option<tokio::sync::watch::Sender<String>>,
}

impl Connector {
    /// Starts to describe a session. Nothing happens until [`SessionBuilder::connect`].
    pub fn session(&self, target: impl Into<Target>) -> SessionBuilder {
        let target = target.into();
        SessionBuilder {
            name: target.label().into(),
            limits: self.limits(),
            connector: self.clone(),
            target,
            trust: Trust::default(),
            tokens: None,
            #[cfg(feature = "sign-in")]
            sign_in: None,
            answers: Answers::default(),
            capabilities: JsonObject::new(),
            on_notification: None,
            log_level: None,
            reuse_connections: true,
            prefers_legacy: false,
            output: None,
        }
    }
}

impl SessionBuilder {
    /// What errors and spans call the server, in place of its host or command.
    pub fn name(mut self, name: impl AsRef<str>) -> Self {
        self.name = name.as_ref().into();
        self
    }

    /// Says who vouches for the target. It is checked where sockets open and processes start.
    pub fn trust(mut self, trust: Trust) -> Self {
        self.trust = trust;
        self
    }

    /// Replaces the connector's limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Adds to an HTTP target's headers, replacing those of the same name. Other targets have none.
    pub fn headers(mut self, headers: &Headers) -> Self {
        if let Some(http) = self.target.http_mut() {
            http.headers.extend(headers);
        }
        self
    }

    /// Gets an HTTP target's bearer token from `source`.
    pub fn token_source(mut self, source: Arc<dyn TokenSource>) -> Self {
        self.tokens = Some(source);
        self
    }

    /// Signs a person in when an HTTP target asks for it. A token source, or the target's own
    /// client credentials or `Authorization` header, come first.
    #[cfg(feature = "sign-in")]
    pub fn sign_in(mut self, sign_in: crate::connect::SignIn) -> Self {
        self.sign_in = Some(sign_in);
        self
    }

    /// Declares that we answer this kind of question. `handler` takes the request's `params` and
    /// returns its result, or a reason that the server is told. For rmcp's types, wrap it in
    /// [`typed`](super::typed).
    pub fn answer<F>(
        mut self,
        question: Question,
        handler: impl Fn(Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Json, String>> + Send + 'static,
    {
        let answer = move |question, params: Json| {
            let answering = handler(params.clone()).map(move |outcome| {
                let answer = outcome.map_err(|why| RpcError::new(RpcError::INTERNAL, why))?;
                let is_form = question == Question::Elicitation;
                Ok(is_form.then(|| with_defaults(&params, &answer)).flatten().unwrap_or(answer))
            });
            answering.boxed()
        };
        self.answers.set(question, Arc::new(answer));
        self
    }

    /// Declares these client capabilities, such as `elicitation` or `extensions`, beside those that
    /// [`answer`](Self::answer) declares. A gateway gives its caller's.
    pub fn capabilities(mut self, capabilities: JsonObject) -> Self {
        self.capabilities = capabilities;
        self
    }

    /// Passes on, in order, the notifications that no [`Request::notify`](super::Request::notify)
    /// takes. `handler` must not block. For change notices use [`Session::subscribe`](super::Session::subscribe).
    pub fn on_notification(
        mut self,
        handler: impl Fn(Notification) + Send + Sync + 'static,
    ) -> Self {
        self.on_notification = Some(Arc::new(handler));
        self
    }

    /// Speaks a legacy revision to a server that speaks both kinds. Some can ask their questions
    /// only then, as FastMCP's `ctx.elicit` does.
    pub fn prefer_legacy(mut self) -> Self {
        self.prefers_legacy = true;
        self
    }

    /// Keeps `output` at the end of what a command has written to its standard error, with secrets
    /// masked, for as long as that has a receiver.
    pub fn report_output(mut self, output: tokio::sync::watch::Sender<String>) -> Self {
        self.output = Some(output);
        self
    }

    /// Asks the server for log messages of this level (`debug`, `info`, …) and above.
    pub fn log_level(mut self, level: impl Into<String>) -> Self {
        self.log_level = Some(level.into());
        self
    }

    /// Opens a new HTTP connection for each request, for a server that is slow or unreliable on a
    /// reused one.
    pub fn without_connection_reuse(mut self) -> Self {
        self.reuse_connections = false;
        self
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
