use std::sync::Arc;

use mcp_capability::{
    Agent, AgentBuilder, Api, Event, HttpProvider, Mcp, Message, Run, RunError, RunOutput,
    StdioTransport, Target, ToolReturn,
};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, Value, json};
use parking_lot::Mutex;

pub const APIS: [Api; 5] = [Api::OpenAi, Api::OpenAiChat, Api::Anthropic, Api::Xai, Api::Google];
/// For native servers, which only a real provider would connect to.
pub const PUBLIC_URL: &str = "https://mcp.example.com/mcp";

pub fn provider(api: Api, model: &ScriptedModel) -> HttpProvider {
    HttpProvider::new(api, "test-model").base_url(model.base_url()).api_key("test-api-key")
}

pub fn builder<D: Send + Sync + 'static>(api: Api, model: &ScriptedModel) -> AgentBuilder<D> {
    Agent::builder(provider(api, model))
}

/// An agent on Chat Completions, where every capability is local.
pub fn chat_agent<D: Send + Sync + 'static>(model: &ScriptedModel, mcp: Mcp<D>) -> Agent<D> {
    builder(Api::OpenAiChat, model).capability(mcp).build().unwrap()
}

pub async fn run(api: Api, model: &ScriptedModel, mcp: Mcp) -> Result<RunOutput, RunError> {
    builder(api, model).capability(mcp).build().unwrap().run("go", ()).await
}

pub fn build_error(api: Api, capabilities: impl IntoIterator<Item = Mcp>) -> String {
    let provider = HttpProvider::new(api, "test-model").base_url("http://127.0.0.1:1");
    Agent::builder(provider).capabilities(capabilities).build().unwrap_err().to_string()
}

pub fn calculator() -> FakeServer {
    FakeServer::new().tool(FakeTool::add("add"))
}

pub fn add(tool: &str) -> Turn {
    Turn::call(tool, json!({"a": 7, "b": 5}))
}

/// Plays one turn of calls, and answers with their results.
pub fn calling(calls: Turn) -> ScriptedModel {
    ScriptedModel::new([calls, Turn::echo_tool_results()])
}

/// A stream of these events.
pub fn events(data: impl IntoIterator<Item = Value>) -> Turn {
    Turn::raw_stream(data.into_iter().map(|it| format!("data: {it}\r\n\r\n")).collect::<String>())
}

pub fn answering() -> ScriptedModel {
    ScriptedModel::new([Turn::text("done")]).repeat_last()
}

pub fn piped(server: &FakeServer) -> Target {
    let server = server.clone();
    Target::pipe(move || server.pipe())
}

pub fn command(server: &FakeServer) -> StdioTransport {
    let child = server.stdio();
    let transport = StdioTransport::new(child.command).args(child.args);
    child.env.into_iter().fold(transport, |transport, (name, value)| transport.env(name, value))
}

pub fn returns(messages: &[Message]) -> Vec<&ToolReturn> {
    let results = messages.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    });
    results.collect()
}

pub async fn with_warnings(run: Run) -> (RunOutput, Vec<String>) {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let seen = warnings.clone();
    let run = run.on_event(move |event| {
        if let Event::Warning(warning) = event {
            seen.lock().push(warning.to_string());
        }
    });
    (run.await.unwrap(), warnings.lock().clone())
}

/// Whether a process still runs. One that has died and waits to be reaped does not.
#[cfg(unix)]
pub fn is_running(pid: u32) -> bool {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        return status.is_ok_and(|status| !status.contains(") Z "));
    }
    std::process::Command::new("kill")
        .args(["-0", &pid.to_string()])
        .output()
        .unwrap()
        .status
        .success()
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

#[track_caller]
pub fn paused<T: std::fmt::Debug>(outcome: Result<T, RunError>) -> mcp_capability::RunState {
    match outcome {
        Err(RunError { error: mcp_capability::Error::Paused(state), .. }) => *state,
        other => panic!("the run did not pause: {other:?}"),
    }
}

/// The servers of a catalogue of real tools, which is not part of this repository, by name.
pub fn catalogue() -> Vec<(String, FakeServer)> {
    let folder = std::env::var_os("MCP_TOOL_CATALOGUE").expect("MCP_TOOL_CATALOGUE is set");
    let file = std::fs::read(std::path::Path::new(&folder).join("servers.json")).unwrap();
    let server = |server: Value| {
        let tool = |it: &Value| {
            FakeTool::echo(it["name"].as_str().unwrap()).raw_definition(it.to_string())
        };
        let tools = server["tools"].as_array().unwrap().iter().map(tool);
        (server["name"].as_str().unwrap().to_owned(), FakeServer::new().tools(tools))
    };
    serde_json::from_slice::<Vec<Value>>(&file).unwrap().into_iter().map(server).collect()
}
