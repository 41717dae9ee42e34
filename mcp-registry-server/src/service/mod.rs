//! Every rule of the registry, as methods of [`Registry`] that take who is asking.

mod batch;
mod cache;
mod call_log;
mod changes;
mod compare;
mod connect;
mod definitions;
mod keys;
mod lookup;
mod principal;
mod projects;
mod relay;
mod review;
mod servers;
mod sign_ins;
mod standing;
mod succession;

use std::{sync::Arc, time::Duration};

use mcp_core::{connect::Connector, registry::InvalidInput};
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{cache::Cache, changes::Feed, compare::WrongGuesses, principal::Authenticator};
pub(crate) use self::{
    call_log::CallRecord,
    connect::ConnectFailure,
    relay::{
        Admission, Ask, Caller, ClientSession, Fault, Listener, LogLevel, Preferences, Scope,
        ServedTools,
    },
    review::Review,
    sign_ins::SIGN_IN_SECONDS,
    standing::Standing,
};
pub use self::{changes::Change, principal::Principal, servers::Server};
use crate::{
    Config, EncryptionKey, OpenError,
    metrics::Metrics,
    store::{IfAbsent, Store},
};

/// An open registry: its data and its rules. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    config: Config,
    encryption_key: EncryptionKey,
    store: Store,
    cache: Cache,
    feed: Feed,
    authenticator: Authenticator,
    connector: Connector,
    connects: Semaphore,
    wrong_guesses: WrongGuesses,
    metrics: Metrics,
    relay: relay::Relay,
    backlog: call_log::Backlog,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Registry {
    /// Opens the database, making it and the default project if this is the first start.
    pub async fn open(config: Config) -> Result<Self, OpenError> {
        Self::open_with(config, IfAbsent::Create).await
    }

    pub(crate) async fn open_with(config: Config, if_absent: IfAbsent) -> Result<Self, OpenError> {
        let authenticator = Authenticator::new(config.operator_key.as_ref())?;
        let (store, encryption_key) = Store::open_with_key(&config, if_absent).await?;
        let registry = Self(Arc::new(Shared {
            feed: Feed::starting_at(store.last_change().await?),
            cache: Cache::default(),
            connector: config.connector(),
            connects: Semaphore::new(config.max_connects.min(Semaphore::MAX_PERMITS)),
            wrong_guesses: WrongGuesses::default(),
            metrics: Metrics::new(),
            relay: relay::Relay::new(&config.gateway),
            backlog: call_log::Backlog::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            authenticator,
            encryption_key,
            store,
            config,
        }));
        registry.every(changes::POLL_INTERVAL, |registry| async move { registry.poll().await });
        let save_key_uses = |registry: Self| async move { registry.save_key_uses().await };
        registry.every(Duration::from_secs(1), save_key_uses);
        registry.start_relay();
        registry.start_call_log();
        Ok(registry)
    }

    /// Ends the event streams, for which an application's graceful shutdown would wait for ever.
    /// Call it when the application stops taking connections. Calls under way go on.
    pub fn begin_shut_down(&self) {
        self.0.stopping.cancel();
    }

    /// Ends the background work, waits for launched commands to exit, and closes the database.
    pub async fn shut_down(&self) {
        self.begin_shut_down();
        self.0.relay.halt();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        self.save_calls().await;
        self.save_key_uses().await;
        self.0.store.close().await;
    }

    /// What the registry was opened with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// A signing key for one purpose. Every replica derives the same one.
    pub(crate) fn signing_key(&self, purpose: &str) -> [u8; 32] {
        self.0.encryption_key.derive(&format!("signing {purpose}"))
    }

    /// This replica's metrics, in the text format that Prometheus reads. For operators.
    pub(crate) fn read_metrics(&self, who: &Principal) -> Result<String, crate::Error> {
        who.require(mcp_core::registry::Role::Operator)?;
        self.0.metrics.active_requests.set(self.active_requests() as i64);
        self.0.metrics.upstreams.set(self.upstream_count() as i64);
        Ok(self.0.metrics.text())
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    /// Cancelled when the server stops taking requests. Streams that never end should end then.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.0.stopping
    }

    /// Runs clean-up in the background. [`Self::shut_down`] waits for it.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.tasks.spawn(task);
    }

    /// Repeats `work` until the registry stops or is dropped.
    pub(crate) fn every<F: Future<Output = ()> + Send>(
        &self,
        pause: Duration,
        work: impl Fn(Self) -> F + Send + 'static,
    ) {
        let (shared, stopping) = (Arc::downgrade(&self.0), self.0.stopping.clone());
        self.spawn(async move {
            while stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_some()
                && let Some(shared) = shared.upgrade()
            {
                work(Self(shared)).await;
            }
        });
    }
}

/// A stored time as the API shows it.
pub(crate) fn rfc3339(milliseconds: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default())
}

/// A count from a query, as the tables take it.
fn bounded(name: &str, given: Option<u64>, default: u64, most: u64) -> Result<i64, InvalidInput> {
    let count = Some(given.unwrap_or(default)).filter(|count| (1..=most).contains(count));
    count
        .map(u64::cast_signed)
        .ok_or_else(|| InvalidInput::new(name, format!("must be from 1 to {most}")))
}
