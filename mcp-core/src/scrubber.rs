use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::{Headers, HttpUrl, Json, Secret, Transport};

const MASK: &str = "[redacted]";
/// Shorter settings are words such as `true` or `json`, and masking them would garble the text.
const MIN_SETTING: usize = 6;
const MIN_CREDENTIAL: usize = 3;

/// Masks known secrets in text that someone else wrote, such as an error that echoes a key.
#[derive(Debug, Clone, Default)]
pub struct Scrubber(Vec<Secret>);

impl Scrubber {
    /// Adds a token or password.
    pub fn add(&mut self, credential: &str) {
        self.add_spellings(credential, MIN_CREDENTIAL);
    }

    /// Adds every part of a URL that can hold a key: user info, path segments and query values.
    pub fn add_url(&mut self, url: &HttpUrl) {
        self.add_url_parts(url.expose_url());
    }

    /// Adds the values of headers.
    pub fn add_headers(&mut self, headers: &Headers) {
        for (name, value) in headers.iter() {
            self.add_setting(value.expose());
            if name.eq_ignore_ascii_case("authorization") {
                self.add(value.expose().split_whitespace().last().unwrap_or_default());
            }
        }
    }

    /// Adds everything in a transport that can hold a secret.
    pub fn add_transport(&mut self, transport: &Transport) {
        self.add_transport_except(transport, |_| false);
    }

    /// Like [`add_transport`](Self::add_transport), less the arguments and variables of a command
    /// that are known to be harmless.
    pub(crate) fn add_transport_except(
        &mut self,
        transport: &Transport,
        is_harmless: impl Fn(&str) -> bool,
    ) {
        match transport {
            Transport::Http(http) => {
                self.add_url(&http.url);
                self.add_headers(&http.headers);
                if let Some(client) = &http.client_credentials {
                    self.add(client.client_secret.expose());
                }
            }
            Transport::Stdio(stdio) => {
                let args = stdio.args.iter().filter_map(|arg| match arg.expose() {
                    flag if flag.starts_with("--") => flag.split_once('=').map(|(_, value)| value),
                    arg => Some(arg),
                });
                args.chain(stdio.env.values().map(Secret::expose))
                    .filter(|value| !is_harmless(value))
                    .for_each(|value| self.add_setting(value));
            }
        }
    }

    /// Whether `text` holds one of the secrets.
    pub fn finds_any_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret.expose()))
    }

    /// `text` with each secret replaced by `[redacted]`.
    pub fn scrub(&self, text: &str) -> String {
        self.0.iter().map(Secret::expose).fold(text.to_owned(), |text, secret| {
            if text.contains(secret) { text.replace(secret, MASK) } else { text }
        })
    }

    /// Scrubs each string value after decoding it, so that no escape hides a secret.
    pub fn scrub_json(&self, json: Json) -> Json {
        let mut scrubbed = String::new();
        let mut rest = json.as_str();
        while let Some(start) = rest.find('"') {
            let mut strings =
                serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
            let Some(Ok(text)) = strings.next() else { break };
            let (through, after) = rest.split_at(start + strings.byte_offset());
            match self.scrub(&text) {
                masked if masked == text || after.trim_start().starts_with(':') => {
                    scrubbed += through
                }
                masked => scrubbed.extend([&rest[..start], Json::of(&masked).as_str()]),
            }
            rest = after;
        }
        (scrubbed + rest).parse().unwrap_or(json)
    }

    /// Adds a value as a server is likely to echo it. The longest stay first, so that a secret
    /// inside another leaves none of the outer one showing.
    fn add_spellings(&mut self, value: &str, min_length: usize) {
        if value.len() < min_length {
            return;
        }
        let quoted = Json::of(value);
        let mut spellings = vec![
            value.to_owned(),
            percent_decode_str(value).decode_utf8_lossy().into_owned(),
            utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
            url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
            quoted.as_str()[1..quoted.as_str().len() - 1].to_owned(),
        ];
        spellings.dedup();
        for spelling in spellings {
            let place = self.0.partition_point(|held| held.expose().len() >= spelling.len());
            self.0.insert(place, spelling.into());
        }
    }

    /// A setting can wrap its secret: `Bearer KEY`, `name=KEY`, `Header:KEY` or a URL.
    fn add_setting(&mut self, value: &str) {
        self.add_spellings(value, MIN_SETTING);
        match Url::parse(value) {
            Ok(url) if url.has_host() => self.add_url_parts(&url),
            _ => {
                for part in value.split([';', '&', ',', '\n']) {
                    let inner = part.trim_end_matches('=').rsplit([' ', '=', ':']).next();
                    self.add_spellings(inner.unwrap_or_default(), MIN_SETTING);
                }
            }
        }
    }

    fn add_url_parts(&mut self, url: &Url) {
        self.add_spellings(url.username(), MIN_SETTING);
        self.add(url.password().unwrap_or_default());
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            self.add(&BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()));
        }
        let query = url.query().unwrap_or_default().split('&');
        let values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        for part in url.path().split('/').chain(values) {
            self.add_spellings(part, MIN_SETTING);
        }
    }
}
