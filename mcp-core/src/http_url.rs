use std::{fmt, net::IpAddr, str::FromStr, sync::Arc};

use url::{Host, Url};

use crate::InvalidValue;

/// An absolute `http` or `https` URL. It prints as its host, since any other part can hold a key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HttpUrl(Arc<Parts>);

#[derive(PartialEq, Eq, Hash)]
struct Parts {
    written: String,
    parsed: Url,
}

impl HttpUrl {
    /// The host name or address, safe to show.
    pub fn host(&self) -> &str {
        self.0.parsed.host_str().unwrap_or_default()
    }

    /// Scheme, host and port, as in `https://example.com:8443`. Safe to show.
    pub fn origin(&self) -> String {
        self.0.parsed.origin().ascii_serialization()
    }

    /// Whether the host is this machine, which no proxy should stand in front of.
    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.0.parsed)
    }

    /// The whole URL as it was written, for the place that stores or forwards it.
    pub fn expose(&self) -> &str {
        &self.0.written
    }

    /// The whole URL, parsed, for the place that requests it.
    pub fn expose_url(&self) -> &Url {
        &self.0.parsed
    }
}

impl FromStr for HttpUrl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let written = text.trim();
        let parsed = Url::parse(written).map_err(|error| match error {
            url::ParseError::RelativeUrlWithoutBase => missing_scheme(),
            other => InvalidValue::Url(other.to_string()),
        })?;
        if !matches!(parsed.scheme(), "http" | "https") {
            return Err(missing_scheme());
        }
        // The parser would drop these silently, and the stored text would name another address.
        if written.contains(char::is_control) {
            return Err(InvalidValue::Url("it holds a control character".into()));
        }
        Ok(Self(Arc::new(Parts { written: written.to_owned(), parsed })))
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    ip_address(url).is_some_and(|address| address.to_canonical().is_loopback())
        || url.domain().is_some_and(|name| name.rsplit('.').next() == Some("localhost"))
}

/// The host, if it is an address and not a name.
pub(crate) fn ip_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

fn missing_scheme() -> InvalidValue {
    InvalidValue::Url("it must begin with `http://` or `https://`".into())
}

impl fmt::Display for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.host())
    }
}

impl fmt::Debug for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpUrl").field(&self.host()).finish()
    }
}
