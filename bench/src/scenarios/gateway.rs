use std::{env, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};

use super::CONNECTIONS;
use crate::{
    Bench,
    contextforge::{self, Installation},
    mcp_client::McpClient,
    measure::{Contender, OURS},
    nginx::{self, Nginx},
    process::{Meter, Process, run_expecting},
    registry::Registry,
    report::Goal::{AtLeast, AtMost},
    upstream::{SERVE_STDIO, Shape},
};

/// The first tool of the server called `echo`, in the merged list.
pub const MERGED_TOOL: &str = "echo_echo0";
const WITH_GROUP: &str = "Ours, with a group and a rate";

pub fn beside_peers(bench: &Bench) -> Result<()> {
    let (upstream, small) = (bench.upstream.stateless(20), Shape::default());
    let registry = Registry::new(None)?;
    registry.add("echo", &[&upstream])?;
    let grants = json!([{"server": "echo", "tools": ["echo0", "echo1"]}]);
    let key = registry.caller_key(grants.clone())?;
    let client = McpClient::new(&format!("{}/mcp", registry.url), &key, CONNECTIONS)?;
    let mut contenders = vec![calling(OURS, &registry.process, client, MERGED_TOOL, small)];
    let member = registry.member_key(grants)?;
    let client = McpClient::new(&format!("{}/mcp", registry.url), &member, CONNECTIONS)?;
    contenders.push(calling(WITH_GROUP, &registry.process, client, MERGED_TOOL, small));

    let nginx = start_nginx(bench)?;
    contenders.extend(relaying(&nginx, &key, CONNECTIONS, small)?);

    let installation = bench.options.contextforge.as_deref().map(Installation::new).transpose()?;
    let forge = installation.as_ref().map(Installation::start).transpose()?;
    if let Some((installation, forge)) = installation.as_ref().zip(forge.as_ref()) {
        let key = installation.key()?;
        forge.add(&key, "echo", &upstream)?;
        let client =
            McpClient::new(&format!("{}/mcp/", forge.url), &key, CONNECTIONS)?.initialized()?;
        contenders.push(calling(contextforge::NAME, &forge.process, client, "echo-echo0", small));
    }

    let all = bench.compare("100 bytes, 32 connections", 2.0, contenders)?;
    let report = &bench.report;
    let what = "Gateway call: CPU with a group and a rate ÷ without";
    report.goal(what, AtMost(1.1), (&all, WITH_GROUP), |ours, it| it.cpu / ours.cpu);
    let what = "Gateway call: our CPU ÷ that of nginx";
    report.goal(what, AtMost(3.0), (&all, nginx::NAME), |ours, it| ours.cpu / it.cpu);
    let what = "Gateway call: CPU of ContextForge ÷ ours";
    report.goal(what, AtLeast(100.0), (&all, contextforge::NAME), |ours, it| it.cpu / ours.cpu);
    Ok(())
}

pub fn sizes(bench: &Bench) -> Result<()> {
    let registry = Registry::new(None)?;
    let program = env::current_exe()?.display().to_string();
    let few = registry.add("echo", &[&bench.upstream.stateless(20)])?;
    registry.add("older", &[&bench.upstream.with_sessions()])?;
    registry.add("stdio", &[&program, SERVE_STDIO])?;
    let many = registry.add("many", &[&bench.upstream.stateless(2000)])?;
    let key = registry.caller_key(Value::Null)?;
    let client = |server: &str, connections| {
        McpClient::new(&format!("{}/mcp/{server}", registry.url), &key, connections)
    };
    let ours = |client, shape| calling(OURS, &registry.process, client, "echo0", shape);

    for (title, client) in [
        ("Call, one connection", client("echo", 1)?),
        ("Call, older client", client("echo", CONNECTIONS)?.initialized()?),
        ("Call, older server with sessions", client("older", CONNECTIONS)?),
        ("Call, stdio server", client("stdio", CONNECTIONS)?),
        ("Call, server of 2000 tools", client("many", CONNECTIONS)?),
    ] {
        bench.compare(title, 0.5, [ours(client, Shape::default())])?;
    }
    let cookie = registry.sign_in()?;
    for (server, tools) in [(&few, 20), (&many, 2000)] {
        let title = format!("List, server of {tools} tools");
        bench.compare(&title, 0.3, [listing(&registry, client(server, 4)?, tools)])?;
        let show =
            |length| registry.browse(&cookie, &format!("/servers/{server}"), "echo0", length);
        let title = format!("Console, server of {tools} tools");
        bench.compare(&title, 0.2, [Contender::new(OURS, registry.process.meter(), show)])?;
    }
    let mut command = registry.command(&["call", "echo", "echo0", r#"{"message":"hello"}"#])?;
    let call = || run_expecting(&mut command, "hello").map(drop);
    bench.compare("`mcp-registry call`", 0.3, [Contender::repeating(Meter::Commands, call)])?;

    let nginx = start_nginx(bench)?;
    for (size, shape) in Shape::LARGE {
        let contenders = [Some(ours(client("echo", 4)?, shape)), relaying(&nginx, &key, 4, shape)?];
        bench.compare(&format!("Call, {size}"), 0.4, contenders.into_iter().flatten())?;
    }
    for (server, title) in [("older", "older server with sessions"), ("stdio", "stdio server")] {
        for (size, shape) in &Shape::LARGE[..2] {
            bench.compare(
                &format!("Call, {size}, {title}"),
                0.4,
                [ours(client(server, 4)?, *shape)],
            )?;
        }
    }
    merged_lists(bench)
}

fn merged_lists(bench: &Bench) -> Result<()> {
    let registry = Registry::new(None)?;
    let key = registry.caller_key(Value::Null)?;
    for servers in [0..20, 20..200] {
        let (title, tools) =
            (format!("Merged list, {} servers of 20 tools", servers.end), servers.end * 20);
        for index in servers {
            registry.add(&format!("server{index}"), &[&bench.upstream.stateless(20)])?;
        }
        let client = McpClient::new(&format!("{}/mcp", registry.url), &key, 4)?;
        bench.compare(&title, 0.3, [listing(&registry, client, tools)])?;
    }
    Ok(())
}

pub fn calling(
    name: &'static str,
    process: &Process,
    client: McpClient,
    tool: &'static str,
    shape: Shape,
) -> Contender<'static> {
    Contender::new(name, process.meter(), move |length| client.call(tool, shape, length))
}

fn listing(registry: &Registry, client: McpClient, tools: usize) -> Contender<'static> {
    Contender::new(OURS, registry.process.meter(), move |length: Duration| {
        client.list(tools, length)
    })
}

fn start_nginx(bench: &Bench) -> Result<Option<Nginx>> {
    let start = |program| Nginx::start(program, &bench.upstream.address);
    bench.options.nginx.as_deref().map(start).transpose()
}

fn relaying(
    nginx: &Option<Nginx>,
    key: &str,
    connections: usize,
    shape: Shape,
) -> Result<Option<Contender<'static>>> {
    let Some(nginx) = nginx else { return Ok(None) };
    let client =
        McpClient::new(&format!("http://{}/stateless/20/mcp", nginx.address), key, connections)?;
    Ok(Some(calling(nginx::NAME, &nginx.process, client, "echo0", shape)))
}
