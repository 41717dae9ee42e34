//! Retries, errors and settings of the built-in providers.

use mcp_capability::{Agent, Api, ConfigError, Error, HttpProvider, Mcp, ProviderError};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, json};

use crate::support::*;

#[tokio::test]
async fn overload_is_retried_as_the_provider_asks() {
    for api in APIS {
        let model = ScriptedModel::new([
            Turn::error(429, "slow down").retry_after(0),
            Turn::error(529, "overloaded").retry_after("Wed, 21 Oct 2015 07:28:00 GMT"),
            Turn::error(500, "oops").retry_after(3600).header("retry-after-ms", 1),
            Turn::text("done"),
        ]);
        let answer = builder(api, &model).build().unwrap().run("go", ()).await.unwrap();
        assert_eq!(
            (&*answer.output, answer.usage.requests, model.requests().len()),
            ("done", 1, 4)
        );
    }
}

#[tokio::test]
async fn a_refusal_is_reported_in_the_providers_words_after_the_right_number_of_tries() {
    let table = [
        (Turn::error(400, "bad tool"), 400, "bad tool", 1),
        (Turn::error(503, "down").retry_after(0), 503, "down", 4),
        (Turn::error(500, "final").header("x-should-retry", false), 500, "final", 1),
        (Turn::error(429, "come back tomorrow").retry_after(86400), 429, "come back tomorrow", 1),
        (Turn::raw_status(404, r#"[{"error":{"message":"no model"}}]"#), 404, "no model", 1),
        (Turn::raw_status(403, "<h1>Blocked</h1>"), 403, "<h1>Blocked</h1>", 1),
        (
            Turn::raw_status(307, "").header("location", "/v1/responses"),
            307,
            "Temporary Redirect",
            1,
        ),
    ];
    for (turn, expected_status, expected_text, tries) in table {
        let model = ScriptedModel::new([turn]);
        let failure =
            builder(Api::OpenAi, &model).build().unwrap().run("go", ()).await.unwrap_err();
        let Error::Provider(ProviderError::Status { status, message }) = failure.error else {
            panic!("{failure:?}")
        };
        assert_eq!(
            (status, &*message, model.requests().len()),
            (expected_status, expected_text, tries)
        );
    }
}

#[tokio::test]
async fn a_lost_request_is_sent_again_unless_native_tools_may_have_run() {
    let script = || ScriptedModel::new([Turn::hang_up(), Turn::text("done")]);
    let model = script();
    assert!(builder(Api::OpenAi, &model).build().unwrap().run("go", ()).await.is_ok());

    let model = script();
    let failure = run(Api::OpenAi, &model, Mcp::url(PUBLIC_URL).native_only()).await.unwrap_err();
    assert!(matches!(failure.error, Error::Provider(ProviderError::Connection { .. })));
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn secrets_that_a_provider_quotes_are_removed() {
    let url = "https://mcp.example.com/path-secret/mcp";
    let quote = format!("test-api-key cannot reach {url} with token-secret and header-secret");
    let mcp = Mcp::url(url).native_only().authorization_token("token-secret");
    let model = ScriptedModel::new([Turn::error(424, quote)]);
    let failure = run(Api::OpenAi, &model, mcp.headers([("X-Key", "header-secret")])).await;
    let printed = format!("{:?}", failure.unwrap_err());
    assert_contains(&printed, &["cannot reach"]);
    assert!(!printed.contains("secret") && !printed.contains("test-api-key"), "{printed}");
}

#[test]
fn wrong_provider_settings_are_reported_by_build() {
    for name in ["gpt-6", "openai:", "gemini:pro"] {
        assert!(matches!(Agent::<()>::builder(name).build(), Err(ConfigError::ModelName(_))));
    }
    let error =
        |provider: HttpProvider| Agent::<()>::builder(provider).build().unwrap_err().to_string();
    let start = || HttpProvider::new(Api::OpenAi, "m").api_key("key");
    assert_contains(error(start().base_url("localhost:11434")), &["base URL", "http://"]);
    assert_contains(error(start().body_field("tools", 1)), &["`tools`"]);
    assert!(!error(start().api_key("hush\nhush")).contains("hush"));
}

#[tokio::test]
async fn a_request_that_may_have_called_a_native_server_is_not_repeated_in_silence() {
    let native = || Mcp::url(PUBLIC_URL).native_only();
    let then_prompt =
        |first| ScriptedModel::new([first, Turn::from_fn(|it| Turn::text(it.prompt()))]).in_order();
    for failure in [Turn::error(500, "oops"), Turn::error(504, "late"), Turn::hang_up()] {
        let model = then_prompt(failure);
        let agent = builder(Api::OpenAi, &model).capability(native()).build().unwrap();
        let failure = agent.run("go", ()).await.unwrap_err();
        let answer = agent.run("", ()).history(failure.messages).await.unwrap();
        assert_contains(answer.output, &["interrupted", "unknown"]);
    }
    for refusal in [Turn::error(529, "busy"), Turn::error(500, "again").retry_after(0)] {
        assert_eq!(run(Api::OpenAi, &then_prompt(refusal), native()).await.unwrap().output, "go");
    }
}

#[tokio::test]
async fn a_model_that_refuses_an_image_is_told_of_it_instead() {
    let result = r#"{"content":[{"type":"image","data":"aW1n","mimeType":"image/png"}]}"#;
    let server = FakeServer::new().tool(FakeTool::raw_result("look", result));
    for (status, words) in [(500, "image input is not supported"), (400, "not a multimodal model")]
    {
        let model = ScriptedModel::from_fn(move |request| match request.turn() {
            0 => Turn::call("look", "{}"),
            _ if request.body.contains("aW1n") => Turn::error(status, words),
            _ => Turn::echo_tool_results(),
        });
        let answer = run(Api::OpenAiChat, &model, Mcp::url(server.url())).await.unwrap();
        assert_contains(answer.output, &["[Image"]);
        assert_eq!(model.requests().len(), 3);
    }
}

#[tokio::test]
async fn an_optional_native_server_that_the_provider_cannot_reach_is_left_out() {
    let listing = "Error retrieving tool list from MCP server: 'down'. Http status code: 502";
    let event = json!({"type": "error", "message": listing});
    let table = [
        (Api::OpenAi, Turn::error(424, listing), true),
        (Api::OpenAi, Turn::raw_stream(format!("data: {event}\n\n")), true),
        (Api::Anthropic, Turn::error(400, "Error while communicating with MCP server."), false),
    ];
    for (api, refusal, is_named) in table {
        let turns = [refusal.clone(), Turn::call("own", "{}"), Turn::text("done")];
        let model = ScriptedModel::new(turns).in_order();
        let server = |id| Mcp::url(PUBLIC_URL).id(id).native_only();
        let servers = [server("down").optional(), server("spare").optional(), server("vital")];
        let agent = builder(api, &model).capabilities(servers).build().unwrap();
        let (_, warnings) = with_warnings(agent.run("go", ())).await;
        assert_contains(&warnings[0], &["`down` is unavailable", "MCP server"]);
        let sent = ["down", "spare", "vital"].map(|id| model.requests()[2].body.contains(id));
        assert_eq!(sent, [false, is_named, true]);
        assert!(run(api, &ScriptedModel::new([refusal]), server("down")).await.is_err());
    }
}

#[tokio::test]
async fn anthropic_is_sent_the_newest_version_that_takes_the_settings() {
    let model = answering();
    let plain = || provider(Api::Anthropic, &model);
    let agents = [
        Agent::builder(plain()),
        Agent::builder(plain()).temperature(0.5),
        Agent::builder(plain().body_field("top_k", 5)),
        Agent::builder(plain().header("Anthropic-Version", "own")),
    ];
    for (agent, version) in
        agents.into_iter().zip(["2026-10-21", "2023-06-01", "2023-06-01", "own"])
    {
        agent.build().unwrap().run("go", ()).await.unwrap();
        assert_eq!(model.requests().last().unwrap().header("anthropic-version"), Some(version));
    }
}
