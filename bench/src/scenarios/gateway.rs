use std::{env, time::Duration};

use anyhow::Result;
use serde_json::Value;

use super::CONNECTIONS;
use crate::{
    Bench,
    contextforge::{self, Installation},
    gateways::{Gateways, calling},
    load,
    mcp_client::McpClient,
    mcp_proxy,
    measure::{Contender, Figures, OURS},
    nginx,
    oauth_client::OAuthClient,
    process::{Meter, run_expecting},
    registry::{OPERATOR_KEY, Registry},
    report::Goal::{AtLeast, AtMost},
    upstream::{SERVE_STDIO, Shape},
};

const WITH_TOKEN: &str = "ours, with an OAuth token";
const WITHOUT_GROUP: &str = "ours, with no group or rate";

pub fn beside_peers(bench: &Bench) -> Result<()> {
    let (upstream, small) = (bench.upstream.stateless(20), Shape::default());
    let gateways = Gateways::start(bench, &upstream)?;
    let mut contenders = gateways.all(CONNECTIONS, small)?;
    let oauth = OAuthClient::register(&gateways.registry, &gateways.key)?;
    let token = load::block_on(oauth.sign_in(&load::client()?))?.access_token;
    let plain_key = gateways.registry.caller_key(Gateways::grants())?;
    contenders.insert(1, gateways.ours(WITH_TOKEN, &token, CONNECTIONS, small)?);
    contenders.insert(2, gateways.ours(WITHOUT_GROUP, &plain_key, CONNECTIONS, small)?);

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
    drop(forge);
    let report = &bench.report;
    note_goals(bench, "100 bytes", &all, 2.0, Some(4.0));
    note_goals(bench, "100 bytes and an OAuth token", all.get(1..).unwrap_or(&[]), 2.0, Some(4.0));
    let what = "Gateway: CPU with a group and a rate ÷ without";
    report.goal(what, AtMost(1.1), (&all, WITHOUT_GROUP), |ours, it| ours.cpu / it.cpu);
    let what = "Gateway: memory under the small load, in MiB";
    report.goal(what, AtMost(32.0), (&all, OURS), |ours, _| ours.mebibytes.unwrap_or(f64::NAN));

    for (title, shape, times_nginx, times_mcp_proxy) in [
        ("256 KiB each way", Shape::BOTH_WAYS, 2.0, Some(2.5)),
        ("5 MiB of text", Shape::text(5 << 20), 2.0, None),
        ("5 MiB structured", Shape::structured(5 << 20), 3.0, None),
    ] {
        let all =
            bench.compare(&format!("{title}, 4 connections"), 1.0, gateways.all(4, shape)?)?;
        note_goals(bench, title, &all, times_nginx, times_mcp_proxy);
    }
    Ok(())
}

fn note_goals(
    Bench { report, .. }: &Bench,
    case: &str,
    all: &[Figures],
    times_nginx: f64,
    times_mcp_proxy: Option<f64>,
) {
    let what = format!("Gateway, {case}: our CPU ÷ that of nginx");
    report.goal(&what, AtMost(times_nginx), (all, nginx::NAME), |ours, it| ours.cpu / it.cpu);
    if let Some(times) = times_mcp_proxy {
        let what = format!("Gateway, {case}: CPU of mcp-proxy ÷ ours");
        report.goal(&what, AtLeast(times), (all, mcp_proxy::NAME), |ours, it| it.cpu / ours.cpu);
    }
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
    let cookie = registry.sign_in(OPERATOR_KEY)?;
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

    for (server, title) in [("older", "older server with sessions"), ("stdio", "stdio server")] {
        for (size, shape) in &Shape::LARGE[..2] {
            bench.compare(
                &format!("Call, {size}, {title}"),
                0.4,
                [ours(client(server, 4)?, *shape)],
            )?;
        }
    }
    Ok(())
}

fn listing(registry: &Registry, client: McpClient, tools: usize) -> Contender<'static> {
    Contender::new(OURS, registry.process.meter(), move |length: Duration| {
        client.list("tools", tools, length)
    })
}
