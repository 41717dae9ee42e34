use mcp_testkit::{Era, FakeServer, FakeTool, Fault, json, samples};

use crate::raw::{HTTP, body, initialize, next_event, open_session, post, post_modern, status};

#[tokio::test]
async fn each_token_sees_its_own_tools_until_it_is_revoked() {
    let server = FakeServer::new()
        .require_token("one")
        .require_token("two")
        .require_header("x-team", "blue")
        .tools([FakeTool::echo("first").only_for("one"), FakeTool::echo("second").only_for("two")]);
    let bare = |token| post_modern(&server.url(), "tools/list", json!({})).bearer_auth(token);
    let list = |token| bare(token).header("x-team", "blue");
    assert_eq!(body(list("one")).await["result"]["tools"][0]["name"], "first");
    assert_eq!(body(list("two")).await["result"]["tools"][0]["name"], "second");
    assert_eq!(status(list("three")).await, 401);
    assert_eq!(status(bare("one")).await, 401);

    server.revoke("one");
    assert_eq!((status(list("one")).await, status(list("two")).await), (401, 200));
    assert_eq!((server.http_requests().len(), server.received().len()), (6, 3));
    assert_eq!(server.received()[1].token(), Some("two"));
}

#[tokio::test]
async fn a_restart_drops_streams_forgets_sessions_and_keeps_the_port() {
    let server = FakeServer::new();
    let url = server.url();
    let ping = |session: &str| post(&url, "ping", json!({})).header("mcp-session-id", session);
    let session = open_session(&url).await;
    assert_eq!(status(ping(&session)).await, 200);
    let mut stream = HTTP.get(&url).header("mcp-session-id", &session).send().await.unwrap();

    server.stop().await;
    assert!(!matches!(stream.chunk().await, Ok(Some(_))));
    assert!(ping(&session).send().await.is_err());
    server.restart().await;
    assert_eq!(status(ping(&session)).await, 404);

    let session = open_session(&url).await;
    assert_eq!(status(ping(&session)).await, 200);
    server.expire_sessions();
    assert_eq!(status(ping(&session)).await, 404);
    assert_eq!((server.sessions_opened(), server.sessions_closed()), (2, 2));
}

#[tokio::test]
async fn a_server_of_one_era_refuses_the_other() {
    let (legacy, modern) = (FakeServer::new().era(Era::Legacy), FakeServer::new().era(Era::Modern));
    assert_eq!(status(post_modern(&legacy.url(), "server/discover", json!({}))).await, 400);
    let refusal = body(HTTP.post(modern.url()).json(&initialize())).await;
    assert_eq!(refusal["error"]["data"]["supported"], json!(["2026-07-28"]));

    let old = FakeServer::new().protocol_version("2024-11-05");
    let handshake = body(HTTP.post(old.url()).json(&initialize())).await;
    assert_eq!(handshake["result"]["protocolVersion"], "2024-11-05");
}

#[tokio::test]
async fn legacy_sse_answers_on_its_stream_and_ends_with_it() {
    let server = FakeServer::new().fault(Fault::SseEndpoint("messages".into()));
    assert_eq!(status(HTTP.post(server.sse_url()).json(&initialize())).await, 405);
    let mut stream = HTTP.get(server.origin() + "/team/sse").send().await.unwrap();
    assert_eq!(next_event(&mut stream).await, "event: endpoint\ndata: messages?s=session-1\n\n");

    let send = |path| HTTP.post(server.origin() + path + "?s=session-1").json(&initialize());
    assert_eq!(status(send("/messages")).await, 404);
    assert_eq!(status(send("/team/messages")).await, 202);
    assert!(next_event(&mut stream).await.contains(r#""protocolVersion":"2025-11-25""#));
    drop(stream);
    server.wait_until(|server| server.sessions_closed() == 1).await;
}

#[tokio::test]
async fn raw_text_is_sent_and_recorded_exactly() {
    let definition =
        r#"{ "name":"wide", "inputSchema":{"maximum":123456789012345678901234567890} }"#;
    let server = FakeServer::new()
        .without_sessions()
        .tools(samples::odd_results())
        .tool(FakeTool::echo("wide").raw_definition(definition));
    let text = async |request: reqwest::RequestBuilder| {
        request.send().await.unwrap().text().await.unwrap()
    };
    assert!(text(post(&server.url(), "tools/list", json!({}))).await.contains(definition));
    let result = text(post(&server.url(), "tools/call", json!({"name": "wide_numbers"}))).await;
    assert!(result.contains(r#""wide":123456789012345678901234567890}"#));

    let arguments = r#"{"n": 123456789012345678901234567890}"#;
    let call = format!(
        r#"{{"id":1,"method":"tools/call","params":{{"name":"wide","arguments":{arguments}}}}}"#
    );
    assert_eq!(
        body(HTTP.post(server.url()).body(call)).await["result"]["content"][0]["text"],
        arguments
    );
}
