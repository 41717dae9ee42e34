//! The life of one session with a server: its start, its watch for changed tools, and its end.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use mcp_core::connect::{Interests, Session, Subscription};
use tokio::time::{sleep, timeout};
use tracing::{Instrument, Span};

use super::{
    Fault, LogLevel,
    access::Access,
    listing::Listings,
    pool::{Slot, Wait},
};
use crate::{
    Error, Server,
    service::{Registry, Shared},
};

/// A server that announces changes without end is listed no more often than this.
const NOTICE_PAUSE: Duration = Duration::from_millis(100);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);
/// How long requests that closing has failed get to record that.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(super) struct Upstream {
    pub session: Session,
    pub listings: Listings,
    /// The key whose own credentials the session has, if it has any.
    pub person: Option<i64>,
    /// The lowest level that an older server has been asked to log.
    pub log_level: parking_lot::Mutex<Option<LogLevel>>,
    server_name: String,
    is_process: bool,
}

impl Upstream {
    /// What callers are told while it waits to be restarted.
    pub fn loss(&self) -> Fault {
        let name = &self.server_name;
        Fault::failed(format!("MCP server `{name}` has stopped, and will be tried again shortly"))
    }

    /// Listening to an older child costs nothing. Anything else is asked only if it has offered.
    async fn subscribe(&self) -> Option<Subscription> {
        let server = self.session.server();
        let capabilities: serde_json::Value = server.capabilities.parse().unwrap_or_default();
        let is_free = self.is_process && !server.is_modern();
        if !is_free && capabilities["tools"]["listChanged"] != true {
            return None;
        }
        self.session.subscribe(Interests { tools: true, ..Default::default() }).await.ok()
    }
}

impl Registry {
    /// Starts the task that owns the upstream of `slot`, so that no caller's hanging up can harm it.
    pub(super) fn start_upstream(&self, slot: Arc<Slot>, access: Access, wait: Wait) {
        let (registry, weak) = (self.clone(), Arc::downgrade(&self.0));
        let (pool, halted) = (self.relay().pool.clone(), self.relay().halted.clone());
        let limits = self.0.config.limits;
        let starting = slot.leases.token();
        let asking = Span::current();
        self.spawn(async move {
            let opening = registry.open_upstream(access, wait).instrument(asking);
            let opened = halted.run_until_cancelled(opening).await;
            drop(registry);
            match opened.unwrap_or_else(|| Err(Fault::failed("the registry is stopping".into()))) {
                Err(fault) => {
                    pool.fail(&slot, fault.clone());
                    let _ = slot.started.set(Err(fault));
                }
                Ok((upstream, notices)) => {
                    let session = upstream.session.clone();
                    if !session.is_stateful() {
                        pool.share(&slot);
                    }
                    let _ = slot.started.set(Ok(upstream));
                    drop(starting);
                    slot.leases.close();
                    let serving = async {
                        slot.retired.run_until_cancelled(watch(&weak, &slot, notices)).await;
                        pool.retire(&slot);
                        let longest_request = limits.connect_timeout * 2 + limits.call_timeout;
                        let _ = timeout(longest_request, slot.leases.wait()).await;
                    };
                    halted.run_until_cancelled(serving).await;
                    pool.retire(&slot);
                    session.close().await;
                    let _ = timeout(LAST_WORDS, slot.leases.wait()).await;
                }
            }
            pool.remove(&slot);
        });
    }

    async fn open_upstream(
        &self,
        access: Access,
        wait: Wait,
    ) -> Result<(Upstream, Option<Subscription>), Fault> {
        if let Some(replaced) = wait.replaced {
            replaced.gone.cancelled().await;
        }
        if !wait.pause.is_zero() {
            sleep(wait.pause).await;
        }
        let server = &access.server;
        let opened = self.open_session(server, &access.user_headers).await;
        let upstream = Upstream {
            session: opened.map_err(|failure| Fault::unreached(server, failure))?,
            listings: Listings::default(),
            person: access.is_personal().then(|| access.who.key_id()),
            log_level: Default::default(),
            server_name: server.settings.name.clone(),
            is_process: server.settings.http().is_none(),
        };
        let notices = upstream.subscribe().await;
        Ok((upstream, notices))
    }

    /// The slot's server, unless it has been edited or deleted since the slot was made.
    pub(super) async fn current_server(&self, slot: &Slot) -> Result<Option<Arc<Server>>, Error> {
        let server = self.held_server(&slot.project_id, &slot.server_id).await?;
        Ok(server.filter(|server| server.revision == slot.revision()))
    }
}

/// Lists the tools again after each notice and at intervals. It ends when the record is outdated.
async fn watch(
    registry: &Weak<Shared>,
    slot: &Slot,
    mut notices: Option<Subscription>,
) -> Option<()> {
    let (registry, upstream) = (|| registry.upgrade().map(Registry), slot.upstream()?);
    let interval = registry()?.gateway_config().refresh_interval;
    // An edit may have slipped in between the request's reading of the record and the slot's making.
    if let Ok(None) = registry()?.current_server(slot).await {
        return None;
    }
    loop {
        let notice = async {
            match &mut notices {
                Some(notices) => notices.next().await,
                None => std::future::pending().await,
            }
        };
        let heard = timeout(interval, notice).await;
        if heard.is_ok() {
            upstream.listings.outdate();
        }
        if let Ok(None) = heard {
            notices = None;
            sleep(RESUBSCRIBE_PAUSE).await;
        }
        // Any request would restart it, which is for the pool to decide.
        if !upstream.session.is_alive() {
            continue;
        }
        if notices.is_none() {
            notices = upstream.subscribe().await;
        }
        let registry = registry()?;
        if let Ok(server) = registry.current_server(slot).await {
            let _ = registry.refresh(upstream, &*server?).await;
        }
        drop(registry);
        sleep(NOTICE_PAUSE).await;
    }
}
