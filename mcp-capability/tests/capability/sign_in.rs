//! Signing in from an agent, and from `mcp-agent`.

use mcp_capability::{
    Api, Mcp, RunContext,
    connect::{MemoryTokenStore, SignIn},
};
use mcp_testkit::{FakeOAuth, FakeTool};

use crate::support::*;

async fn browse(url: &str) {
    reqwest::Client::builder().no_proxy().build().unwrap().get(url).send().await.unwrap();
}

fn person() -> SignIn {
    SignIn::loopback(async |prompt| {
        browse(prompt.url.expose()).await;
        Ok(())
    })
}

#[tokio::test]
async fn each_user_signs_in_once_and_sees_only_their_own_tools() {
    let oauth = FakeOAuth::new();
    let server =
        calculator().require_oauth(&oauth).tool(FakeTool::echo("own").only_for("access-token-1"));
    let model = calling(add("add"));
    let mcp = Mcp::url(server.url())
        .sign_in_with(|ctx: &RunContext<MemoryTokenStore>| person().store((*ctx.deps).clone()));
    let agent = chat_agent(&model, mcp);
    let (ann, bob) = (MemoryTokenStore::default(), MemoryTokenStore::default());
    for (user, token, tools) in [(&ann, 1, 2), (&bob, 2, 1), (&ann, 1, 2)] {
        assert_eq!(agent.run("go", user.clone()).await.unwrap().output, "12");
        assert_eq!(server.calls().last().unwrap().token(), Some(&*format!("access-token-{token}")));
        assert_eq!(model.requests().last().unwrap().tool_names().len(), tools);
    }
}

#[tokio::test]
async fn a_sign_in_keeps_a_server_local_and_yields_to_a_token() {
    let oauth = FakeOAuth::new();
    let server = calculator().require_oauth(&oauth).require_token("fixed");
    let mcp = Mcp::url(server.url()).sign_in(person());
    let model = calling(add("add"));
    run(Api::OpenAi, &model, mcp.clone().authorization_token("fixed")).await.unwrap();
    assert!(oauth.http_requests().is_empty());
    run(Api::OpenAi, &model, mcp.prefer_native()).await.unwrap();
    let calls = server.calls();
    let tokens: Vec<_> = calls.iter().filter_map(|call| call.token()).collect();
    assert_eq!(tokens, ["fixed", "access-token-1"]);
}

#[test]
fn settings_that_cannot_go_with_a_sign_in_are_refused() {
    let native = Mcp::url(PUBLIC_URL).native_only().sign_in(person());
    assert_contains(build_error(Api::OpenAi, [native]), &["no provider can sign a user in"]);
    let cached = Mcp::url(PUBLIC_URL).cache_tools_for(std::time::Duration::MAX);
    assert_contains(
        build_error(Api::OpenAi, [cached.sign_in_with(|_| person())]),
        &["cache_tools_for"],
    );
}

#[cfg(all(unix, feature = "cli"))]
mod command {
    use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Stdio};

    use mcp_testkit::{FakeServer, ScriptedModel};
    use tempfile::TempDir;
    use tokio::{
        io::{AsyncBufReadExt, BufReader},
        process::Command,
    };

    use super::*;

    struct Desk {
        oauth: FakeOAuth,
        server: FakeServer,
        model: ScriptedModel,
        home: TempDir,
    }

    impl Desk {
        fn new(oauth: FakeOAuth) -> Self {
            let server = calculator().require_oauth(&oauth);
            Self { oauth, server, model: calling(add("add")), home: TempDir::new().unwrap() }
        }

        fn token_file(&self) -> PathBuf {
            self.home.path().join("tokens.json")
        }

        fn agent(&self, browser: &str) -> Command {
            let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-agent"));
            command.env_clear().envs(self.model.env()).env("BROWSER", browser);
            command.env("MCP_AGENT_TOKEN_FILE", self.token_file()).kill_on_drop(true);
            command.args(["--model", "openai-chat:m", "--mcp", &self.server.url(), "go"]);
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
            command
        }

        /// Runs with a `BROWSER` that hands its address to the test, which visits it.
        async fn sign_in(&self, arguments: &[&str], secret: &str) -> String {
            let (pipe, script) = (self.home.path().join("pipe"), self.home.path().join("browser"));
            assert!(Command::new("mkfifo").arg(&pipe).status().await.unwrap().success());
            fs::write(&script, format!("printf %s \"$1\" > {}", pipe.display())).unwrap();
            let mut command = self.agent(&format!("no-such-browser:sh {} %s", script.display()));
            let child = command.args(arguments).env("MCP_CLIENT_SECRET", secret).spawn().unwrap();
            let reading = Command::new("cat").arg(pipe).kill_on_drop(true).output();
            let mut running = Box::pin(child.wait_with_output());
            let url = tokio::select! {
                read = reading => String::from_utf8(read.unwrap().stdout).unwrap(),
                output = &mut running => panic!("{output:?}"),
            };
            browse(&url).await;
            let output = running.await.unwrap();
            assert_eq!(output.stdout, b"12\n", "{output:?}");
            assert_contains(
                String::from_utf8(output.stderr).unwrap(),
                &["Sign in to `127.0.0.1`", &url],
            );
            url
        }
    }

    #[tokio::test]
    async fn it_signs_in_once_and_later_processes_share_one_refresh() {
        let desk = Desk::new(FakeOAuth::new());
        desk.sign_in(&[], "").await;
        assert_eq!(fs::metadata(desk.token_file()).unwrap().permissions().mode() & 0o777, 0o600);

        desk.oauth.revoke_access_tokens();
        let children: Vec<_> = (0..4).map(|_| desk.agent("false").spawn().unwrap()).collect();
        for child in children {
            let output = child.wait_with_output().await.unwrap();
            assert_eq!(output.stdout, b"12\n", "{output:?}");
        }
        assert_eq!(desk.oauth.token_requests().len(), 2);
    }

    #[tokio::test]
    async fn it_uses_a_registered_client_and_does_not_save_its_secret() {
        let desk = Desk::new(FakeOAuth::new().without_registration().client("app", "s3cret"));
        let url = desk.sign_in(&["--client-id", "app", "--scope", "read"], "s3cret").await;
        assert_contains(url, &["client_id=app", "scope=read"]);
        assert!(!fs::read_to_string(desk.token_file()).unwrap().contains("s3cret"));
    }

    #[tokio::test]
    async fn it_signs_in_where_native_falls_back_to_local() {
        Desk::new(FakeOAuth::new()).sign_in(&["--native"], "").await;
    }

    #[tokio::test]
    async fn it_gives_up_when_nobody_is_there() {
        let desk = Desk::new(FakeOAuth::new());
        for (browser, argument, expected) in [
            ("false", "--sign-in-timeout=300", "no browser opened"),
            ("true", "--sign-in-timeout=1", "nobody came back within 1s"),
            ("true", "--no-sign-in", "401"),
        ] {
            let output = desk.agent(browser).arg(argument).output().await.unwrap();
            assert_eq!(output.status.code(), Some(1));
            assert_contains(String::from_utf8(output.stderr).unwrap(), &[expected]);
        }
        assert!(desk.model.requests().is_empty());
    }

    #[tokio::test]
    async fn an_interrupt_ends_the_wait() {
        let desk = Desk::new(FakeOAuth::new());
        let mut child = desk.agent("true").spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert_contains(lines.next_line().await.unwrap().unwrap(), &["Sign in to"]);
        let pid = child.id().unwrap();
        Command::new("sh").args(["-c", &format!("kill -INT {pid}")]).status().await.unwrap();
        assert_eq!(child.wait().await.unwrap().code(), Some(130));
    }
}
