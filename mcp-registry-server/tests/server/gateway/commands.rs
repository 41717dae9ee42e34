//! Commands as they really are: slow to start, able to run only once, upgraded, frozen, and shared.

use std::time::Duration;

use mcp_testkit::{Era, FakeServer, FakeTool, Gate};
use serde_json::{Value, json};

use super::{serving, start, text};
use crate::support::{Api, Storage, eventually, stdio_server, with};

/// The server behind a shell script, in which `"$@"` runs it.
fn wrapped(name: &str, server: &FakeServer, script: &str) -> Value {
    let mut record = stdio_server(name, server);
    let own =
        std::iter::once(record["command"].take()).chain(record["args"].as_array().unwrap().clone());
    let args = Vec::from_iter([json!("-c"), json!(script), json!("sh")].into_iter().chain(own));
    with(record, json!({"command": "/bin/sh", "args": args}))
}

impl Api {
    async fn status(&self, path: &str) -> Value {
        self.get(path).await.data()["status"].take()
    }
}

#[tokio::test]
async fn a_command_goes_on_starting_and_delays_no_list() {
    let (_storage, registry) = start(|config| config.list_wait = Duration::from_secs(600)).await;
    let ready = serving(&["a"]);
    registry.add("ready", &ready, json!({})).await;
    let gate = Gate::new();
    let slow = serving(&["b"]).era(Era::Legacy).hold("initialize", &gate);
    let record = wrapped("slow", &slow, r#"echo installing >&2; exec "$@""#);
    let path = registry.create(with(record, json!({"connectTimeoutSeconds": 1}))).await;

    let client = registry.modern("/mcp");
    let listed = tokio::time::timeout(Duration::from_secs(60), client.tools()).await;
    assert_eq!(listed.unwrap(), ["ready_a"]);
    slow.wait_for("initialize").await;
    let outcome = registry.connect(&path).await;
    assert!(
        outcome["stage"] == "starting" && text(&outcome["error"]).contains("installing"),
        "{outcome}"
    );
    let status = registry.status(&path).await;
    assert_eq!((&status["state"], &status["progress"]), (&json!("starting"), &json!("installing")));

    gate.open();
    eventually("its tools arrive", async || client.tools().await.len() == 2).await;
    assert_eq!(slow.children().len(), 1);
}

#[tokio::test]
async fn a_command_that_can_run_only_once_survives_connect() {
    let (storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]).era(Era::Legacy);
    let script = format!(r#"exec flock -n {}/lock "$@""#, storage.directory().display());
    let path = registry.create(wrapped("s", &server, &script)).await;
    let caller = registry.as_role("caller").await;
    for _ in 0..2 {
        assert_eq!(registry.connect(&path).await["connected"], true);
        for client in caller.declaring("/mcp", json!({"elicitation": {}})).await {
            assert_eq!(client.call("s_a").await.said(), "a");
        }
    }
    assert_eq!(registry.status(&path).await["state"], "up");
}

#[tokio::test]
async fn an_approved_upgrade_replaces_the_running_process() {
    let (storage, registry) = start(|_| {}).await;
    let version = |text| FakeServer::new().tool(FakeTool::text("a", text).description(text));
    let (old, new) = (version("old"), version("new"));
    let script = storage.directory().join("server.sh");
    let install = |server: &FakeServer| {
        let child = server.stdio();
        let env =
            child.env.iter().map(|(name, value)| format!("{name}='{value}' ")).collect::<String>();
        std::fs::write(&script, format!("{env}exec '{}' {}", child.command, child.args.join(" ")))
            .unwrap();
    };
    install(&old);
    let path = registry
        .create(json!({"name": "s", "transport": "STDIO", "command": "/bin/sh", "args": [script]}))
        .await;
    registry.connect(&path).await;
    registry.put(&path, json!({"pinned": true})).await.data();
    let client = registry.as_role("caller").await.modern("/mcp/s");
    client.tools().await;
    assert_eq!(client.call("a").await.said(), "old");

    install(&new);
    registry.connect(&path).await;
    assert_eq!(client.call("a").await.said(), "old");
    registry.post(&format!("{path}/approve-tools"), json!({})).await.data();
    assert_eq!(client.call("a").await.said(), "new");
}

#[tokio::test]
async fn pinning_again_accepts_the_stored_tools() {
    let (_storage, registry) = start(|_| {}).await;
    let server = serving(&["a"]);
    let path = registry.add("s", &server, json!({"pinned": true})).await;
    registry.connect(&path).await;
    for pinned in [false, true] {
        registry.put(&path, json!({"pinned": pinned})).await.data();
    }
    assert_eq!(registry.modern("/mcp").call("s_a").await.said(), "a");
}

#[tokio::test]
async fn a_frozen_process_is_replaced() {
    let (storage, registry) = start(|_| {}).await;
    let (server, pid) = (serving(&["a"]).era(Era::Legacy), storage.directory().join("freeze"));
    // The script stops its server when the file appears.
    let script = format!(
        r#"exec 3<&0; "$@" <&3 & until rm {0} 2>/dev/null; do sleep 0.05; done; kill -STOP $!; : > {0}.done; sleep 600"#,
        pid.display()
    );
    registry.create(with(wrapped("s", &server, &script), json!({"callTimeoutSeconds": 2}))).await;
    let client = registry.modern("/mcp/s");
    assert_eq!(client.call("a").await.said(), "a");
    std::fs::write(&pid, "").unwrap();
    eventually("it is frozen", async || pid.with_extension("done").exists()).await;
    client.call("a").await.refuses(-32603, "timed out");
    eventually("it works again", async || !client.call("a").await.text.contains("error")).await;
    assert_eq!(server.children().len(), 2);
}

#[tokio::test]
async fn sharing_says_who_gets_a_process_of_their_own() {
    let (_storage, registry) = start(|_| {}).await;
    let keys = [registry.as_role("caller").await, registry.as_role("caller").await];
    for (sharing, processes) in [("caller", 2), ("session", 4), ("everyone", 1)] {
        let server = serving(&["a"]).era(Era::Legacy);
        registry.create(with(stdio_server(sharing, &server), json!({"sharing": sharing}))).await;
        for key in keys.iter().cycle().take(4) {
            let client = key.legacy(&format!("/mcp/{sharing}")).await;
            assert_eq!([client.call("a").await.said(), client.call("a").await.said()], ["a"; 2]);
        }
        assert_eq!(server.children().len(), processes, "{sharing}");
    }
    let both = json!({"sharing": "everyone", "userHeaders": ["Authorization"]});
    let refused = registry.post(
        crate::support::SERVERS,
        crate::support::http_server("s", "https://example.com", both),
    );
    assert!(refused.await.error(400).contains("userHeaders"));
}

#[tokio::test]
async fn tools_that_one_session_switches_on_are_shown_to_no_other() {
    let (_storage, registry) = start(|_| {}).await;
    // A process reads `tools/list` from its own state: the name of the last tool that it was called with.
    let script = r#"while read -r line; do
        id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p'); reply='"result":{"content":[]}'
        case $line in
          *'"server/discover"'*) reply='"error":{"code":-32601,"message":"no"}' ;;
          *'"initialize"'*) reply='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
          *'"tools/list"'*) reply="\"result\":{\"tools\":[{\"name\":\"enable\"}$more]}" ;;
          *'"set":'*) more=",{\"name\":$(printf %s "$line" | sed 's/.*"set":\("[a-z]*"\).*/\1/')}"
                      echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}' ;;
        esac
        [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$reply}"
    done"#;
    registry.create(json!({"name": "s", "transport": "STDIO", "command": "/bin/sh", "args": ["-c", script]})).await;
    let mut clients = Vec::new();
    for set in ["issues", "repos"] {
        let client = registry.as_role("caller").await.modern("/mcp");
        assert_eq!(client.tools().await, ["s_enable"]);
        let mut events = client.listen(&[]).await;
        client
            .send("tools/call", json!({"name": "s_enable", "arguments": {"set": set}}))
            .await
            .result();
        while client.tools().await.len() < 2 {
            events.until("tools/list_changed").await;
        }
        clients.push((client, format!("s_{set}")));
    }
    for (client, own) in clients {
        assert_eq!(client.tools().await, ["s_enable", &own]);
        client.call(&own).await.result();
    }
}

#[tokio::test]
async fn the_status_follows_a_url_server_without_anyone_calling_it() {
    let mut storage = Storage::sqlite();
    storage.config.gateway.refresh_interval = Duration::from_millis(100);
    let (registry, server, launched) = (storage.start().await, serving(&["a"]), serving(&["a"]));
    let path = registry.add("s", &server, json!({})).await;
    let command = registry.create(stdio_server("command", &launched)).await;
    let untrusted =
        registry.as_role("editor").await.create(stdio_server("untrusted", &launched)).await;
    let is = async |state| registry.status(&path).await["state"] == state;
    eventually("it is up", async || is("up").await).await;
    server.stop().await;
    eventually("it is down", async || is("down").await).await;
    assert!(registry.status(&path).await["error"].is_string());
    assert!(registry.get("/metrics").await.text.contains(r#"server="s"} 0"#));

    server.restart().await;
    eventually("it is up again", async || is("up").await).await;
    let edited = registry.put(&path, json!({"description": "new"})).await.data();
    assert_eq!((&edited["connected"], &edited["status"]["state"]), (&json!(false), &json!("up")));
    assert_eq!(
        registry.put(&path, json!({"disabled": true})).await.data()["status"]["state"],
        "disabled"
    );
    assert_eq!(registry.status(&command).await["state"], "idle");
    assert_eq!(registry.status(&untrusted).await["state"], "needs_trust");
    assert!(launched.children().is_empty());
}

#[tokio::test]
async fn a_silent_call_keeps_its_line_alive() {
    let (_storage, registry) = start(|_| {}).await;
    let gate = Gate::new();
    let server = FakeServer::new().tool(FakeTool::text("slow", "done").held_by(&gate));
    registry.add("s", &server, json!({})).await;
    let mut events = super::client::Events::of(
        registry.modern("/mcp/s").request("tools/call", json!({"name": "slow"})),
    )
    .await;
    gate.open();
    assert_eq!(events.next().await.unwrap()["result"]["content"][0]["text"], "done");
}

#[tokio::test]
async fn a_caller_is_told_when_its_own_header_is_refused() {
    let server = serving(&["a"]).require_token("right");
    let (_storage, registry) = start(|_| {}).await;
    registry.add("s", &server, json!({"userHeaders": ["Authorization"]})).await;
    let client = registry
        .as_role("caller")
        .await
        .modern("/mcp/s")
        .with("x-upstream-authorization", "Bearer wrong");
    client.call("a").await.refuses(-32603, "refused your own credentials");
}
