//! The `mcp-registry-server` command, run as people run it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Stdio};

use http::Method;
use mcp_core::registry::Login;
use mcp_testkit::{FakeServer, FakeTool, Fault, Gate, Reply};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::support::{Api, OPERATOR_KEY, SERVERS, Storage, eventually, http_server, stdio_server};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-registry-server");

on_both_databases!(no_acknowledged_write_is_lost_to_kill_9, a_lost_operator_key_can_be_replaced);

/// The binary with nothing of the tester's environment, logging to `log` in the test's directory.
pub fn command(storage: &Storage) -> Command {
    launcher(storage, BINARY)
}

pub fn launcher(storage: &Storage, program: &str) -> Command {
    let (config, directory) = (&storage.config, storage.directory());
    let log = fs::File::options().create(true).append(true).open(directory.join("log")).unwrap();
    let mut command = Command::new(program);
    command.env_clear().kill_on_drop(true).stdout(Stdio::piped()).stderr(log);
    command
        .env("MCP_REGISTRY_LISTEN", "127.0.0.1:0")
        .env("MCP_REGISTRY_DATA_DIR", &config.data_dir);
    command.env(Login::PATH_VARIABLE, directory.join("login.json"));
    for (name, value) in [
        ("MCP_REGISTRY_OPERATOR_KEY", config.operator_key.clone()),
        ("MCP_REGISTRY_DATABASE_URL", config.database_url.clone()),
        ("MCP_REGISTRY_ENCRYPTION_KEY", config.encryption_key.as_ref().map(|key| key.to_base64())),
    ] {
        command.envs(value.map(|value| (name, value.expose().to_owned())));
    }
    command
}

pub struct Running {
    pub child: Child,
    welcome: String,
    /// With the key from the environment.
    pub api: Api,
}

impl Running {
    pub async fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut output, mut welcome) =
            (BufReader::new(child.stdout.take().unwrap()), String::new());
        while !welcome.contains("mcp-registry connect") {
            assert_ne!(output.read_line(&mut welcome).await.unwrap(), 0, "it exited: {welcome}");
        }
        let url = welcome.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
        Self { api: Api::new(url, OPERATOR_KEY), child, welcome }
    }

    pub fn pid(&self) -> String {
        self.child.id().unwrap().to_string()
    }

    async fn terminate(&self) {
        let mut kill = Command::new("sh");
        assert!(kill.args(["-c", r#"kill "$0""#, &self.pid()]).status().await.unwrap().success());
    }

    pub async fn stop(mut self) {
        self.terminate().await;
        assert!(self.child.wait().await.unwrap().success());
    }
}

fn saved_login(storage: &Storage) -> Option<Login> {
    Login::load(&storage.directory().join("login.json")).unwrap()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn the_first_start_shows_a_key_once_and_saves_it_as_the_login() {
    let mut storage = Storage::sqlite();
    storage.config.operator_key = None;
    let first = Running::start(&mut command(&storage)).await;
    let key = saved_login(&storage).unwrap().api_key;
    assert!(first.welcome.contains(key.expose()));
    for file in ["login.json", "data/encryption.key", "data/registry.db", "data/registry.db-wal"] {
        assert_eq!(mode(&storage.directory().join(file)), 0o600, "{file}");
    }
    first.stop().await;

    let second = Running::start(command(&storage).env("MCP_REGISTRY_ALLOW_NETWORK", "")).await;
    assert!(!second.welcome.contains("mcpr_"));
    let login = saved_login(&storage).unwrap();
    assert_eq!((&login.url, &login.api_key), (&second.api.url, &key));
    second.api.with_key(key.expose()).get("/v2/projects").await.data();
}

#[tokio::test]
async fn the_first_key_is_not_written_to_a_log_file() {
    let mut storage = Storage::sqlite();
    storage.config.operator_key = None;
    let path = storage.directory().join("nohup.out");
    let _running = command(&storage).stdout(fs::File::create(&path).unwrap()).spawn().unwrap();
    let output = || fs::read_to_string(&path).unwrap();
    eventually("it is ready", async || output().contains("mcp-registry connect")).await;
    let login = saved_login(&storage).unwrap();
    assert!(output().contains("login.json") && !output().contains(login.api_key.expose()));
    Api::new(&login.url, login.api_key.expose()).get("/v2/projects").await.data();
}

#[tokio::test]
async fn another_registry_never_destroys_a_saved_key() {
    let mut storage = Storage::sqlite();
    storage.config.operator_key = None;
    let _first = Running::start(&mut command(&storage)).await;
    let login = saved_login(&storage).unwrap();
    storage.config.data_dir = storage.directory().join("another");
    let second = Running::start(&mut command(&storage)).await;
    let moved = second.welcome.lines().find_map(|l| l.strip_prefix("The earlier login is now "));
    assert_eq!(Login::load(moved.unwrap().as_ref()).unwrap(), Some(login));

    storage.config.data_dir = storage.directory().join("data");
    let first_again = Running::start(&mut command(&storage)).await;
    assert!(first_again.welcome.contains("No login is saved for it"));
}

async fn a_lost_operator_key_can_be_replaced(mut storage: Storage) {
    storage.config.operator_key = None;
    let running = Running::start(&mut command(&storage)).await;
    let old = running.api.with_key(saved_login(&storage).unwrap().api_key.expose());
    let editor = old.as_role("editor").await;

    let output = command(&storage).arg("replace-operator-key").output().await.unwrap();
    let login = saved_login(&storage).unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains(login.api_key.expose()));
    Api::new(&login.url, login.api_key.expose()).get("/v2/projects").await.data();
    eventually("the old key stops", async || old.get(SERVERS).await.status == 401).await;
    editor.get(SERVERS).await.data();
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_with_its_cause_and_without_its_value() {
    let storage = Storage::sqlite();
    for (variable, value, cause) in [
        ("MCP_REGISTRY_OPERATOR_KEY", "s3cret", "32 or more characters"),
        ("MCP_REGISTRY_ENCRYPTION_KEY", "s3cret", "32 bytes in base64"),
        ("MCP_REGISTRY_DATABASE_URL", "mysql://me:s3cret@127.0.0.1/db", "must be `postgres://"),
        (
            "MCP_REGISTRY_DATABASE_URL",
            "postgres://me:s3cret@127.0.0.1/db",
            "needs MCP_REGISTRY_ENC",
        ),
        ("MCP_REGISTRY_ALLOW_NETWORK", "10.0.0.0/8, lan", "expected a network"),
    ] {
        let output =
            command(&storage).env(variable, value).stderr(Stdio::piped()).output().await.unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.contains(cause) && !error.contains("s3cret"),
            "{error}"
        );
        assert!(!storage.config.data_dir.exists());
    }
}

async fn no_acknowledged_write_is_lost_to_kill_9(storage: Storage) {
    let mut acknowledged = Vec::new();
    for round in 1..=5 {
        let mut running = Running::start(&mut command(&storage)).await;
        let (sender, mut names) = tokio::sync::mpsc::unbounded_channel();
        for writer in 0..4 {
            let (api, sender) = (running.api.clone(), sender.clone());
            tokio::spawn(async move {
                for name in (0..).map(|n| format!("{round}-{writer}-{n}")) {
                    let input = http_server(&name, "https://example.com", json!({}));
                    let Ok(reply) = api.request(Method::POST, SERVERS).json(&input).send().await
                    else {
                        break;
                    };
                    sender.send((name, reply.status())).unwrap();
                }
            });
        }
        drop(sender);
        while let Some(reply) = names.recv().await {
            acknowledged.push(reply);
            if acknowledged.len() % 15 == 0 {
                running.child.start_kill().ok();
            }
        }
    }
    let registry = storage.start().await;
    for (name, status) in acknowledged {
        let found = registry.get(&format!("{SERVERS}?name={name}")).await.data();
        assert_eq!((status.as_u16(), &found["totalMcpServers"]), (200, &json!(1)), "{name}");
    }
}

#[tokio::test]
async fn stopping_lets_a_request_finish_and_ends_its_child() {
    let (storage, gate) = (Storage::sqlite(), Gate::new());
    let server = FakeServer::new().tool(FakeTool::add("add")).hold("tools/list", &gate);
    let mut running = Running::start(&mut command(&storage)).await;
    let path = running.api.create(stdio_server("slow", &server)).await;
    let stop = async {
        server.wait_for("tools/list").await;
        running.terminate().await;
        let log = || fs::read_to_string(storage.directory().join("log")).unwrap();
        eventually("it is stopping", async || log().contains("stopping")).await;
        gate.open();
    };
    assert_eq!(tokio::join!(running.api.connect(&path), stop).0["connected"], true);
    assert!(running.child.wait().await.unwrap().success());
    server.wait_for_children_to_end().await;
}

#[tokio::test]
async fn no_secret_reaches_a_file_or_the_log() {
    let storage = Storage::sqlite();
    let running = Running::start(command(&storage).env("RUST_LOG", "trace")).await;
    let (api, server) = (&running.api, FakeServer::new().fault(Fault::EchoesRequest(401)));
    let url = format!("{}/s3cret-path?key=s3cret-query", server.origin());
    let config = json!({"clientId": "app", "clientSecret": "s3cret-client", "tokenUrl": url});
    let complaint = Reply::error(-32000, "bad key s3cret-header");
    let complaining = FakeServer::new().on("tools/list", complaint);
    for input in [
        http_server("a", &complaining.url(), json!({"headers": {"X-Key": "s3cret-header"}})),
        http_server("findable", &url, json!({"headers": {"X-Key": "s3cret-header"}})),
        http_server(
            "b",
            &url,
            json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": config}),
        ),
        json!({"name": "c", "transport": "STDIO", "command": "no-such-program",
            "args": ["--key=s3cret-arg"], "env": {"KEY": "s3cret-env"}}),
    ] {
        let verdict = api.connect(&api.create(input).await).await;
        assert!(
            verdict["error"].is_string() && !verdict.to_string().contains("s3cret"),
            "{verdict}"
        );
    }
    let editor = api.as_role("editor").await;
    editor.get(SERVERS).await.data();

    let files = fs::read_dir(&storage.config.data_dir).unwrap().map(|entry| entry.unwrap().path());
    let files = files.chain([storage.directory().join("log")]);
    let bytes: Vec<_> = files.flat_map(|file| fs::read(file).unwrap()).collect();
    let text = String::from_utf8_lossy(&bytes) + &*running.welcome;
    assert!(text.contains("findable") && text.contains("server.create"));
    for secret in ["s3cret", OPERATOR_KEY, &editor.key] {
        assert!(!text.contains(secret), "found {secret}");
    }
    assert_eq!(saved_login(&storage), None);
}

/// A limit on the size of files stands in for the disk.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_refuses_writes_until_there_is_room_again() {
    let storage = Storage::sqlite();
    let ignoring_the_signal = ["-c", r#"trap '' XFSZ; exec "$0""#, BINARY];
    let running = Running::start(launcher(&storage, "/bin/sh").args(ignoring_the_signal)).await;
    let limit_files = async |size: &str| {
        let arguments = ["--pid", &running.pid(), &format!("--fsize={size}:")];
        assert!(Command::new("prlimit").args(arguments).status().await.unwrap().success());
    };
    let api = &running.api;
    let input = |name| http_server(name, "https://example.com", json!({}));
    let path = api.create(input("before")).await;

    limit_files("40000").await;
    for _ in 0..3 {
        api.post(SERVERS, input("during")).await.error(503);
        api.get(&path).await.data();
    }
    limit_files("unlimited").await;
    api.create(input("during")).await;
    drop(running);
    assert_eq!(storage.start().await.get(SERVERS).await.data()["totalMcpServers"], 2);
}
