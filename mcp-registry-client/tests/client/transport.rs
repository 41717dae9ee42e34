//! The client against replies that our own registry never gives.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures_util::{TryStreamExt, stream};
use mcp_core::Transport;
use mcp_registry_client::{Client, Error, ErrorCode, McpServerUpdate, NewMcpServer};
use serde_json::{Value, json};

const KEY: &str = "s3cret-key";

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<(String, HeaderMap)>>>,
}

impl Mock {
    /// `reply` gets the request's URL and how many requests came before it.
    pub async fn start(
        reply: impl Fn(&str, usize) -> Response + Send + Sync + Clone + 'static,
    ) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, _: Bytes| async move {
            let mut log = log.lock().unwrap();
            log.push((format!("{method} {uri}"), headers));
            reply(&uri.to_string(), log.len() - 1)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, seen }
    }

    fn client(&self) -> Client {
        Client::new(&self.url, KEY).unwrap()
    }

    pub fn requests(&self) -> Vec<String> {
        self.seen.lock().unwrap().iter().map(|(line, _)| line.clone()).collect()
    }
}

pub fn success(data: Value) -> Response {
    axum::Json(json!({"success": true, "data": data})).into_response()
}

pub fn failure(status: u16, error: &str) -> Response {
    let body = axum::Json(json!({"success": false, "error": error}));
    (StatusCode::from_u16(status).unwrap(), body).into_response()
}

fn broken_off() -> Response {
    Body::from_stream(stream::iter([Ok("{"), Err(std::io::Error::other("cut"))])).into_response()
}

fn new_server() -> NewMcpServer {
    NewMcpServer::http("a", "https://mcp.example.com")
}

/// A record with none of this registry's extra keys.
fn hosted(name: &str) -> Value {
    json!({"id": format!("id-{name}"), "name": name, "description": null, "transport": "HTTP",
        "connected": false, "url": "https://mcp.example.com", "headers": null, "authType": "HEADERS",
        "authConfig": null, "command": null, "args": [], "availableTools": null})
}

#[tokio::test]
async fn the_hosted_service_is_searched_page_by_page() {
    let mock = Mock::start(|url, _| {
        let page = |page, names: [&str; 2]| {
            success(json!({"mcpServers": names.map(hosted), "totalMcpServers": 4, "page": page, "pageSize": 2}))
        };
        match url {
            "/api/v2/mcp-servers/id-c" => success(hosted("c")),
            _ if url.contains("page=2") => page(2, ["b", "c"]),
            _ if url.contains('?') => page(1, ["a", "b"]),
            _ => failure(404, "Not found"),
        }
    })
    .await;
    let servers = Client::new(format!("{}/api/", mock.url), KEY).unwrap().mcp_servers();

    assert_eq!(servers.find("c").await.unwrap().unwrap().id, "id-c");
    assert_eq!(mock.seen.lock().unwrap()[0].1["confident_api_key"], KEY);
    assert_eq!(servers.find("d").await.unwrap(), None);
    let names: Vec<_> = servers.all().map_ok(|server| server.name).try_collect().await.unwrap();
    assert_eq!(names, ["a", "b", "c"], "a row that moved to the next page comes once");
}

#[tokio::test]
async fn only_what_is_safe_to_repeat_is_sent_again() {
    type Fault = fn() -> Response;
    let faults: [(Fault, usize, usize); 5] = [
        (|| failure(429, "busy"), 3, 3),
        (|| failure(503, "no database"), 3, 1),
        (broken_off, 3, 1),
        (|| failure(500, "fault"), 1, 1),
        (|| ([("retry-after", "600")], failure(429, "later")).into_response(), 1, 1),
    ];
    for (fault, updates, others) in faults {
        let mock = Mock::start(move |_, _| fault()).await;
        let servers = mock.client().mcp_servers();
        let outcomes = tokio::join!(
            servers.update("a", McpServerUpdate::new()),
            servers.create(new_server()),
            servers.delete("a"),
        );
        assert!(matches!(outcomes, (Err(_), Err(_), Err(_))));
        let sent = |method| mock.requests().iter().filter(|line| line.starts_with(method)).count();
        assert_eq!(["PUT", "POST", "DELETE"].map(sent), [updates, others, others]);
    }
}

#[tokio::test]
async fn a_passing_fault_goes_unnoticed() {
    let mock =
        Mock::start(|_, before| if before == 0 { broken_off() } else { success(hosted("a")) })
            .await;
    assert_eq!(mock.client().mcp_servers().get("id-a").await.unwrap().name, "a");
}

#[tokio::test]
async fn a_redirect_is_reported_and_its_target_gets_nothing() {
    let other = Mock::start(|_, _| success(hosted("a"))).await;
    let target = format!("{}/s3cret-path", other.url);
    let mock =
        Mock::start(move |_, _| axum::response::Redirect::temporary(&target).into_response()).await;

    let error = mock.client().mcp_servers().get("a").await.unwrap_err().to_string();
    assert!(error.contains(&format!("a redirect to {}, which", other.url)), "{error}");
    assert_eq!(other.requests(), [""; 0]);
}

#[tokio::test]
async fn odd_replies_get_typed_errors_that_hold_no_secret() {
    let mock = Mock::start(|url, _| match url.rsplit('/').next().unwrap() {
        "echo" => failure(401, &format!("bad key {KEY}")),
        "shape" => success(json!({"transport": "s3cret"})),
        "endless" => Body::from_stream(stream::repeat(Ok::<_, String>("s3cret"))).into_response(),
        _ => "<html>s3cret</html>".into_response(),
    })
    .await;
    let builder = Client::builder().base_url(format!("{}/s3cret", mock.url)).api_key(KEY);
    let client = builder.clone().max_reply_bytes(1000).build().unwrap();
    for (id, code, text) in [
        ("echo", Some(ErrorCode::Unauthorized), "bad key [redacted]"),
        ("shape", None, "not a registry's JSON"),
        ("page", None, "not a registry's JSON"),
        ("endless", None, "over the limit of 1000 bytes"),
    ] {
        let error = client.mcp_servers().get(id).await.unwrap_err();
        assert!(error.code() == code && error.to_string().contains(text), "{error:?}");
        assert!(!format!("{error:?} {client:?} {builder:?}").contains("s3cret"));
    }
}

#[tokio::test]
async fn silence_is_a_timeout() {
    let mock = Mock::start(|_, _| {
        Body::from_stream(stream::pending::<Result<Bytes, String>>()).into_response()
    })
    .await;
    let client = Client::builder().base_url(&mock.url).api_key(KEY).timeout(Duration::from_secs(1));
    let error = client.build().unwrap().organization().await.unwrap_err();
    assert!(matches!(error, Error::Timeout(_)), "{error:?}");
    assert_eq!(mock.requests().len(), 1);
}

#[tokio::test]
async fn an_id_never_leads_to_another_route() {
    let mock = Mock::start(|_, _| failure(404, "no")).await;
    let keys = mock.client().api_keys("..");
    assert!(matches!(keys.delete(1).await, Err(Error::Invalid(_))));
    assert!(mock.client().mcp_servers().delete("a/../b?c#\t").await.unwrap_err().is_not_found());
    assert_eq!(mock.requests(), ["DELETE /v2/mcp-servers/a%2F..%2Fb%3Fc%23%09"]);
}

#[test]
fn unusable_settings_are_refused_without_being_repeated() {
    for (url, key) in [
        ("", KEY),
        ("127.0.0.1:7300/s3cret", KEY),
        ("http://me:s3cret@127.0.0.1", KEY),
        ("http://127.0.0.1/?s3cret", KEY),
        ("http://127.0.0.1", ""),
        ("http://127.0.0.1", "s3cret key"),
    ] {
        let error = Client::new(url, key).unwrap_err();
        assert!(matches!(&error, Error::Invalid(text) if !text.contains("s3cret")), "{error}");
    }
}

#[test]
fn the_gateway_is_a_local_only_server_with_the_key_and_project() {
    let client = Client::builder().base_url("http://127.0.0.1:1/r/").api_key(KEY).project("p1");
    let client = client.build().unwrap();
    for (entry, url) in [
        (client.gateway(), "http://127.0.0.1:1/r/mcp"),
        (
            client.gateway_for("com.example/a b").unwrap(),
            "http://127.0.0.1:1/r/mcp/com.example%2Fa%20b",
        ),
    ] {
        let Transport::Http(http) = &entry.transport else { panic!("{entry:?}") };
        let headers: Vec<_> =
            http.headers.iter().map(|(name, value)| (name, value.expose())).collect();
        assert_eq!((http.url.expose(), entry.local_only), (url, true));
        assert_eq!(headers, [("Authorization", "Bearer s3cret-key"), ("x-project-id", "p1")]);
    }
}

#[tokio::test]
async fn a_call_lasts_for_as_long_as_the_registry_shows_signs_of_life() {
    let report = r#"{"success":true,"data":{"outcome":"ok","durationMs":1}}"#;
    for (pause, is_answered) in [(30, true), (400, false)] {
        let mock = Mock::start(move |_, _| {
            let chunks = stream::iter([" "; 40].into_iter().chain([report]));
            let slowly = futures_util::StreamExt::then(chunks, move |chunk| async move {
                // The client reads meanwhile. Then the clock jumps.
                tokio::time::sleep(Duration::from_millis(2)).await;
                tokio::time::pause();
                tokio::time::advance(Duration::from_secs(pause)).await;
                tokio::time::resume();
                tokio::time::sleep(Duration::from_millis(2)).await;
                Ok::<_, std::io::Error>(chunk)
            });
            Body::from_stream(slowly).into_response()
        })
        .await;
        let call = mcp_registry_client::ToolCall::new("slow", mcp_core::Json::empty_object());
        match mock.client().mcp_servers().call_tool("s", call).await {
            Ok(_) => assert!(is_answered),
            Err(error) => assert!(!is_answered && matches!(error, Error::Timeout(_)), "{error}"),
        }
    }
}
