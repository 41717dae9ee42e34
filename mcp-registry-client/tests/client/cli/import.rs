use std::{fs, path::Path, process::Command};

use mcp_testkit::{FakeServer, json};
use serde_json::Value;

use super::{Run, bare_command};
use crate::{
    registry::Registry,
    transport::{Mock, failure, success},
};

fn import(registry: &Registry, servers: Value, flags: &str) -> Command {
    fs::write(registry.directory().join("mcp.json"), json!({"mcpServers": servers}).to_string())
        .unwrap();
    registry.cli(format!("import mcp.json {flags}").trim())
}

#[test]
fn every_sample_is_imported_once() {
    let registry = Registry::start();
    let samples =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../mcp-core/tests/core/config/samples");
    let mut files: Vec<_> =
        fs::read_dir(&samples).unwrap().map(|file| file.unwrap().file_name()).collect();
    files.sort();
    let variables = "TICKETS_TOKEN TOOLS_DIR ATLAS_KEY BUILD_KEY HARBOR_TOKEN ORBIT_TOKEN QUARRY_DSN \
                     ALMANAC_KEY KILN_TOKEN KILN_ORG CRM_TOKEN COMPASS_KEY";
    let mut session = String::new();
    for file in files {
        let mut command =
            registry.cli("import --input crm-token --input COMPASS_KEY --input token=s3cret");
        command
            .arg(samples.join(&file))
            .envs(variables.split_whitespace().map(|name| (name, "/s3cret")));
        if file == "cursor.mcp.json" {
            fs::write(registry.directory().join(".env"), "MODE=fast").unwrap();
            command.arg("--read-files");
        }
        session += &format!("$ import {}\n{}\n", file.display(), command.succeeds());
        assert!(command.succeeds().contains("\n0 added, 0 updated, "));
    }
    insta::assert_snapshot!(session);
    let get = |name: &str| registry.cli(&format!("get {name} --json")).json();
    assert_eq!(get("harbor")["deniedTools"], json!(["drop_ship"]));
    assert_eq!(get("orbit")["allowedTools"], json!(["locate"]));
    assert_eq!(get("crm")["headers"], json!({"Authorization": "Bearer /s3cret"}));
    assert_eq!(get("com.example/tides")["disabled"], true);
    assert_eq!(get("almanac")["connectTimeoutSeconds"], 20);
    assert_eq!(get("forge")["callTimeoutSeconds"], 3);
    assert_eq!(get("quarry")["cwd"], "./quarry");
}

#[test]
fn restrictions_are_kept_and_an_env_file_is_never_dropped() {
    let registry = Registry::start();
    let own =
        json!({"deniedTools": ["drop"], "pinned": true, "userHeaders": ["X-Own"], "rate": "5/min"});
    let mut servers = json!({"a": own, "b": {"command": "x", "envFile": ".env"}});
    servers["a"]["url"] = "https://a.example/mcp".into();
    fs::write(registry.directory().join(".env"), "TOKEN=s3cret").unwrap();

    let (rows, _) = import(&registry, servers.clone(), "").exits(1);
    assert!(rows.contains("needs the file `.env`; --read-files reads it"), "{rows}");
    let stored = registry.cli("get a --json").json();
    assert!(own.as_object().unwrap().iter().all(|(key, value)| stored[key] == *value), "{stored}");
    import(&registry, servers, "--read-files").succeeds();
    assert_eq!(registry.cli("get b --json").json()["envNames"], json!(["TOKEN"]));
}

#[cfg(unix)]
#[test]
fn a_command_in_the_home_directory_starts() {
    let (registry, home) = (Registry::start(), tempfile::tempdir().unwrap());
    let fake = FakeServer::new();
    let child = fake.stdio();
    std::os::unix::fs::symlink(&child.command, home.path().join("app")).unwrap();
    let servers = json!({"a": {"command": "~/app", "args": child.args, "env": child.env}});
    import(&registry, servers, "").env("HOME", home.path()).succeeds();
    assert_eq!(registry.cli("connect a --json").json()["connected"], true);
}

#[test]
fn a_different_server_is_replaced_only_when_asked() {
    let registry = Registry::start();
    let server = |token| json!({"a": {"command": "x", "env": {"TOKEN": token}}});
    import(&registry, server("old"), "").succeeds();
    let revision = || registry.cli("get a --json").json()["revision"].clone();
    let first = revision();
    let outcome = |token, flags| {
        import(&registry, server(token), flags).json()["entries"][0]["outcome"].clone()
    };

    assert_eq!(outcome("old", "--json --replace"), "unchanged");
    assert!(import(&registry, server("new"), "").exits(1).0.contains("differs in env; --replace"));
    assert_eq!(outcome("new", "--json --replace --dry-run"), "updated");
    assert_eq!(revision(), first);
    assert_eq!(outcome("new", "--json --replace"), "updated");
    assert_eq!(outcome("new", "--json"), "unchanged");
}

#[test]
fn a_dry_run_foretells_the_rows_and_neither_run_connects() {
    let (registry, fake) = (Registry::start(), FakeServer::new());
    let servers = json!({
        "missing": {"command": "${NEVER_SET}"},
        "refused": {"command": "x", "env": {"A=B": "s3cret"}},
        "good": {"url": fake.url()},
    });
    let (foretold, _) = import(&registry, servers.clone(), "--dry-run").exits(1);
    assert_eq!(registry.cli("list --json").json(), json!([]));
    let (done, error) = import(&registry, servers, "").exits(1);

    assert_eq!(foretold.replace(" This was a dry run: nothing was stored.", ""), done);
    insta::assert_snapshot!(done + &error);
    assert_eq!(registry.cli("list --json").json()[0]["name"], "good");
    assert_eq!(fake.connections(), 0);
}

#[test]
fn each_row_of_a_long_file_has_its_own_servers_id() {
    let registry = Registry::start();
    let servers = (0..250).map(|n| (format!("s{n:03}"), json!({"command": "x"}))).collect();
    let report = import(&registry, servers, "--json").json();
    let pairs = |rows: &Value| -> Vec<_> {
        rows.as_array().unwrap().iter().map(|row| json!([row["name"], row["id"]])).collect()
    };
    assert_eq!(pairs(&report["entries"]).len(), 250);
    assert_eq!(pairs(&report["entries"]), pairs(&registry.cli("list --json").json()));
}

#[test]
fn a_workspace_anchors_relative_paths() {
    let registry = Registry::start();
    let servers = json!({"a": {"command": "./serve"}, "b": {"command": "x", "cwd": "./b"}, "c": {"command": "x"}});
    let workspace = registry.directory();
    import(&registry, servers, "--workspace").arg(workspace).succeeds();
    let cwd = |name| registry.cli(&format!("get {name} --json")).json()["cwd"].clone();
    assert_eq!(json!(["a", "b", "c"].map(cwd)), json!([workspace, workspace.join("b"), null]));
}

#[test]
fn a_projects_own_file_has_its_servers_run_in_that_project() {
    let registry = Registry::start();
    let project = registry.directory().join("project");
    fs::create_dir_all(project.join(".cursor")).unwrap();
    for file in [".mcp.json", ".cursor/mcp.json"] {
        let servers = json!({"mcpServers": {file: {"command": "files", "args": ["."]}}});
        fs::write(project.join(file), servers.to_string()).unwrap();
        registry.cli("import --max-file-bytes 9").arg(project.join(file)).fails("limit of 9 bytes");
        registry.cli("import").arg(project.join(file)).succeeds();
        assert_eq!(registry.cli(&format!("get {file} --json")).json()["cwd"], json!(project));
    }
    let servers = json!({"mcpServers": {"listed": {"command": "files", "args": ["."]}}});
    let file = json!({"projects": {project.to_str().unwrap(): servers}});
    fs::write(registry.directory().join(".claude.json"), file.to_string()).unwrap();
    registry.cli("import .claude.json").succeeds();
    assert_eq!(registry.cli("get listed --json").json()["cwd"], json!(project));
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    let registry = Registry::start();
    let path = registry.directory().join("mcp.json");
    fs::write(&path, "{\n  \"a\": s3cret\n}").unwrap();
    registry.cli("import mcp.json").fails("cannot import mcp.json: line 2, column 8");
    registry.cli("import -").stdin(fs::File::open(path).unwrap()).fails("standard input: line 2");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_stops_the_requests_and_still_gives_every_row() {
    let empty = json!({"mcpServers": [], "totalMcpServers": 0, "page": 1, "pageSize": 100});
    let mock =
        Mock::start(
            move |_, before| {
                if before == 0 { success(empty.clone()) } else { failure(503, "disk full") }
            },
        )
        .await;
    let registry = Registry::start();
    let servers = (0..100).map(|n| (n.to_string(), json!({"command": "x"}))).collect();

    let (rows, error) = import(&registry, servers, "--registry").arg(&mock.url).exits(1);
    assert!(
        rows.contains("100 held back") && error.contains("safe to run again: disk full"),
        "{error}"
    );
    assert!(mock.requests().len() < 20);
}

#[test]
fn an_export_refers_to_the_key_and_never_holds_it() {
    let registry = Registry::start();
    let id = registry.cli("add a --json -- x").json()["id"].clone();
    let config = registry.cli("export --for claude-code a").json();
    let url = format!("{}/mcp/{}?max-name-length=56", registry.url, id.as_str().unwrap());
    let headers = json!({"Authorization": "Bearer ${MCP_REGISTRY_API_KEY}"});
    assert_eq!(
        config,
        json!({"mcpServers": {"a": {"type": "http", "url": url, "headers": headers}}})
    );

    let config = registry.cli("export --for claude-code --sign-in a").json();
    assert_eq!(config, json!({"mcpServers": {"a": {"type": "http", "url": url}}}));
    for client in mcp_core::config::Client::ALL {
        let config = registry.cli(&format!("export --for {} --sign-in", client.id())).succeeds();
        assert!(
            config.contains("/mcp") && !config.contains("KEY") && !config.contains("oauth"),
            "{config}"
        );
    }

    let mut keyless = bare_command(registry.directory());
    let config = keyless.args(["export", "--for", "codex", "--registry", &registry.url]).succeeds();
    assert!(config.contains(&format!("url = \"{}/mcp\"", registry.url)), "{config}");
}

#[test]
fn an_export_has_names_that_clients_accept_its_project_and_the_callers_headers() {
    let registry = Registry::start();
    let project = registry.cli("projects create staging --json").json()["project"]["id"].clone();
    let own = json!({"url": "https://a.example", "userHeaders": ["X-Own", "X-Key"], "headers": {"x-key": "k"}});
    let servers =
        json!({"Team Docs": own, "Team-Docs": {"command": "x"}, "文档": {"command": "x"}});
    import(&registry, servers, "--project staging").succeeds();

    let mut export = registry.cli("export --for codex --project staging");
    let (config, hint) = export.args(["Team Docs", "Team-Docs", "文档"]).exits(0);
    for expected in [
        "[mcp_servers.Team-Docs]",
        "[mcp_servers.Team-Docs-2]",
        "[mcp_servers.server-",
        "required = true",
        "X-Upstream-X-Own = \"MCP_TEAM_DOCS_X_OWN\"",
    ] {
        assert!(config.contains(expected) && !config.contains("X-Key"), "{config}");
    }
    assert!(hint.contains("--project staging") && hint.contains("MCP_TEAM_DOCS_X_OWN"), "{hint}");
    let merged = registry.cli("export --for devin --project staging").json();
    assert_eq!(merged["mcpServers"]["registry"]["headers"]["X-Project-Id"], project);
}

#[test]
fn an_exported_config_never_brings_the_registrys_key_into_it() {
    let registry = Registry::start();
    for client in ["cursor", "claude-desktop"] {
        let config = registry.cli(&format!("export --for {client}")).json();
        let flags = format!("--client {client}");
        let rows = import(&registry, config["mcpServers"].clone(), &flags).succeeds();
        assert!(rows.contains("this registry's own gateway"), "{rows}");
    }
    assert_eq!(registry.cli("list --json").json(), json!([]));
}
