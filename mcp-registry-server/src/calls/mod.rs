//! The way from a caller to a server, whatever door the caller came through.
//!
//! Every tool call takes the five steps in `tool_call`: resolve, authorize, admit, send, record.
//! The other `requests` take the middle three.

mod client_sessions;
mod log;
mod log_reports;
mod mailbox;
mod notice_relay;
mod notices;
mod permit;
mod rates;
mod requests;
mod search;
mod send;
mod sign_in_tools;
mod subscriptions;
mod suspended;
mod tool_call;
mod upstream_subscription;

use std::sync::Arc;

use mcp_core::Headers;

pub(crate) use self::{
    client_sessions::{ClientSession, ClientSessions, Preferences},
    notices::Listener,
    permit::Permit,
    requests::Description,
    search::ToolMode,
    send::{Asker, ClientRequest, edit},
};
use crate::{
    CallError, Config, Error, GatewayConfig,
    background::Background,
    catalog::Catalog,
    identity::Principal,
    metrics::Metrics,
    servers::{Caller, Server, Servers},
    store::Store,
    upstreams::Upstreams,
};

pub(crate) struct Calls {
    store: Arc<Store>,
    servers: Arc<Servers>,
    catalog: Arc<Catalog>,
    upstreams: Arc<Upstreams>,
    background: Background,
    config: GatewayConfig,
    quotas: Arc<permit::Quotas>,
    pub rates: Arc<rates::Rates>,
    pub log: Arc<log::CallLog>,
    pub sessions: Arc<ClientSessions>,
    pub mailbox: Arc<mailbox::Mailbox>,
}

/// What a caller has addressed.
#[derive(Clone)]
pub(crate) enum Scope {
    /// All servers of the project.
    Merged,
    Server(Arc<Server>),
}

/// Who sent one request and where to, and what it holds of the registry's limits.
#[derive(Clone)]
pub(crate) struct Context {
    pub caller: Caller,
    pub scope: Scope,
    pub permit: Arc<Permit>,
    /// The longest name of a tool that the client takes.
    pub max_name_length: Option<usize>,
    pub tool_mode: ToolMode,
}

impl Calls {
    pub fn start(
        store: &Arc<Store>,
        servers: &Arc<Servers>,
        (catalog, upstreams): (&Arc<Catalog>, &Arc<Upstreams>),
        metrics: &Arc<Metrics>,
        config: &Config,
        background: &Background,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            servers: servers.clone(),
            catalog: catalog.clone(),
            upstreams: upstreams.clone(),
            background: background.clone(),
            config: config.gateway.clone(),
            quotas: permit::Quotas::new(&config.gateway),
            rates: rates::Rates::start(store, background),
            log: log::CallLog::start(store, metrics, &config.gateway, background),
            mailbox: mailbox::Mailbox::start(store, background),
            sessions: ClientSessions::start(store, background),
        })
    }

    /// For a request to the server with this id or name, or else to all of them.
    pub async fn context(
        &self,
        who: Principal,
        server: Option<&str>,
        user_headers: Headers,
    ) -> Result<Context, Error> {
        let scope = match server {
            Some(server) => Scope::Server(self.servers.granted(&who, server).await?),
            None => Scope::Merged,
        };
        Ok(Context {
            permit: self.permit(Some(&who)),
            caller: Caller { who, user_headers, client: Default::default() },
            scope,
            max_name_length: None,
            tool_mode: ToolMode::Listed,
        })
    }
}

impl Context {
    pub fn who(&self) -> &Principal {
        &self.caller.who
    }

    /// Drops `work` when the caller's access ends, which cancels it at the server.
    async fn unless_revoked<T>(
        &self,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        self.while_allowed(|_| true, work).await
    }

    /// Likewise, and also when the caller's rights change so that `is_allowed` fails.
    async fn while_allowed<T>(
        &self,
        is_allowed: impl Fn(&Principal) -> bool,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        tokio::select! {
            biased;
            () = self.who().until_access_lost(is_allowed) => Err(CallError::Revoked),
            outcome = work => outcome,
        }
    }
}
