//! How each provider's replies are read and replayed.

use mcp_capability::{Agent, Api, Error, Mcp, Message, ModelRequest, Provider};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, Value, json};

use crate::support::*;

fn native() -> Mcp {
    Mcp::url(PUBLIC_URL).id("docs").native_only()
}

fn anthropic(stop_reason: &str, content: Value) -> Turn {
    Turn::raw(json!({"content": content, "stop_reason": stop_reason}))
}

#[tokio::test]
async fn unknown_items_and_strangers_native_calls_are_replayed_unchanged() {
    let novel = r#"{"type":"novel","name":{"id":7},"wide":123456789012345678901234567890}"#;
    let responses = format!(
        r#"{novel},{{"type":"mcp_call","id":"m","server_label":"stranger","name":"x","arguments":"{{}}","output":"y"}},{{"type":"function_call","call_id":"c","name":"f","arguments":"{{}}"}}"#
    );
    let blocks = format!(
        r#"{novel},{{"type":"mcp_tool_use","id":"m","server_name":"stranger","name":"x","input":{{}}}},{{"type":"tool_use","id":"c","name":"f","input":{{}}}}"#
    );
    let message = format!(
        r#"{{"role":"assistant","novel":{novel},"tool_calls":[{{"id":"c","function":{{"name":"f","arguments":"{{}}"}}}}]}}"#
    );
    let table = [
        (Api::OpenAi, format!(r#"{{"output":[{responses}]}}"#), &responses),
        (Api::Xai, format!(r#"{{"output":[{responses}]}}"#), &responses),
        (Api::Anthropic, format!(r#"{{"content":[{blocks}]}}"#), &blocks),
        (Api::OpenAiChat, format!(r#"{{"choices":[{{"message":{message}}}]}}"#), &message),
    ];
    for (api, body, items) in table {
        let model = ScriptedModel::new([Turn::raw(body), Turn::text("done")]);
        builder(api, &model).build().unwrap().run("go", ()).await.unwrap();
        assert_contains(&model.requests()[1].body, &[items]);
    }
}

#[tokio::test]
async fn a_paused_turn_goes_on_and_its_pieces_make_one_message() {
    let call = json!({"type": "mcp_tool_use", "id": "m", "server_name": "docs", "name": "search", "input": {}});
    let result = json!({"type": "mcp_tool_result", "tool_use_id": "m", "content": "found"});
    let text = |text| json!({"type": "text", "text": text});
    let turns = [
        anthropic("pause_turn", json!([text("Searching."), call])),
        anthropic("end_turn", json!([result, text(""), text("Found it.")])),
        Turn::text("done"),
    ];
    let model = ScriptedModel::new(turns).in_order();
    let first = run(Api::Anthropic, &model, native()).await.unwrap();
    assert_eq!(first.output, "Searching.\n\nFound it.");
    let agent = builder(Api::Anthropic, &model).build().unwrap();
    agent.run("Thanks.", ()).history(first.messages).await.unwrap();
    let requests = model.requests();
    assert!(requests[2].header("anthropic-beta").is_some());
    insta::assert_json_snapshot!([&requests[1].json, &requests[2].json]);
}

#[tokio::test]
async fn a_native_call_without_a_result_is_dropped_only_once_the_user_speaks() {
    let content = json!([
        {"type": "mcp_tool_use", "id": "unpaired", "server_name": "docs", "name": "x", "input": {}},
        {"type": "tool_use", "id": "c", "name": "f", "input": {}},
    ]);
    let turns = [anthropic("tool_use", content), Turn::error(400, "no"), Turn::text("done")];
    let model = ScriptedModel::new(turns).in_order();
    let agent = builder(Api::Anthropic, &model).capability(native()).build().unwrap();
    let failure = agent.run("go", ()).await.unwrap_err();
    agent.run("Never mind.", ()).history(failure.messages).await.unwrap();
    let kept: Vec<_> = model.requests().iter().map(|it| it.body.contains("unpaired")).collect();
    assert_eq!(kept, [false, true, false]);
}

#[tokio::test]
async fn chat_streams_of_other_servers_are_joined_rightly() {
    let delta = |delta| json!({"choices": [{"delta": delta}]});
    let call = |call| delta(json!({"tool_calls": [call]}));
    let function = |arguments| json!({"name": "echo", "arguments": arguments});
    let stream = events([
        delta(json!({"reasoning_content": "Hm"})),
        delta(json!({"reasoning_content": "m."})),
        // With no index or id, in pieces, and with a signature of its own.
        call(json!({"id": "", "function": function(json!("{\"n\":"))})),
        call(json!({"function": {"arguments": "1}"}})),
        call(json!({"extra_content": {"google": {"thought_signature": "sig"}}})),
        // All at index 0, and with an object for arguments.
        call(json!({"index": 0, "id": "b", "function": function(json!("{\"n\":2}"))})),
        call(json!({"index": 0, "id": "c", "function": function(json!({"n": 3}))})),
        call(json!({"index": 0, "id": "", "function": function(json!("{\"n\":4}"))})),
        // With the name in every piece.
        call(json!({"index": 1, "function": function(json!("{\"n\":"))})),
        call(json!({"index": 1, "function": function(json!("{}}"))})),
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
    ]);
    let (server, model) = (FakeServer::new().tool(FakeTool::echo("echo")), calling(stream));
    let answer = run(Api::OpenAiChat, &model, Mcp::url(server.url())).await.unwrap();
    assert_eq!(answer.output, "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n{\"n\":4}\n{\"n\":{}}");
    let messages = &model.requests()[1].json["messages"];
    let first_call = &messages[1]["tool_calls"][0];
    assert_eq!(messages[1]["reasoning_content"], "Hmm.");
    assert_eq!(first_call["extra_content"]["google"]["thought_signature"], "sig");
    assert!(first_call["id"] != "" && first_call["id"] == messages[2]["tool_call_id"]);
}

#[tokio::test]
async fn a_reply_that_was_cut_off_is_an_error_and_its_calls_are_not_made() {
    let server = calculator();
    let call = json!({"id": "c", "function": {"name": "add", "arguments": "{}"}});
    let message = json!({"content": "Half", "tool_calls": [call]});
    let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "Half"}]}]);
    let details = json!({"reason": "max_output_tokens"});
    let malformed = "function_call_filter: MALFORMED_FUNCTION_CALL";
    let chat = |reason| json!({"choices": [{"message": message, "finish_reason": reason}]});
    let table = [
        (Api::OpenAiChat, chat("abort"), "abort"),
        (Api::OpenAiChat, chat(malformed), malformed),
        (Api::OpenAiChat, chat("length"), "length"),
        (
            Api::OpenAi,
            json!({"status": "incomplete", "incomplete_details": details, "output": output}),
            "max_output_tokens",
        ),
        (
            Api::Anthropic,
            json!({"content": [{"type": "text", "text": "Half"}], "stop_reason": "max_tokens"}),
            "max_tokens",
        ),
    ];
    for (api, body, expected) in table {
        let model = ScriptedModel::new([Turn::raw(body)]);
        let failure = run(api, &model, Mcp::url(server.url())).await.unwrap_err();
        assert!(matches!(failure.error, Error::CutOff { reason } if reason == expected));
        assert!(matches!(&failure.messages[1], Message::Assistant(reply) if reply.text == "Half"));
    }
    assert!(server.calls().is_empty());
}

#[tokio::test]
async fn a_broken_stream_is_an_error_in_the_providers_words() {
    let error = json!({"message": "Overloaded"});
    let table = [
        (Api::OpenAiChat, json!({"error": error})),
        (Api::OpenAi, json!({"type": "response.failed", "response": {"error": error}})),
        (Api::Xai, json!({"type": "error", "message": "Overloaded"})),
        (Api::Anthropic, json!({"type": "error", "error": error})),
        (Api::Google, json!({"event_type": "error", "error": error})),
    ];
    for (api, event) in table {
        for (turn, expected) in
            [(events([event]), "error: Overloaded"), (events([]), "ended before")]
        {
            let model = ScriptedModel::new([turn]);
            let agent = Agent::builder(provider(api, &model).max_retries(0)).build().unwrap();
            assert_contains(format!("{:?}", agent.run("go", ()).await.unwrap_err()), &[expected]);
        }
    }
}

#[tokio::test]
async fn a_reply_that_was_cut_off_is_taken_up_in_a_form_that_providers_accept() {
    let thinking = json!({"status": "incomplete", "output": [{"type": "reasoning", "id": "rs_1"}]});
    let half = anthropic("max_tokens", json!([{"type": "text", "text": "Half"}]));
    for (api, cut_off) in [(Api::OpenAi, Turn::raw(thinking)), (Api::Anthropic, half)] {
        let model = ScriptedModel::new([cut_off, Turn::text("done")]).in_order();
        let agent = builder(api, &model).build().unwrap();
        let failure = agent.run("go", ()).await.unwrap_err();
        let answer = agent.run("", ()).history(failure.messages).await.unwrap();
        assert_contains(model.requests()[1].prompt(), &["cut off"]);
        assert!(!model.requests()[1].body.contains("rs_1"));
        let finished = agent.run("", ()).history(answer.messages).await.unwrap_err();
        assert_contains(finished.to_string(), &["the prompt is empty"]);
    }
}

#[tokio::test]
async fn reasoning_that_only_the_total_shows_is_counted() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112});
    let body = json!({"choices": [{"message": {"content": "hi"}}], "usage": usage});
    let model = ScriptedModel::new([Turn::raw(body)]);
    let answer = builder(Api::OpenAiChat, &model).build().unwrap().run("go", ()).await.unwrap();
    assert_eq!((answer.usage.input_tokens, answer.usage.output_tokens), (10, 102));
}

#[tokio::test]
async fn a_native_listing_that_failed_is_reported_like_a_failed_call() {
    let listing =
        json!({"type": "mcp_list_tools", "id": "l", "server_label": "docs", "error": "refused"});
    let model = ScriptedModel::new([Turn::raw(json!({"output": [listing]}))]);
    let answer = run(Api::OpenAi, &model, native()).await.unwrap();
    let Message::Assistant(reply) = &answer.messages[1] else { panic!("{answer:?}") };
    let (call, result) = (&reply.native_calls[0], &reply.native_results[0]);
    assert_eq!((&*call.name, result.is_error, &*result.text), ("tools/list", true, "refused"));
}

#[tokio::test]
async fn cached_tokens_are_counted_on_every_provider() {
    let details = json!({"cached_tokens": 80, "cache_write_tokens": 15});
    let chat = |usage| json!({"choices": [{"message": {"content": "hi"}}], "usage": usage});
    let responses =
        json!({"output": [], "usage": {"input_tokens": 100, "input_tokens_details": details}});
    let anthropic = json!({"input_tokens": 5, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 15});
    let table = [
        (Api::OpenAi, responses.clone(), 15),
        (Api::Xai, responses, 15),
        (
            Api::OpenAiChat,
            chat(json!({"prompt_tokens": 100, "prompt_tokens_details": details})),
            15,
        ),
        (Api::OpenAiChat, chat(json!({"prompt_tokens": 100, "prompt_cache_hit_tokens": 80})), 0),
        (Api::Anthropic, json!({"content": [], "usage": anthropic}), 15),
        (
            Api::Google,
            json!({"steps": [], "usage": {"total_input_tokens": 100, "total_cached_tokens": 80}}),
            0,
        ),
    ];
    for (api, body, written) in table {
        let model = ScriptedModel::new([Turn::raw(body)]);
        let usage = builder(api, &model).build().unwrap().run("go", ()).await.unwrap().usage;
        assert_eq!(
            (usage.input_tokens, usage.cached_input_tokens, usage.cache_write_tokens),
            (100, 80, written)
        );
    }
}

/// The arguments of the calls in a stream, each of whose pieces has `fields` too.
async fn streamed_arguments(pieces: &[&str], fields: &Value) -> Vec<String> {
    let chunks = pieces.iter().enumerate().map(|(position, piece)| {
        let mut call = if position == 0 {
            json!({"index": 0, "id": "c", "function": {"name": "f"}})
        } else {
            fields.clone()
        };
        call["function"]["arguments"] = json!(piece);
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})
    });
    let (model, messages) = (ScriptedModel::new([events(chunks)]), [Message::User("go".into())]);
    let reply =
        provider(Api::OpenAiChat, &model).respond(ModelRequest::new(&messages)).await.unwrap();
    reply.tool_calls.into_iter().map(|call| call.arguments).collect()
}

#[tokio::test]
async fn arguments_make_one_call_however_a_server_resends_them() {
    let whole = r#"{"a":{},"b":{"c":"{}"}}"#;
    let ways = [
        json!({"index": 0}),
        json!({"index": 0, "function": {"name": "f"}}),
        json!({"index": 0, "id": "c", "function": {"name": "f"}}),
        json!({"id": "c", "function": {"name": "f"}}),
    ];
    for (cut, fields) in (1..whole.len()).flat_map(|cut| ways.iter().map(move |way| (cut, way))) {
        let (start, rest) = whole.split_at(cut);
        let table: [&[&str]; 8] = [
            &[start, rest],
            &["{}", start, rest],
            &["{}", start, whole],
            &[start, start, whole],
            &[start, rest, whole],
            &[start, rest, "{}"],
            &[r#"{"a": {}}"#, whole, whole],
            &[&format!("{{}}{start}"), rest],
        ];
        for pieces in table {
            assert_eq!(streamed_arguments(pieces, fields).await, [whole], "{pieces:?} {fields}");
        }
    }
}

#[tokio::test]
async fn arguments_that_contradict_each_other_or_break_off_are_never_guessed() {
    for pieces in
        [[r#"{"n":1}"#, r#"{"n":12}"#], [r#"{"keep":"#, r#"{"all":true}"#], ["{}", r#"{"n":"#]]
    {
        assert_eq!(streamed_arguments(&pieces, &json!({"index": 0})).await, [pieces.concat()]);
    }
}
