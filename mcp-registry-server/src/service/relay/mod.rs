//! What the gateway does between a caller and a server, whatever door the caller came through.
//!
//! A request passes `access`, borrows an `upstream` from the `pool`, and is sent by `calls` or
//! `requests`. `merged` finds the server behind a merged tool name.

mod access;
mod call_span;
mod calls;
mod client_sessions;
mod directory;
mod fault;
mod identity;
mod listing;
mod load;
mod merged;
mod notices;
mod pool;
mod requests;
mod surveys;
mod upstream;
mod vicinity;

use std::{sync::Arc, time::Duration};

use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::{
    access::{Caller, Scope, user_headers_for_connect},
    client_sessions::{ClientSession, Preferences},
    fault::Fault,
    load::Admission,
    notices::Listener,
    requests::{Ask, LogLevel, ServedTools},
};
use super::{Change, Registry};
use crate::GatewayConfig;

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// What one replica's gateway holds in memory.
pub(super) struct Relay {
    load: Arc<load::Load>,
    pool: Arc<pool::Pool>,
    directories: directory::Directories,
    vicinities: vicinity::Vicinities,
    surveys: surveys::Surveys,
    client_sessions: client_sessions::ClientSessions,
    /// Cancelled once requests have had their time to finish. It ends every upstream.
    halted: CancellationToken,
    _halt_on_drop: DropGuard,
}

impl Relay {
    pub(super) fn new(config: &GatewayConfig) -> Self {
        let halted = CancellationToken::new();
        Self {
            load: Arc::default(),
            pool: Arc::default(),
            directories: Default::default(),
            vicinities: Default::default(),
            surveys: surveys::Surveys::new(config),
            client_sessions: Default::default(),
            _halt_on_drop: halted.clone().drop_guard(),
            halted,
        }
    }

    pub(super) fn halt(&self) {
        self.halted.cancel();
    }
}

impl Registry {
    fn relay(&self) -> &Relay {
        &self.0.relay
    }

    fn gateway_config(&self) -> &GatewayConfig {
        &self.0.config.gateway
    }

    pub(super) fn start_relay(&self) {
        self.every(SWEEP_INTERVAL, async |registry| {
            let (relay, config) = (registry.relay(), registry.gateway_config());
            relay.pool.sweep(config.idle_timeout);
            relay.surveys.sweep(config.refresh_interval);
        });
        let (weak, mut changes) = (Arc::downgrade(&self.0), self.changes());
        let following = async move {
            loop {
                let change = match changes.recv().await {
                    Ok(change) => change,
                    Err(RecvError::Lagged(_)) => Change::Everything,
                    Err(RecvError::Closed) => return,
                };
                let Some(registry) = weak.upgrade().map(Self) else { return };
                registry.relay().directories.forget(&change);
                registry.retire_outdated(&change).await;
                registry.reload_client_sessions(&change).await;
            }
        };
        self.spawn_until_halted(following);
    }

    fn spawn_until_halted(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.relay().halted.clone().run_until_cancelled_owned(task);
        self.spawn(async move {
            task.await;
        });
    }
}
