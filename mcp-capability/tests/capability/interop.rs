//! Real servers and libraries, which other people wrote.

use std::path::PathBuf;

use mcp_capability::{Api, Mcp};
use mcp_testkit::{FakeServer, FakeTool, Turn, json};
use tokio::process::Command;

use crate::support::*;

fn peers() -> PathBuf {
    std::env::var_os("MCP_INTEROP_DIR").expect("set by cargo xtask test").into()
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn mcp_agent_reads_a_file_through_the_filesystem_server() {
    let peers = peers();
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

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn the_rig_example_calls_tools_through_the_capability() {
    let crate_folder = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let (example, target) = (crate_folder.join("examples/rig"), peers().join("rig"));
    // The example shares most dependencies with the project, and takes the same versions.
    std::fs::copy(crate_folder.join("../Cargo.lock"), example.join("Cargo.lock")).unwrap();
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--quiet"]).current_dir(example).env("CARGO_TARGET_DIR", &target);
    assert!(build.status().await.unwrap().success());

    let add = FakeTool::add("add").field("annotations", json!({"readOnlyHint": true}));
    let server =
        FakeServer::new().require_token("adas-token").tool(add).tool(FakeTool::echo("wipe"));
    let model = calling(Turn::call("add", json!({"a": 7, "b": 5})).and_call("wipe", "{}"));
    let mut run = Command::new(target.join("debug/rig-example"));
    run.env_clear().envs(model.env()).env("MCP_TOKEN", "adas-token");
    let output = run.args([&server.url(), "What is 7 plus 5?"]).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_contains(String::from_utf8_lossy(&output.stdout), &["12\n", "may only read"]);
    assert_eq!(server.calls().len(), 1);
}
