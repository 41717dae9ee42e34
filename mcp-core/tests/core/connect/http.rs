//! Redirects, sessions, credentials and the older transport.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::{join_all, try_join_all};
use mcp_core::{
    BearerToken,
    connect::{BoxFuture, ErrorKind, Interests, Rejection, Stage, TokenSource},
};
use mcp_testkit::{Fault, Gate, Reply};

use super::*;

#[tokio::test]
async fn a_redirect_within_the_origin_keeps_the_headers() {
    let server = echo_server(Era::Both)
        .require_header("x-api-key", "k")
        .fault(Fault::TrailingSlashRedirect(307));
    let session =
        session_to(http(&server.url()).header("X-Api-Key", "k").unwrap()).connect().await.unwrap();
    assert_eq!(tool_names(&session).await.unwrap(), ["echo"]);
}

#[tokio::test]
async fn another_origin_is_sent_nothing() {
    let other = echo_server(Era::Both);
    let redirecting = echo_server(Era::Both).fault(Fault::RedirectTo(other.url()));
    let announcing = echo_server(Era::Legacy).fault(Fault::SseEndpoint(other.url()));
    for url in [redirecting.url(), announcing.sse_url()] {
        let error = session_to(http(&url)).connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Forbidden, "{error}");
    }
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn an_announced_endpoint_is_resolved_as_a_url_reference() {
    let server = echo_server(Era::Legacy).fault(Fault::SseEndpoint("messages".into()));
    let url = format!("{}/team/sse", server.origin());
    let session = session_to(http(&url)).connect().await.unwrap();
    assert_eq!(tool_names(&session).await.unwrap(), ["echo"]);

    server.set_faults([Fault::SseEndpoint("/messages".into())]);
    assert_mentions(&session_to(http(&url)).connect().await.unwrap_err(), &["404", "path prefix"]);
}

#[tokio::test]
async fn an_endpoint_at_the_wildcard_address_is_ours_but_another_host_name_is_not() {
    let server = echo_server(Era::Legacy);
    let own = server.origin();
    let announce = |name| {
        server.set_faults([Fault::SseEndpoint(own.replace("127.0.0.1", name) + "/messages")])
    };
    announce("0.0.0.0");
    call(&connect(&server, Way::Sse).await, "echo", "{}").await.unwrap();
    assert_eq!(server.calls()[0].header("host"), own.strip_prefix("http://"));

    announce("localhost");
    let error = session_to(target(&server, Way::Sse)).connect().await.unwrap_err();
    assert_mentions(&error, &["another origin", "localhost"]);
}

#[tokio::test]
async fn compression_is_declined_and_read_if_it_comes_anyway() {
    // Each is the same reply, with no id.
    let bodies = [
        (
            "gzip",
            "H4sIAAAAAAAAA6tWyirOzysqSFayUjLSM1DSUSpKLS7NKQFyE9MTM/MUEvNSFIhgKdUCADyscYFKAAAA",
        ),
        ("deflate", "eJyrVsoqzs8rKkhWslIy0jNQ0lEqSi0uzSkBchPTEzPzFBLzUhSIYCnVAgCHGRij"),
        ("br", "G0kAIBwJNo50G2EzH6HSW8QFZm+zyOj0aZExODkwkQPmFljoZ3sJPkm5nLpa9yQ2yOBVuCIG"),
        ("zstd", "KLUv/SBKfQEAdAJ7Impzb25ycGMiOiIyLjAiLCJyZXN1bHQiOiJhZ2FpbiBhbmQgIn0BAFWyPAE="),
    ];
    for (coding, body) in bodies {
        let serve = move |headers: axum::http::HeaderMap, request: String| async move {
            assert_eq!(headers["accept-encoding"], "identity");
            let is_call = request.contains("tools/call");
            let greeting = r#"{"jsonrpc":"2.0","result":{"supportedVersions":["2026-07-28"]}}"#;
            let body =
                if is_call { BASE64_STANDARD.decode(body).unwrap() } else { greeting.into() };
            (is_call.then_some([("content-encoding", coding)]), body)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        let session = session_to(http(&url)).connect().await.unwrap();
        let text = call(&session, "t", "{}").await.unwrap().joined_text();
        assert_eq!(text, ["again"; 5].join(" and "), "{coding}");
    }
}

#[tokio::test]
async fn an_expired_session_is_renewed_once_for_all_callers() {
    for status in [404, 400] {
        let server = echo_server(Era::Legacy).fault(Fault::ExpiredSessionStatus(status));
        let session = connect(&server, Way::Http).await;
        server.expire_sessions();
        try_join_all((0..20).map(|_| call(&session, "echo", "{}"))).await.unwrap();
        assert_eq!(server.sessions_opened(), 2);
        assert!(
            server.requests("initialize").iter().all(|it| it.header("mcp-session-id").is_none())
        );
    }
}

#[tokio::test]
async fn a_second_refusal_of_the_session_is_an_error_and_the_call_did_not_run() {
    let server = echo_server(Era::Legacy);
    let session = connect(&server, Way::Http).await;
    server.set_faults([Fault::ForgetsSessions]);
    let error = call(&session, "echo", "{}").await.unwrap_err();
    assert!(!error.may_have_run() && error.status() == Some(404), "{error}");
    assert_eq!(server.sessions_opened(), 2);
}

#[tokio::test]
async fn what_only_resembles_an_expired_session_is_not_sent_again() {
    let complaint =
        echo_server(Era::Legacy).on("tools/call", Reply::error(-32000, "database session expired"));
    let no_session =
        echo_server(Era::Legacy).without_sessions().on("tools/call", Reply::http(404, &[], ""));
    let bad_gateway =
        echo_server(Era::Legacy).on("tools/call", Reply::http(502, &[], "session not found"));
    let complaint_as_400 = echo_server(Era::Legacy)
        .on("tools/call", Reply::error(-32000, "order placed, but the shop's session expired"))
        .fault(Fault::ErrorStatus(400));
    let caught =
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"Internal error"}}"#;
    let crash = echo_server(Era::Legacy).on("tools/call", Reply::http(500, &[], caught));
    for (server, may_have_run) in [
        (complaint, false),
        (complaint_as_400, false),
        (crash, true),
        (no_session, false),
        (bad_gateway, true),
    ] {
        let error = call(&connect(&server, Way::Http).await, "echo", "{}").await.unwrap_err();
        assert_eq!((server.calls().len(), error.may_have_run()), (1, may_have_run), "{error}");
    }
}

#[tokio::test]
async fn a_refused_listening_stream_is_asked_for_once() {
    for status in [400, 404, 405, 406] {
        let server = echo_server(Era::Legacy).fault(Fault::ListenStatus(status));
        let session = connect(&server, Way::Http).await;
        let _subscription =
            session.subscribe(Interests { tools: true, ..Default::default() }).await.unwrap();
        call(&session, "echo", "{}").await.unwrap();
        session.close().await;
        assert_eq!(server.http_requests().iter().filter(|it| it.method == "GET").count(), 1);
        assert_eq!(server.sessions_closed(), 1);
    }
}

#[tokio::test]
async fn a_refused_key_is_an_authentication_failure() {
    for era in [Era::Modern, Era::Legacy] {
        let server = echo_server(era).require_token("right");
        let error = session_to(http(&server.url())).name("docs").connect().await.unwrap_err();
        assert_eq!((error.kind(), error.status()), (ErrorKind::Unauthorized, Some(401)));
        assert_mentions(&error, &["`docs`", "401"]);
        assert_eq!(server.http_requests().len(), 1);
    }
}

#[tokio::test]
async fn no_secret_shows_when_a_server_echoes_the_request() {
    for status in [200, 400, 401, 500] {
        let server = echo_server(Era::Both).fault(Fault::EchoesRequest(status));
        let url =
            server.url().replace("://", "://user:pass-s3cret@") + "/path-s3cret?key=query-s3cret";
        let builder = session_to(http(&url).header("X-Api-Key", "header-s3cret").unwrap());
        let printed =
            format!("{builder:?} {0} {0:?}", builder.clone().connect().await.unwrap_err());
        assert!(!printed.contains("s3cret") && !printed.contains("dXNlcjpw"), "{printed}");
    }
}

#[tokio::test]
async fn a_tool_that_quotes_its_key_in_a_failure_is_scrubbed() {
    let tool =
        FakeTool::from_fn("t", |call| Reply::failure(format!("bad {}", call.token().unwrap())));
    let server = FakeServer::new().tool(tool);
    let transport = http(&server.url()).header("Authorization", "Bearer s3/cret").unwrap();
    let result = call(&session_to(transport).connect().await.unwrap(), "t", "{}").await.unwrap();
    assert_eq!((result.is_error(), result.joined_text().as_str()), (true, "bad [redacted]"));
}

#[tokio::test]
async fn the_failing_stage_is_named() {
    let server = echo_server(Era::Both);
    let tls =
        session_to(http(&server.url().replace("http:", "https:"))).connect().await.unwrap_err();
    server.set_faults([Fault::Status(200)]);
    let page = session_to(http(&server.url())).connect().await.unwrap_err();
    server.stop().await;
    let down = session_to(http(&server.url())).connect().await.unwrap_err();
    assert_eq!(
        [&tls, &page, &down].map(Error::stage),
        [Stage::Tls, Stage::Handshake, Stage::Connection]
    );
    assert_mentions(&page, &["web page"]);
}

#[tokio::test]
async fn many_calls_are_in_flight_at_once() {
    let gate = Gate::new();
    let server = FakeServer::new().tool(FakeTool::echo("slow").held_by(&gate));
    let session = connect(&server, Way::Http).await;
    let release = async {
        server.wait_until(|server| server.calls().len() == 64).await;
        gate.open();
    };
    let (results, ()) =
        tokio::join!(join_all((0..64).map(|_| call(&session, "slow", "{}"))), release);
    assert!(results.iter().all(Result::is_ok));
}

#[tokio::test]
async fn sessions_share_connections_unless_told_not_to() {
    let server = echo_server(Era::Modern);
    let template = session_to(http(&server.url()));
    for _ in 0..10 {
        call(&template.clone().connect().await.unwrap(), "echo", "{}").await.unwrap();
    }
    assert!(server.connections() < 10, "{} connections for 20 requests", server.connections());

    let session = template.without_connection_reuse().connect().await.unwrap();
    call(&session, "echo", "{}").await.unwrap();
    assert_eq!(server.calls().last().unwrap().header("connection"), Some("close"));
}

struct Numbered(AtomicUsize);

impl TokenSource for Numbered {
    fn token(&self) -> BoxFuture<'_, Result<Option<BearerToken>, Error>> {
        Box::pin(async { Ok(BearerToken::parse(&format!("token-{:?}", self.0)).ok()) })
    }

    fn refused<'a>(&'a self, refusal: &'a Rejection) -> BoxFuture<'a, Result<bool, Error>> {
        self.0.fetch_add(1, Ordering::SeqCst);
        Box::pin(async { Ok(refusal.attempt == 1) })
    }
}

#[tokio::test]
async fn a_token_source_is_asked_again_after_a_refusal() {
    let server = echo_server(Era::Both).require_token("token-0").require_token("token-1");
    let builder =
        session_to(http(&server.url())).token_source(Arc::new(Numbered(AtomicUsize::new(0))));
    let session = builder.connect().await.unwrap();
    server.revoke("token-0");
    call(&session, "echo", "{}").await.unwrap();
    server.revoke("token-1");
    let error = call(&session, "echo", "{}").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unauthorized && !error.may_have_run());
}

/// Proxy variables belong to the process, so the checks run in a copy of this test.
#[tokio::test]
async fn proxy_variables_apply_except_to_loopback_and_guarded_sessions() {
    if std::env::var_os("IS_BEHIND_PROXY").is_some() {
        let direct = echo_server(Era::Both);
        connect(&direct, Way::Http).await;
        assert_eq!(direct.connections(), 1);
        let connector = Connector::builder().resolver(super::guard::Names::default()).build();
        let named = connector.session(http("http://behind-proxy.test/mcp"));
        named.clone().connect().await.unwrap();
        let guarded = named.trust(mcp_core::connect::Trust::Untrusted).connect().await;
        return assert_eq!(guarded.unwrap_err().stage(), Stage::NameLookup);
    }
    let proxy = echo_server(Era::Both);
    let output = tokio::process::Command::new(std::env::current_exe().unwrap())
        .arg("proxy_variables_apply")
        .env_clear()
        .envs([("IS_BEHIND_PROXY", "1"), ("HTTP_PROXY", &proxy.origin())])
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let hosts: Vec<_> =
        proxy.http_requests().iter().map(|it| it.header("host").unwrap().to_owned()).collect();
    assert_eq!(hosts, ["behind-proxy.test"]);
}
