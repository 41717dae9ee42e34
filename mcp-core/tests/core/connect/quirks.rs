//! Servers that bend the protocol, but whose meaning is clear.

use futures_util::future::join_all;
use mcp_core::{Content, Tool, connect::ErrorKind};
use mcp_testkit::{Fault, Gate, Reply, samples};

use super::*;

/// Lists, calls and gets an error through, with each fault alone on each of the ways.
async fn works_despite(faults: &[Fault], ways: &[(Way, Era)]) {
    let connector = Connector::builder().build();
    let attempt = async |fault: &Fault, (way, era): (Way, Era)| {
        let server =
            echo_server(era).tool(FakeTool::new("bad", Reply::error(-32602, "no such file")));
        let server = server.fault(fault.clone());
        let connecting = connector.session(target(&server, way)).connect();
        let session = tokio::join!(connecting, skip_unanswered_probe(&server, fault, way)).0?;
        let names = tool_names(&session).await?;
        let echoed = call(&session, "echo", r#"{"word":"café"}"#).await?.joined_text();
        let refused = call(&session, "bad", "{}").await.err();
        session.close().await;
        let code = refused.as_ref().and_then(|error| Some(error.rpc()?.code));
        let is_right = names == ["echo", "bad"] && echoed.contains("café") && code == Some(-32602);
        Ok::<_, Error>(
            (!is_right || server.calls().len() != 2)
                .then(|| format!("{names:?} {echoed} {refused:?}")),
        )
    };
    let mut failures = Vec::new();
    for fault in faults {
        let outcomes = join_all(ways.iter().map(|&way| attempt(fault, way))).await;
        for (way, outcome) in ways.iter().zip(outcomes) {
            let failure = outcome.unwrap_or_else(|error| Some(error.to_string()));
            failures.extend(failure.map(|why| format!("{fault:?} on {way:?}: {why}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Moves the clock past the wait for `server/discover`, once a server that ignores it has got it.
async fn skip_unanswered_probe(server: &FakeServer, fault: &Fault, way: Way) {
    match (fault, way) {
        (Fault::DiscoverSilent, Way::Stdio | Way::Http) => {
            server.wait_for("server/discover").await;
        }
        (Fault::SsePostHangs, _) => server.wait_until(|it| !it.http_requests().is_empty()).await,
        _ => return,
    }
    skip_time(Duration::from_secs(4)).await;
}

const STREAMABLE: [(Way, Era); 2] = [(Way::Http, Era::Modern), (Way::Http, Era::Legacy)];
const OLDER: [(Way, Era); 3] =
    [(Way::Stdio, Era::Legacy), (Way::Http, Era::Legacy), (Way::Sse, Era::Legacy)];

#[tokio::test]
async fn bent_envelopes_are_understood() {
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
        DuplicateReplies,
        StrayReplies,
        PrettyPrinted,
        MessagesEncodedTwice,
    ];
    works_despite(&faults, &EVERY_WAY).await;
}

#[tokio::test]
async fn bent_encodings_and_framing_are_understood() {
    use Fault::*;
    let faults =
        [ByteOrderMark, PhpWarnings, Trickle, CrLf, StdoutNoise, Concatenated, EchoesInput];
    works_despite(&faults, &EVERY_WAY).await;
    let events = [
        Latin1,
        OddEventFraming,
        UnnamedEvents,
        KeepAlives,
        StreamStaysOpen,
        InterruptedStreams,
        BodyStaysOpen,
        UnendedEvents,
    ];
    works_despite(&events, &EVERY_WAY[4..]).await;
}

#[tokio::test]
async fn odd_statuses_and_content_types_are_understood() {
    use Fault::*;
    let faults = [
        RefusesCharset,
        ContentType("text/html".into()),
        ContentType("text/event-stream".into()),
        ContentType("Application/JSON; charset=UTF-8".into()),
        NoContentType,
        ResultStatus(201),
        ResultStatus(202),
        ErrorStatus(400),
        ErrorStatus(404),
        ErrorStatus(500),
        NotificationStatus(200),
        NotificationStatus(204),
        NotificationStatus(400),
        DeleteStatus(405),
        TrailingSlashRedirect(301),
        TrailingSlashRedirect(307),
        TrailingSlashRedirect(308),
    ];
    works_despite(&faults, &STREAMABLE).await;
}

#[tokio::test]
async fn an_older_server_may_answer_the_probe_in_any_way() {
    use Fault::*;
    let faults = [
        DiscoverError(-32602),
        DiscoverError(-32020),
        DiscoverStatus(403),
        DiscoverStatus(500),
        DiscoverEmptyResult,
        DiscoverHangsUp,
        BareHandshake,
        NoCapabilities,
    ];
    works_despite(&faults, &OLDER).await;
    // One at a time, since each moves the clock.
    for way in OLDER {
        works_despite(&[DiscoverSilent], &[way]).await;
    }
}

#[tokio::test]
async fn an_event_stream_is_found_behind_a_post_that_hangs() {
    works_despite(&[Fault::SsePostHangs], &[(Way::Sse, Era::Legacy)]).await;
}

#[tokio::test]
async fn every_revision_is_negotiated_and_named_on_later_requests() {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2024-10-07"] {
        let server = echo_server(Era::Legacy).protocol_version(version);
        let session = connect(&server, Way::Http).await;
        call(&session, "echo", "{}").await.unwrap();
        assert_eq!(session.server().protocol_version, version);
        assert_eq!(server.calls()[0].header("mcp-protocol-version"), Some(version));
    }
    let session = connect(&echo_server(Era::Both), Way::Http).await;
    assert_eq!(session.server().protocol_version, "2026-07-28");
}

#[tokio::test]
async fn a_server_that_refuses_new_revisions_is_offered_older_ones() {
    let server =
        echo_server(Era::Legacy).without_sessions().on_async("initialize", async |call| match call
            .params()["protocolVersion"]
            .as_str()
        {
            Some("2025-03-26") => Ok(Reply::raw(r#"{"protocolVersion":"2025-03-26"}"#)),
            _ => Err(Reply::error(-32602, "Unsupported protocol version")),
        });
    assert_eq!(connect(&server, Way::Http).await.server().protocol_version, "2025-03-26");
}

#[tokio::test]
async fn what_worked_is_remembered_for_the_next_session() {
    for way in [Way::Http, Way::Sse, Way::Stdio] {
        let server = echo_server(Era::Legacy);
        let template = session_to(target(&server, way));
        let probes = || {
            server.requests("server/discover").len()
                + server
                    .http_requests()
                    .iter()
                    .filter(|it| it.body.contains("server/discover"))
                    .count()
        };
        template.clone().connect().await.unwrap().close().await;
        let after_first = probes();
        template.connect().await.unwrap().close().await;
        assert!(after_first > 0 && probes() == after_first, "{way:?}");
    }
}

#[tokio::test]
async fn a_modern_server_that_is_slow_to_start_is_still_modern() {
    let awake = Gate::new();
    let server = echo_server(Era::Modern).hold("server/discover", &awake);
    let (session, ()) = tokio::join!(connect(&server, Way::Pipe), async {
        server.wait_for("server/discover").await;
        skip_time(Duration::from_secs(4)).await;
        server.wait_for("initialize").await;
        awake.open();
    });
    assert!(session.server().is_modern());
}

#[tokio::test]
async fn hand_written_json_is_mended() {
    let cases = [
        (r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#, "cut \u{fffd}"),
        ("{\"content\":[{\"type\":\"text\",\"text\":\"a\tb\"}]}", "a\tb"),
        (r#"{"content":[{"type":"text","text":"C:\dir it\'s"},],"score":NaN}"#, r"C:\dir it's"),
        (r#"{"content":{"type":"text","text":"lone block"}}"#, "lone block"),
        (r#""bare text""#, "bare text"),
        (r#""{\"content\":[{\"text\":\"twice\"}]}""#, "twice"),
        (r#""{\"sum\":3}""#, r#"{"sum":3}"#),
        (r#"{"content":[],"content":[{"text":"first","text":"last"}]}"#, "last"),
    ];
    for way in [Way::Pipe, Way::Http] {
        for (result, text) in cases {
            let server = FakeServer::new().tool(FakeTool::raw_result("odd", result));
            let session = connect(&server, way).await;
            assert_eq!(call(&session, "odd", "{}").await.unwrap().joined_text(), text, "{way:?}");
        }
    }
}

#[tokio::test]
async fn a_reply_beyond_repair_fails_its_call_at_once() {
    let broken = r#"{oops: 'x', "upstream": {"jsonrpc":"2.0","id":1,"result":"0x1"}}"#;
    let ways = [(Way::Pipe, false), (Way::Http, false), (Way::Http, true), (Way::Sse, true)];
    for (way, streams) in ways {
        let server = echo_server(Era::Legacy).tool(FakeTool::raw_result("broken", broken));
        let server = if streams { server.sse_replies() } else { server };
        let session = connect(&server, way).await;
        let error = call(&session, "broken", "{}").await.unwrap_err();
        assert!(error.kind() == ErrorKind::Protocol && error.may_have_run(), "{error}");
        call(&session, "echo", "{}").await.unwrap();
    }
}

#[tokio::test]
async fn a_bad_byte_inside_a_reply_is_replaced() {
    for (way, era) in EVERY_WAY {
        let server =
            FakeServer::new().era(era).tool(FakeTool::text("t", "ok")).fault(Fault::InvalidUtf8);
        let session = connect(&server, way).await;
        assert_eq!(call(&session, "t", "{}").await.unwrap().joined_text(), "\u{fffd}ok", "{way:?}");
    }
}

#[tokio::test]
async fn results_keep_their_flags_blocks_and_numbers() {
    for (way, era) in EVERY_WAY {
        let server = echo_server(era).tools(samples::odd_results());
        let session = connect(&server, way).await;
        let result = async |name| call(&session, name, "{}").await.unwrap();

        assert!(result("is_error").await.is_error());
        for name in ["structured_only", "null_content"] {
            assert_eq!(result(name).await.structured(), Some(&json(r#"{"sum":12}"#)));
        }
        assert_eq!(result("empty_structure").await.structured(), Some(&json("{}")));
        assert_eq!(result("nothing").await.content().count(), 0);

        let mixed = result("mixed_content").await;
        assert!(mixed.json().as_str().contains(r#""vendorField":{"kept":true}"#));
        assert!(matches!(
            &mixed.content().collect::<Vec<_>>()[..],
            [
                Content::Text(_),
                Content::ResourceLink { .. },
                Content::Audio { .. },
                Content::Unknown { .. }
            ]
        ));

        let wide = r#"{"odd":9007199254740993,"wide":123456789012345678901234567890}"#;
        assert_eq!(result("wide_numbers").await.structured(), Some(&json(wide)));
        call(&session, "echo", wide).await.unwrap();
        assert_eq!(server.calls().last().unwrap().raw_arguments(), wide);
    }
}

#[test]
fn fields_are_found_in_snake_case_and_repeated() {
    for failure in [r#"{"is_error":true}"#, r#"{"isError":false,"isError":true}"#] {
        assert!(
            ToolResult::from(json(failure)).is_error() && ToolResult::reports_error(&json(failure))
        );
    }
    let structured = |result| ToolResult::from(json(result)).structured().cloned();
    assert_eq!(structured(r#"{"structured_content":{"sum":3}}"#), Some(json(r#"{"sum":3}"#)));
    assert_eq!(structured(r#"{"sum":3}"#), Some(json(r#"{"sum":3}"#)));
    assert_eq!(structured(r#"{"content":null,"isError":false,"_meta":{}}"#), None);

    let both = r#"{"name":"a","name":"b","inputSchema":{"title":"t"},"input_schema":{}}"#;
    let tool = Tool::try_from(json(both)).unwrap();
    assert_eq!((tool.name(), tool.input_schema().as_str()), ("b", r#"{"title":"t"}"#));
}
