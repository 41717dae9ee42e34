//! The processes and sessions through which servers are reached.
//!
//! A request borrows an [`Upstream`] from the `pool` with a [`Lease`]. Each upstream has a task of
//! its own in `lifecycle`, which opens its `session` and ends it.

mod failure;
mod health;
mod leasing;
mod lifecycle;
mod listing;
mod masker;
mod outcomes;
mod pool;
mod pool_key;
mod session;
mod sign_in;
mod slot;
mod token_store;
mod upstream;

use std::{sync::Arc, time::Duration};

use mcp_core::{Limits, connect::Connector};
use tokio::sync::mpsc;

use self::pool::Pool;
pub(crate) use self::{
    listing::Listing,
    masker::Masker,
    pool::Unavailable,
    pool_key::{Owner, PoolKey},
    slot::{Lease, Purpose, Slot},
    upstream::{LogLevel, Upstream},
};
use crate::{
    Config,
    background::Background,
    metrics::Metrics,
    servers::{Server, Servers},
    store::{Change, Changes, Store},
};

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Upstreams {
    store: Arc<Store>,
    servers: Arc<Servers>,
    background: Background,
    connector: Connector,
    limits: Limits,
    pool: Pool,
    /// How the registry signs its requests, so that its gateway knows one that comes back to it.
    pub via: String,
    started: mpsc::UnboundedSender<Arc<Slot>>,
}

impl Upstreams {
    /// The receiver gets each upstream once it has started.
    pub fn start(
        store: &Arc<Store>,
        servers: &Arc<Servers>,
        metrics: &Arc<Metrics>,
        config: &Config,
        background: &Background,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Arc<Slot>>) {
        let (started, receiver) = mpsc::unbounded_channel();
        let upstreams = Arc::new(Self {
            store: store.clone(),
            servers: servers.clone(),
            background: background.clone(),
            connector: config.connector(&servers.commands.confinement),
            limits: config.limits,
            pool: Pool::new(config.gateway.clone(), metrics.clone()),
            via: format!("1.1 mcp-registry-{:.13}", store.info.id),
            started,
        });
        background.every(SWEEP_INTERVAL, &upstreams, async |upstreams| upstreams.pool.sweep());
        background.every(SWEEP_INTERVAL, &upstreams, async |it| it.pool.retire_orphans().await);
        background.spawn_until_halted(upstreams.clone().retire_outdated(store.changes()));
        (upstreams, receiver)
    }

    /// The registry's limits, with the server's own deadlines in their place.
    pub fn limits_of(&self, server: &Server) -> Limits {
        let (mut limits, seconds) = (self.limits, |it: u32| Duration::from_secs(it.into()));
        limits.connect_timeout =
            server.settings.connect_timeout_seconds.map_or(limits.connect_timeout, seconds);
        limits.call_timeout =
            server.settings.call_timeout_seconds.map_or(limits.call_timeout, seconds);
        limits
    }

    /// The slot's server, unless it has been edited or deleted since the slot was made.
    pub async fn current_server(&self, slot: &Slot) -> Result<Option<Arc<Server>>, crate::Error> {
        let server = self.servers.with_id(&slot.project_id, &slot.server_id).await?;
        Ok(server.filter(|server| server.revision == slot.key().revision))
    }

    async fn retire_outdated(self: Arc<Self>, mut changes: Changes<Change>) {
        loop {
            let change = changes.next().await;
            let concerned = self.pool.open_slots(|slot| match &change {
                Change::Server { id, .. } => slot.server_id == *id,
                Change::ProjectDeleted { id } => slot.project_id == *id,
                Change::Everything => true,
                _ => false,
            });
            match &change {
                Change::Server { project_id, id, .. } if self.pool.health.is_tracking(id) => {
                    if let Ok(None) = self.servers.with_id(project_id, id).await {
                        self.pool.health.forget(|_, server_id| server_id == id);
                    }
                }
                Change::ProjectDeleted { id } => {
                    self.pool.health.forget(|project_id, _| project_id == id)
                }
                _ => {}
            }
            for slot in concerned {
                if let Ok(None) = self.current_server(&slot).await {
                    self.retire(&slot);
                }
            }
        }
    }
}
