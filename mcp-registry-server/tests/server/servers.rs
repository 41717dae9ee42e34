//! Listing, comparing and racing.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Api, SERVERS, Storage, http_server, with};

on_both_databases!(
    pages_are_ordered_alike_and_follow_every_write,
    names_are_found_exactly_and_text_in_any_case,
    racing_creates_of_one_name_give_one_record,
    racing_updates_of_different_fields_lose_none,
);

fn named(name: &str) -> Value {
    http_server(name, "https://example.com/mcp", json!({}))
}

async fn names(api: &Api, query: &str) -> (Vec<String>, u64) {
    let list = api.get(&format!("{SERVERS}?{query}")).await.data();
    let rows = list["mcpServers"].as_array().unwrap().iter();
    let names = rows.map(|row| row["name"].as_str().unwrap().to_owned());
    (names.collect(), list["totalMcpServers"].as_u64().unwrap())
}

async fn check(api: &Api, query: &str, expected: &[&str], total: u64) {
    let (names, counted) = names(api, query).await;
    assert_eq!((names.iter().map(String::as_str).collect(), counted), (expected.to_vec(), total));
}

async fn pages_are_ordered_alike_and_follow_every_write(storage: Storage) {
    let registry = storage.start().await;
    let mut paths = Vec::new();
    for name in ["b", "É", "ab", "a b", "a", "B", "_x", "z"] {
        paths.push(registry.create(named(name)).await);
    }
    check(&registry, "", &["_x", "a", "a b", "ab", "B", "b", "z", "É"], 8).await;
    check(&registry, "pageSize=3&page=3", &["z", "É"], 8).await;
    check(&registry, "pageSize=3&page=4", &[], 8).await;
    check(&registry, "after=y&page=9", &["z", "É"], 8).await;
    check(&registry, "after=z", &["É"], 8).await;
    registry.get(&format!("{SERVERS}?after=a&search=b")).await.error(400);

    registry.put(&paths[0], json!({"name": "zz"})).await.data();
    check(&registry, "pageSize=3&page=3", &["zz", "É"], 8).await;
    registry.delete(&paths[1]).await.data();
    check(&registry, "pageSize=3&page=3", &["zz"], 7).await;
    registry.create(named("É")).await;
    check(&registry, "pageSize=3&page=3", &["zz", "É"], 8).await;
}

async fn names_are_found_exactly_and_text_in_any_case(storage: Storage) {
    let registry = storage.start().await;
    for name in ["Éclair", "éclair", "100%", "a_b", "a!b", r"a\b"] {
        registry.create(named(name)).await;
    }
    registry.create(with(named("cakes"), json!({"description": "ÉCLAIRS too"}))).await;
    check(&registry, "name=éclair", &["éclair"], 1).await;
    check(&registry, "name=ÉCLAIR", &[], 0).await;
    check(&registry, "search=ÉCLAIR", &["cakes", "Éclair", "éclair"], 3).await;
    check(&registry, "search=ÉCLAIR&pageSize=2&page=2", &["éclair"], 3).await;
    check(&registry, "search=ÉCLAIR&pageSize=1", &["cakes"], 3).await;
    check(&registry, "search=ÉCLAIR&page=9", &[], 3).await;
    for (text, only) in [("%25", "100%"), ("_", "a_b"), ("!", "a!b"), ("%5C", r"a\b")] {
        check(&registry, &format!("search={text}"), &[only], 1).await;
    }
}

async fn racing_creates_of_one_name_give_one_record(storage: Storage) {
    let replicas = [storage.start().await, storage.start().await];
    let replies = join_all((0..50).map(|n| replicas[n % 2].post(SERVERS, named("one")))).await;
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(200), count(409)), (1, 49));
    check(&replicas[0], "", &["one"], 1).await;
}

async fn racing_updates_of_different_fields_lose_none(storage: Storage) {
    let replicas = [storage.start().await, storage.start().await];
    let path = replicas[0].create(named("start")).await;
    for round in 0..5 {
        let text = format!("round-{round}");
        let fields = json!({
            "name": text, "description": text, "url": format!("https://example.com/{text}"),
            "headers": {"X-Round": text}, "allowedTools": [text], "deniedTools": [text],
        });
        let fields = fields.as_object().unwrap();
        let updates = fields.iter().zip(replicas.iter().cycle());
        let updates =
            updates.map(|((key, value), replica)| replica.put(&path, json!({key: value})));
        assert!(join_all(updates).await.iter().all(|reply| reply.status == 200));
        let record = replicas[0].get(&path).await.data();
        fields.iter().for_each(|(key, value)| assert_eq!(&record[key], value));
    }
    assert_eq!(replicas[1].get(&path).await.data()["revision"], 31);
}

#[tokio::test]
async fn a_record_that_is_sent_back_changes_nothing() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let input = json!({"name": "a", "transport": "STDIO", "command": "x", "env": {"KEY": "v"}});
    let path = registry.create(input).await;
    let record = registry.get(&path).await.data();
    assert_eq!(registry.put(&path, record.clone()).await.data(), record);
}

#[tokio::test]
async fn comparing_sees_write_only_values_but_cannot_be_used_to_guess_them() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let env = json!({"A": "right", "B": "2"});
    let input = json!({"name": "a", "transport": "STDIO", "command": "x", "env": env});
    let path = registry.create(input.clone()).await;
    let (before, compare) = (registry.get(&path).await.data(), format!("{path}/compare"));
    let changed = async |body| registry.post(&compare, body).await.data()["changedFields"].take();

    for _ in 0..20 {
        assert_eq!(changed(input.clone()).await, json!([]));
    }
    assert_eq!(changed(json!({"env": {"A": "right"}})).await, json!(["env"]));
    for guess in 1..10 {
        assert_eq!(
            changed(json!({"env": {"A": guess.to_string(), "B": "2"}})).await,
            json!(["env"])
        );
    }
    registry.post(&compare, input).await.error(429);
    assert_eq!(changed(json!({"args": ["y"]})).await, json!(["args"]));
    assert_eq!(registry.get(&path).await.data(), before);
}
