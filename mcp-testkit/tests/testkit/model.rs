use mcp_testkit::{ScriptedModel, Turn, Value, json};
use reqwest::RequestBuilder;

use crate::raw::{HTTP, body, header, status};

fn ask(model: &ScriptedModel, route: &str, body: Value) -> RequestBuilder {
    HTTP.post(format!("{}/{route}", model.base_url())).json(&body)
}

fn chat(model: &ScriptedModel, roles: &[&str]) -> RequestBuilder {
    let messages: Value = roles.iter().map(|role| json!({"role": role, "content": "x"})).collect();
    ask(model, "chat/completions", json!({"messages": messages}))
}

#[tokio::test]
async fn speaks_the_format_of_each_route() {
    let model = ScriptedModel::new([
        Turn::text("Adding now.").and_call("add", r#"{"a":18446744073709551617}"#)
    ]);
    for (name, route) in [
        ("chat", "chat/completions"),
        ("responses", "responses"),
        ("messages", "messages"),
        ("interactions", "interactions"),
    ] {
        for stream in [false, true] {
            let request =
                json!({"model": "m", "stream": stream, "stream_options": {"include_usage": true}});
            let text = ask(&model, route, request).send().await.unwrap().text().await.unwrap();
            insta::assert_snapshot!(
                format!("{name}{}", if stream { "_streamed" } else { "" }),
                text
            );
        }
    }
}

#[tokio::test]
async fn finds_its_place_from_the_conversation_in_every_format() {
    let model = ScriptedModel::new([Turn::call("add", "{}"), Turn::echo_tool_results()]);
    let user = json!({"role": "user", "content": "sum?"});
    let output = json!({"type": "function_call_output", "output": "12"});
    let result = json!({"type": "tool_result", "content": [{"type": "text", "text": "12"}]});
    let cases = [
        (
            "chat/completions",
            json!({"messages": [user, {"role": "assistant"}, {"role": "tool", "content": "12"}]}),
            "/choices/0/message/content",
        ),
        (
            "responses",
            json!({"input": [user, {"type": "reasoning"}, {"type": "function_call"}, output]}),
            "/output/0/content/0/text",
        ),
        (
            "responses",
            json!({"previous_response_id": "resp_0", "input": [output, user]}),
            "/output/0/content/0/text",
        ),
        (
            "messages",
            json!({"messages": [user, {"role": "assistant"}, {"role": "user", "content": [result]}]}),
            "/content/0/text",
        ),
    ];
    for (route, request, answer) in cases {
        assert_eq!(body(ask(&model, route, request)).await.pointer(answer).unwrap(), "12");
    }
    assert!(model.requests().iter().all(|request| request.prompt() == "sum?"));
    assert_eq!(status(chat(&model, &["user", "assistant", "assistant"])).await, 400);
}

#[tokio::test]
async fn a_failure_passes_unless_it_ends_the_script() {
    let model = ScriptedModel::new([
        Turn::error(429, "Slow down").retry_after(2),
        Turn::error(500, "Oops").times(2),
        Turn::hang_up(),
        Turn::text("Hello"),
        Turn::error(401, "Bad key"),
    ]);
    let limited = chat(&model, &["user"]).send().await.unwrap();
    assert_eq!((limited.status().as_u16(), header(&limited, "retry-after")), (429, "2".into()));
    let mut statuses = Vec::new();
    for roles in [&["user"][..]; 5].into_iter().chain([&["user", "assistant"][..]; 2]) {
        statuses.push(chat(&model, roles).send().await.map_or(0, |it| it.status().as_u16()));
    }
    assert_eq!(statuses, [500, 500, 0, 200, 200, 401, 401]);
}

#[tokio::test]
async fn can_play_turns_in_order_of_arrival() {
    let model = ScriptedModel::new([Turn::raw(1), Turn::raw(2)]).in_order().repeat_last();
    for expected in [1, 2, 2] {
        assert_eq!(body(chat(&model, &["user"])).await, expected);
    }
}
