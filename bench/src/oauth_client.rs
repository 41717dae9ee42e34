//! An MCP client that signs in to the gateway, and the browser of its user.

use anyhow::{Context, Result};
use reqwest::{Client, Url};
use serde::Deserialize;
use serde_json::json;

use crate::{
    load,
    registry::{Registry, text},
};

const REDIRECT: &str = "http://127.0.0.1/callback";
/// The pair from RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub struct OAuthClient {
    registry: String,
    id: String,
    cookie: String,
}

#[derive(Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: String,
}

impl OAuthClient {
    /// Its user signs in with `key`.
    pub fn register(registry: &Registry, key: &str) -> Result<Self> {
        let metadata = json!({"client_name": "bench", "redirect_uris": [REDIRECT]});
        let url = format!("{}/oauth/register", registry.url);
        let id = text(&load::fetch(|client| client.post(url).json(&metadata))?["client_id"])?;
        Ok(Self { registry: registry.url.clone(), id, cookie: registry.sign_in(key)? })
    }

    /// Shows the consent page, allows, and redeems the code.
    pub async fn sign_in(&self, client: &Client) -> Result<Tokens> {
        let query = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", REDIRECT),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        let url = Url::parse_with_params(&format!("{}/oauth/authorize", self.registry), query)?;
        let page = load::send(client.get(url.clone()).header("cookie", &self.cookie)).await?;
        let page = page.text().await?;
        let field = |name| {
            let (_, rest) = page.split_once(&format!(r#"name="{name}" value=""#))?;
            Some((name, rest.split_once('"')?.0))
        };
        let form = [field("token"), field("form"), Some(("decision", "allow"))];
        let form: Vec<_> = form.into_iter().collect::<Option<_>>().context("no consent form")?;
        let allow = client.post(url).header("cookie", &self.cookie).form(&form);
        let reply = allow.header("sec-fetch-site", "same-origin").send().await?;
        let back = Url::parse(reply.headers().get("location").context("no redirect")?.to_str()?)?;
        let (_, code) = back.query_pairs().find(|it| it.0 == "code").context("no code")?;
        let grant = [("code", &*code), ("code_verifier", VERIFIER), ("redirect_uri", REDIRECT)];
        self.ask(client, "authorization_code", &grant).await
    }

    pub async fn refresh(&self, client: &Client, token: &str) -> Result<Tokens> {
        self.ask(client, "refresh_token", &[("refresh_token", token)]).await
    }

    async fn ask(&self, client: &Client, kind: &str, grant: &[(&str, &str)]) -> Result<Tokens> {
        let form = [&[("grant_type", kind), ("client_id", &self.id)], grant].concat();
        let request = client.post(format!("{}/oauth/token", self.registry)).form(&form);
        Ok(load::send(request).await?.json().await?)
    }
}
