//! One registry that grows by imports, timed at each size. PostgreSQL's own CPU is not counted.

use std::{
    io::Write,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use super::CONNECTIONS;
use crate::{
    Bench,
    gateways::{MERGED_TOOL, calling},
    load,
    mcp_client::McpClient,
    measure::{Contender, Figures, OURS},
    process::{Meter, run_expecting},
    registry::{OPERATOR_KEY, PAGE_SIZE, Registry, text},
    upstream::Shape,
};

const SECONDS: f64 = 0.12;
const CONSOLE_PAGE_SIZE: usize = 50;

pub fn grow(bench: &Bench, database: Option<&str>) -> Result<()> {
    let registry = Registry::new(database)?;
    registry.add("echo", &[&bench.upstream.stateless(20)])?;
    let key = registry.caller_key(Value::Null)?;
    let cookie = registry.sign_in(OPERATOR_KEY)?;
    for added in [1..100, 100..10_000, 10_000..100_000] {
        let count = added.end;
        import(bench, &registry, added)?;
        let case = |what: &str, contender: Contender<'_>| {
            bench.compare(&format!("{count} servers: {what}"), SECONDS, [contender]).map(drop)
        };
        let (meter, last_page) = (registry.process.meter(), count / PAGE_SIZE);
        case("first page", Contender::new(OURS, meter, |length| registry.list(1, 1, length)))?;
        case(
            "last page",
            Contender::new(OURS, meter, |length| registry.list(last_page, 1, length)),
        )?;

        let page = registry.get(&format!("mcp-servers?page={}", last_page / 2))?;
        let (id, name) =
            (text(&page["mcpServers"][0]["id"])?, text(&page["mcpServers"][0]["name"])?);
        let path = format!("mcp-servers/{id}");
        case("get", Contender::new(OURS, meter, |length| get(&registry, &path, &name, length)))?;
        case("update", Contender::new(OURS, meter, |length| update(&registry, &path, length)))?;

        let client = McpClient::new(&format!("{}/mcp", registry.url), &key, CONNECTIONS)?;
        case(
            "gateway call",
            calling(OURS, &registry.process, client, MERGED_TOOL, Shape::default()),
        )?;

        // A write empties what the registry holds in memory. These two include that write.
        let client = McpClient::new(&format!("{}/mcp", registry.url), &key, 1)?;
        let call = || client.call(MERGED_TOOL, Shape::default(), Duration::ZERO);
        let list = || registry.list(last_page, 1, Duration::ZERO);
        let reads: [(_, &dyn Fn() -> _); 2] = [("gateway call", &call), ("last page", &list)];
        for (what, read) in reads {
            let both = || update(&registry, &path, Duration::ZERO).and_then(|_| read()).map(drop);
            case(&format!("update, then {what}"), Contender::repeating(meter, both))?;
        }

        let last = format!("/servers?page={}", count / CONSOLE_PAGE_SIZE);
        for (what, path) in [("last page", &*last), ("search", "/servers?q=r99")] {
            let show = |length| registry.browse(&cookie, path, "server99", length);
            case(&format!("console, {what}"), Contender::new(OURS, meter, show))?;
        }
        let mut command = registry.command(&["get", &name])?;
        let run = || run_expecting(&mut command, &id).map(drop);
        case("`mcp-registry get`", Contender::repeating(Meter::Commands, run))?;
    }
    Ok(())
}

/// It can be done only once, so its figures are one round's, for each server added.
fn import(bench: &Bench, registry: &Registry, added: Range<usize>) -> Result<()> {
    let server = |index| (format!("server{index}"), json!({"url": bench.upstream.stateless(20)}));
    let mut file = NamedTempFile::with_suffix(".json")?;
    let servers: Map<_, _> = added.clone().map(server).collect();
    file.write_all(json!({"mcpServers": servers}).to_string().as_bytes())?;
    let mut command = registry.command(&["import", &file.path().display().to_string()])?;
    let run = || run_expecting(&mut command, "").map(drop);
    let whole = Contender::repeating(registry.process.meter(), run).measure(Duration::ZERO)?;
    let total = &registry.get("mcp-servers")?["totalMcpServers"];
    ensure!(*total == added.end, "the import left {total} servers");

    let (count, seconds) = (added.len() as f64, whole.p50 / added.len() as f64);
    let each = Figures {
        cpu: whole.cpu / count,
        p50: seconds,
        p99: seconds,
        per_second: 1.0 / seconds,
        ..whole
    };
    bench
        .report
        .print_case(&format!("{} servers: `mcp-registry import`, each", added.end), &[each]);
    Ok(())
}

fn get(registry: &Registry, path: &str, name: &str, length: Duration) -> Result<Vec<Duration>> {
    load::run(1, length, async |client, _, _| {
        let reply: Value =
            load::send(registry.request(client, Method::GET, path)).await?.json().await?;
        ensure!(reply["data"]["name"] == name, "got another server: {reply}");
        Ok(())
    })
}

fn update(registry: &Registry, path: &str, length: Duration) -> Result<Vec<Duration>> {
    static CHANGES: AtomicU64 = AtomicU64::new(0);
    load::run(1, length, async |client, _, _| {
        let change = json!({"description": format!("change {}", CHANGES.fetch_add(1, Relaxed))});
        let request = registry.request(client, Method::PUT, path).json(&change);
        let reply: Value = load::send(request).await?.json().await?;
        ensure!(reply["data"]["description"] == change["description"], "not changed: {reply}");
        Ok(())
    })
}
