//! Pages, limits and unusable tools.

use mcp_core::connect::{Catalog, ErrorKind, Stage};
use mcp_testkit::{Fault, Reply, json as value, samples};

use super::*;

fn five_tools() -> FakeServer {
    FakeServer::new().tools(["a", "b", "c", "d", "e"].map(FakeTool::echo)).page_size(2)
}

#[tokio::test]
async fn pages_are_followed_to_the_end_and_each_tool_is_kept_once() {
    let cases = [
        (None, 5),
        (Some(Fault::NullCursor), 5),
        (Some(Fault::EmptyCursorAtEnd), 5),
        (Some(Fault::EmptyCursorIsReal), 5),
        (Some(Fault::RepeatedCursor), 2),
    ];
    for (fault, count) in cases {
        let server = five_tools();
        server.set_faults(fault.clone());
        let list = connect(&server, Way::Pipe).await.list_tools().await.unwrap();
        assert_eq!((list.tools.len(), list.skipped.len()), (count, 0), "{fault:?}");
    }
}

#[tokio::test]
async fn a_list_that_never_ends_is_refused_at_the_limit() {
    let server = five_tools().fault(Fault::EndlessPages);
    let cases = [(Limits::default(), "1000 pages"), (limits(|it| it.max_tools = 20), "20 tools")];
    for (limits, words) in cases {
        let session =
            session_to(target(&server, Way::Pipe)).limits(limits).connect().await.unwrap();
        let error = session.list_tools().await.unwrap_err();
        assert_eq!((error.kind(), error.stage()), (ErrorKind::TooLarge, Stage::Listing));
        assert_mentions(&error, &[words]);
    }
}

#[tokio::test]
async fn one_bad_tool_is_skipped_with_a_reason() {
    let server = echo_server(Era::Both).tools(samples::odd_definitions());
    let list = connect(&server, Way::Http).await.list_tools().await.unwrap();
    let names: Vec<_> = list.tools.iter().map(|tool| tool.name()).collect();
    assert_eq!(names, ["echo", "true_property", "null_fields"]);
    assert_eq!((list.tools[2].description(), list.tools[2].annotations()), (None, None));
    let reasons: Vec<_> = list.skipped.iter().map(ToString::to_string).collect();
    assert_eq!(
        reasons,
        [
            r#"tool "string_root" has an input schema whose root type is not `object`"#,
            "a tool has no name"
        ]
    );
}

#[tokio::test]
async fn a_definition_is_kept_whole() {
    let raw = r#"{"name":"t","zeta":1,"inputSchema":{"type":"object","maximum":18446744073709551616},"execution":{}}"#;
    let server = FakeServer::new().tool(FakeTool::echo("t").raw_definition(raw));
    let list = connect(&server, Way::Http).await.list_tools().await.unwrap();
    assert_eq!(serde_json::to_string(&list.tools[0]).unwrap(), raw);
}

#[tokio::test]
async fn lists_as_go_and_php_write_them_are_read() {
    let tool = value!({"name": "t"});
    let cases =
        [(value!({"tools": null}), 0), (value!({"tools": {"3": tool}}), 1), (value!([tool]), 1)];
    for (result, count) in cases {
        let server =
            FakeServer::new().era(Era::Legacy).on("tools/list", Reply::raw(result.to_string()));
        assert_eq!(tool_names(&connect(&server, Way::Pipe).await).await.unwrap().len(), count);
    }
}

#[tokio::test]
async fn a_catalog_that_the_server_lacks_is_empty() {
    let server =
        echo_server(Era::Both).on("prompts/list", Reply::error(-32601, "Method not found"));
    let server = server.resource("file:///a", "text");
    let session = connect(&server, Way::Http).await;
    assert_eq!(session.list(Catalog::Prompts).await.unwrap(), []);
    assert_eq!(session.list(Catalog::Resources).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_failing_server_never_gets_an_earlier_list_served_for_it() {
    let server =
        FakeServer::new().on("tools/list", Reply::raw(r#"{"tools":[{"name":"t"}],"ttlMs":60000}"#));
    let session = connect(&server, Way::Http).await;
    session.list_tools().await.unwrap();
    server.set_faults([Fault::Status(503)]);
    assert_eq!(session.list_tools().await.unwrap_err().status(), Some(503));
}

#[tokio::test]
async fn marked_arguments_are_repeated_in_headers_and_bad_marks_skip_the_tool() {
    let schema = |kind| value!({"type": "object", "properties": {"region": {"type": kind, "x-mcp-header": "Region"}}});
    let server = FakeServer::new()
        .tool(FakeTool::echo("good").input_schema(schema("string")))
        .tool(FakeTool::echo("bad").input_schema(schema("number")));
    let session = connect(&server, Way::Http).await;
    let list = session.list_tools().await.unwrap();
    assert_eq!((list.tools.len(), list.skipped[0].name.as_deref()), (1, Some("bad")));
    for (region, header) in [("eu", "eu"), (r"a\r\nb", "=?base64?YQ0KYg==?=")] {
        session
            .call_tool(&list.tools[0], json(&format!(r#"{{"region":"{region}"}}"#)))
            .await
            .unwrap();
        assert_eq!(server.calls().last().unwrap().header("mcp-param-region"), Some(header));
    }
}

#[tokio::test]
async fn listing_again_always_asks_and_shows_what_the_server_has_now() {
    for page_size in [100, 1] {
        let server = FakeServer::new().tools(["a", "b"].map(FakeTool::echo)).page_size(page_size);
        let session = connect(&server, Way::Pipe).await;
        let first = session.list_tools().await.unwrap();
        let asked = server.requests("tools/list").len();
        assert_eq!(session.list_tools_again(&first).await.unwrap(), first);
        assert_eq!(server.requests("tools/list").len(), asked * 2);

        server.set_tool(FakeTool::echo("b").description("changed"));
        let second = session.list_tools_again(&first).await.unwrap();
        assert_eq!(second.tools[1].description(), Some("changed"));

        let strict = session_to(target(&server, Way::Pipe)).limits(limits(|it| it.max_tools = 1));
        let refused = strict.connect().await.unwrap().list_tools_again(&second).await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::TooLarge);
    }
}
