use std::{
    io,
    sync::{Arc, LazyLock},
};

use mcp_capability::{Api, Mcp};
use mcp_testkit::{FakeServer, FakeTool, Turn, Value, json};
use parking_lot::Mutex;
use tracing_subscriber::{fmt::format::FmtSpan, prelude::*};

use crate::support::*;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One line for each span that a run closed.
async fn closed_spans(records_content: bool) -> Vec<Value> {
    // With a single subscriber, `tracing` lets whichever thread first meets a span switch it off.
    static SECOND: LazyLock<tracing::Dispatch> =
        LazyLock::new(|| tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new()));
    LazyLock::force(&SECOND);
    let log = Log::default();
    let writer = log.clone();
    let format = tracing_subscriber::fmt().json().with_span_events(FmtSpan::CLOSE);
    let _guard = format.with_writer(move || writer.clone()).finish().set_default();

    let server = FakeServer::new().tool(FakeTool::echo("echo"));
    let model = calling(Turn::call("echo", json!({"note": "private"})));
    let mcp = Mcp::url(server.url() + "/hush?hush").authorization_token("hush");
    let agent = builder(Api::OpenAiChat, &model).name("helper").capability(mcp);
    let agent = if records_content { agent.record_content() } else { agent };
    agent.build().unwrap().run("go", ()).await.unwrap();

    let text = String::from_utf8(log.0.lock().clone()).unwrap();
    assert!(!text.contains("hush") && !text.contains("test-api-key"));
    assert_eq!(text.contains("private"), records_content);
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn spans_nest_under_the_run_and_hold_content_only_on_request() {
    let lines = closed_spans(false).await;
    let path = |line: &Value| {
        let spans = line["spans"].as_array().into_iter().flatten().chain([&line["span"]]);
        spans.filter_map(|span| span["otel.name"].as_str()).collect::<Vec<_>>().join(" > ")
    };
    let paths: Vec<_> = lines.iter().map(path).collect();
    for expected in [
        "invoke_agent helper > tools/list",
        "invoke_agent helper > chat test-model",
        "invoke_agent helper > execute_tool echo > tools/call echo",
    ] {
        assert!(paths.iter().any(|path| path == expected), "{expected} is not in {paths:#?}");
    }
    let chat = &lines.iter().find(|line| line["span"]["name"] == "chat").unwrap()["span"];
    assert_eq!(chat["gen_ai.provider.name"], "openai");
    assert!(chat["gen_ai.usage.input_tokens"].as_u64().unwrap() > 0);

    let lines = closed_spans(true).await;
    let tool = &lines.iter().find(|line| line["span"]["name"] == "execute_tool").unwrap()["span"];
    assert_eq!(tool["gen_ai.tool.call.result"], r#"{"note":"private"}"#);
}
