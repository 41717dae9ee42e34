use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{InvalidValue, Secret};

/// Hop-by-hop and framing headers, and those that MCP sets itself.
const RESERVED: &[&str] = &[
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Headers to send to a server. Names keep their spelling and compare without case; values are secret.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers(Vec<(String, Secret)>);

impl Headers {
    /// No headers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Checks and collects name and value pairs.
    pub fn from_pairs<N: Into<String>, V: Into<Secret>>(
        pairs: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, InvalidValue> {
        let mut headers = Self::new();
        pairs.into_iter().try_for_each(|(name, value)| headers.insert(name, value))?;
        Ok(headers)
    }

    /// Checks that `name` is a header that may be configured.
    pub fn check_name(name: &str) -> Result<HeaderName, InvalidValue> {
        let parsed = HeaderName::try_from(name).map_err(|_| InvalidValue::HeaderName)?;
        if RESERVED.contains(&parsed.as_str()) || parsed.as_str().starts_with("mcp-param-") {
            return Err(InvalidValue::ReservedHeader(name.to_owned()));
        }
        Ok(parsed)
    }

    /// Sets a header, replacing one of the same name in any case.
    pub fn insert(
        &mut self,
        name: impl Into<String>,
        value: impl Into<Secret>,
    ) -> Result<(), InvalidValue> {
        let (name, value) = (name.into(), value.into());
        Self::check_name(&name)?;
        self.insert_any(name, value)
    }

    /// Like [`insert`](Self::insert), for any header that HTTP can carry.
    pub(crate) fn insert_any(&mut self, name: String, value: Secret) -> Result<(), InvalidValue> {
        HeaderName::try_from(&name).map_err(|_| InvalidValue::HeaderName)?;
        if HeaderValue::try_from(value.expose()).is_err() {
            return Err(InvalidValue::HeaderValue(name));
        }
        self.put(name, value);
        Ok(())
    }

    /// Sets every header of `other`.
    pub fn extend(&mut self, other: &Headers) {
        for (name, value) in &other.0 {
            self.put(name.clone(), value.clone());
        }
    }

    fn put(&mut self, name: String, value: Secret) {
        match self.0.iter_mut().find(|(held, _)| held.eq_ignore_ascii_case(&name)) {
            Some(slot) => *slot = (name, value),
            None => self.0.push((name, value)),
        }
    }

    /// Keeps the headers whose names pass.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|(name, _)| keep(name));
    }

    /// The value of a header, whatever the case of `name`.
    pub fn get(&self, name: &str) -> Option<&Secret> {
        self.iter().find(|(held, _)| held.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Names and values in the order in which they were set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Whether there are no headers.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The headers as HTTP libraries take them, with each value marked sensitive.
    pub fn to_header_map(&self) -> HeaderMap {
        const CHECKED: &str = "`insert` checked it";
        self.iter()
            .map(|(name, value)| {
                let mut value = HeaderValue::try_from(value.expose().trim()).expect(CHECKED);
                value.set_sensitive(true);
                (HeaderName::try_from(name).expect(CHECKED), value)
            })
            .collect()
    }
}
