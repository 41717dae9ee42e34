//! How the registry learns who a client is.

use axum::{Json, Router, extract::Path, response::Redirect, routing::get};
use serde_json::json;

use super::client::{OAuthClient, REDIRECT, register};
use crate::{
    console::visitor::Visitor,
    support::{Storage, with},
};

#[tokio::test]
async fn registration_stores_nothing_and_refuses_unsafe_addresses() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let log = storage.config.data_dir.join("registry.db-wal");
    let written = std::fs::read(&log).unwrap();
    for uri in
        [REDIRECT, "http://localhost:7/a", "http://[::1]/", "cursor://a.b/c", "com.example.app:/a"]
    {
        let asked =
            json!({"redirect_uris": [uri], "token_endpoint_auth_method": "client_secret_post"});
        let reply = register(&registry, asked).await;
        assert_eq!(
            (reply.status, &reply.json()["token_endpoint_auth_method"]),
            (201, &json!("none"))
        );
    }
    assert!(written == std::fs::read(&log).unwrap());

    for uri in [
        "http://app.example.com/",
        "http://localhost.example.com/",
        "https://localhost@app.example.com/",
        "https://app.example.com/#a",
        "https://app.example.com/\n",
        "javascript:void(0)",
        "data:text/html,a",
        "file:///tmp/a",
        "/callback",
    ] {
        let reply = register(&registry, json!({"redirect_uris": [REDIRECT, uri]})).await;
        reply.is_oauth_error("invalid_redirect_uri");
    }
    register(&registry, json!({"redirect_uris": []})).await.is_oauth_error("invalid_redirect_uri");
    for metadata in [json!({}), json!({"redirect_uris": vec![REDIRECT; 50]})] {
        register(&registry, metadata).await.is_oauth_error("invalid_client_metadata");
    }
    assert_eq!(register(&registry, json!({"client_name": "a".repeat(20_000)})).await.status, 413);
}

#[tokio::test]
async fn a_local_program_may_take_any_port_and_gets_a_warning() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let metadata = json!({"redirect_uris": ["http://127.0.0.1/callback"]});
    let client = OAuthClient::with_metadata(&registry, metadata).await;
    let mut person = Visitor::signed_in(&registry).await;
    let page = |uri| client.page(&[("redirect_uri", uri)]);
    let shown = person.get(&page("http://127.0.0.1:5123/callback")).await;
    shown.shows(200, "http://127.0.0.1:5123").shows(200, "a program on this computer");
    person.get(&page("http://127.0.0.1:5123/other")).await.shows(400, "not one that");
}

/// Serves a document for each name, and returns the origin.
async fn serve_documents() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let own = origin.clone();
    let document = async move |Path(name): Path<String>| {
        let id = format!("{own}/{name}");
        let right =
            json!({"client_id": id, "client_name": "Described", "redirect_uris": [REDIRECT]});
        Json(with(
            right,
            match &*name {
                "copied" => json!({"client_id": format!("{own}/good")}),
                "large" => json!({"padding": "a".repeat(20_000)}),
                "bare" => json!({"redirect_uris": null}),
                "secret" => json!({"token_endpoint_auth_method": "client_secret_basic"}),
                "elsewhere" => json!({"redirect_uris": ["https://other.example.com/"]}),
                _ => json!({}),
            },
        ))
    };
    let routes = Router::new()
        .route("/moved", get(async || Redirect::to("/good")))
        .route("/{name}", get(document));
    tokio::spawn(async { axum::serve(listener, routes).await });
    origin
}

#[tokio::test]
async fn a_metadata_document_names_a_client() {
    let (origin, mut storage) = (serve_documents().await, Storage::sqlite());
    storage.config.allow_networks.push("127.0.0.1/32".parse().unwrap());
    let registry = storage.start().await;
    let mut person = Visitor::signed_in(&registry).await;
    let client =
        |name: &str| OAuthClient { api: (*registry).clone(), id: format!("{origin}/{name}") };

    let page = person.get(&client("good").page(&[])).await;
    page.shows(200, "“Described”").shows(200, "Its name comes from 127.0.0.1");
    assert!(client("good").sign_in(&mut person).await.works_at(&registry).await);
    for (name, words) in [
        ("copied", "other than its own URL"),
        ("large", "16"),
        ("bare", "is not JSON with"),
        ("secret", "client authentication"),
        ("elsewhere", "not one that"),
        ("moved", "HTTP 303"),
        ("a/missing", "HTTP 404"),
        ("a/../good", "must be at an HTTPS URL"),
        ("good#a", "must be at an HTTPS URL"),
        ("", "must be at an HTTPS URL"),
    ] {
        person.get(&client(name).page(&[])).await.shows(400, words);
    }
}

#[tokio::test]
async fn a_metadata_document_is_fetched_through_the_address_guard() {
    let (storage, private) = (Storage::sqlite(), mcp_testkit::FakeServer::new());
    let registry = storage.start().await;
    let mut person = Visitor::signed_in(&registry).await;
    let url = private.url();
    for id in [url.replace("http:", "https:"), url.replace("127.0.0.1", "localhost"), url] {
        let client = OAuthClient { api: (*registry).clone(), id };
        person.get(&client.page(&[])).await.shows(400, "cannot be fetched");
    }
    assert_eq!(private.connections(), 0);
}
