//! Opening and closing a toolset's session: where credentials become a connection.

use std::{
    future::ready,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures_util::FutureExt;
use mcp_core::{
    BearerToken, Headers,
    connect::{
        self, Connector, Interests, Rejection, Session, SessionBuilder, Subscription, Target,
        TokenSource, ToolList,
    },
};
use tokio::{sync::Mutex, task::coop::unconstrained};
use tokio_util::task::AbortOnDropHandle;

use super::{McpToolset, cache::Changes};
use crate::{BoxFuture, Error, credentials::RunCredentials};

#[derive(Default)]
pub(super) struct State {
    /// Set if the session belongs to one run, and not to the application.
    pub run: Option<RunScope>,
    open: Mutex<Open>,
    pub changes: Arc<Changes>,
}

pub(super) struct RunScope {
    id: String,
    pub credentials: Arc<RunCredentials>,
    /// `Some(None)` if the server has no notices to give.
    notices: Mutex<Option<Option<Subscription>>>,
}

#[derive(Default)]
struct Open {
    /// With the headers that it was opened with.
    session: Option<(Session, Headers)>,
    /// The session from before the headers were renewed, which may still have calls under way.
    replaced: Option<Session>,
    listener: Option<AbortOnDropHandle<()>>,
}

impl State {
    pub async fn close(&self) {
        // A session gives its open requests time to end, and a subscription never does.
        if let Some(run) = &self.run {
            run.notices.lock().await.take();
        }
        let mut open = self.open.lock().await;
        let Open { session, replaced, listener } = std::mem::take(&mut *open);
        if let Some(listener) = listener {
            listener.abort();
            drop(listener.await);
        }
        for session in replaced.into_iter().chain(session.map(|(session, _)| session)) {
            session.close().await;
        }
        self.changes.count_all();
    }
}

impl McpToolset {
    /// Whether the application holds a session open, which runs without credentials may share.
    pub(crate) async fn is_open(&self) -> bool {
        self.state.open.lock().await.session.is_some()
    }

    /// A toolset with the same settings, whose session belongs to one run.
    pub(crate) fn for_run(&self, id: &str, credentials: Arc<RunCredentials>) -> Self {
        let run = Some(RunScope { id: id.into(), credentials, notices: Mutex::default() });
        Self { config: self.config.clone(), state: Arc::new(State { run, ..State::default() }) }
    }

    pub(crate) async fn end_run(&self) {
        if self.state.run.is_some() {
            self.close().await;
        }
    }

    fn credentials(&self) -> Option<&Arc<RunCredentials>> {
        Some(&self.state.run.as_ref()?.credentials)
    }

    fn session_name(&self) -> &str {
        self.state.run.as_ref().map_or_else(|| self.id_and_filter().name(), |run| &run.id)
    }

    /// The target, less any fixed header that the run's token function has taken over.
    fn session_target(&self) -> Result<Target, Error> {
        let replaced = self.credentials().and_then(|it| it.replaced_header);
        Ok(match self.http().zip(replaced) {
            Some((http, header)) if http.headers.get(header).is_some() => {
                let mut http = http.clone();
                http.headers.retain(|name| !name.eq_ignore_ascii_case(header));
                http.into()
            }
            _ => self.check()?.clone(),
        })
    }

    fn session_builder(&self, headers: &Headers) -> Result<SessionBuilder, Error> {
        let config = &self.config;
        let connector = config.connector.as_ref().unwrap_or_else(|| Connector::shared());
        let mut limits = connector.limits();
        limits.connect_timeout = config.connect_timeout.unwrap_or(limits.connect_timeout);
        limits.call_timeout = config.call_timeout.unwrap_or(limits.call_timeout);
        let session = connector.session(self.session_target()?).name(self.session_name());
        let mut session = session.limits(limits).headers(headers);
        match self.credentials().map(|it| (it, &**it)) {
            #[cfg(feature = "sign-in")]
            Some((it, RunCredentials { sign_in: Some((_, sign_in)), .. }))
                if it.current().token.is_none() =>
            {
                session = session.sign_in((**sign_in).clone());
            }
            Some((it, _)) if it.may_have_token() => session = session.token_source(it.clone()),
            _ => {}
        }
        Ok(config.handlers.install(session, self.state.changes.clone()))
    }

    pub(super) async fn session(&self) -> Result<Session, Error> {
        let connect = async |builder: SessionBuilder| Ok((builder.connect().await?, ()));
        Ok(self.open(connect).await?.0)
    }

    /// The session and its tools. On first contact over HTTP, the two take one round trip.
    pub(super) async fn session_and_tools(
        &self,
        earlier: &ToolList,
    ) -> Result<(Session, ToolList), Error> {
        let (session, tools) = match self.http() {
            Some(_) => self.open(|builder| builder.connect_and_list(earlier)).await?,
            // A command must be kept even if its listing fails, so that closing can wait for it.
            None => (self.session().await?, None),
        };
        let tools = match tools {
            Some(tools) => tools,
            None => session.list_tools_again(earlier).await.map_err(|it| self.failed(it))?,
        };
        Ok((session, tools))
    }

    /// The open session, or a new one with what else `connect` gave. A renewed token keeps the
    /// session, and renewed headers need another.
    async fn open<T, F>(
        &self,
        connect: impl FnOnce(SessionBuilder) -> F,
    ) -> Result<(Session, Option<T>), Error>
    where
        F: Future<Output = Result<(Session, T), connect::Error>>,
    {
        let mut open = self.state.open.lock().await;
        let none = Headers::new();
        let headers = self.credentials().map_or(&none, |it| &it.current().headers);
        if let Some((session, _)) = open.session.as_ref().filter(|(_, sent)| sent == headers) {
            return Ok((session.clone(), None));
        }
        let connected = Box::pin(connect(self.session_builder(headers)?)).await;
        let (session, extra) = connected.map_err(|error| self.failed(error))?;
        open.replaced =
            open.session.replace((session.clone(), headers.clone())).map(|(old, _)| old);
        Ok((session, Some(extra)))
    }

    /// Connects, and subscribes to the change notices that keep the application's lists fresh.
    pub(super) async fn listen_for_changes(&self) -> Result<(), Error> {
        let session = self.session().await?;
        let mut open = self.state.open.lock().await;
        if session.is_alive() && open.listener.as_ref().is_some_and(|task| !task.is_finished()) {
            return Ok(());
        }
        let (changes, handlers) = (self.state.changes.clone(), self.config.handlers.clone());
        open.listener = None;
        changes.count_all();
        let interests =
            Interests { tools: true, prompts: true, resources: true, ..Default::default() };
        // Without a subscription nothing is reused, since each listing then comes by here again.
        if let Ok(mut notices) = session.subscribe(interests).await {
            open.listener = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                while let Some(notice) = notices.next().await {
                    changes.count(&notice);
                    handlers.list_changed(&notice);
                }
                changes.count_all();
            })));
        }
        Ok(())
    }

    /// Does a run's `call`, and notes any change of tools that the server announces meanwhile.
    /// It subscribes only now, and only if the server says that its tools change.
    pub(crate) async fn watching_tools<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let Some(run) = &self.state.run else { return call.await };
        let mut notices = run.notices.lock().await;
        if notices.is_none() {
            *notices = Some(Box::pin(subscribe_to_tools(self.session().await?)).await);
        }
        drop(notices);
        let outcome = call.await;
        let mut notices = run.notices.lock().await;
        while let Some(Some(subscription)) = &mut *notices
            && let Some(notice) = unconstrained(subscription.next()).now_or_never()
        {
            self.state.changes.tools.fetch_add(1, Relaxed);
            if notice.is_none() {
                *notices = None;
            }
        }
        outcome
    }

    pub(super) fn failed(&self, error: connect::Error) -> Error {
        let status =
            if self.is_refused_behind_gateway(&error) { Some(401) } else { error.status() };
        match status {
            Some(status @ (401 | 403)) if !error.may_have_run() => Error::Unauthorized {
                id: self.session_name().into(),
                status,
                reason: error.reason().into(),
            },
            _ => Error::Server(error),
        }
    }

    /// A gateway keeps HTTP 401 for its own key. If its upstream refuses the caller's token, it says
    /// so in an error's data.
    fn is_refused_behind_gateway(&self, error: &connect::Error) -> bool {
        let data = error.rpc().and_then(|rpc| rpc.data.as_ref()?.parse::<serde_json::Value>().ok());
        self.is_gateway() && data.is_some_and(|data| data["reason"] == "upstream_unauthorized")
    }
}

async fn subscribe_to_tools(session: Session) -> Option<Subscription> {
    let capabilities: serde_json::Value = session.server().capabilities.parse().ok()?;
    if capabilities["tools"]["listChanged"] != true {
        return None;
    }
    session.subscribe(Interests { tools: true, ..Interests::default() }).await.ok()
}

impl TokenSource for RunCredentials {
    fn token(&self) -> BoxFuture<'_, Result<Option<BearerToken>, connect::Error>> {
        Box::pin(ready(Ok(self.current().token.clone())))
    }

    /// The run itself renews, since it may renew the headers too.
    fn refused<'a>(&'a self, _: &'a Rejection) -> BoxFuture<'a, Result<bool, connect::Error>> {
        Box::pin(ready(Ok(false)))
    }
}
