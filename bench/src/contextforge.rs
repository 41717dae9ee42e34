//! ContextForge, with the settings under which it is fastest.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    load,
    process::{Process, free_port, isolated, run_expecting},
};

pub const NAME: &str = "ContextForge";

const SETTINGS: &[(&str, &str)] = &[
    ("USE_STATEFUL_SESSIONS", "true"),
    ("SSRF_ALLOW_LOCALHOST", "true"),
    ("REDIS_URL", ""),
    ("CACHE_TYPE", "memory"),
    ("LOG_LEVEL", "CRITICAL"),
    // It refuses to start with weak secrets. These guard a throwaway database on loopback.
    ("JWT_SECRET_KEY", "bench-only-Zq7vK2mX9pL4wR8tY3nB6cF1hJ5dG0sA"),
    ("AUTH_ENCRYPTION_SECRET", "bench-only-Hs3kD8fQ1zW6xC9vM4bN7gT2yU5jP0eR"),
    ("BASIC_AUTH_PASSWORD", "bench-only-Lp9!wE4rT7yU2iO5"),
    ("PLATFORM_ADMIN_PASSWORD", "bench-only-Mn6!bV3cX8zA1sD4"),
    ("DEFAULT_USER_PASSWORD", "bench-only-Kj2!hG7fD5sQ9wE3"),
];

const TURNED_OFF: &[&str] = &[
    "RATE_LIMITING_ENABLED",
    "ENABLE_METRICS",
    "DB_METRICS_RECORDING_ENABLED",
    "METRICS_AGGREGATION_ENABLED",
    "METRICS_ROLLUP_ENABLED",
    "METRICS_CLEANUP_ENABLED",
    "PERFORMANCE_TRACKING_ENABLED",
    "STRUCTURED_LOGGING_ENABLED",
    "TOKEN_USAGE_LOGGING_ENABLED",
    "CORRELATION_ID_ENABLED",
    "COMPRESSION_ENABLED",
    "MCPGATEWAY_A2A_ENABLED",
    "MCPGATEWAY_CATALOG_ENABLED",
    "LLMCHAT_ENABLED",
];

/// Its data, which outlasts each start.
pub struct Installation {
    python: PathBuf,
    home: TempDir,
}

pub struct ContextForge {
    pub process: Process,
    pub url: String,
}

impl Installation {
    pub fn new(python: &Path) -> Result<Self> {
        Ok(Self { python: python.into(), home: TempDir::new()? })
    }

    pub fn start(&self) -> Result<ContextForge> {
        let (port, log) = (free_port()?.to_string(), self.home.path().join("log"));
        let mut command = self.module("uvicorn");
        command.args(["mcpgateway.main:app", "--host", "127.0.0.1", "--port", &port]);
        command.args(["--no-access-log", "--log-level", "error", "--timeout-keep-alive", "120"]);
        let mut process = Process::start(command.env("PORT", &port).stderr(File::create(&log)?))?;
        let url = format!("http://127.0.0.1:{port}");
        let ready = process.wait_until(|| load::answers(&format!("{url}/ready")));
        ready.with_context(|| std::fs::read_to_string(log).unwrap_or_default())?;
        Ok(ContextForge { process, url })
    }

    pub fn key(&self) -> Result<String> {
        let mut command = self.module("mcpgateway.utils.create_jwt_token");
        command.args(["--username", "admin@example.com", "--admin", "--exp", "600"]);
        Ok(run_expecting(&mut command, "ey")?.trim().into())
    }

    fn module(&self, name: &str) -> Command {
        let mut command = isolated(&self.python, self.home.path());
        command.envs(SETTINGS.iter().copied()).envs(TURNED_OFF.iter().map(|name| (name, "false")));
        command.env("DATABASE_URL", format!("sqlite:///{}/data.db", self.home.path().display()));
        command.args(["-m", name]);
        command
    }
}

impl ContextForge {
    /// Registers a server. Its tools are then called `{name}-{tool}`.
    pub fn add(&self, key: &str, name: &str, url: &str) -> Result<()> {
        let server = json!({"name": name, "url": url, "transport": "STREAMABLEHTTP"});
        load::fetch(|it| it.post(format!("{}/gateways", self.url)).bearer_auth(key).json(&server))?;
        Ok(())
    }
}
