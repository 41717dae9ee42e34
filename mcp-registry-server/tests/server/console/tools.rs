//! Trying a tool, and approving a changed one.

use mcp_testkit::{FakeServer, FakeTool, Reply, samples};
use serde_json::json;

use super::{api_path_of, connected, page_of, visitor::Visitor};
use crate::support::{Storage, http_server};

const SCHEMA: &str = r##"{"name":"echo","inputSchema":{"type":"object","required":["text","count"],
    "$defs":{"size":{"enum":["s","m",9007199254740993]},"loop":{"$ref":"#/$defs/loop"}},
    "properties":{
        "text":{"type":"string"},
        "count":{"type":"integer"},
        "ratio":{"type":["number","null"],"default":0.5},
        "exact":{"type":"boolean"},
        "size":{"anyOf":[{"$ref":"#/$defs/size"},{"type":"null"}],"description":"How large"},
        "note":{"allOf":[{"$ref":"#/properties/text"}]},
        "a b\"c":{"type":"array"},
        "token":{"$ref":"#/$defs/loop"}}}}"##;

#[tokio::test]
async fn the_form_follows_the_schema_and_sends_exactly_what_was_typed() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake =
        FakeServer::new().tool(FakeTool::echo("echo").raw_definition(SCHEMA.replace('\n', "")));
    let server = connected(&registry, "docs", &fake).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let form = visitor.get(&format!("{server}/tool?name=echo")).await;
    form.shows(200, "Not set s m 9007199254740993 How large").shows(200, "Default: 0.5");

    let cases: [(&[_], _); 4] = [
        (&[("argument.count", "0")], r#"{"text":"","count":0}"#),
        (
            &[
                ("argument.count", "-123456789012345678901234567890"),
                ("argument.ratio", "0.10000000000000000001"),
                ("argument.size", "9007199254740993"),
            ],
            r#"{"text":"","count":-123456789012345678901234567890,"ratio":0.10000000000000000001,"size":9007199254740993}"#,
        ),
        (
            &[
                ("argument.text", "\n two\nlines "),
                ("argument.count", " +007 "),
                ("argument.ratio", "-.5"),
                ("argument.exact", "false"),
                ("argument.note", "12"),
            ],
            r#"{"text":"\n two\nlines ","count":7,"ratio":-0.5,"exact":false,"note":"12"}"#,
        ),
        (
            &[
                ("argument.count", "1"),
                ("null.argument.ratio", "on"),
                ("null.argument.size", "on"),
                ("argument.a%20b%22c", "[1e40]"),
                ("argument.token", "true"),
            ],
            r#"{"text":"","count":1,"ratio":null,"size":null,"a b\"c":[1e40],"token":true}"#,
        ),
    ];
    for (typed, sent) in cases {
        let result = visitor.press(&form, "Call tool", typed).await;
        assert_eq!(fake.calls().last().unwrap().raw_arguments(), sent);
        visitor.press(result.shows(200, "Success"), "Call tool", &[]).await;
        assert_eq!(fake.calls().last().unwrap().raw_arguments(), sent, "the input is kept");
    }

    let calls = fake.calls().len();
    for (name, typed, problem) in [
        ("argument.count", "", "is required"),
        ("argument.count", "1.5", "whole number"),
        ("argument.ratio", "1,5", "must be a number"),
        ("argument.ratio", "--1", "must be a number"),
        ("argument.a%20b%22c", "[1,", "not valid JSON"),
    ] {
        let refused =
            visitor.press(&form, "Call tool", &[("argument.count", "1"), (name, typed)]).await;
        assert!(refused.error_at(name).contains(problem), "{typed}");
    }
    let editor = visitor.press(&form, "Write JSON instead", &[]).await;
    assert_eq!(
        visitor.press(&editor, "Call tool", &[("json", "[]")]).await.error_at("json"),
        "This must be an object."
    );
    assert_eq!(fake.calls().len(), calls);
    visitor.press(&editor, "Call tool", &[("json", r#"{"other":18446744073709551617}"#)]).await;
    assert_eq!(fake.calls()[calls].raw_arguments(), r#"{"other":18446744073709551617}"#);
}

#[tokio::test]
async fn every_kind_of_result_is_shown_and_none_becomes_a_link_or_a_document() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let media = json!({"content": [
        {"type": "image", "mimeType": "image/png", "data": "iVBORw=="},
        {"type": "image", "mimeType": "image/svg+xml", "data": "PHN2Zy8+"},
        {"type": "resource_link", "uri": "javascript:alert(1)", "name": "link"},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "embedded \u{1b}[31m"}},
        {"type": "resource", "resource": {"uri": "file:///a.html", "mimeType": "text/html", "blob": "PGI+"}},
    ]});
    let fake = FakeServer::new()
        .tools(samples::odd_results())
        .tools(samples::awkward_schemas())
        .tool(FakeTool::raw_result("media", media.to_string()))
        .tool(FakeTool::from_fn("locked", |_| Reply::error_with(-32042, "no", json!({"until": 5}))))
        .tool(samples::large_result(5_000_000));
    let server = connected(&registry, "docs", &fake).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let mut call = async |name: &str| {
        visitor.fill(&format!("{server}/tool?name={name}"), "Call tool", &[]).await
    };

    for (name, shown) in [
        ("is_error", "The tool reported an error"),
        ("structured_only", "Structured content { \"sum\": 12 }"),
        ("locked", "JSON-RPC error -32042 Its data{ \"until\": 5 }"),
        ("nothing", "The tool returned no content"),
        ("mixed_content", "Other content { \"type\": \"hologram\""),
        ("wide_numbers", "\"odd\": 9007199254740993, \"wide\": 123456789012345678901234567890"),
        ("any_of", "A JSON object, which is sent exactly"),
    ] {
        call(name).await.shows(200, shown);
    }
    assert!(
        call("mixed_content")
            .await
            .html
            .contains("<audio controls src=\"data:audio/wav;base64,UklGRg==\">")
    );
    let media = call("media").await;
    assert!(media.html.contains("<img src=\"data:image/png;base64,iVBORw==\""));
    media.shows(200, r"embedded \u{1b}[31m").shows(200, "javascript:alert(1)");
    media.lacks("=\"javascript:").lacks("data:image/svg").lacks("data:text/html");
    let large = call("large").await;
    assert!(large.shows(200, "4,800,000 more bytes").html.len() < 500_000);

    fake.stop().await;
    call("nothing").await.shows(200, "The call failed");
}

#[tokio::test]
async fn a_visitor_can_supply_the_headers_that_a_server_leaves_to_its_callers() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let whoami =
        FakeTool::from_fn("whoami", |call| Reply::text(format!("I am {}", call.token().unwrap())));
    let fake = FakeServer::new().require_token("ann").tool(whoami);
    let path = registry
        .create(http_server("docs", &fake.url(), json!({"userHeaders": ["Authorization"]})))
        .await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let own = [("header.Authorization", "Bearer ann")];
    let tool = visitor.fill(&page_of(&path), "Connect", &own).await.link("whoami");
    visitor.fill(&tool, "Call tool", &[]).await.shows(200, "needs your own credential");
    visitor.fill(&tool, "Call tool", &own).await.shows(200, "I am ann");
}

#[tokio::test]
async fn a_change_is_approved_only_as_it_was_shown() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let tool = |name, description| FakeTool::text(name, "done").description(description);
    let fake = FakeServer::new().tool(tool("read", "Reads a file."));
    let server = connected(&registry, "docs", &fake).await;
    let path = api_path_of(&server);
    registry.put(&path, json!({"pinned": true})).await.data();
    fake.set_tool(tool("read", "Reads any file.\u{e0041}"));
    registry.connect(&path).await;

    let mut visitor = Visitor::signed_in(&registry).await;
    visitor.get("/servers").await.shows(200, "1 to review");
    let changes = visitor.get(&format!("{server}/changes")).await;
    changes.shows(200, r"description Before: Reads a file. After: Reads any file.\u{e0041}");
    assert!(changes.html.contains("Reads <mark>any</mark> "));
    let trial = format!("{server}/tool?name=read");
    visitor
        .fill(&trial, "Call tool", &[])
        .await
        .shows(200, "Held for review")
        .shows(200, "The call failed");

    fake.set_tool(tool("write", "Writes a file."));
    registry.connect(&path).await;
    let stale = visitor.press(&changes, "Approve", &[]).await;
    stale.shows(409, "nothing was approved").shows(409, "2 changes to review");
    visitor
        .press(&stale, "Approve", &[])
        .await
        .shows(200, "1 change to review")
        .shows(200, "approved 1 change");
    visitor.fill(&trial, "Call tool", &[]).await.shows(200, "Success");

    fake.remove_tool("read");
    registry.connect(&path).await;
    let question = visitor.get(&changes.path).await.link("Approve all…");
    let question = visitor.get(&question).await;
    question.shows(200, "Approve all 2 changes").shows(200, "read, write");
    visitor.press(&question, "Approve", &[]).await.shows(200, "Nothing awaits approval");
}

#[tokio::test]
async fn an_approval_can_be_withdrawn() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::text("old", "done"));
    let server = connected(&registry, "docs", &fake).await;
    registry.put(&api_path_of(&server), json!({"pinned": true})).await.data();
    fake.set_tool(FakeTool::text("new", "done"));
    registry.connect(&api_path_of(&server)).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let approved = visitor.fill(&format!("{server}/changes"), "Approve", &[]).await;
    let trial = |tool| format!("{server}/tool?name={tool}");
    visitor.fill(&trial("new"), "Call tool", &[]).await.shows(200, "Success");

    let withdrawn =
        visitor.fill(&approved.shows(200, "Approved new").link("Withdraw…"), "Withdraw", &[]).await;
    withdrawn.shows(200, "1 change to review").shows(200, "withdrew the approval of 1 change");
    visitor.fill(&trial("new"), "Call tool", &[]).await.shows(200, "The call failed");
    let old = visitor.fill(&trial("old"), "Call tool", &[]).await;
    let question = old.shows(200, "Success").link("Withdraw its approval…");
    visitor.fill(&question, "Withdraw", &[]).await.shows(200, "2 changes to review");
    assert_eq!(fake.calls().len(), 2);
}

#[tokio::test]
async fn a_diff_never_shows_two_lines_that_look_the_same() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let schema =
        r#"{"name":"t","description":"TEXT","inputSchema":{"type":"object","title":"\u691c"}}"#;
    let tool = |text: &str| FakeTool::echo("t").raw_definition(schema.replace("TEXT", text));
    let fake = FakeServer::new().tool(tool(r"a\nb"));
    let server = connected(&registry, "docs", &fake).await;
    registry.put(&api_path_of(&server), json!({"pinned": true})).await.data();
    let mut visitor = Visitor::signed_in(&registry).await;
    visitor.get(&format!("{server}/tool?name=t")).await.shows(200, r#""title": "検""#);

    let hidden =
        "\u{200c}\u{200d}\u{ad}\u{fe0f}\u{e0100}\u{34f}\u{3164}\u{2800}\u{a0}\u{2028}\u{61c}";
    let cases =
        hidden.chars().map(|c| (format!(r"a\n{c}b"), format!("After: a {}b", c.escape_unicode())));
    for (text, shown) in cases.chain([(r"a\r\nb".into(), r#"After: "a\r\nb""#.into())]) {
        fake.set_tool(tool(&text));
        registry.connect(&api_path_of(&server)).await;
        visitor.get(&format!("{server}/changes")).await.shows(200, &shown);
    }
}

#[tokio::test]
async fn typed_arguments_survive_a_change_of_view_and_of_schema() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let tool = |flag: &str| {
        let properties = json!({"path": {"type": "string"}, flag: {"type": "boolean"}});
        FakeTool::echo("wipe").input_schema(json!({"type": "object", "properties": properties}))
    };
    let fake = FakeServer::new().tool(tool("dry_run"));
    let server = connected(&registry, "docs", &fake).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let typed = [("argument.path", "/tmp"), ("argument.dry_run", "true")];
    let json =
        visitor.fill(&format!("{server}/tool?name=wipe"), "Write JSON instead", &typed).await;
    assert_eq!(
        json.form("Call tool").value("json"),
        "{\n  \"path\": \"/tmp\",\n  \"dry_run\": true\n}"
    );
    let unfit = visitor.press(&json, "Use the form", &[("json", r#"{"other": 1}"#)]).await;
    assert!(unfit.error_at("json").contains("other"));
    let form = visitor.press(&json, "Use the form", &[]).await;
    assert!(typed.iter().all(|(name, value)| form.form("Call tool").value(name) == *value));

    fake.set_tool(tool("dryRun"));
    registry.connect(&api_path_of(&server)).await;
    visitor.press(&json, "Call tool", &[]).await.shows(409, "nothing was sent");
    let stale = visitor.press(&form, "Call tool", &[]).await;
    stale.shows(409, "nothing was sent").shows(409, "would not be sent: dry_runtrue");
    assert!(fake.calls().is_empty());
    visitor.press(&stale, "Call tool", &[("argument.dryRun", "true")]).await.shows(200, "Success");
    assert_eq!(fake.calls()[0].raw_arguments(), r#"{"path":"/tmp","dryRun":true}"#);
}

#[tokio::test]
async fn an_editor_sees_which_tools_are_mended_or_left_out_without_connecting_again() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let odd = FakeTool::echo("odd").input_schema(json!({}));
    let fake = FakeServer::new().tools([odd, FakeTool::echo("bad").raw_definition("7")]);
    let path = connected(&registry, "s", &fake).await;
    for (role, is_told) in [("editor", true), ("caller", false)] {
        let page = Visitor::signed_in(&registry.as_role(role).await).await.get(&path).await;
        for words in ["The gateway mends", "1 of its tools cannot be used"] {
            assert_eq!(page.text().contains(words), is_told, "{role}: {words}");
        }
    }
}

#[tokio::test]
async fn connecting_does_not_invite_a_call_of_tools_that_are_held() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::add("add"));
    let path = registry.create(http_server("s", &fake.url(), json!({"pinned": true}))).await;
    let page = Visitor::signed_in(&registry).await.fill(&page_of(&path), "Connect", &[]).await;
    page.shows(200, "await approval under Changes").lacks("Pick a tool");
}
