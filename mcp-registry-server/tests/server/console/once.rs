//! One form is one action, also when each request reaches another replica.

use http::Method;
use mcp_testkit::{FakeServer, FakeTool, Gate};

use super::visitor::Visitor;
use crate::support::{Storage, TestRegistry};

on_both_databases!(a_session_on_two_replicas_does_each_thing_once);

async fn behind_a_balancer(storage: &Storage) -> ([TestRegistry; 2], Visitor) {
    let replicas = [storage.start().await, storage.start().await];
    let mut visitor = Visitor::signed_in(&replicas[0]).await;
    visitor.other_replica = Some(replicas[1].url.clone());
    (replicas, visitor)
}

async fn a_session_on_two_replicas_does_each_thing_once(storage: Storage) {
    let ([registry, _other], mut visitor) = behind_a_balancer(&storage).await;
    let gate = Gate::new();
    let fake = FakeServer::new().tool(FakeTool::text("pay", "paid")).hold("tools/call", &gate);
    let added = visitor.fill("/", "Add and connect", &[("pasted", &fake.url())]).await;
    let form = visitor.get(&added.shows(200, "1 tool").link("pay")).await;

    // A double click: the browser hangs up on the first request while the call is under way.
    let mut first_click = visitor.clone();
    tokio::select! {
        _ = first_click.press(&form, "Call tool", &[]) => panic!("the call is held"),
        _ = fake.wait_for("tools/call") => {}
    }
    visitor.get("/assets/icon.svg").await;
    let (result, ()) = tokio::join!(visitor.press(&form, "Call tool", &[]), async { gate.open() });
    let reloaded = visitor.get(&result.shows(200, "paid").path).await;
    assert_eq!(fake.calls().len(), 1);
    // The form under a result is a new one, each time that the result is shown.
    visitor.press(&result, "Call tool", &[]).await.shows(200, "paid");
    visitor.press(reloaded.shows(200, "paid"), "Call tool", &[]).await.shows(200, "paid");
    assert_eq!(fake.calls().len(), 3);

    let form = visitor.get("/keys/new").await;
    let issued = visitor.press(&form, "Issue key", &[("name", "ci")]).await;
    let key = issued.copyable("issued");
    assert_eq!(visitor.press(&form, "Issue key", &[("name", "ci")]).await.copyable("issued"), key);
    assert_eq!(visitor.get(&issued.path).await.copyable("issued"), key);
    Visitor::signed_in(&registry)
        .await
        .get(&issued.path)
        .await
        .shows(200, "no longer kept")
        .lacks(&key);

    storage.execute("UPDATE submissions SET created_at = created_at - 600001").await;
    visitor.get(&issued.path).await.shows(200, "no longer kept").lacks(&key);
    visitor.press(&form, "Issue key", &[("name", "ci")]).await.shows(409, "was sent before");
    let keys = registry.get(&registry.keys_path().await).await.data();
    assert_eq!(keys["apiKeys"].as_array().unwrap().len(), 1);
    visitor.fill("/", "Sign out", &[]).await.shows(200, "Lost the key?");
}

#[tokio::test]
async fn a_kept_page_cannot_be_read_from_the_database() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut visitor = Visitor::signed_in(&registry).await;
    let issued = visitor.fill("/keys/new", "Issue key", &[("name", "ci")]).await;
    let key = issued.copyable("issued");
    for file in std::fs::read_dir(&storage.config.data_dir).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(&key));
    }

    let form = visitor.get("/keys/new").await.form("Issue key");
    let fields = Vec::from_iter(form.fields.iter().map(|(name, value)| (&**name, &**value)));
    let refused = visitor.send(Method::POST, &form.action, &fields).await;
    assert_eq!(refused.status, 303, "a refused form can be reloaded too");
}
