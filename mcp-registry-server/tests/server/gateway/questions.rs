//! A server's questions reach the caller whose call caused them, between any two eras.

use std::sync::Arc;

use http::Method;
use mcp_testkit::{Call, Era, FakeServer, FakeTool, Reply as Says};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{
    client::{Events, Mcp},
    start,
};
use crate::support::{Api, Reply, Storage, stdio_server, with};

on_both_databases!(an_answer_may_come_through_another_replica, progress_goes_on_after_an_answer);

const METHODS: [&str; 3] = ["elicitation/create", "sampling/createMessage", "roots/list"];

/// Its tool asks one question of each kind in turn, and returns the answers.
fn curious(era: Era) -> FakeServer {
    FakeServer::new().era(era).tool(FakeTool::from_async("ask", async |call: Call| {
        let mut answers = Vec::new();
        for method in METHODS {
            answers.push(call.ask(method, method, json!({"about": method})).await?["said"].take());
        }
        Ok(Says::text(Value::from(answers).to_string()))
    }))
}

fn all_kinds() -> Value {
    json!({"elicitation": {}, "sampling": {}, "roots": {}})
}

fn answer_to(question: &Value) -> Value {
    assert_eq!(question["params"]["about"], question["method"]);
    json!({"said": question["method"]})
}

/// Calls the tool through `client`, gives every answer through `other`, and returns the result's text.
async fn converse(client: &Mcp, other: &Api, tool: &str) -> String {
    let mut params = json!({"name": tool});
    let mut result;
    if client.is_modern {
        result = client.send("tools/call", params.clone()).await.result();
        while result["resultType"] == "input_required" {
            let questions = result["inputRequests"].as_object().unwrap().iter();
            params["inputResponses"] =
                questions.map(|(key, it)| (key.clone(), answer_to(it))).collect();
            params["requestState"] = result["requestState"].take();
            result = client.through(other).send("tools/call", params.clone()).await.result();
        }
    } else {
        let mut events = Events::of(client.request("tools/call", params)).await;
        loop {
            result = events.next().await.unwrap();
            if result.get("method").is_none() {
                break result = result["result"].take();
            }
            let answer =
                json!({"jsonrpc": "2.0", "id": result["id"], "result": answer_to(&result)});
            assert_eq!(
                Reply::to(client.through(other).http(Method::POST).json(&answer)).await.status,
                202
            );
        }
    }
    super::text(&result["content"][0]["text"]).to_owned()
}

#[tokio::test]
async fn questions_pass_between_every_pair_of_eras_on_every_transport() {
    let (_storage, registry) = start(|_| {}).await;
    for (name, era) in [("modern", Era::Modern), ("legacy", Era::Legacy)] {
        let server = curious(era);
        registry.add(name, &server, json!({})).await;
        registry.create(stdio_server(&format!("{name}-command"), &server)).await;
        for name in [name.to_owned(), format!("{name}-command")] {
            for (path, tool) in
                [(format!("/mcp/{name}"), "ask".to_owned()), ("/mcp".into(), format!("{name}_ask"))]
            {
                for client in registry.declaring(&path, all_kinds()).await {
                    assert_eq!(
                        converse(&client, &registry, &tool).await,
                        json!(METHODS).to_string()
                    );
                }
            }
        }
    }
}

async fn an_answer_may_come_through_another_replica(storage: Storage) {
    let (one, two, server) = (storage.start().await, storage.start().await, curious(Era::Legacy));
    one.add("s", &server, json!({})).await;
    for client in one.declaring("/mcp/s", all_kinds()).await {
        assert_eq!(converse(&client, &two, "ask").await, json!(METHODS).to_string());
    }
    assert_eq!(server.calls().len(), 2);
    assert_eq!(one.logged().await, ["ask ok"; 2]);
}

async fn progress_goes_on_after_an_answer(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let seen = Arc::new(Semaphore::new(0));
    let wait_for = seen.clone();
    let work = FakeTool::from_async("work", move |call: Call| {
        let seen = wait_for.clone();
        async move {
            call.ask("go", METHODS[0], json!({})).await?;
            for step in 1..=2 {
                call.progress(step, 3);
                seen.acquire().await.unwrap().forget();
            }
            call.progress(3, 3);
            Ok(Says::text("done"))
        }
    });
    let server = FakeServer::new().era(Era::Legacy).tool(work);
    one.add("s", &server, json!({})).await;
    let client = Mcp { capabilities: all_kinds(), ..one.modern("/mcp/s") };
    for replica in [&one, &two] {
        let first = json!({"name": "work", "_meta": {"progressToken": "first"}});
        let asked = client.send("tools/call", first).await.result();
        let again = json!({"name": "work", "_meta": {"progressToken": "second"},
            "requestState": asked["requestState"], "inputResponses": {"question": {}}});
        let mut events = Events::of(client.through(replica).request("tools/call", again)).await;
        for step in 1..=3 {
            let expected = json!({"progressToken": "second", "progress": step, "total": 3});
            assert_eq!(events.until("progress").await, expected);
            seen.add_permits(usize::from(step < 3));
        }
        assert_eq!(events.next().await.unwrap()["result"]["content"][0]["text"], "done");
    }
}

#[tokio::test]
async fn another_caller_cannot_answer_and_an_answer_counts_once() {
    let (_storage, registry) = start(|_| {}).await;
    let server = curious(Era::Legacy);
    registry.add("s", &server, json!({})).await;
    let stranger = registry.as_role("caller").await;
    let [modern, legacy] = registry.declaring("/mcp/s", all_kinds()).await;

    let mut events = Events::of(legacy.request("tools/call", json!({"name": "ask"}))).await;
    let id = events.next().await.unwrap()["id"].take();
    let answer = |said| json!({"jsonrpc": "2.0", "id": id, "result": {"said": said}});
    Reply::to(stranger.request(Method::POST, "/mcp/s").json(&answer("forged"))).await;
    Reply::to(legacy.http(Method::POST).json(&answer("mine"))).await;
    events.next().await.unwrap();
    let sent = server.http_requests().into_iter().map(|it| it.body).collect::<String>();
    assert!(sent.contains("mine") && !sent.contains("forged"));

    let asked = modern.send("tools/call", json!({"name": "ask"})).await.result();
    let again = json!({"name": "ask", "requestState": asked["requestState"], "inputResponses": {"question": {}}});
    modern.send("tools/call", again.clone()).await.result();
    modern.send("tools/call", again).await.refuses(-32603, "no longer under way");
    assert_eq!(server.calls().len(), 2);
}

#[tokio::test]
async fn a_client_is_asked_only_what_it_answers() {
    let (_storage, registry) = start(|_| {}).await;
    let server = curious(Era::Legacy);
    registry.create(with(stdio_server("s", &server), json!({"sharing": "everyone"}))).await;
    for client in registry.declaring("/mcp/s", json!({"sampling": {}})).await {
        let reply = client.call("ask").await;
        assert!(
            !reply.text.contains("elicitation/create\",\"params") && !reply.text.contains("said"),
            "{}",
            reply.text
        );
    }
    assert_eq!((server.calls().len(), server.children().len()), (2, 1));
}

#[tokio::test]
async fn a_server_learns_the_capabilities_and_extensions_of_its_caller() {
    let (_storage, registry) = start(|_| {}).await;
    let declared = json!({"elicitation": {"url": {}}, "extensions": {"example.com/x": {"n": 1}}});
    for (name, era) in [("modern", Era::Modern), ("legacy", Era::Legacy)] {
        let tell =
            FakeTool::from_fn("tell", |call: &Call| Says::structured(call.client_capabilities()));
        let server = FakeServer::new().era(era).tool(tell);
        registry.add(name, &server, json!({})).await;
        for client in registry.declaring("/mcp", declared.clone()).await {
            let seen =
                client.call(&format!("{name}_tell")).await.result()["structuredContent"].take();
            assert_eq!(seen["elicitation"], declared["elicitation"]);
            assert_eq!(seen["extensions"]["example.com/x"], json!({"n": 1}));
            assert_eq!(seen.get("sampling"), None);
        }
    }
}
