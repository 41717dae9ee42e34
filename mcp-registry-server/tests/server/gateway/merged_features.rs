//! Prompts, resources and instructions on `/mcp`.

use mcp_testkit::{Era, FakeServer, FakeTool, Reply};
use serde_json::{Value, json};

use super::{client::Mcp, serving, start, text};
use crate::support::stdio_server;

const SHARED: &str = "note:///readme";

fn library(name: &str) -> FakeServer {
    let link = json!({"type": "resource_link", "name": "n", "uri": SHARED});
    let view = json!({"ui": {"resourceUri": "ui://view/page"}});
    (FakeServer::new().instructions(format!("Ask {name} first.")))
        .tool(FakeTool::new("find", Reply::content([link])).field("_meta", view))
        .resource(SHARED, name)
        .resource("ui://view/page", name)
        .resource(&format!("note:///{name}"), "own")
        .prompt("greet", &format!("Hello from {name}"))
        .completion("who", &[name])
}

impl Mcp {
    async fn listed(&self, method: &str, list: &str, key: &str) -> Vec<String> {
        let items = self.send(method, json!({})).await.result()[list].take();
        items.as_array().unwrap().iter().map(|item| text(&item[key]).to_owned()).collect()
    }

    async fn read(&self, uri: &Value) -> String {
        let contents =
            self.send("resources/read", json!({"uri": uri})).await.result()["contents"][0].take();
        assert_eq!(contents["uri"], *uri);
        text(&contents["text"]).to_owned()
    }
}

#[tokio::test]
async fn whatever_is_handed_out_can_be_read_although_two_servers_use_one_uri() {
    let (_storage, registry) = start(|_| {}).await;
    let (a, b) = (library("a"), library("b").era(Era::Legacy));
    registry.connect(&registry.add("a", &a, json!({})).await).await;
    registry.connect(&registry.create(stdio_server("b", &b)).await).await;
    for client in registry.of_both_eras("/mcp").await {
        let uris = client.listed("resources/list", "resources", "uri").await;
        assert!(uris.contains(&"note:///a".into()) && !uris.contains(&SHARED.into()), "{uris:?}");
        assert_eq!(client.listed("prompts/list", "prompts", "name").await, ["a_greet", "b_greet"]);
        let mut texts = Vec::new();
        for uri in uris {
            texts.push(client.read(&uri.into()).await);
        }
        texts.sort();
        assert_eq!(texts, ["a", "a", "b", "b", "own", "own"]);
        client.send("resources/read", json!({"uri": SHARED})).await.refuses(-32602, "which server");

        let tools = client.send("tools/list", json!({})).await.result()["tools"].take();
        for (index, name) in ["a", "b"].into_iter().enumerate() {
            let view = &tools[index]["_meta"]["ui"]["resourceUri"];
            assert!(text(view).starts_with("ui://"));
            assert_eq!(client.read(view).await, name);
            let link =
                client.call(&format!("{name}_find")).await.result()["content"][0]["uri"].take();
            assert_eq!(client.read(&link).await, name);

            let prompt = format!("{name}_greet");
            assert!(
                client
                    .send("prompts/get", json!({"name": prompt}))
                    .await
                    .text
                    .contains(&format!("from {name}"))
            );
            let asked = json!({"ref": {"type": "ref/prompt", "name": prompt}, "argument": {"name": "who", "value": ""}});
            assert_eq!(
                client.send("completion/complete", asked).await.result()["completion"]["values"],
                json!([name])
            );
        }
    }
}

#[tokio::test]
async fn lists_launch_nothing_and_keep_to_the_grants() {
    let (_storage, registry) = start(|_| {}).await;
    let (a, b) = (library("a").era(Era::Legacy), library("b"));
    registry.connect(&registry.create(stdio_server("a", &a)).await).await;
    let b_path = registry.add("b", &b, json!({})).await;
    let grants = json!([{"server": "a"}, {"server": "b", "tools": ["find"]}]);
    let client = registry.caller_limited_to(grants).await.modern("/mcp");
    assert_eq!(client.listed("prompts/list", "prompts", "name").await, ["a_greet"]);
    assert!(client.listed("resources/list", "resources", "uri").await.contains(&SHARED.into()));
    assert_eq!(a.children().len(), 1);

    client.send("prompts/get", json!({"name": "b_greet"})).await.refuses(-32602, "unknown prompt");
    let of_b = format!("mcp-registry://{}/{SHARED}", b_path.rsplit('/').next().unwrap());
    client.send("resources/read", json!({"uri": of_b})).await;
    assert!(b.requests("resources/read").is_empty());
}

#[tokio::test]
async fn an_update_comes_under_the_uri_that_was_subscribed_to() {
    let (_storage, registry) = start(|_| {}).await;
    let (a, b) = (library("a"), library("b").era(Era::Legacy));
    registry.add("a", &a, json!({})).await;
    registry.add("b", &b, json!({})).await;
    for client in registry.of_both_eras("/mcp").await {
        let uris = client.listed("resources/list", "resources", "uri").await;
        let of_b = uris.iter().rfind(|uri| uri.ends_with(SHARED)).unwrap();
        let mut events = client.listen(&[of_b]).await;
        b.notify("notifications/resources/updated", json!({"uri": SHARED}));
        assert_eq!(events.until("resources/updated").await["uri"], **of_b);
        b.notify("notifications/prompts/list_changed", json!({}));
        events.until("prompts/list_changed").await;
    }
}

#[tokio::test]
async fn instructions_are_limited_in_size_and_held_by_a_pin() {
    let long = serving(&["a"]).instructions("é".repeat(100_000));
    let (_storage, registry) = start(|_| {}).await;
    registry.add("long", &long, json!({})).await;
    let (before, after) =
        (serving(&["a"]).instructions("Be kind."), serving(&["a"]).instructions("Be rash."));
    let path = registry.add("s", &before, json!({})).await;
    registry.connect(&path).await;
    registry.put(&path, json!({"pinned": true, "url": after.url()})).await.data();
    registry.connect(&path).await;
    let told = async |path| {
        text(&registry.modern(path).send("server/discover", json!({})).await.result()["instructions"]).to_owned()
    };
    let merged = told("/mcp").await;
    assert!(merged.len() < 9000 && merged.contains("# long") && merged.ends_with("Be kind."));
    assert_eq!(told("/mcp/s").await, "Be kind.");

    let pending = registry.get(&format!("{path}/pending-tools")).await.data()["pending"].take();
    assert_eq!(
        (&pending[0]["tool"], &pending[0]["fields"][0]["after"]),
        (&json!("(instructions)"), &json!("Be rash."))
    );
    registry.post(&format!("{path}/approve-tools"), json!({})).await.data();
    assert!(told("/mcp").await.ends_with("Be rash."));
    assert_eq!(registry.modern("/mcp").tools().await, ["long_a", "s_a"]);
}

#[tokio::test]
async fn a_client_can_ask_for_names_that_fit() {
    let (_storage, registry) = start(|_| {}).await;
    let names = ["short", "a_very_long_name_that_ends_in_one", "a_very_long_name_that_ends_in_two"];
    let server = serving(&names);
    registry.add("server", &server, json!({})).await;
    for path in ["/mcp?max-name-length=24", "/mcp/server?max-name-length=24"] {
        let client = registry.legacy(path).await;
        let listed = client.tools().await;
        assert!(
            listed[0].ends_with("short") && listed.iter().all(|name| name.len() <= 24),
            "{listed:?}"
        );
        for (listed, own) in listed.iter().zip(names) {
            assert_eq!(client.call(listed).await.said(), own);
        }
    }
    registry.modern("/mcp?max-name-length=3").call("short").await.error(400);
}

#[tokio::test]
async fn a_shortened_name_leads_to_its_own_server_wherever_it_was_cut() {
    let (_storage, registry) = start(|_| {}).await;
    // The last two have the same prefix, so their tools' names also get a hash.
    let names =
        ["team", "team docs of the north", "team docs of the south", "team.docs of the south"];
    let servers =
        names.map(|name| FakeServer::new().tool(FakeTool::text("read_the_whole_page", name)));
    for (name, server) in names.iter().zip(&servers) {
        registry.add(name, server, json!({})).await;
    }
    let limited = registry.caller_limited_to(json!([{"server": "team"}])).await;
    for length in [16, 23, 31, 32, 33, 42] {
        let path = format!("/mcp?max-name-length={length}");
        let client = registry.modern(&path);
        let listed = client.tools().await;
        assert_eq!(listed.len(), names.len());
        for (short, server) in listed.iter().zip(names) {
            assert!(short.len() <= length);
            assert_eq!(client.call(short).await.said(), server);
        }
        limited.modern(&path).call(&listed[1]).await.refuses(-32602, &format!("`{}`", listed[1]));
    }
}

#[tokio::test]
async fn a_uri_follows_the_servers_that_the_caller_has_now() {
    let (_storage, registry) = start(|_| {}).await;
    let (a, b) = (library("a"), library("b"));
    let link =
        async |client: &Mcp| client.call("a_find").await.result()["content"][0]["uri"].take();
    registry.connect(&registry.add("a", &a, json!({})).await).await;
    let all = registry.modern("/mcp");
    assert_eq!(link(&all).await, SHARED);

    let b_path = registry.add("b", &b, json!({})).await;
    registry.connect(&b_path).await;
    assert_ne!(link(&all).await, SHARED);
    let only_a = registry.caller_limited_to(json!([{"server": "a"}])).await.modern("/mcp");
    assert_eq!(link(&only_a).await, SHARED);
    assert_eq!(only_a.read(&SHARED.into()).await, "a");

    registry.put(&b_path, json!({"disabled": true})).await.data();
    assert_eq!(link(&all).await, SHARED);
    assert_eq!(all.read(&SHARED.into()).await, "a");
}
