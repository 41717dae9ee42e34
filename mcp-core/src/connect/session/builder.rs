use std::{fmt, sync::Arc};

use futures_util::FutureExt;

use crate::connect::{
    Connector, Error, Notification, Question, Session, Target, TokenSource, Trust,
    session::questions::Answers, session::request::Sink, transport::target::Kind,
};
use crate::{Headers, Json, Limits, Transport};

/// The settings of a [`Session`]. Clone one to open several sessions that differ a little.
#[derive(Clone)]
#[must_use]
pub struct SessionBuilder {
    pub(crate) connector: Connector,
    pub(crate) target: Target,
    pub(crate) name: Arc<str>,
    pub(crate) trust: Trust,
    pub(crate) limits: Limits,
    pub(crate) tokens: Option<Arc<dyn TokenSource>>,
    #[cfg(feature = "sign-in")]
    pub(crate) sign_in: Option<crate::connect::SignIn>,
    pub(crate) answers: Answers,
    pub(crate) on_notification: Option<Sink>,
    pub(crate) log_level: Option<String>,
    pub(crate) reuse_connections: bool,
}

impl SessionBuilder {
    pub(crate) fn new(connector: Connector, target: Target) -> Self {
        Self {
            name: target.label().into(),
            limits: connector.limits(),
            connector,
            target,
            trust: Trust::default(),
            tokens: None,
            #[cfg(feature = "sign-in")]
            sign_in: None,
            answers: Answers::default(),
            on_notification: None,
            log_level: None,
            reuse_connections: true,
        }
    }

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
        if let Kind::Transport(Transport::Http(http)) = &mut self.target.0 {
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
    /// returns its result, or a reason that the server is told.
    pub fn answer<F>(
        mut self,
        question: Question,
        handler: impl Fn(Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Json, String>> + Send + 'static,
    {
        self.answers.set(question, Arc::new(move |params| handler(params).boxed()));
        self
    }

    /// Passes on, in order, the notifications that no [`Request::notify`](crate::connect::Request::notify)
    /// takes. `handler` must not block. For change notices use [`Session::subscribe`].
    pub fn on_notification(
        mut self,
        handler: impl Fn(Notification) + Send + Sync + 'static,
    ) -> Self {
        self.on_notification = Some(Arc::new(handler));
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

    /// Launches or reaches the server and agrees on a protocol revision.
    pub async fn connect(self) -> Result<Session, Error> {
        Box::pin(Session::open(self)).await
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
