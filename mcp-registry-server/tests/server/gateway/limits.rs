//! No caller takes what others need.

use std::time::Duration;

use futures_util::future::join_all;
use http::Method;
use mcp_testkit::{FakeServer, FakeTool, Gate};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{serving, start};
use crate::support::{Api, Reply, SERVERS, eventually};

const MIB: usize = 1 << 20;

impl Api {
    pub(super) async fn gauge(&self, name: &str) -> usize {
        let metrics = self.get("/metrics").await.text;
        let line = metrics
            .lines()
            .find_map(|line| line.strip_prefix(&format!("mcp_registry_gateway_{name} ")));
        line.unwrap().parse().unwrap()
    }

    /// A connection that has sent this request, and reads nothing by itself.
    async fn send_without_reading(&self, path: &str, body: serde_json::Value) -> TcpStream {
        let mut socket = TcpStream::connect(self.url.trim_start_matches("http://")).await.unwrap();
        let (key, body) = (&self.key, body.to_string());
        let head =
            format!("POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}");
        let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    }
}

fn call_of(tool: &str) -> serde_json::Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}})
}

#[tokio::test]
async fn large_requests_fill_only_their_callers_share_of_memory() {
    let (_storage, registry) = start(|config| config.max_buffered_bytes = 4 * MIB).await;
    let gate = Gate::new();
    let server = serving(&["a"]).tool(FakeTool::text("slow", "done").held_by(&gate));
    registry.add("s", &server, json!({})).await;
    let large = |api: &Api, tool: &str| {
        let params = json!({"name": tool, "arguments": {"text": "x".repeat(MIB - 1000)}});
        Reply::to(api.modern("/mcp/s").request("tools/call", params))
    };
    let (greedy, other) = (registry.as_role("caller").await, registry.as_role("caller").await);
    let held = [tokio::spawn(large(&greedy, "slow")), tokio::spawn(large(&greedy, "slow"))];
    server.wait_until(|server| server.calls().len() == 2).await;

    assert!(large(&greedy, "a").await.error(429).contains("bytes of messages in memory"));
    let by_api = json!({"name": "a", "arguments": {"text": "x".repeat(MIB)}});
    greedy.post(&format!("{SERVERS}/s/call-tool"), by_api).await.error(429);
    assert_eq!(greedy.modern("/mcp/s").call("a").await.said(), "a");
    assert_eq!(large(&other, "a").await.said(), "a");

    gate.open();
    assert!(join_all(held).await.into_iter().all(|reply| reply.unwrap().said() == "done"));
    eventually("it is given back", async || registry.gauge("buffered_bytes").await == 0).await;
}

#[tokio::test]
async fn large_results_wait_for_room_and_none_is_lost() {
    let (_storage, registry) = start(|config| config.max_buffered_bytes = MIB).await;
    let tool = || FakeTool::text("large", "x".repeat(MIB));
    let (plain, streaming) =
        (FakeServer::new().tool(tool()), FakeServer::new().sse_replies().tool(tool()));
    registry.add("plain", &plain, json!({})).await;
    registry.add("streaming", &streaming, json!({})).await;
    registry.create(crate::support::stdio_server("launched", &plain)).await;
    let clients =
        ["plain", "streaming", "launched"].map(|name| registry.modern(&format!("/mcp/{name}")));
    let calls = clients.iter().cycle().take(12).map(|client| client.call("large"));
    assert!(join_all(calls).await.iter().all(|reply| reply.said().len() == MIB));
}

#[tokio::test]
async fn revoking_frees_replies_that_are_not_being_read() {
    let (_storage, registry) = start(|_| {}).await;
    let server = FakeServer::new().tool(FakeTool::text("large", "x".repeat(12 * MIB)));
    registry.add("s", &server, json!({})).await;
    let (caller, key) = registry.issue(json!({"name": "k", "role": "caller"})).await;
    let mut sockets = [
        caller.send_without_reading("/mcp/s", call_of("large")).await,
        caller
            .send_without_reading(&format!("{SERVERS}/s/call-tool"), json!({"name": "large"}))
            .await,
    ];
    for socket in &sockets {
        socket.peek(&mut [0]).await.unwrap();
    }
    assert!(registry.gauge("buffered_bytes").await >= 24 * MIB);

    registry.delete(&key).await.data();
    let is_free = async || {
        registry.gauge("buffered_bytes").await + registry.gauge("active_requests").await == 0
    };
    // Well before a stalled write would end by itself.
    tokio::time::timeout(Duration::from_secs(15), eventually("it is freed", is_free))
        .await
        .unwrap();
    for socket in &mut sockets {
        let mut rest = Vec::new();
        let _ = socket.read_to_end(&mut rest).await;
        assert!(rest.len() < 12 * MIB);
    }
}

#[tokio::test]
async fn a_reply_that_nobody_reads_ends() {
    let (_storage, registry) = start(|_| {}).await;
    let server = FakeServer::new().tool(FakeTool::text("large", "x".repeat(12 * MIB)));
    registry.add("s", &server, json!({})).await;
    let socket = registry.send_without_reading("/mcp/s", call_of("large")).await;
    socket.peek(&mut [0]).await.unwrap();
    eventually("it ends", async || registry.gauge("active_requests").await == 0).await;
    assert_eq!(registry.gauge("buffered_bytes").await, 0);
}

#[cfg(all(unix, feature = "cli"))]
#[tokio::test]
async fn silent_connections_give_way_under_a_low_limit_on_files() {
    use crate::binary::{BINARY, Running, launcher};
    let storage = crate::support::Storage::sqlite();
    let mut command = launcher(&storage, "/bin/sh");
    let registry =
        Running::start(command.args(["-c", r#"ulimit -n 256 && exec "$0""#, BINARY])).await;
    let gate = Gate::new();
    let server = serving(&["a"]).tool(FakeTool::text("slow", "done").held_by(&gate));
    registry.api.add("s", &server, json!({})).await;
    let under_way = registry.api.modern("/mcp/s").start_call("slow");
    server.wait_for("tools/call").await;

    let address = registry.api.url.trim_start_matches("http://");
    let _silent = join_all((0..600).map(|_| TcpStream::connect(address))).await;
    let newcomer = Api::new(&registry.api.url, &registry.api.key);
    assert_eq!(Reply::to(newcomer.anonymous(Method::GET, "/healthz")).await.status, 200);
    assert_eq!(newcomer.modern("/mcp/s").call("a").await.said(), "a");
    gate.open();
    assert_eq!(under_way.await.unwrap().said(), "done");
    registry.stop().await;
}

#[tokio::test]
async fn a_history_and_its_pages_are_limited_in_bytes() {
    let (_storage, registry) = start(|_| {}).await;
    let server = FakeServer::new();
    let path = registry.add("s", &server, json!({})).await;
    // The first is too large to keep at all, and the others are too many.
    for (round, size) in [MIB].into_iter().chain([MIB / 5; 14]).enumerate() {
        server.set_tool(FakeTool::echo("t").description(format!("{round}{}", "x".repeat(size))));
        registry.connect(&path).await;
        if round == 0 {
            let page = registry.get(&format!("{path}/tool-history")).await;
            assert_eq!(page.data()["events"][0]["changes"][0]["tool"], "t");
            assert!(page.text.len() < 10_000);
        }
    }
    let (mut sizes, mut query) = (Vec::new(), "limit=100".to_owned());
    loop {
        let page = registry.get(&format!("{path}/tool-history?{query}")).await;
        sizes.push(page.text.len());
        let Some(next) = page.data()["next"].as_u64() else { break };
        query = format!("limit=100&before={next}");
    }
    assert!(sizes.iter().all(|size| *size < 3 * MIB / 2), "{sizes:?}");
    assert!((4 * MIB..9 * MIB / 2).contains(&sizes.iter().sum()), "{sizes:?}");
}
