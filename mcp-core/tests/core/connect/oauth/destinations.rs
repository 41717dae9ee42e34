//! Where a client secret may go.

use axum::{Router, response::Redirect, routing::any};
use mcp_core::connect::Trust;
use tokio::net::TcpListener;

use super::*;

fn pinned_to(issuer: String) -> ClientCredentials {
    app().endpoint(TokenEndpoint::Discover { issuer: Some(issuer) })
}

#[tokio::test]
async fn a_pinned_secret_goes_to_no_other_issuer() {
    let (first, second) = (provider(), provider());
    let server = guarded_by(&first);
    let session = as_app(&server, pinned_to(first.issuer() + "/")).connect().await.unwrap();
    let server = server.require_oauth(&second);
    assert_eq!(echo(&session).await.unwrap_err().status(), Some(401));

    let error = as_app(&server, pinned_to(first.issuer())).connect().await.unwrap_err();
    assert_eq!((error.kind(), error.issuer()), (ErrorKind::Forbidden, None));
    assert_mentions(&error, &[&first.issuer(), &second.issuer(), "client secret again"]);
    assert!(second.http_requests().is_empty());
}

#[tokio::test]
async fn nobody_speaks_for_an_issuer_but_the_issuer() {
    let real = provider();
    let other = provider().metadata("issuer", real.issuer());
    let error = as_app(&guarded_by(&other), app()).connect().await.unwrap_err();
    assert_mentions(&error, &["belongs to another"]);
    assert!(other.token_requests().is_empty());
}

#[tokio::test]
async fn a_redirect_never_carries_the_secret_to_another_origin() {
    let oauth = provider();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let token_url = format!("http://{}/token", listener.local_addr().unwrap());
    let away = Redirect::temporary(&oauth.token_url());
    let routes = Router::new()
        .route("/token", any(Redirect::permanent("/token/")))
        .route("/token/", any(away));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let error = as_app(&guarded_by(&oauth), app_at(&token_url)).connect().await.unwrap_err();
    assert_mentions(&error, &["token failed", "another origin", &oauth.origin()]);
    assert!(oauth.http_requests().is_empty());
}

#[tokio::test]
async fn the_servers_own_headers_stay_at_its_origin() {
    let oauth = provider();
    let server = guarded_by(&oauth).require_header("X-Api-Key", "k3y");
    let transport = http(&server.url()).header("X-Api-Key", "k3y").unwrap();
    session_to(transport.client_credentials(app())).connect().await.unwrap();
    assert!(oauth.http_requests().iter().all(|request| request.header("x-api-key").is_none()));
}

/// The server is in an allowed network, which counts as public, and the token endpoint is not.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn only_an_operators_own_endpoint_may_be_private_when_the_server_is_not() {
    let listener = TcpListener::bind("127.0.0.2:0").await.unwrap();
    let private = format!("http://{}", listener.local_addr().unwrap());
    let token = any(r#"{"access_token": "from-inside"}"#);
    tokio::spawn(axum::serve(listener, Router::new().fallback(token)).into_future());

    let oauth = provider().metadata("token_endpoint", &*private);
    let server = guarded_by(&oauth).require_token("from-inside");
    let connector = Connector::builder()
        .allow_network("127.0.0.1/32".parse().unwrap())
        .azure_authority(private.parse().unwrap())
        .build();
    let azure = app().endpoint(TokenEndpoint::AzureAd("tenant".parse().unwrap()));
    for (credentials, trust, expected) in [
        (app(), Trust::Untrusted, Err(ErrorKind::Untrusted)),
        (app(), Trust::Trusted, Err(ErrorKind::Forbidden)),
        (app_at(&private), Trust::Untrusted, Err(ErrorKind::Untrusted)),
        (app_at(&private), Trust::Trusted, Ok(true)),
        (app_at(&private), Trust::TrustedIfOpen, Ok(true)),
        (app(), Trust::TrustedIfOpen, Err(ErrorKind::Untrusted)),
        (azure, Trust::Untrusted, Ok(true)),
    ] {
        let transport = http(&server.url()).client_credentials(credentials);
        let outcome = connector.session(transport).trust(trust).connect().await;
        assert!(outcome.as_ref().err().is_none_or(|error| error.stage() == Stage::Token));
        let outcome = outcome.map(|it| it.reached_open_network()).map_err(|it| it.kind());
        assert_eq!(outcome, expected, "{trust:?}");
    }
}
