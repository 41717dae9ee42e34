//! Signing a person in, with an HTTP client for a browser.

use mcp_core::connect::{MemoryTokenStore, SignIn, SignInCallback, SignInPrompt};
use mcp_testkit::HttpRequest;
use url::Url;

use super::*;

pub async fn browse(url: &str) -> reqwest::Response {
    reqwest::Client::builder().no_proxy().build().unwrap().get(url).send().await.unwrap()
}

pub fn person() -> SignIn {
    SignIn::loopback(async |prompt| {
        browse(prompt.url.expose()).await;
        Ok(())
    })
}

pub async fn sign_in(server: &FakeServer, person: &SignIn) -> Result<Session, Error> {
    session_to(http(&server.url())).sign_in(person.clone()).connect().await
}

pub fn visits(oauth: &FakeOAuth) -> Vec<HttpRequest> {
    oauth.http_requests().into_iter().filter(|it| it.path.ends_with("/authorize")).collect()
}

/// Where the issuer sends the browser next.
async fn way_back(prompt: &SignInPrompt) -> String {
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let response = browser.build().unwrap().get(prompt.url.expose()).send().await.unwrap();
    response.headers()["location"].to_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_person_signs_in_once_for_all_their_sessions_and_for_nobody_else() {
    let oauth = FakeOAuth::new();
    let (server, ann, bob) = (guarded_by(&oauth), person(), person());
    for session in join_all((0..5).map(|_| sign_in(&server, &ann))).await {
        echo(&session.unwrap()).await.unwrap();
        assert_eq!(last_token(&server), "access-token-1");
    }
    echo(&sign_in(&server, &bob).await.unwrap()).await.unwrap();
    assert_eq!(last_token(&server), "access-token-2");

    ann.sign_out(&server.url().parse().unwrap()).await.unwrap();
    sign_in(&server, &ann).await.unwrap();
    assert_eq!(sent(&oauth, "resource"), vec![server.url(); 3]);
}

#[tokio::test]
async fn the_client_is_a_given_one_or_a_document_or_registered_in_that_order() {
    let document = "https://app.test/client.json";
    let with_document = || person().client_metadata_url(document.parse().unwrap());
    let documents = || provider().client_metadata_documents();
    for (oauth, person, id) in [
        (documents(), with_document().client("app", Some(SECRET.into())), "app"),
        (documents(), with_document(), document),
        (FakeOAuth::new(), with_document(), "registered-client-1"),
    ] {
        let server = guarded_by(&oauth);
        let session = sign_in(&server, &person).await.unwrap();
        oauth.revoke_access_tokens();
        echo(&session).await.unwrap();
        assert_eq!(visits(&oauth)[0].field("client_id").unwrap(), id);
        assert_eq!(sent(&oauth, "grant_type"), ["authorization_code", "refresh_token"]);
    }
}

#[tokio::test]
async fn sessions_share_one_refresh_and_sign_in_again_when_it_is_refused() {
    let oauth = FakeOAuth::new();
    let (server, ann) = (guarded_by(&oauth), person());
    let sessions = [sign_in(&server, &ann).await.unwrap(), sign_in(&server, &ann).await.unwrap()];
    let use_both = async || {
        let outcomes = join_all(sessions.iter().map(|it| echo_at_once(it, 10))).await;
        assert!(outcomes.iter().flatten().all(Result::is_ok));
    };
    oauth.revoke_access_tokens();
    use_both().await;
    assert_eq!(sent(&oauth, "refresh_token"), ["", "refresh-token-1"]);

    oauth.revoke_access_tokens();
    oauth.revoke_refresh_tokens();
    use_both().await;
    assert_eq!(sent(&oauth, "refresh_token"), ["", "refresh-token-1", "refresh-token-2", ""]);
}

#[tokio::test]
async fn an_outage_costs_no_sign_in() {
    let oauth = FakeOAuth::new().expires_in("0");
    let server = guarded_by(&oauth);
    let session = sign_in(&server, &person()).await.unwrap();
    oauth.answer_with(503, "down");
    echo(&session).await.unwrap();
    oauth.revoke_access_tokens();
    assert_mentions(&echo(&session).await.unwrap_err(), &["token failed", "503"]);
    oauth.mend();
    echo(&session).await.unwrap();
    assert_eq!(visits(&oauth).len(), 1);
}

#[tokio::test]
async fn a_cancelled_call_does_not_lose_the_new_refresh_token() {
    let gate = Gate::new();
    let oauth = FakeOAuth::new().held_by(&gate);
    let (server, ann) = (guarded_by(&oauth), person());
    gate.open();
    let session = sign_in(&server, &ann).await.unwrap();
    gate.close();
    oauth.revoke_access_tokens();
    tokio::select! {
        outcome = echo(&session) => panic!("{outcome:?}"),
        _ = oauth.wait_for_token_requests(2) => gate.open(),
    }
    session.close().await;
    echo(&sign_in(&server, &ann).await.unwrap()).await.unwrap();
    assert_eq!((&*last_token(&server), oauth.token_requests().len()), ("access-token-2", 2));
}

#[tokio::test]
async fn a_missing_scope_is_added_to_those_already_given() {
    let oauth = FakeOAuth::new().scopes(&["read", "write", "offline_access"]);
    let server = guarded_by(&oauth).require_scope("tools/call", "write");
    let session = sign_in(&server, &person().scope("read")).await.unwrap();
    assert!(echo_at_once(&session, 5).await.iter().all(Result::is_ok));
    let scopes: Vec<_> = visits(&oauth).iter().filter_map(|it| it.field("scope")).collect();
    assert_eq!(scopes, ["read offline_access", "read write offline_access"]);
}

#[tokio::test]
async fn a_server_that_refuses_every_token_gets_one_sign_in() {
    let oauth = FakeOAuth::new();
    let server = guarded_by(&oauth).require_header("X-Api-Key", "k3y");
    assert_eq!(sign_in(&server, &person()).await.unwrap_err().status(), Some(401));
    assert_eq!(visits(&oauth).len(), 1);
}

#[tokio::test]
async fn a_plain_refusal_stands_if_the_server_has_no_oauth_or_we_sent_a_key() {
    let keyed = echo_server(Era::Both).require_token("k3y");
    assert_eq!(sign_in(&keyed, &person()).await.unwrap_err().status(), Some(401));

    let oauth = FakeOAuth::new();
    let server = guarded_by(&oauth);
    let transport = http(&server.url()).header("Authorization", "Bearer stale").unwrap();
    let error = session_to(transport).sign_in(person()).connect().await.unwrap_err();
    assert_eq!((error.status(), oauth.http_requests().len()), (Some(401), 0));
}

#[tokio::test]
async fn a_failed_sign_in_says_why() {
    let absent = SignIn::loopback(async |_| Ok(())).timeout(SHORT);
    let elsewhere = person().redirect_uri("https://app.test/back".parse().unwrap());
    for (oauth, person, expected) in [
        (FakeOAuth::new().denies_sign_in(), person(), "refused with `access_denied`"),
        (FakeOAuth::new().without_registration(), person(), "register one there"),
        (
            provider().metadata("code_challenge_methods_supported", json!(["plain"])),
            person(),
            "S256",
        ),
        (provider().metadata("authorization_endpoint", "file:///page"), person(), "not HTTP"),
        (provider(), person().client("app", Some("wrong".into())), "`invalid_client`"),
        (provider(), SignIn::loopback(async |_| Err("no screen".into())), "but no screen"),
        (provider(), absent, "nobody came back within"),
        (provider(), elsewhere, "needs a redirect URI such as"),
    ] {
        let error = sign_in(&guarded_by(&oauth), &person).await.unwrap_err();
        assert_mentions(&error, &["token failed", expected]);
    }
}

#[tokio::test]
async fn deadlines_stand_still_while_the_person_signs_in() {
    let oauth = FakeOAuth::new();
    let slow = SignIn::loopback(async |prompt| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(120)).await;
        tokio::time::resume();
        browse(prompt.url.expose()).await;
        Ok(())
    });
    let server = guarded_by(&oauth);
    assert!(sign_in(&server, &slow).await.unwrap().server().is_modern());
    assert_eq!(visits(&oauth).len(), 1);
}

#[tokio::test]
async fn the_listener_waits_through_requests_that_are_not_its_own() {
    let oauth = FakeOAuth::new();
    let busy = SignIn::loopback(async |prompt| {
        let back = Url::parse(&way_back(&prompt).await).unwrap();
        let _silent = tokio::net::TcpStream::connect(back.authority()).await.unwrap();
        for stray in ["/favicon.ico", "?code=other&state=other", "?error=access_denied"] {
            assert_eq!(browse(back.join(stray).unwrap().as_str()).await.status(), 404);
        }
        browse(back.as_str()).await;
        Ok(())
    });
    sign_in(&guarded_by(&oauth), &busy).await.unwrap();
    assert_eq!(sent(&oauth, "code"), ["code-1"]);
}

#[tokio::test]
async fn a_hosted_sign_in_redeems_only_an_answer_to_its_request_from_its_issuer() {
    let oauth = FakeOAuth::new();
    let server = guarded_by(&oauth);
    for (from, to, expected) in [
        ("state=", "state=x", Some("another sign-in")),
        ("iss=", "iss=x", Some("without proof")),
        ("iss=", "other=", Some("without proof")),
        ("https://app.test", "", None),
    ] {
        let visit = move |prompt| async move {
            Ok(SignInCallback {
                user: "ann",
                url: way_back(&prompt).await.replace(from, to).into(),
            })
        };
        let person = SignIn::hosted("https://app.test/back".parse().unwrap(), "ann", visit);
        match (sign_in(&server, &person).await, expected) {
            (Err(error), Some(expected)) => assert_mentions(&error, &[expected]),
            (outcome, expected) => assert!(outcome.is_ok() && expected.is_none(), "{outcome:?}"),
        }
    }
    assert_eq!(oauth.token_requests().len(), 1);
}

#[tokio::test]
async fn a_hosted_sign_in_that_is_passed_on_gains_its_sender_nothing() {
    let oauth = FakeOAuth::new();
    let pass_on =
        async |prompt| Ok(SignInCallback { user: "bob", url: way_back(&prompt).await.into() });
    let ann = SignIn::hosted("https://app.test/back".parse().unwrap(), "ann", pass_on);
    assert_mentions(&sign_in(&guarded_by(&oauth), &ann).await.unwrap_err(), &["another user's"]);
    assert!(oauth.token_requests().is_empty());
}

#[tokio::test]
async fn an_issuer_for_many_tenants_may_call_itself_by_a_placeholder() {
    for (path, claimed, works) in [
        ("/common/v2.0", "/{tenantid}/v2.0", true),
        ("/organizations/v2.0", "/{tenantid}/v2.0", true),
        ("/one-tenant/v2.0", "/{tenantid}/v2.0", false),
        ("/common/v2.0", "0/{tenantid}/v2.0", false),
    ] {
        let oauth = FakeOAuth::new().issuer_path(path);
        let oauth = oauth.clone().metadata("issuer", oauth.origin() + claimed);
        assert_eq!(
            sign_in(&guarded_by(&oauth), &person()).await.is_ok(),
            works,
            "{path} {claimed}"
        );
    }
}

#[tokio::test]
async fn a_new_issuer_gets_nothing_that_belongs_to_the_old_one() {
    let (old, new) = (provider(), provider());
    let (server, store) = (guarded_by(&old), MemoryTokenStore::default());
    let registered = person();
    let given = person().client("app", Some(SECRET.into())).store(store);
    for person in [&registered, &given] {
        sign_in(&server, person).await.unwrap();
    }
    let server = server.require_oauth(&new);
    assert_eq!(sign_in(&server, &given).await.unwrap_err().kind(), ErrorKind::Forbidden);
    assert!(new.http_requests().is_empty());
    sign_in(&server, &registered).await.unwrap();
    assert_eq!(sent(&new, "grant_type"), ["authorization_code"]);
}
