//! Child processes: their environment, their output and their end.

use mcp_core::connect::{ErrorKind, Stage};
use mcp_testkit::Fault;

use super::*;

#[tokio::test]
async fn a_child_inherits_only_harmless_and_named_variables() {
    // Cargo sets these two for every test.
    let server = echo_server(Era::Both);
    let connector = Connector::builder().pass_env(["CARGO_PKG_NAME"]).build();
    let directory = tempfile::tempdir().unwrap();
    let transport = stdio(&server).env("OWN", "value").cwd(directory.path());
    connector.session(transport).connect().await.unwrap().close().await;

    let child = &server.children()[0];
    assert!(["PATH", "OWN", "CARGO_PKG_NAME"].iter().all(|name| child.env.contains_key(*name)));
    assert!(
        std::env::var("CARGO_PKG_VERSION").is_ok() && !child.env.contains_key("CARGO_PKG_VERSION")
    );
    assert_eq!(child.cwd, directory.path().canonicalize().unwrap());
}

#[tokio::test]
async fn a_command_that_cannot_start_is_named() {
    let cases = [
        (StdioTransport::new("no-such-mcp-server"), "no-such-mcp-server"),
        (StdioTransport::new("npx -y server"), "give its arguments separately"),
        (StdioTransport::new("npx").cwd("no-such-directory"), "no-such-directory"),
    ];
    for (transport, words) in cases {
        let error = session_to(transport).connect().await.unwrap_err();
        assert_eq!((error.kind(), error.stage()), (ErrorKind::Unreachable, Stage::Launch));
        assert_mentions(&error, &[words]);
    }
}

#[tokio::test]
async fn a_child_that_dies_is_reported_with_the_scrubbed_tail_of_its_stderr() {
    let server = FakeServer::new()
        .fault(Fault::Stderr("\x1b[31mbad key env-s3cret and arg-s3cret".into()))
        .fault(Fault::ExitsAtLaunch(3));
    let transport = stdio(&server).env("KEY", "env-s3cret").args(["--token=arg-s3cret"]);
    let error = session_to(transport).connect().await.unwrap_err();
    assert_mentions(&error, &["handshake", "exit", "3", "bad key [redacted] and [redacted]"]);
    assert!(
        !format!("{error} {error:?}").contains("s3cret") && !error.to_string().contains('\x1b')
    );
}

#[tokio::test]
async fn a_flood_on_stderr_neither_blocks_the_child_nor_fills_the_error() {
    let server = echo_server(Era::Both).fault(Fault::StderrFlood(8 << 20));
    let session = connect(&server, Way::Stdio).await;
    server.set_faults([Fault::CallHangsUp]);
    let error = call(&session, "echo", "{}").await.unwrap_err().to_string();
    assert!(error.contains("stderr: ") && error.len() < 4_000, "{}", error.len());
}

#[tokio::test]
async fn pretty_printed_arguments_go_out_on_one_line() {
    let server = echo_server(Era::Both);
    call(&connect(&server, Way::Stdio).await, "echo", "{\r\n \"a\": 1\n}").await.unwrap();
    assert_eq!(server.calls()[0].arguments()["a"], 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_stubborn_grandchild_ends_with_its_session() {
    let ends = ["close", "drop", "timeout"].map(async |end| {
        let server = echo_server(Era::Both).fault(Fault::StubbornGrandchild);
        match end {
            "close" => connect(&server, Way::Stdio).await.close().await,
            "drop" => drop(connect(&server, Way::Stdio).await),
            _ => {
                let server = server.clone().on("server/discover", mcp_testkit::Reply::never());
                let connecting = session_to(stdio(&server)).connect();
                tokio::select! {
                    _ = connecting => panic!("the handshake should hang"),
                    _ = server.wait_for("server/discover") => {}
                }
            }
        }
        assert!(!server.children().is_empty());
        server.wait_for_children_to_end().await;
    });
    futures_util::future::join_all(ends).await;
}

#[cfg(unix)]
#[test]
fn children_end_when_the_runtime_does() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let server = echo_server(Era::Both).fault(Fault::StubbornGrandchild);
    let _session = runtime().block_on(connect(&server, Way::Stdio));
    runtime().block_on(server.wait_for_children_to_end());
}

/// A server whose first request after `initialize` is answered by the shell commands in `then`.
#[cfg(unix)]
fn script(then: &str) -> StdioTransport {
    let greeting = r#"
        next() { read -r line; id=${line#*'"id":'}; id=${id%%,*}; }
        say() { echo '{"jsonrpc":"2.0","id":'$id",$1}"; }
        next; case $line in *discover*) echo "$line"; say '"error":{"code":-32601}'; next; esac
        say '"result":{}'; read -r initialized; next
    "#;
    StdioTransport::new("sh").args(["-c".to_owned(), format!("{greeting}{then}")])
}

#[cfg(unix)]
#[tokio::test]
async fn the_echo_of_our_answer_is_not_taken_for_the_reply_with_the_same_id() {
    let server = script(
        r#"say '"method":"ping"'; read -r answer; echo "$answer"; say '"result":"the reply"'; next"#,
    );
    let session = session_to(server).connect().await.unwrap();
    assert_eq!(call(&session, "t", "{}").await.unwrap().joined_text(), "the reply");
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_that_closes_its_input_is_replaced() {
    let server = script(r#"exec <&-; say '"result":{}'; sleep 600"#);
    let session = session_to(server).connect().await.unwrap();
    call(&session, "t", "{}").await.unwrap();
    assert_mentions(&call(&session, "t", "{}").await.unwrap_err(), &["closed its input"]);
    call(&session, "t", "{}").await.unwrap();
}

#[tokio::test]
async fn a_silent_child_is_reported_with_the_usual_causes() {
    let server = FakeServer::new().fault(Fault::SlowStart(Duration::from_secs(600)));
    let builder = session_to(stdio(&server)).limits(limits(|it| it.connect_timeout = SHORT));
    assert_mentions(&builder.connect().await.unwrap_err(), &["timed out", "Content-Length"]);
}

#[tokio::test]
async fn a_complaint_in_utf16_is_readable_and_scrubbed() {
    let wide = "bad key env-s3cret".chars().flat_map(|letter| [letter, '\0']).collect();
    let server = FakeServer::new().fault(Fault::Stderr(wide)).fault(Fault::ExitsAtLaunch(1));
    let error = session_to(stdio(&server).env("KEY", "env-s3cret")).connect().await.unwrap_err();
    assert_mentions(&error, &["bad key [redacted]"]);
}
