//! Servers that are busy, or that change under a session.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use mcp_testkit::Reply;

use super::*;

#[tokio::test]
async fn a_server_that_comes_back_in_the_other_era_runs_the_call_once() {
    for (before, after) in [(Era::Modern, Era::Legacy), (Era::Legacy, Era::Modern)] {
        let server = echo_server(before);
        let session = connect(&server, Way::Http).await;
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = runs.clone();
        let counted = FakeTool::from_fn("count", move |_| {
            counter.fetch_add(1, Ordering::SeqCst);
            Reply::text("done")
        });
        let _server = server.era(after).tool(counted);
        call(&session, "count", "{}").await.unwrap();
        assert_eq!(runs.load(Ordering::SeqCst), 1);
        assert_eq!(session.server().is_modern(), after == Era::Modern);
    }
}

#[tokio::test]
async fn a_new_session_id_replaces_the_old() {
    let reply = r#"{"jsonrpc":"2.0","result":{}}"#;
    let server = echo_server(Era::Legacy).without_sessions().on_async(
        "tools/call",
        move |call| async move {
            let next = call.header("mcp-session-id").unwrap_or_default().to_owned() + "x";
            Ok(Reply::http(200, &[("mcp-session-id", &next)], reply))
        },
    );
    let session = connect(&server, Way::Http).await;
    for _ in 0..3 {
        call(&session, "echo", "{}").await.unwrap();
    }
    assert_eq!(server.calls()[2].header("mcp-session-id"), Some("xx"));
}

/// Answers `method` with `status` the first time, and with `result` from then on.
fn busy_once(method: &str, status: u16, result: &'static str) -> FakeServer {
    let asked = Arc::new(AtomicUsize::new(0));
    echo_server(Era::Modern).on_async(method, move |_| {
        std::future::ready(Ok(match asked.fetch_add(1, Ordering::SeqCst) {
            0 => Reply::http(status, &[("retry-after", "0")], ""),
            _ => Reply::raw(result),
        }))
    })
}

#[tokio::test]
async fn a_busy_server_is_asked_again_for_anything_but_a_call() {
    for status in [429, 503] {
        let server =
            busy_once("server/discover", status, r#"{"supportedVersions":["2026-07-28"]}"#);
        assert!(connect(&server, Way::Http).await.server().is_modern());

        let server = busy_once("tools/list", status, r#"{"tools":[{"name":"t"}]}"#);
        assert_eq!(tool_names(&connect(&server, Way::Http).await).await.unwrap(), ["t"]);

        let server = busy_once("tools/call", status, "{}");
        let error = call(&connect(&server, Way::Http).await, "echo", "{}").await.unwrap_err();
        assert_eq!((error.status(), server.calls().len()), (Some(status), 1));
    }
}

#[tokio::test]
async fn a_server_that_stays_busy_is_reported_with_its_pause() {
    for (seconds, requests, words) in [("120", 1, "wait 120s"), ("0", 4, "503")] {
        let busy = Reply::http(503, &[("retry-after", seconds)], "");
        let server = echo_server(Era::Both).on("server/discover", busy);
        assert_mentions(&session_to(http(&server.url())).connect().await.unwrap_err(), &[words]);
        assert_eq!(server.http_requests().len(), requests);
    }
}

#[tokio::test]
async fn a_server_that_refuses_the_revision_it_agreed_to_is_asked_twice() {
    let refusal = Reply::http(400, &[], "Unsupported protocol version");
    let server = echo_server(Era::Legacy).on("tools/call", refusal);
    let error = call(&connect(&server, Way::Http).await, "echo", "{}").await.unwrap_err();
    assert_mentions(&error, &["400", "refuses the protocol revision"]);
    assert_eq!((server.calls().len(), error.may_have_run()), (2, false));
}

#[tokio::test]
async fn a_server_that_replies_on_the_listening_stream_is_listened_to_from_the_start() {
    let server = echo_server(Era::Legacy).on("tools/list", Reply::http(202, &[], ""));
    let template = session_to(http(&server.url()));
    let first = template.clone().connect().await.unwrap();
    tokio::select! {
        listed = first.list_tools() => panic!("the listing should wait for its reply: {listed:?}"),
        _ = server.wait_until(|server| server.requests("tools/list").len() == 2) => {}
    }
    let _second = template.connect().await.unwrap();
    let gets =
        |server: &FakeServer| server.http_requests().iter().filter(|it| it.method == "GET").count();
    server.wait_until(|server| gets(server) == 2).await;
}
