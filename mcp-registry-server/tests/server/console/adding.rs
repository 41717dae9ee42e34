//! Adding a server from what is pasted.

use mcp_testkit::{FakeOAuth, FakeServer, FakeTool};
use serde_json::json;

use super::{api_path_of, command, visitor::Visitor};
use crate::support::{SERVERS, Storage, with};

#[tokio::test]
async fn a_pasted_url_is_enough_to_get_to_the_tools() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::add("add"));
    let mut visitor = Visitor::signed_in(&registry).await;
    let empty = visitor.get("/").await;
    empty.shows(200, "mcp-registry import");
    let page = visitor
        .press(&empty, "Add and connect", &[("pasted", &format!(" {}\n", fake.url()))])
        .await;
    page.shows(200, "Connected. Pick a tool").shows(200, "1 tool");
}

#[tokio::test]
async fn what_is_pasted_becomes_a_named_server() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let empty = visitor.get("/").await;
    let cases = [
        ("https://mcp.linear.example/sse", json!({"name": "linear", "transport": "HTTP"})),
        (
            "$ npx -y @modelcontextprotocol/server-filesystem@latest \\\n  \"/my files\" it\\'s ''",
            command(
                "filesystem",
                "npx",
                json!([
                    "-y",
                    "@modelcontextprotocol/server-filesystem@latest",
                    "/my files",
                    "it's",
                    ""
                ]),
            ),
        ),
        (
            "TOKEN='a b' uvx mcp-server-git",
            json!({"name": "git", "command": "uvx", "envNames": ["TOKEN"]}),
        ),
        (
            r"node C:\mcp\weather\dist\index.js \\nas\share",
            command("weather", "node", json!([r"C:\mcp\weather\dist\index.js", r"\\nas\share"])),
        ),
        (
            "\u{200b}\"https://quoted.example/m\u{200b}cp\"",
            json!({"url": "https://quoted.example/mcp"}),
        ),
        (
            "% env K=v node server.js",
            json!({"name": "server", "args": ["server.js"], "envNames": ["K"]}),
        ),
        ("venv3.11/bin/one", command("one", "venv3.11/bin/one", json!([]))),
        ("C:/tools/two.exe", command("two", "C:/tools/two.exe", json!([]))),
        (r#"three '[{"url": 1}]'"#, command("three", "three", json!([r#"[{"url": 1}]"#]))),
        ("./notes-mcp", command("notes", "./notes-mcp", json!([]))),
        (
            "```sh\nnpx mcp-remote https://a.example/?b=1&c=2\n```",
            command("remote", "npx", json!(["mcp-remote", "https://a.example/?b=1&c=2"])),
        ),
    ];
    for (pasted, expected) in cases {
        let form = visitor.press(&empty, "More options", &[("pasted", pasted)]).await;
        let page = visitor.press(&form, "Add only", &[]).await;
        let record = registry.get(&api_path_of(&page.shows(200, "Saved").path)).await.data();
        assert_eq!(with(record.clone(), expected), record, "{pasted}");
    }

    let refusals = [
        ("npx server --key $API_KEY", "command", "no shell reads this line"),
        ("cd /srv && npx server", "command", "no shell reads this line"),
        ("export K=1", "command", "only a shell can run"),
        ("K=1 source venv/bin/activate", "command", "only a shell can run"),
        ("cd x; cmd", "command", "has ;"),
        ("cmd 2>/dev/null", "command", "has >"),
        ("a|b c", "command", "has |"),
        ("a b&&c", "command", "has &"),
        ("cmd \"`id`\"", "command", "has a backtick"),
        ("cmd # remark", "command", "has #"),
        ("node ~/server.js", "command", "has ~"),
        ("npm install x\nnpx x", "command", "several lines"),
        ("claude mcp add x -- npx x", "command", "another client"),
        (r#"code --add-mcp '{"command": "x"}'"#, "command", "another client"),
        (r#"npx x --config={"key":"a"}"#, "command", "has {"),
        ("mcpServers: {a: {command: x}}", "command", "has {"),
        (r"node %APPDATA%\s.js", "command", "names a % variable"),
        ("DATA=~/docs node s.js", "command", "has ~"),
        ("URL: https://a.example/mcp", "command", "begins with a label"),
        ("GET https://a.example/mcp", "command", "is a request to a URL"),
        ("https://a.example/mcp --header 'A: b'", "command", "is a request to a URL"),
        ("'node s.js --token abc'", "command", "quotes around more than"),
        ("npx @smithery/cli install x --client claude", "command", "another client"),
        ("npx 'server", "command", "never closed"),
        ("npx “server”", "command", "curly quotes"),
        ("localhost:3000/mcp", "url", "must begin with http://"),
        ("", "url", "is required"),
        ("uvx mcp-server-git", "name", "already has this name"),
    ];
    for (pasted, field, problem) in refusals {
        let page = visitor.press(&empty, "Add and connect", &[("pasted", pasted)]).await;
        assert!(page.error_at(field).contains(problem), "{pasted}: {}", page.error_at(field));
        assert!(
            page.form("Add and connect")
                .fields
                .iter()
                .any(|(_, kept)| kept.replace("\r\n", "\n") == pasted)
        );
    }
    assert_eq!(registry.get(SERVERS).await.data()["totalMcpServers"], 11);

    let with_flag = [("url", "https://a.example/mcp --header 'A: b'")];
    let page = visitor.fill("/servers/new", "Add only", &with_flag).await;
    assert!(page.error_at("url").contains("give the URL alone"));
    let fenced =
        [("transport", "STDIO"), ("command", "```bash\nnpx four-mcp\n```"), ("cwd", "~/x")];
    let page = visitor.fill("/servers/new", "Add only", &fenced).await;
    assert!(page.error_at("cwd").contains("write the full path"));
    visitor.press(&page, "Add only", &[("cwd", "/x")]).await.shows(200, "Saved").shows(200, "four");
}

#[tokio::test]
async fn an_error_is_never_folded_away() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    for (field, mistake) in [
        ("rate", "fast"),
        ("deniedTools", "write_*"),
        ("callTimeoutSeconds", "1m"),
        ("userHeaders", "a:b"),
    ] {
        let typed = [("url", "https://a.example/mcp"), (field, mistake)];
        let refused = visitor.fill("/servers/new", "Add only", &typed).await;
        assert!(refused.error_at(field).starts_with("This "));
        assert!(refused.html.contains("<details open>"), "{field}");
    }
}

#[tokio::test]
async fn an_error_stands_beside_its_field_and_a_failure_names_its_stage() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let oauth = FakeOAuth::new().client("app", "right-secret");
    let fake = FakeServer::new().require_oauth(&oauth).tool(FakeTool::add("add"));
    let mut visitor = Visitor::signed_in(&registry).await;
    let typed = [
        ("url", &*fake.url()),
        ("authType", "OAUTH_CLIENT_CREDENTIALS"),
        ("authConfig.clientSecret", "wrong-secret"),
        ("description", "Two\nlines"),
        ("headers", "left over from the other auth type"),
    ];
    let refused = visitor.fill("/servers/new", "Add and connect", &typed).await;
    assert!(refused.error_at("authConfig.clientId").starts_with("This is required"));
    let kept = refused.form("Add and connect");
    assert!(typed.iter().all(|(name, value)| kept.value(name) == *value), "{:?}", kept.fields);

    let failed =
        visitor.press(&refused, "Add and connect", &[("authConfig.clientId", "app")]).await;
    failed
        .shows(200, "stopped at the token stage")
        .shows(200, "invalid_client")
        .lacks("wrong-secret");
    let settings = failed.link("Edit settings");
    visitor
        .fill(&settings, "Save and connect", &[("authConfig.clientSecret", "right-secret")])
        .await
        .shows(200, "1 tool");
    visitor
        .fill(&settings, "Save and connect", &[("name", "renamed")])
        .await
        .shows(200, "Connected. Pick");
    let moved = visitor.fill(&settings, "Save only", &[("url", "https://b.example/mcp")]).await;
    assert!(moved.error_at("authConfig.clientSecret").contains("type it again"));
}
