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
