use std::{
    fmt,
    sync::{Arc, LazyLock, atomic::AtomicBool},
    time::{Duration, Instant},
};

use ipnet::IpNet;
use quick_cache::sync::Cache;
use rmcp::model::ProtocolVersion;

use crate::{
    HttpUrl, Limits,
    connect::{
        Error, auth,
        http_client::Pools,
        policy::{LaunchPolicy, Resolver, SystemResolver},
    },
};

/// After this long a server is asked again which revision it speaks, in case it was upgraded.
const DIALECT_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_KNOWN_SERVERS: usize = 10_000;

/// A protocol revision, and whether it is spoken over HTTP+SSE.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub version: &'static ProtocolVersion,
    pub legacy_sse: bool,
}

/// What worked for a server.
#[derive(Clone)]
pub(super) struct KnownServer {
    pub dialect: Dialect,
    pub replies_on_get: Arc<AtomicBool>,
    since: Instant,
}

/// Opens sessions. It holds what they share: pooled HTTP connections, limits, and which protocol
/// revision and transport worked for each server. It holds no credentials. Clones are cheap.
#[derive(Clone)]
pub struct Connector(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub limits: Limits,
    pub launch: Arc<LaunchPolicy>,
    pub azure_authority: Option<HttpUrl>,
    pub pools: Arc<Pools>,
    known: Cache<u64, KnownServer>,
}

impl Connector {
    /// The process's own connector, with default settings.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Connector> = LazyLock::new(|| Connector::builder().build());
        &SHARED
    }

    /// Starts a connector with settings of its own.
    pub fn builder() -> ConnectorBuilder {
        ConnectorBuilder::default()
    }

    /// The limits that its sessions start with.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// Gets a JSON document from an address that a stranger supplied. It goes through the address
    /// guard, sends no credentials and follows no redirect.
    pub async fn fetch_document(
        &self,
        url: &HttpUrl,
        max_bytes: usize,
        timeout: Duration,
    ) -> Result<Vec<u8>, Error> {
        auth::fetch_document(&self.0.pools, url.expose_url(), max_bytes, timeout).await
    }

    pub(super) fn recall(&self, server: u64) -> Option<KnownServer> {
        self.0.known.get(&server).filter(|known| known.since.elapsed() < DIALECT_LIFETIME)
    }

    pub(super) fn remember(&self, server: u64, dialect: Dialect, replies_on_get: Arc<AtomicBool>) {
        self.0.known.insert(server, KnownServer { dialect, replies_on_get, since: Instant::now() });
    }

    pub(super) fn forget(&self, server: u64) {
        self.0.known.remove(&server);
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("limits", &self.0.limits).finish_non_exhaustive()
    }
}

/// The settings of a [`Connector`].
#[derive(Default)]
#[must_use]
pub struct ConnectorBuilder {
    limits: Limits,
    launch: LaunchPolicy,
    proxy_from_env: Option<bool>,
    allowed: Vec<IpNet>,
    resolver: Option<Arc<dyn Resolver>>,
    azure_authority: Option<HttpUrl>,
}

impl ConnectorBuilder {
    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Lets child processes inherit these variables of ours, beside the few that they always get.
    pub fn pass_env(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.launch.pass_env.extend(names.into_iter().map(Into::into));
        self
    }

    /// Confines every command that it launches. Without this, a command has all our rights.
    #[cfg(feature = "confine")]
    pub fn confinement(mut self, confinement: crate::connect::Confinement) -> Self {
        self.launch.confinement = Some(confinement);
        self
    }

    /// Whether `HTTPS_PROXY` and its kin apply. Loopback is always reached directly.
    ///
    /// By default they apply under [`Trust::Application`](crate::connect::Trust::Application) alone, since
    /// a proxy looks names up where the address check cannot see.
    pub fn proxy_from_env(mut self, enabled: bool) -> Self {
        self.proxy_from_env = Some(enabled);
        self
    }

    /// Lets untrusted sessions reach this private network.
    pub fn allow_network(mut self, network: IpNet) -> Self {
        self.allowed.push(network);
        self
    }

    /// Looks up host names with this.
    pub fn resolver(mut self, resolver: impl Resolver) -> Self {
        self.resolver = Some(Arc::new(resolver));
        self
    }

    /// Gets Azure AD tokens here instead of at `https://login.microsoftonline.com`.
    pub fn azure_authority(mut self, authority: HttpUrl) -> Self {
        self.azure_authority = Some(authority);
        self
    }

    /// Makes the connector. Its HTTP clients are set up on first use.
    pub fn build(self) -> Connector {
        let resolver = self.resolver.unwrap_or_else(|| Arc::new(SystemResolver));
        Connector(Arc::new(Shared {
            limits: self.limits,
            launch: Arc::new(self.launch),
            azure_authority: self.azure_authority,
            pools: Arc::new(Pools::new(self.allowed.into(), resolver, self.proxy_from_env)),
            known: Cache::new(MAX_KNOWN_SERVERS),
        }))
    }
}
