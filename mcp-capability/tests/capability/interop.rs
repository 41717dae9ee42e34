//! Real servers, which other people wrote.

use std::path::PathBuf;

use mcp_capability::{Api, Mcp};
use mcp_testkit::{Turn, json};
use tokio::process::Command;

use crate::support::*;

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn mcp_agent_reads_a_file_through_the_filesystem_server() {
    let peers =
        PathBuf::from(std::env::var_os("MCP_INTEROP_DIR").expect("set by cargo xtask test"));
    let script = peers.join("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    let folder = tempfile::tempdir().unwrap();
    let (notes, config) = (folder.path().join("notes.txt"), folder.path().join("mcp.json"));
    let server = json!({"command": "node", "args": [script, folder.path()]});
    std::fs::write(&notes, "Buy café.").unwrap();
    std::fs::write(&config, json!({"mcpServers": {"files": server}}).to_string()).unwrap();

    let model = calling(Turn::call("files_read_text_file", json!({"path": notes})));
    let mut paths = vec![peers.join("bin")];
    paths.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    let output = Command::new(env!("CARGO_BIN_EXE_mcp-agent"))
        .envs(model.env())
        .env("PATH", std::env::join_paths(paths).unwrap())
        .args(["--model", "openai-chat:m", "Read my notes.", "--mcp-config"])
        .arg(config)
        .output()
        .await
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "Buy café.\n", "{output:?}");
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_script_runs_under_its_interpreter() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("server.py");
    std::fs::write(&script, "raise SystemExit('the script ran')").unwrap();
    let error = run(Api::OpenAi, &answering(), Mcp::local(script)).await.unwrap_err();
    assert_contains(error.to_string(), &["python", "the script ran"]);
}
