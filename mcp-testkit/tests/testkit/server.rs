use mcp_testkit::{Era, FakeServer, FakeTool, json};

use crate::client::{call, connect, every_way};

#[tokio::test]
async fn lists_and_calls_tools_on_every_transport_in_both_eras() {
    for (way, era) in every_way() {
        for server in [FakeServer::new(), FakeServer::new().sse_replies()] {
            let server =
                server.era(era).page_size(1).tools([FakeTool::add("add"), FakeTool::echo("echo")]);
            let client = connect(&server, way, ()).await;
            let names: Vec<_> =
                client.list_all_tools().await.unwrap().into_iter().map(|it| it.name).collect();
            assert_eq!(names, ["add", "echo"], "{way:?} {era:?}");
            assert_eq!(call(&client, "add", json!({"a": 7, "b": 5})).await, "12");

            assert_eq!(server.requests("tools/list").len(), 2);
            assert_eq!(server.calls()[0].raw_arguments(), r#"{"a":7,"b":5}"#);
            assert_eq!(server.calls()[0].is_modern(), era == Era::Modern);
            client.cancel().await.unwrap();
            server.wait_until(|server| server.sessions_closed() == server.sessions_opened()).await;
            server.wait_for_children_to_end().await;
        }
    }
}
