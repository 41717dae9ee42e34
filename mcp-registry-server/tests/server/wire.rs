//! Every body on the wire, and what bad input gets.

use http::Method;
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::{Value, json};

use crate::support::{Api, Reply, SERVERS, Storage, http_server};

on_both_databases!(odd_ids_and_text_never_reach_the_database);

/// Requests and their replies, as a snapshot shows them.
struct Transcript<'a> {
    api: &'a Api,
    text: String,
}

impl Transcript<'_> {
    async fn send(&mut self, method: Method, path: &str, body: impl ToString) -> Value {
        let body = body.to_string();
        let reply = Reply::to(self.api.request(method.clone(), path).body(body.clone())).await;
        let shown =
            if reply.status == 200 { format!("{:#}", reply.json()) } else { reply.text.clone() };
        self.text += format!("{method} {path} {body:.300}").trim_end();
        self.text += &format!("\n{} {shown}\n\n", reply.status);
        reply.json()["data"].take()
    }

    fn assert_snapshot(self, name: &str) {
        let filters = vec![
            (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[id]"),
            (r#""requestId":"\w+""#, r#""requestId":"[request]""#),
            (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", "[time]"),
            (r"127\.0\.0\.1:\d+", "[address]"),
            // It depends on the machine.
            (r#" *"confinement": \{[^}]*\},\n"#, ""),
            (r"mcpr_[\w-]{44}", "[key]"),
            (r"mcpr_•{8}[\w-]{4}", "[masked key]"),
        ];
        insta::with_settings!({ filters => filters }, { insta::assert_snapshot!(name, self.text) });
    }
}

#[tokio::test]
async fn server_routes() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let tool = FakeTool::add("add").field("annotations", json!({"readOnlyHint": true}));
    let server = FakeServer::new().tool(tool);
    let mut t = Transcript { api: &registry, text: String::new() };

    let input = http_server("sums", &server.url(), json!({"headers": {"X-Key": "k"}}));
    let path =
        format!("{SERVERS}/{}", t.send(Method::POST, SERVERS, input).await["id"].as_str().unwrap());
    t.send(Method::GET, &path, "").await;
    let oauth = json!({"authType": "AZURE_AD", "authConfig":
        {"tenantId": "t", "clientId": "c", "clientSecret": "a-long-secret", "scope": "s"}});
    t.send(Method::POST, &format!("{path}/compare"), &oauth).await;
    t.send(Method::PUT, &path, oauth).await;
    let stdio = json!({"transport": "STDIO", "command": "no-such-program", "env": {"KEY": "v"}});
    t.send(Method::PUT, &path, stdio).await;
    t.send(Method::POST, &format!("{path}/connect"), "").await;
    t.send(Method::POST, &format!("{path}/trust"), json!({"revision": 3})).await;
    registry.put(&path, json!({"transport": "HTTP", "url": server.url()})).await.data();
    t.send(Method::POST, &format!("{path}/connect"), "").await;
    t.send(Method::GET, SERVERS, "").await;
    t.send(Method::DELETE, &path, "").await;
    t.assert_snapshot("server_routes");
}

#[tokio::test]
async fn project_and_key_routes() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let mut t = Transcript { api: &registry, text: String::new() };

    t.send(Method::GET, "/v2/organization", "").await;
    let made = t.send(Method::POST, "/v2/projects", json!({"name": "Team"})).await;
    let project = format!("/v2/projects/{}", made["project"]["id"].as_str().unwrap());
    t.send(Method::PUT, &project, json!({"description": "Ours"})).await;
    t.send(Method::GET, &project, "").await;
    t.send(Method::GET, "/v2/projects", "").await;
    t.send(Method::GET, &format!("{project}/api-keys"), "").await;
    t.send(Method::DELETE, &project, "").await;

    registry.create(http_server("docs", "https://example.com", json!({}))).await;
    let keys = registry.keys_path().await;
    let servers = json!([{"server": "docs", "tools": ["search"]}]);
    let new = json!({"name": "bot", "role": "caller", "expiresInDays": 7, "servers": servers});
    let key = format!("{keys}/{}", t.send(Method::POST, &keys, new).await["id"]);
    t.send(Method::PUT, &key, json!({"valid": false})).await;
    t.send(Method::GET, &key, "").await;
    t.send(Method::DELETE, &key, "").await;
    t.assert_snapshot("project_and_key_routes");
}

#[tokio::test]
async fn bad_input_is_refused_and_changes_nothing() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let taken = http_server("taken", "https://example.com", json!({}));
    let (path, keys) = (registry.create(taken.clone()).await, registry.keys_path().await);
    let before = (registry.get(SERVERS).await.data(), registry.get(&path).await.data());
    let mut t = Transcript { api: &registry, text: String::new() };

    let nested = format!(r#"{{"args":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let large = "x".repeat((1 << 20) + 1);
    for body in ["", "{broken", "[]", "{}", r#"{"name":"a","name":"b"}"#, &nested, &large] {
        t.send(Method::POST, SERVERS, body).await;
    }
    t.send(Method::POST, SERVERS, taken).await;
    t.send(Method::PUT, &path, json!({"description": "lost", "url": "example.com"})).await;
    t.send(Method::POST, &format!("{path}/trust"), json!({"revision": 9})).await;
    for query in ["page=0", "page=x", "pageSize=101", "page=1&page=2", "name=a&search=b"] {
        t.send(Method::GET, &format!("{SERVERS}?{query}"), "").await;
    }
    t.send(Method::GET, &format!("{SERVERS}/"), "").await;
    t.send(Method::GET, &format!("{SERVERS}/nothing"), "").await;
    t.send(Method::PATCH, &path, "{}").await;
    t.send(Method::POST, "/v2/projects", json!({"name": "default"})).await;
    t.send(Method::PUT, keys.trim_end_matches("/api-keys"), "{}").await;
    t.send(Method::DELETE, keys.trim_end_matches("/api-keys"), "").await;
    for key in [
        json!({}),
        json!({"name": "k", "role": "admin"}),
        json!({"name": "k", "expiresInDays": 0}),
        json!({"name": "k", "servers": []}),
        json!({"name": "k", "role": "caller", "servers": [{"server": "taken", "tool": ["a"]}]}),
        json!({"name": "k", "role": "caller", "servers": [{"server": "nothing"}]}),
    ] {
        t.send(Method::POST, &keys, key).await;
    }
    let stranger = registry.with_key("wrong");
    t.api = &stranger;
    t.send(Method::GET, SERVERS, "").await;

    t.assert_snapshot("bad_input");
    assert_eq!((registry.get(SERVERS).await.data(), registry.get(&path).await.data()), before);
    assert_eq!(registry.get(&keys).await.data()["apiKeys"], json!([]));
}

async fn odd_ids_and_text_never_reach_the_database(storage: Storage) {
    let registry = storage.start().await;
    for id in ["%00", "%ff", "'%20OR%201=1"] {
        registry.get(&format!("{SERVERS}/{id}")).await.error(404);
        registry.delete(&format!("{SERVERS}/{id}")).await.error(404);
        registry.get(&format!("/v2/projects/{id}/api-keys/1")).await.error(404);
    }
    assert_eq!(registry.get(&format!("{SERVERS}?name=%00")).await.data()["mcpServers"], json!([]));
    registry.get(&format!("{SERVERS}?search=%00")).await.error(400);
    registry.post("/v2/projects", json!({"name": "a\0"})).await.error(400);
    let far = registry.get(&format!("{SERVERS}?page={}&pageSize=100", u64::MAX)).await.data();
    assert_eq!(far["mcpServers"], json!([]));

    // Four bytes a character, in no order that compresses.
    let longest: String =
        (0..255).filter_map(|n| char::from_u32(0x20000 + n * n * 7 % 40_000)).collect();
    registry.create(http_server(&longest, "https://example.com", json!({}))).await;
}

#[tokio::test]
async fn a_client_that_sends_all_of_a_huge_body_first_still_gets_the_refusal() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (address, size) = (registry.url.trim_start_matches("http://"), 20 << 20);
    let head = format!(
        "POST {SERVERS} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {}",
        registry.key
    );
    let request = format!("{head}\r\nContent-Length: {size}\r\n\r\n{}", "x".repeat(size));
    let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_body_with_a_byte_order_mark_is_ordinary() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let body = format!("\u{feff}{:#}\r\n", http_server("a", "https://example.com", json!({})));
    Reply::to(registry.request(Method::POST, SERVERS).body(body)).await.data();
}

#[tokio::test]
async fn operations_routes_need_no_key_and_keep_a_proxys_request_id() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    for path in ["/healthz", "/readyz", "/openapi.json"] {
        let reply =
            Reply::to(registry.anonymous(Method::GET, path).header("X-Request-Id", "lb-7")).await;
        assert_eq!((reply.status, reply.headers["x-request-id"].to_str().unwrap()), (200, "lb-7"));
    }
    let forged = registry.anonymous(Method::GET, SERVERS).header("X-Request-Id", "a key=b");
    assert_ne!(Reply::to(forged).await.json()["requestId"], "a key=b");
}

#[tokio::test]
async fn the_router_mounts_under_a_prefix() {
    let storage = Storage::sqlite();
    let registry = mcp_registry_server::Registry::open(storage.config.clone()).await.unwrap();
    let app = axum::Router::new().nest("/registry", mcp_registry_server::router(&registry));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/registry", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());

    let api = Api::new(&url, crate::support::OPERATOR_KEY);
    assert_eq!(api.get(SERVERS).await.data()["totalMcpServers"], 0);
    api.get("/v2/nothing").await.error(404);
}
