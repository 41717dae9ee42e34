use mcp_testkit::{FakeServer, FakeTool, json};

use super::Run;
use crate::registry::Registry;

#[test]
fn a_url_is_added_connected_shown_and_removed() {
    let registry = Registry::start();
    let add = FakeTool::add("add").description("Adds two numbers.\nBoth are integers.");
    let fake = FakeServer::new().require_token("s3cret").tool(add).tool(FakeTool::echo("echo"));
    let mut command = registry.cli("add sums --token-env TOKEN -d Arithmetic --pinned --json");
    let id = command.arg(fake.url() + "?k=1").env("TOKEN", "s3cret").json()["id"].clone();
    let id = id.as_str().unwrap();
    registry.cli("tools sums").fails("run `mcp-registry connect sums`");

    let lines = ["connect sums", "list", "get sums", "tools sums add", "remove sums", "list"];
    let session =
        lines.map(|line| format!("$ {line}\n{}", registry.cli(line).succeeds())).join("\n");
    let port = fake.origin().replace(|c: char| c.is_ascii_digit(), "0");
    let since = session.lines().find_map(|line| line.strip_prefix("Since")).unwrap().trim();
    let session = session.replace(since, "[time]");
    insta::assert_snapshot!(session.replace(id, "[id]").replace(&fake.origin(), &port));
    registry.cli("get sums").fails("`mcp-registry list` shows them");
}

#[test]
fn a_command_gets_its_arguments_and_environment() {
    let (registry, fake) = (Registry::start(), FakeServer::new().tool(FakeTool::add("add")));
    let child = fake.stdio();
    let mut add = registry.cli("add sums");
    for (name, value) in &child.env {
        add.args(["--env", name]).env(name, value);
    }
    add.arg("--").arg(&child.command).args(&child.args).succeeds();
    assert_eq!(registry.cli("connect sums --json").json()["availableTools"][0]["name"], "add");
    assert_eq!(registry.cli("tools sums --json").json()[0]["name"], "add");
}

#[test]
fn the_longest_label_is_kept_apart_from_its_value() {
    let registry = Registry::start();
    registry.cli("add a --connect-timeout 30 -- no-such-program").succeeds();
    let shown = registry.cli("get a").succeeds();
    assert!(shown.contains("Connect timeout 30 s"), "{shown}");
}

#[test]
fn a_failed_connection_fails_the_command() {
    let registry = Registry::start();
    registry.cli("add a -- no-such-program s3cret").succeeds();
    registry.cli("connect a").fails("no-such-program");
    let (outcome, _) = registry.cli("connect a --json").exits(1);
    assert!(outcome.contains(r#""connected": false"#), "{outcome}");
}

#[test]
fn an_update_changes_what_it_names_and_loses_nothing_else() {
    let registry = Registry::start();
    registry
        .cli(
            "add a https://mcp.example.com -H A:1 -H B:2 -H C:3 -d Old --allow-tool x,y --disabled",
        )
        .succeeds();
    let mut update = registry.cli("update a --json --name b --header-env a=V --remove-header c");
    let record = update
        .args(["--clear", "description", "--disabled=false", "--user-header", "B"])
        .env("V", "4")
        .json();
    let fields = ["name", "headers", "description", "allowedTools", "disabled", "userHeaders"];
    assert_eq!(
        json!(fields.map(|key| &record[key])),
        json!(["b", {"B": "2", "a": "4"}, null, ["x", "y"], false, ["B"]])
    );

    registry.cli("update b -e A=1 -e B=s3cret -- x").succeeds();
    registry.cli("update b -e A=s3cret").fails("would drop B;");
    assert_eq!(registry.cli("update b -e A=2 --clear env --json").json()["envNames"], json!(["A"]));
    registry.cli("update b").fails("nothing to change");
}

#[test]
fn stored_headers_follow_a_url_to_another_origin_only_when_given_again_or_with_a_yes() {
    let registry = Registry::start();
    registry.cli("add a https://a.example/mcp -H X-Key:s3cret -H X-Team:one").succeeds();
    registry.cli("update a --url https://A.example:443/v2").succeeds();
    for url in ["https://b.example/v2", "http://a.example/v2", "https://a.example:8443/v2"] {
        registry
            .cli(&format!("update a --url {url}"))
            .fails("headers (X-Key, X-Team) would be sent");
    }
    registry.cli("update a --url https://b.example -H X-Team:two").fails("headers (X-Key) would");
    assert_eq!(registry.cli("get a --json").json()["url"], "https://A.example:443/v2");

    let headers_after = |line: &str| registry.cli(line).arg("--json").json()["headers"].clone();
    let again = "update a --url https://b.example -H x-key:new --remove-header X-Team";
    assert_eq!(headers_after(again), json!({"x-key": "new"}));
    assert_eq!(headers_after("update a --url https://c.example --yes"), json!({"x-key": "new"}));
    assert_eq!(headers_after("update a --url https://d.example --clear headers"), json!(null));
}

#[test]
fn paths_and_the_network_of_a_sandbox_are_changed_apart() {
    let registry = Registry::start();
    registry.cli("add a --read /srv/a --write /srv/b -- x").succeeds();
    let sandbox_after = |line: &str| registry.cli(line).arg("--json").json()["sandbox"].clone();
    assert_eq!(
        sandbox_after("update a --no-network"),
        json!({"read": ["/srv/a"], "write": ["/srv/b"], "network": false})
    );
    let here = registry.directory().canonicalize().unwrap();
    assert_eq!(
        sandbox_after("update a --read ."),
        json!({"read": [here], "write": [], "network": false})
    );
    assert!(registry.cli("get a").succeeds().contains("May read"));
    assert_eq!(sandbox_after("update a --no-network=false")["network"], true);
    assert_eq!(sandbox_after("update a --clear sandbox"), json!(null));
    registry.cli("add b https://b.example --no-network").fails("are for a command");
}

#[test]
fn the_auth_type_follows_from_the_flags() {
    let registry = Registry::start();
    std::fs::write(registry.directory().join("secret"), "\u{feff}a-long-s3cret-123456\r\n")
        .unwrap();
    let auth = |line: &str| {
        registry.cli(line).env("SECRET", "another-s3cret-abcdef").succeeds();
        let record = registry.cli("get a --json").json();
        json!([
            record["authType"],
            record["authConfig"]["clientSecretPreview"],
            record["authConfig"]["clientId"]
        ])
    };
    assert_eq!(
        auth("add a https://mcp.example.com --client-id 1 --client-secret-file secret"),
        json!(["OAUTH_CLIENT_CREDENTIALS", "••••••••123456", "1"])
    );
    auth("update a --tenant-id example.com --scope api/.default --client-secret-env SECRET");
    assert_eq!(auth("update a --client-id 2"), json!(["AZURE_AD", "••••••••abcdef", "2"]));
    assert_eq!(auth("update a --auth headers"), json!(["HEADERS", null, null]));
}

#[test]
fn a_setting_that_would_be_dropped_or_misread_is_refused() {
    let registry = Registry::start();
    for (line, expected) in [
        ("add a -H A:s3cret -- x", "are for a server at a URL"),
        ("add a https://mcp.example.com -e A=s3cret", "are for a command"),
        ("add a https://mcp.example.com --client-secret s3cret", "need --client-id"),
        (
            "add a https://mcp.example.com --client-id 1 --client-secret s3cret -H A:1",
            "either headers or OAuth",
        ),
        ("add a https://mcp.example.com -H s3cret", "--header takes `NAME: VALUE`"),
        (
            "add a https://mcp.example.com --token-env s3cret",
            "takes the name of an environment variable",
        ),
        ("add a -e NEVER_SET -- x", "NEVER_SET is not set"),
        ("add a s3cret", "to add a command, put `--` before it"),
        ("add a -- ./nowhere", "is not in the current directory"),
    ] {
        registry.cli(line).fails(expected);
    }
    assert_eq!(registry.cli("list --json").json(), json!([]));
}

#[test]
fn relative_paths_mean_what_they_mean_in_the_shell() {
    let registry = Registry::start();
    std::fs::create_dir(registry.directory().join("tools")).unwrap();
    std::fs::write(registry.directory().join("tools/serve"), "").unwrap();
    let here = registry.directory().canonicalize().unwrap();
    let stored = |line: &str| {
        registry.cli(&format!("add a {line}")).succeeds();
        let server = registry.client().mcp_servers().find("a").unwrap().unwrap();
        registry.cli("remove a").succeeds();
        let resolved = |path: String| std::fs::canonicalize(&path).unwrap_or(path.into());
        (resolved(server.command.unwrap()), server.cwd.map(resolved))
    };
    assert_eq!(stored("-- ./tools/serve"), (here.join("tools/serve"), None));
    assert_eq!(stored("-- python tools/serve"), ("python".into(), Some(here.clone())));
    assert_eq!(stored("--cwd tools -- python serve"), ("python".into(), Some(here.join("tools"))));
    assert_eq!(stored("-- npx -y @example/pkg"), ("npx".into(), None));
}

#[test]
fn control_codes_show_as_text() {
    const NASTY: &str = "x\u{1b}[2J\u{9b}\r\u{202e}";
    let registry = Registry::start();
    let fake = FakeServer::new().tool(FakeTool::echo(NASTY).description(NASTY));
    registry.cli(&format!("add {NASTY} {} -d {NASTY}", fake.url())).succeeds();
    for line in ["connect N", "list", "get N", "tools N", "tools N N", "trust N"] {
        for json in ["", " --json"] {
            let (stdout, stderr) = registry.cli(&(line.replace('N', NASTY) + json)).exits(0);
            assert!(stdout.contains("[2J"), "{stdout}");
            assert!(!(stdout + &stderr).contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']), "{line}");
        }
    }
    assert_eq!(registry.cli("list --json").json()[0]["name"], NASTY);
    assert!(
        registry.cli(&format!("export --for zed {NASTY}")).json()["context_servers"]["x-2J"]
            .is_object()
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let registry = Registry::start();
    for line in ["list", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(registry.cli(line).stdout(writer).exits(0).1, "");
    }
    assert!(registry.cli("completions bash").succeeds().contains("--dry-run"));
}

#[test]
fn a_key_in_a_url_or_an_argument_is_shown_only_when_asked_for() {
    let registry = Registry::start();
    registry.cli("add a https://mcp.example.com/s/s3cret4Zq81/mcp?key=s3cret").succeeds();
    registry.cli("add b -- npx -y @example/pkg --token s3cret").succeeds();
    for line in ["list", "get a", "get b", "update a -d New", "update b -d New"] {
        let shown = registry.cli(line).succeeds();
        assert!(shown.contains("example") && !shown.contains("s3cret"), "{shown}");
    }
    for line in ["get a --show-secrets", "get b --show-secrets", "get b --json", "trust b"] {
        let (stdout, stderr) = registry.cli(line).exits(0);
        assert!((stdout + &stderr).contains("s3cret"), "{line}");
    }
}
