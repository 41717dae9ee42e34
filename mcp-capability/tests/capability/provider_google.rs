//! What is particular to Gemini's Interactions API.

use mcp_capability::{Api, HttpProvider, Mcp, Message, ModelRequest, Provider};
use mcp_testkit::{ScriptedModel, Turn, Value, json};

use crate::support::*;

fn native(id: &str) -> Mcp {
    Mcp::url(PUBLIC_URL).id(id).native_only()
}

#[tokio::test]
async fn native_calls_are_reported_under_their_label_and_replayed_in_a_form_that_gemini_takes() {
    let whole = json!({"content": [{"type": "text", "text": "gone"}], "isError": true}).to_string();
    let steps = [
        json!({"type": "mcp_server_tool_call", "id": "a", "server_name": "my_docs", "name": "search", "arguments": {"q": 1}, "signature": "s"}),
        json!({"type": "mcp_server_tool_result", "call_id": "a", "result": [{"type": "text", "text": "found"}]}),
        json!({"type": "function_call", "id": "b", "name": "my_docs:read", "arguments": {}}),
        json!({"type": "function_result", "call_id": "b", "result": {"call_tool_result_json": whole, "copy": {"$ref": "x"}}}),
        json!({"type": "model_output", "content": [{"type": "text", "text": "Done."}]}),
    ];
    let starts = (steps.iter().enumerate())
        .map(|(index, step)| json!({"event_type": "step.start", "index": index, "step": step}));
    let end =
        json!({"event_type": "interaction.completed", "interaction": {"status": "completed"}});
    for turn in
        [Turn::raw(json!({"status": "completed", "steps": steps})), events(starts.chain([end]))]
    {
        let model = ScriptedModel::new([turn, Turn::text("ok")]).in_order();
        let agent = builder(Api::Google, &model).capability(native("my-docs")).build().unwrap();
        let answer = agent.run("go", ()).await.unwrap();
        let Message::Assistant(reply) = &answer.messages[1] else { panic!("{answer:?}") };
        let calls: Vec<_> = reply.native_calls.iter().map(|it| (&*it.server, &*it.name)).collect();
        let results: Vec<_> =
            reply.native_results.iter().map(|it| (&*it.text, it.is_error)).collect();
        assert_eq!(calls, [("my-docs", "search"), ("my-docs", "read")]);
        assert_eq!((&*answer.output, results), ("Done.", vec![("found", false), ("gone", true)]));

        agent.run("More.", ()).history(answer.messages).await.unwrap();
        let body = &model.requests()[1].json;
        let mut replayed = steps.clone();
        replayed[3]["result"] = json!({"call_tool_result_json": whole});
        assert_eq!(body["input"].as_array().unwrap()[1..6], replayed);
        assert_eq!(body["tools"][0]["name"], "my_docs");
    }
}

#[tokio::test]
async fn a_streamed_turn_is_replayed_like_one_that_came_whole() {
    let server = calculator();
    let model = calling(Turn::text("Adding up.").and_call("add", json!({"a": 7, "b": 5})));
    let agent = builder(Api::Google, &model).capability(Mcp::url(server.url())).build().unwrap();
    agent.run("go", ()).await.unwrap();
    agent.run("go", ()).on_event(drop).await.unwrap();
    let inputs: Vec<Value> = model.requests().iter().map(|it| it.json["input"].clone()).collect();
    assert_eq!((&inputs[3], &inputs[3][1]["signature"]), (&inputs[1], &json!("sig0")));
}

#[tokio::test]
async fn an_interaction_that_did_not_complete_is_an_error() {
    let table = [
        (json!({"status": "incomplete", "steps": []}), "cut off: incomplete"),
        (json!({"status": "failed", "errors": [{"message": "Blocked."}]}), "Blocked."),
        (json!({}), "no steps"),
    ];
    for (body, words) in table {
        let failure =
            run(Api::Google, &ScriptedModel::new([Turn::raw(body)]), native("docs")).await;
        assert_contains(failure.unwrap_err().to_string(), &[words]);
    }
}

#[tokio::test]
async fn servers_whose_names_would_be_the_same_are_refused() {
    let model = answering();
    let agent = builder(Api::Google, &model).capabilities([native("a-b"), native("a_b")]);
    let failure = agent.build().unwrap().run("go", ()).await.unwrap_err();
    assert_contains(failure.to_string(), &["`a-b`", "`a_b`"]);
}

#[tokio::test]
async fn a_base_url_without_a_version_gets_the_beta() {
    let (model, messages) = (answering(), [Message::User("go".into())]);
    let provider = HttpProvider::from_name("google:m").unwrap().base_url(model.origin());
    provider.respond(ModelRequest::new(&messages)).await.unwrap();
    assert_eq!(model.requests()[0].path, "/v1beta/interactions");
}
