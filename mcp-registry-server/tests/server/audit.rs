use mcp_registry_server::{EncryptionKey, maintenance};
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::{Value, json};

use crate::support::{Api, Storage, http_server};

on_both_databases!(
    every_change_leaves_an_event_that_holds_no_secret,
    a_change_whose_event_cannot_be_written_is_undone,
    events_outlast_their_project_and_the_encryption_key,
);

impl Api {
    /// Oldest first.
    pub async fn events(&self, query: &str) -> Vec<Value> {
        let mut page = self.get(&format!("/v2/audit?after=0&{query}")).await.data();
        serde_json::from_value(page["events"].take()).unwrap()
    }

    pub async fn actions(&self, query: &str) -> String {
        let events = self.events(query).await;
        Vec::from_iter(events.iter().map(|event| event["action"].as_str().unwrap())).join(" ")
    }
}

async fn every_change_leaves_an_event_that_holds_no_secret(storage: Storage) {
    let (registry, fake) = (storage.start().await, FakeServer::new().tool(FakeTool::echo("echo")));
    let (editor, key) = registry.issue(json!({"name": "ed"})).await;
    let secrets = |n| json!({"url": format!("{}?token=s3cret{n}", fake.url()), "headers": {"X-Key": format!("s3cret{n}")}, "pinned": true});
    let path = editor.create(http_server("crm", "", secrets(1))).await;
    editor.put(&path, secrets(2)).await.data();
    editor.put(&path, json!({"name": "sales", "deniedTools": ["drop"]})).await.data();
    registry.post(&format!("{path}/trust"), json!({})).await.data();
    registry.connect(&path).await;
    editor.post(&format!("{path}/approve-tools"), json!({})).await.data();
    let of_server = "server.create server.update server.update server.trust server.approve";
    assert_eq!(editor.actions("server=sales").await, of_server);
    let command = json!({"name": "cmd", "transport": "STDIO", "command": "x", "args": ["--password", "s3cret"], "env": {"A": "s3cret"}});
    editor.delete(&editor.create(command).await).await.data();
    registry
        .post("/v2/groups", json!({"name": "team", "servers": [{"server": "sales"}]}))
        .await
        .data();
    registry.put("/v2/groups/team", json!({"rate": "5/min"})).await.data();
    registry.delete("/v2/groups/team").await.data();
    assert_eq!(editor.actions("").await, format!("{of_server} server.create server.delete"));
    editor.get("/v2/audit?allProjects=true").await.error(403);
    let rotated = registry.post(&format!("{key}/rotate"), json!({})).await.data();
    registry.put(&key, json!({"valid": false})).await.data();
    registry.delete(&key).await.data();

    let all = registry.get("/v2/audit").await.text;
    assert!(
        !all.contains("s3cret")
            && !all.contains(&editor.key)
            && !all.contains(rotated["value"].as_str().unwrap())
    );
    let updates = registry.events("action=server.update").await;
    let event = &updates[0];
    assert_eq!([&event["actorName"], &event["door"], &event["targetName"]], ["ed", "api", "crm"]);
    assert_eq!(
        event["changes"][1],
        json!({"path": "headers.X-Key", "before": "••••••••", "after": "••••••••"})
    );
    assert_eq!(
        updates[1]["changes"],
        json!([{"path": "name", "before": "crm", "after": "sales"}, {"path": "deniedTools", "after": ["drop"]}])
    );
    for (query, actions) in [
        ("group=team", "group.create group.update group.delete"),
        ("key=ed&action=key.*", "key.create key.rotate key.deactivate key.revoke"),
        ("actor=1&server=CM*", "server.create server.delete"),
        ("server=cm_", ""),
        ("server=%00", ""),
        ("until=2020-01-01T00:00:00Z", ""),
        ("since=2999-01-01T00:00:00Z", ""),
    ] {
        assert_eq!(registry.actions(query).await, actions, "{query}");
    }
    for query in ["since=yesterday", "sever=crm", "limit=0"] {
        registry.get(&format!("/v2/audit?{query}")).await.error(400);
    }
    for (query, problem) in [("sever=crm", "is no parameter"), ("allProjects=1", "`true` or")] {
        let error = registry.get(&format!("/v2/audit?{query}")).await.error(400);
        assert!(error.contains(problem), "{error}");
    }
    registry.as_role("caller").await.get("/v2/audit").await.error(403);
}

async fn a_change_whose_event_cannot_be_written_is_undone(storage: Storage) {
    let registry = storage.start().await;
    storage.execute("ALTER TABLE audit_events RENAME TO elsewhere").await;
    registry.post("/v2/groups", json!({"name": "team"})).await.error(503);
    assert_eq!(registry.get("/v2/groups").await.data()["groups"], json!([]));
}

async fn events_outlast_their_project_and_the_encryption_key(mut storage: Storage) {
    storage.config.encryption_key.get_or_insert_with(EncryptionKey::generate);
    let registry = storage.start().await;
    let project = registry.post("/v2/projects", json!({"name": "gone"})).await.data();
    registry
        .delete(&format!("/v2/projects/{}", project["project"]["id"].as_str().unwrap()))
        .await
        .data();
    let before = registry.events("allProjects=true").await;
    registry.listening.stop().await;

    let key = Some(EncryptionKey::generate());
    maintenance::rotate_encryption_key(&storage.config, key.clone()).await.unwrap();
    storage.config.encryption_key = key;
    let registry = storage.start().await;
    assert_eq!(
        registry.actions("allProjects=true").await,
        "project.create key.create project.delete registry.rotate_encryption_key"
    );
    assert_eq!(registry.events("allProjects=true").await[..3], before);
}
