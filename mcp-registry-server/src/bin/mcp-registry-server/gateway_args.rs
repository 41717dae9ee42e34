use std::time::Duration;

use anyhow::Context;
use mcp_core::{HttpUrl, search::Embedder};
use mcp_registry_server::GatewayConfig;

use crate::args::{positive, seconds, secret};

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway")]
pub struct GatewayArgs {
    /// A host name that clients use for the gateway, or * for any; repeatable. localhost and IP addresses always work
    #[arg(long, env = "MCP_REGISTRY_ALLOW_HOST", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = host)]
    allow_host: Vec<String>,

    /// The origin of web pages that may use the gateway; repeatable
    #[arg(long, env = "MCP_REGISTRY_ALLOW_ORIGIN", value_name = "URL", value_delimiter = ',')]
    allow_origin: Vec<HttpUrl>,

    /// Requests and event streams at once
    #[arg(long, env = "MCP_REGISTRY_MAX_REQUESTS", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_requests)]
    max_requests: usize,

    /// Requests and event streams at once for one key
    #[arg(long, env = "MCP_REGISTRY_MAX_REQUESTS_PER_KEY", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_requests_per_key)]
    max_requests_per_key: usize,

    /// The bytes of large messages that are in memory at once
    #[arg(long, env = "MCP_REGISTRY_MAX_BUFFERED_BYTES", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_buffered_bytes)]
    max_buffered_bytes: usize,

    /// Requests at once to one process or session
    #[arg(long, env = "MCP_REGISTRY_MAX_REQUESTS_PER_UPSTREAM", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_requests_per_upstream)]
    max_requests_per_upstream: usize,

    /// Launched servers that run at once [default: as many as fit in the memory]
    #[arg(long, env = "MCP_REGISTRY_MAX_PROCESSES", value_name = "N", value_parser = positive())]
    max_processes: Option<usize>,

    /// Launched servers that run at once for one key
    #[arg(long, env = "MCP_REGISTRY_MAX_PROCESSES_PER_KEY", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_processes_per_key)]
    max_processes_per_key: usize,

    /// Open sessions with HTTP servers
    #[arg(long, env = "MCP_REGISTRY_MAX_SESSIONS", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_sessions)]
    max_sessions: usize,

    /// Open sessions with HTTP servers for one key
    #[arg(long, env = "MCP_REGISTRY_MAX_SESSIONS_PER_KEY", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().max_sessions_per_key)]
    max_sessions_per_key: usize,

    /// The time that a command may take to start, whoever has stopped waiting
    #[arg(long, env = "MCP_REGISTRY_START_TIMEOUT", value_name = "SECONDS", value_parser = seconds())]
    #[arg(default_value_t = defaults().start_timeout.as_secs())]
    start_timeout: u64,

    /// The time after which a process or session with no request or listener is ended
    #[arg(long, env = "MCP_REGISTRY_IDLE_TIMEOUT", value_name = "SECONDS", value_parser = seconds())]
    #[arg(default_value_t = defaults().idle_timeout.as_secs())]
    idle_timeout: u64,

    /// The time between checks of a URL server, and listings of a running command
    #[arg(long, env = "MCP_REGISTRY_REFRESH_INTERVAL", value_name = "SECONDS", value_parser = seconds())]
    #[arg(default_value_t = defaults().refresh_interval.as_secs())]
    refresh_interval: u64,

    /// The age of a listing beyond which a call to a pinned server lists first; 0 for every call
    #[arg(long, env = "MCP_REGISTRY_PIN_CHECK_INTERVAL", value_name = "SECONDS")]
    #[arg(default_value_t = defaults().pin_check_interval.as_secs(), value_parser = seconds_or_zero())]
    pin_check_interval: u64,

    /// The time that the merged list waits for a server whose tools are not known yet
    #[arg(long, env = "MCP_REGISTRY_LIST_WAIT", value_name = "SECONDS")]
    #[arg(default_value_t = defaults().list_wait.as_secs(), value_parser = seconds_or_zero())]
    list_wait: u64,

    /// The calls that the log keeps of each caller, and as many refused ones again
    #[arg(long, env = "MCP_REGISTRY_CALL_LOG_ROWS", value_name = "N", value_parser = positive())]
    #[arg(default_value_t = defaults().call_log_rows)]
    call_log_rows: usize,

    /// The time for which the log keeps a call
    #[arg(long, env = "MCP_REGISTRY_CALL_LOG_DAYS", value_name = "DAYS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=36_500))]
    #[arg(default_value_t = defaults().call_log_age.as_secs() / DAY)]
    call_log_days: u64,

    /// The base URL of an OpenAI-compatible embeddings endpoint, so that tool search ranks by meaning too; its key is MCP_REGISTRY_EMBEDDINGS_API_KEY
    #[arg(long, env = "MCP_REGISTRY_EMBEDDINGS_URL", value_name = "URL", hide_env_values = true)]
    embeddings_url: Option<String>,

    /// The model at that endpoint
    #[arg(long, env = "MCP_REGISTRY_EMBEDDINGS_MODEL", value_name = "NAME")]
    embeddings_model: Option<String>,
}

const DAY: u64 = 86_400;

impl GatewayArgs {
    pub fn config(&self) -> anyhow::Result<GatewayConfig> {
        let mut config = defaults();
        config.allow_hosts.clone_from(&self.allow_host);
        config.allow_origins = self.allow_origin.iter().map(HttpUrl::origin).collect();
        config.max_requests = self.max_requests;
        config.max_requests_per_key = self.max_requests_per_key;
        config.max_buffered_bytes = self.max_buffered_bytes;
        config.max_requests_per_upstream = self.max_requests_per_upstream;
        config.max_processes = self.max_processes.unwrap_or(config.max_processes);
        config.start_timeout = Duration::from_secs(self.start_timeout);
        config.max_processes_per_key = self.max_processes_per_key;
        config.max_sessions = self.max_sessions;
        config.max_sessions_per_key = self.max_sessions_per_key;
        config.idle_timeout = Duration::from_secs(self.idle_timeout);
        config.refresh_interval = Duration::from_secs(self.refresh_interval);
        config.pin_check_interval = Duration::from_secs(self.pin_check_interval);
        config.list_wait = Duration::from_secs(self.list_wait);
        config.call_log_rows = self.call_log_rows;
        config.call_log_age = Duration::from_secs(self.call_log_days * DAY);
        config.embedder = self.embedder()?;
        Ok(config)
    }

    fn embedder(&self) -> anyhow::Result<Option<Embedder>> {
        match [&self.embeddings_url, &self.embeddings_model]
            .map(|it| it.as_deref().filter(|it| !it.is_empty()))
        {
            [None, None] => Ok(None),
            [Some(url), Some(model)] => {
                let embedder =
                    Embedder::new(url, model, secret("MCP_REGISTRY_EMBEDDINGS_API_KEY")?);
                embedder.map(Some).context("cannot use --embeddings-url or its key")
            }
            _ => anyhow::bail!("give both --embeddings-url and --embeddings-model, or neither"),
        }
    }
}

/// People also write the port, or the whole URL.
fn host(text: &str) -> Result<String, &'static str> {
    let uri = text.trim().parse::<http::Uri>().ok();
    let host = uri.as_ref().and_then(|uri| uri.host().or((uri == "*").then_some("*")));
    host.map(str::to_owned).ok_or("expected a host name such as registry.example.com")
}

fn seconds_or_zero() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(0..=DAY)
}

fn defaults() -> GatewayConfig {
    GatewayConfig::default()
}
