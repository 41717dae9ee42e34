//! Databases that earlier versions wrote, which every later one must open whole.
//!
//! A folder of `fixtures` has a database, its test key, and `contents.json`: the replies, keys and
//! write-only values of the version that wrote it. Add a folder for a new format, and change none.

use std::{fs, path::Path, time::Duration};

use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection};

use crate::support::{SERVERS, Storage};

#[tokio::test]
async fn a_database_of_the_first_format_opens_whole() {
    opens_whole("v1").await;
}

#[tokio::test]
async fn a_database_of_the_second_format_opens_whole() {
    opens_whole("v2").await;
}

async fn opens_whole(folder: &str) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/server/fixtures").join(folder);
    let contents: Value =
        serde_json::from_slice(&fs::read(fixture.join("contents.json")).unwrap()).unwrap();
    let mut storage = Storage::sqlite();
    storage.config.gateway.call_log_age = Duration::from_secs(200 * 365 * 24 * 3600);
    fs::create_dir(&storage.config.data_dir).unwrap();
    for file in ["registry.db", "encryption.key"] {
        fs::copy(fixture.join(file), storage.config.data_dir.join(file)).unwrap();
    }
    let registry = storage.start().await;
    let fresh = Storage::sqlite();
    fresh.start().await.listening.stop().await;
    assert_eq!(columns(&storage).await, columns(&fresh).await, "a migration is missing");
    let each = |section: &str| contents[section].as_object().filter(|it| !it.is_empty()).unwrap();

    for (path, then) in each("replies") {
        assert_kept(then, &registry.get(path).await.data(), path);
    }
    for (path, secrets) in each("writeOnly") {
        let compared = registry.post(&format!("{path}/compare"), secrets.clone()).await.data();
        assert_eq!(compared["changedFields"], json!([]), "{path}");
    }
    for (key, status) in each("statusByKey") {
        assert_eq!(registry.with_key(key).get(SERVERS).await.status, *status, "{key}");
    }
}

async fn columns(storage: &Storage) -> Vec<String> {
    let url = format!("sqlite:{}", storage.config.data_dir.join("registry.db").display());
    let mut connection = AnyConnection::connect(&url).await.unwrap();
    let query = "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1";
    sqlx::query_scalar(query).fetch_all(&mut connection).await.unwrap()
}

/// A later version may add keys, but not lose or change any.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, value) in then {
                let kept = now.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone"));
                assert_kept(value, kept, &format!("{place}.{key}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_kept(then, now, place));
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}
