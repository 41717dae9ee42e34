//! Times the console's pages with 10,000 servers, one of which has 2,000 tools.

use std::{error::Error, time::Instant};

use mcp_core::registry::{McpServerUpdate, NewMcpServer, NewMcpServers};
use mcp_registry_server::{Config, Listening, Registry};
use mcp_testkit::{FakeServer, FakeTool};
use reqwest::{header, redirect::Policy};

const KEY: &str = "an operator key of 32 or more characters";
const ROUNDS: usize = 21;

fn tools(word: &str) -> FakeServer {
    let description = format!("{word} two numbers. ").repeat(20);
    let tool = |number| FakeTool::add(format!("tool_{number}")).description(&description);
    FakeServer::new().tools((0..2000).map(tool))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let registry = Registry::open(Config::new(directory.path()).operator_key(KEY)).await?;
    let who = registry.authenticate(KEY, None).await?;
    let server = |number| {
        NewMcpServer::http(format!("server {number}"), "https://mcp.example.com/mcp")
            .description("Searches the team's manuals and wikis")
    };
    for batch in (1..10_000).map(server).collect::<Vec<_>>().chunks(NewMcpServers::MAX) {
        registry.create_servers(&who, batch.to_vec()).await?;
    }
    let (before, after) = (tools("Adds"), tools("Sums"));
    let id = registry.create_server(&who, NewMcpServer::http("wide", before.url())).await?.id;
    registry.connect_server(&who, &id).await?;
    registry
        .update_server(&who, &id, McpServerUpdate::new().http(after.url()).pinned(true))
        .await?;
    registry.connect_server(&who, &id).await?;

    let listening = Listening::start(registry, "127.0.0.1:0").await?;
    let url = listening.url();
    let http = reqwest::Client::builder().no_proxy().redirect(Policy::none()).build()?;
    let signed_in = http.post(format!("{url}/sign-in")).form(&[("key", KEY)]).send().await?;
    let cookie = signed_in.headers()[header::SET_COOKIE].to_str()?;
    println!("| Page | Median | Size |\n|---|---|---|");
    for (page, path) in [
        ("Servers", "/servers".into()),
        ("Servers, last page", "/servers?page=200".into()),
        ("Servers, searched", "/servers?q=99".into()),
        ("Tools", format!("/servers/{id}")),
        ("Tools, searched", format!("/servers/{id}?q=tool_19")),
        ("One tool", format!("/servers/{id}/tool?name=tool_1999")),
        ("Changes, with all 2,000 pending", format!("/servers/{id}/changes")),
    ] {
        let (mut times, mut bytes) = (Vec::new(), 0);
        for _ in 0..ROUNDS {
            let began = Instant::now();
            let reply =
                http.get(format!("{url}{path}")).header(header::COOKIE, cookie).send().await?;
            assert_eq!(reply.status(), 200);
            bytes = reply.bytes().await?.len();
            times.push(began.elapsed());
        }
        times.sort();
        println!(
            "| {page} | {:.0} ms | {} kB |",
            times[ROUNDS / 2].as_secs_f64() * 1000.0,
            bytes.div_ceil(1000)
        );
    }
    listening.stop().await;
    Ok(())
}
