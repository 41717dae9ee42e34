use std::collections::HashMap;

use mcp_testkit::{ClientAuth, FakeOAuth, FakeServer, Value, json};
use reqwest::{RequestBuilder, Url};

use crate::raw::{HTTP, body, header, post_modern, status};

/// The example of RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn token_request(url: &str, grant: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    HTTP.post(url).form(&[&[("grant_type", grant)], fields].concat())
}

#[tokio::test]
async fn a_challenge_leads_through_discovery_to_a_token_that_works() {
    let oauth = FakeOAuth::new()
        .issuer_path("/team")
        .client("app", "p:+%")
        .accepts(ClientAuth::Basic)
        .expires_in("60");
    let server = FakeServer::new().require_oauth(&oauth).require_scope("prompts/list", "admin");
    let send = |method| post_modern(&server.url(), method, json!({}));

    let challenge = header(&send("tools/list").send().await.unwrap(), "www-authenticate");
    let resource = body(HTTP.get(challenge.rsplit('"').nth(1).unwrap())).await;
    assert_eq!(
        resource,
        json!({"resource": server.url(), "authorization_servers": [oauth.issuer()]})
    );
    let metadata =
        body(HTTP.get(oauth.origin() + "/.well-known/oauth-authorization-server/team")).await;
    let ask =
        |fields| token_request(text(&metadata["token_endpoint"]), "client_credentials", fields);

    let in_form = ask(&[("client_id", "app"), ("client_secret", "p:+%")]);
    assert_eq!(body(in_form).await["error"], "invalid_client");
    assert_eq!(status(ask(&[]).basic_auth("app", Some("p:+%"))).await, 401, "not form-encoded");
    let answer = body(ask(&[]).basic_auth("app", Some("p%3A%2B%25"))).await;
    assert_eq!(
        answer,
        json!({"access_token": "access-token-1", "token_type": "Bearer", "expires_in": "60"})
    );

    assert_eq!(status(send("tools/list").bearer_auth("access-token-1")).await, 200);
    assert_eq!(status(send("prompts/list").bearer_auth("access-token-1")).await, 403);
    oauth.revoke_access_tokens();
    assert_eq!(status(send("tools/list").bearer_auth("access-token-1")).await, 401);
}

#[tokio::test]
async fn a_registered_client_signs_in_with_pkce_and_refreshes_once() {
    let oauth = FakeOAuth::new();
    let wish =
        json!({"redirect_uris": ["http://127.0.0.1:1/back"], "token_endpoint_auth_method": "none"});
    let client = body(HTTP.post(oauth.issuer() + "/register").json(&wish)).await;
    let (id, back) =
        (("client_id", text(&client["client_id"])), ("redirect_uri", "http://127.0.0.1:2/back"));
    let pkce = [
        ("response_type", "code"),
        ("code_challenge_method", "S256"),
        ("code_challenge", CHALLENGE),
    ];
    let authorize = |back| {
        HTTP.get(oauth.issuer() + "/authorize").query(&[id, back, ("state", "s")]).query(&pkce)
    };
    assert_eq!(status(authorize(("redirect_uri", "http://127.0.0.1:1/other"))).await, 400);

    let sign_in = async |verifier| {
        let location = header(&authorize(back).send().await.unwrap(), "location");
        let query: HashMap<_, _> =
            Url::parse(&location).unwrap().query_pairs().into_owned().collect();
        assert_eq!((&*query["state"], &query["iss"]), ("s", &oauth.issuer()));
        let fields = [id, back, ("code", &query["code"]), ("code_verifier", verifier)];
        body(token_request(&oauth.token_url(), "authorization_code", &fields)).await
    };
    assert_eq!(sign_in("wrong").await["error"], "invalid_grant");
    let tokens = sign_in(VERIFIER).await;

    let fields = [id, ("refresh_token", text(&tokens["refresh_token"]))];
    let refresh = || body(token_request(&oauth.token_url(), "refresh_token", &fields));
    assert_eq!(refresh().await["access_token"], "access-token-2");
    assert_eq!(refresh().await["error"], "invalid_grant");
}

#[tokio::test]
async fn azure_refuses_what_the_real_one_does() {
    let azure = FakeOAuth::azure("example.com").client("app", "secret");
    let default = ("scope", "api://app/.default");
    let cases = [
        ("example.com", "secret", vec![default], Value::Null),
        ("example.com", "wrong", vec![default], json!([7_000_215])),
        ("example.org", "secret", vec![default], json!([90_002])),
        ("example.com", "secret", vec![("scope", "read")], json!([1_002_012])),
        ("example.com", "secret", vec![default, ("resource", "api://app")], json!([901_002])),
    ];
    for (tenant, secret, mut fields, codes) in cases {
        fields.extend([("client_id", "app"), ("client_secret", secret)]);
        let url = format!("{}/{tenant}/oauth2/v2.0/token", azure.origin());
        assert_eq!(
            body(token_request(&url, "client_credentials", &fields)).await["error_codes"],
            codes
        );
    }
    assert_eq!(azure.issued().len(), 1);
}
