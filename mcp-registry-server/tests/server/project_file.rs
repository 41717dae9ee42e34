//! `dump` and `apply`.

use serde_json::{Value, json};

use crate::support::{Api, Reply, SERVERS, Storage, http_server, with};

on_both_databases!(
    a_dump_rebuilds_its_project_and_holds_no_secret,
    a_file_is_applied_whole_or_not_at_all
);

const URL: &str = "https://mcp.example.com/mcp";

impl Api {
    async fn dump(&self) -> String {
        self.get("/v2/dump").await.data()["text"].as_str().unwrap().into()
    }

    async fn apply(&self, text: &str, options: Value) -> Reply {
        self.post("/v2/apply", with(json!({"text": text}), options)).await
    }
}

impl Reply {
    fn steps(&self) -> String {
        let step = |it: &Value| format!("{} {}", it["action"], it["name"]).replace('"', "");
        Vec::from_iter(self.data()["steps"].as_array().unwrap().iter().map(step)).join(", ")
    }
}

async fn a_dump_rebuilds_its_project_and_holds_no_secret(storage: Storage) {
    let registry = storage.start().await;
    let oauth = json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": {"clientId": "id", "clientSecret": "s3cret-1"}});
    let policies = json!({
        "description": "Costs $${a} or ${b}\n\"now\"\u{200b}\u{7f}", "headers": {"X-Key": "s3cret-2"}, "pinned": true,
        "allowedTools": [], "userHeaders": ["X-Own"], "rate": "5/s",
    });
    registry.create(http_server("a b", &format!("{URL}?token=s3cret-3"), policies)).await;
    registry.create(http_server("oauth", URL, oauth)).await;
    let command = json!({
        "name": "files", "transport": "STDIO", "command": "npx", "args": ["-y", "files", "--api-key", "s3cret-4"],
        "env": {"TOKEN": "s3cret-5", "EMPTY": ""}, "sandbox": {"read": ["/srv"], "network": false},
    });
    registry.create(command).await;
    let grants = json!([{"server": "a b", "tools": ["x"]}, {"server": "files"}]);
    let group = json!({"name": "team", "servers": grants, "rate": "9/min", "claims": ["Eng"], "emails": ["*@example.com"]});
    registry.post("/v2/groups", group).await.data();
    registry.post("/v2/groups", json!({"name": "admins", "role": "operator"})).await.data();

    let text = registry.dump().await;
    assert!(!text.contains("s3cret"));
    insta::allow_duplicates! { insta::assert_snapshot!(text); }
    let variables = json!({"variables": {
        "MCP_SECRET_OAUTH_CLIENTSECRET": "s3cret-1", "MCP_SECRET_A_B_X_KEY": "s3cret-2", "MCP_SECRET_A_B_URL_1": "s3cret-3",
        "MCP_SECRET_FILES_ARGS_1": "s3cret-4", "MCP_SECRET_FILES_TOKEN": "s3cret-5",
    }});
    assert_eq!(registry.apply(&text, variables.clone()).await.steps(), "");
    assert_eq!(registry.apply(&text, json!({"keepSecrets": true})).await.steps(), "");
    assert!(registry.apply(&text, json!({})).await.error(400).contains("`MCP_SECRET_A_B_URL_1`"));

    let elsewhere = Storage::sqlite();
    let copy = elsewhere.start().await;
    let applied = copy.apply(&text, variables.clone()).await;
    assert!(!applied.text.contains("s3cret"));
    assert_eq!(
        applied.steps(),
        "server.create a b, server.create files, server.create oauth, group.create admins, group.create team"
    );
    assert_eq!(copy.dump().await, text);
    assert_eq!(copy.apply(&text, variables).await.steps(), "");
    assert_eq!(copy.events("").await.len(), 5);
}

async fn a_file_is_applied_whole_or_not_at_all(storage: Storage) {
    let (registry, other) = (storage.start().await, storage.start().await);
    let server = |name| format!("[servers.{name}]\nurl = '{URL}'\n");
    let first = server("a") + "pinned = true\n" + &server("b") + "[groups.g]\nservers = ['a']\n";
    registry.apply(&first, json!({})).await.data();
    let (before, second) = (registry.dump().await, server("a") + &server("c"));
    registry
        .apply(&format!("{second}[groups.g]\nservers = ['b']"), json!({"prune": true}))
        .await
        .error(400);
    let editor = registry.as_role("editor").await;
    assert!(editor.apply(&second, json!({"prune": true})).await.error(403).contains("group `g`"));
    editor.apply(&format!("{second}[groups.g]\nallServers = true"), json!({})).await.error(403);
    assert_eq!(editor.apply(&first, json!({"prune": true})).await.steps(), "");
    registry.apply("", json!({"prune": true})).await.error(409);

    let plan = registry.apply(&second, json!({"dryRun": true})).await;
    assert_eq!(plan.steps(), "server.update a, server.create c");
    assert_eq!(plan.data()["unlisted"], json!(["servers.b", "groups.g"]));
    registry.apply(&second, json!({"prune": true, "plan": plan.data()["digest"]})).await.error(409);
    assert_eq!(registry.dump().await, before);

    assert_eq!(other.get(SERVERS).await.data()["mcpServers"][1]["name"], "b");
    let pruned = registry.apply(&second, json!({"prune": true})).await;
    assert_eq!(pruned.steps(), "server.update a, server.create c, server.delete b, group.delete g");
    let has_heard = async || other.get(SERVERS).await.data()["mcpServers"][1]["name"] == "c";
    crate::support::eventually("the other replica hears of it", has_heard).await;
}

#[tokio::test]
async fn a_mistake_is_named_with_its_line() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    for (last_line, expected) in [
        ("denyTools = ['s3cret']", "`servers.a.denyTools` is not a known key"),
        (
            "authConfig.clientSecert = 's3cret'",
            "`servers.a.authConfig.clientSecert` is not a known key",
        ),
        ("sandbox.netwrok = false", "`servers.a.sandbox.netwrok` is not a known key"),
        ("pinned = 's3cret'", "`servers.a.pinned` must be a boolean"),
        ("rate = '60'", "`servers.a.rate` must be 1 or more calls per"),
        ("env.A = 's3cret'", "`servers.a.env` has no effect"),
        ("headers.A = '${UNSET}'", "`servers.a.headers.A` needs the variable `UNSET`"),
        ("headers.A = '${env:A}'", "`servers.a.headers.A` has a `${`"),
        ("headers.A = s3cret", "not valid TOML"),
        ("name = 'b'", "`servers.a.name` is not needed"),
        ("[server.b]", "`server` is not a known key"),
        ("[servers.b]", "`servers.b` needs a `url` or a `command`"),
        ("[groups]\ng.rat = '1/s'", "`groups.g.rat` is not a known key"),
        ("[groups.g]\ntools.b = ['x']", "`groups.g.tools.b` names `b`, which is no server"),
    ] {
        let text = format!("[servers.a]\nurl = '{URL}'\n{last_line}");
        let error = registry.apply(&text, json!({})).await.error(400);
        let expected = format!("line {}: {expected}", text.lines().count());
        assert!(error.starts_with(&expected) && !error.contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn a_file_gets_nobody_a_secret_or_trust() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let editor = registry.as_role("editor").await;
    let command = |name| json!({"name": name, "transport": "STDIO", "command": "run", "env": {"KEY": "s3cret"}});
    let path = editor.create(command("a-b")).await;
    let (text, keep) = (editor.dump().await, json!({"keepSecrets": true}));

    let moved = format!("{text}description = \"${{MCP_SECRET_A_B_KEY}}\"");
    assert!(editor.apply(&moved, keep.clone()).await.error(400).contains("needs the variable"));
    let redirected = text.replace("\"run\"", "\"other\"");
    assert!(
        editor.apply(&redirected, keep.clone()).await.error(400).contains("all of its variables")
    );

    let pinned = format!("{text}pinned = true");
    let with_secret = json!({"variables": {"MCP_SECRET_A_B_KEY": "s3cret"}});
    assert_eq!(registry.apply(&pinned, with_secret).await.steps(), "server.update a-b");
    assert_eq!(registry.get(&path).await.data()["trusted"], false);

    let guess = json!({"dryRun": true, "variables": {"MCP_SECRET_A_B_KEY": "guess"}});
    for _ in 0..10 {
        editor.apply(&text, guess.clone()).await.data();
    }
    editor.apply(&text, guess).await.error(429);

    editor.create(command("a_b")).await;
    assert!(!editor.dump().await.contains("${MCP_SECRET_A_B_KEY}"), "neither gets the shared name");
}
