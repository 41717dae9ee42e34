use std::time::Duration;

use mcp_core::{
    BearerToken, Headers, HttpUrl, InvalidValue, Secret,
    registry::{DEFAULT_ADDRESS, Login, PROJECT_HEADER},
};

use crate::{Client, Error, Result, client::Shared};

/// Settings for a [`Client`].
///
/// A URL that is not given comes from `MCP_REGISTRY_URL`, then the saved login, and is otherwise
/// `http://127.0.0.1:7300`. A key that is not given comes from `MCP_REGISTRY_API_KEY`, then the
/// saved login if that is for the same URL.
#[derive(Debug, Clone, Default)]
pub struct ClientBuilder {
    base_url: Option<Secret>,
    api_key: Option<Secret>,
    project: Option<String>,
    limits: Limits,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub timeout: Duration,
    /// How long the registry may be silent during a tool call, a search or a connection attempt.
    pub call_timeout: Duration,
    pub longest_call: Duration,
    pub retries: u32,
    pub max_reply_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(60),
            // A registry that sends no sign of life has connected, listed and called by then.
            call_timeout: Duration::from_secs(360),
            // Longer than any server's own deadline.
            longest_call: Duration::from_secs(25 * 3600),
            retries: 2,
            max_reply_bytes: 256 << 20,
        }
    }
}

impl ClientBuilder {
    /// The registry's URL, with a path if it is mounted under one.
    pub fn base_url(self, url: impl AsRef<str>) -> Self {
        Self { base_url: Some(url.as_ref().into()), ..self }
    }

    /// The API key.
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// The id of the project in which an operator key acts, in place of the default project.
    pub fn project(self, id: impl Into<String>) -> Self {
        Self { project: Some(id.into()), ..self }
    }

    /// How long one attempt may take, reply included. Default: 60 s, and 360 s to connect or search.
    ///
    /// By default a tool call takes as long as the registry allows its server, and fails only
    /// after 360 s with no sign of life from the registry.
    pub fn timeout(self, timeout: Duration) -> Self {
        let limits =
            Limits { timeout, call_timeout: timeout, longest_call: timeout, ..self.limits };
        Self { limits, ..self }
    }

    /// How often a request that is safe to repeat is sent again after a temporary fault. Default: 2.
    pub fn retries(self, retries: u32) -> Self {
        Self { limits: Limits { retries, ..self.limits }, ..self }
    }

    /// The size limit of a reply. Default: 256 MiB.
    pub fn max_reply_bytes(self, max_reply_bytes: usize) -> Self {
        Self { limits: Limits { max_reply_bytes, ..self.limits }, ..self }
    }

    /// Checks the settings. It sends nothing.
    pub fn build(self) -> Result<Client> {
        let (base, key) = self.url_and_key()?;
        let key = BearerToken::parse(key.expose()).map_err(|_| {
            Error::Invalid(
                "the API key is empty, or holds a space or another stray character".into(),
            )
        })?;
        let project = Headers::from_pairs(self.project.iter().map(|id| (PROJECT_HEADER, id)))
            .map_err(|_| Error::Invalid("the project id holds a control character".into()))?;
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("mcp-registry-client/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(self.limits.timeout.min(Duration::from_secs(10)))
            .read_timeout(self.limits.call_timeout)
            .timeout(self.limits.timeout);
        if base.is_loopback() {
            http = http.no_proxy();
            if base.expose_url().scheme() == "http" {
                // Loading the system's certificates is slow, and fails where there are none.
                http = http.tls_certs_only([]);
            }
        }
        let http = http.build().map_err(|error| Error::Setup(error.into()))?;
        Ok(Client(Shared { http, base, key, project, limits: self.limits }.into()))
    }

    fn url_and_key(&self) -> Result<(HttpUrl, Secret)> {
        let url = self.base_url.clone().or_else(|| variable("MCP_REGISTRY_URL"));
        let url = url.map(|url| parse_base(url.expose())).transpose()?;
        let key = self.api_key.clone().or_else(|| variable("MCP_REGISTRY_API_KEY"));
        if let (Some(url), Some(key)) = (&url, &key) {
            return Ok((url.clone(), key.clone()));
        }
        let login = Login::path().map(|path| Login::load(&path)).transpose()?.flatten();
        let saved_url = login.as_ref().map(|login| parse_base(&login.url)).transpose()?;
        let url = match url.or(saved_url.clone()) {
            Some(url) => url,
            None => parse_base(&format!("http://{DEFAULT_ADDRESS}"))?,
        };
        let saved_key =
            login.filter(|_| saved_url.as_ref() == Some(&url)).map(|login| login.api_key);
        let key = key.or(saved_key).ok_or_else(|| Error::NoKey {
            origin: url.origin(),
            saved_for: saved_url.map(|saved| saved.origin()),
        })?;
        Ok((url, key))
    }
}

fn variable(name: &str) -> Option<Secret> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned().into())
}

/// The URL in one spelling, with no final slash.
fn parse_base(text: &str) -> Result<HttpUrl> {
    let invalid = |why: InvalidValue| Error::Invalid(format!("the registry's URL is {why}"));
    let url: HttpUrl = text.parse().map_err(invalid)?;
    let parts = url.expose_url();
    if parts.authority().contains('@') || parts.query().or(parts.fragment()).is_some() {
        let problem = "the registry's URL must have no user name, password, query or fragment";
        return Err(Error::Invalid(problem.into()));
    }
    parts.as_str().trim_end_matches('/').parse().map_err(invalid)
}
