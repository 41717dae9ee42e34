//! A crate that takes `mcp-registry-server` alone, and mounts it in its own application.
#![cfg(test)]

use mcp_registry_server::{Config, Registry, router};
use mcp_testkit::{FakeServer, FakeTool, Value, json};

const KEY: &str = "an-operator-key-of-32-or-more-characters";

#[tokio::test]
async fn a_mounted_registry_discovers_tools() {
    let directory = tempfile::tempdir().unwrap();
    let registry = Registry::open(Config::new(directory.path()).operator_key(KEY)).await.unwrap();
    let application = axum::Router::new().nest("/registry", router(&registry));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let servers = format!("http://{}/registry/v2/mcp-servers", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, application).into_future());

    let post = async |url: &str, body: Value| {
        let response = reqwest::Client::new().post(url).bearer_auth(KEY).json(&body).send().await;
        response.unwrap().json::<Value>().await.unwrap()["data"].take()
    };
    let server = FakeServer::new().tool(FakeTool::add("add"));
    let created =
        post(&servers, json!({"name": "sums", "transport": "HTTP", "url": server.url()})).await;
    let verdict =
        post(&format!("{servers}/{}/connect", created["id"].as_str().unwrap()), json!({})).await;
    assert_eq!(verdict["availableTools"][0]["name"], "add");
    registry.shut_down().await;
}
