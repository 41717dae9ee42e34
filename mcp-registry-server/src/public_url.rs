//! The address at which clients and browsers find the registry.

use std::{fmt, str::FromStr};

use axum::extract::OriginalUri;
use http::{Extensions, HeaderMap, HeaderValue, Uri, header::HOST, request::Parts};
use mcp_core::{HttpUrl, registry::InvalidInput};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Config, OpenError};

/// An origin, and the path under which the registry is served there, with no slash at the end.
///
/// ```
/// let url: mcp_registry_server::PublicUrl = "https://example.com/registry/".parse()?;
/// assert_eq!(url.to_string(), "https://example.com/registry");
/// # Ok::<(), mcp_registry_server::OpenError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicUrl(HttpUrl);

impl FromStr for PublicUrl {
    type Err = OpenError;

    fn from_str(text: &str) -> Result<Self, OpenError> {
        let url = text.parse::<HttpUrl>().ok().and_then(|url| {
            let plain = url.origin() + url.expose_url().path();
            (plain == url.expose_url().as_str())
                .then(|| plain.trim_end_matches('/').parse().ok())?
        });
        url.map(Self).ok_or(OpenError::Setting(
            "the public URL must be like `https://mcp.example.com`, with no user, query or fragment",
        ))
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.expose())
    }
}

impl PublicUrl {
    /// The configured one, or else the one that this request was sent to.
    pub(crate) fn of(config: &Config, request: &Parts) -> Result<Self, InvalidInput> {
        RequestAddress::of(request).public_url(config)
    }

    pub(crate) fn url(&self) -> &HttpUrl {
        &self.0
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.0.expose_url().scheme() == "https"
    }

    pub(crate) fn has_path(&self) -> bool {
        self.0.expose_url().path() != "/"
    }

    /// Reads a resource indicator (RFC 8707). It is `Some(None)` for the whole gateway, and `None`
    /// for anything that is not this gateway's.
    pub(crate) fn server_in(&self, resource: &str) -> Option<Option<String>> {
        let url = Url::parse(resource).ok().filter(|url| url.fragment().is_none())?;
        let path = url[..url::Position::AfterPath].strip_prefix(self.0.expose())?;
        match path.strip_suffix('/').unwrap_or(path) {
            "" | "/mcp" => Some(None),
            path => {
                let segment = path.strip_prefix("/mcp/").filter(|it| !it.contains('/'))?;
                let server = percent_decode_str(segment).decode_utf8().ok()?;
                let is_name =
                    (1..=1200).contains(&server.len()) && !server.contains(char::is_control);
                is_name.then(|| Some(server.into()))
            }
        }
    }
}

/// Where a request was sent. It costs no parsing until the URL is needed.
pub(crate) struct RequestAddress {
    scheme: &'static str,
    host: Option<HeaderValue>,
    base_path: String,
}

impl RequestAddress {
    pub fn of(Parts { uri, headers, extensions, .. }: &Parts) -> Self {
        let host = headers.get(HOST).cloned().or_else(|| host(uri, headers).parse().ok());
        Self { scheme: scheme(headers), host, base_path: base_path(uri, headers, extensions) }
    }

    /// For a route in a router of our own nesting, whose prefix is no part of the registry's address.
    pub fn with_base_path(self, base_path: &str) -> Self {
        Self { base_path: base_path.into(), ..self }
    }

    /// The configured one, or else this address.
    pub fn public_url(&self, config: &Config) -> Result<PublicUrl, InvalidInput> {
        let Self { scheme, host, base_path } = self;
        let own =
            || format!("{scheme}://{}{base_path}", host.as_ref()?.to_str().ok()?).parse().ok();
        let url = config.sign_in.public_url.clone().or_else(own);
        url.ok_or_else(|| InvalidInput::general("the `Host` header is not a host name"))
    }
}

fn scheme(headers: &HeaderMap) -> &'static str {
    if text(headers, "x-forwarded-proto") == Some("https") { "https" } else { "http" }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn host<'a>(uri: &'a Uri, headers: &'a HeaderMap) -> &'a str {
    text(headers, "host").or(uri.authority().map(|it| it.as_str())).unwrap_or("localhost")
}

/// The origin that a request was sent to, as far as its headers tell.
pub(crate) fn origin(uri: &Uri, headers: &HeaderMap) -> String {
    format!("{}://{}", scheme(headers), host(uri, headers))
}

/// What a proxy has cut from the path, and then what `Router::nest` has.
pub(crate) fn base_path(uri: &Uri, headers: &HeaderMap, extensions: &Extensions) -> String {
    let whole = extensions.get::<OriginalUri>().map_or(uri.path(), |uri| uri.path());
    let nested = whole.strip_suffix(uri.path()).unwrap_or(whole);
    let proxied = text(headers, "x-forwarded-prefix").unwrap_or_default();
    let is_plain = |part: &&str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_graphic() && !"\\;?#".contains(c))
    };
    proxied.split('/').chain(nested.split('/')).filter(is_plain).flat_map(|p| ["/", p]).collect()
}
