//! What a session does on every transport and in both eras.

use std::sync::{Arc, Mutex};

use mcp_core::connect::{ErrorKind, Interests, Notification, ToolList};
use mcp_testkit::{Fault, Gate, Reply, json as value, samples};

use super::*;

#[tokio::test]
async fn a_large_reply_works_and_an_endless_one_is_refused() {
    for (way, era) in EVERY_WAY {
        let server = echo_server(era)
            .tool(samples::large_result(5 << 20))
            .tool(FakeTool::new("endless", Reply::endless()));
        let builder =
            session_to(target(&server, way)).limits(limits(|it| it.max_message_bytes = 6 << 20));
        let session = builder.connect().await.unwrap();
        assert_eq!(call(&session, "large", "{}").await.unwrap().joined_text().len(), 5 << 20);

        let error = call(&session, "endless", "{}").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge, "{way:?}: {error}");
        assert_mentions(&error, &["6291456 bytes"]);
        call(&session, "echo", "{}").await.unwrap();
    }
}

#[tokio::test]
async fn a_lost_call_is_of_unknown_outcome_and_the_next_one_reconnects() {
    for (way, era) in EVERY_WAY {
        let server = echo_server(era).tool(FakeTool::new("crash", Reply::hang_up()));
        let session = connect(&server, way).await;
        let error = call(&session, "crash", "{}").await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::ConnectionLost && error.may_have_run(),
            "{way:?}: {error}"
        );
        call(&session, "echo", "{}").await.unwrap();
        assert_eq!(server.calls().len(), 2, "{way:?}");
    }
}

#[tokio::test]
async fn keep_alives_do_not_extend_the_deadline_and_the_call_is_cancelled() {
    let ways = EVERY_WAY.map(async |(way, era)| {
        let server =
            FakeServer::new().era(era).tool(FakeTool::hanging("hang")).fault(Fault::KeepAlives);
        let builder =
            session_to(target(&server, way)).limits(limits(|it| it.call_timeout = SHORT * 3));
        let session = builder.connect().await.unwrap();
        let error = call(&session, "hang", "{}").await.unwrap_err();
        assert!(error.kind() == ErrorKind::Timeout && error.may_have_run(), "{way:?}: {error}");
        server.wait_until(|server| server.cancellations().len() == 1).await;
    });
    futures_util::future::join_all(ways).await;
}

#[tokio::test]
async fn dropping_a_call_cancels_it_even_if_the_session_closes_at_once() {
    for (way, era) in EVERY_WAY {
        let server = FakeServer::new().era(era).tool(FakeTool::hanging("hang"));
        let session = connect(&server, way).await;
        tokio::select! {
            _ = call(&session, "hang", "{}") => panic!("the call should hang"),
            _ = server.wait_for("tools/call") => {}
        }
        session.close().await;
        server.wait_until(|server| server.cancellations().len() == 1).await;
        assert_eq!(call(&session, "hang", "{}").await.unwrap_err().kind(), ErrorKind::Closed);
    }
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let server =
        FakeServer::new().on("server/discover", Reply::never()).on("initialize", Reply::never());
    for way in [Way::Pipe, Way::Http] {
        let builder =
            session_to(target(&server, way)).limits(limits(|it| it.connect_timeout = SHORT));
        let error = builder.connect().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Timeout && !error.may_have_run(), "{error}");
    }
}

#[tokio::test]
async fn a_call_adds_little_to_its_callers_future() {
    let session = connect(&echo_server(Era::Both), Way::Pipe).await;
    let request = || Request::new("ping");
    let sizes = [
        size_of_val(&session.request(request())),
        size_of_val(&session.send(request())),
        size_of_val(&session.list_tools()),
    ];
    assert!(sizes.iter().all(|&size| size < 2_048), "{sizes:?}");
}

#[tokio::test]
async fn closing_leaves_no_task_behind() {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    for (way, era) in EVERY_WAY[..4].iter().copied() {
        let server = echo_server(era);
        let session = connect(&server, way).await;
        let _subscription =
            session.subscribe(Interests { tools: true, ..Default::default() }).await.unwrap();
        call(&session, "echo", "{}").await.unwrap();
        session.close().await;
        tokio::task::yield_now().await;
        assert_eq!(tasks(), 0, "{way:?} {era:?}");
    }
}

#[tokio::test]
async fn progress_and_logs_reach_their_own_caller_in_order_under_its_token() {
    for (way, era) in EVERY_WAY {
        let server = FakeServer::new().era(era).tool(FakeTool::from_fn("work", |call| {
            call.progress(1, 2);
            call.log("info", "halfway");
            call.progress(2, 2);
            Reply::text("done")
        }));
        let session = session_to(target(&server, way)).log_level("info").connect().await.unwrap();
        let heard = Arc::new(Mutex::new(Vec::<Notification>::new()));
        let sink = heard.clone();
        let request = Request::new("tools/call")
            .param("name", Json::of("work"))
            .param("_meta", json(r#"{"progressToken":"mine"}"#))
            .notify(move |notification| sink.lock().unwrap().push(notification));
        session.request(request).await.unwrap();

        let tokens: Vec<_> =
            heard.lock().unwrap().iter().map(|it| it.param::<String>("progressToken")).collect();
        assert_eq!(tokens, [Some("mine".into()), None, Some("mine".into())], "{way:?} {era:?}");
        assert_ne!(server.calls()[0].params()["_meta"]["progressToken"], "mine");
    }
}

#[tokio::test]
async fn change_notices_arrive_until_the_server_goes() {
    for (way, era) in EVERY_WAY {
        let server = echo_server(era).resource("file:///a", "text");
        let session = connect(&server, way).await;
        let interests = Interests {
            tools: true,
            resource_uris: ["file:///a".into()].into(),
            ..Default::default()
        };
        let mut subscription = session.subscribe(interests).await.unwrap();

        server.notify("notifications/prompts/list_changed", value!({}));
        server.set_tool(FakeTool::echo("new"));
        server.notify("notifications/resources/updated", value!({"uri": "file:///a"}));
        for method in ["notifications/tools/list_changed", "notifications/resources/updated"] {
            assert_eq!(subscription.next().await.unwrap().method, method, "{way:?} {era:?}");
        }
        server.stop().await;
        assert_eq!(subscription.next().await, None);
    }
}

#[tokio::test]
async fn a_ping_tells_a_live_server_from_a_frozen_one() {
    for (way, era) in EVERY_WAY {
        let server = echo_server(era);
        let session = connect(&server, way).await;
        session.ping().await.unwrap();

        let method = if era == Era::Modern { "server/discover" } else { "ping" };
        let server = server.on(method, Reply::error(-32601, "no such method"));
        session.ping().await.unwrap();

        let asked = server.requests(method).len();
        let server = server.on(method, Reply::never());
        let (outcome, ()) = tokio::join!(session.ping(), async {
            server.wait_until(|server| server.requests(method).len() > asked).await;
            skip_time(Limits::default().connect_timeout).await;
        });
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Timeout && !error.may_have_run(), "{way:?}: {error}");
    }
}

#[tokio::test]
async fn a_stateless_server_is_asked_for_its_tools_before_it_answers_the_handshake() {
    let gate = Gate::new();
    let server = echo_server(Era::Modern).hold("server/discover", &gate);
    let none = ToolList::default();
    let (listed, ()) =
        tokio::join!(session_to(http(&server.url())).connect_and_list(&none), async {
            server.wait_for("tools/list").await;
            gate.open();
        });
    assert_eq!(listed.unwrap().1.tools[0].name(), "echo");
    assert_eq!(server.http_requests().len(), 2);
}

#[tokio::test]
async fn connecting_and_listing_at_once_works_with_every_server() {
    for (way, era) in EVERY_WAY {
        let server = echo_server(era).tool(FakeTool::echo("second")).page_size(1);
        let builder = session_to(target(&server, way));
        let (session, list) = builder.connect_and_list(&ToolList::default()).await.unwrap();
        assert_eq!(list.tools.len(), 2, "{way:?} {era:?}");
        call(&session, "echo", "{}").await.unwrap();
    }
}

#[tokio::test]
async fn resources_and_prompts_come_in_rmcps_types() {
    use mcp_core::connect::rmcp::model::ResourceContents;

    let server = FakeServer::new().resource("file:///a", "text").prompt("greet", "Hi {name}");
    let session = connect(&server, Way::Pipe).await;
    let uri = &session.resources().await.unwrap()[0].uri;
    let read = session.read_resource(uri).await.unwrap();
    assert!(
        matches!(&read.contents[0], ResourceContents::TextResourceContents { text, .. } if text == "text")
    );
    assert!(session.resource_templates().await.unwrap().is_empty());

    let name = &session.prompts().await.unwrap()[0].name;
    let prompt = session.get_prompt(name, json(r#"{"name":"Ann"}"#)).await.unwrap();
    assert_eq!(prompt.messages[0].content.as_text().unwrap().text, "Hi Ann");

    let _server = server.on("prompts/list", Reply::raw(r#"{"prompts":[{}]}"#));
    assert_mentions(&session.prompts().await.unwrap_err(), &["listing failed", "`name`"]);
}

#[tokio::test]
async fn requests_have_the_wire_form_of_their_era() {
    for era in [Era::Modern, Era::Legacy] {
        let server = echo_server(era);
        let session = connect(&server, Way::Http).await;
        let tools = session.list_tools().await.unwrap().tools;
        session.call_tool(&tools[0], json(r#"{"a":1}"#)).await.unwrap();
        session.close().await;

        let lines = server.http_requests().into_iter().map(|request| {
            let headers = request.headers.iter().filter(|(name, _)| {
                name.as_str().starts_with("mcp-")
                    || ["accept", "content-type"].contains(&name.as_str())
            });
            let mut headers: Vec<_> =
                headers.map(|(name, value)| format!("{name}: {value:?}\n")).collect();
            headers.sort();
            format!("{}\n{}{}\n", request.method, headers.concat(), request.body)
        });
        let text =
            lines.collect::<Vec<_>>().join("\n").replace(env!("CARGO_PKG_VERSION"), "[version]");
        insta::assert_snapshot!(format!("{era:?}_requests").to_lowercase(), text);
    }
}

#[cfg(feature = "in-process")]
#[tokio::test]
async fn rmcp_servers_transports_and_clients_are_targets() {
    use mcp_core::connect::rmcp::{ServerHandler, ServiceExt};

    struct Empty;
    impl ServerHandler for Empty {}
    let session = session_to(Target::server(|| Empty)).connect().await.unwrap();
    assert!(session.server().is_modern() && session.list_tools().await.unwrap().tools.is_empty());
    session.close().await;

    let server = echo_server(Era::Both).instructions("Be brief.");
    let client = ().serve(server.pipe()).await.unwrap();
    let piped = server.clone();
    let transport = Target::rmcp_transport(move || std::future::ready(Ok(piped.pipe())));
    for target in [transport, Target::rmcp_client(client.peer().clone())] {
        let session = session_to(target).connect().await.unwrap();
        assert_eq!(session.server().instructions.as_deref(), Some("Be brief."));
        assert!(
            call(&session, "echo", r#"{"a":1}"#).await.unwrap().joined_text().contains("\"a\"")
        );
        session.close().await;
    }
    assert!(!client.is_transport_closed());
}
