//! Five minutes of calls to healthy servers, beside one that keeps being killed and one that hangs.

use std::{
    fs,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use mcp_testkit::{Era, FakeServer, FakeTool};
use serde_json::json;
use tokio::{process::Command, time::sleep};

use super::serving;
use crate::{
    binary::{Running, command},
    support::{Storage, stdio_server},
};

const LENGTH: Duration = Duration::from_secs(300);
const KILL_INTERVAL: Duration = Duration::from_secs(10);

fn resident_kib(pid: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// The id that a child reports is the one inside its own namespace, so it is found by its arguments.
fn processes_of(server: &FakeServer) -> Vec<String> {
    let child = server.stdio();
    crate::confinement::processes(&[&[child.command][..], &child.args].concat())
}

#[tokio::test]
#[ignore = "takes five minutes"]
async fn healthy_servers_never_notice_their_neighbours() {
    let storage = Storage::sqlite();
    let registry = Running::start(command(&storage).arg("--call-timeout=5")).await;
    let fake = || serving(&["a"]).without_recording();
    let (stateless, session, process, killed) = (fake(), fake().era(Era::Legacy), fake(), fake());
    let hung = serving(&[]).without_recording().tool(FakeTool::hanging("a"));
    registry.api.add("stateless", &stateless, json!({})).await;
    registry.api.add("session", &session, json!({})).await;
    for (name, server) in [("process", &process), ("killed", &killed), ("hung", &hung)] {
        registry.api.create(stdio_server(name, server)).await;
    }
    let clients = registry.api.as_role("caller").await.of_both_eras("/mcp").await;
    let began = Instant::now();

    let keep_calling = async |client: &super::client::Mcp, server: &str| {
        let (mut calls, mut failures) = (0, 0);
        while began.elapsed() < LENGTH {
            let reply = client.call(&format!("{server}_a")).await;
            calls += 1;
            failures += usize::from(reply.json()["result"]["content"][0]["text"] != "a");
            sleep(Duration::from_millis(50)).await;
        }
        (server.to_owned(), calls, failures)
    };
    let names = ["stateless", "session", "process", "killed", "hung", "hung", "hung"];
    let callers = clients.iter().flat_map(|client| names.map(|name| keep_calling(client, name)));
    let killing = async {
        let mut memory = Vec::new();
        while began.elapsed() + KILL_INTERVAL < LENGTH {
            sleep(KILL_INTERVAL).await;
            let [victim] = processes_of(&killed).try_into().unwrap();
            let mut kill = Command::new("sh");
            assert!(
                kill.args(["-c", r#"kill -9 "$0""#, &victim]).status().await.unwrap().success()
            );
            assert_eq!(clients[0].tools().await.len(), 5);
            memory.push(resident_kib(&registry.pid()));
        }
        memory
    };
    let (counts, memory) = tokio::join!(join_all(callers), killing);
    println!("server, calls and failures: {counts:?}\nKiB after each kill: {memory:?}");

    for (server, calls, failures) in counts {
        match &*server {
            "hung" => assert_eq!(failures, calls),
            "killed" => assert!(failures <= memory.len() * 2),
            _ => assert_eq!(failures, 0, "{server}"),
        }
    }
    // The first third is for caches to fill. An allocator's holdings go up and down.
    let lows = Vec::from_iter(memory.chunks(10).map(|third| *third.iter().min().unwrap()));
    assert!(lows[2] < lows[1] + lows[1] / 10);
    let launched = [&process, &killed, &hung];
    let running = || launched.map(processes_of).concat().len();
    let started = launched.map(|it| it.children()).concat().len();
    assert_eq!((started, running()), (memory.len() + 3, 3));
    registry.stop().await;
    assert_eq!(running(), 0);
}
