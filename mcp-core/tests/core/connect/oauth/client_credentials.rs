//! Getting, reusing and renewing an application's own token.

use mcp_core::connect::Trust;
use mcp_testkit::ClientAuth;

use super::*;

#[tokio::test]
async fn the_endpoint_is_found_however_it_is_published() {
    let cases = [
        (provider(), None),
        (provider().issuer_path("/realms/team"), Some(Fault::BareChallenge)),
        (provider().issuer_path("/realms/team").openid_discovery(), None),
        (provider().metadata("authorization_endpoint", Value::Null), None),
        (provider(), Some(Fault::NoResourceMetadata)),
    ];
    for (oauth, fault) in cases {
        let server = guarded_by(&oauth);
        let issuer = match fault {
            Some(Fault::NoResourceMetadata) => server.origin(),
            _ => oauth.issuer(),
        };
        server.set_faults(fault);
        for url in [server.url(), server.sse_url()] {
            let transport = http(&url).client_credentials(app().scope("read write"));
            let session = session_to(transport).connect().await.unwrap();
            echo(&session).await.unwrap();
            assert_eq!(session.issuer(), Some(&*issuer));
        }
        assert_eq!(sent(&oauth, "resource"), [server.url(), server.sse_url()]);
        assert_eq!(sent(&oauth, "scope"), ["read write"; 2]);
    }
}

#[tokio::test]
async fn each_session_has_a_fresh_token_even_if_the_server_admits_anyone() {
    let (oauth, server) = (provider(), echo_server(Era::Both));
    let builder = as_app(&server, app_at(&oauth.token_url()));
    for expected in ["access-token-1", "access-token-2"] {
        let session = builder.clone().connect().await.unwrap();
        echo(&session).await.unwrap();
        assert_eq!((&*last_token(&server), session.issuer()), (expected, None));
    }
    assert!(server.http_requests().iter().all(|request| request.token().is_some()));
}

#[tokio::test]
async fn a_token_is_reused_for_its_lifetime_and_no_longer() {
    let cases = [
        (json!(3600), true),
        (json!("3600"), true),
        (json!(3599.5), true),
        (json!(1e300), true),
        (Value::Null, true),
        (json!(0), false),
        (json!("0"), false),
        (json!(-1), false),
    ];
    for (expires_in, is_reused) in cases {
        let oauth = provider().expires_in(expires_in.clone());
        let server = guarded_by(&oauth);
        let session = as_app(&server, app()).connect().await.unwrap();
        echo(&session).await.unwrap();
        echo(&session).await.unwrap();
        assert_eq!(oauth.issued().len(), if is_reused { 1 } else { 3 }, "{expires_in}");
    }
}

async fn skip_ahead(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn calls_that_meet_an_expired_or_revoked_token_share_one_fetch() {
    let oauth = provider();
    let server = guarded_by(&oauth);
    let session = as_app(&server, app()).connect().await.unwrap();
    skip_ahead(3590).await;
    assert!(echo_at_once(&session, 50).await.iter().all(Result::is_ok));
    assert_eq!((oauth.issued().len(), &*last_token(&server)), (2, "access-token-2"));

    oauth.revoke_access_tokens();
    assert!(echo_at_once(&session, 50).await.iter().all(Result::is_ok));
    assert_eq!((oauth.issued().len(), server.calls().len()), (3, 100));
}

#[tokio::test]
async fn an_outage_spoils_neither_a_valid_token_nor_the_session() {
    let oauth = provider();
    let server = guarded_by(&oauth);
    let session = as_app(&server, app()).connect().await.unwrap();
    oauth.answer_with(503, "down");
    skip_ahead(3571).await;
    echo(&session).await.unwrap();

    skip_ahead(30).await;
    for outcome in echo_at_once(&session, 20).await {
        let error = outcome.unwrap_err();
        assert_eq!((error.stage(), error.may_have_run()), (Stage::Token, false));
    }
    assert_eq!(oauth.token_requests().len(), 3);
    oauth.mend();
    echo(&session).await.unwrap();
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let oauth = provider();
    let server = echo_server(Era::Both).require_token("another");
    let error = as_app(&server, app_at(&oauth.token_url())).connect().await.unwrap_err();
    assert_eq!((error.status(), oauth.issued().len()), (Some(401), 2));
}

#[tokio::test]
async fn a_client_with_no_scope_asks_for_what_the_server_misses() {
    let oauth = provider();
    let server = guarded_by(&oauth).require_scope("tools/call", "write");
    echo(&as_app(&server, app()).connect().await.unwrap()).await.unwrap();
    let narrow = as_app(&server, app().scope("read")).connect().await.unwrap();
    assert_eq!(echo(&narrow).await.unwrap_err().status(), Some(403));
    assert_eq!(sent(&oauth, "scope"), ["", "write", "read"]);
}

#[tokio::test]
async fn the_secret_goes_the_way_that_works_and_that_way_is_remembered() {
    use ClientAuth::{Basic, Form};
    for (advertised, accepted, requests) in
        [(Basic, Basic, 2), (Form, Form, 2), (Basic, Form, 3), (Form, Basic, 3)]
    {
        let oauth = provider().advertises(advertised).accepts(accepted).expires_in(0);
        let server = guarded_by(&oauth);
        echo(&as_app(&server, app()).connect().await.unwrap()).await.unwrap();
        assert_eq!(oauth.token_requests().len(), requests, "{advertised:?} {accepted:?}");
    }
}

#[tokio::test]
async fn azure_gets_the_scope_and_no_resource_and_its_codes_are_shown() {
    let oauth = FakeOAuth::azure("contoso.example").client("app", SECRET);
    let server = guarded_by(&oauth);
    let connector = Connector::builder().azure_authority(oauth.origin().parse().unwrap()).build();
    let connect = |credentials: ClientCredentials| {
        let transport = http(&server.url()).client_credentials(credentials);
        connector.session(transport).trust(Trust::Trusted).connect()
    };
    let tenant = app().endpoint(TokenEndpoint::AzureAd("contoso.example".parse().unwrap()));
    for credentials in [tenant.clone(), app(), app_at(&oauth.token_url())] {
        echo(&connect(credentials.scope("api://tools/.default")).await.unwrap()).await.unwrap();
    }
    assert_eq!(sent(&oauth, "resource"), [""; 3]);

    let error = connect(tenant.scope("read")).await.unwrap_err();
    assert_mentions(&error, &["token failed", "`invalid_scope`", "AADSTS1002012"]);
}

#[tokio::test]
async fn only_a_configured_endpoint_is_asked_again_without_the_resource() {
    let oauth = provider();
    let server = guarded_by(&oauth);
    oauth.answer_with(400, json!({"error": "invalid_target"}));
    for credentials in [app(), app_at(&oauth.token_url())] {
        as_app(&server, credentials).connect().await.unwrap_err();
    }
    assert_eq!(sent(&oauth, "resource"), [server.url(), server.url(), String::new()]);
}

#[tokio::test]
async fn a_failure_shows_the_code_and_the_issuer_but_no_body() {
    let cases = [
        (
            401,
            json!({"error": "invalid_client", "error_description": "private"}),
            "`invalid_client`",
        ),
        (400, json!({"error": "private words"}), "HTTP 400"),
        (500, json!("private"), "HTTP 500"),
        (200, json!({"private": 1}), "something other than OAuth"),
        (200, json!({"access_token": "private\r\nX: y"}), "no header can carry"),
        (200, json!("private".repeat(200_000)), "size limit"),
    ];
    let oauth = provider();
    let server = guarded_by(&oauth);
    for (status, body, expected) in cases {
        oauth.answer_with(status, body);
        let error = as_app(&server, app()).connect().await.unwrap_err();
        assert_mentions(&error, &["token failed", expected]);
        assert_eq!(error.issuer(), Some(&*oauth.issuer()));
        assert!(!format!("{error:?}").contains("private"), "{error:?}");
    }
}

#[tokio::test]
async fn a_silent_endpoint_or_no_metadata_fails_at_the_token_stage() {
    let gate = Gate::new();
    let (oauth, server) = (provider().held_by(&gate), echo_server(Era::Both));
    let silent = as_app(&server, app_at(&oauth.token_url()));
    let error = silent.limits(limits(|it| it.connect_timeout = SHORT)).connect().await.unwrap_err();
    assert_eq!((error.kind(), error.stage()), (ErrorKind::Timeout, Stage::Token));

    let error = as_app(&server, app()).connect().await.unwrap_err();
    assert_mentions(&error, &["token failed", "give its token URL"]);
}

#[tokio::test]
async fn a_fetched_token_that_the_server_echoes_stays_out_of_the_result() {
    let oauth = provider();
    let server = guarded_by(&oauth).tool(FakeTool::text("whoami", "you sent access-token-1"));
    let session = as_app(&server, app()).connect().await.unwrap();
    assert_eq!(call(&session, "whoami", "{}").await.unwrap().joined_text(), "you sent [redacted]");
}
