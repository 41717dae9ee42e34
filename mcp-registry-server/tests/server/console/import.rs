//! Adding servers from a pasted or dropped config file.

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::{Value, json};

use super::{api_path_of, transport, visitor::Visitor};
use crate::support::{Api, SERVERS, Storage, http_server};

async fn named(registry: &Api, name: &str) -> (String, Value) {
    let list = registry.get(&format!("{SERVERS}?name={name}")).await.data();
    let path = format!("{SERVERS}/{}", list["mcpServers"][0]["id"].as_str().expect(name));
    (path.clone(), registry.get(&path).await.data())
}

#[tokio::test]
async fn one_server_is_added_at_once_however_its_config_is_written() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let entry = r#"{"command": "npx", "args": ["x y"], "env": {"KEY": "s3cret\nline"}}"#;
    for config in [
        r#"{"mcpServers": {"a": ENTRY},}"#,
        "// .cursor/mcp.json\n{\"mcpServers\": {\"a\": ENTRY}} // ours",
        "/* ours */ {\"a\": ENTRY}",
        "```json\n{\"servers\": {\"a\": ENTRY}}\n```",
        "\u{200b}{\"a\": ENTRY}",
        "mcpServers: {\"a\": ENTRY}",
        "Here's ours - add it:\n```json\n{\"mcpServers\": {\"a\": ENTRY}}\n```\nThen set ${KEY}.",
        "// add this:\n\"a\": ENTRY,",
        "# .cursor/mcp.json\n{\"mcpServers\": {\"a\": ENTRY}}",
        "# add this:\n\n  \"a\": ENTRY",
        "/* it has no name */ ENTRY",
        "model = \"m\"\n[mcp_servers.a]\ncommand = 'npx'\nargs = ['x y']\nenv = { KEY = 's3cret' }",
    ] {
        let config = config.replace("ENTRY", entry);
        let form = visitor.fill("/", "More options", &[("pasted", "npx")]).await;
        let page = visitor.press(&form, "Add only", &[("command", &config)]).await;
        let path = api_path_of(&page.shows(200, "Saved").lacks("s3cret").path);
        let record = registry.get(&path).await.data();
        assert_eq!(
            json!([record["args"], record["envNames"]]),
            json!([["x y"], ["KEY"]]),
            "{config}"
        );
        registry.delete(&path).await.data();
    }
    let broken = visitor.fill("/", "Add and connect", &[("pasted", "{\n\"a\": oops}")]).await;
    assert!(broken.error_at("config").contains("line 2, column 6"));
    assert!(broken.form("Show its servers").value("config").contains("oops"));
}

#[tokio::test]
async fn a_config_without_a_name_takes_the_typed_one_or_that_of_its_host() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let config = r#"{"url": "https://mcp.wiki.example/mcp", "deniedTools": ["drop"]}"#;
    for (typed, name) in [("", "wiki"), ("ours", "ours")] {
        let typed = [("url", config), ("name", typed)];
        visitor.fill("/servers/new", "Add only", &typed).await.shows(200, "Saved");
        assert_eq!(named(&registry, name).await.1["deniedTools"], json!(["drop"]));
    }
}

#[tokio::test]
async fn what_was_typed_beside_a_config_is_kept() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let config = r#"{"wiki": {"url": "https://a.example/mcp", "deniedTools": ["drop"]}}"#;
    let typed = [("url", config), ("name", "ours"), ("pinned", "on"), ("deniedTools", "a, b")];
    visitor.fill("/servers/new", "Add only", &typed).await.shows(200, "Saved");
    let (_, record) = named(&registry, "ours").await;
    assert_eq!(json!([record["pinned"], record["deniedTools"]]), json!([true, ["a", "b", "drop"]]));

    let two = r#"{"b": {"url": "https://b.example"}, "c": {"url": "https://c.example"}}"#;
    let typed = [("url", two), ("pinned", "on"), ("headers", "X-Key: s3cret")];
    let preview = visitor.fill("/servers/new", "Add only", &typed).await;
    visitor.press(preview.shows(200, "Pinned"), "Add only", &[]).await.shows(400, "tick only one");
    visitor.press(&preview, "Add only", &[("take", "c")]).await.shows(200, "Saved");
    let (_, record) = named(&registry, "c").await;
    assert_eq!(json!([record["pinned"], record["headers"]]), json!([true, {"X-Key": "s3cret"}]));
}

#[tokio::test]
async fn a_file_is_shown_first_and_its_placeholders_are_filled_in() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().require_token("t0ken").tool(FakeTool::add("add"));
    registry.create(http_server("taken", "https://a.example", json!({}))).await;
    let config = json!({"mcpServers": {
        "docs": {"url": fake.url(), "headers": {"Authorization": "Bearer <YOUR_TOKEN>"}},
        "files": {
            "command": "no-such-program", "args": ["/path/to/folder"], "envFile": ".env",
            "env": {"KEY": "${PATH}", "OTHER": "your-key-here"}, "disabled": true,
        },
        "taken": {"command": "x"},
        "registry": {"url": format!("{}/mcp", registry.url), "headers": {"X-Key": "${KEY:-<KEY>}"}},
        "odd": {"type": "ws", "url": "wss://a.example"},
    }});
    let mut visitor = Visitor::signed_in(&registry).await;
    let typed = [("config", &*config.to_string())];
    let preview = visitor.fill("/servers/import", "Show its servers", &typed).await;
    for shown in ["taken Name in use", "this registry's own gateway", "Its type is none of"] {
        preview.shows(200, shown);
    }
    let refused = visitor.press(&preview, "Add and connect", &[]).await;
    assert_eq!(refused.error_at(&preview.field("Authorization")), "This is required.");
    assert_eq!(registry.get(SERVERS).await.data()["totalMcpServers"], 1);

    let values = [
        ("Authorization", "t0ken"),
        ("Argument 1", "/srv"),
        ("OTHER", "two"),
        ("PATH", "one"),
        (".env", "MODE=fast"),
    ];
    let values = values.map(|(label, value)| (preview.field(label), value));
    let values = Vec::from_iter(values.iter().map(|(name, value)| (&**name, *value)));
    visitor.press(&refused, "Add and connect", &values).await.shows(200, "The servers are added");
    assert_eq!(registry.get(SERVERS).await.data()["totalMcpServers"], 3);
    assert_eq!(named(&registry, "docs").await.1["connected"], true);
    let expected = mcp_core::StdioTransport::new("no-such-program").args(["/srv"]);
    let expected = expected.env("KEY", "one").env("OTHER", "two").env("MODE", "fast");
    assert_eq!(transport(&registry, &named(&registry, "files").await.0).await, expected.into());
}

#[tokio::test]
async fn a_placeholder_takes_its_own_part_or_the_whole_value() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let entry =
        json!({"url": "https://a.example/<TEAM>/mcp", "headers": {"X-Key": "Bearer <TOKEN>"}});
    let config = json!({"docs": entry}).to_string();
    for (url, key) in [("ops", "abc"), ("https://a.example/ops/mcp", "Bearer abc")] {
        let preview = visitor.fill("/servers/new", "Add only", &[("url", &config)]).await;
        let typed = [(&*preview.field("URL"), url), (&*preview.field("X-Key"), key)];
        visitor.press(&preview, "Add only", &typed).await.shows(200, "Saved");
        let (path, record) = named(&registry, "docs").await;
        assert_eq!(record["url"], "https://a.example/ops/mcp");
        assert_eq!(record["headers"], json!({"X-Key": "Bearer abc"}));
        registry.delete(&path).await.data();
    }
}

#[tokio::test]
async fn an_open_address_hides_neither_restrictions_nor_other_open_values() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    for (url, label, typed) in [
        ("${BASE}/mcp", "BASE", "https://a.example:8"),
        ("https://a.example:${PORT}/mcp", "PORT", "8"),
        ("https://<your-host>/mcp", "URL", "a.example:8"),
    ] {
        let headers = json!({"X-Key": "<YOUR_TOKEN>", "X-Team": "${TEAM:-ops}"});
        let config = json!({"docs": {"url": url, "headers": headers, "deniedTools": ["drop"]}});
        let preview =
            visitor.fill("/servers/new", "Add only", &[("url", &config.to_string())]).await;
        preview.shows(200, "Never drop").shows(200, "for the file’s default");
        let typed = [(&*preview.field(label), typed), (&*preview.field("X-Key"), "abc")];
        visitor.press(&preview, "Add only", &typed).await.shows(200, "Saved");
        let (path, record) = named(&registry, "docs").await;
        assert_eq!(record["url"], "https://a.example:8/mcp");
        assert_eq!(record["headers"], json!({"X-Key": "abc", "X-Team": "ops"}));
        registry.delete(&path).await.data();
    }
}

#[tokio::test]
async fn a_real_value_that_looks_like_a_placeholder_can_be_kept() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let config = r#"{"a": {"command": "x", "args": ["know-your-customer"]}}"#;
    let preview = visitor.fill("/servers/new", "Add only", &[("url", config)]).await;
    let refused = visitor.press(&preview, "Add only", &[]).await;
    let keep = format!("keep.{}", refused.shows(400, "Keep it as written").field("Argument 1"));
    visitor.press(&refused, "Add only", &[(&keep, "on")]).await.shows(200, "Saved");
    assert_eq!(named(&registry, "a").await.1["args"], json!(["know-your-customer"]));
}

#[tokio::test]
async fn edited_text_is_shown_before_it_is_added_and_the_ticks_stay() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let config = r#"{"a": {"command": "one"}, "b": {"command": "two"}}"#;
    let preview = visitor.fill("/servers/import", "Show its servers", &[("config", config)]).await;
    let edited = config.replace("one", "other");
    let again = visitor.press(&preview, "Add only", &[("config", &edited), ("take", "a")]).await;
    again.shows(200, "Nothing is added yet");
    visitor.press(&again, "Add only", &[]).await.shows(200, "Saved");
    assert_eq!(registry.get(SERVERS).await.data()["totalMcpServers"], 1);
    assert_eq!(named(&registry, "a").await.1["command"], "other");
}

#[tokio::test]
async fn a_mistake_beside_a_config_can_be_mended_where_it_was_made() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    for (field, mistake) in [("rate", "fast"), ("deniedTools", "a*"), ("sandbox.read", "docs")] {
        let config = json!({field: {"command": "x"}}).to_string();
        let typed = [("url", &*config), (field, mistake)];
        let refused = visitor.fill("/servers/new", "Add only", &typed).await;
        refused.shows(400, "Add a server");
        visitor.press(&refused, "Add only", &[(field, "")]).await.shows(200, "Saved");
    }
}

#[tokio::test]
async fn every_sample_that_import_reads_is_shown() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/../mcp-core/tests/core/config/samples");
    for file in std::fs::read_dir(samples).unwrap().map(Result::unwrap) {
        let (text, name) = (std::fs::read_to_string(file.path()).unwrap(), file.file_name());
        let dropped = [("config", &*text), ("fileName", name.to_str().unwrap())];
        let preview = visitor.fill("/", "Add and connect", &dropped).await;
        let unusable =
            preview.shows(200, "Nothing is added yet").text().matches("Cannot be").count();
        assert_eq!(unusable, usize::from(name == "zed.settings.jsonc"), "{}", preview.text());
    }
}
