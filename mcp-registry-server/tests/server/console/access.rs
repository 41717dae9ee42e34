//! Signing in and out, roles, projects, keys, and requests from elsewhere.

use http::Method;
use mcp_registry_server::{Registry, router};
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use super::{connected, id_in, page_of, visitor::Visitor};
use crate::support::{OPERATOR_KEY, SERVERS, Storage, eventually, http_server};

on_both_databases!(a_sign_in_works_on_every_replica_until_it_ends);

async fn is_signed_in(visitor: &Visitor) -> bool {
    visitor.clone().get("/servers").await.path.ends_with("/servers")
}

async fn a_sign_in_works_on_every_replica_until_it_ends(storage: Storage) {
    let (first, second) = (storage.start().await, storage.start().await);
    let (editor, key_path) = first.issue(json!({"name": "editor"})).await;
    let at_second = |visitor: &Visitor| {
        let mut copy = visitor.clone();
        copy.url.clone_from(&second.url);
        copy
    };

    let (mut leaving, staying) =
        (Visitor::signed_in(&editor).await, Visitor::signed_in(&editor).await);
    let copy = at_second(&leaving);
    assert!(is_signed_in(&copy).await);
    leaving.fill("/", "Sign out", &[]).await.shows(200, "Sign in");
    assert!(!is_signed_in(&copy).await, "a copy of the cookie ends too");
    assert!(is_signed_in(&staying).await);

    first.put(&key_path, json!({"valid": false})).await.data();
    assert!(!is_signed_in(&staying).await);
    eventually("it ends on the other replica", async || !is_signed_in(&at_second(&staying)).await)
        .await;

    let operator = Visitor::signed_in(&first).await;
    storage.execute("UPDATE sign_ins SET expires_at = expires_at - 11 * 3600000").await;
    assert!(is_signed_in(&operator).await);
    storage.execute("UPDATE sign_ins SET expires_at = expires_at - 3600000").await;
    assert!(!is_signed_in(&operator).await, "it lasts twelve hours");
}

#[tokio::test]
async fn a_sign_in_survives_a_restart_but_not_a_new_operator_key() {
    let mut storage = Storage::sqlite();
    let mut visitor = Visitor::signed_in(&*storage.start().await).await;
    let restarted = storage.start().await;
    visitor.url.clone_from(&restarted.url);
    assert!(is_signed_in(&visitor).await);

    storage.config = storage.config.clone().operator_key("another-operator-key-0123456789abcdef");
    let rekeyed = storage.start().await;
    visitor.url.clone_from(&rekeyed.url);
    assert!(!is_signed_in(&visitor).await);
}

#[tokio::test]
async fn the_cookie_holds_no_key_and_serves_as_none() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::new(&registry.url);
    let reply =
        visitor.send(Method::POST, "/sign-in", &[("key", &format!(" {OPERATOR_KEY}\r\n"))]).await;
    let cookie = reply.headers["set-cookie"].to_str().unwrap();
    assert!(cookie.ends_with("; Path=/; Max-Age=43200; HttpOnly; SameSite=Lax"), "{cookie}");
    assert!(!cookie.contains(OPERATOR_KEY));
    visitor.send(Method::GET, SERVERS, &[]).await.error(401);
    registry.with_key(visitor.cookie.split_once('=').unwrap().1).get(SERVERS).await.error(401);

    // An editor cannot become the operator by rewriting the cookie, or reach its projects.
    let (editor, key_path) = registry.issue(json!({"name": "editor"})).await;
    let mut editor = Visitor::signed_in(&editor).await;
    let mut forged = editor.clone();
    forged.cookie =
        editor.cookie.replace(&format!("={}.", key_path.rsplit('/').next().unwrap()), "=0.");
    assert!(!is_signed_in(&forged).await);
    registry.create(http_server("ours", "https://a.example/mcp", json!({}))).await;
    let other = registry.post("/v2/projects", json!({"name": "other"})).await.data();
    let refused =
        editor.get(&format!("/p/{}/servers", other["project"]["id"].as_str().unwrap())).await;
    editor.get(&refused.shows(403, "another project").link("Servers")).await.shows(200, "ours");
}

#[tokio::test]
async fn signing_in_leads_to_the_wanted_page_and_never_to_another_site() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::new(&registry.url);
    let refused = visitor.fill("/keys?q=a%26b", "Sign in", &[("key", "not-a-key")]).await;
    assert_eq!(refused.error_at("key"), "This API key is not known.");
    refused.lacks("not-a-key");
    let key = [("key", OPERATOR_KEY)];
    assert!(visitor.press(&refused, "Sign in", &key).await.path.ends_with("/keys?q=a%26b"));

    for next in ["//a.example", "/%5Ca.example", "https://a.example", "/%09/a.example", "/a%0D%0Ab"]
    {
        let reply = visitor.send(Method::POST, &format!("/sign-in?next={next}"), &key).await;
        assert_eq!(reply.headers["location"], "/servers", "{next}");
    }
}

#[tokio::test]
async fn a_form_from_another_origin_changes_nothing() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let path = registry.create(http_server("docs", "https://a.example/mcp", json!({}))).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let question = visitor.get(&format!("{}/delete", page_of(&path))).await;

    let elsewhere: [&[_]; 5] = [
        &[("sec-fetch-site", "cross-site"), ("origin", "https://a.example")],
        &[("sec-fetch-site", "same-site"), ("origin", "http://127.0.0.1:1")],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "http://127.0.0.1")],
        &[("origin", "null")],
    ];
    for headers in elsewhere {
        let mut other = visitor.clone().sending(headers);
        other.press(&question, "Delete", &[]).await.shows(403, "from another site");
        other.press(&question, "Sign out", &[]).await.shows(403, "from another site");
        let signing_in = other.post("/sign-in", [("key", OPERATOR_KEY)]).await;
        assert!(!signing_in.shows(403, "from another site").headers.contains_key("set-cookie"));
    }
    visitor.press(&question, "Delete", &[("token", "")]).await.shows(403, "nothing was changed");
    Visitor::signed_in(&registry)
        .await
        .press(&question, "Delete", &[])
        .await
        .shows(403, "another sign-in");
    registry.get(&path).await.data();

    let mut ours = visitor.sending(&[("origin", &registry.url)]);
    ours.press(&question, "Delete", &[]).await.shows(200, "The server is deleted");
    registry.get(&path).await.error(404);
}

#[tokio::test]
async fn each_role_gets_its_own_pages_and_forms() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake =
        FakeServer::new().tool(FakeTool::text("open", "hello")).tool(FakeTool::echo("closed"));
    let server = connected(&registry, "docs", &fake).await;
    let other = connected(&registry, "payroll", &fake).await;
    let grants = json!([{"server": "docs", "tools": ["open"]}]);
    let (caller, _) =
        registry.issue(json!({"name": "c", "role": "caller", "servers": grants})).await;
    let mut caller = Visitor::signed_in(&caller).await;
    let mut editor = Visitor::signed_in(&registry.as_role("editor").await).await;

    let at = |rest: &str| format!("{server}{rest}");
    let operators_pages = [
        "/keys".into(),
        "/keys/new".into(),
        "/keys/1/revoke".into(),
        "/projects".into(),
        at("/trust"),
    ];
    let editors_pages = [
        "/servers/new".into(),
        "/calls".into(),
        at("/settings"),
        at("/changes"),
        at("/delete"),
        at("/withdraw"),
    ];
    for path in &operators_pages {
        editor.get(path).await.shows(403, "role operator");
    }
    for path in &editors_pages {
        editor.get(path).await.shows(200, "Sign out");
    }
    for path in operators_pages.iter().chain(&editors_pages) {
        caller.get(path).await.shows(403, "Not allowed");
    }

    let operators_forms = [
        "/keys".into(),
        "/keys/1/revoke".into(),
        "/keys/1/valid".into(),
        "/projects".into(),
        at("/trust"),
    ];
    let editors_forms = [
        "/servers".into(),
        at("/settings"),
        at("/connect"),
        at("/changes"),
        at("/delete"),
        at("/withdraw"),
        "/servers/import".into(),
    ];
    let all_forms = [&operators_forms[..], &editors_forms].concat();
    for (visitor, forms) in [(&mut editor, &operators_forms[..]), (&mut caller, &all_forms)] {
        let token =
            visitor.get(&at("/tool?name=open")).await.form("Call tool").value("token").to_owned();
        let project = visitor.project_path().await;
        for path in forms {
            let fields =
                [("token", &*token), ("revision", "1"), ("name", "x"), ("role", "operator")];
            visitor
                .post(&format!("{project}{path}"), fields)
                .await
                .shows(403, "needs a key of role");
        }
    }

    for path in ["/servers".into(), at(""), at("/use"), at("/tool?name=open")] {
        let page = caller.get(&path).await;
        page.shows(200, "docs").lacks(&fake.origin()[7..]).lacks("closed").lacks("payroll");
    }
    caller.get(&other).await.shows(404, "Not found");
    caller.get(&at("/tool?name=closed")).await.shows(404, "Not found");
    caller.fill(&at("/tool?name=open"), "Call tool", &[]).await.shows(200, "hello");
}

#[tokio::test]
async fn each_tab_stays_in_its_own_project() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    registry.create(http_server("docs", "https://a.example/mcp", json!({}))).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let first_tab = visitor.get("/servers").await;
    let second_tab = visitor.fill("/projects", "Create project", &[("name", "staging")]).await;
    second_tab.shows(200, "Project staging").shows(200, "Add your first server");

    visitor.get(&first_tab.link("docs")).await.shows(200, "Project default");
    let url = [("url", "https://b.example/mcp")];
    visitor.fill(&first_tab.link("Add server"), "Add only", &url).await.shows(200, "Saved");
    assert_eq!(registry.get(SERVERS).await.data()["totalMcpServers"], 2);
    let keys = visitor.get(&second_tab.link("Keys")).await;
    let issued = visitor.fill(&keys.link("New key"), "Issue key", &[("name", "ci")]).await;
    let mut holder = Visitor::signed_in(&registry.with_key(&issued.copyable("issued"))).await;
    assert_eq!(holder.get("/").await.path, second_tab.path);

    let staging = second_tab.path.split('/').nth(2).unwrap();
    registry.delete(&format!("/v2/projects/{staging}")).await.data();
    let gone = visitor.get(&second_tab.path).await;
    visitor.get(&gone.shows(404, "No such project").link("Servers")).await.shows(200, "docs");
    visitor.press(&second_tab, "Sign out", &[]).await.shows(200, "Lost the key?");
}

#[tokio::test]
async fn a_form_outlives_its_sign_in() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let form = visitor.get("/servers/new").await;
    storage.execute("UPDATE sign_ins SET expires_at = 0").await;

    let typed = [("url", "https://a.example/mcp"), ("description", "Two\nlines")];
    let asked = visitor.press(&form, "Add only", &typed).await;
    let mistyped = visitor.press(&asked, "Sign in and send it", &[("key", "mistyped")]).await;
    mistyped.shows(400, "What you typed is kept").lacks("mistyped");
    assert_eq!(registry.get(SERVERS).await.data()["totalMcpServers"], 0);
    let saved = visitor.press(&mistyped, "Sign in and send it", &[("key", OPERATOR_KEY)]).await;
    saved.shows(200, "Saved").shows(200, "Two lines");

    // Another tab still has a form of the first sign-in.
    let asked = visitor.press(&form, "Add only", &[("url", "https://other.example/mcp")]).await;
    visitor
        .press(asked.shows(403, "nothing was changed"), "Send it", &[])
        .await
        .shows(200, "other");
}

#[tokio::test]
async fn a_key_is_shown_once_and_stops_when_revoked() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let long = "list_".repeat(50);
    let fake = FakeServer::new().tool(FakeTool::echo("read")).tool(FakeTool::echo(&long));
    let tools = format!("tools.{}", id_in(&connected(&registry, "docs", &fake).await));
    registry.create(http_server("new", "https://a.example/mcp", json!({}))).await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let form = visitor.get("/keys/new").await;
    for (typed, problem) in [
        ("missing", "no server of this project"),
        ("docs: read, raed", "names raed, which is no tool of docs"),
        ("docs:", "names no tool"),
        ("new: read", "connect it first"),
    ] {
        let refused = visitor.press(&form, "Issue key", &[("name", "a"), ("servers", typed)]).await;
        assert!(refused.error_at("servers").contains(problem), "{}", refused.error_at("servers"));
    }

    let typed = [("name", "agent"), (&tools, "read"), (&tools, &long), ("expiresInDays", "30")];
    let issued = visitor.press(&form, "Issue key", &typed).await;
    assert_eq!(issued.headers["cache-control"], "no-store");
    let key = &issued.html[issued.html.find("mcpr_").unwrap()..][..49];
    let holder = Visitor::signed_in(&registry.with_key(key)).await;
    let list = visitor.get("/keys").await;
    list.shows(200, "Caller").shows(200, &format!("Only docs (read, {long})")).lacks(key);

    visitor.press(&list, "Deactivate", &[]).await.shows(200, "Deactivated");
    assert!(!is_signed_in(&holder).await);
    visitor.fill("/keys", "Activate", &[]).await.lacks("Deactivated");
    visitor.fill(&list.link("Revoke…"), "Revoke", &[]).await.shows(200, "The key is revoked");
    assert!(!is_signed_in(&holder).await);
    registry.with_key(key).get(SERVERS).await.error(401);
}

#[tokio::test]
async fn it_works_under_a_prefix_and_behind_a_tls_proxy() {
    let storage = Storage::sqlite();
    let registry = Registry::open(storage.config.clone()).await.unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().nest("/tools", router(&registry))).into_future(),
    );

    // The proxy has rewritten `Host`, and adds no header of its own.
    let origin = [("origin", "https://team.example"), ("sec-fetch-site", "same-origin")];
    let mut visitor = Visitor::new(&url).sending(&origin);
    assert_eq!(visitor.get("/tools").await.path, "/tools/sign-in");
    let reply = visitor.send(Method::POST, "/tools/sign-in", &[("key", OPERATOR_KEY)]).await;
    let cookie = reply.headers["set-cookie"].to_str().unwrap();
    assert!(
        cookie.starts_with("__Host-")
            && cookie.contains("; Path=/;")
            && cookie.ends_with("; Secure")
    );

    let gateway = visitor.get("/tools/gateway").await;
    gateway.shows(200, "\"url\": \"https://team.example/tools/mcp?");
    let addresses =
        ["href=\"/", "src=\"/", "action=\"/"].map(|start| gateway.html.split(start).skip(1));
    assert!(addresses.into_iter().flatten().all(|rest| rest.starts_with("tools/")));
    assert_eq!(visitor.get("/tools/assets/console.css").await.status, 200);

    let mut stripped = visitor.sending(&[("x-forwarded-prefix", "//internal/")]);
    assert!(stripped.get(&gateway.path).await.link("Keys").starts_with("/internal/tools/p/"));
}
