use mcp_core::{BearerToken, Headers, HttpUrl, secrets::Scrubber};

use crate::credentials::Credentials;

/// A server as a provider is told of it in one run. The provider can honour every field.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NativeServer {
    /// The id, as a letter followed by letters, digits, `_` and `-`.
    pub label: String,
    /// Where the server is.
    pub url: HttpUrl,
    /// The token for it.
    pub authorization_token: Option<BearerToken>,
    /// Other headers for it.
    pub headers: Headers,
    /// If set, the only tools to offer. Never empty, which some providers read as all.
    pub allowed_tools: Option<Vec<String>>,
    /// What it is for.
    pub description: Option<String>,
    /// Whether the provider must ask before each call.
    pub needs_approval: bool,
}

impl NativeServer {
    /// Adds credentials, and moves a bearer token among the headers to where providers want it.
    pub(crate) fn authorize(&mut self, credentials: &Credentials) {
        self.headers.extend(&credentials.headers);
        let in_header = self.headers.get("authorization").map(|value| value.expose().trim());
        let is_bearer =
            |value: &&str| value.get(..7).is_some_and(|s| s.eq_ignore_ascii_case("bearer "));
        let in_header =
            in_header.filter(is_bearer).and_then(|value| BearerToken::parse(value).ok());
        let earlier = self.authorization_token.take();
        self.authorization_token = credentials.token.clone().or(in_header).or(earlier);
        if self.authorization_token.is_some() {
            self.headers.retain(|name| !name.eq_ignore_ascii_case("authorization"));
        }
    }

    pub(crate) fn add_secrets_to(&self, scrubber: &mut Scrubber) {
        scrubber.add_url(&self.url);
        scrubber.add_headers(&self.headers);
        if let Some(token) = &self.authorization_token {
            scrubber.add(token.expose());
        }
    }
}
