//! The three real binaries, exporting to a collector.

mod collector;

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, Value, json};
use tempfile::TempDir;

use self::collector::{Collector, Span};
use super::{Run, bare_command, binary, has_every_binary};

const KEY: &str = "an-operator-s3cret-of-32-or-more-characters";
const JSON: (&str, &str) = ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
const CALLERS_SPAN: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// A registry with one server, `notes`, whose URL and token are secret.
struct Deployment {
    server: Child,
    url: String,
    upstream: FakeServer,
    variables: Vec<(String, String)>,
    directory: TempDir,
}

impl Deployment {
    fn start(variables: &[(&str, &str)]) -> Option<Self> {
        if !has_every_binary() {
            return None;
        }
        let directory = TempDir::new().unwrap();
        let mut server = Command::new(binary("mcp-registry-server"));
        server.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(directory.path());
        server.env_clear().envs(variables.iter().copied()).env("MCP_REGISTRY_OPERATOR_KEY", KEY);
        server.env("MCP_REGISTRY_LOGIN_FILE", directory.path().join("login.json"));
        server.stderr(File::create(directory.path().join("log")).unwrap());
        let mut server = server.stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = ready.split(' ').find(|word| word.starts_with("http://")).unwrap().to_owned();

        let upstream =
            FakeServer::new().require_token("upstream-s3cret").tool(FakeTool::echo("echo"));
        let upstream = upstream.tool(FakeTool::text("tell", "private, and upstream-s3cret"));
        let variables =
            variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let deployment = Self { server, url, upstream, variables, directory };
        let url = deployment.upstream.url() + "?key=s3cret";
        let header = "Authorization: Bearer upstream-s3cret";
        deployment.cli(&["add", "notes", &url, "--header", header]).succeeds();
        deployment.cli(&["connect", "notes"]).succeeds();
        Some(deployment)
    }

    fn cli(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary("mcp-registry"));
        command.env_clear().envs(self.variables.clone()).args(arguments);
        command.env("MCP_REGISTRY_URL", &self.url).env("MCP_REGISTRY_API_KEY", KEY);
        command
    }

    /// Has `mcp-agent` echo a private note through the gateway, and returns what it logged.
    fn run_agent(&self) -> String {
        let call = Turn::call("notes_echo", json!({"note": "private"}));
        let model = ScriptedModel::new([call, Turn::text("done")]);
        let mut agent = Command::new(binary("mcp-agent"));
        agent.env_clear().envs(self.variables.clone()).envs(model.env());
        agent.env("HOME", self.directory.path()).env("MCP_AUTHORIZATION_TOKEN", KEY);
        agent.args([
            "--model",
            "openai-chat:scripted",
            "--mcp",
            &format!("{}/mcp", self.url),
            "go",
        ]);
        agent.exits(0).1
    }

    /// Calls a tool as a client that names its span in a header, and perhaps in `_meta`.
    #[tokio::main(flavor = "current_thread")]
    async fn call(&self, tool: &str, meta: Value) {
        let params = json!({"name": tool, "arguments": {}, "_meta": meta});
        let message = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params});
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request =
            client.post(format!("{}/mcp/notes", self.url)).bearer_auth(KEY).json(&message);
        let request =
            request.header("traceparent", CALLERS_SPAN).header("x-request-id", "from-a-proxy");
        request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
    }

    fn last_traceparent(&self) -> Value {
        self.upstream.calls().pop().unwrap().params()["_meta"]["traceparent"].clone()
    }

    /// Stops the server as a service manager would, and returns its log.
    fn stop(&mut self) -> String {
        Command::new("sh").args(["-c", r#"kill "$0""#, &self.server.id().to_string()]).succeeds();
        assert!(self.server.wait().unwrap().success());
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
    }
}

fn endpoint(collector: &Collector) -> (&'static str, &str) {
    ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
}

fn titles(spans: &[Span]) -> Vec<String> {
    spans.iter().map(Span::title).collect()
}

#[test]
fn one_tool_call_is_one_trace_from_the_agent_to_the_server() {
    let collector = Collector::start();
    let variables = [endpoint(&collector), JSON, ("RUST_LOG", "trace")];
    let Some(mut deployment) = Deployment::start(&variables) else { return };
    let logs = deployment.run_agent() + &deployment.stop();

    let received = deployment.last_traceparent();
    let call = collector.lineage(|span| span.traceparent() == received);
    assert_eq!(
        titles(&call),
        [
            "mcp-agent internal: invoke_agent mcp-agent",
            "mcp-agent internal: execute_tool notes_echo",
            "mcp-agent client: tools/call notes_echo",
            "mcp-registry-server server: tools/call notes_echo",
            "mcp-registry-server client: tools/call echo",
        ]
    );
    for key in ["jsonrpc.request.id", "mcp.protocol.version", "gen_ai.operation.name"] {
        assert_eq!(call[3].attribute(key).unwrap(), call[2].attribute(key).unwrap());
    }
    assert_eq!(call[4].attribute("server.address").unwrap(), "127.0.0.1");
    let chat = collector.lineage(|span| span.json["name"] == "chat scripted");
    assert_eq!(chat[0].traceparent(), call[0].traceparent());
    assert_eq!(chat[1].attribute("gen_ai.provider.name").unwrap(), "openai");

    let is_connect = |span: &Span| span.title().ends_with("/connect");
    let connect = collector.lineage(is_connect);
    assert_eq!(
        titles(&connect),
        [
            "mcp-registry internal: mcp-registry connect",
            "mcp-registry-server server: POST /v2/mcp-servers/{id}/connect",
        ]
    );

    // A span with no parent of its own would be a stray trace.
    let roots = collector.spans().into_iter().filter(|span| span.json["parentSpanId"] == "");
    let roots = titles(&roots.collect::<Vec<_>>());
    assert_eq!(roots.len(), 3, "one for each command: {roots:?}");
    let exported = collector.text();
    assert!(!exported.contains("private") && !exported.contains("serve_inner"));
    assert!(!(exported + &logs).contains("s3cret"), "{logs}");
}

#[test]
fn the_gateway_continues_the_trace_in_meta_or_else_in_the_header() {
    let collector = Collector::start();
    let Some(mut deployment) = Deployment::start(&[endpoint(&collector), JSON]) else { return };
    let in_meta = CALLERS_SPAN.replace("4bf9", "aaaa");
    deployment.call("echo", json!({"traceparent": "not one"}));
    deployment.call("tell", json!({"traceparent": in_meta}));
    deployment.call("absent", json!({}));
    deployment.stop();

    let served = |tool: &str| {
        let title = format!("mcp-registry-server server: tools/call {tool}");
        collector.spans().into_iter().find(|span| span.title() == title).unwrap()
    };
    for (tool, parent) in [("echo", CALLERS_SPAN), ("tell", &in_meta)] {
        let span = served(tool);
        assert_eq!(span.json["traceId"], parent[3..35]);
        assert_eq!(span.json["parentSpanId"], parent[36..52]);
        assert_eq!(span.attribute("request_id").unwrap(), "from-a-proxy");
        assert_eq!(span.attribute("error.type"), None);
    }
    assert_eq!(served("absent").attribute("error.type").unwrap(), "-32602");
}

#[test]
fn a_gateway_that_exports_nothing_passes_the_trace_on_and_logs_request_ids() {
    let variables = [("MCP_LOG_FORMAT", "json"), ("RUST_LOG", "debug")];
    let Some(mut deployment) = Deployment::start(&variables) else { return };
    deployment.call("echo", json!({}));
    assert_eq!(deployment.last_traceparent(), CALLERS_SPAN);
    let in_meta = CALLERS_SPAN.replace("4bf9", "aaaa");
    deployment.call("echo", json!({"traceparent": in_meta}));
    assert_eq!(deployment.last_traceparent(), in_meta);

    let log = deployment.stop();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = |key: &str, value: &str| lines.iter().find(|line| line[key] == value).unwrap();
    assert_eq!(line("request_id", "from-a-proxy")["route"], "/mcp/{server}");
    assert!(line("message", "server.create")["request_id"].is_string());
}

#[test]
fn content_is_exported_on_request_and_secrets_not_even_then() {
    let collector = Collector::start();
    let capture = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    let Some(mut deployment) = Deployment::start(&[endpoint(&collector), JSON, capture]) else {
        return;
    };
    deployment.run_agent();
    deployment.call("tell", json!({}));
    deployment.stop();

    for (title, key) in [
        ("mcp-agent internal: execute_tool notes_echo", "gen_ai.tool.call.arguments"),
        ("mcp-agent internal: execute_tool notes_echo", "gen_ai.tool.call.result"),
        ("mcp-registry-server server: tools/call notes_echo", "gen_ai.tool.call.arguments"),
        ("mcp-registry-server server: tools/call tell", "gen_ai.tool.call.result"),
    ] {
        let span = collector.spans().into_iter().find(|span| span.title() == title).unwrap();
        assert!(span.attribute(key).unwrap().contains("private"), "{title} {key}");
    }
    assert!(!collector.text().contains("s3cret"));
}

/// What a command that needs no registry logs under these variables.
fn logged_with(variables: &[(&str, &str)]) -> String {
    let directory = TempDir::new().unwrap();
    let mut command = bare_command(directory.path());
    command.env_clear().envs(variables.iter().copied()).args(["completions", "bash"]).exits(0).1
}

#[test]
fn the_standard_variables_shape_the_export() {
    let collector = Collector::start();
    for off in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
    ] {
        assert_eq!(logged_with(&[endpoint(&collector), off]), "");
    }
    assert!(collector.exports().is_empty());

    let (name, headers) =
        (("OTEL_SERVICE_NAME", "renamed"), ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue"));
    assert_eq!(logged_with(&[endpoint(&collector), name, headers]), "");
    let (headers, _) = &collector.exports()[0];
    assert_eq!(headers["content-type"], "application/x-protobuf");
    assert_eq!(headers["x-team"], "blue");
    assert!(collector.text().contains("renamed"));
}

#[test]
fn a_bad_setting_is_named_and_stops_nothing() {
    let collector = Collector::start();
    let refusing = format!("{}/s3cret", collector.url);
    for (variable, expected) in [
        (("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), "OTEL_EXPORTER_OTLP_PROTOCOL must be"),
        (("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "s3cret"), "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"),
        (("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &refusing), "404"),
        (("OTEL_EXPORTER_OTLP_COMPRESSION", "\u{1b}[2J"), "OTEL_EXPORTER_OTLP_COMPRESSION"),
        (("OTEL_TRACES_EXPORTER", "zipkin"), "OTEL_TRACES_EXPORTER must be"),
        (("MCP_LOG_FORMAT", "xml"), "MCP_LOG_FORMAT is ignored"),
        (("RUST_LOG", "mcp=loud"), "RUST_LOG is ignored"),
    ] {
        let log = logged_with(&[endpoint(&collector), variable]);
        assert!(log.contains(expected), "{variable:?}: {log}");
        assert!(!log.contains("s3cret") && !log.contains('\u{1b}'), "{log}");
    }
}
