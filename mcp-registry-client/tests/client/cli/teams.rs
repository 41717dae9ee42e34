//! The guide for administrators, and following a log.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::Value;

use super::Run;
use crate::{postgres::Schema, registry::Registry};

/// Each command of a page's `console` blocks, with the lines that follow it.
pub fn transcript(page: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = page.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let mut commands = Vec::<(_, Vec<_>)>::new();
    for line in blocks.flat_map(str::lines).filter(|line| !line.is_empty()) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, Vec::new())),
            None => commands.last_mut().unwrap().1.push(line),
        }
    }
    commands
}

/// Spacing does not count, and `…` stands for any text.
pub fn is_like(line: &str, expected: &str) -> bool {
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let (line, expected) = (squeezed(line), squeezed(expected));
    let mut parts = expected.split('…');
    let rest = line.strip_prefix(parts.next().unwrap());
    let rest = parts.fold(rest, |rest, part| Some(rest?.split_once(part)?.1));
    rest.is_some_and(|rest| rest.is_empty() || expected.ends_with('…'))
}

#[test]
fn the_guide_works_as_written() {
    follow_the_guide(&[Registry::start()]);
}

#[test]
fn the_guide_works_on_two_postgres_replicas_in_turn() {
    if let Some(schema) = Schema::create() {
        follow_the_guide(&Registry::replicas(&schema));
    }
}

/// Each command goes to the next replica.
fn follow_the_guide(replicas: &[Registry]) {
    let serving = |tools: &[(&str, &str)]| {
        FakeServer::new().tools(tools.iter().map(|(name, text)| FakeTool::text(*name, *text)))
    };
    let servers = [
        ("crm", serving(&[("find_contact", ""), ("delete_contact", "")]).require_token("s3cret")),
        ("wiki", serving(&[("search", "3 pages found"), ("delete_page", "deleted")])),
        ("tickets", serving(&[("list_open", "2 tickets are open")])),
    ];
    let page = servers.iter().fold(
        include_str!("../../../../docs/teams.md").to_owned(),
        |page, (name, server)| {
            page.replace(&format!("https://{name}.example.com/mcp"), &server.url())
        },
    );
    let programs = Path::new(env!("CARGO_BIN_EXE_mcp-registry")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let commands = transcript(&page);
    assert!(commands.len() > 30);
    let mut last_change = Instant::now();
    for ((command, expected), registry) in commands.into_iter().zip(replicas.iter().cycle()) {
        if replicas.len() > 1 && command.contains("mcp-registry call ") {
            // The promise itself. Load cannot break it: a replica that is behind catches up first.
            std::thread::sleep(Duration::from_secs(1).saturating_sub(last_change.elapsed()));
        }
        if command.contains("mcp-registry log ") {
            // A replica saves its latest calls before it reads the log, and else in its own time.
            replicas.iter().for_each(|it| drop(it.cli("log").succeeds()));
        }
        let mut shell = Command::new("sh");
        shell
            .args(["-c", command])
            .current_dir(registry.directory())
            .env_clear()
            .env("PATH", &path);
        shell.env("MCP_REGISTRY_URL", &registry.url).env("MCP_REGISTRY_API_KEY", Registry::KEY);
        let fails = expected.iter().any(|line| line.starts_with("error:"));
        let (stdout, stderr) = shell.env("CRM_TOKEN", "s3cret").exits(fails.into());
        if !command.contains("mcp-registry call ") {
            last_change = Instant::now();
        }
        let output = stdout + &stderr;
        assert!(!output.contains("s3cret"), "{command}");
        for line in expected {
            assert!(
                output.lines().any(|it| is_like(it, line)),
                "{command}\nlacks: {line}\n{output}"
            );
        }
    }
}

#[test]
fn a_followed_log_gives_each_entry_once_and_in_order() {
    let registry = Registry::start();
    let set = |name| registry.cli(&format!("groups set {name}")).succeeds();
    set("a");
    set("b");
    let mut follower =
        registry.cli("audit --jsonl --follow -n 1").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || {
        serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["targetName"].take()
    };
    assert_eq!(next(), "b");
    set("c");
    set("d");
    assert_eq!([next(), next()], ["c", "d"]);
    drop(lines);
    set("e");
    assert!(follower.wait().unwrap().success(), "it ends with its reader");

    for (flags, count) in
        [("--since 1h", 5), ("--until 1h", 0), ("--since 2020-01-31 -n 2", 2), ("--after 3", 2)]
    {
        assert_eq!(
            registry.cli(&format!("audit --json {flags}")).json().as_array().unwrap().len(),
            count,
            "{flags}"
        );
    }
    assert!(registry.cli("log --since soon").exits(2).1.contains("such as `7d`"));
}
