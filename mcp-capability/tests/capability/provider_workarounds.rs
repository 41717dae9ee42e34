//! Going on when a provider refuses a part of a request, or fails in passing.

use std::time::Duration;

use mcp_capability::{Agent, Api, HttpProvider, Mcp, Message, ModelRequest, Provider};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn stale_thinking_is_dropped_from_then_on_in_the_whole_conversation() {
    let model = ScriptedModel::from_fn(|request| {
        let drops = request.json["thinking"]["block_binding"]["prefix_mismatch_behavior"]
            == "drop_block"
            && request.header("anthropic-beta") == Some("own,thinking-binding-controls-2026-08-01");
        match request.turn() {
            0 => add("add"),
            _ if !drops => Turn::error(
                400,
                "messages.1.content.0: The block is bound to a different conversation.",
            ),
            1 => add("add"),
            _ => Turn::text("done"),
        }
    });
    let provider = provider(Api::Anthropic, &model).header("anthropic-beta", "own");
    let provider = provider.body_field("thinking", json!({"display": "summarized"}));
    let agent = Agent::builder(provider).build().unwrap();
    let stored = serde_json::to_string(&agent.run("go", ()).await.unwrap().messages).unwrap();
    let history: Vec<Message> = serde_json::from_str(&stored).unwrap();
    agent.run("More.", ()).history(history).await.unwrap();
    let requests = model.requests();
    let thinking = &requests[4].json["thinking"];
    assert_eq!(
        (requests.len(), &thinking["type"], &thinking["display"]),
        (5, &json!("adaptive"), &json!("summarized"))
    );
}

#[tokio::test]
async fn a_tool_that_the_provider_refuses_is_left_out_with_a_warning() {
    let names = ["one", "two", "bad", "four", "five"];
    let server = FakeServer::new().tools(names.map(FakeTool::add));
    let with_param =
        json!({"error": {"message": "String too long.", "param": "tools[2].description"}});
    let table = [
        (Api::Anthropic, Turn::error(400, "tools.2.custom.input_schema: JSON schema is invalid.")),
        (Api::OpenAi, Turn::raw_status(400, with_param)),
        (
            Api::OpenAiChat,
            Turn::error(400, "Invalid schema for function 'bad': 'one' is not valid."),
        ),
        (
            Api::Google,
            Turn::error(400, "Invalid value at 'tools[0].function_declarations[2].parameters'"),
        ),
        (Api::Xai, Turn::error(400, "Invalid function schema.")),
    ];
    for (api, refusal) in table {
        let model = ScriptedModel::from_fn(move |request| match request.turn() {
            _ if request.tool_names().contains(&"bad".into()) => refusal.clone(),
            0 => add("five"),
            _ => Turn::echo_tool_results(),
        });
        let agent = builder(api, &model).capability(Mcp::url(server.url())).build().unwrap();
        let (answer, warnings) = with_warnings(agent.run("go", ())).await;
        assert_eq!((&*answer.output, warnings.len()), ("12", 1), "{api:?}");
        assert_contains(&warnings[0], &["`bad` was left out", "HTTP 400"]);
        let mut requests = model.requests();
        requests.retain(|request| request.prompt() == "go");
        assert_eq!(requests.len(), 3);
        assert_eq!(requests[2].tool_names(), ["one", "two", "four", "five"]);
    }
}

#[tokio::test]
async fn no_tool_is_blamed_for_an_error_that_is_not_its_fault() {
    let server = calculator();
    for words in [
        "Tool call validation failed: parameters for tool add did not match schema",
        "Unknown parameters: seed",
    ] {
        let model = ScriptedModel::from_fn(move |_| Turn::error(400, words));
        let failure = run(Api::OpenAiChat, &model, Mcp::url(server.url())).await.unwrap_err();
        assert_contains(failure.to_string(), &[words]);
        assert_eq!(model.requests().iter().filter(|request| request.prompt() == "go").count(), 1);
    }
}

#[tokio::test]
async fn a_model_that_takes_no_user_message_after_a_tools_goes_on_whatever_it_says() {
    let result = r#"{"content":[{"type":"image","data":"aW1n","mimeType":"image/png"}]}"#;
    let server = FakeServer::new().tool(FakeTool::raw_result("look", result));
    for sees_images in [true, false] {
        let model = ScriptedModel::from_fn(move |request| {
            let messages = request.json["messages"].as_array().unwrap();
            let is_wrong =
                |pair: &[Value]| pair[0]["role"] != "assistant" && pair[1]["role"] == "user";
            match request.turn() {
                0 => Turn::call("look", "{}"),
                _ if messages.windows(2).any(is_wrong) => Turn::error(400, "Non."),
                _ if !sees_images && request.body.contains("aW1n") => Turn::error(422, "Nein."),
                _ => Turn::text(request.body.contains("aW1n").to_string()),
            }
        });
        let agent = chat_agent(&model, Mcp::url(server.url()));
        let (mut answer, warnings) = with_warnings(agent.run("go", ())).await;
        assert_eq!((answer.output, warnings.is_empty()), (sees_images.to_string(), sees_images));
        // A run that ended after its calls leaves the same order of roles to the next.
        answer.messages.pop();
        agent.run("Go on.", ()).history(answer.messages).await.unwrap();
    }
}

#[tokio::test]
async fn our_defaults_give_way_on_a_server_that_refuses_them_but_the_users_settings_do_not() {
    let model = ScriptedModel::from_fn(|request| match &request.json {
        body if body["max_tokens"] == 64_000 => Turn::error(400, "max_tokens: 64000 > 8192"),
        body if body["cache_control"].is_object() => {
            Turn::error(400, "cache_control: Extra inputs")
        }
        _ => Turn::text("done"),
    });
    let agent = || builder(Api::Anthropic, &model);
    assert!(agent().build().unwrap().run("go", ()).await.is_ok());
    assert!(agent().max_output_tokens(64_000).build().unwrap().run("go", ()).await.is_err());
}

fn overloaded() -> Value {
    json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
}

#[tokio::test]
async fn a_passing_error_within_a_stream_or_marked_as_such_is_retried() {
    let failed = json!({"error": {"code": "server_error", "message": "Oops"}});
    let table = [
        (Api::Anthropic, events([overloaded()])),
        (Api::Anthropic, events([json!({"type": "message_start", "message": {}})])),
        (Api::Anthropic, Turn::error(409, "locked")),
        (Api::Anthropic, Turn::error(400, "again").header("x-should-retry", true)),
        (Api::OpenAi, events([json!({"type": "response.failed", "response": failed})])),
        (Api::Xai, events([json!({"type": "error", "code": "rate_limit_exceeded"})])),
        (Api::OpenAiChat, Turn::raw(json!({"error": {"code": 502, "message": "Bad gateway"}}))),
        (Api::Google, events([json!({"event_type": "error", "error": {"code": "unavailable"}})])),
    ];
    let runs = table.map(async |(api, failure)| {
        let model = ScriptedModel::new([failure, Turn::text("done")]).in_order();
        builder(api, &model).build().unwrap().run("go", ()).on_event(drop).await.unwrap().output
    });
    assert_eq!(futures_util::future::join_all(runs).await, ["done"; 8]);
}

#[tokio::test]
async fn a_stream_is_not_repeated_once_text_was_shown_or_a_native_call_began() {
    let start = |kind| json!({"type": "content_block_start", "content_block": {"type": kind}});
    let text = json!({"type": "content_block_delta", "delta": {"text": "Hel"}});
    let native = || Some(Mcp::url(PUBLIC_URL).native_only());
    let table = [
        (vec![start("text"), text, overloaded()], None, 1),
        (vec![start("mcp_tool_use"), overloaded()], native(), 1),
        (vec![overloaded()], native(), 2),
    ];
    for (stream, mcp, requests) in table {
        let model = ScriptedModel::new([events(stream), Turn::text("done")]).in_order();
        let agent = builder(Api::Anthropic, &model).capabilities(mcp).build().unwrap();
        let is_ok = agent.run("go", ()).on_event(drop).await.is_ok();
        assert_eq!((is_ok, model.requests().len()), (requests == 2, requests));
    }
}

#[tokio::test]
async fn a_caller_that_retries_by_itself_gets_one_attempt_and_is_told_whether_to_make_another() {
    let messages = [Message::User("go".into())];
    let mut request = ModelRequest::new(&messages);
    request.single_attempt = true;
    for (failure, may_retry) in
        [(Turn::error(429, "slow"), true), (Turn::hang_up(), true), (Turn::error(401, "no"), false)]
    {
        let model = ScriptedModel::new([failure]);
        let error = provider(Api::OpenAi, &model).respond(request).await.unwrap_err();
        assert_eq!((request.may_retry(&error), model.requests().len()), (may_retry, 1));
    }
}

#[tokio::test]
async fn a_stream_that_stalls_fails_without_another_attempt() {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n: hello\n\n";
    for sent in ["", head] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let provider = HttpProvider::new(Api::Anthropic, "m").base_url(url);
        let agent =
            Agent::builder(provider.stall_timeout(Duration::from_millis(200))).build().unwrap();
        let serve = async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.read_u8().await.unwrap();
            socket.write_all(sent.as_bytes()).await.unwrap();
            socket
        };
        let (outcome, _socket) =
            tokio::join!(agent.run("go", ()).on_event(drop).into_future(), serve);
        assert_contains(format!("{:?}", outcome.unwrap_err()), &["stalled", "stall_timeout"]);
    }
}
