use std::{path::PathBuf, time::Duration};

use ipnet::IpNet;
use mcp_core::{
    HttpUrl, Limits, Secret,
    connect::{Confinement, Connector},
    registry::{InputLimits, Means},
    search::Embedder,
};

use crate::{EncryptionKey, OidcConfig, PublicUrl};

/// Where a registry keeps its data, and what it may do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// Holds the SQLite database and the encryption key, unless they are given.
    pub data_dir: PathBuf,
    /// A `postgres://` or `sqlite://` URL.
    pub database_url: Option<Secret>,
    /// Required with PostgreSQL. Otherwise the first start makes one in `data_dir`.
    pub encryption_key: Option<EncryptionKey>,
    /// An operator key of 32 or more characters. It is never stored.
    pub operator_key: Option<Secret>,
    /// Private networks that a server may be in without an operator's trust.
    pub allow_networks: Vec<IpNet>,
    /// Variables of the registry's own environment that launched commands get too.
    pub pass_env: Vec<String>,
    /// The best means to try for confining launched commands. Default: namespaces.
    pub confinement: Means,
    /// Whether every key may use commands where nothing confines them. Default: only an operator's.
    pub allow_unconfined_commands: bool,
    /// Whether servers are reached through the proxy that `HTTPS_PROXY` and its kin name.
    pub proxy_from_env: bool,
    /// Where Azure AD tokens come from, if not the public cloud.
    pub azure_authority: Option<HttpUrl>,
    /// Bounds on what an MCP server can make the registry hold or wait for.
    pub limits: Limits,
    /// Bounds on what a record may hold.
    pub input_limits: InputLimits,
    /// The size of a REST body. Default: 1 MiB.
    pub max_body_bytes: usize,
    /// Connection attempts under way at once. Default: 128.
    pub max_connects: usize,
    /// How long requests may go on once the server is told to stop. Default: 25 s.
    pub drain_timeout: Duration,
    /// Whom the gateway serves, and its limits.
    pub gateway: GatewayConfig,
    /// How people and their clients sign in.
    pub sign_in: SignInConfig,
}

/// How people and their clients sign in.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SignInConfig {
    /// Where clients and browsers find the registry. Default: where each request was sent.
    pub public_url: Option<PublicUrl>,
    /// How long an access token works before its client must renew it. Default: 1 hour.
    pub access_token_lifetime: Duration,
    /// How long a used refresh token may be sent again, as a client's other windows do. Default: 30 seconds.
    pub refresh_token_grace: Duration,
    /// Where people sign in. Without it, they sign in with keys.
    pub oidc: Option<OidcConfig>,
}

impl Default for SignInConfig {
    fn default() -> Self {
        Self {
            public_url: None,
            oidc: None,
            access_token_lifetime: Duration::from_secs(3600),
            refresh_token_grace: Duration::from_secs(30),
        }
    }
}

/// Whom the gateway serves, and its limits. They hold for each replica by itself.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GatewayConfig {
    /// Host names that clients use, or `*`. `localhost` and IP addresses always work.
    pub allow_hosts: Vec<String>,
    /// The origins of web pages that may use the gateway, such as `https://app.example.com`.
    pub allow_origins: Vec<String>,
    /// Requests and event streams at once. Default: 8,192.
    pub max_requests: usize,
    /// Requests and event streams at once for one key. Default: 4,096.
    pub max_requests_per_key: usize,
    /// The bytes of large messages that are in memory at once. Default: 128 MiB.
    pub max_buffered_bytes: usize,
    /// Requests at once to one process or session. Default: 2,048.
    pub max_requests_per_upstream: usize,
    /// Launched servers that run at once. Default: as many as fit in the machine's memory.
    pub max_processes: usize,
    /// Launched servers that run at once for one key. Default: 32.
    pub max_processes_per_key: usize,
    /// Open sessions with HTTP servers. Default: 2,048.
    pub max_sessions: usize,
    /// Open sessions with HTTP servers for one key. Default: 512.
    pub max_sessions_per_key: usize,
    /// How long a command may take to start, whoever has stopped waiting. Default: 10 minutes.
    pub start_timeout: Duration,
    /// When a process or session with no request or listener is ended. Default: 10 minutes.
    pub idle_timeout: Duration,
    /// The time between checks of a URL server, and listings of a running command. Default: 60 s.
    pub refresh_interval: Duration,
    /// The age of a listing beyond which a call to a pinned server lists first. Default: 1 s.
    pub pin_check_interval: Duration,
    /// How long the merged list waits for a server whose tools are not known yet. Default: 3 s.
    pub list_wait: Duration,
    /// The calls that the log keeps of each caller, and as many refused ones again. Default: 250,000.
    pub call_log_rows: usize,
    /// How long the log keeps a call. Default: 30 days.
    pub call_log_age: Duration,
    /// Whether spans hold the arguments and results of calls. Default: no.
    pub records_content: bool,
    /// Lets tool search rank by meaning too. Default: by words alone.
    pub embedder: Option<Embedder>,
}

impl Default for GatewayConfig {
    fn default() -> Self {
        Self {
            allow_hosts: Vec::new(),
            allow_origins: Vec::new(),
            records_content: false,
            embedder: None,
            max_requests: 8192,
            max_requests_per_key: 4096,
            max_buffered_bytes: 128 << 20,
            max_requests_per_upstream: 2048,
            max_processes: crate::machine::processes_that_fit(),
            start_timeout: Duration::from_secs(600),
            max_processes_per_key: 32,
            max_sessions: 2048,
            max_sessions_per_key: 512,
            idle_timeout: Duration::from_secs(600),
            refresh_interval: Duration::from_secs(60),
            pin_check_interval: Duration::from_secs(1),
            list_wait: Duration::from_secs(3),
            call_log_rows: 250_000,
            call_log_age: Duration::from_secs(30 * 86_400),
        }
    }
}

impl Config {
    /// The defaults, with SQLite in `data_dir`.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            database_url: None,
            encryption_key: None,
            operator_key: None,
            allow_networks: Vec::new(),
            pass_env: Vec::new(),
            confinement: Means::Namespaces,
            allow_unconfined_commands: false,
            proxy_from_env: false,
            azure_authority: None,
            limits: Limits::default(),
            input_limits: InputLimits::default(),
            max_body_bytes: 1 << 20,
            max_connects: 128,
            drain_timeout: Duration::from_secs(25),
            gateway: GatewayConfig::default(),
            sign_in: SignInConfig::default(),
        }
    }

    /// Accepts this key as an operator's.
    pub fn operator_key(self, key: impl Into<Secret>) -> Self {
        Self { operator_key: Some(key.into()), ..self }
    }

    /// Keeps the data in PostgreSQL, which replicas can share.
    pub fn postgres(self, url: impl Into<Secret>, key: EncryptionKey) -> Self {
        Self { database_url: Some(url.into()), encryption_key: Some(key), ..self }
    }

    pub(crate) fn connector(&self, confinement: &Confinement) -> Connector {
        let mut builder = Connector::builder()
            .confinement(confinement.clone())
            .limits(self.limits)
            .pass_env(self.pass_env.clone())
            .proxy_from_env(self.proxy_from_env);
        for network in &self.allow_networks {
            builder = builder.allow_network(*network);
        }
        if let Some(authority) = &self.azure_authority {
            builder = builder.azure_authority(authority.clone());
        }
        builder.build()
    }
}
