//! Replays real replies of OpenAI and Anthropic, which are not part of this repository.

use std::path::PathBuf;

use mcp_capability::{Api, Event, Mcp, Message};
use mcp_testkit::{ScriptedModel, Turn, Value};
use parking_lot::Mutex;

use crate::support::*;

/// The file, its API, its function calls, its native calls, and the types of its items.
const RECORDINGS: [(&str, Api, usize, usize, &str); 10] = [
    ("openai-chat-function.json", Api::OpenAiChat, 1, 0, ""),
    ("openai-chat-function-stream.sse", Api::OpenAiChat, 1, 0, ""),
    ("openai-responses-function.json", Api::OpenAi, 1, 0, "reasoning function_call"),
    ("openai-responses-function-stream.sse", Api::OpenAi, 1, 0, "function_call"),
    ("openai-responses-mcp.json", Api::OpenAi, 0, 1, OPENAI_MCP),
    ("openai-responses-mcp-stream.sse", Api::OpenAi, 0, 1, OPENAI_MCP),
    ("anthropic-function.json", Api::Anthropic, 4, 0, "text tool_use tool_use tool_use tool_use"),
    ("anthropic-function-stream.sse", Api::Anthropic, 1, 0, ANTHROPIC_SEARCH),
    ("anthropic-mcp.json", Api::Anthropic, 0, 1, ANTHROPIC_MCP),
    ("anthropic-mcp-stream.sse", Api::Anthropic, 0, 1, ANTHROPIC_MCP),
];
const OPENAI_MCP: &str = "mcp_list_tools reasoning mcp_call reasoning message";
const ANTHROPIC_MCP: &str = "thinking mcp_tool_use mcp_tool_result text";
const ANTHROPIC_SEARCH: &str = "text server_tool_use tool_search_tool_result text tool_use";

#[tokio::test]
#[ignore = "needs MCP_PROVIDER_RECORDINGS, a folder of recorded replies"]
async fn real_replies_are_read_and_replayed() {
    let folder =
        std::env::var_os("MCP_PROVIDER_RECORDINGS").expect("MCP_PROVIDER_RECORDINGS is set");
    for (file, api, calls, native_calls, types) in RECORDINGS {
        let body = std::fs::read_to_string(PathBuf::from(&folder).join(file)).unwrap();
        let turn = if file.ends_with(".sse") { Turn::raw_stream(body) } else { Turn::raw(body) };
        let model = ScriptedModel::new([turn, Turn::text("")]).in_order().repeat_last();
        let mcp = (native_calls > 0).then(|| Mcp::url(PUBLIC_URL).id("deepwiki").native_only());
        // One recording finds this tool, and the reference is replayed only if the tool exists.
        let agent = builder(api, &model).tool("get_exchange_rate", "", |_, (): ()| async { Ok(1) });
        let agent = agent.capabilities(mcp).build().unwrap();
        let streamed = std::sync::Arc::new(Mutex::new(String::new()));
        let sink = streamed.clone();
        let run = agent.run("go", ()).on_event(move |event| {
            if let Event::Text(text) = event {
                sink.lock().push_str(&text);
            }
        });
        let messages = run.await.unwrap().messages;
        let Message::Assistant(reply) = messages[1].clone() else { panic!("{file}") };

        assert_eq!(
            (reply.tool_calls.len(), reply.native_calls.len()),
            (calls, native_calls),
            "{file}"
        );
        let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
        for text in arguments.chain(reply.native_calls.iter().map(|call| &call.arguments)) {
            let arguments: Value = serde_json::from_str(text).unwrap();
            assert!(!arguments.as_object().unwrap().is_empty(), "{file}");
        }
        assert_eq!(
            reply.native_results.iter().filter(|it| it.text.len() > 50).count(),
            native_calls
        );
        assert!(reply.usage.input_tokens > 0 && reply.usage.output_tokens > 1, "{file}");
        assert_eq!(*streamed.lock(), reply.text, "{file}");

        agent.run("more", ()).history(messages).await.unwrap();
        let replay = model.requests().pop().unwrap();
        let mut found = Vec::new();
        for item in reply.items_from(api.name()).unwrap() {
            assert!(replay.body.contains(item.as_str()), "{file}");
            let item: Value = item.parse().unwrap();
            assert!(item["type"] != "thinking" || item["signature"].as_str().unwrap().len() > 50);
            found.extend(item["type"].as_str().map(str::to_owned));
        }
        assert_eq!(found.join(" "), types, "{file}");
    }
}
