//! A damaged record fails only itself.

use mcp_registry_server::{EncryptionKey, Registry, maintenance};
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use crate::support::{SERVERS, Storage, http_server};

on_both_databases!(a_damaged_server_is_named_and_can_be_deleted);

async fn a_damaged_server_is_named_and_can_be_deleted(mut storage: Storage) {
    let (registry, server) =
        (storage.start().await, FakeServer::new().tool(FakeTool::text("a", "a")));
    let mut paths = Vec::new();
    for name in ["Bad record", "bad_tools", "good"] {
        paths.push(registry.create(http_server(name, &server.url(), json!({}))).await);
        registry.connect(paths.last().unwrap()).await;
    }
    registry.listening.stop().await;
    let id = |index: usize| paths[index].rsplit('/').next().unwrap();
    // In SQLite this makes text that is not UTF-8.
    storage
        .execute(&format!("UPDATE servers SET sealed = sealed || sealed WHERE id = '{}'", id(0)))
        .await;
    storage
        .execute(&format!(
            "UPDATE server_tools SET definitions = '[{{' WHERE server_id = '{}'",
            id(1)
        ))
        .await;

    let new_key = storage.config.encryption_key.is_some().then(EncryptionKey::generate);
    maintenance::rotate_encryption_key(&storage.config, new_key.clone()).await.unwrap();
    storage.config.encryption_key = new_key;
    let registry = storage.start().await;

    let client = registry.modern("/mcp");
    let listed = client.send("tools/list", json!({})).await.result();
    assert_eq!(listed["tools"].as_array().unwrap().len(), 1);
    let unavailable = listed["_meta"]["mcp-registry/unavailable"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(unavailable.iter().map(|it| &it["server"])),
        ["Bad record", "bad_tools"]
    );
    assert!(unavailable.iter().all(|it| it["error"].as_str().unwrap().contains("damaged")));
    assert_eq!(client.call("good_a").await.said(), "a");
    client.call("bad_tools_a").await.refuses(-32602, "damaged");
    let rows = registry.get(SERVERS).await.data()["mcpServers"].take();
    let states = rows.as_array().unwrap().iter().map(|row| &row["status"]["state"]);
    assert_eq!(Vec::from_iter(states), ["damaged", "damaged", "up"]);

    assert!(
        registry
            .put(&paths[0], json!({"description": "d"}))
            .await
            .error(409)
            .contains("`Bad record` is damaged")
    );
    registry.delete(&paths[0]).await.data();
    assert_eq!(registry.connect(&paths[1]).await["connected"], true);
    assert_eq!(client.tools().await, ["bad_tools_a", "good_a"]);
}

#[tokio::test]
async fn an_emptied_database_beside_its_key_stops_the_start() {
    let storage = Storage::sqlite();
    storage.start().await.listening.stop().await;
    let file = storage.config.data_dir.join("registry.db");
    std::fs::write(&file, "").unwrap();
    let error = Registry::open(storage.config.clone()).await.err().unwrap();
    assert!(error.to_string().contains("registry.db is empty"), "{error}");
    assert_eq!(file.metadata().unwrap().len(), 0);
}
