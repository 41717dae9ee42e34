//! The real `mcp-registry` binary against the real registry.

mod access;
mod coding_agents;
mod gateway;
#[cfg(unix)]
mod guides;
mod import;
mod interop;
mod servers;
mod setup;
#[cfg(unix)]
mod teams;
#[cfg(unix)]
mod telemetry;

use std::{
    path::Path,
    process::{Command, Output},
};

use serde_json::Value;

use crate::registry::Registry;

/// Any of the workspace's binaries.
#[cfg(unix)]
fn binary(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_BIN_EXE_mcp-registry")).with_file_name(name)
}

/// Testing this crate alone builds only its own binary.
#[cfg(unix)]
fn has_every_binary() -> bool {
    let has_all = ["mcp-agent", "mcp-registry-server"].iter().all(|name| binary(name).exists());
    if !has_all {
        assert!(std::env::var_os("CI").is_none(), "CI builds every binary");
        eprintln!("skipped: this needs every binary; test with --workspace --all-features");
    }
    has_all
}

/// The binary in `directory`, with none of the user's settings.
pub fn bare_command(directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-registry"));
    for name in ["MCP_REGISTRY_URL", "MCP_REGISTRY_API_KEY", "MCP_REGISTRY_PROJECT"] {
        command.env_remove(name);
    }
    command.current_dir(directory).env("MCP_REGISTRY_LOGIN_FILE", directory.join("login.json"));
    command
}

impl Registry {
    /// The binary with the operator's key. `line` is split at its spaces.
    pub fn cli(&self, line: &str) -> Command {
        let mut command = bare_command(self.directory());
        command.env("MCP_REGISTRY_URL", &self.url).env("MCP_REGISTRY_API_KEY", Self::KEY);
        command.args(line.split(' '));
        command
    }
}

pub trait Run {
    /// Standard output and standard error, after checking the exit status.
    fn exits(&mut self, code: i32) -> (String, String);

    #[track_caller]
    fn succeeds(&mut self) -> String {
        self.exits(0).0
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.exits(0).0).unwrap()
    }

    /// Checks that it fails, says `expected` and repeats no secret.
    #[track_caller]
    fn fails(&mut self, expected: &str) {
        let (stdout, stderr) = self.exits(1);
        assert!(stderr.contains(expected), "{stderr}");
        assert!(!(stdout + &stderr).contains("s3cret"), "{stderr}");
    }
}

impl Run for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> (String, String) {
        let Output { status, stdout, stderr } = self.output().unwrap();
        let texts = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert_eq!(status.code(), Some(code), "{}{}", texts.0, texts.1);
        texts
    }
}
