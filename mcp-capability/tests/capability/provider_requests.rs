//! What each provider is sent.

use mcp_capability::{Agent, Api, Mcp, McpServerTool};
use mcp_testkit::{FakeServer, FakeTool, ModelRequest, Reply, ScriptedModel, Turn, Value, json};

use crate::support::*;

fn wire(request: &ModelRequest) -> Value {
    let names = [
        "authorization",
        "x-api-key",
        "x-goog-api-key",
        "anthropic-version",
        "anthropic-beta",
        "content-type",
    ];
    let headers = names.iter().filter_map(|name| Some((*name, request.header(name)?)));
    json!({"path": request.path, "headers": headers.collect::<Value>(), "body": request.json})
}

fn media_server() -> FakeServer {
    let blocks = [
        json!({"type": "text", "text": "A chart:"}),
        json!({"type": "image", "data": "aW1n", "mimeType": "image/png"}),
        json!({"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": "cGRm", "mimeType": "application/pdf"}}),
    ];
    FakeServer::new()
        .tool(FakeTool::new("chart", Reply::content(blocks)).description("Draws"))
        .tool(FakeTool::failing("save", "the disk is full"))
}

#[tokio::test]
async fn local_tools_and_their_results() {
    let server = media_server();
    for api in APIS {
        let calls = Turn::text("Drawing.").and_call("chart", r#"{"a":1}"#).and_call("save", "{}");
        let model = ScriptedModel::new([calls, Turn::text("done")]);
        let agent =
            builder(api, &model).instructions("Be brief.").capability(Mcp::url(server.url()));
        agent.build().unwrap().run("Draw it.", ()).await.unwrap();
        let requests: Vec<_> = model.requests().iter().map(wire).collect();
        insta::assert_json_snapshot!(format!("local_{}", api.name()), requests);
    }
}

#[tokio::test]
async fn native_servers_with_every_setting_and_with_none() {
    for api in [Api::OpenAi, Api::Anthropic, Api::Xai, Api::Google] {
        let mut docs = McpServerTool::new("docs", PUBLIC_URL)
            .authorization_token("Bearer TOK")
            .allowed_tools(["search"])
            .description("Docs server");
        if api != Api::Anthropic {
            docs = docs.headers([("X-Tenant", "t1")]);
        }
        let model = answering();
        let bare = Mcp::url("https://bare.example.com/mcp").native_only();
        let agent = builder(api, &model).capabilities([Mcp::native(docs), bare]);
        agent.build().unwrap().run("Search.", ()).await.unwrap();
        insta::assert_json_snapshot!(format!("native_{}", api.name()), wire(&model.requests()[0]));
    }
}

#[tokio::test]
async fn a_streamed_request_with_settings_and_another_providers_history() {
    let server = calculator();
    for (api, earlier) in APIS.into_iter().zip(APIS.into_iter().cycle().skip(1)) {
        let history = run(earlier, &calling(add("add")), Mcp::url(server.url())).await.unwrap();
        let model = answering();
        let provider = provider(api, &model).body_field("store", false);
        let agent =
            Agent::builder(provider).max_output_tokens(100).temperature(0.2).build().unwrap();
        agent.run("More.", ()).history(history.messages).on_event(drop).await.unwrap();
        insta::assert_json_snapshot!(
            format!("streamed_{}", api.name()),
            wire(&model.requests()[0])
        );
    }
}

#[tokio::test]
async fn a_text_only_model_is_sent_no_media() {
    let server = media_server();
    for api in APIS {
        let model = calling(Turn::call("chart", "{}"));
        let agent = Agent::builder(provider(api, &model).text_only());
        let answer = agent.capability(Mcp::url(server.url())).build().unwrap().run("go", ()).await;
        assert_contains(answer.unwrap().output, &["[Image: image/png, 3 bytes]"]);
        assert!(!model.requests()[1].body.contains("aW1n"));
    }
}

#[tokio::test]
async fn a_body_field_replaces_ours_and_is_sent_once() {
    let model = answering();
    let provider = provider(Api::Anthropic, &model).body_field("max_tokens", 7);
    Agent::builder(provider).build().unwrap().run("go", ()).await.unwrap();
    let request = &model.requests()[0];
    assert_eq!(
        (request.body.matches("max_tokens").count(), &request.json["max_tokens"]),
        (1, &json!(7))
    );
}

#[tokio::test]
async fn requests_share_one_connection() {
    for api in APIS {
        let model = ScriptedModel::new([add("add"), add("add"), add("add"), Turn::text("done")]);
        let agent = builder(api, &model).build().unwrap();
        for _ in 0..3 {
            agent.run("go", ()).await.unwrap();
            agent.run("go", ()).on_event(drop).await.unwrap();
        }
        // The pool may open a spare while a connection is on its way back.
        assert!(model.connections() < 12, "{} connections for 24 requests", model.connections());
    }
}
