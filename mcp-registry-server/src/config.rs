use std::{path::PathBuf, time::Duration};

use ipnet::IpNet;
use mcp_core::{HttpUrl, Limits, Secret, connect::Connector, registry::InputLimits};

use crate::EncryptionKey;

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
            proxy_from_env: false,
            azure_authority: None,
            limits: Limits::default(),
            input_limits: InputLimits::default(),
            max_body_bytes: 1 << 20,
            max_connects: 128,
            drain_timeout: Duration::from_secs(25),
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

    pub(crate) fn connector(&self) -> Connector {
        let mut builder = Connector::builder()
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
