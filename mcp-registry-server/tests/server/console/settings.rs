//! A server's settings.

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::{Value, json};

use super::{api_path_of, command, page_of, visitor::Visitor};
use crate::support::{Storage, http_server, with};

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
