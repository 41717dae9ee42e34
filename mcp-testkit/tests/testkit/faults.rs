use std::fmt::Write;

use mcp_testkit::{FakeServer, FakeTool, Fault, Reply, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    client::{Way, call, connect},
    raw::{
        HTTP, body, header, initialize, message, next_event, open_session, post, post_modern,
        status,
    },
};

fn server(fault: &Fault) -> FakeServer {
    let result = r#"{"content":[{"type":"text","text":"é"}],"_meta":{}}"#;
    FakeServer::new().tool(FakeTool::raw_result("t", result)).fault(fault.clone())
}

fn shown(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string().replace("\\\"", "\"")
}

#[tokio::test]
async fn faults_bend_http_replies() {
    use Fault::*;
    let faults = [
        StringIds,
        FloatIds,
        NullIds,
        BatchWrapped,
        NullSibling,
        MissingJsonrpc,
        ExtraMembers,
        EmptyObjectsAsArrays,
        StrayReplies,
        PrettyPrinted,
        ByteOrderMark,
        Latin1,
        InvalidUtf8,
        PhpWarnings,
        Trickle,
        Status(503),
        ContentType("text/html".into()),
        NoContentType,
        ResultStatus(202),
        OddEventFraming,
        UnnamedEvents,
        TrailingSlashRedirect(308),
        RedirectTo("/elsewhere".into()),
    ];
    let mut table = String::new();
    for fault in faults {
        let server = server(&fault);
        let response =
            post_modern(&server.url(), "tools/call", json!({"name": "t"})).send().await.unwrap();
        let (status, label) = (
            response.status().as_u16(),
            header(&response, "content-type") + &header(&response, "location"),
        );
        writeln!(
            table,
            "{fault:?}: {status} {label}\n  [{}]",
            shown(&response.bytes().await.unwrap())
        )
        .unwrap();
    }
    insta::assert_snapshot!(table);
}

#[tokio::test]
async fn faults_bend_lines() {
    use Fault::*;
    let mut table = String::new();
    for fault in
        [StdoutNoise, Concatenated, CrLf, PrettyPrinted, DuplicateReplies, ByteOrderMark, Trickle]
    {
        let server = server(&fault).on("bye", Reply::hang_up());
        let mut pipe = server.pipe();
        let lines = format!("{}\n{}\n", message("ping", json!({})), message("bye", json!({})));
        pipe.write_all(lines.as_bytes()).await.unwrap();
        let mut output = Vec::new();
        pipe.read_to_end(&mut output).await.unwrap();
        writeln!(table, "{fault:?}\n  {}", shown(&output)).unwrap();
    }
    insta::assert_snapshot!(table);
}

#[tokio::test]
async fn faults_bend_pagination() {
    let cases = [
        (Fault::RepeatedCursor, json!([["a", "page-1"], ["a", "page-1"], ["a", "page-1"]])),
        (Fault::EmptyCursorAtEnd, json!([["a", "page-1"], ["b", ""], ["a", "page-1"]])),
        (Fault::EmptyCursorIsReal, json!([["a", ""], ["b"]])),
        (Fault::NullCursor, json!([["a", "page-1"], ["b", null]])),
        (Fault::EndlessPages, json!([["a", "page-1"], ["b", "page-2"], ["tool_2", "page-3"]])),
    ];
    for (fault, expected) in cases {
        let server =
            FakeServer::new().page_size(1).tools(["a", "b"].map(FakeTool::echo)).fault(fault);
        let (mut pages, mut cursor) = (Vec::new(), Value::Null);
        while pages.is_empty() || (cursor.is_string() && pages.len() < 3) {
            let page = &body(post_modern(&server.url(), "tools/list", json!({"cursor": cursor})))
                .await["result"];
            pages.push(json!(Vec::from_iter(
                [&page["tools"][0]["name"]].into_iter().chain(page.get("nextCursor"))
            )));
            cursor = page["nextCursor"].clone();
        }
        assert_eq!(json!(pages), expected);
    }
}

#[tokio::test]
async fn faults_change_the_status_of_optional_parts() {
    let server = FakeServer::new();
    let (url, session) = (server.url(), open_session(&server.url()).await);
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let ping = || post(&url, "ping", json!({}));
    let cases = [
        (Fault::ListenStatus(406), HTTP.get(&url), 406),
        (Fault::DeleteStatus(405), HTTP.delete(&url), 405),
        (Fault::NotificationStatus(204), HTTP.post(&url).json(&notice), 204),
        (Fault::ErrorStatus(500), post(&url, "nonsense", json!({})), 500),
        (Fault::ForgetsSessions, ping(), 404),
        (Fault::ExpiredSessionStatus(400), ping().header("mcp-session-id", "gone"), 400),
        (
            Fault::RefusesCharset,
            HTTP.post(&url).header("content-type", "application/json; charset=utf-8"),
            415,
        ),
        (Fault::DiscoverStatus(500), post_modern(&url, "server/discover", json!({})), 500),
    ];
    for (fault, request, expected) in cases {
        server.set_faults([fault.clone()]);
        assert_eq!(status(request.header("mcp-session-id", &session)).await, expected, "{fault:?}");
    }
    server.set_faults([Fault::EchoesRequest(403)]);
    assert!(
        body(ping().bearer_auth("s3cret")).await["error"]["message"]
            .to_string()
            .contains("Bearer s3cret")
    );
    server.set_faults([Fault::BareHandshake]);
    assert_eq!(
        body(HTTP.post(&url).json(&initialize())).await["result"],
        json!({"protocolVersion": "2025-11-25"})
    );
}

#[tokio::test]
async fn a_call_can_hang_up_stall_or_never_end() {
    let start =
        |server: &FakeServer| post_modern(&server.url(), "tools/call", json!({"name": "t"})).send();
    let dying = server(&Fault::CallHangsUp);
    assert!(start(&dying).await.is_err());
    assert_eq!(start(&dying.clone().sse_replies()).await.unwrap().text().await.unwrap(), "");

    let stalling = server(&Fault::CallNeverAnswered).fault(Fault::KeepAlives);
    let mut stream = start(&stalling).await.unwrap();
    assert!(next_event(&mut stream).await.starts_with(": keep-alive"));
    drop(stream);
    stalling.wait_until(|server| server.cancellations().len() == 1).await;

    let endless = server(&Fault::EndlessReply);
    let (mut reply, mut length) = (start(&endless).await.unwrap(), 0);
    while length < 4 << 20 {
        length += reply.chunk().await.unwrap().expect("the body goes on").len();
    }
}

#[tokio::test]
async fn a_real_client_resumes_an_interrupted_stream_after_a_refused_probe() {
    let server = server(&Fault::InterruptedStreams).fault(Fault::DiscoverError(-32603));
    let client = connect(&server, Way::Http, ()).await;
    assert_eq!(call(&client, "t", json!({})).await, "é");
    assert!(server.http_requests().iter().any(|request| request.header("last-event-id").is_some()));
    assert_eq!(server.calls().len(), 1);
}
