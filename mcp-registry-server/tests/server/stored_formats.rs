//! Databases that earlier versions wrote, which every later one must open whole.
//!
//! A folder of `fixtures` has a database, its test key, and `contents.json`: the replies, keys and
//! write-only values of the version that wrote it. Add a folder for a new format, and change none.
//!
//! In `v2`, whatever expires was moved to the year 2200. Its servers are disabled and its people are
//! not due for a check, so nothing reaches the addresses that it names.

use std::{fs, path::Path, time::Duration};

use http::Method;
use mcp_registry_server::{EncryptionKey, OidcConfig, maintenance};
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::{
    console::visitor::Visitor,
    sign_in::client::OAuthClient,
    support::{Reply, SERVERS, Storage, TestRegistry},
};

#[tokio::test]
async fn a_database_of_the_first_format_opens_whole() {
    let (storage, contents) = copy_of("v1");
    opens_whole(&storage, &contents).await;
}

#[tokio::test]
async fn a_database_of_the_second_format_opens_whole() {
    let (storage, contents) = copy_of("v2");
    for table in select(&storage, "SELECT name FROM sqlite_master WHERE type = 'table'").await {
        let rows = select(&storage, &format!("SELECT 'row' FROM {table}")).await;
        assert!(!rows.is_empty(), "the fixture has nothing in `{table}`");
    }
    let registry = opens_whole(&storage, &contents).await;
    let text = |value: &Value| value.as_str().unwrap().to_owned();

    let mut person = Visitor::new(&registry.url);
    person.cookie = text(&contents["cookie"]);
    for (path, page) in contents["pages"].as_object().unwrap() {
        let status = page["status"].as_u64().unwrap() as u16;
        person.get(path).await.shows(status, &text(&page["shows"]));
    }

    let oauth = &contents["client"];
    let client = OAuthClient { api: registry.clone(), id: text(&oauth["id"]) };
    let mcp = registry.with_key(&text(&oauth["accessToken"])).modern("/mcp");
    for (session, status) in contents["statusBySession"].as_object().unwrap() {
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        let reply = Reply::to(mcp.with("mcp-session-id", session).http(Method::POST).json(&ping));
        assert_eq!(reply.await.status, *status, "{session}");
    }
    let renewed = client.tokens(client.refresh(&text(&oauth["refreshToken"])).await);
    let redeemed = client.tokens(client.redeem(&text(&oauth["code"]), &[]).await);
    let connected_anew = client.sign_in(&mut person).await;
    for tokens in [renewed, redeemed, connected_anew] {
        assert!(tokens.works_at(&registry).await);
    }

    // No route shows these tokens. A new key changes only those that could be decrypted.
    registry.listening.stop().await;
    let sealed = "SELECT hex(sealed) FROM upstream_tokens \
        UNION SELECT hex(sealed_refresh_token) FROM accounts WHERE disabled = 0";
    let (before, key) = (select(&storage, sealed).await, EncryptionKey::generate());
    maintenance::rotate_encryption_key(&storage.config, Some(key)).await.unwrap();
    let after = select(&storage, sealed).await;
    assert_eq!(after.iter().filter(|it| !before.contains(it)).count(), 3);
}

fn copy_of(folder: &str) -> (Storage, Value) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/server/fixtures").join(folder);
    let contents: Value =
        serde_json::from_slice(&fs::read(fixture.join("contents.json")).unwrap()).unwrap();
    let mut storage = Storage::sqlite();
    storage.config.gateway.call_log_age = Duration::from_secs(200 * 365 * 24 * 3600);
    storage.config.sign_in.oidc =
        contents["issuer"].as_str().map(|it| OidcConfig::new(it.parse().unwrap(), "registry"));
    fs::create_dir(&storage.config.data_dir).unwrap();
    for file in ["registry.db", "encryption.key"] {
        fs::copy(fixture.join(file), storage.config.data_dir.join(file)).unwrap();
    }
    (storage, contents)
}

async fn opens_whole(storage: &Storage, contents: &Value) -> TestRegistry {
    let registry = storage.start().await;
    let fresh = Storage::sqlite();
    fresh.start().await.listening.stop().await;
    assert_eq!(columns(storage).await, columns(&fresh).await, "a migration is missing");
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
    registry
}

async fn columns(storage: &Storage) -> Vec<String> {
    let query = "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1";
    select(storage, query).await
}

async fn select(storage: &Storage, query: &str) -> Vec<String> {
    sqlx::any::install_default_drivers();
    let url = format!("sqlite:{}", storage.config.data_dir.join("registry.db").display());
    let mut connection = AnyConnection::connect(&url).await.unwrap();
    let rows = sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(&mut connection).await.unwrap();
    connection.close().await.unwrap();
    rows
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
