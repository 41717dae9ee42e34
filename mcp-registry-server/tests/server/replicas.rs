//! Several registries on one database, and what each holds in memory.

use std::sync::Arc;

use futures_util::future::join_all;
use mcp_registry_server::Change;
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection, Executor};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::support::{SERVERS, Storage, eventually, http_server};

on_both_databases!(
    replicas_that_start_together_make_one_project_and_one_key,
    a_change_reaches_every_replica,
    a_known_key_and_server_are_served_from_memory,
    a_replica_that_missed_changes_drops_all_it_holds,
);

fn named(name: &str) -> Value {
    http_server(name, "https://example.com/mcp", json!({}))
}

async fn replicas_that_start_together_make_one_project_and_one_key(mut storage: Storage) {
    storage.config.operator_key = None;
    let replicas = join_all((0..4).map(|_| storage.start())).await;
    let keys = join_all(replicas.iter().map(|r| r.listening.registry().first_operator_key())).await;
    let keys: Vec<_> = keys.into_iter().filter_map(Result::unwrap).collect();
    assert_eq!(keys.len(), 1);
    for replica in &replicas {
        let projects = replica.with_key(keys[0].expose()).get("/v2/projects").await.data();
        assert_eq!(projects["projects"].as_array().unwrap().len(), 1);
    }
}

async fn a_change_reaches_every_replica(storage: Storage) {
    let one = storage.start().await;
    let path = one.create(named("before")).await;
    let (editor, key) = one.issue(json!({"name": "k"})).await;
    let two = storage.start().await;
    let (editor, service) = (two.with_key(&editor.key), two.listening.registry());
    let who = service.authenticate(&editor.key, None).await.unwrap();
    assert_eq!(editor.get(SERVERS).await.data()["mcpServers"][0]["name"], "before");
    let id = service.usable_server(&who, "before").await.unwrap().id.clone();
    let mut changes = service.changes();

    one.put(&path, json!({"name": "after"})).await.data();
    one.delete(&key).await.data();
    // The key was deleted last, and changes arrive in order.
    eventually("the key stops", async || editor.get(SERVERS).await.status == 401).await;
    assert_eq!(two.get(SERVERS).await.data()["mcpServers"][0]["name"], "after");
    assert!(service.usable_server(&who, "before").await.is_err());
    let expected = Change::Server {
        project_id: who.project_id().into(),
        id,
        names: vec!["after".into(), "before".into()],
    };
    assert!(std::iter::from_fn(|| changes.try_recv().ok()).any(|change| change == expected));
}

async fn a_known_key_and_server_are_served_from_memory(storage: Storage) {
    let registry = storage.start().await;
    let (edited, _) = (registry.create(named("a")).await, registry.create(named("b")).await);
    let caller = registry.as_role("caller").await;
    // A replica that starts later hears of none of these writes, which would drop what it holds.
    let registry = storage.start().await;
    let service = registry.listening.registry();
    let who = service.authenticate(&caller.key, None).await.unwrap();
    let before = service.project_servers(&who).await.unwrap();

    registry.put(&edited, json!({"disabled": true})).await.data();
    let after = service.project_servers(&who).await.unwrap();
    assert!(after[0].settings.disabled && after[0].revision > before[0].revision);
    // The other server was not read again.
    assert!(Arc::ptr_eq(&after[1], &before[1]));

    storage.execute("DELETE FROM api_keys; DELETE FROM servers").await;
    service.authenticate(&caller.key, None).await.unwrap();
    assert!(Arc::ptr_eq(service.project_servers(&who).await.unwrap().last().unwrap(), &before[1]));
    assert!(Arc::ptr_eq(&service.usable_server(&who, &before[1].id).await.unwrap(), &before[1]));
}

async fn a_replica_that_missed_changes_drops_all_it_holds(storage: Storage) {
    let registry = storage.start().await;
    let editor = registry.as_role("editor").await;
    editor.get(SERVERS).await.data();
    storage.execute("DELETE FROM api_keys; UPDATE registry SET last_change = 5000").await;
    eventually("the key stops", async || editor.get(SERVERS).await.status == 401).await;
}

/// What a relay in front of PostgreSQL does.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Open,
    /// As in a failover: new connections are refused, and open ones go silent for good.
    Cut,
    /// Nothing passes until the link is open again.
    Paused,
}

async fn behind_a_relay(storage: &mut Storage) -> watch::Sender<Link> {
    let mut url =
        reqwest::Url::parse(storage.config.database_url.as_ref().unwrap().expose()).unwrap();
    let database = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(relay.local_addr().unwrap().port())).unwrap();
    storage.config.database_url = Some(url.as_str().into());
    let (control, link) = watch::channel(Link::Open);
    tokio::spawn(async move {
        while let Ok((mut inbound, _)) = relay.accept().await {
            let (mut link, mut outbound) =
                (link.clone(), TcpStream::connect(&database).await.unwrap());
            if *link.borrow() == Link::Cut {
                continue;
            }
            tokio::spawn(async move {
                let mut copying =
                    Box::pin(tokio::io::copy_bidirectional(&mut inbound, &mut outbound));
                while link
                    .wait_for(|it| *it != Link::Paused)
                    .await
                    .is_ok_and(|it| *it == Link::Open)
                {
                    tokio::select! {
                        biased;
                        _ = link.wait_for(|it| *it != Link::Open) => {}
                        _ = &mut copying => return,
                    }
                }
                drop(copying);
                drop(outbound);
                std::future::pending().await
            });
        }
    });
    control
}

#[tokio::test]
async fn while_postgres_is_paused_no_request_waits_for_it() {
    let Some(mut storage) = Storage::postgres().await else { return };
    let link = behind_a_relay(&mut storage).await;
    let registry = storage.start().await;
    let unseen = registry.as_role("editor").await;
    link.send_replace(Link::Paused);
    let (read, write) = (unseen.get(SERVERS), registry.post(SERVERS, named("a")));
    let (read, write) = tokio::join!(read, write);
    assert_eq!((read.status, write.status), (503, 503));
    link.send_replace(Link::Open);
    eventually("it is back", async || unseen.get(SERVERS).await.status == 200).await;
}

#[tokio::test]
async fn a_call_waits_for_no_write_and_no_report() {
    let Some(storage) = Storage::postgres().await else { return };
    let (registry, server) =
        (storage.start().await, FakeServer::new().tool(FakeTool::text("a", "a")));
    let path = registry.add("s", &server, json!({})).await;
    registry.connect(&path).await;
    let client = registry.as_role("caller").await.modern("/mcp");
    // Its first call finds other tools than the stored ones, which must then be written.
    server.set_tool(FakeTool::text("b", "b"));

    let url = storage.config.database_url.as_ref().unwrap().expose();
    let mut holder = AnyConnection::connect(url).await.unwrap();
    holder.execute("BEGIN; SELECT 1 FROM registry FOR UPDATE; LOCK TABLE calls").await.unwrap();
    let stuck = async {
        let reports = join_all((0..20).map(|_| registry.get("/v2/calls/counts")));
        tokio::join!(reports, registry.post(SERVERS, named("waiting")))
    };
    let calls = async {
        for _ in 0..20 {
            assert_eq!(client.call("s_a").await.said(), "a");
        }
    };
    tokio::select! {
        _ = stuck => panic!("the locks held nothing up"),
        () = calls => {}
    }
}

#[tokio::test]
async fn without_postgres_every_request_is_refused_until_it_is_back() {
    let Some(mut storage) = Storage::postgres().await else { return };
    let link = behind_a_relay(&mut storage).await;
    let registry = storage.start().await;
    let editor = registry.as_role("editor").await;
    let path = editor.create(named("kept")).await;
    editor.get(SERVERS).await.data();

    link.send_replace(Link::Cut);
    eventually("it is not ready", async || registry.get("/readyz").await.status == 503).await;
    editor.get(SERVERS).await.error(503);
    editor.post(SERVERS, named("refused")).await.error(503);
    assert_eq!(registry.get("/healthz").await.status, 200);

    link.send_replace(Link::Open);
    eventually("it is ready", async || registry.get("/readyz").await.status == 200).await;
    editor.put(&path, json!({"description": "back"})).await.data();
    assert_eq!(editor.get(SERVERS).await.data()["totalMcpServers"], 1);
}
