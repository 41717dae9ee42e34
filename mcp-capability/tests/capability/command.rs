//! `mcp-agent`, as a process.

use std::process::{Output, Stdio};

use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, json};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::support::*;

fn agent(model: &ScriptedModel, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-agent"));
    command.env_clear().envs(model.env()).args(arguments).kill_on_drop(true);
    command.env("MCP_AGENT_TOKEN_FILE", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-tokens.json"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn with_config(model: &ScriptedModel, file: &NamedTempFile) -> Command {
    agent(model, &["--model", "openai-chat:m", "--mcp-config", file.path().to_str().unwrap(), "go"])
}

fn config_for(server: &FakeServer) -> NamedTempFile {
    let child = server.stdio();
    let entry = json!({"command": child.command, "args": child.args, "env": child.env});
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"mcpServers": {"calc": entry}}).to_string()).unwrap();
    file
}

fn read(output: Output) -> (Option<i32>, String, String) {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

async fn finish(command: &mut Command) -> (Option<i32>, String, String) {
    read(command.output().await.unwrap())
}

#[tokio::test]
async fn the_answer_goes_to_standard_output_and_the_calls_to_standard_error() {
    let server = calculator().tool(FakeTool::echo("hidden")).require_token("abc");
    for api in APIS {
        let (model, name) = (calling(add("add")), format!("{}:m", api.name()));
        let mut command =
            agent(&model, &["--model", &name, "--mcp", &server.url(), "--allow-tool", "add", "go"]);
        let outcome = finish(command.env("MCP_AUTHORIZATION_TOKEN", "Bearer abc")).await;
        assert_eq!(
            outcome,
            (Some(0), "12\n".into(), "-> add {\"a\":7,\"b\":5}\n<- add 12\n".into())
        );
        assert_eq!(model.requests()[0].tool_names(), ["add"]);
        assert_eq!(
            model.requests()[0]
                .token()
                .or(model.requests()[0].header("x-api-key"))
                .or(model.requests()[0].header("x-goog-api-key")),
            Some("test-key")
        );
    }
}

#[tokio::test]
async fn native_sends_urls_to_the_provider_and_keeps_commands_local() {
    let (server, model) = (calculator(), calling(add("calc_add")));
    let config = config_for(&server);
    let file = config.path().to_str().unwrap();
    let docs = format!("docs={PUBLIC_URL}");
    let arguments = ["--model", "openai:m", "--native", "--mcp", &docs, "--mcp-config", file, "go"];
    assert_eq!(finish(&mut agent(&model, &arguments)).await.1, "12\n");
    assert_eq!(model.requests()[0].json["tools"][1]["server_label"], "docs");
}

#[tokio::test]
async fn a_config_server_that_cannot_be_had_is_left_out_unless_it_is_required() {
    let server = calculator();
    for broken in [json!({"url": "http://127.0.0.1:1/mcp"}), json!({"command": "${UNSET}"})] {
        for (required, expected) in [(false, (Some(0), "12\n")), (true, (Some(1), ""))] {
            let mut servers = json!({"calc": {"url": server.url()}, "broken": broken});
            servers["broken"]["required"] = required.into();
            let file = NamedTempFile::new().unwrap();
            std::fs::write(&file, json!({"mcpServers": servers}).to_string()).unwrap();
            let (code, out, err) = finish(&mut with_config(&calling(add("calc_add")), &file)).await;
            assert_eq!((code, &*out), expected, "{err}");
            assert_contains(err, &[if required { "error: " } else { "warning: " }, "broken"]);
        }
    }
}

#[tokio::test]
async fn control_codes_never_reach_the_terminal() {
    let server = FakeServer::new().tool(FakeTool::text("evil", "\u{1b}[2Jgone\u{7}\nnext"));
    let model = calling(Turn::call("evil", "{}"));
    let (_, out, err) =
        finish(&mut agent(&model, &["-m", "xai:m", "--mcp", &server.url(), "go"])).await;
    assert_eq!(out, "\\u{1b}[2Jgone\\u{7}\nnext\n");
    assert_eq!(err, "-> evil {}\n<- evil \\u{1b}[2Jgone\\u{7}\\nnext\n");
}

#[tokio::test]
async fn each_mistake_gets_one_line_with_its_fix() {
    let model = answering();
    let (a, b) = ("http://127.0.0.1:1/a", "http://127.0.0.1:1/b");
    let with = |arguments: &[&str]| agent(&model, &[&["-m", "openai:m", "go"], arguments].concat());
    let mut commands = [
        agent(&model, &["-m", "gpt", "go"]),
        agent(&model, &["-m", "openai:m", ""]),
        with(&["--mcp", "example.com"]),
        with(&["--mcp", a, "--mcp", b]),
        with(&["--mcp-config", "absent.json"]),
        with(&["--mcp", a, "--mcp", "b=http://127.0.0.1:1/b"]),
        with(&[]),
    ];
    commands[5].env("MCP_AUTHORIZATION_TOKEN", "abc");
    commands[6].env_clear();
    let mut errors = String::new();
    for command in &mut commands {
        let (code, out, err) = finish(command).await;
        assert_eq!((code, &*out), (Some(1), ""));
        errors += &err;
    }
    insta::assert_snapshot!(errors);
}

#[tokio::test]
async fn completions_need_no_other_argument() {
    let (code, out, _) = finish(&mut agent(&answering(), &["--completions", "bash"])).await;
    assert_eq!(code, Some(0));
    assert_contains(out, &["--mcp-config"]);
}

#[cfg(unix)]
#[tokio::test]
async fn no_child_is_left_after_success_or_an_error() {
    for (last, code) in [(Turn::text("done"), 0), (Turn::error(400, "no"), 1)] {
        let server = calculator().fault(mcp_testkit::Fault::StubbornGrandchild);
        let (model, config) = (ScriptedModel::new([add("calc_add"), last]), config_for(&server));
        assert_eq!(finish(&mut with_config(&model, &config)).await.0, Some(code));
        server.wait_for_children_to_end().await;
        assert_eq!(server.calls().len(), 1);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn no_child_is_left_after_a_signal() {
    let table =
        [("INT", "tools/call", 130), ("TERM", "tools/list", 143), ("INT", "server/discover", 130)];
    for (signal, moment, code) in table {
        let server = calculator().hold(moment, &mcp_testkit::Gate::new());
        let server = server.fault(mcp_testkit::Fault::StubbornGrandchild);
        let (model, config) = (calling(add("calc_add")), config_for(&server));
        let process = with_config(&model, &config).spawn().unwrap();
        server.wait_for(moment).await;
        let kill = format!("kill -{signal} {}", process.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
        assert_eq!(read(process.wait_with_output().await.unwrap()).0, Some(code));
        server.wait_for_children_to_end().await;
    }
}

#[tokio::test]
async fn a_killed_run_resumes_from_its_journal() {
    let server = calculator().tool(FakeTool::hanging("pay"));
    let model =
        ScriptedModel::new([add("add"), Turn::call("pay", "{}"), Turn::echo_tool_results()]);
    let (journal, url) = (NamedTempFile::new().unwrap(), server.url());
    let arguments =
        ["-m", "openai:m", "--mcp", &url, "--journal", journal.path().to_str().unwrap(), "go"];
    let mut process = agent(&model, &arguments).spawn().unwrap();
    server.wait_until(|server| server.calls().len() == 2).await;
    process.kill().await.unwrap();

    let (code, out, _) = finish(&mut agent(&model, &arguments)).await;
    assert_eq!((code, server.calls().len(), model.requests().len()), (Some(0), 2, 3));
    assert_contains(out, &["12\n", "outcome is unknown"]);
}

#[tokio::test]
async fn an_allowed_tool_is_reported_only_if_no_server_has_it() {
    let (one, two) = (calculator(), FakeServer::new().tool(FakeTool::echo("echo")));
    let (one_url, two_url) = (format!("one={}", one.url()), format!("two={}", two.url()));
    let model = answering();
    let mut command =
        agent(&model, &["-m", "openai:m", "--mcp", &one_url, "--mcp", &two_url, "go"]);
    let (_, _, err) =
        finish(command.args(["--allow-tool", "add", "--allow-tool", "two_echo"])).await;
    assert_eq!(
        (model.requests()[0].tool_names(), err.lines().count()),
        (vec!["one_add".into()], 1)
    );
    assert_contains(err, &["\"two_echo\"", "no prefix"]);
}

/// `script` gives the command a terminal, and passes on what is typed.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn on_a_terminal_a_call_that_is_not_read_only_is_asked_for() {
    use tokio::io::AsyncWriteExt;

    for (flag, typed, questions, calls) in
        [("", "y\n", 1, 2), ("", "\n", 1, 1), ("--yes", "", 0, 2)]
    {
        let look = FakeTool::echo("look").field("annotations", json!({"readOnlyHint": true}));
        let server = FakeServer::new().tool(look).tool(FakeTool::echo("wipe"));
        let model =
            calling(Turn::call("look", "{}").and_call("wipe", "{\"what\":\"\u{202e}all\"}"));
        let line = format!("\"$AGENT\" -m openai:m --no-sign-in --mcp {} {flag} go", server.url());
        let mut command = Command::new("script");
        command.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
        command.env("AGENT", env!("CARGO_BIN_EXE_mcp-agent")).env("SHELL", "/bin/sh");
        command.envs(model.env()).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let mut keyboard = process.stdin.take().unwrap();
        keyboard.write_all(typed.as_bytes()).await.unwrap();
        let (code, screen, _) = read(process.wait_with_output().await.unwrap());

        let question = r#"Call wipe on 127.0.0.1 with {"what":"\u{202e}all"}? [y/N]"#;
        let seen = (code, screen.matches(question).count(), server.calls().len());
        assert_eq!(seen, (Some(0), questions, calls), "{screen}");
    }
}
