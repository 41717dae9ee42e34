use std::process::Stdio;

use mcp_testkit::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::raw::{HTTP, body, post_modern};

async fn serve(arguments: &[&str]) -> (Child, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-testkit"));
    let mut child =
        command.args(arguments).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (child, url.unwrap())
}

#[tokio::test]
async fn serves_the_fixture() {
    let (_server, url) = serve(&["fixture"]).await;
    let call =
        post_modern(&url, "tools/call", json!({"name": "add", "arguments": {"a": 7, "b": 5}}));
    assert_eq!(body(call).await["result"]["content"][0]["text"], "12");
}

#[tokio::test]
async fn serves_a_model_that_calls_tools() {
    let (_model, url) = serve(&["model", "--call", "add", r#"{"a":7}"#]).await;
    let answer = body(HTTP.post(url + "/responses").json(&json!({"input": "sum?"}))).await;
    assert_eq!(answer["output"][0]["arguments"], r#"{"a":7}"#);
}
