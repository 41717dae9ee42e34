//! Codes and tokens: what they allow, and each way in which they end.

use std::time::Duration;

use futures_util::future::join_all;
use http::Method;
use serde_json::json;

use super::{
    add_notes,
    client::{OAuthClient, VERIFIER},
};
use crate::{
    console::visitor::Visitor,
    support::{Reply, SERVERS, Storage, eventually},
};

on_both_databases!(
    a_flow_crosses_replicas_and_outlasts_a_restart,
    a_code_or_refresh_token_works_once,
    windows_that_refresh_together_get_the_same_tokens,
    each_way_to_disconnect_ends_running_calls,
    deactivating_a_key_ends_its_clients_for_good,
);

async fn a_flow_crosses_replicas_and_outlasts_a_restart(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let notes = add_notes(&one).await;
    let (ann, _) = one.issue(json!({"name": "ann", "role": "caller"})).await;
    let client = OAuthClient::registered(&two).await;
    let code = client.code(&mut Visitor::signed_in(&ann).await, &[]).await;
    let resource = format!("{}/mcp", one.url);
    let first = client.tokens(client.redeem(&code, &[("resource", &resource)]).await);
    for mcp in one.with_key(&first.api.key).of_both_eras("/mcp").await {
        assert_eq!(mcp.call("notes_read").await.said(), "a note");
    }
    assert_eq!(one.get("/v2/calls").await.data()["calls"][0]["keyName"], "ann");
    assert!(notes.http_requests().iter().all(|request| request.token().is_none()));

    one.listening.stop().await;
    two.listening.stop().await;
    let restarted = storage.start().await;
    let client = client.through(&restarted);
    let second = client.tokens(client.refresh(&first.refresh).await);
    assert!(first.works_at(&restarted).await && second.works_at(&restarted).await);
}

async fn a_code_or_refresh_token_works_once(mut storage: Storage) {
    storage.config.sign_in.refresh_token_grace = Duration::ZERO;
    let (one, two) = (storage.start().await, storage.start().await);
    let (client, mut person) =
        (OAuthClient::registered(&one).await, Visitor::signed_in(&one).await);
    let bystander = client.sign_in(&mut person).await;

    let code = client.code(&mut person, &[]).await;
    let tokens = client.tokens(client.redeem(&code, &[]).await);
    // Someone who only saw the code in a browser's history cannot disconnect the client.
    client
        .redeem(&code, &[("code_verifier", &"a".repeat(43))])
        .await
        .is_oauth_error("invalid_grant");
    assert!(tokens.works_at(&one).await);
    client.redeem(&code, &[]).await.is_oauth_error("invalid_grant");
    assert!(!tokens.works_at(&one).await);
    client.refresh(&tokens.refresh).await.is_oauth_error("invalid_grant");

    let first = client.sign_in(&mut person).await;
    let second = client.tokens(client.refresh(&first.refresh).await);
    let third = client.tokens(client.refresh(&second.refresh).await);
    assert!(third.works_at(&one).await);
    client.through(&two).refresh(&first.refresh).await.is_oauth_error("invalid_grant");
    client.refresh(&third.refresh).await.is_oauth_error("invalid_grant");
    eventually("the other replica hears", async || !third.works_at(&one).await).await;

    let (raced, elsewhere) = (client.sign_in(&mut person).await, client.through(&two));
    let replies = tokio::join!(client.refresh(&raced.refresh), elsewhere.refresh(&raced.refresh));
    assert_eq!(replies.0.status + replies.1.status, 200 + 400, "{replies:?}");
    assert!(bystander.works_at(&two).await);
}

async fn windows_that_refresh_together_get_the_same_tokens(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let client = OAuthClient::registered(&one).await;
    let first = client.sign_in(&mut Visitor::signed_in(&one).await).await;
    let windows = [&one, &two, &one, &two].map(|replica| client.through(replica));
    let replies = join_all(windows.iter().map(|window| window.refresh(&first.refresh))).await;
    let pairs = Vec::from_iter(replies.into_iter().map(|reply| client.tokens(reply)));
    let second = &pairs[0];
    assert!(pairs.iter().all(|it| it.refresh == second.refresh && it.api.key == second.api.key));
    assert_ne!(second.refresh, first.refresh);

    // A window that is two refreshes behind gets the newest pair, and earlier access tokens still work.
    let third = client.tokens(client.refresh(&second.refresh).await);
    let late = client.tokens(windows[1].refresh(&first.refresh).await);
    assert_eq!((&late.refresh, &late.api.key), (&third.refresh, &third.api.key));
    assert!(first.works_at(&two).await && third.works_at(&two).await);
    assert!(!one.get("/v2/audit").await.text.contains("client.token_reuse"));

    // The grace period of one token is not renewed by the use of the next.
    storage.execute("UPDATE access_tokens SET created_at = created_at - 30000").await;
    let fourth = client.tokens(client.refresh(&third.refresh).await);
    client.refresh(&second.refresh).await.is_oauth_error("invalid_grant");
    client.refresh(&fourth.refresh).await.is_oauth_error("invalid_grant");
    assert!(!fourth.works_at(&one).await);
    assert!(one.get("/v2/audit").await.text.contains("client.token_reuse"));
}

#[tokio::test]
async fn a_code_is_bound_to_its_request() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (client, other) =
        (OAuthClient::registered(&registry).await, OAuthClient::registered(&registry).await);
    let mut person = Visitor::signed_in(&registry).await;
    let code = client.code(&mut person, &[]).await;
    for (name, value, error) in [
        ("code", &*format!("{code}a"), "invalid_grant"),
        ("code", "mcpac_99.\0", "invalid_grant"),
        ("code_verifier", &VERIFIER.to_lowercase(), "invalid_grant"),
        ("code_verifier", "short", "invalid_grant"),
        ("code_verifier", "", "invalid_request"),
        ("client_id", &other.id, "invalid_grant"),
        ("client_id", "", "invalid_request"),
        ("redirect_uri", "https://app.example.com/other", "invalid_grant"),
        ("resource", "https://other.example.com/mcp", "invalid_target"),
        ("resource", &format!("{}/mcp/notes", registry.url), "invalid_target"),
        ("grant_type", "client_credentials", "unsupported_grant_type"),
    ] {
        client.redeem(&code, &[(name, value)]).await.is_oauth_error(error);
    }
    let tokens = client.tokens(client.redeem(&code, &[]).await);
    other.refresh(&tokens.refresh).await.is_oauth_error("invalid_grant");
    for wrong in [&code, &tokens.api.key, &registry.key] {
        client.refresh(wrong).await.is_oauth_error("invalid_grant");
    }
    for wrong in [&code, &tokens.refresh] {
        assert_eq!(registry.with_key(wrong).modern("/mcp").call("a").await.status, 401);
    }

    let late = client.code(&mut person, &[]).await;
    storage.execute("UPDATE authorizations SET expires_at = 1").await;
    client.redeem(&late, &[]).await.is_oauth_error("invalid_grant");
    client.refresh(&tokens.refresh).await.is_oauth_error("invalid_grant");

    let stored = ["registry.db", "registry.db-wal"].map(|file| storage.config.data_dir.join(file));
    let stored = stored.map(|file| std::fs::read(file).unwrap()).concat();
    for secret in [&code, &tokens.api.key, &tokens.refresh] {
        let random_part = secret.rsplit('.').next().unwrap();
        assert!(memchr::memmem::find(&stored, random_part.as_bytes()).is_none());
    }
}

#[tokio::test]
async fn a_token_works_at_its_own_gateway_url_alone_and_as_a_caller() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let _notes = add_notes(&registry).await;
    let client = OAuthClient::registered(&registry).await;
    let mut operator = Visitor::signed_in(&registry).await;

    let whole = client.sign_in(&mut operator).await.api;
    assert_eq!(whole.modern("/mcp/notes").call("read").await.said(), "a note");
    whole.get(SERVERS).await.error(401);
    whole.post(&format!("{SERVERS}/notes/call-tool"), json!({"name": "read"})).await.error(401);
    Visitor::new(&registry.url)
        .post("/sign-in", [("key", &*whole.key)])
        .await
        .shows(400, "not known");
    let project = registry.post("/v2/projects", json!({"name": "other"})).await.data();
    let elsewhere =
        whole.modern("/mcp").with("x-project-id", project["project"]["id"].as_str().unwrap());
    elsewhere.call("notes_read").await.error(403);

    // Only an editor is told why a server cannot be reached.
    let locked = mcp_testkit::FakeServer::new().require_token("right");
    registry.create(crate::support::http_server("locked", &locked.url(), json!({}))).await;
    assert!(whole.modern("/mcp/locked").call("a").await.text.contains("an editor can see"));

    let resource = format!("{}/mcp/notes", registry.url);
    let code = client.code(&mut operator, &[("resource", &resource)]).await;
    let narrow = client.tokens(client.redeem(&code, &[("resource", &resource)]).await).api;
    assert_eq!(narrow.modern("/mcp/notes").call("read").await.said(), "a note");
    for path in ["/mcp", "/mcp/locked"] {
        let refusal = narrow.modern(path).call("notes_read").await;
        assert!(refusal.error(401).contains("another of the gateway's URLs"));
        assert!(refusal.headers["www-authenticate"].to_str().unwrap().contains("invalid_token"));
    }

    let other_storage = Storage::sqlite();
    let other = other_storage.start().await;
    other.with_key(&whole.key).modern("/mcp").call("a").await.error(401);
}

#[tokio::test]
async fn an_expired_token_is_renewed_and_a_replaced_operator_key_ends_it() {
    let mut storage = Storage::sqlite();
    storage.config.sign_in.access_token_lifetime = Duration::from_millis(300);
    let brief = storage.start().await;
    let client = OAuthClient::registered(&brief).await;
    let first = client.sign_in(&mut Visitor::signed_in(&brief).await).await;
    eventually("it expires", async || !first.works_at(&brief).await).await;

    storage.config.sign_in.access_token_lifetime = Duration::from_secs(3600);
    let usual = storage.start().await;
    let second = client.tokens(client.through(&usual).refresh(&first.refresh).await);
    assert!(second.works_at(&usual).await);

    storage.config.operator_key = Some("another-operator-key-0123456789-0123".into());
    let rekeyed = storage.start().await;
    assert!(!second.works_at(&rekeyed).await);
    client.through(&rekeyed).refresh(&second.refresh).await.is_oauth_error("invalid_grant");
}

async fn each_way_to_disconnect_ends_running_calls(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let notes = add_notes(&one).await;
    let (ann, bob) = (one.as_role("caller").await, one.as_role("editor").await);
    let (mut person, mut stranger) =
        (Visitor::signed_in(&ann).await, Visitor::signed_in(&bob).await);
    let client = OAuthClient::registered(&one).await;
    let own_call = two.with_key(&ann.key).modern("/mcp/notes").start_call("wait");

    for (earlier, way) in ["access token", "refresh token", "console"].into_iter().enumerate() {
        let tokens = client.sign_in(&mut person).await;
        let mcp = two.with_key(&tokens.api.key).modern("/mcp/notes");
        let (mut events, call) = (mcp.listen(&[]).await, mcp.start_call("wait"));
        notes.wait_until(|notes| notes.calls().len() == earlier + 2).await;
        if way == "console" {
            let page = person.get("/clients").await;
            page.shows(200, "Notes app").shows(200, "https://app.example.com");
            let token =
                stranger.get(&client.page(&[])).await.form("Deny").value("token").to_owned();
            stranger.get("/clients").await.shows(200, "No client is connected");
            let action = page.form("Disconnect").action;
            stranger.post(&action, [("token", &*token)]).await.shows(404, "No such client");
            person.press(&page, "Disconnect", &[]).await.shows(200, "No client is connected");
        } else {
            let token = if way == "access token" { &tokens.api.key } else { &tokens.refresh };
            assert_eq!(client.post("/oauth/revoke", &[("token", token)]).await.status, 200);
        }
        assert!(call.await.unwrap().text.contains("cancelled"), "{way}");
        while events.next().await.is_some() {}
        assert!(!tokens.works_at(&one).await && !tokens.works_at(&two).await);
        client.refresh(&tokens.refresh).await.is_oauth_error("invalid_grant");
    }
    assert!(!own_call.is_finished());
    assert_eq!(client.post("/oauth/revoke", &[("token", "unknown")]).await.status, 200);
}

async fn deactivating_a_key_ends_its_clients_for_good(storage: Storage) {
    let registry = storage.start().await;
    let _notes = add_notes(&registry).await;
    let limited = json!({"name": "ann", "role": "caller", "servers": [{"server": "notes", "tools": ["read"]}]});
    let (ann, key_path) = registry.issue(limited).await;
    let client = OAuthClient::registered(&registry).await;
    let tokens = client.sign_in(&mut Visitor::signed_in(&ann).await).await;
    assert_eq!(tokens.api.modern("/mcp").tools().await, ["notes_read"]);
    for valid in [false, true] {
        Reply::to(registry.request(Method::PUT, &key_path).json(&json!({"valid": valid})))
            .await
            .data();
        assert!(!tokens.works_at(&registry).await);
        client.refresh(&tokens.refresh).await.is_oauth_error("invalid_grant");
    }
}

#[tokio::test]
async fn rotating_a_key_ends_its_clients_with_no_grace() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (ann, key_path) = registry.issue(json!({"name": "ann", "role": "caller"})).await;
    let client = OAuthClient::registered(&registry).await;
    let tokens = client.sign_in(&mut Visitor::signed_in(&ann).await).await;
    let mut events = tokens.api.modern("/mcp").listen(&[]).await;
    registry.post(&format!("{key_path}/rotate"), json!({"gracePeriodInHours": 1})).await.data();
    while events.next().await.is_some() {}
    assert!(!tokens.works_at(&registry).await && ann.modern("/mcp").tools().await.is_empty());
    client.refresh(&tokens.refresh).await.is_oauth_error("invalid_grant");
}
