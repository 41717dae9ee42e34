//! Attachments and the schemas of typed answers, as each provider is sent them.

use std::collections::HashMap;

use mcp_capability::{
    Api, Attachment, Json, Message, ModelRequest, OutputSchema, Prompt, Provider,
};
use mcp_testkit::{ScriptedModel, Turn, Value, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

#[tokio::test]
async fn images_and_documents_reach_every_provider() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("orders.CSV"), "\u{feff}id\n7").unwrap();
    let prompt = Prompt::from("Compare.")
        .attach(Attachment::bytes("Image/JPG; q=1", "img"))
        .attach(Attachment::url("image/png", "https://example.com/a.png"))
        .attach(Attachment::bytes("application/pdf", "pdf").named("invoice"))
        .attach(Attachment::file(folder.path().join("orders.CSV")).unwrap());
    let messages = [Message::from(prompt)];
    let mut sent = Vec::new();
    for api in APIS {
        let model = answering();
        provider(api, &model).respond(ModelRequest::new(&messages)).await.unwrap();
        let body = &model.requests()[0].json;
        sent.push(format!("{}: {}", api.name(), body.get("input").unwrap_or(&body["messages"])));
    }
    insta::assert_snapshot!(sent.join("\n"));
}

#[tokio::test]
async fn an_attachment_that_a_provider_cannot_take_is_an_error_before_anything_is_sent() {
    let model = answering();
    let on = |api| provider(api, &model);
    let table = [
        (on(Api::Anthropic), Attachment::bytes("application/zip", "x").named("a.zip"), "\"a.zip\""),
        (on(Api::Xai), Attachment::bytes("image/gif", "x"), "takes PNG and JPEG"),
        (on(Api::OpenAi), Attachment::bytes("video/mp4", "x"), "video/mp4"),
        (
            on(Api::OpenAiChat),
            Attachment::url("application/pdf", "https://a.example/s3cret"),
            "as bytes",
        ),
        (on(Api::Google), Attachment::bytes("image/png", ""), "empty"),
        (on(Api::Google).text_only(), Attachment::bytes("image/png", "x"), "text_only"),
    ];
    for (provider, attachment, words) in table {
        let messages = [Prompt::default().attach(attachment).into()];
        let error = provider.respond(ModelRequest::new(&messages)).await.unwrap_err();
        assert_contains(error.to_string(), &[words]);
        assert!(!format!("{error:?} {messages:?}").contains("s3cret"));
    }
    assert!(model.requests().is_empty());
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Resolution {
    /// What was done.
    action: Action,
    #[schemars(length(max = 80))]
    note: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Action {
    Refund { cents: u32 },
    Nothing,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Tree {
    Leaf,
    Fork(Vec<Tree>),
}

/// The parts of a request that ask for a typed answer.
async fn asked_for(api: Api, model: &ScriptedModel, schema: &OutputSchema) -> Value {
    let messages = [Message::User("go".into())];
    let mut request = ModelRequest::new(&messages);
    request.output = Some(schema);
    let provider = provider(api, model).body_field("output_config", json!({"effort": "low"}));
    provider.respond(request).await.unwrap();
    let body = model.requests().pop().unwrap().json;
    match api {
        Api::OpenAi | Api::Xai => json!([body["text"], body["instructions"]]),
        Api::Anthropic => json!([body["output_config"], body["system"]]),
        _ => json!([body["response_format"], body["system_instruction"]]),
    }
}

#[tokio::test]
async fn a_typed_answer_is_asked_for_by_the_providers_own_means_where_they_can_express_it() {
    let schemas = [
        OutputSchema::of::<Resolution>(),
        OutputSchema::of::<HashMap<String, bool>>(),
        OutputSchema::of::<Tree>(),
    ];
    let (model, mut sent) = (answering(), Vec::new());
    for schema in &schemas {
        for api in [Api::OpenAi, Api::OpenAiChat, Api::Anthropic, Api::Google] {
            sent.push(format!("{}: {}", api.name(), asked_for(api, &model, schema).await));
        }
    }
    insta::assert_snapshot!(sent.join("\n"));
}

#[tokio::test]
async fn a_model_that_refuses_the_format_is_asked_in_words() {
    let refusal =
        Turn::error(400, "'text.format' of type 'json_schema' is not supported with this model.");
    let model = ScriptedModel::new([refusal, Turn::text("{}")]);
    let sent = asked_for(Api::OpenAi, &model, &OutputSchema::of::<Resolution>()).await;
    assert_eq!(sent[0], Value::Null);
    assert_contains(sent[1].as_str().unwrap(), &["JSON Schema", "Refund"]);
}

#[test]
fn an_answer_is_read_from_a_fence_a_sentence_or_its_wrapper() {
    let schema = OutputSchema::of::<Resolution>();
    let answer = r#"{"action": {"kind": "Nothing"}}"#;
    for text in
        [answer.into(), format!("So {{:\n```json\n{answer}\n```"), format!("Here: {answer}.")]
    {
        assert_eq!(schema.parse(&text), Ok(Resolution { action: Action::Nothing, note: None }));
    }
    let wrong = schema.parse::<Resolution>(r#"{"action": {"kind": "Nothing"}, "note": 1}"#);
    assert_contains(wrong.unwrap_err(), &["note", "expected a string"]);
    assert_eq!(OutputSchema::of::<Tree>().parse(r#"{"value": "Leaf"}"#), Ok(Tree::Leaf));
    let wide = OutputSchema::of::<u128>().parse::<Json>(&format!(r#"{{"value": {}}}"#, u128::MAX));
    assert_eq!(wide.unwrap().as_str(), u128::MAX.to_string());
}
