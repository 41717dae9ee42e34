//! From the gateway's first refusal to the code.

use http::Method;
use serde_json::json;

use super::{
    add_notes,
    client::{OAuthClient, REDIRECT, parameter},
};
use crate::{
    console::visitor::Visitor,
    support::{Api, Reply, Storage},
};

async fn get(api: &Api, path: &str) -> Reply {
    Reply::to(api.anonymous(Method::GET, path)).await
}

#[tokio::test]
async fn a_refusal_leads_to_the_metadata_at_the_public_url() {
    let mut storage = Storage::sqlite();
    storage.config.sign_in.public_url = Some("https://MCP.example.com:443/".parse().unwrap());
    let registry = storage.start().await;
    let request = registry.anonymous(Method::POST, "/mcp/notes").header("host", "mcp.example.com");
    let refusal = Reply::to(request).await;
    let path = "/.well-known/oauth-protected-resource/mcp/notes";
    let challenge = format!(r#"Bearer resource_metadata="https://mcp.example.com{path}""#);
    assert_eq!(
        (refusal.status, &refusal.headers["www-authenticate"]),
        (401, &challenge.parse().unwrap())
    );

    let issuer = get(&registry, "/.well-known/oauth-authorization-server").await;
    assert_eq!(issuer.headers["access-control-allow-origin"], "*");
    insta::assert_json_snapshot!([get(&registry, path).await.json(), issuer.json()]);
    get(&registry, "/.well-known/oauth-protected-resource/v2/projects").await.error(404);
}

#[tokio::test]
async fn under_a_prefix_the_issuer_is_found_where_openid_puts_it() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let path = "/.well-known/openid-configuration";
    let request = registry.anonymous(Method::GET, path).header("x-forwarded-prefix", "/tools");
    assert_eq!(Reply::to(request).await.json()["issuer"], format!("{}/tools", registry.url));
    get(&registry, path).await.error(404);
}

#[tokio::test]
async fn a_person_signs_in_with_a_key_and_sees_who_asks() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    add_notes(&registry).await;
    let (ann, _) = registry.issue(json!({"name": "ann", "role": "caller"})).await;
    let metadata = json!({"client_name": "<b>Notes\u{202e}", "redirect_uris": [REDIRECT]});
    let client = OAuthClient::with_metadata(&registry, metadata).await;

    let mut person = Visitor::new(&registry.url);
    let page = person.fill(&client.page(&[]), "Sign in", &[("key", &ann.key)]).await;
    page.shows(200, "<b>Notes\\u").shows(200, "all of your servers as ann");
    page.shows(200, "return to https://app.example.com.").shows(200, "nobody has checked");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("form-action"));

    let back = person.leave_by(&page, "Allow").await;
    assert!(back.as_str().starts_with(REDIRECT));
    assert_eq!(parameter(&back, "state").unwrap(), "a&b c");
    assert_eq!(parameter(&back, "iss").unwrap(), registry.url);
}

#[tokio::test]
async fn only_the_persons_own_click_gives_a_code() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let client = OAuthClient::registered(&registry).await;
    let mut person = Visitor::signed_in(&registry).await;

    let back = client.answer(&mut person, "Deny", &[]).await;
    assert_eq!(parameter(&back, "error").unwrap(), "access_denied");
    assert_eq!(
        (parameter(&back, "code"), parameter(&back, "iss")),
        (None, Some(registry.url.clone()))
    );

    person.get(&client.page(&[("decision", "allow")])).await.shows(200, "Allow");
    let without_token =
        person.send(Method::POST, &client.page(&[]), &[("decision", "allow")]).await;
    assert_eq!(without_token.status, 403);
    let page = person.get(&client.page(&[])).await;
    let mut other_site = person.sending(&[("sec-fetch-site", "cross-site")]);
    other_site.press(&page, "Allow", &[]).await.shows(403, "another site");
}

#[tokio::test]
async fn a_wrong_request_gets_a_page_and_no_redirect() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let client = OAuthClient::registered(&registry).await;
    let mut person = Visitor::signed_in(&registry).await;
    let consent = person.get(&client.page(&[])).await.form("Allow");
    let allow = Vec::from_iter(consent.fields.iter().map(|(name, value)| (&**name, &**value)));
    let (api, longer_port) = (format!("{}/v2", registry.url), format!("{}0/mcp", registry.url));

    for (name, value, words, code) in [
        ("client_id", "", "no client_id", None),
        ("client_id", "unknown", "not registered", None),
        ("client_id", &client.id.replacen("mcpc_W", "mcpc_X", 1), "not registered", None),
        ("redirect_uri", "https://other.example.com/callback", "not one that", None),
        ("redirect_uri", "https://app.example.com/callback/more", "not one that", None),
        ("redirect_uri", "https://app.example.com/callback?x=1", "not one that", None),
        ("redirect_uri", "https://app.example.com:444/callback", "not one that", None),
        ("response_type", "token", "must be code", Some("unsupported_response_type")),
        ("code_challenge", "", "no code_challenge", Some("invalid_request")),
        ("code_challenge", "short", "PKCE", Some("invalid_request")),
        ("code_challenge_method", "plain", "PKCE", Some("invalid_request")),
        ("code_challenge_method", "", "PKCE", Some("invalid_request")),
        (
            "resource",
            "https://other.example.com/mcp",
            "other than the gateway",
            Some("invalid_target"),
        ),
        ("resource", &api, "other than the gateway", Some("invalid_target")),
        ("resource", &longer_port, "other than the gateway", Some("invalid_target")),
    ] {
        let path = client.page(&[(name, value)]);
        for page in [person.get(&path).await, person.post(&path, allow.clone()).await] {
            page.shows(400, words);
            match code {
                Some(code) => assert!(page.html.contains(&format!("{REDIRECT}?error={code}"))),
                None => _ = page.lacks("example.com"),
            }
        }
    }
    let twice = format!("{}&redirect_uri=https://other.example.com", client.page(&[]));
    person.get(&twice).await.shows(400, "given twice");
}
