use std::time::Duration;

use mcp_testkit::{Call, Era, FakeServer, FakeTool, Gate, Reply, json};
use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientConfig, ElicitRequestParams, ElicitResult, ProgressNotificationParam,
        SubscriptionFilter,
    },
    service::{NotificationContext, RequestContext},
};
use tokio::sync::mpsc;

use crate::{
    client::{Way, call, connect, every_way},
    raw::{body, post_modern},
};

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

/// Answers every form with its own message, and passes on the notices that it gets.
struct User(mpsc::UnboundedSender<String>);

impl ClientHandler for User {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities = serde_json::from_value(json!({"elicitation": {}})).unwrap();
        config
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let content = json!({"said": json!(request)["message"]});
        Ok(serde_json::from_value(json!({"action": "accept", "content": content})).unwrap())
    }

    async fn on_progress(
        &self,
        params: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.0.send(format!("progress {}", params.progress)).unwrap();
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.send("tools changed".into()).unwrap();
    }
}

#[tokio::test]
async fn one_handler_asks_questions_and_reports_progress_in_both_eras() {
    let interview = FakeTool::from_async("interview", async |call: Call| {
        let mut said = String::new();
        for key in ["first", "second"] {
            let form =
                json!({"message": key, "requestedSchema": {"type": "object", "properties": {}}});
            let answer = call.ask(key, "elicitation/create", form).await?;
            said += answer["content"]["said"].as_str().unwrap();
        }
        call.progress(1, 1);
        Ok(Reply::text(said))
    });
    for (way, era) in every_way() {
        let server = FakeServer::new().era(era).tool(interview.clone());
        let (notices, mut noticed) = mpsc::unbounded_channel();
        let client = connect(&server, way, User(notices)).await;
        assert_eq!(call(&client, "interview", json!({})).await, "firstsecond");
        assert_eq!(noticed.recv().await.unwrap(), "progress 1");
        assert_eq!(server.calls().len(), if era == Era::Modern { 3 } else { 1 });
    }
}

#[tokio::test]
async fn listening_clients_hear_of_changed_tools() {
    for (way, era) in every_way() {
        let server = FakeServer::new().era(era).tool(FakeTool::text("old", "1"));
        let (notices, mut noticed) = mpsc::unbounded_channel();
        let client = connect(&server, way, User(notices)).await;
        if era == Era::Modern {
            let filter = SubscriptionFilter::builder().tools_list_changed().build();
            let mut subscription = client.listen(filter).await.unwrap();
            server.set_tool(FakeTool::text("old", "2"));
            let notice = subscription.next().await.unwrap().unwrap();
            assert_eq!(json!(notice)["method"], "notifications/tools/list_changed");
        } else {
            server.wait_until(|server| server.listeners() == 1).await;
            server.set_tool(FakeTool::text("old", "2"));
            assert_eq!(noticed.recv().await.unwrap(), "tools changed");
        }
        assert_eq!(call(&client, "old", json!({})).await, "2");
        server.remove_tool("old");
        assert!(client.list_all_tools().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_gate_holds_a_call_and_a_cancellation_is_recorded() {
    for (way, era) in every_way() {
        let gate = Gate::new();
        let server = FakeServer::new()
            .era(era)
            .sse_replies()
            .tool(FakeTool::text("slow", "done").held_by(&gate));
        let client = connect(&server, way, ()).await;
        let request =
            serde_json::from_value(json!({"method": "tools/call", "params": {"name": "slow"}}));
        let pending =
            client.send_cancellable_request(request.unwrap(), Default::default()).await.unwrap();
        server.wait_for("tools/call").await;
        pending.cancel(None).await.unwrap();
        server.wait_until(|server| server.cancellations().len() == 1).await;

        gate.open();
        assert_eq!(call(&client, "slow", json!({})).await, "done");
        assert_eq!(server.cancellations().len(), 1, "{way:?} {era:?}");
    }
}

#[tokio::test]
async fn serves_resources_prompts_and_instructions() {
    for era in [Era::Legacy, Era::Modern] {
        let server = FakeServer::new()
            .era(era)
            .instructions("Be brief.")
            .resource("file:///a", "alpha")
            .prompt("greet", "Hello, {name}!");
        let client = connect(&server, Way::Pipe, ()).await;
        assert_eq!(client.peer_info().unwrap().instructions.as_deref(), Some("Be brief."));
        assert_eq!(client.list_all_resources().await.unwrap()[0].uri, "file:///a");

        let read =
            client.read_resource(serde_json::from_value(json!({"uri": "file:///a"})).unwrap());
        assert_eq!(json!(read.await.unwrap())["contents"][0]["text"], "alpha");
        let params = json!({"name": "greet", "arguments": {"name": "world"}});
        let prompt = client.get_prompt(serde_json::from_value(params).unwrap()).await.unwrap();
        assert_eq!(json!(prompt)["messages"][0]["content"]["text"], "Hello, world!");
    }
}

#[tokio::test]
async fn a_panic_in_a_closure_becomes_an_error() {
    let server = FakeServer::new().tool(FakeTool::from_fn("broken", |_| panic!("on purpose")));
    let reply = body(post_modern(&server.url(), "tools/call", json!({"name": "broken"}))).await;
    assert_eq!(reply["error"]["code"], -32603);
}

#[tokio::test(start_paused = true)]
async fn a_pipe_follows_a_paused_clock() {
    let server =
        FakeServer::new().tool(FakeTool::text("slow", "done").delay(Duration::from_secs(3600)));
    let client = connect(&server, Way::Pipe, ()).await;
    assert_eq!(call(&client, "slow", json!({})).await, "done");
    assert!(server.calls()[0].is_modern());
}
