//! A server's questions, and whom they reach.

use std::sync::Arc;

use mcp_core::connect::{
    Question, RpcError,
    rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction},
    typed,
};
use mcp_testkit::{Gate, Reply, json as value};
use tokio::sync::{Notify, mpsc};

use super::*;

fn asking() -> FakeTool {
    FakeTool::from_async("ask", async |call| {
        let schema = value!({"type": "object", "properties": {"name": {}, "size": {"default": 3}}});
        let form = value!({"message": "Who?", "requestedSchema": schema});
        let answer = call.ask("who", "elicitation/create", form).await?;
        let roots = call.ask("where", "roots/list", value!({})).await?;
        Ok(Reply::text(format!("{} {}", answer["content"], roots["roots"])))
    })
}

fn answering(target: Target) -> SessionBuilder {
    session_to(target)
        .answer(Question::Elicitation, async |_| {
            Ok(json(r#"{"action":"accept","content":{"name":"x"}}"#))
        })
        .answer(Question::Roots, async |_| Ok(json(r#"{"roots":[]}"#)))
}

#[tokio::test]
async fn a_servers_questions_are_answered_with_defaults_filled_in() {
    for (way, era) in EVERY_WAY {
        let server = FakeServer::new().era(era).tool(asking());
        let session = answering(target(&server, way)).connect().await.unwrap();
        let text = call(&session, "ask", "{}").await.unwrap().joined_text();
        assert_eq!(text, r#"{"name":"x","size":3} []"#, "{way:?} {era:?}");
    }
}

#[tokio::test]
async fn a_request_sent_once_returns_the_question_and_a_whole_one_cannot_answer_it() {
    let question =
        r#"{"resultType":"input_required","inputRequests":{"q":{"method":"roots/list"}}}"#;
    let server = FakeServer::new().tool(FakeTool::raw_result("ask", question));
    let session = connect(&server, Way::Http).await;
    let request = Request::new("tools/call").param("name", Json::of("ask"));
    assert!(session.send(request.clone()).await.unwrap().as_str().contains("inputRequests"));
    assert_mentions(&session.request(request).await.unwrap_err(), &["needs input", "roots/list"]);
}

const SHARED_STREAMS: [Way; 3] = [Way::Pipe, Way::Stdio, Way::Sse];

/// Once `gate` opens, its tool asks for a name and returns the answer.
fn asks_for_a_name(era: Era, gate: &Gate) -> FakeServer {
    let ask = FakeTool::from_async("ask", async |call| {
        let form =
            value!({"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}});
        Ok(Reply::text(call.ask("who", "elicitation/create", form).await?.to_string()))
    });
    FakeServer::new().era(era).tool(ask.held_by(gate)).tool(FakeTool::hanging("hang"))
}

fn open_gate() -> Gate {
    let gate = Gate::new();
    gate.open();
    gate
}

async fn as_gateway(server: &FakeServer, way: Way) -> Session {
    let capabilities = json(r#"{"elicitation":{}}"#).to_object().unwrap();
    session_to(target(server, way)).capabilities(capabilities).connect().await.unwrap()
}

/// Calls the tool for `caller`, who answers with that name. Returns all that came back.
async fn ask_as(session: &Session, caller: &'static str) -> String {
    let request = call_of("ask").caller(caller).on_question(move |question, params| async move {
        assert!(question == Question::Elicitation && params.as_str().contains("Who?"));
        Ok(value!({"name": caller}).into())
    });
    match session.request(request).await {
        Ok(result) => ToolResult::from(result).joined_text(),
        Err(error) => error.to_string(),
    }
}

#[tokio::test]
async fn a_question_reaches_the_request_that_caused_it() {
    for (way, era) in EVERY_WAY {
        let server = asks_for_a_name(era, &open_gate());
        let session = as_gateway(&server, way).await;
        for caller in ["ann", "bob"] {
            assert_eq!(ask_as(&session, caller).await, format!(r#"{{"name":"{caller}"}}"#));
        }
    }
}

#[tokio::test]
async fn concurrent_calls_get_their_own_questions_where_that_can_be_told() {
    for (way, era) in EVERY_WAY {
        if era == Era::Legacy && SHARED_STREAMS.contains(&way) {
            continue;
        }
        let gate = Gate::new();
        let server = asks_for_a_name(era, &gate);
        let session = as_gateway(&server, way).await;
        let (ann, bob, ()) =
            tokio::join!(ask_as(&session, "ann"), ask_as(&session, "bob"), async {
                server.wait_until(|server| server.calls().len() == 2).await;
                gate.open();
            });
        assert_eq!([ann, bob], [r#"{"name":"ann"}"#, r#"{"name":"bob"}"#], "{way:?} {era:?}");
    }
}

#[tokio::test]
async fn a_question_that_may_be_anothers_is_refused() {
    for way in SHARED_STREAMS {
        let server = asks_for_a_name(Era::Legacy, &open_gate());
        let session = as_gateway(&server, way).await;
        let beside_ann = tokio::select! {
            _ = session.request(call_of("hang").caller("ann")) => panic!("the call should hang"),
            answer = async {
                server.wait_for("tools/call").await;
                ask_as(&session, "bob").await
            } => answer,
        };
        // Ann has given up now, but the server may still be at work for her.
        for answer in [beside_ann, ask_as(&session, "bob").await] {
            assert!(answer.contains("cannot tell which"), "{way:?}: {answer}");
        }
        assert_eq!(ask_as(&session, "ann").await, r#"{"name":"ann"}"#, "{way:?}");
    }
}

#[tokio::test]
async fn a_listing_in_flight_does_not_make_a_question_ambiguous() {
    let server = asks_for_a_name(Era::Legacy, &open_gate()).on("tools/list", Reply::never());
    let session = as_gateway(&server, Way::Pipe).await;
    tokio::select! {
        _ = session.list_tools() => panic!("the listing should hang"),
        answer = async {
            server.wait_for("tools/list").await;
            ask_as(&session, "ann").await
        } => assert_eq!(answer, r#"{"name":"ann"}"#),
    }
}

#[tokio::test]
async fn a_callers_refusal_reaches_the_server_as_it_is() {
    let server = asks_for_a_name(Era::Legacy, &open_gate());
    let request = call_of("ask").on_question(async |_, _| Err(RpcError::new(-1, "not now")));
    let _ = as_gateway(&server, Way::Http).await.request(request).await;
    let answer = r#""error":{"code":-1,"message":"not now"}"#;
    assert!(server.http_requests().iter().any(|it| it.body.contains(answer)));
}

#[tokio::test]
async fn a_question_ends_with_its_request() {
    for way in [Way::Pipe, Way::Http, Way::Sse] {
        let server = asks_for_a_name(Era::Legacy, &open_gate());
        let session = as_gateway(&server, way).await;
        let (asked, (waiting, mut all_gone)) = (Arc::new(Notify::new()), mpsc::channel::<()>(1));
        let announce = asked.clone();
        let request = call_of("ask").on_question(move |_, _| {
            announce.notify_one();
            let waiting = waiting.clone();
            async move {
                waiting.closed().await;
                Ok(Json::empty_object())
            }
        });
        tokio::select! {
            _ = session.request(request) => panic!("the call should wait for its answer"),
            () = asked.notified() => {}
        }
        assert_eq!(all_gone.recv().await, None);
    }
}

#[tokio::test]
async fn a_handler_may_use_rmcps_types() {
    let decline = typed(async |params: ElicitRequestParams| {
        assert!(
            matches!(params, ElicitRequestParams::FormElicitationParams { message, .. } if message == "Who?")
        );
        Ok(ElicitResult::new(ElicitationAction::Decline))
    });
    let builder = session_to(target(&asks_for_a_name(Era::Both, &open_gate()), Way::Pipe));
    let session = builder.answer(Question::Elicitation, decline).connect().await.unwrap();
    assert_eq!(call(&session, "ask", "{}").await.unwrap().joined_text(), r#"{"action":"decline"}"#);
}

#[tokio::test]
async fn capabilities_and_extensions_pass_both_ways() {
    let ui = value!({"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html"]}});
    let declared = Json::of(&value!({"sampling": {"tools": {}}, "extensions": ui}));
    for (era, handshake) in [(Era::Modern, "server/discover"), (Era::Legacy, "initialize")] {
        let greeting =
            value!({"supportedVersions": ["2026-07-28"], "capabilities": {"extensions": ui}});
        let server = FakeServer::new().era(era).on(handshake, Reply::result(greeting)).tool(
            FakeTool::from_fn("show", |call| Reply::text(call.client_capabilities().to_string())),
        );
        let builder =
            answering(target(&server, Way::Pipe)).capabilities(declared.to_object().unwrap());
        let session = builder.connect().await.unwrap();
        assert_eq!(Json::of(&session.server().extensions()), Json::of(&ui));

        let seen: serde_json::Value = match era {
            Era::Legacy => server.requests(handshake)[0].params()["capabilities"].clone(),
            _ => call(&session, "show", "{}").await.unwrap().joined_text().parse().unwrap(),
        };
        assert_eq!(
            seen["extensions"]["io.modelcontextprotocol/ui"],
            ui["io.modelcontextprotocol/ui"]
        );
        assert_eq!([&seen["sampling"], &seen["roots"]], [&value!({"tools": {}}), &value!({})]);
    }
}

#[tokio::test]
async fn one_request_to_a_modern_server_may_declare_other_capabilities() {
    let server = echo_server(Era::Modern);
    let key = mcp_core::protocol::meta::CLIENT_CAPABILITIES;
    let request = call_of("echo").meta(key, json(r#"{"roots":{}}"#));
    connect(&server, Way::Http).await.request(request).await.unwrap();
    assert_eq!(server.calls()[0].params()["_meta"][key], value!({"roots": {}}));
}
