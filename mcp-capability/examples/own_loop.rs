//! Uses the capability in an agent loop of your own, which writes its own provider requests.
//!
//! It needs no network and no key: `cargo run -p mcp-capability --example own_loop`.

use mcp_capability::{Api, BoxError, Mcp, Resolved, RunContext, ToolCall};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn};
use serde_json::{Value, json};

struct User {
    token: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let server = FakeServer::new().require_token("t0ken").tool(FakeTool::add("add"));
    let model =
        ScriptedModel::new([Turn::call("add", json!({"a": 7, "b": 5})), Turn::echo_tool_results()]);

    let calculator = Mcp::url(server.url())
        .id("calculator")
        .prefer_native()
        .authorization_token_with(|ctx: &RunContext<User>| Some(ctx.deps.token.clone()));
    let context = RunContext::new(User { token: "t0ken".into() });

    // The Responses API has native MCP, so its request needs one entry and nothing connects.
    let Resolved::Native(native) = calculator.resolve(&context, Api::OpenAi.abilities()).await?
    else {
        return Err("expected the native side".into());
    };
    let entry = Api::OpenAi.native_entry(native.server()).ok_or("no native MCP")?;
    let entry: Value = entry.tool.parse()?;
    println!("OpenAI would connect to {} itself", entry["server_label"]);

    // Chat Completions has none, so the same capability gives definitions and a call function.
    let api = Api::OpenAiChat;
    let Resolved::Local(tools) = calculator.resolve(&context, api.abilities()).await? else {
        return Err("expected the local side".into());
    };
    let declarations: Vec<_> = tools.definitions().iter().map(|tool| api.declare(tool)).collect();
    let mut messages = vec![json!({"role": "user", "content": "What is 7 plus 5?"})];
    let http = reqwest::Client::builder().no_proxy().build()?;
    let answer = loop {
        let body = json!({"model": "scripted", "messages": messages, "tools": declarations});
        let request = http.post(model.base_url() + "/chat/completions").json(&body);
        let completion: Value = request.send().await?.error_for_status()?.json().await?;
        let message = &completion["choices"][0]["message"];
        messages.push(message.clone());
        let Some(calls) = message["tool_calls"].as_array() else { break text(&message["content"]) };
        for call in calls {
            let function = &call["function"];
            let call = ToolCall::new(
                text(&call["id"]),
                text(&function["name"]),
                text(&function["arguments"]),
            );
            let result = tools.call(&call).await?;
            messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": result.text}));
        }
    };
    tools.close().await;

    println!("The local side answered {answer}");
    assert_eq!(answer, "12");
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

#[test]
fn runs() {
    main().unwrap();
}
