//! People who sign in at the identity provider.

use std::time::Duration;

use http::Method;
use mcp_registry_server::{EncryptionKey, maintenance};
use mcp_testkit::{FakeOAuth, FakeServer};
use serde_json::{Value, json};

use super::{
    add_notes,
    client::{OAuthClient, Tokens, path_of, way_back},
    provider::FakeProvider,
    upstream::{guarded_by, link_in},
};
use crate::{
    console::visitor::{Page, Visitor},
    support::{Api, Storage, TestRegistry, eventually, http_server},
};

on_both_databases!(
    a_person_has_the_rights_of_their_groups,
    disabling_a_person_ends_all_that_they_have,
    disabling_an_editor_ends_the_sign_ins_that_they_shared,
    what_the_provider_takes_away_is_lost_here_too,
);

/// A registry with the server `notes`, and a group `staff` that has it.
async fn start(
    storage: &mut Storage,
    recheck: Option<Duration>,
) -> (FakeProvider, TestRegistry, FakeServer) {
    let provider = FakeProvider::start().await;
    let mut config = provider.config();
    config.recheck_interval = recheck.unwrap_or(config.recheck_interval);
    storage.config.sign_in.oidc = Some(config);
    let registry = storage.start().await;
    let notes = add_notes(&registry).await;
    add_group(&registry, json!({"name": "staff", "allServers": true, "claims": ["staff"]})).await;
    provider.set("ann", &["other", "staff"]);
    (provider, registry, notes)
}

async fn add_group(api: &Api, group: Value) {
    api.post("/v2/groups", group).await.data();
}

impl Visitor {
    /// Follows a link to the provider and signs in there. The result is the path that it leads back to.
    async fn visit_provider(&mut self, link: &str, user: &str) -> String {
        let reply = self.send(Method::GET, link, &[]).await;
        let page = reply.headers.get("location").expect(&reply.text).to_str().unwrap();
        way_back(&format!("{page}&user={user}").parse().unwrap()).await
    }

    async fn sign_in_as(&mut self, user: &str, path: &str) -> Page {
        let link = self.get(path).await.link("Sign in with single sign-on");
        let back = self.visit_provider(&link, user).await;
        self.get(&back).await
    }
}

async fn connect_as(api: &Api, user: &str) -> (Visitor, OAuthClient, Tokens) {
    let (mut browser, client) = (Visitor::new(&api.url), OAuthClient::registered(api).await);
    browser.sign_in_as(user, &client.page(&[])).await.shows(200, &format!("as {user}@example.com"));
    let tokens = client.sign_in(&mut browser).await;
    (browser, client, tokens)
}

async fn a_person_has_the_rights_of_their_groups(mut storage: Storage) {
    let (provider, registry, _notes) = start(&mut storage, None).await;
    let grant = json!([{"server": "notes", "tools": ["read"]}]);
    add_group(
        &registry,
        json!({"name": "readers", "servers": grant, "emails": ["bob@example.com"]}),
    )
    .await;
    provider.set("bob", &[]);
    let (mut browser, _, ann) = connect_as(&registry, "ann").await;
    let (_, _, bob) = connect_as(&registry, "bob").await;
    assert_eq!(ann.api.modern("/mcp").tools().await, ["notes_read", "notes_wait"]);
    assert_eq!(bob.api.modern("/mcp").tools().await, ["notes_read"]);
    assert_eq!(bob.api.modern("/mcp").call("notes_read").await.said(), "a note");
    assert_eq!(registry.get("/v2/calls").await.data()["calls"][0]["keyName"], "bob@example.com");
    browser.get("/servers/new").await.shows(403, "editor");

    let people = registry.get("/v2/people").await.data()["people"].take();
    assert_eq!(
        (&people[0]["groups"], &people[1]["groups"]),
        (&json!(["staff"]), &json!(["readers"]))
    );
    registry.as_role("editor").await.get("/v2/people").await.error(403);
    let audit = registry.get("/v2/audit?key=bob@example.com").await.text;
    assert!(
        ["person.create", "person.sign_in", "client.connect"].iter().all(|it| audit.contains(it)),
        "{audit}"
    );

    let mut events = bob.api.modern("/mcp").listen(&[]).await;
    registry.delete("/v2/groups/readers").await.data();
    events.until("tools/list_changed").await;
    assert!(bob.api.modern("/mcp").tools().await.is_empty());
    add_group(&registry, json!({"name": "all", "role": "editor", "emails": ["*@example.com"]}))
        .await;
    browser.get("/servers/new").await.shows(200, "Sign out");

    // Without this provider, its people are nobody.
    for other in [None, Some(FakeProvider::start().await.config())] {
        storage.config.sign_in.oidc = other;
        assert!(!ann.works_at(&*storage.start().await).await);
    }
}

#[tokio::test]
async fn a_form_outlives_a_persons_sign_in() {
    let mut storage = Storage::sqlite();
    let (provider, registry, _notes) = start(&mut storage, None).await;
    add_group(&registry, json!({"name": "editors", "role": "editor", "claims": ["editors"]})).await;
    provider.set("ann", &["editors"]);
    let mut browser = Visitor::new(&registry.url);
    let form = browser.sign_in_as("ann", "/servers/new").await;
    storage.execute("UPDATE sign_ins SET expires_at = 0").await;

    let typed = [("url", "https://a.example/mcp"), ("name", "typed earlier")];
    let asked = browser.press(&form, "Add only", &typed).await;
    assert!(asked.html.contains(r#"target="_blank">Sign in with single sign-on"#));
    let too_early = browser.press(&asked, "continue", &[]).await;
    let back = browser.visit_provider(&too_early.link("Sign in with single sign-on"), "ann").await;
    browser.get(&back).await.shows(200, "ann@example.com").lacks("typed earlier");
    let again = browser.press(&too_early, "continue", &[]).await;
    browser.press(&again, "Send it", &[]).await.shows(200, "Saved").shows(200, "typed earlier");
}

#[tokio::test]
async fn someone_in_no_group_gets_a_page_that_says_so() {
    let mut storage = Storage::sqlite();
    let (provider, registry, _notes) = start(&mut storage, None).await;
    add_group(&registry, json!({"name": "all", "allServers": true, "emails": ["*@example.com"]}))
        .await;
    for (email, verified) in [
        ("eve@example.com", json!(false)),
        ("eve@example.com", json!(null)),
        ("eve@notexample.com", json!(true)),
        ("\"eve@example.com\"@example.org", json!(true)),
    ] {
        let claims =
            json!({"sub": "eve", "email": email, "email_verified": verified, "groups": "Staff"});
        provider.edit(|accounts| accounts.claims.insert("eve".into(), claims));
        let mut browser = Visitor::new(&registry.url);
        browser.sign_in_as("eve", "/servers").await.shows(403, "belong to no group");
        browser.get("/servers").await.shows(200, "API key");
    }
    assert_eq!(registry.get("/v2/people").await.data()["people"], json!([]));
}

#[tokio::test]
async fn a_sign_in_that_goes_wrong_signs_nobody_in() {
    let mut storage = Storage::sqlite();
    let (provider, registry, _notes) = start(&mut storage, None).await;
    let (mut browser, start) = (Visitor::new(&registry.url), "/oauth/oidc/start");
    provider.edit(|accounts| accounts.is_down = true);
    browser.get(start).await.shows(502, "identity provider answered HTTP 502");
    Visitor::signed_in(&registry).await;
    provider.edit(|accounts| accounts.is_down = false);

    for (fault, words) in [
        (json!({"iss": "https://other.example.com"}), "another issuer"),
        (json!({"aud": "other"}), "another client"),
        (json!({"aud": ["registry", "other"]}), "another client"),
        (json!({"azp": "other"}), "another client"),
        (json!({"exp": 1}), "expired"),
        (json!({"nonce": "other"}), "another sign-in"),
        (json!({"sub": "bob"}), "does not say who"),
    ] {
        provider.edit(|accounts| accounts.id_token_faults = fault);
        browser.sign_in_as("ann", "/servers").await.shows(502, words);
    }
    provider.edit(|accounts| accounts.id_token_faults = json!({}));

    let back = browser.visit_provider(start, "ann").await;
    let mut other = Visitor::new(&registry.url);
    let others_back = other.visit_provider(start, "ann").await;
    other.get(&back).await.shows(403, "another browser");
    let (code, state) = (back.split('&').next().unwrap(), others_back.split('&').nth(1).unwrap());
    other.get(&format!("{code}&{state}")).await.shows(409, "start it again");
    browser
        .get(&back.replace("code=", "error=access_denied&x="))
        .await
        .shows(403, "did not sign you in");
    browser.get(&back).await.shows(403, "has expired");
    assert_eq!(registry.get("/v2/people").await.data()["people"], json!([]));

    let back = browser.visit_provider(&format!("{start}?next=//other.example.com"), "ann").await;
    assert!(browser.get(&back).await.shows(200, "ann@example.com").path.ends_with("/servers"));
}

#[tokio::test]
async fn a_person_in_two_projects_chooses_one() {
    let mut storage = Storage::sqlite();
    let (_provider, registry, _notes) = start(&mut storage, None).await;
    let project = registry.post("/v2/projects", json!({"name": "Annex"})).await.data();
    let group = json!({"name": "staff", "allServers": true, "claims": ["staff"]});
    let request = registry.request(Method::POST, "/v2/groups").json(&group);
    let request = request.header("x-project-id", project["project"]["id"].as_str().unwrap());
    crate::support::Reply::to(request).await.data();

    let (mut browser, client, first) = connect_as(&registry, "ann").await;
    let link = browser.get(&client.page(&[])).await.link("Annex");
    let back = browser.visit_provider(&link, "ann").await;
    browser.get(&back).await.shows(200, "Allow");
    let second = client.sign_in(&mut browser).await;
    assert_eq!(
        (
            first.api.modern("/mcp").tools().await.len(),
            second.api.modern("/mcp").tools().await.len()
        ),
        (2, 0)
    );
    registry.put("/v2/people/ann@example.com", json!({"disabled": true})).await.data();
    assert!(!first.works_at(&registry).await && !second.works_at(&registry).await);
}

async fn disabling_a_person_ends_all_that_they_have(mut storage: Storage) {
    let (_provider, one, notes) = start(&mut storage, None).await;
    let two = storage.start().await;
    let (mut browser, client, tokens) = connect_as(&one, "ann").await;
    let own = guarded_by(&FakeOAuth::new());
    one.create(http_server("own", &own.url(), json!({"signIn": "each_user"}))).await;
    let read = async |api: &Api| api.modern("/mcp/own").call("read").await.said();
    browser.sign_in_at(&link_in(&read(&tokens.api).await), "Continue").await;
    assert_eq!(read(&tokens.api).await, "a note");
    let call = two.with_key(&tokens.api.key).modern("/mcp/notes").start_call("wait");
    notes.wait_for("tools/call").await;

    let mut operator = Visitor::signed_in(&one).await;
    let question = operator.get("/people").await.link("Disable…");
    operator.fill(&question, "Disable", &[]).await.shows(200, "Disabled");
    assert!(call.await.unwrap().text.contains("cancelled"));
    browser.sign_in_as("ann", "/servers").await.shows(403, "disabled your access");

    let person = one.put("/v2/people/ann@example.com", json!({"disabled": false})).await.data();
    assert_eq!(person["disabled"], false);
    let question = browser.sign_in_as("ann", &client.page(&[])).await;
    browser.press(&question, "Allow", &[]).await.shows(200, "Sign in to your servers");
    assert!(!tokens.works_at(&one).await);
    eventually("the other replica knows", async || !tokens.works_at(&two).await).await;
    client.refresh(&tokens.refresh).await.is_oauth_error("invalid_grant");
    one.put("/v2/people/nobody", json!({"disabled": true})).await.error(404);
}

async fn disabling_an_editor_ends_the_sign_ins_that_they_shared(mut storage: Storage) {
    let (provider, one, _notes) = start(&mut storage, None).await;
    let two = storage.start().await;
    add_group(&one, json!({"name": "editors", "role": "editor", "claims": ["staff"]})).await;
    provider.set("bob", &["staff"]);
    let server = guarded_by(&FakeOAuth::new());
    for name in ["ann", "bob"] {
        let id = one.create(http_server(name, &server.url(), json!({"signIn": "shared"}))).await;
        let link = one.post(&format!("{id}/sign-in"), json!({})).await.data();
        let link = path_of(link["url"].as_str().unwrap().split('?').next().unwrap());
        let mut browser = Visitor::new(&one.url);
        browser.sign_in_as(name, &link).await;
        browser.sign_in_at(&link, "Continue").await.shows(200, "Signed in to");
    }
    let read = async |api: &Api, path| api.modern(path).call("read").await.said();
    assert_eq!(read(&one, "/mcp/ann").await, "a note");
    eventually("both serve it", async || read(&two, "/mcp/ann").await == "a note").await;

    one.put("/v2/people/ann@example.com", json!({"disabled": true})).await.data();
    assert!(read(&one, "/mcp/ann").await.contains("must sign in"));
    eventually("the other replica hears", async || {
        two.modern("/mcp/ann").call("read").await.text.contains("must sign in")
    })
    .await;
    assert_eq!(read(&one, "/mcp/bob").await, "a note");
    assert!(one.get("/v2/audit?server=ann").await.text.contains("server.sign_out"));
}

async fn what_the_provider_takes_away_is_lost_here_too(mut storage: Storage) {
    let (provider, first, _notes) = start(&mut storage, Some(Duration::from_secs(3))).await;
    provider.set("bob", &["staff"]);
    let (mut browser, client, ann) = connect_as(&first, "ann").await;
    let (_, _, bob) = connect_as(&first, "bob").await;
    first.listening.stop().await;
    let new_key = EncryptionKey::generate();
    maintenance::rotate_encryption_key(&storage.config, Some(new_key.clone())).await.unwrap();
    storage.config.encryption_key = Some(new_key);

    // Each refresh token works once, so two replicas that used the same one would sign someone out.
    let (one, two) = (storage.start().await, storage.start().await);
    let before = provider.edit(|accounts| accounts.refreshes);
    eventually("both are checked twice", async || provider.edit(|it| it.refreshes) >= before + 4)
        .await;
    assert!(ann.works_at(&one).await && bob.works_at(&two).await);

    provider.set("bob", &[]);
    provider.edit(|accounts| accounts.claims.remove("ann"));
    eventually("bob has nothing", async || {
        two.with_key(&bob.api.key).modern("/mcp").tools().await.is_empty()
    })
    .await;
    eventually("ann is out", async || one.get("/v2/audit").await.text.contains("person.sign_out"))
        .await;
    provider.set("ann", &["staff"]);
    browser.url.clone_from(&one.url);
    browser.sign_in_as("ann", "/servers").await.shows(200, "Sign out");
    client.through(&one).refresh(&ann.refresh).await.is_oauth_error("invalid_grant");
}

#[tokio::test]
async fn access_lapses_while_the_provider_cannot_confirm_it() {
    let mut storage = Storage::sqlite();
    let (provider, registry, _notes) = start(&mut storage, Some(Duration::from_secs(1))).await;
    let (_, client, ann) = connect_as(&registry, "ann").await;
    provider.edit(|accounts| accounts.is_down = true);
    eventually("it lapses", async || !ann.works_at(&registry).await).await;
    // At `invalid_grant`, the client would throw its tokens away.
    let refusal = client.refresh(&ann.refresh).await;
    assert_eq!(
        (refusal.status, &refusal.json()["error"]),
        (503, &json!("temporarily_unavailable"))
    );
    provider.edit(|accounts| accounts.is_down = false);
    eventually("it is back", async || ann.works_at(&registry).await).await;
    client.tokens(client.refresh(&ann.refresh).await);

    // With no refresh token there is nothing to ask with, so the person must sign in again.
    provider.edit(|accounts| accounts.gives_no_refresh_token = true);
    provider.set("bob", &["staff"]);
    let (_, client, bob) = connect_as(&registry, "bob").await;
    storage.execute("UPDATE accounts SET valid_until = 1").await;
    let restarted = storage.start().await;
    assert!(!bob.works_at(&restarted).await);
    client.through(&restarted).refresh(&bob.refresh).await.is_oauth_error("invalid_grant");
    let (_, _, again) = connect_as(&restarted, "bob").await;
    assert!(again.works_at(&restarted).await && !bob.works_at(&restarted).await);
}

#[tokio::test]
async fn entra_is_asked_for_an_id_token_and_its_refusal_is_no_outage() {
    let mut storage = Storage::sqlite();
    let (provider, registry, _notes) = start(&mut storage, Some(Duration::from_secs(3))).await;
    let token_endpoint = format!("{}/oauth2/v2.0/token", provider.config().issuer.origin());
    provider.edit(|accounts| {
        accounts.metadata_changes = json!({"token_endpoint": token_endpoint});
        accounts.id_token_faults = json!({"groups": ["staff"]});
        accounts.refusal = Some("interaction_required");
    });
    provider.set("ann", &[]);
    let (_, client, ann) = connect_as(&registry, "ann").await;
    eventually("she is checked twice", async || provider.edit(|it| it.refreshes) >= 2).await;
    assert_eq!(ann.api.modern("/mcp").tools().await, ["notes_read", "notes_wait"]);

    provider.edit(|accounts| accounts.claims.remove("ann"));
    let audit = async || registry.get("/v2/audit").await.text;
    eventually("she is out", async || audit().await.contains("person.sign_out")).await;
    client.refresh(&ann.refresh).await.is_oauth_error("invalid_grant");
}

#[tokio::test]
async fn id_tokens_come_over_tls_or_from_the_issuers_own_port_on_this_machine() {
    let mut storage = Storage::sqlite();
    let (provider, registry, _notes) = start(&mut storage, None).await;
    let other = FakeServer::new();
    provider.edit(|accounts| accounts.metadata_changes = json!({"token_endpoint": other.url()}));
    let mut browser = Visitor::new(&registry.url);
    browser.sign_in_as("ann", "/servers").await.shows(502, "not HTTPS");
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn a_provider_that_asks_nothing_connects_no_client() {
    let mut storage = Storage::sqlite();
    let (_provider, registry, _notes) = start(&mut storage, None).await;
    let (mut browser, _, _) = connect_as(&registry, "ann").await;
    let unknown = OAuthClient::registered(&registry).await;
    let page = unknown.page(&[("decision", "allow"), ("offered", "true"), ("prompt", "none")]);
    let query = serde_urlencoded::to_string([("next", &page)]).unwrap();
    let back = browser.visit_provider(&format!("/oauth/oidc/start?{query}"), "ann").await;
    browser.get(&back).await.shows(200, "Connect “Notes app”?");
    assert_eq!(registry.get("/v2/audit").await.text.matches("client.connect").count(), 1);
}
