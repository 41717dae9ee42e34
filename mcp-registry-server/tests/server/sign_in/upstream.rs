//! Signing in to servers that want OAuth.

use futures_util::future::join_all;
use mcp_registry_server::{EncryptionKey, maintenance};
use mcp_testkit::{FakeOAuth, FakeServer, FakeTool};
use reqwest::Url;
use serde_json::{Value, json};

use super::client::{OAuthClient, parameter, path_of, way_back};
use crate::{
    console::visitor::{Page, Visitor},
    support::{Api, Reply, SERVERS, Storage, eventually, http_server},
};

on_both_databases!(
    each_user_has_tokens_of_their_own,
    replicas_refresh_once_and_tokens_outlast_a_new_key,
);

pub fn guarded_by(oauth: &FakeOAuth) -> FakeServer {
    FakeServer::new()
        .require_oauth(oauth)
        .tools([FakeTool::text("read", "a note"), FakeTool::hanging("wait")])
}

async fn add(api: &Api, server: &FakeServer, more: Value) -> String {
    api.create(http_server("notes", &server.url(), more)).await
}

async fn link(api: &Api) -> String {
    let link = api.post(&format!("{SERVERS}/notes/sign-in"), json!({})).await.data();
    path_of(link["url"].as_str().unwrap())
}

pub fn link_in(message: &str) -> String {
    path_of(message.split(' ').find(|word| word.starts_with("http")).expect(message))
}

impl Visitor {
    async fn leave_for_issuer(&mut self, link: &str, button: &str) -> Url {
        let page = self.get(link).await;
        self.leave_by(&page, button).await
    }

    pub async fn sign_in_at(&mut self, link: &str, button: &str) -> Page {
        let back = way_back(&self.leave_for_issuer(link, button).await).await;
        self.get(&back).await
    }
}

async fn sign_in(api: &Api) -> Visitor {
    let mut person = Visitor::signed_in(api).await;
    person.sign_in_at(&link(api).await, "Continue").await.shows(200, "Signed in to “notes”");
    person
}

async fn read(api: &Api) -> String {
    api.modern("/mcp").call("notes_read").await.said()
}

fn last_token(server: &FakeServer) -> String {
    server.calls().last().unwrap().token().unwrap().into()
}

fn refreshes(oauth: &FakeOAuth) -> usize {
    oauth.token_requests().iter().filter(|it| it.field("refresh_token").is_some()).count()
}

async fn each_user_has_tokens_of_their_own(storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let oauth = FakeOAuth::new();
    let (notes, open) =
        (guarded_by(&oauth), FakeServer::new().tool(FakeTool::text("ping", "pong")));
    let path = add(&one, &notes, json!({"signIn": "each_user"})).await;
    one.create(http_server("open", &open.url(), json!({}))).await;
    let (ann, bob) = (one.as_role("caller").await, one.as_role("caller").await);

    let merged = ann.modern("/mcp");
    eventually("it is listed", async || {
        merged.tools().await == ["open_ping", "notes_sign_in_required"]
    })
    .await;
    assert_eq!(merged.call("open_ping").await.said(), "pong");
    let asked = merged.call("notes_sign_in_required").await;
    assert_eq!(asked.result()["isError"], true);
    assert_eq!(link_in(&asked.said()), link(&ann).await);
    let strict = ann.modern("/mcp?max-name-length=16");
    let short = strict.tools().await.pop().unwrap();
    assert_eq!(short.len(), 16);
    assert_eq!(link_in(&strict.call(&short).await.said()), link(&ann).await);
    for mcp in ann.of_both_eras("/mcp/notes").await {
        assert_eq!(mcp.tools().await, ["sign_in_required"]);
        assert_eq!(link_in(&mcp.call("sign_in_required").await.said()), link(&ann).await);
    }
    assert!(notes.http_requests().is_empty());

    // It begins on one replica and ends on the other, and open clients are told.
    let mut streams = [merged.listen(&[]).await, ann.modern("/mcp/notes").listen(&[]).await];
    let mut browser = Visitor::signed_in(&ann).await;
    let back = way_back(&browser.leave_for_issuer(&link(&ann).await, "Continue").await).await;
    browser.url.clone_from(&two.url);
    browser.get(&back).await.shows(200, "Signed in to");
    browser.get(&back).await.shows(409, "finished already");
    for events in &mut streams {
        events.until("tools/list_changed").await;
    }
    eventually("its tools are listed", async || {
        merged.tools().await.contains(&"notes_read".into())
    })
    .await;
    assert_eq!(read(&ann).await, "a note");
    let anns = last_token(&notes);

    assert!(!bob.modern("/mcp").tools().await.contains(&"notes_read".into()));
    assert_eq!(link_in(&read(&bob).await), link(&bob).await);
    sign_in(&bob).await;
    assert_eq!(read(&bob).await, "a note");
    assert_ne!(last_token(&notes), anns);
    read(&ann).await;
    assert_eq!(last_token(&notes), anns);
    assert!(
        !one.get(&path).await.text.contains("-token-")
            && !one.get("/v2/audit").await.text.contains("-token-")
    );

    let running = ann.modern("/mcp/notes").start_call("wait");
    notes.wait_until(|notes| notes.calls().iter().any(|call| call.name() == "wait")).await;
    browser.fill(&link(&ann).await, "Sign out of this server", &[]).await.shows(200, "Continue");
    assert!(running.await.unwrap().text.contains("cancelled"));
    assert!(read(&ann).await.contains("must sign in"));
    assert_eq!(read(&bob).await, "a note");
}

async fn replicas_refresh_once_and_tokens_outlast_a_new_key(mut storage: Storage) {
    let (one, two) = (storage.start().await, storage.start().await);
    let oauth = FakeOAuth::new();
    let notes = guarded_by(&oauth);
    add(&one, &notes, json!({"signIn": "each_user"})).await;
    sign_in(&one).await;
    eventually("both serve it", async || {
        read(&one).await == "a note" && read(&two).await == "a note"
    })
    .await;

    oauth.revoke_access_tokens();
    let calls = join_all([&one, &two, &one, &two].map(|replica| read(replica))).await;
    assert_eq!((calls, refreshes(&oauth)), (vec!["a note".to_owned(); 4], 1));

    one.listening.stop().await;
    two.listening.stop().await;
    let new_key = EncryptionKey::generate();
    maintenance::rotate_encryption_key(&storage.config, Some(new_key.clone())).await.unwrap();
    storage.config.encryption_key = Some(new_key);
    let restarted = storage.start().await;
    oauth.revoke_access_tokens();
    assert_eq!((&*read(&restarted).await, refreshes(&oauth)), ("a note", 2));

    // An issuer that is down signs nobody out. One that refuses does.
    oauth.revoke_access_tokens();
    oauth.answer_with(503, "{}");
    restarted.modern("/mcp/notes").call("read").await.refuses(-32603, "503");
    oauth.mend();
    assert_eq!(read(&restarted).await, "a note");
    oauth.revoke_access_tokens();
    oauth.revoke_refresh_tokens();
    let link = link_in(&read(&restarted).await);
    Visitor::signed_in(&restarted)
        .await
        .sign_in_at(&link, "Sign in again")
        .await
        .shows(200, "Signed in to");
    assert_eq!(read(&restarted).await, "a note");
}

#[tokio::test]
async fn connect_offers_a_sign_in_that_an_editor_can_share() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let oauth = FakeOAuth::new();
    let notes = guarded_by(&oauth);
    let path = add(&registry, &notes, json!({})).await;
    assert!(registry.connect(&path).await.to_string().contains("offers a sign-in with OAuth"));
    let (editor, caller) = (registry.as_role("editor").await, registry.as_role("caller").await);
    caller.post(&format!("{path}/sign-in"), json!({})).await.error(403);

    let (link, mut browser) = (link(&editor).await, Visitor::signed_in(&editor).await);
    browser.sign_in_at(&link, "Share my account with all callers").await.shows(200, "Signed in to");
    let record = registry.get(&path).await.data();
    assert_eq!((&record["signIn"], &record["connected"]), (&json!("shared"), &json!(true)));
    assert_eq!(read(&caller).await, "a note");
    let stored = ["registry.db", "registry.db-wal"].map(|file| storage.config.data_dir.join(file));
    let stored = stored.map(|file| std::fs::read(file).unwrap()).concat();
    assert!(memchr::memmem::find(&stored, b"-token-1").is_none());

    let (mut stranger, page) = (Visitor::signed_in(&caller).await, link.split('?').next().unwrap());
    let form = stranger.get(page).await;
    let token =
        form.shows(200, "Only an editor").html.split("name=\"token\" value=\"").nth(1).unwrap();
    let token = token.split('"').next().unwrap();
    for action in ["signOut", "again"] {
        stranger.post(page, [("token", token), (action, "true")]).await.shows(403, "editor");
    }
    browser.fill(&link, "Sign out of this server", &[]).await;
    assert!(read(&caller).await.contains("An editor of the registry must sign in"));
}

#[tokio::test]
async fn a_link_that_is_passed_on_gains_its_sender_nothing() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let oauth = FakeOAuth::new();
    let notes = guarded_by(&oauth);
    add(&registry, &notes, json!({"signIn": "each_user"})).await;
    let (sender, other) = (registry.as_role("caller").await, registry.as_role("caller").await);
    let (mut senders, mut others) =
        (Visitor::signed_in(&sender).await, Visitor::signed_in(&other).await);

    let link = link(&sender).await;
    others.get(&link).await.shows(200, "made for someone else").lacks("Continue");
    Visitor::new(&registry.url).get(&link).await.shows(200, "API key");

    let back = way_back(&senders.leave_for_issuer(&link, "Continue").await).await;
    Visitor::new(&registry.url).get(&back).await.shows(200, "API key");
    others.get(&back).await.shows(403, "another browser");
    senders.get(&back).await.shows(409, "finished already");
    assert!(oauth.token_requests().is_empty());
    for caller in [&sender, &other] {
        assert!(read(caller).await.contains("must sign in"));
    }
}

#[tokio::test]
async fn a_sign_in_that_goes_wrong_stores_nothing() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let oauth = FakeOAuth::new();
    let notes = guarded_by(&oauth);
    let path = add(&registry, &notes, json!({"signIn": "each_user"})).await;
    let (link, mut browser) = (link(&registry).await, Visitor::signed_in(&registry).await);
    for (from, to, words) in
        [("iss=", "iss=x", "without proof"), ("code=", "error=access_denied&x=", "access_denied")]
    {
        let back = way_back(&browser.leave_for_issuer(&link, "Continue").await).await;
        browser.get(&back.replace(from, to)).await.shows(400, words);
    }
    let back = way_back(&browser.leave_for_issuer(&link, "Continue").await).await;
    registry.put(&path, json!({"url": format!("{}/other", notes.origin())})).await.data();
    browser.get(&back).await.shows(409, "was changed");
    assert!(oauth.token_requests().is_empty());

    // An editor's server is held to the address guard here too.
    let (editor, private) = (registry.as_role("editor").await, guarded_by(&oauth));
    editor.put(&path, json!({"url": private.url()})).await.data();
    browser.fill(&link, "Continue", &[]).await.shows(400, "trust");
    assert_eq!(private.connections(), 0);
}

#[tokio::test]
async fn tokens_stay_with_their_url_and_a_registered_client_with_its_issuer() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let oauth = FakeOAuth::new().without_registration().client("registry", "s3cret-s3cret");
    let notes = guarded_by(&oauth);
    let path = add(&registry, &notes, json!({"signIn": "shared"})).await;
    let (link, mut browser) = (link(&registry).await, Visitor::signed_in(&registry).await);
    browser.fill(&link, "Continue", &[]).await.shows(400, "does not register clients");

    let client = json!({"clientId": "registry", "clientSecret": "s3cret-s3cret", "scope": "notes"});
    registry
        .put(&path, json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": client}))
        .await
        .data();
    let page = browser.leave_for_issuer(&link, "Continue").await;
    assert_eq!(parameter(&page, "scope").unwrap(), "notes");
    browser.get(&way_back(&page).await).await.shows(200, "Signed in to");
    oauth.revoke_access_tokens();
    assert_eq!((&*read(&registry).await, refreshes(&oauth)), ("a note", 1));
    assert!(
        oauth
            .token_requests()
            .iter()
            .all(|it| it.field("grant_type").unwrap() != "client_credentials")
    );

    let new_issuer = FakeOAuth::new();
    let notes = notes.require_oauth(&new_issuer);
    registry.modern("/mcp/notes").call("read").await.refuses(-32603, "now names the issuer");
    browser.fill(&link, "Sign in again", &[]).await.shows(400, "now names the issuer");
    assert!(new_issuer.http_requests().is_empty());

    let elsewhere = guarded_by(&oauth);
    for url in [elsewhere.url(), format!("{}/other", notes.origin())] {
        registry.put(&path, json!({"url": url, "authType": "HEADERS"})).await.data();
        assert!(registry.modern("/mcp/notes").call("read").await.said().contains("must sign in"));
    }
    assert!(elsewhere.http_requests().is_empty());
}

#[tokio::test]
async fn settings_that_a_sign_in_would_ignore_are_refused() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let client =
        json!({"clientId": "a", "clientSecret": "b", "tokenUrl": "https://id.example.com/token"});
    for more in [
        json!({"headers": {"authorization": "Bearer a"}}),
        json!({"userHeaders": ["X-Own"]}),
        json!({"authType": "OAUTH_CLIENT_CREDENTIALS", "authConfig": client}),
        json!({"transport": "STDIO", "command": "a"}),
        json!({"signIn": "everyone"}),
    ] {
        let server =
            http_server("notes", "https://mcp.example.com/mcp", json!({"signIn": "shared"}));
        let refusal: Reply = registry.post(SERVERS, crate::support::with(server, more)).await;
        assert!(refusal.error(400).contains("signIn"), "{refusal:?}");
    }
}

#[tokio::test]
async fn the_consent_page_is_followed_by_the_links() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let oauth = FakeOAuth::new();
    let notes = guarded_by(&oauth);
    add(&registry, &notes, json!({"signIn": "each_user"})).await;
    let client = OAuthClient::registered(&registry).await;
    let mut person = Visitor::signed_in(&registry.as_role("caller").await).await;

    let offer = person.fill(&client.page(&[]), "Allow", &[]).await;
    offer.shows(200, "Sign in to your servers");
    person.sign_in_at(&offer.link("notes"), "Continue").await.shows(200, "Signed in to");
    let code = parameter(&person.leave_by(&offer, "Continue").await, "code").unwrap();
    let tokens = client.tokens(client.redeem(&code, &[]).await);
    assert_eq!(read(&tokens.api).await, "a note");
    assert_eq!(last_token(&notes), oauth.issued()[0]);
    // With nothing left to sign in to, the next consent leads straight back.
    client.sign_in(&mut person).await;
    // Another client would get the same sign-in, so its consent page says that.
    let other = OAuthClient::registered(&registry).await;
    person.get(&other.page(&[])).await.shows(200, "under your own account at notes,");
}

#[tokio::test]
async fn the_console_sets_who_signs_in() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let (notes, mut editor) = (guarded_by(&FakeOAuth::new()), Visitor::signed_in(&registry).await);
    let new = [("name", "notes"), ("url", &*notes.url()), ("signIn", "each_user")];
    let added = editor.fill("/servers/new", "Add only", &new).await;
    let server = added.shows(200, "Saved").path.split('?').next().unwrap();
    let (settings, id) = (format!("{server}/settings"), server.rsplit('/').next().unwrap());
    let stored = async || registry.get(&format!("{SERVERS}/{id}")).await.data()["signIn"].take();

    let refused = editor.fill(&settings, "Save only", &[("sharing", "everyone")]).await;
    assert!(refused.error_at("signIn").contains("while sharing is everyone"));
    for (typed, expected) in [
        (&[("description", "Notes")][..], json!("each_user")),
        (&[("signIn", "none")], json!(null)),
        (&[("signIn", "shared")], json!("shared")),
        (&[("transport", "STDIO"), ("command", "notes-server")], json!(null)),
    ] {
        editor.fill(&settings, "Save only", typed).await.shows(200, "Saved");
        assert_eq!(stored().await, expected, "{typed:?}");
    }
}
