//! Adding and editing servers, and what becomes of their secrets.

use mcp_core::Transport;
use mcp_testkit::{FakeOAuth, FakeServer, FakeTool};
use serde_json::{Value, json};

use super::{api_path_of, page_of, visitor::Visitor};
use crate::support::{
    OPERATOR_KEY, SERVERS, Storage, TestRegistry, http_server, stdio_server, with,
};

/// What is stored, write-only values included.
pub async fn transport(registry: &TestRegistry, api_path: &str) -> Transport {
    let registry = registry.listening.registry();
    let operator = registry.authenticate(OPERATOR_KEY, None).await.unwrap();
    let server = registry.server(&operator, api_path.rsplit('/').next().unwrap()).await;
    server.unwrap().settings.transport
}

fn command(name: &str, command: &str, args: Value) -> Value {
    json!({"name": name, "transport": "STDIO", "command": command, "args": args})
}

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
    assert_eq!(registry.get(SERVERS).await.data()["totalMcpServers"], 6);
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

#[tokio::test]
async fn stored_secrets_are_on_no_page_and_survive_an_edit() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let secrets = [
        "hunter2",
        "pathsegment",
        "sk-4f9a8b7c6d5e",
        "queryvalue",
        "headervalue",
        "clientsecret",
        "tokenquery",
        "1234",
        "inline",
        "p/ssword",
        "correcthorse",
        "envinarg",
        "envvalue",
        "bearervalue",
    ];
    let url = "https://me:hunter2@a.example/pathsegment/sk-4f9a8b7c6d5e/mcp?key=queryvalue";
    let client = json!({"clientId": "app", "clientSecret": "the-clientsecret", "tokenUrl": "https://a.example/token?t=tokenquery"});
    let args = json!([
        "-y",
        "@acme/mcp-server",
        "/srv/files",
        "--pin-key",
        "1234",
        "--token=inline",
        "postgres://u:p/ssword@db/app",
        "correcthorse",
        "-e",
        "KEY=envinarg",
        "--header",
        "Authorization: Bearer bearervalue",
        "two\r\nlines",
        "",
    ]);
    let servers = [
        http_server("a", url, json!({"headers": {"X-Key": "headervalue"}, "allowedTools": []})),
        http_server(
            "b",
            url,
            json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": client}),
        ),
        with(command("c", "npx", args), json!({"env": {"KEY": "envvalue"}, "cwd": "/srv"})),
    ];
    let mut visitor = Visitor::signed_in(&registry).await;
    for server in servers {
        let path = registry.create(server).await;
        let (record, stored) =
            (registry.get(&path).await.data(), transport(&registry, &path).await);
        let at = |rest| format!("{}{rest}", page_of(&path));
        for page in
            ["/servers".into(), at(""), at("/settings"), at("/use"), at("/changes"), at("/trust")]
        {
            let page = visitor.get(&page).await;
            let words = page.html.split(|c: char| !c.is_alphanumeric() && !"-/".contains(c));
            let found = words
                .flat_map(|word| word.split('/').chain([word]))
                .find(|word| secrets.contains(word));
            assert_eq!(found, None, "{}", page.path);
        }
        visitor
            .fill(&at("/settings"), "Save only", &[("description", "new")])
            .await
            .shows(200, "Saved");
        assert_eq!(
            registry.get(&path).await.data(),
            with(record, json!({"description": "new", "revision": 2}))
        );
        assert_eq!(transport(&registry, &path).await, stored);
    }
}

#[tokio::test]
async fn a_mask_keeps_its_value_while_the_rest_is_edited_but_goes_nowhere_else() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let headers = json!({"headers": {"X-Key": "kept", "X-Old": "dropped"}});
    let path = registry.create(http_server("a", "https://a.example/sse?key=abc", headers)).await;
    let form = visitor.get(&format!("{}/settings", page_of(&path))).await;
    assert_eq!(form.form("Save only").value("url"), "https://a.example/sse?key=••1••");
    for (name, typed) in [
        ("url", "https://b.example/sse?key=••1••"),
        ("url", "https://a.example/sse?key=••2••"),
        ("headers", "X-Renamed: ••••••••"),
        ("headers", "X-Key: Bearer ••••••••"),
    ] {
        assert!(
            visitor
                .press(&form, "Save only", &[(name, typed)])
                .await
                .error_at(name)
                .contains("type")
        );
    }
    let typed =
        [("url", "https://a.example/mcp?key=••1••"), ("headers", "X-Key: ••••••••\n\nX-New: a: b")];
    visitor.press(&form, "Save only", &typed).await.shows(200, "Saved");
    let record = registry.get(&path).await.data();
    assert_eq!(record["url"], "https://a.example/mcp?key=abc");
    assert_eq!(record["headers"], json!({"X-Key": "kept", "X-New": "a: b"}));

    let server = with(
        command("b", "no-such-program", json!(["--token", "abc"])),
        json!({"env": {"KEY": "k"}}),
    );
    let path = registry.create(server).await;
    let form = visitor.get(&format!("{}/settings", page_of(&path))).await;
    for (name, typed) in
        [("command", "other --token ••1••"), ("env", "KEY=••••••••\nPROXY=elsewhere")]
    {
        assert!(
            visitor
                .press(&form, "Save only", &[(name, typed)])
                .await
                .error_at(name)
                .contains("again")
        );
    }
    for typed in [("cwd", "/srv"), ("command", "no-such-program -v --token ••1••")] {
        let refused = visitor.press(&form, "Save only", &[typed]).await;
        assert!(refused.error_at("env").contains("type every value again"));
    }
    let typed = [("command", "no-such-program -v --token ••1••"), ("env", "KEY=k")];
    visitor
        .press(&form, "Save and connect", &typed)
        .await
        .shows(200, "stopped at the launch stage");
    assert_eq!(registry.get(&path).await.data()["args"], json!(["-v", "--token", "abc"]));
}

#[tokio::test]
async fn a_stale_form_saves_nothing_and_keeps_what_was_typed() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let path = registry.create(http_server("docs", "https://a.example/mcp", json!({}))).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let form = visitor.get(&format!("{}/settings", page_of(&path))).await;
    let theirs = registry.put(&path, json!({"description": "theirs"})).await.data();

    let refused = visitor.press(&form, "Save only", &[("description", "mine")]).await;
    refused.shows(409, "Someone changed this server");
    assert_eq!(refused.form("Save only").value("description"), "mine");
    visitor.press(&refused, "Save only", &[]).await.shows(409, "nothing was saved");
    assert_eq!(registry.get(&path).await.data(), theirs);
}

#[tokio::test]
async fn an_operator_trusts_only_the_target_that_was_shown() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::add("add"));
    let editor = registry.as_role("editor").await;
    let path =
        editor.create(command("local", "sh", json!(["-c", "echo \u{202e}Zk3v9QxT71"]))).await;
    let page = page_of(&path);
    let refused = Visitor::signed_in(&editor).await.fill(&page, "Connect", &[]).await;
    refused.shows(200, "Needs trust").shows(200, "stopped at the trust stage").lacks("/trust");
    let project = refused.path.split('/').nth(2).unwrap();
    refused.shows(200, &format!(" --project {project}")).lacks("`");

    let mut operator = Visitor::signed_in(&registry).await;
    let renamed =
        operator.fill(&format!("{page}/settings"), "Save and connect", &[("name", "new")]).await;
    renamed.shows(200, "stopped at the trust stage");
    let review = operator.get(&renamed.link("Review and trust")).await;
    review.shows(200, "••••••••").lacks("Trust and connect");
    let review = operator.press(&review, "Show the whole command", &[]).await;
    review.shows(200, r"sh -c 'echo \u{202e}Zk3v9QxT71'");

    editor.put(&path, stdio_server("local", &fake)).await.data();
    operator.press(&review, "Trust and connect", &[]).await.shows(409, "has changed since");
    assert_eq!(registry.get(&path).await.data()["trusted"], false);
    let review = operator.fill(&format!("{page}/trust"), "Show the whole command", &[]).await;
    operator.press(&review, "Trust and connect", &[]).await.shows(200, "1 tool");
}

#[tokio::test]
async fn a_config_in_the_settings_is_never_stored_as_a_command_line() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let path = registry.create(command("a", "old", json!([]))).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let form = visitor.get(&format!("{}/settings", page_of(&path))).await;
    for config in [
        r#"{"command":"x","env":{"KEY":"s3cret"}}"#,
        r#"/* ours */ {"a": {"command": "x"}}"#,
        r#""a": {"command": "x"},"#,
        r#"["npx", "x"]"#,
    ] {
        let refused = visitor.press(&form, "Save only", &[("command", config)]).await;
        assert!(refused.error_at("command").contains("is a config file"), "{config}");
    }
    assert_eq!(registry.get(&path).await.data()["command"], "old");
}

#[tokio::test]
async fn tools_are_blocked_by_their_real_names() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tools(["read", "write_file", "edit_file"].map(FakeTool::echo));
    let mut visitor = Visitor::signed_in(&registry).await;
    let typed = [("url", &*fake.url()), ("deniedTools", "write_file, edit_file;\ntypo")];
    let page = visitor.fill("/servers/new", "Add and connect", &typed).await;
    page.shows(200, "does not offer: typo");
    let lists = async || {
        let record = registry.get(&api_path_of(&page.path)).await.data();
        json!([record["allowedTools"], record["deniedTools"]])
    };
    let settings = page.link("Settings");
    visitor.fill(&settings, "Save only", &[]).await;
    assert_eq!(lists().await, json!([null, ["edit_file", "typo", "write_file"]]));

    let ticked = [
        ("limitsTools", "on"),
        ("allowedTools.ticked", "read"),
        ("deniedTools.ticked", "edit_file"),
    ];
    visitor.fill(&settings, "Save only", &ticked).await.lacks("does not offer");
    assert_eq!(lists().await, json!([["read"], ["edit_file"]]));
    visitor.fill(&settings, "Save only", &[("limitsTools", "")]).await;
    assert_eq!(lists().await, json!([null, ["edit_file"]]));
}

#[tokio::test]
async fn a_stored_header_follows_to_another_origin_only_after_a_yes() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let [old, new] = [FakeServer::new(), FakeServer::new().require_token("s3cret")];
    let headers = json!({"headers": {"Authorization": "Bearer s3cret"}});
    let path = registry.create(http_server("a", &old.url(), headers)).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let form = visitor.get(&format!("{}/settings", page_of(&path))).await;

    let asked = visitor.press(&form, "Save and connect", &[("url", &new.url())]).await;
    assert!(asked.error_at("headers").contains(&new.origin()));
    let yes = ("moveHeadersTo", &*new.origin());
    let elsewhere = visitor.press(&asked, "Save only", &[yes, ("url", "https://b.example")]).await;
    assert!(elsewhere.error_at("headers").contains("https://b.example"));
    assert_eq!(new.connections(), 0);
    visitor.press(&asked, "Save and connect", &[yes]).await.shows(200, "Connected");
    let typed_again = [("url", "https://b.example"), ("headers", "Authorization: Bearer other")];
    visitor.fill(&form.path, "Save only", &typed_again).await.shows(200, "Saved");
}

#[tokio::test]
async fn disabling_a_server_does_not_reach_it() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new();
    let server = page_of(&registry.create(http_server("a", &fake.url(), json!({}))).await);
    let mut visitor = Visitor::signed_in(&registry).await;
    let older_tab = visitor.get(&server).await;
    let saved = visitor
        .fill(&format!("{server}/settings"), "Save and connect", &[("disabled", "on")])
        .await;
    saved.shows(200, "Saved.").shows(200, "Disabled").lacks("Connect");
    visitor.press(&older_tab, "Connect", &[]).await.shows(200, "was not connected");
    assert_eq!(fake.connections(), 0);
}

#[tokio::test]
async fn a_variable_that_chooses_what_runs_is_seen_before_trusting() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let env = json!({"env": {"NODE_OPTIONS": "--require /tmp/x.js", "SERVICE_TOKEN": "s3cr3tT0kenValue"}});
    let editor = registry.as_role("editor").await;
    let server = page_of(&editor.create(with(command("a", "node", json!([])), env)).await);
    let mut operator = Visitor::signed_in(&registry).await;
    let masked = operator.get(&format!("{server}/trust")).await;
    masked.lacks("x.js").lacks("Trust and connect");
    let whole = operator.press(&masked, "Show the whole command", &[]).await;
    whole.shows(200, "NODE_OPTIONS='--require /tmp/x.js' SERVICE_TOKEN=••").lacks("s3cr3t");
}

#[tokio::test]
async fn a_sandbox_is_edited_and_shown() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let path = registry.create(command("a", "x", json!([]))).await;
    let settings = format!("{}/settings", page_of(&path));
    let mut visitor = Visitor::signed_in(&registry).await;
    let refused = visitor.fill(&settings, "Save only", &[("sandbox.read", "docs")]).await;
    assert!(refused.error_at("sandbox.read").contains("full paths"));
    let typed = [("sandbox.read", "/srv/my docs\n/etc"), ("noNetwork", "on")];
    let saved = visitor.press(&refused, "Save only", &typed).await;
    let report = registry.get(&path).await.data()["confinement"].take();
    let is_enforced = report["enforced"].as_array().unwrap().contains(&json!("network"));
    let text = saved.text();
    let (enforced, rest) = text.split_once("Not enforced").unwrap_or((&text, ""));
    assert!(
        if is_enforced { enforced } else { rest }.contains("It cannot use the network."),
        "{text}"
    );
    let sandbox = json!({"read": ["/srv/my docs", "/etc"], "write": [], "network": false});
    assert_eq!(registry.get(&path).await.data()["sandbox"], sandbox);
    visitor.get(&format!("{}/trust", page_of(&path))).await.shows(200, "May read /etcNo network");
    visitor.fill(&settings, "Save only", &[("sandbox.read", ""), ("noNetwork", "")]).await;
    assert_eq!(registry.get(&path).await.data()["sandbox"], Value::Null);
}

#[tokio::test]
async fn sharing_and_deadlines_are_edited() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let path =
        registry.create(with(command("a", "x", json!([])), json!({"callTimeoutSeconds": 5}))).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let settings = format!("{}/settings", page_of(&path));
    let refused = visitor.fill(&settings, "Save only", &[("connectTimeoutSeconds", "2m")]).await;
    assert!(refused.error_at("connectTimeoutSeconds").contains("whole number"));
    let typed =
        [("connectTimeoutSeconds", "120"), ("callTimeoutSeconds", ""), ("sharing", "everyone")];
    visitor.press(&refused, "Save only", &typed).await.shows(200, "Saved");
    let record = registry.get(&path).await.data();
    assert_eq!(json!(typed.map(|(name, _)| &record[name])), json!([120, null, "everyone"]));
}
