//! Retries, errors and settings of the built-in providers.

use mcp_capability::{Agent, Api, ConfigError, Error, HttpProvider, Mcp, ProviderError};
use mcp_testkit::{ScriptedModel, Turn};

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
