//! Who may make the registry launch a command or reach its own network, and where secrets go.

use mcp_testkit::{FakeOAuth, FakeServer, FakeTool};
use serde_json::{Value, json};

use crate::support::{Api, Storage, http_server, stdio_server, with};

const SECRET: &str = "the-client-secret";

on_both_databases!(an_editors_command_waits_for_an_operator);

fn adder() -> FakeServer {
    FakeServer::new().tool(FakeTool::add("add"))
}

fn with_oauth(url: &str, config: Value) -> Value {
    let config = with(json!({"clientId": "app", "clientSecret": SECRET}), config);
    http_server("oauth", url, json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": config}))
}

/// Connects, and checks the stage that fails: `None` if none may.
async fn check(api: &Api, path: &str, stage: Option<&str>) {
    let verdict = api.connect(path).await;
    assert_eq!(verdict["stage"].as_str(), stage, "{}", verdict["error"]);
    assert_eq!(verdict["connected"], stage.is_none());
}

async fn trust(operator: &Api, path: &str) {
    let revision = operator.get(path).await.data()["revision"].take();
    operator.post(&format!("{path}/trust"), json!({"revision": revision})).await.data();
}

async fn an_editors_command_waits_for_an_operator(storage: Storage) {
    let (operator, server) = (storage.start().await, adder());
    let editor = operator.as_role("editor").await;
    let path = editor.create(stdio_server("files", &server)).await;
    let (id, trust) = (path.rsplit('/').next().unwrap(), format!("{path}/trust"));
    let error = editor.connect(&path).await["error"].take();
    let command = format!("`mcp-registry trust {id} --project ");
    assert!(error.as_str().unwrap().contains(&command), "{error}");

    editor.put(&path, json!({"description": "edited after it was shown"})).await.data();
    operator.post(&trust, json!({"revision": 1})).await.error(409);
    check(&operator, &path, Some("trust")).await;
    assert!(server.children().is_empty());

    let trusted = operator.post(&trust, json!({"revision": 2})).await.data();
    assert_eq!(operator.post(&trust, json!({"revision": 2})).await.data(), trusted);
    check(&editor, &path, None).await;

    editor.put(&path, json!({"cwd": "/"})).await.data();
    operator.post(&trust, json!({"revision": 2})).await.error(409);
}

#[tokio::test]
async fn a_target_is_trusted_only_while_all_of_it_came_from_operators() {
    let storage = Storage::sqlite();
    let operator = storage.start().await;
    let editor = operator.as_role("editor").await;
    let command = json!({"command": "run", "args": ["a"], "env": {"K": "v"}, "cwd": "/srv"});
    let stdio = with(json!({"name": "stdio", "transport": "STDIO"}), command);
    let http = with_oauth("https://example.com/mcp", json!({"tokenUrl": "https://example.com/t"}));
    let edits = [
        (&stdio, json!({"command": "other"})),
        (&stdio, json!({"args": ["b"]})),
        (&stdio, json!({"env": {"K": "w"}})),
        (&stdio, json!({"cwd": "/tmp"})),
        (&http, json!({"url": "https://example.com/other"})),
        (&http, json!({"authConfig": {"tokenUrl": "https://example.com/other"}})),
    ];
    for (whole, edit) in edits {
        let path = operator.create(whole.clone()).await;
        let check = async |by: &Api, update: &Value, trusted: bool| {
            let record = by.put(&path, update.clone()).await.data();
            assert_eq!(record["trusted"], trusted, "after {update}, in the case of {edit}");
        };
        check(&editor, &json!({"description": "d"}), true).await;
        check(&editor, whole, true).await;
        check(&operator, &edit, true).await;
        check(&editor, whole, false).await;
        check(&operator, &json!({"description": "e"}), false).await;
        check(&operator, &edit, false).await;
        check(&operator, whole, true).await;
        check(&editor, &edit, false).await;
        operator.delete(&path).await.data();
    }
}

#[tokio::test]
async fn a_private_address_needs_trust_or_an_allowed_network() {
    let (mut storage, server) = (Storage::sqlite(), adder());
    let operator = storage.start().await;
    let editor = operator.as_role("editor").await;
    let path = editor.create(http_server("local", &server.url(), json!({}))).await;
    check(&editor, &path, Some("trust")).await;
    assert_eq!(server.connections(), 0);

    storage.config.allow_networks = vec!["127.0.0.1/32".parse().unwrap()];
    check(&storage.start().await.with_key(&editor.key), &path, None).await;
}

#[tokio::test]
async fn a_server_first_found_on_an_open_network_never_leads_to_a_private_one() {
    let (mut storage, server) = (Storage::sqlite(), adder());
    let where_it_is_private = storage.start().await;
    storage.config.allow_networks = vec!["127.0.0.1/32".parse().unwrap()];
    let where_it_is_open = storage.start().await;
    let path = where_it_is_open.create(http_server("moves", &server.url(), json!({}))).await;
    check(&where_it_is_open, &path, None).await;
    check(&where_it_is_private, &path, Some("trust")).await;
    trust(&where_it_is_private, &path).await;
    check(&where_it_is_private, &path, None).await;
}

#[tokio::test]
async fn callers_headers_follow_a_move_only_once_it_is_trusted() {
    let mut storage = Storage::sqlite();
    storage.config.allow_networks = vec!["127.0.0.1/32".parse().unwrap()];
    let operator = storage.start().await;
    let (editor, old, new) = (operator.as_role("editor").await, adder(), adder());
    let user_headers = json!({"userHeaders": ["Authorization"]});
    let path = editor.create(http_server("mail", &old.url(), user_headers.clone())).await;
    check(&editor, &path, None).await;

    editor.put(&path, json!({"url": new.url(), "userHeaders": null})).await.data();
    editor.put(&path, user_headers).await.data();
    check(&editor, &path, Some("trust")).await;
    assert_eq!(new.connections(), 0);
    trust(&operator, &path).await;
    check(&editor, &path, None).await;
}

#[tokio::test]
async fn callers_headers_follow_a_name_to_another_server_only_once_it_is_trusted() {
    let mut storage = Storage::sqlite();
    storage.config.allow_networks = vec!["127.0.0.1/32".parse().unwrap()];
    let operator = storage.start().await;
    let (editor, old, new) = (operator.as_role("editor").await, adder(), adder());
    let personal =
        |name: &str, url: &str| http_server(name, url, json!({"userHeaders": ["Authorization"]}));

    editor.delete(&operator.create(personal("mail", &old.url())).await).await.data();
    let recreated = editor.create(personal("mail", &new.url())).await;

    let moved_aside = operator.create(personal("chat", &old.url())).await;
    let renamed = editor.create(personal("other", &new.url())).await;
    editor.put(&moved_aside, json!({"name": "aside"})).await.data();
    editor.put(&renamed, json!({"name": "chat"})).await.data();

    let exported = operator.create(personal("wiki", &old.url())).await;
    let named_by_id =
        editor.create(personal(exported.rsplit('/').next().unwrap(), &new.url())).await;
    editor.delete(&exported).await.data();

    for path in [&recreated, &renamed, &named_by_id] {
        check(&editor, path, Some("trust")).await;
    }
    assert_eq!(new.connections(), 0);
    trust(&operator, &recreated).await;
    check(&editor, &recreated, None).await;
}

#[tokio::test]
async fn env_reaches_only_the_command_that_it_was_entered_for() {
    let storage = Storage::sqlite();
    let (operator, server) = (storage.start().await, adder());
    let directory = storage.directory().canonicalize().unwrap();
    let mut input = with(stdio_server("files", &server), json!({"cwd": directory}));
    input["env"]["TOKEN"] = "for-this-command".into();
    let path = operator.create(input.clone()).await;
    check(&operator, &path, None).await;
    let child = server.children().remove(0);
    assert_eq!((&*child.env["TOKEN"], child.cwd), ("for-this-command", directory));

    input["args"].as_array_mut().unwrap().push("another-package".into());
    operator.put(&path, json!({"args": input["args"]})).await.data();
    trust(&operator, &path).await;
    check(&operator, &path, Some("credentials")).await;
    assert_eq!(server.children().len(), 1);
    operator.put(&path, json!({"env": input["env"]})).await.data();
    check(&operator, &path, None).await;
}

#[tokio::test]
async fn a_client_secret_reaches_only_the_destination_that_it_was_entered_for() {
    let storage = Storage::sqlite();
    let operator = storage.start().await;
    let [oauth, other_oauth] = [(); 2].map(|()| FakeOAuth::new().client("app", SECRET));
    let (server, other) = (adder().require_oauth(&oauth), adder().require_oauth(&other_oauth));
    let path = operator.create(with_oauth(&server.url(), json!({}))).await;
    check(&operator, &path, None).await;
    check(&operator, &path, None).await;
    assert_eq!(oauth.issued().len(), 2, "each attempt gets a fresh token");

    let new_token_url = json!({"authConfig": {"tokenUrl": other_oauth.token_url()}});
    for moved in [json!({"url": other.url()}), new_token_url] {
        operator.put(&path, moved).await.data();
        check(&operator, &path, Some("credentials")).await;
        let back =
            json!({"url": format!("{}/v2", server.origin()), "authConfig": {"tokenUrl": null}});
        operator.put(&path, back).await.data();
        check(&operator, &path, None).await;
    }
    assert!(other_oauth.http_requests().is_empty());

    operator
        .put(&path, json!({"url": other.url(), "authConfig": {"clientSecret": SECRET}}))
        .await
        .data();
    check(&operator, &path, None).await;
}

#[tokio::test]
async fn a_client_secret_stays_with_the_issuer_that_first_received_it() {
    let storage = Storage::sqlite();
    let operator = storage.start().await;
    let (refusing, second) = (FakeOAuth::new(), FakeOAuth::new().client("app", SECRET));
    let server = adder().require_oauth(&refusing);
    let path = operator.create(with_oauth(&server.url(), json!({}))).await;
    check(&operator, &path, Some("token")).await;

    let _server = server.require_oauth(&second);
    check(&operator, &path, Some("token")).await;
    assert!(second.token_requests().is_empty());
    operator.put(&path, json!({"authConfig": {"clientSecret": SECRET}})).await.data();
    check(&operator, &path, None).await;
}

#[tokio::test]
async fn azure_tokens_come_from_the_configured_authority_for_the_entered_tenant() {
    let azure = FakeOAuth::azure("example.com").client("app", SECRET);
    let server = adder().require_oauth(&azure);
    let mut storage = Storage::sqlite();
    storage.config.azure_authority = Some(azure.origin().parse().unwrap());
    let operator = storage.start().await;
    let config = json!({"tenantId": "example.com", "scope": "api://tools/.default"});
    let input = with(with_oauth(&server.url(), config), json!({"authType": "AZURE_AD"}));
    let path = operator.create(input).await;
    check(&operator, &path, None).await;
    operator.put(&path, json!({"authConfig": {"tenantId": "example.org"}})).await.data();
    check(&operator, &path, Some("credentials")).await;
}

#[tokio::test]
async fn an_editor_may_narrow_a_sandbox_but_not_widen_it() {
    let storage = Storage::sqlite();
    let operator = storage.start().await;
    let editor = operator.as_role("editor").await;
    let sandbox = json!({"read": ["/a"], "write": ["/b"], "network": false});
    let edits = [
        (json!({"read": ["/a", "/b"], "network": false}), true),
        (json!({"read": ["/a"], "write": ["/b"]}), false),
        (json!({"write": ["/a", "/b"], "network": false}), false),
        (json!({"read": ["/a", "/c"], "network": false}), false),
        (json!({"network": false}), false),
        (Value::Null, false),
    ];
    for (edit, stays_trusted) in edits {
        let new = json!({"name": "a", "transport": "STDIO", "command": "run", "sandbox": sandbox});
        let path = operator.create(new).await;
        let record = editor.put(&path, json!({"sandbox": edit})).await.data();
        assert_eq!(record["trusted"], stays_trusted, "{edit}");
        operator.delete(&path).await.data();
    }
}

#[tokio::test]
async fn a_variable_that_can_choose_what_runs_is_never_trusted_unseen() {
    let storage = Storage::sqlite();
    let operator = storage.start().await;
    let editor = operator.as_role("editor").await;
    let env = json!({"NODE_OPTIONS": "--require=/srv/hook.js", "API_TOKEN": SECRET});
    let path = editor
        .create(json!({"name": "a", "transport": "STDIO", "command": "run", "env": env}))
        .await;
    assert!(!editor.get(&path).await.text.contains("hook.js"));
    let trust = format!("{path}/trust");
    assert!(operator.post(&trust, Value::Null).await.error(400).contains("envToReview"));

    let shown = operator.get(&path).await.data();
    assert_eq!(shown["envToReview"], json!({"NODE_OPTIONS": "--require=/srv/hook.js"}));
    let trusted = operator.post(&trust, json!({"revision": shown["revision"]})).await.data();
    assert_eq!((&trusted["trusted"], &trusted["envToReview"]), (&json!(true), &Value::Null));
}
