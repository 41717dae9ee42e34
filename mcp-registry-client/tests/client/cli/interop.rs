//! Servers that others wrote.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use super::Run;
use crate::registry::Registry;

pub(super) fn peer(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("MCP_INTEROP_DIR").expect("MCP_INTEROP_DIR is set")).join(path)
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn check_tool_is_found_and_kept(registry: Registry, tool: &str) {
    let found = registry.cli("connect peer").succeeds();
    assert!(found.lines().any(|row| row.starts_with(&format!("{tool} "))), "{found}");
    let kept = registry.restart().cli("tools peer").succeeds();
    assert!(kept.contains(tool) && found.ends_with(&kept), "{kept}");
}

#[test]
#[ignore = "needs cargo xtask test --interop"]
fn the_npm_filesystem_server_is_launched() {
    let registry = Registry::start();
    let program = [peer("bin/node"), peer("node_modules/.bin/mcp-server-filesystem")];
    registry.cli("add peer --").args(program).arg(".").succeeds();
    check_tool_is_found_and_kept(registry, "read_text_file");
}

#[test]
#[ignore = "needs cargo xtask test --interop"]
fn a_fastmcp_server_is_reached_over_http() {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../interop/fastmcp_sums.py");
    let python = Command::new(peer("venv/bin/python")).arg(script).stdout(Stdio::piped()).spawn();
    let mut python = KillOnDrop(python.unwrap());
    let mut url = String::new();
    BufReader::new(python.0.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();

    let registry = Registry::start();
    registry.cli("add peer").arg(url.trim()).succeeds();
    check_tool_is_found_and_kept(registry, "add");
}
