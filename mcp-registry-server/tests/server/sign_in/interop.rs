//! Clients that we did not write get from the bare URL to a tool call, with Chromium as the browser.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use mcp_registry_server::OidcConfig;
use mcp_testkit::{ScriptedModel, Turn};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::{
    add_notes,
    client::{OAuthClient, Tokens, parameter, path_of},
};
use crate::{
    console::{
        interop::chromium::{Chromium, JavaScript, with_chromium},
        visitor::Visitor,
    },
    support::{Api, Storage, TestRegistry, eventually, http_server},
};

fn peers() -> PathBuf {
    env::var_os("MCP_INTEROP_DIR").expect("xtask sets MCP_INTEROP_DIR").into()
}

pub fn script(program: &str, name: &str) -> Command {
    let mut command = Command::new(peers().join(program));
    command.env_clear().arg(format!("{}/../interop/{name}", env!("CARGO_MANIFEST_DIR")));
    command
}

/// Runs a client, shows the person the page that it prints, and returns what it then writes.
async fn run(mut client: Command, chromium: &Chromium, sign_in: impl AsyncFnOnce()) -> String {
    let home = tempfile::tempdir().unwrap();
    client.env("HOME", home.path()).env("BROWSER", "/bin/true").kill_on_drop(true);
    let mut child = client.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut lines, mut said) = (BufReader::new(child.stderr.take().unwrap()).lines(), Vec::new());
    let page = loop {
        let line = lines.next_line().await.unwrap().unwrap_or_else(|| panic!("{said:#?}"));
        if line.trim().starts_with("http://") {
            break line;
        }
        said.push(line);
    };
    chromium.open(page.trim()).await;
    sign_in().await;
    while let Some(line) = lines.next_line().await.unwrap() {
        said.push(line);
    }
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{said:#?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Each calls `notes_read` and prints its result.
fn clients(url: &str, model: &ScriptedModel) -> [Command; 4] {
    let [mut typescript, mut bridge] = [(); 2].map(|()| script("bin/node", "sign_in_client.js"));
    let mut python = script("venv/bin/python", "sign_in_client.py");
    let registry = Path::new(env!("CARGO_BIN_EXE_mcp-registry-server"));
    let mut agent = Command::new(registry.with_file_name("mcp-agent"));
    typescript.arg(url);
    bridge.arg(url).arg(peers().join("node_modules/mcp-remote/dist/proxy.js"));
    python.arg(url);
    agent.env_clear().envs(model.env()).args([
        "--model",
        "openai-chat:m",
        "--mcp",
        url,
        "Read it.",
    ]);
    [typescript, python, bridge, agent]
}

/// The person signs in for the first client, and only consents for the others.
async fn use_each_client(registry: &Api, sign_in: impl AsyncFn(&Chromium)) {
    let model =
        ScriptedModel::new([Turn::call("notes_read", json!({})), Turn::echo_tool_results()]);
    with_chromium(JavaScript::Off, async |chromium| {
        for (index, client) in
            clients(&format!("{}/mcp", registry.url), &model).into_iter().enumerate()
        {
            let allow = async || {
                if index == 0 {
                    sign_in(chromium).await;
                }
                chromium.click("Allow").await;
            };
            let said = tokio::time::timeout(Duration::from_secs(120), run(client, chromium, allow));
            assert_eq!(said.await.as_deref().map(str::trim), Ok("a note"), "client {index}");
        }
    })
    .await;
}

/// Presses Allow, or fails with the text of the registry's page that came in its place.
async fn allow(chromium: &Chromium) {
    chromium.shows("MCP registry").await;
    let text = chromium.run_script("return document.body.innerText").await.to_string();
    assert!(text.contains("Allow"), "{text}");
    chromium.click("Allow").await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn real_clients_sign_in_with_a_key() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let _notes = add_notes(&registry).await;
    let key = registry.as_role("caller").await.key;
    use_each_client(&registry, async |chromium| {
        chromium.type_into("API key", &key).await;
        chromium.click("Sign in").await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn real_clients_sign_in_at_the_identity_provider() {
    let mut storage = Storage::sqlite();
    let (_provider, registry) = with_identity_provider(&mut storage).await;
    let _notes = add_notes(&registry).await;
    use_each_client(&registry, async |chromium| {
        chromium.click("Sign in with single sign-on").await;
        chromium.click("ann").await;
    })
    .await;
    let calls = registry.get("/v2/calls").await.data()["calls"].take();
    assert!(calls.as_array().unwrap().iter().all(|call| call["keyName"] == "ann@example.com"));
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn the_conformance_suite_passes_the_authorization_server() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let metadata = json!({"redirect_uris": ["http://127.0.0.1/callback"]});
    let client = OAuthClient::with_metadata(&registry, metadata).await;
    // The suite cannot pick a free port for its callback.
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut suite = Command::new(peers().join("bin/node"));
    suite.env_clear().current_dir(storage.directory());
    suite.arg(peers().join("node_modules/@modelcontextprotocol/conformance/dist/index.js"));
    suite.args(["authorization", "--url", &registry.url, "--client-id", &client.id]);
    suite.args(["--resource", &format!("{}/mcp", registry.url), "--port", &port.to_string()]);

    let (mut suite, mut lines) = serve(suite);
    let (mut person, mut report) = (Visitor::signed_in(&registry).await, String::new());
    let (mut page, mut is_listening) = (None, false);
    while let Some(line) = lines.next_line().await.unwrap() {
        page = page.or(line.starts_with(&registry.url).then(|| path_of(&line)));
        is_listening |= line.starts_with("Callback server started");
        if let Some(page) = page.take_if(|_| is_listening) {
            let question = person.get(&page).await;
            let back = person.leave_by(&question, "Allow").await;
            Visitor::new(&back.origin().ascii_serialization()).get(&path_of(back.as_str())).await;
        }
        report += &(line + "\n");
    }
    assert!(suite.wait().await.unwrap().success(), "{report}");
    // A scenario that is skipped fails nothing, so look for what the grant leaves behind.
    assert!(report.contains(" 0 failed"), "{report}");
    person.get("/clients").await.shows(200, "An unnamed client");
}

/// Starts a server, and returns it with the lines that it prints.
fn serve(mut command: Command) -> (Child, Lines<BufReader<ChildStdout>>) {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

/// A registry at which everyone of `oidc-provider` belongs to a group that has every server.
async fn with_identity_provider(
    storage: &mut Storage,
) -> ((Child, Lines<BufReader<ChildStdout>>), TestRegistry) {
    let (mut provider, mut lines) = serve(script("bin/node", "identity_provider.js"));
    let mut config =
        OidcConfig::new(lines.next_line().await.unwrap().unwrap().parse().unwrap(), "registry");
    config.client_secret = Some("p:a+s%s w/x".into());
    // Access then lasts only while checks succeed.
    config.recheck_interval = Duration::from_secs(8);
    storage.config.sign_in.oidc = Some(config);
    let registry = storage.start().await;
    let callback = format!("{}/oauth/oidc/callback", registry.url);
    provider.stdin.as_mut().unwrap().write_all(callback.as_bytes()).await.unwrap();
    while lines.next_line().await.unwrap().unwrap() != "ready" {}
    registry
        .post("/v2/groups", json!({"name": "staff", "allServers": true, "claims": ["staff"]}))
        .await
        .data();
    ((provider, lines), registry)
}

on_both_databases!(
    #[ignore = "needs cargo xtask test --interop"]
    two_people_are_two_to_a_fastmcp_server
);

async fn two_people_are_two_to_a_fastmcp_server(mut storage: Storage) {
    let (_provider, one) = with_identity_provider(&mut storage).await;
    let (_server, mut lines) = serve(script("venv/bin/python", "fastmcp_oauth.py"));
    let url = lines.next_line().await.unwrap().unwrap();
    one.create(http_server("own", &url, json!({"signIn": "each_user"}))).await;
    // The client's own page is any that the browser can load.
    let redirect = format!("{}/healthz", one.url);
    let client = OAuthClient::with_metadata(&one, json!({"redirect_uris": [redirect]})).await;
    let changes = [("redirect_uri", &*redirect)];
    let mut people = Vec::new();
    for name in ["ann", "bob"] {
        with_chromium(JavaScript::Off, async |chromium| {
            let consent = format!("{}{}", one.url, client.page(&changes));
            chromium.open(&consent).await;
            for button in ["Sign in with single sign-on", name] {
                chromium.click(button).await;
            }
            allow(chromium).await;
            chromium.shows("Sign in to your servers").await;
            let link = chromium.run_script("return document.querySelector('li a').href").await;
            chromium.open(link.as_str().unwrap()).await;
            chromium.click("Continue").await;
            chromium.shows("Signed in to").await;
            chromium.open(&consent).await;
            allow(chromium).await;
            let address = async || {
                chromium.run_script("return location.href").await.as_str().unwrap().parse().unwrap()
            };
            eventually("it returns", async || parameter(&address().await, "code").is_some()).await;
            let code = parameter(&address().await, "code").unwrap();
            people.push(client.tokens(client.redeem(&code, &changes).await));
        })
        .await;
    }

    let seen_at = async |replica: &Api| {
        let ask = async |person: &Tokens| {
            replica.with_key(&person.api.key).modern("/mcp").call("own_whoami").await.said()
        };
        [ask(&people[0]).await, ask(&people[1]).await]
    };
    let (first, two) = (seen_at(&one).await, storage.start().await);
    assert!(first[0] != first[1] && !first.concat().contains(' '), "{first:?}");
    assert_eq!(seen_at(&two).await, first);
    one.listening.stop().await;
    assert_eq!(seen_at(&*storage.start().await).await, first);
    assert_eq!(seen_at(&two).await, first);
}
