//! `connect` against servers that we did not write.

use std::{env, fs, net::TcpListener, process::Stdio};

use mcp_core::{
    HttpUrl, Json, StdioTransport, ToolResult,
    connect::{Connector, Session, Target},
};
use mcp_testkit::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

pub fn peer(path: &str) -> String {
    format!("{}/{path}", env::var("MCP_INTEROP_DIR").expect("xtask sets MCP_INTEROP_DIR"))
}

pub fn script(name: &str) -> String {
    format!("{}/../interop/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn npm_server(name: &str) -> String {
    peer(&format!("node_modules/@modelcontextprotocol/server-{name}/dist/index.js"))
}

async fn connect(target: impl Into<Target>) -> Session {
    Connector::shared().session(target).connect().await.unwrap()
}

async fn call(session: &Session, name: &str, arguments: Value) -> ToolResult {
    let list = session.list_tools().await.unwrap();
    assert!(list.skipped.is_empty(), "{:?}", list.skipped);
    let tool = list.tools.iter().find(|tool| tool.name() == name).expect("the tool is listed");
    session.call_tool(tool, Json::of(&arguments)).await.unwrap()
}

async fn everything_over_http(mode: &str, path: &str) -> (Child, HttpUrl) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(peer("bin/node"));
    command.args(["--require", &script("loopback.cjs"), &npm_server("everything"), mode]);
    command.env("PORT", address.port().to_string()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    while !log.next_line().await.unwrap().expect("the server starts").contains("on port") {}
    (child, format!("http://{address}{path}").parse().unwrap())
}

async fn fastmcp_over_http(transport: &str) -> (Child, HttpUrl) {
    let mut command = Command::new(peer("venv/bin/python"));
    command.args([&script("fastmcp_server.py"), transport]).stdout(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let url = BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap();
    (child, url.expect("the server starts").parse().unwrap())
}

async fn check_everything(target: impl Into<Target>) {
    let session = connect(target).await;
    let echo = call(&session, "echo", json!({"message": "héllo"})).await;
    assert_eq!(echo.joined_text(), "Echo: héllo");
    assert!(
        call(&session, "get-tiny-image", json!({})).await.json().as_str().contains("image/png")
    );
    assert!(call(&session, "get-sum", json!({"a": "seven"})).await.is_error());
    session.close().await;
}

async fn check_fastmcp(target: impl Into<Target>) {
    let session = connect(target).await;
    let sum = call(&session, "add", json!({"a": u64::MAX, "b": 2})).await;
    assert_eq!(sum.structured().unwrap().as_str(), r#"{"result":18446744073709551617}"#);
    let failure = call(&session, "fail", json!({})).await;
    assert_eq!((failure.is_error(), &*failure.joined_text()), (true, "the disk is full"));
    session.close().await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn reads_a_file_through_the_filesystem_server() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("note.txt");
    fs::write(&file, "Buy milk").unwrap();
    let args = [npm_server("filesystem"), folder.path().display().to_string()];
    let session = connect(StdioTransport::new(peer("bin/node")).args(args)).await;
    assert_eq!(
        call(&session, "read_text_file", json!({"path": file})).await.joined_text(),
        "Buy milk"
    );
    session.close().await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn uses_the_everything_server_over_stdio() {
    check_everything(StdioTransport::new(peer("bin/node")).args([npm_server("everything")])).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn uses_the_everything_server_over_streamable_http() {
    let (_server, url) = everything_over_http("streamableHttp", "/mcp").await;
    check_everything(url).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn uses_the_everything_server_over_legacy_sse() {
    let (_server, url) = everything_over_http("sse", "/sse").await;
    check_everything(url).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn uses_fastmcp_over_stdio() {
    let args = [script("fastmcp_server.py"), "stdio".into()];
    check_fastmcp(StdioTransport::new(peer("venv/bin/python")).args(args)).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn uses_fastmcp_over_streamable_http() {
    let (_server, url) = fastmcp_over_http("http").await;
    check_fastmcp(url).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn uses_fastmcp_over_legacy_sse() {
    let (_server, url) = fastmcp_over_http("sse").await;
    check_fastmcp(url).await;
}
