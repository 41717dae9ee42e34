//! Where a browser may be sent with a code.

use mcp_core::HttpUrl;
use url::Url;

/// Editors whose own scheme is not a reversed domain name, as RFC 8252 would have it. Other schemes
/// can run scripts or start programs.
const EDITOR_SCHEMES: [&str; 5] = ["cursor", "vscode", "vscode-insiders", "windsurf", "zed"];
const MAX_BYTES: usize = 1000;

/// An HTTPS address, a port of the person's own computer, or an application on it.
#[derive(Clone)]
pub(crate) struct RedirectUri {
    written: String,
    url: Url,
    is_loopback: bool,
}

impl RedirectUri {
    /// The error completes "the redirect URI …".
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.len() > MAX_BYTES || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("must be at most 1,000 ASCII characters, with no space");
        }
        let url = Url::parse(text).map_err(|_| "is not an absolute URL")?;
        if url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err("must have no fragment, user or password");
        }
        let is_loopback = text.parse::<HttpUrl>().is_ok_and(|url| url.is_loopback());
        let scheme = url.scheme();
        if scheme == "https"
            || is_loopback
            || scheme.contains('.')
            || EDITOR_SCHEMES.contains(&scheme)
        {
            return Ok(Self { written: text.into(), url, is_loopback });
        }
        Err("must use HTTPS, a loopback address, or a scheme such as `com.example.app`")
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// An exact match, except that a program on the person's computer gets whichever port is free.
    pub fn matches(&self, registered: &str) -> bool {
        let without_port = |mut url: Url| url.set_port(None).map(|()| url).ok();
        self.written == registered
            || self.is_loopback
                && Url::parse(registered).ok().and_then(without_port)
                    == without_port(self.url.clone())
    }

    /// Whether it leads to the person's own computer, where any program can pose as any other.
    pub fn is_local(&self) -> bool {
        self.is_loopback || self.url.scheme() != "https"
    }

    /// What a person must see in order to judge it: the scheme, the host and the port.
    pub fn destination(&self) -> &str {
        &self.url[..url::Position::BeforePath]
    }

    /// With these parameters added to its query.
    pub fn with<'a>(&self, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs(parameters);
        url.into()
    }
}
