//! What becomes of stored secrets when a server is edited.

use mcp_testkit::FakeServer;
use serde_json::json;

use super::{command, page_of, transport, visitor::Visitor};
use crate::support::{Storage, http_server, with};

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
