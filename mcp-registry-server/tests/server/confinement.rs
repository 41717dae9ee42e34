//! A launched command is not the registry, whether that is the binary or a part of an application.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::Path,
};

use mcp_core::registry::Means;
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::{Value, json};

use crate::{
    binary::{Running, command},
    support::{Api, Storage, eventually, stdio_server, with},
};

/// The ids of the processes that have exactly this command line.
pub fn processes(words: &[impl AsRef<str>]) -> Vec<String> {
    let line: String = words.iter().map(|word| format!("{}\0", word.as_ref())).collect();
    let has_line = |process: &fs::DirEntry| {
        fs::read(process.path().join("cmdline")).is_ok_and(|its| its == line.as_bytes())
    };
    let processes = fs::read_dir("/proc").unwrap().flatten().filter(has_line);
    processes.map(|process| process.file_name().into_string().unwrap()).collect()
}

fn shell(script: &str) -> Value {
    json!({"name": "shell", "transport": "STDIO", "command": "/bin/sh", "args": ["-c", script]})
}

/// Whether a command that runs `line` gets through it. `None` if `means` is not available here.
async fn succeeds(api: &Api, means: Means, line: &str) -> Option<bool> {
    let path = api.create(shell(&format!("({line}) >/dev/null 2>&1 && exit 40; exit 41"))).await;
    let used = api.get(&path).await.data()["confinement"]["means"].take();
    let error = api.connect(&path).await["error"].to_string();
    api.delete(&path).await.data();
    assert!(error.contains("status: 4"), "{error}");
    if used != json!(means) {
        eprintln!("skipped: {means} is not available");
        return None;
    }
    Some(error.contains("status: 40"))
}

async fn check(api: &Api, means: Means, lines: &[String], expected: bool) {
    for line in lines {
        assert_ne!(succeeds(api, means, line).await, Some(!expected), "{line} under {means}");
    }
}

fn reads(path: &Path) -> String {
    assert!(path.exists(), "{path:?}");
    format!("head -c 1 {}", path.display())
}

#[tokio::test]
async fn the_binary_hides_its_data_and_login_and_guards_its_programs() {
    for means in [Means::Namespaces, Means::Landlock] {
        let mut storage = Storage::sqlite();
        storage.config.operator_key = None;
        let home = storage.directory();
        let (program, login) =
            (home.join("bin/mcp-registry"), home.join(".config/mcp-registry/login.json"));
        fs::create_dir(home.join("bin")).unwrap();
        fs::write(&program, "ours").unwrap();
        let mut start = command(&storage);
        start.env_remove(mcp_core::registry::Login::PATH_VARIABLE).env("HOME", home);
        start.env("PATH", format!("{}/bin:/usr/bin:/bin", home.display()));
        let running = Running::start(start.args(["--confinement", &means.to_string()])).await;
        let key = mcp_core::registry::Login::load(&login).unwrap().unwrap().api_key;
        let api = running.api.with_key(key.expose());

        let refused = [
            reads(&login),
            reads(&home.join("data/encryption.key")),
            reads(&home.join("data/registry.db")),
            reads(format!("/proc/{}/environ", running.pid()).as_ref()),
            format!("kill -0 {}", running.pid()),
            format!("echo theirs > {}", program.display()),
        ];
        check(&api, means, &refused, false).await;
        check(&api, means, &[reads(&program), "mkdir -p ~/.npm".into()], true).await;
    }
}

#[tokio::test]
async fn an_embedded_registry_hides_a_database_outside_its_data_directory() {
    for means in [Means::Namespaces, Means::Landlock] {
        let mut storage = Storage::sqlite();
        let beside = |name| storage.directory().join(name);
        let [database, log, other] = ["app.db", "app.db-wal", "other"].map(beside);
        fs::write(&other, "free").unwrap();
        storage.config.database_url = Some(format!("sqlite://{}", database.display()).into());
        storage.config.confinement = means;
        let registry = storage.start().await;
        let key = storage.config.data_dir.join("encryption.key");
        check(&registry, means, &[reads(&database), reads(&log), reads(&key)], false).await;
        check(&registry, means, &[reads(&other)], true).await;
    }
}

#[tokio::test]
async fn the_socket_of_a_database_on_this_machine_is_closed() {
    for means in [Means::Namespaces, Means::Landlock] {
        let Some(mut storage) = Storage::postgres().await else { return };
        let url = storage.config.database_url.as_ref().unwrap().expose();
        let port = reqwest::Url::parse(url).unwrap().port().unwrap_or(5432);
        // It stands in for the socket that the server on that port would have.
        let socket = storage.directory().join(format!("run/.s.PGSQL.{port}"));
        fs::create_dir(socket.parent().unwrap()).unwrap();
        let _listener = UnixListener::bind(&socket).unwrap();
        let connect = "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift) or exit 1'";
        let connect = [format!("{connect} {}", socket.display())];
        for (means, connects) in [(Means::None, true), (means, false)] {
            storage.config.confinement = means;
            check(&*storage.start().await, means, &connect, connects).await;
        }
    }
}

#[tokio::test]
async fn the_files_that_admit_the_registry_to_its_database_are_hidden() {
    for (means, has_password) in
        [(Means::Namespaces, false), (Means::Landlock, false), (Means::Namespaces, true)]
    {
        let Some(storage) = Storage::postgres().await else { return };
        let home = storage.directory();
        let [usual, named, key] = [".pgpass", "passwords", "client.key"].map(|it| home.join(it));
        let mut url = reqwest::Url::parse(storage.config.database_url.as_ref().unwrap().expose());
        let url = url.as_mut().unwrap();
        let password = url.password().unwrap_or("unasked").to_owned();
        for file in [&usual, &named, &key] {
            fs::write(file, format!("*:*:*:*:{password}")).unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
        }
        url.set_password(has_password.then_some(&password)).unwrap();
        url.query_pairs_mut().append_pair("sslmode", "disable");
        url.query_pairs_mut().append_pair("sslkey", key.to_str().unwrap());

        let mut start = command(&storage);
        start.env("MCP_REGISTRY_DATABASE_URL", url.as_str()).env("PATH", "/usr/bin:/bin");
        start.env("HOME", home).env("PGPASSFILE", &named);
        let running = Running::start(start.args(["--confinement", &means.to_string()])).await;
        check(&running.api, means, &[reads(&key)], false).await;
        // A server of another database may need the file, if the registry does not.
        check(&running.api, means, &[reads(&usual), reads(&named)], has_password).await;
    }
}

#[tokio::test]
async fn nothing_outlives_a_registry_that_is_killed() {
    for means in ["namespaces", "landlock", "none"] {
        let storage = Storage::sqlite();
        let mut running = Running::start(command(&storage).args(["--confinement", means])).await;
        let marker = storage.directory().display().to_string();
        let deaf = ["/bin/sh", "-c", "trap '' HUP TERM; sleep 120; :", &marker];
        let quoted = deaf.map(|word| format!("\"{word}\"")).join(" ");
        let path = running.api.create(shell(&format!("setsid {quoted} & exec {quoted}"))).await;
        let started = eventually("both run", async || processes(&deaf).len() == 2);
        tokio::select! {
            outcome = running.api.connect(&path) => panic!("{outcome}"),
            () = started => running.child.kill().await.unwrap(),
        }
        eventually("both have ended", async || processes(&deaf).is_empty()).await;
    }
}

#[tokio::test]
async fn unconfined_commands_are_for_operators_unless_the_risk_is_accepted() {
    for is_accepted in [false, true] {
        let mut storage = Storage::sqlite();
        storage.config.confinement = Means::None;
        storage.config.allow_unconfined_commands = is_accepted;
        let operator = storage.start().await;
        let fake = FakeServer::new().tool(FakeTool::text("tell", "told"));
        let path = operator.create(stdio_server("local", &fake)).await;
        let report = operator.get(&path).await.data()["confinement"].take();
        assert_eq!(
            (&report["means"], &report["operatorsOnly"]),
            (&json!("none"), &json!(!is_accepted))
        );
        assert_eq!(operator.connect(&path).await["connected"], true);
        assert_eq!(operator.modern("/mcp/local").call("tell").await.said(), "told");

        let (editor, caller) = (operator.as_role("editor").await, operator.as_role("caller").await);
        let connected = editor.post(&format!("{path}/connect"), Value::Null).await;
        assert_eq!(connected.status, if is_accepted { 200 } else { 403 });
        let direct = caller.modern("/mcp/local").call("tell").await.text;
        assert_eq!(direct.contains("--allow-unconfined-commands"), !is_accepted, "{direct}");
        let listed = caller.modern("/mcp").tools().await;
        assert_eq!(listed.contains(&"local_tell".into()), is_accepted);
        let merged = caller.modern("/mcp").call("local_tell").await.text;
        assert_eq!([direct, merged].map(|it| it.contains("told")), [is_accepted; 2]);
    }
}

#[tokio::test]
async fn a_sandbox_is_stored_and_enforced_and_its_home_goes_with_its_server() {
    let storage = Storage::sqlite();
    let [docs, other] = ["docs", "other"].map(|name| storage.directory().join(name));
    [&docs, &other].into_iter().for_each(|file| fs::write(file, "text").unwrap());
    let script = format!("{} && touch ~/mine && ! {} && exit 40", reads(&docs), reads(&other));
    let sandbox = json!({"read": [docs], "write": [], "network": false});
    let more = json!({"sandbox": sandbox, "env": {"HOME": storage.directory()}});
    let path = storage.start().await.create(with(shell(&script), more)).await;

    let registry = storage.start().await;
    let record = registry.get(&path).await.data();
    assert_eq!(record["sandbox"], sandbox);
    if record["confinement"]["means"] == "none" {
        return eprintln!("skipped: nothing confines commands here");
    }
    let enforced = record["confinement"]["enforced"].as_array().unwrap();
    assert!(enforced.contains(&json!("paths")) && enforced.contains(&json!("network")));
    let error = registry.connect(&path).await["error"].to_string();
    assert!(error.contains("status: 40"), "{error}");

    let homes = || fs::read_dir(storage.config.data_dir.join("homes")).unwrap().count();
    assert_eq!(homes(), 1);
    registry.delete(&path).await.data();
    eventually("its home is removed", async || homes() == 0).await;
}
