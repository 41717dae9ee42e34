//! An OAuth client that takes each step by hand, so that a test can get any of them wrong.

use http::Method;
use reqwest::Url;
use serde_json::{Value, json};

use crate::{
    console::visitor::Visitor,
    support::{Api, Reply},
};

pub const REDIRECT: &str = "https://app.example.com/callback";
/// The pair from RFC 7636, appendix B.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

/// Parameters that replace the right ones. An empty one is left out.
pub type Changes<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct OAuthClient {
    pub api: Api,
    pub id: String,
}

pub struct Tokens {
    /// A client that sends the access token.
    pub api: Api,
    pub refresh: String,
}

pub async fn register(api: &Api, metadata: Value) -> Reply {
    Reply::to(api.anonymous(Method::POST, "/oauth/register").json(&metadata)).await
}

pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// The path and query of a URL.
pub fn path_of(url: &str) -> String {
    Url::parse(url).unwrap()[url::Position::BeforePath..].into()
}

/// Visits an issuer's page, which agrees at once. The result is the path that it leads back to.
pub async fn way_back(page: &Url) -> String {
    let mut issuer = Visitor::new(&page.origin().ascii_serialization());
    let reply = issuer.send(Method::GET, &path_of(page.as_str()), &[]).await;
    path_of(reply.headers["location"].to_str().unwrap())
}

fn changed<'a>(right: Changes<'a>, changes: Changes<'a>) -> Vec<(&'a str, &'a str)> {
    let kept = right.iter().filter(|(name, _)| changes.iter().all(|(other, _)| other != name));
    kept.chain(changes).copied().filter(|(_, value)| !value.is_empty()).collect()
}

impl OAuthClient {
    pub async fn registered(api: &Api) -> Self {
        Self::with_metadata(api, json!({"client_name": "Notes app", "redirect_uris": [REDIRECT]}))
            .await
    }

    pub async fn with_metadata(api: &Api, metadata: Value) -> Self {
        let reply = register(api, metadata).await;
        assert_eq!(reply.status, 201, "{}", reply.text);
        Self { api: api.clone(), id: reply.json()["client_id"].as_str().unwrap().into() }
    }

    pub fn through(&self, api: &Api) -> Self {
        Self { api: api.clone(), ..self.clone() }
    }

    /// The path and query of the consent page.
    pub fn page(&self, changes: Changes<'_>) -> String {
        let right = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", REDIRECT),
            ("state", "a&b c"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        format!(
            "/oauth/authorize?{}",
            serde_urlencoded::to_string(changed(&right, changes)).unwrap()
        )
    }

    /// Where the browser is sent when the person presses this button.
    pub async fn answer(&self, person: &mut Visitor, button: &str, changes: Changes<'_>) -> Url {
        let page = person.get(&self.page(changes)).await;
        person.leave_by(&page, button).await
    }

    pub async fn code(&self, person: &mut Visitor, changes: Changes<'_>) -> String {
        parameter(&self.answer(person, "Allow", changes).await, "code").unwrap()
    }

    pub async fn redeem(&self, code: &str, changes: Changes<'_>) -> Reply {
        let right = [
            ("grant_type", "authorization_code"),
            ("client_id", &self.id),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT),
        ];
        self.post("/oauth/token", &changed(&right, changes)).await
    }

    pub async fn refresh(&self, token: &str) -> Reply {
        let form =
            [("grant_type", "refresh_token"), ("client_id", &self.id), ("refresh_token", token)];
        self.post("/oauth/token", &form).await
    }

    pub async fn post(&self, path: &str, form: Changes<'_>) -> Reply {
        Reply::to(self.api.anonymous(Method::POST, path).form(form)).await
    }

    pub async fn sign_in(&self, person: &mut Visitor) -> Tokens {
        self.tokens(self.redeem(&self.code(person, &[]).await, &[]).await)
    }

    #[track_caller]
    pub fn tokens(&self, reply: Reply) -> Tokens {
        assert_eq!(reply.status, 200, "{}", reply.text);
        assert_eq!(reply.headers["cache-control"], "no-store");
        let text = |name: &str| reply.json()[name].as_str().unwrap().to_owned();
        Tokens { api: self.api.with_key(&text("access_token")), refresh: text("refresh_token") }
    }
}

impl Tokens {
    pub async fn works_at(&self, replica: &Api) -> bool {
        let reply =
            replica.with_key(&self.api.key).modern("/mcp").send("tools/list", json!({})).await;
        assert!([200, 401].contains(&reply.status), "{reply:?}");
        reply.status == 200
    }
}

impl Visitor {
    /// Presses a button that leads to another site, and stays behind.
    pub async fn leave_by(&mut self, page: &crate::console::visitor::Page, button: &str) -> Url {
        let form = page.form(button);
        let fields = Vec::from_iter(form.fields.iter().map(|(name, value)| (&**name, &**value)));
        let reply = self.send(Method::POST, &form.action, &fields).await;
        assert_eq!(reply.status, 303, "{}", reply.text);
        reply.headers["location"].to_str().unwrap().parse().unwrap()
    }
}

impl Reply {
    #[track_caller]
    pub fn is_oauth_error(&self, code: &str) {
        assert!(self.status == 400 && self.json()["error"] == code, "{self:?}");
    }
}
