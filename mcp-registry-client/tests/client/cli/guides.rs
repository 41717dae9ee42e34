//! The guides for newcomers, followed with the real binaries in a fresh home.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use mcp_testkit::{FakeServer, FakeTool, Reply, ScriptedModel, Turn};
use tempfile::TempDir;

use super::{
    Run, binary, has_every_binary,
    teams::{is_like, transcript},
};

const CRM_TOKEN: &str = "crm-s3cret";
const TRACKER_TOKEN: &str = "anns-s3cret";

/// For each question in the guides: the tool that the model calls, its arguments, and the answer.
const SCRIPT: [(&str, &str, &str, &str); 3] = [
    ("What is 7 plus 5?", "add", r#"{"a": 7, "b": 5}"#, "It is RESULT."),
    ("Where does Ada work?", "find_contact", "{}", "Ada works at RESULT."),
    ("What is in todo.txt?", "read_text_file", r#"{"path": "todo.txt"}"#, "It says: RESULT"),
];

/// A reader's machine, with stand-ins for all that the guides reach.
struct Machine {
    home: TempDir,
    model: ScriptedModel,
    hosted: [(&'static str, FakeServer); 3],
    /// What `npx` starts.
    _files: FakeServer,
    registry: Option<Child>,
}

impl Machine {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let notes = home.path().join("notes");
        let read = FakeTool::from_fn("read_text_file", move |call| {
            let path = notes.join(call.arguments()["path"].as_str().unwrap());
            Reply::text(fs::read_to_string(path).unwrap())
        });
        let files = FakeServer::new().tools([read, FakeTool::text("write_file", "written")]);
        let (npx, launch) = (home.path().join("npx"), files.stdio());
        let script = format!("#!/bin/sh\nexec '{}' {}\n", launch.command, launch.args.join(" "));
        fs::write(&npx, script).unwrap();
        fs::set_permissions(&npx, fs::Permissions::from_mode(0o755)).unwrap();

        let guarded = |token, tool| FakeServer::new().require_token(token).tool(tool);
        let hosted = [
            ("sums", FakeServer::new().tool(FakeTool::add("add"))),
            ("crm", guarded(CRM_TOKEN, FakeTool::text("find_contact", "Example Ltd"))),
            ("tracker", guarded(TRACKER_TOKEN, FakeTool::text("whoami", "ann"))),
        ];
        Self { home, model: scripted_model(), hosted, _files: files, registry: None }
    }

    fn shell(&self, line: &str) -> Command {
        let (home, programs) = (self.home.path(), binary(""));
        let path = std::env::var("PATH").unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(home).env_clear().env("HOME", home);
        shell.env("PATH", format!("{}:{}:{path}", home.display(), programs.display()));
        shell
    }

    /// Starts `mcp-registry-server` for the first time, and returns its URL.
    fn start_registry(&mut self) -> String {
        let mut server = self.shell("exec mcp-registry-server --listen 127.0.0.1:0");
        let server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let output = self.registry.insert(server).stdout.as_mut().unwrap();
        let ready = BufReader::new(output).lines().next().unwrap().unwrap();
        ready.split(' ').find(|word| word.starts_with("http://")).unwrap().to_owned()
    }

    fn follow(&self, page: &str) {
        let page = self.hosted.iter().fold(page.to_owned(), |page, (name, server)| {
            page.replace(&format!("https://{name}.example.com/mcp"), &server.url())
        });
        for (command, expected) in transcript(&page) {
            let mut shell = self.shell(command);
            shell.envs([("CRM_TOKEN", CRM_TOKEN), ("MY_TRACKER_TOKEN", TRACKER_TOKEN)]);
            let fails = expected.iter().any(|line| line.starts_with("error:"));
            let (stdout, stderr) = shell.envs(self.model.env()).exits(fails.into());
            let output = stdout + &stderr;
            assert!(!output.contains("s3cret"), "{command}");
            for line in expected {
                let is_shown = output.lines().any(|it| is_like(it, line));
                assert!(is_shown, "{command}\nlacks: {line}\n{output}");
            }
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if let Some(server) = &mut self.registry {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}

/// Calls the tool under whatever prefix it is offered, and answers from the real result.
fn scripted_model() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let (_, tool, arguments, answer) =
            SCRIPT.into_iter().find(|(question, ..)| request.prompt() == *question).unwrap();
        let offered = request.tool_names().into_iter().find(|name| name.ends_with(tool));
        match request.tool_results().first() {
            Some(result) => Turn::text(answer.replace("RESULT", result)),
            None => Turn::call(offered.unwrap_or_else(|| tool.into()), arguments),
        }
    })
}

#[test]
fn the_agent_guide_works_as_written() {
    if !has_every_binary() {
        return;
    }
    let machine = Machine::new();
    machine.follow(include_str!("../../../../docs/guide-agent.md"));

    let requests = machine.model.requests();
    assert_eq!(requests.len(), 2 * SCRIPT.len());
    assert_eq!(requests.last().unwrap().tool_names(), ["files_read_text_file"]);
}

#[test]
fn the_gateway_guide_works_as_written() {
    if !has_every_binary() {
        return;
    }
    let mut machine = Machine::new();
    let url = machine.start_registry();
    let page = include_str!("../../../../docs/guide-gateway.md");
    machine.follow(&page.replace("http://127.0.0.1:7300", &url));

    let offered = machine.model.requests()[0].tool_names();
    assert!(offered.iter().any(|name| name == "files_read_text_file"), "{offered:?}");
}
