use mcp_capability::{Api, Mcp};
use mcp_testkit::{ScriptedModel, Turn, json};

use crate::support::*;

fn load(id: &str) -> Turn {
    Turn::call("load_capability", json!({"id": id}))
}

fn deferred(url: &str) -> Mcp {
    Mcp::url(url).id("calc").description("Does sums").defer_loading()
}

#[tokio::test]
async fn tools_and_instructions_appear_once_loaded_and_stay_for_the_conversation() {
    let server = calculator().instructions("Add with care.");
    let model = ScriptedModel::new([add("add"), load("calc"), add("add"), Turn::text("done")]);
    let agent = chat_agent(&model.clone().repeat_last(), deferred(&server.url()));
    let first = agent.run("go", ()).await.unwrap();
    let texts: Vec<_> = returns(&first.messages).iter().map(|it| &*it.text).collect();
    assert_eq!(
        texts,
        ["There is no tool named \"add\".", "The tools of `calc` are now available.", "12"]
    );

    agent.run("more", ()).history(first.messages).await.unwrap();
    let requests = model.requests();
    assert_contains(&requests[0].body, &["- calc: Does sums"]);
    for (request, is_loaded) in requests.iter().zip([false, false, true, true, true]) {
        assert_eq!(request.tool_names().contains(&"add".into()), is_loaded);
        assert_eq!(request.body.contains("Add with care."), is_loaded);
    }
}

#[tokio::test]
async fn a_native_entry_is_deferred_too() {
    let model = calling(load("calc"));
    run(Api::OpenAi, &model, deferred(PUBLIC_URL).native_only()).await.unwrap();
    let sent: Vec<_> = model.requests().iter().map(|it| it.body.contains(PUBLIC_URL)).collect();
    assert_eq!(sent, [false, true]);
}

#[tokio::test]
async fn a_deferred_server_is_not_reached_until_loaded_and_never_fails_the_run() {
    let server = calculator();
    let mcp = deferred(&server.url());
    run(Api::OpenAiChat, &answering(), mcp.clone()).await.unwrap();
    assert_eq!(server.connections(), 0);

    server.stop().await;
    let model = calling(load("calc").and_call("load_capability", json!({"id": "nope"})));
    let answer = run(Api::OpenAiChat, &model, mcp).await.unwrap();
    assert_contains(answer.output, &["`calc` is unavailable", "No capability has the id \"nope\""]);
}
