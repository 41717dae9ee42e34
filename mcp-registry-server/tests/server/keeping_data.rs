//! Keys, backups and databases that are not what they should be.

use std::fs;

use mcp_registry_server::{Config, EncryptionKey, OpenError, Registry, maintenance};
use serde_json::json;

use crate::support::{SERVERS, Storage, eventually, http_server};

on_both_databases!(
    a_wrong_key_or_a_newer_schema_stops_the_start,
    rotation_moves_every_record_to_the_new_key,
);

/// Stores a server with a secret header, and stops. The result is the server's path.
async fn fill(storage: &Storage) -> String {
    let registry = storage.start().await;
    let input = http_server("kept", "https://example.com", json!({"headers": {"X-Key": "secret"}}));
    let path = registry.create(input).await;
    registry.listening.stop().await;
    path
}

async fn check_intact(storage: &Storage, path: &str) {
    assert_eq!(storage.start().await.get(path).await.data()["headers"]["X-Key"], "secret");
}

async fn refusal(config: &Config) -> OpenError {
    Registry::open(config.clone()).await.err().expect("the start is refused")
}

async fn a_wrong_key_or_a_newer_schema_stops_the_start(storage: Storage) {
    let path = fill(&storage).await;
    let mut wrong = storage.config.clone();
    wrong.encryption_key = Some(EncryptionKey::generate());
    assert!(matches!(refusal(&wrong).await, OpenError::WrongKey(_)));

    storage.execute("UPDATE registry SET schema_version = schema_version + 1").await;
    assert!(matches!(refusal(&storage.config).await, OpenError::NewerSchema { .. }));
    storage.execute("UPDATE registry SET schema_version = schema_version - 1").await;
    check_intact(&storage, &path).await;
}

#[tokio::test]
async fn a_missing_key_file_is_not_replaced_and_the_database_is_not_touched() {
    let storage = Storage::sqlite();
    let path = fill(&storage).await;
    let [key_file, database] =
        ["encryption.key", "registry.db"].map(|f| storage.config.data_dir.join(f));
    let (key, bytes) = (fs::read_to_string(&key_file).unwrap(), fs::read(&database).unwrap());
    fs::remove_file(&key_file).unwrap();
    assert!(matches!(refusal(&storage.config).await, OpenError::MissingKey(_)));
    assert!(!key_file.exists());
    assert!(fs::read(&database).unwrap() == bytes);

    // As Notepad would restore it.
    fs::write(&key_file, format!("\u{feff}{}\r\n", key.trim())).unwrap();
    check_intact(&storage, &path).await;
}

async fn rotation_moves_every_record_to_the_new_key(mut storage: Storage) {
    let (path, outdated) = (fill(&storage).await, storage.start().await);
    for n in 0..101 {
        outdated.create(http_server(&n.to_string(), "https://example.com", json!({}))).await;
    }
    let new = storage.config.encryption_key.as_ref().map(|_| EncryptionKey::generate());
    let kept = maintenance::rotate_encryption_key(&storage.config, new.clone()).await.unwrap();
    outdated.put(&path, json!({"description": "under the old key"})).await.error(503);

    let mut old = storage.config.clone();
    if let Some(file) = kept {
        old.encryption_key = Some(fs::read_to_string(file).unwrap().parse().unwrap());
    }
    assert!(matches!(refusal(&old).await, OpenError::WrongKey(_)));
    storage.config.encryption_key = new;
    check_intact(&storage, &path).await;
    let registry = storage.start().await;
    for page in 1..=2 {
        registry.get(&format!("{SERVERS}?pageSize=100&page={page}")).await.data();
    }
}

#[tokio::test]
async fn a_rotation_that_was_cut_short_loses_nothing() {
    let storage = Storage::sqlite();
    let path = fill(&storage).await;
    let [current, next] =
        ["encryption.key", "encryption.key.next"].map(|f| storage.config.data_dir.join(f));
    let unused = EncryptionKey::generate().to_base64();

    // Before the database took the new key, and then after.
    fs::write(&next, unused.expose()).unwrap();
    check_intact(&storage, &path).await;
    fs::rename(&current, &next).unwrap();
    fs::write(&current, unused.expose()).unwrap();
    check_intact(&storage, &path).await;
    assert!(!next.exists());
}

#[tokio::test]
async fn a_backup_taken_while_serving_can_be_served() {
    let (storage, mut restored) = (Storage::sqlite(), Storage::sqlite());
    let (path, registry) = (fill(&storage).await, storage.start().await);
    let latest = registry.create(http_server("latest", "https://example.com", json!({}))).await;
    let file = restored.directory().join("copy of 100%?.db");
    maintenance::back_up(&storage.config, &file).await.unwrap();
    let again = maintenance::back_up(&storage.config, &file).await;
    assert!(matches!(again, Err(OpenError::File(..))), "a backup overwrites nothing");

    restored.config.data_dir = restored.directory().join("odd #1 100%? é");
    fs::create_dir(&restored.config.data_dir).unwrap();
    fs::rename(file, restored.config.data_dir.join("registry.db")).unwrap();
    let [from, to] = [&storage, &restored].map(|s| s.config.data_dir.join("encryption.key"));
    fs::copy(from, to).unwrap();
    check_intact(&restored, &path).await;
    restored.start().await.get(&latest).await.data();
}

#[tokio::test]
async fn maintenance_never_creates_a_registry() {
    let storage = Storage::sqlite();
    let outcome = maintenance::open_existing(storage.config.clone()).await;
    assert!(matches!(outcome, Err(OpenError::NoRegistry(_))));
    assert!(!storage.config.data_dir.exists());
}

#[cfg(unix)]
#[tokio::test]
async fn no_write_is_acknowledged_while_the_file_is_gone() {
    let storage = Storage::sqlite();
    let (path, registry) = (fill(&storage).await, storage.start().await);
    let away = storage.directory().join("away");
    fs::rename(&storage.config.data_dir, &away).unwrap();
    registry.put(&path, json!({"description": "lost"})).await.error(503);
    fs::rename(&away, &storage.config.data_dir).unwrap();
    eventually("it resumes", async || registry.put(&path, json!({})).await.status == 200).await;
}
