use mcp_testkit::FakeTool;
use serde_json::json;

use super::{serving, start};
use crate::support::{SERVERS, Storage, eventually};

const GROUPS: &str = "/v2/groups";

on_both_databases!(
    members_have_what_their_groups_grant_and_never_more,
    a_change_reaches_open_clients_and_running_calls_on_another_replica,
);

async fn members_have_what_their_groups_grant_and_never_more(storage: Storage) {
    let (registry, server) = (storage.start().await, serving(&["a", "b", "c"]));
    for name in ["crm", "wiki", "vault"] {
        registry.connect(&registry.add(name, &server, json!({})).await).await;
    }
    let sales = json!([{"server": "crm"}, {"server": "wiki", "tools": ["a"]}]);
    let support = json!([{"server": "crm", "tools": ["a"]}, {"server": "wiki", "tools": ["b"]}]);
    registry.post(GROUPS, json!({"name": "sales", "servers": sales})).await.data();
    registry.post(GROUPS, json!({"name": "support", "servers": support})).await.data();
    registry.post(GROUPS, json!({"name": "empty"})).await.data();

    let (ann, path) = registry.issue(json!({"name": "ann", "groups": ["support", "sales"]})).await;
    let tools = async || ann.modern("/mcp").tools().await.join(" ");
    assert_eq!(tools().await, "crm_a crm_b crm_c wiki_a wiki_b");
    let key = registry.get(&path).await.data();
    assert_eq!((&key["role"], &key["groups"]), (&json!("caller"), &json!(["sales", "support"])));

    registry.delete(&format!("{GROUPS}/sales")).await.data();
    assert_eq!(tools().await, "crm_a wiki_b");
    registry.post(GROUPS, json!({"name": "sales", "allServers": true})).await.data();
    assert_eq!(tools().await, "crm_a wiki_b", "a new group of that name has no members");
    for update in [json!({"servers": null}), json!({"groups": ["empty"]}), json!({"groups": null})]
    {
        registry.put(&path, update).await.data();
        assert!(!tools().await.contains("vault"));
    }
    assert_eq!(tools().await, "");
    registry.put(&path, json!({"servers": [{"server": "vault", "tools": ["c"]}]})).await.data();
    assert_eq!(tools().await, "vault_c");

    // A key that had every server gives that up when it joins a group.
    let (bob, path) = registry.issue(json!({"name": "bob", "role": "caller"})).await;
    registry.put(&path, json!({"groups": ["support"]})).await.data();
    assert_eq!(bob.modern("/mcp").tools().await, ["crm_a", "wiki_b"]);
    registry.delete(&format!("{GROUPS}/support")).await.data();
    assert!(bob.modern("/mcp").tools().await.is_empty());
    let (nobody, _) = registry.issue(json!({"name": "nobody", "groups": []})).await;
    assert!(nobody.modern("/mcp").tools().await.is_empty());
}

async fn a_change_reaches_open_clients_and_running_calls_on_another_replica(storage: Storage) {
    let (first, second) = (storage.start().await, storage.start().await);
    let server = serving(&["a"]).tools([FakeTool::hanging("kept"), FakeTool::hanging("lost")]);
    first.connect(&first.add("s", &server, json!({})).await).await;
    first.post(GROUPS, json!({"name": "team", "servers": [{"server": "s"}]})).await.data();
    let ann = second.with_key(&first.issue(json!({"name": "ann", "groups": ["team"]})).await.0.key);
    let (merged, one) = (ann.modern("/mcp"), ann.legacy("/mcp/s").await);
    let mut streams = [merged.listen(&[]).await, one.listen(&[]).await];
    let (kept, lost) = (one.start_call("kept"), merged.start_call("s_lost"));
    eventually("both calls run", async || server.calls().len() == 2).await;

    let team = format!("{GROUPS}/team");
    first.put(&team, json!({"servers": [{"server": "s", "tools": ["kept"]}]})).await.data();
    lost.await.unwrap().refuses(-32603, "may no longer do this");
    for stream in &mut streams {
        stream.until("tools/list_changed").await;
    }
    assert_eq!(merged.tools().await, ["s_kept"]);
    assert!(!kept.is_finished());

    first.delete(&team).await.data();
    kept.await.unwrap().refuses(-32603, "may no longer do this");
    while streams[1].next().await.is_some() {}
}

#[tokio::test]
async fn a_group_gives_its_role_and_only_an_operator_changes_one() {
    let (_storage, registry) = start(|_| {}).await;
    registry.post(GROUPS, json!({"name": "admins", "role": "editor"})).await.data();
    let (member, path) = registry.issue(json!({"name": "ann", "groups": ["admins"]})).await;
    assert_eq!(registry.get(&path).await.data()["role"], "editor");
    let admins = format!("{GROUPS}/admins");
    member.get(&admins).await.data();
    member.put(&admins, json!({"role": "operator"})).await.error(403);
    member.post(GROUPS, json!({"name": "mine"})).await.error(403);
    member.delete(&admins).await.error(403);
    registry.put(&admins, json!({"role": "caller"})).await.data();
    member.get(SERVERS).await.error(403);
    member.get(GROUPS).await.error(403);
}

#[tokio::test]
async fn what_is_not_understood_is_refused() {
    let (_storage, registry) = start(|_| {}).await;
    registry.add("s", &serving(&[]), json!({})).await;
    registry.post(GROUPS, json!({"name": "team"})).await.data();
    let (_, key) = registry.issue(json!({"name": "k", "role": "caller"})).await;
    let (team, one) = (format!("{GROUPS}/team"), json!([{"server": "s"}]));
    let before = [registry.get(&key).await.data(), registry.get(&team).await.data()];
    for (path, body, words) in [
        (&key, json!({}), "at least one"),
        (&key, json!({"valid": true, "server": one}), "unknown key"),
        (&key, json!({"groups": ["taem"]}), "names no group"),
        (&key, json!({"servers": [{"server": "t"}]}), "names no server"),
        (&key, json!({"role": "editor", "groups": ["team"]}), "role `caller`"),
        (&key, json!({"rate": "0/min"}), "such as `60/min`"),
        (&key, json!({"rate": "5/week"}), "such as `60/min`"),
        (&team, json!({"sever": one}), "unknown key"),
        (&team, json!({"role": "editor", "servers": one}), "role `caller`"),
        (&team, json!({"allServers": true, "servers": one}), "`allServers`"),
        (&team, json!({"emails": ["*@*"]}), "`emails`"),
        (&team, json!({"name": " "}), "blank"),
    ] {
        let error = registry.put(path, body.clone()).await.error(400);
        assert!(error.contains(words), "{body}: {error}");
    }
    registry.post(GROUPS, json!({"name": "team"})).await.error(409);
    assert_eq!([registry.get(&key).await.data(), registry.get(&team).await.data()], before);
}
