use std::{sync::Arc, time::Duration};

use mcp_capability::{Api, Error, Mcp, McpToolset};
use mcp_testkit::{Era, FakeServer, FakeTool, Gate, Reply, ScriptedModel, Turn, Value, json};
use parking_lot::Mutex;

use crate::support::*;

const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];

#[tokio::test]
async fn tools_resources_and_prompts_are_listed_once_and_used() {
    for era in ERAS {
        let server = calculator().era(era).name("calc");
        let server = server.resource("file:///a", "hello").prompt("greet", "Hello {name}");
        let toolset = McpToolset::new(server.url());
        for _ in 0..2 {
            assert_eq!(toolset.tools().await.unwrap()[0].name(), "add");
            assert_contains(toolset.resources().await.unwrap()[0].as_str(), &["file:///a"]);
            assert_contains(toolset.prompts().await.unwrap()[0].as_str(), &["greet"]);
            assert!(toolset.resource_templates().await.unwrap().is_empty());
        }
        assert_eq!(toolset.server().await.unwrap().name.as_deref(), Some("calc"));
        assert_contains(toolset.read_resource("file:///a").await.unwrap().as_str(), &["hello"]);
        let prompt = toolset.get_prompt("greet", &[("name", "Ada")]).await.unwrap();
        assert_contains(prompt.as_str(), &["Hello Ada"]);
        let sum = toolset.call_tool("add", json!({"a": 7, "b": 5})).await.unwrap();
        assert_eq!(sum.joined_text(), "12");
        assert!(matches!(
            toolset.call_tool("nope", json!({})).await,
            Err(Error::UnknownTool { .. })
        ));
        assert_eq!(server.methods().iter().filter(|it| it.ends_with("/list")).count(), 4);
    }
}

#[tokio::test]
async fn a_change_notice_drops_the_cached_list() {
    for era in ERAS {
        let server = calculator().era(era);
        let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
        let toolset =
            McpToolset::new(server.url()).on_list_changed(move |list| _ = sender.send(list));
        assert_eq!(toolset.tools().await.unwrap().len(), 1);
        server.wait_until(|server| server.listeners() == 1).await;
        server.set_tool(FakeTool::echo("echo"));
        assert_eq!(changes.recv().await.unwrap(), "tools");
        assert_eq!(toolset.tools().await.unwrap().len(), 2);
    }
}

#[tokio::test]
async fn a_listing_that_a_notice_overtook_is_not_kept() {
    let gate = Gate::new();
    let server = calculator().hold("tools/list", &gate);
    let release = gate.clone();
    let toolset = McpToolset::new(piped(&server)).on_list_changed(move |_| release.open());
    let change = async {
        server.wait_for("tools/list").await;
        server.set_tool(FakeTool::echo("echo"));
    };
    tokio::join!(toolset.tools(), change).0.unwrap();
    toolset.tools().await.unwrap();
    assert_eq!(server.requests("tools/list").len(), 2);
}

#[tokio::test]
async fn the_cache_can_be_turned_off() {
    let server = calculator();
    let toolset = McpToolset::new(server.url()).cache_for(Duration::ZERO);
    toolset.tools().await.unwrap();
    toolset.tools().await.unwrap();
    assert_eq!(server.requests("tools/list").len(), 2);
}

#[tokio::test]
async fn an_open_toolset_lends_one_child_to_every_run() {
    let server = calculator();
    let toolset = McpToolset::new(command(&server));
    let model = calling(add("add"));
    let agent = chat_agent(&model, Mcp::local(&toolset));
    toolset.connect().await.unwrap();
    for _ in 0..3 {
        assert_eq!(agent.run("go", ()).await.unwrap().output, "12");
    }
    assert_eq!((server.children().len(), server.requests("tools/list").len()), (1, 1));
    toolset.close().await;
    #[cfg(unix)]
    assert!(!is_running(server.children()[0].pid));
    assert_eq!(agent.run("go", ()).await.unwrap().output, "12");
    server.wait_for_children_to_end().await;
}

#[tokio::test]
async fn progress_and_logs_reach_their_listeners_during_a_run() {
    for era in ERAS {
        let server = FakeServer::new().era(era).tool(FakeTool::from_fn("work", |call| {
            call.progress(1, 2);
            call.log("warning", "careful");
            Reply::text("done")
        }));
        let heard = Arc::new(Mutex::new(Vec::new()));
        let (progress, logs) = (heard.clone(), heard.clone());
        let toolset = McpToolset::new(server.url())
            .on_progress(move |it| {
                progress.lock().push(format!("{} {} {:?}", it.tool, it.progress, it.total))
            })
            .on_log("info", move |it| logs.lock().push(format!("{} {}", it.level, it.data)));
        run(Api::OpenAi, &calling(Turn::call("work", "{}")), Mcp::local(toolset)).await.unwrap();
        assert_eq!(*heard.lock(), ["work 1 Some(2.0)", "warning \"careful\""]);
    }
}

#[tokio::test]
async fn a_servers_questions_are_answered() {
    let sampling = json!({
        "messages": [{"role": "user", "content": {"type": "text", "text": "Count."}}],
        "systemPrompt": "Be brief.", "maxTokens": 9, "temperature": 0.5, "stopSequences": [" three"],
    });
    let form = json!({"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}});
    let asking = FakeTool::from_async("ask", move |call| {
        let questions = [
            ("a", "elicitation/create", form.clone()),
            ("b", "sampling/createMessage", sampling.clone()),
            ("c", "roots/list", json!({})),
        ];
        async move { Ok(Reply::text(json!(call.ask_all(&questions).await?).to_string())) }
    });
    for era in ERAS {
        let server = FakeServer::new().era(era).tool(asking.clone());
        let model = ScriptedModel::new([Turn::text("one two three")]);
        let toolset = McpToolset::new(server.url())
            .on_elicitation(|_| async {
                Ok(json!({"action": "accept", "content": {"name": "Ada"}}))
            })
            .sampling_model(provider(Api::Anthropic, &model))
            .roots([std::env::temp_dir().join("my files")]);
        let result = toolset.call_tool("ask", json!({})).await.unwrap();
        let answers: Value = serde_json::from_str(&result.joined_text()).unwrap();
        assert_eq!(answers[0]["content"]["name"], "Ada");
        assert_eq!(answers[1]["content"]["text"], "one two");
        assert_eq!(answers[1]["stopReason"], "stopSequence");
        assert_contains(
            answers[2]["roots"][0]["uri"].as_str().unwrap(),
            &["file://", "/my%20files"],
        );
        let sent = &model.requests()[0].json;
        assert_eq!(
            json!([sent["max_tokens"], sent["temperature"], sent["system"]]),
            json!([9, 0.5, "Be brief."])
        );
    }
}
