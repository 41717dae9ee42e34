//! Groups, editing and rotating keys, the audit log, and the project as a file.

use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use super::{api_path_of, connected, id_in, visitor::Visitor};
use crate::support::{SERVERS, Storage};

#[tokio::test]
async fn a_group_is_made_filled_and_deleted() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let page =
        connected(&registry, "wiki", &FakeServer::new().tool(FakeTool::echo("search"))).await;
    let mut operator = Visitor::signed_in(&registry).await;
    let values = [("name", "sales"), ("server", id_in(&page)), ("rate", "fast")];
    let refused = operator.fill("/groups/new", "Create group", &values).await;
    assert!(refused.error_at("rate").contains("60/min"));
    operator.press(&refused, "Create group", &[("rate", "9/min")]).await.shows(200, "9/min");

    // A tool that the server does not list just now must survive a save.
    let grants = json!({"servers": [{"server": "wiki", "tools": ["unlisted"]}]});
    let group = registry.put("/v2/groups/sales", grants).await.data();
    let id = group["id"].as_str().unwrap();
    operator.fill(&format!("/groups/{id}"), "Save", &[]).await.shows(200, "wiki (unlisted)");
    assert_eq!(registry.get("/v2/groups/sales").await.data(), group);

    let (_, key) = registry.issue(json!({"name": "ann", "role": "caller"})).await;
    let key_page = format!("/keys/{}", key.rsplit('/').next().unwrap());
    let both = operator.fill(&key_page, "Save", &[("groups", id)]).await;
    both.shows(400, "Untick");
    let saved = operator.press(&both, "Save", &[("allServers", ""), ("rate", "5/s")]).await;
    saved.shows(200, "In sales · At most 5/s");
    operator.fill(&format!("/groups/{id}/delete"), "Delete", &[]).await.shows(200, "no groups yet");
    operator.fill(&key_page, "Save", &[]).await.shows(200, "No server");

    let mut editor = Visitor::signed_in(&registry.as_role("editor").await).await;
    for page in ["/groups", "/groups/new", &key_page, &format!("{key_page}/rotate")] {
        editor.get(page).await.shows(403, "Not allowed");
    }
}

#[tokio::test]
async fn a_key_is_rotated_and_the_audit_log_says_by_whom() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (old, _) = registry.issue(json!({"name": "<b>ann</b>"})).await;
    let mut operator = Visitor::signed_in(&registry).await;
    let page = operator.fill("/keys/1/rotate", "Rotate", &[("gracePeriodInHours", "2")]).await;
    let new = registry.with_key(&page.shows(200, "The old value works until").copyable("issued"));
    assert_ne!(new.key, old.key);
    for key in [&old, &new] {
        key.get(SERVERS).await.data();
    }
    assert_eq!(registry.actions("").await, "key.create key.sign_in key.rotate");
    let audit = operator.get("/audit?action=*.rotate").await;
    audit.shows(200, "by configured operator key through console").lacks("key.create");
    assert!(!audit.html.contains("<b>ann"));
}

on_both_databases!(whoever_rotates_their_own_key_sees_its_value_and_other_browsers_are_signed_out);

async fn whoever_rotates_their_own_key_sees_its_value_and_other_browsers_are_signed_out(
    storage: Storage,
) {
    let registry = storage.start().await;
    let (own, _) = registry.issue(json!({"name": "own", "role": "operator"})).await;
    let (mut here, mut elsewhere) =
        (Visitor::signed_in(&own).await, Visitor::signed_in(&own).await);
    let form = here.get("/keys/1/rotate").await;
    let value = here.press(&form, "Rotate", &[]).await.copyable("issued");
    assert_eq!(here.press(&form, "Rotate", &[]).await.copyable("issued"), value);
    registry.with_key(&value).get(SERVERS).await.data();
    own.get(SERVERS).await.error(401);
    elsewhere.get("/keys").await.lacks("Sign out");
}

#[tokio::test]
async fn a_form_from_before_a_change_gives_no_rights_back() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (_, key) = registry.issue(json!({"name": "ann", "role": "editor"})).await;
    let group = registry.post("/v2/groups", json!({"name": "ops", "role": "editor"})).await.data();
    let group = format!("/groups/{}", group["id"].as_str().unwrap());
    let mut operator = Visitor::signed_in(&registry).await;
    for (page, path) in [("/keys/1", key), (&group, format!("/v2{group}"))] {
        let form = operator.get(page).await;
        registry.put(&path, json!({"role": "caller"})).await.data();
        let refused = operator.press(&form, "Save", &[("name", "renamed")]).await;
        let refused = operator.press(&refused, "Save", &[]).await;
        assert!(refused.text().contains("while you were editing"), "{}", refused.text());
        assert_eq!(refused.form("Save").value("name"), "renamed");
        let current = operator.get(&refused.link("Open the current settings")).await;
        assert_eq!(current.form("Save").value("role"), "caller");
    }
}

#[tokio::test]
async fn a_limit_that_was_deleted_meanwhile_gives_no_key_without_limits() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let server = connected(&registry, "wiki", &FakeServer::new()).await;
    let group = registry.post("/v2/groups", json!({"name": "ops"})).await.data();
    let group = group["id"].as_str().unwrap();
    let mut operator = Visitor::signed_in(&registry).await;
    let form = operator.get("/keys/new").await;
    for (field, id, path) in [
        ("server", id_in(&server), api_path_of(&server)),
        ("groups", group, format!("/v2/groups/{group}")),
    ] {
        registry.delete(&path).await.data();
        let refused = operator.press(&form, "Issue key", &[("name", "ci"), (field, id)]).await;
        operator.press(&refused, "Issue key", &[]).await.shows(400, "has been deleted; untick it");
    }
}

#[tokio::test]
async fn a_servers_rate_is_set_in_its_settings_or_in_the_file() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let page = connected(&registry, "wiki", &FakeServer::new()).await;
    let rate = async || registry.get(&api_path_of(&page)).await.data()["rate"].take();
    let mut editor = Visitor::signed_in(&registry.as_role("editor").await).await;
    editor.fill(&format!("{page}/settings"), "Save only", &[("rate", "5/min")]).await;
    assert_eq!(rate().await, "5/min");

    let text =
        registry.get("/v2/dump").await.data()["text"].as_str().unwrap().replace("5/min", "7/min");
    let plan = editor.fill("/file", "Show the plan", &[("text", &text)]).await;
    plan.shows(200, "7/min");
    assert_eq!(rate().await, "5/min");
    editor.press(&plan, "Apply this plan", &[]).await.shows(200, "now matches the file");
    assert_eq!(rate().await, "7/min");
    let mut operator = Visitor::signed_in(&registry).await;
    operator.get(&format!("{page}/trust")).await.shows(200, "by editor through console");
}
