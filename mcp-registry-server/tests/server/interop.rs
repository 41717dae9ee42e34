//! The API against tools that we did not write.

use std::{env, path::Path};

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;
use tokio::process::Command;

use crate::support::{Api, Storage, http_server};

on_both_databases!(
    #[ignore = "needs cargo xtask test --interop"]
    the_confident_ai_sdk_works_unchanged,
    #[ignore = "needs cargo xtask test --interop"]
    schemathesis_finds_no_fault_and_no_reply_outside_the_schema,
);

fn python_tool(name: &str) -> Command {
    let peers = env::var_os("MCP_INTEROP_DIR").expect("xtask sets MCP_INTEROP_DIR");
    let mut command = Command::new(Path::new(&peers).join("venv/bin").join(name));
    command.env_clear().env("PYTHONDONTWRITEBYTECODE", "1").kill_on_drop(true);
    command
}

async fn check_passes(command: &mut Command) {
    let output = command.output().await.unwrap();
    let report = [output.stdout, output.stderr].concat();
    println!("{}", String::from_utf8_lossy(&report));
    assert!(output.status.success());
}

async fn the_confident_ai_sdk_works_unchanged(storage: Storage) {
    let (registry, server) = (storage.start().await, FakeServer::new().tool(FakeTool::add("add")));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../interop/sdk_check.py");
    check_passes(python_tool("python").args([script, &registry.url, &registry.key, &server.url()]))
        .await;
}

async fn schemathesis_finds_no_fault_and_no_reply_outside_the_schema(storage: Storage) {
    let (registry, server) = (storage.start().await, FakeServer::new().tool(FakeTool::add("add")));
    let path = registry.create(http_server("real", &server.url(), json!({}))).await;
    let made = registry.post("/v2/projects", json!({"name": "real"})).await.data();
    let (id, project, key) =
        (path.rsplit('/').next().unwrap(), &made["project"]["id"], &made["apiKey"]["id"]);
    let real_ids = format!("[parameters]\nid = {id:?}\nprojectId = {project}\napiKeyId = {key}\n");

    // A made-up record must never be connected to, so the routes that do run first, on our own server.
    schemathesis(&storage, &registry, &real_ids, &["--include-path-regex=/(connect|call-tool)$"])
        .await;
    assert!(!server.requests("tools/list").is_empty());
    let others = "--exclude-path-regex=/(connect|call-tool)$";
    schemathesis(&storage, &registry, &real_ids, &[others, "--exclude-method=DELETE"]).await;
    schemathesis(&storage, &registry, "", &[others]).await;
}

async fn schemathesis(storage: &Storage, api: &Api, settings: &str, selection: &[&str]) {
    const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
        response_schema_conformance";
    std::fs::write(storage.directory().join("schemathesis.toml"), settings).unwrap();
    let mut command = python_tool("schemathesis");
    command.current_dir(storage.directory()).args(["run", &format!("{}/openapi.json", api.url)]);
    command.args(["--header", &format!("Authorization: Bearer {}", api.key), "--checks", CHECKS]);
    command.args(selection).args(["--seed=7", "--max-examples=20", "--no-color"]);
    check_passes(command.arg("--suppress-health-check=all")).await;
}
