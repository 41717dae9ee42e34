//! mcp-proxy, a gateway in Rust, with a bearer token and without its audit log.

use std::{fs, net::TcpStream, path::Path};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    process::{Process, free_port, isolated},
    registry::UPSTREAM_SECRET,
};

pub const NAME: &str = "mcp-proxy";
pub const KEY: &str = "the-benchmark-key-for-mcp-proxy";

pub struct McpProxy {
    pub process: Process,
    pub url: String,
    _home: TempDir,
}

impl McpProxy {
    /// Serves one server, under the names that our merged list gives its tools.
    pub fn start(program: &Path, upstream: &str) -> Result<Self> {
        let (home, port) = (TempDir::new()?, free_port()?);
        let config = format!(
            r#"proxy = {{ name = "bench", separator = "_", listen = {{ host = "127.0.0.1", port = {port} }} }}
            auth = {{ type = "bearer", tokens = ["{KEY}"] }}
            observability = {{ audit = false, log_level = "error" }}
            [[backends]]
            name = "echo"
            transport = "http"
            url = "{upstream}"
            bearer_token = "{UPSTREAM_SECRET}""#
        );
        fs::write(home.path().join("proxy.toml"), config)?;
        let mut process = Process::start(&mut isolated(program, home.path()))?;
        process.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok())?;
        Ok(Self { process, url: format!("http://127.0.0.1:{port}/"), _home: home })
    }
}
