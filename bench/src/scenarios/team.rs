//! What a team does besides calling tools, at a usual size and at ten times that.

use std::{cell::RefCell, env, io::Write, ops::Range, time::Duration};

use anyhow::Result;
use mcp_capability::mcp_core::names;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::CONNECTIONS;
use crate::{
    Bench,
    gateways::{MERGED_TOOL, calling},
    load,
    mcp_client::McpClient,
    measure::{Contender, OURS},
    oauth_client::OAuthClient,
    process::run_expecting,
    registry::{OPERATOR_KEY, Registry},
    upstream::{SERVE_STDIO, Shape},
};

const SECONDS: f64 = 0.2;

pub fn run(bench: &Bench) -> Result<()> {
    [launch, sign_in, questions, merged, groups, apply].into_iter().try_for_each(|part| part(bench))
}

fn time(bench: &Bench, title: &str, contender: Contender<'_>) -> Result<()> {
    bench.compare(title, SECONDS, [contender]).map(drop)
}

/// Times a command, and counts the registry's CPU.
pub fn time_command(
    bench: &Bench,
    title: &str,
    registry: &Registry,
    arguments: &[&str],
    expected: &str,
) -> Result<()> {
    let mut command = registry.command(arguments)?;
    let run = || run_expecting(&mut command, expected).map(drop);
    time(bench, title, Contender::repeating(registry.process.meter(), run))
}

pub fn time_page(
    bench: &Bench,
    title: &str,
    registry: &Registry,
    path: &str,
    expected: &str,
) -> Result<()> {
    let cookie = registry.sign_in(OPERATOR_KEY)?;
    let show = |length| registry.browse(&cookie, path, expected, length);
    time(bench, title, Contender::new(OURS, registry.process.meter(), show))
}

fn launch(bench: &Bench) -> Result<()> {
    let (registry, program) = (Registry::new(None)?, env::current_exe()?.display().to_string());
    let launch = || registry.remove(&registry.add("stdio", &[&program, SERVE_STDIO])?);
    let title = "Add a command, launch it confined, and remove it";
    time(bench, title, Contender::repeating(registry.process.meter(), launch))
}

fn sign_in(bench: &Bench) -> Result<()> {
    let registry = Registry::new(None)?;
    let oauth = OAuthClient::register(&registry, &registry.caller_key(Value::Null)?)?;
    let meter = registry.process.meter();
    // Once a round, since a key may sign in only 60 times a minute.
    let once = async |client: &reqwest::Client, _, _| oauth.sign_in(client).await.map(drop);
    let sign_in = |_| load::run(1, Duration::ZERO, once);
    time(bench, "Consent and redeem the code", Contender::new(OURS, meter, sign_in))?;

    let token = RefCell::new(load::block_on(oauth.sign_in(&load::client()?))?.refresh_token);
    let refresh = |length| {
        load::run(1, length, async |client, _, _| {
            token.replace(oauth.refresh(client, &token.take()).await?.refresh_token);
            Ok(())
        })
    };
    time(bench, "Refresh a token", Contender::new(OURS, meter, refresh))
}

fn questions(bench: &Bench) -> Result<()> {
    let registry = Registry::new(None)?;
    registry.add("echo", &[&bench.upstream.stateless(20)])?;
    let (key, url) = (registry.caller_key(Value::Null)?, format!("{}/mcp", registry.url));
    for connections in [10, 100] {
        let client = || McpClient::new(&url, &key, connections).map(McpClient::answering);
        for (who, client) in [("client", client()?), ("older client", client()?.initialized()?)] {
            let call = move |length| client.call_and_answer(MERGED_TOOL, length);
            let title = format!("A call that asks the {who} a question, {connections} at once");
            time(bench, &title, Contender::new(OURS, registry.process.meter(), call))?;
        }
    }
    Ok(())
}

fn merged(bench: &Bench) -> Result<()> {
    const LONG_NAME: &str = "a-server-with-a-long-name";
    let registry = Registry::new(None)?;
    let (key, meter) = (registry.caller_key(Value::Null)?, registry.process.meter());
    let client = |query| McpClient::new(&format!("{}/mcp{query}", registry.url), &key, 1);
    for servers in [0..50, 50..500] {
        let count = servers.end;
        for index in servers {
            let name = if index == 0 { LONG_NAME.into() } else { format!("server{index}") };
            registry.add(&name, &[&bench.upstream.with_prompts()])?;
        }
        let title = |what| format!("{count} servers of 20 tools: {what}");
        let short = names::shortened(&format!("{LONG_NAME}_echo0"), 24).into_owned();
        let client_of_short_names = client("?max-name-length=24")?;
        let call = move |length| client_of_short_names.call(&short, Shape::default(), length);
        let what = "a call by a shortened name, whose result names a resource";
        time(bench, &title(what.into()), Contender::new(OURS, meter, call))?;
        for (kind, each) in [("tools", 20), ("prompts", 1), ("resources", 1)] {
            let client = client("")?;
            let list = move |length| client.list(kind, count * each, length);
            time(bench, &title(format!("list the {kind}")), Contender::new(OURS, meter, list))?;
        }
        let (client, query) = (client("?tools=search")?, "return a message from server7");
        let search = move |length| client.search(query, "server7_echo", length);
        time(bench, &title("`search_tools`".into()), Contender::new(OURS, meter, search))?;
        let title_of_command = title("`mcp-registry search`".into());
        time_command(bench, &title_of_command, &registry, &["search", query], "server7")?;
    }
    Ok(())
}

/// Keys stand in for people, who are the same kind of member but need an identity provider.
fn groups(bench: &Bench) -> Result<()> {
    let registry = Registry::new(None)?;
    registry.add("echo", &[&bench.upstream.stateless(20)])?;
    for added in [0..50, 50..500] {
        let title = |what| format!("{} keys in {} groups: {what}", added.end * 20, added.end);
        let key = add_groups(&registry, added.clone())?;
        let client = McpClient::new(&format!("{}/mcp", registry.url), &key, CONNECTIONS)?;
        let call = calling(OURS, &registry.process, client, MERGED_TOOL, Shape::default());
        time(bench, &title("gateway call"), call)?;
        let mut rates = ["600/min", "601/min"].into_iter().cycle();
        let change = || {
            let arguments = ["groups", "set", "group7", "--rate", rates.next().unwrap_or_default()];
            run_expecting(&mut registry.command(&arguments)?, "").map(drop)
        };
        let change = Contender::repeating(registry.process.meter(), change);
        time(bench, &title("`groups set`"), change)?;
        time_command(bench, &title("`keys`"), &registry, &["keys"], "group7")?;
        time_page(bench, &title("console, keys"), &registry, "/keys", "group")?;
        time_page(bench, &title("console, groups"), &registry, "/groups", "group")?;
    }
    Ok(())
}

/// Each has 20 members. The result is the key of the last.
fn add_groups(registry: &Registry, added: Range<usize>) -> Result<String> {
    let mut key = String::new();
    for index in added {
        let (name, servers) = (format!("group{index}"), json!([{"server": "echo"}]));
        registry
            .post("groups", &json!({"name": name, "servers": servers, "rate": "100000000/min"}))?;
        for member in 0..20 {
            key = registry.issue(&json!({"name": format!("{name}-{member}"), "groups": [name]}))?;
        }
    }
    Ok(key)
}

fn apply(bench: &Bench) -> Result<()> {
    for count in [1000, 10_000] {
        let registry = Registry::new(None)?;
        let files = [project_file(bench, count, "one")?, project_file(bench, count, "two")?];
        let apply = |file| apply_file(&registry, file);
        let (title, meter) = (|what| format!("{count} servers: {what}"), registry.process.meter());
        apply(&files[0])?;
        let same = Contender::repeating(meter, || apply(&files[0]));
        time(bench, &title("`apply`, nothing changed"), same)?;
        let mut turns = files.iter().cycle().skip(1);
        let change = Contender::repeating(meter, || turns.next().map_or(Ok(()), apply));
        time(bench, &title("`apply`, each changed"), change)?;
        time_command(bench, &title("`dump`"), &registry, &["dump"], "s999")?;
    }
    Ok(())
}

/// Each of its servers has this description.
pub fn project_file(bench: &Bench, servers: usize, description: &str) -> Result<NamedTempFile> {
    let url = bench.upstream.stateless(20);
    let table = |it| format!("[servers.s{it}]\nurl = {url:?}\ndescription = {description:?}\n");
    let mut file = NamedTempFile::with_suffix(".toml")?;
    file.write_all((0..servers).map(table).collect::<String>().as_bytes())?;
    Ok(file)
}

pub fn apply_file(registry: &Registry, file: &NamedTempFile) -> Result<()> {
    let arguments = ["apply", &file.path().display().to_string(), "--yes"];
    run_expecting(&mut registry.command(&arguments)?, "").map(drop)
}
