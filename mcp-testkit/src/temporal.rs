//! Temporal's development server, as a child process.

use std::{
    env,
    io::{self, BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::{Child, Command, Stdio},
};

/// Temporal's development server on a free loopback port. It keeps everything in memory, and it
/// stops when this is dropped.
#[derive(Debug)]
pub struct TemporalServer {
    child: Child,
    port: u16,
}

impl TemporalServer {
    /// Starts the server and waits until it is ready.
    ///
    /// It runs the `temporal` command that `cargo xtask peers` installed if `MCP_INTEROP_DIR` is
    /// set, and otherwise the one on the `PATH`.
    pub fn start() -> io::Result<Self> {
        let installed = |peers| Path::new(&peers).join("temporal/bin/temporal");
        let program = env::var_os("MCP_INTEROP_DIR").map_or("temporal".into(), installed);
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let cannot_run = |error: io::Error| {
            let text =
                format!("cannot run {}: {error}; install the Temporal CLI", program.display());
            io::Error::new(error.kind(), text)
        };
        let child = Command::new(&program)
            .args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"])
            .args(["--log-level", "never", "--port", &port.to_string()])
            .stdout(Stdio::piped())
            .spawn()
            .map_err(cannot_run)?;
        let mut server = Self { child, port };
        // It prints its address when it is ready.
        let stdout = server.child.stdout.as_mut().expect("it was piped");
        for line in BufReader::new(stdout).lines() {
            if line?.ends_with(&format!(":{port}")) {
                return Ok(server);
            }
        }
        Err(io::Error::other("Temporal's development server ended before it was ready"))
    }

    /// Where clients connect. The namespace is `default`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for TemporalServer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
