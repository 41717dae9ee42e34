//! Scrubs a session's secrets from what its server says back.

use std::{collections::VecDeque, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::{Json, Secret, Transport};

const MASK: &str = "[redacted]";
/// Shorter settings are words such as `true` or `json`, and masking them would garble the text.
const MIN_SETTING: usize = 6;
const MIN_CREDENTIAL: usize = 3;
const TOKENS_KEPT: usize = 8;

/// The list of secrets is worked out on each use, since only failures need it.
pub(super) struct Redactor {
    transport: Option<Transport>,
    tokens: Mutex<VecDeque<Secret>>,
}

impl Redactor {
    pub fn new(transport: Option<Transport>) -> Self {
        Self { transport, tokens: Mutex::default() }
    }

    /// Adds a secret that was not known at the start, such as a fetched token.
    pub fn remember(&self, token: &str) {
        let mut tokens = self.tokens.lock();
        if !tokens.iter().any(|known| known.expose() == token) {
            tokens.push_front(token.into());
            tokens.truncate(TOKENS_KEPT);
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        self.secrets().mask(text)
    }

    /// Scrubs each string value after decoding it, so that no escape hides a secret.
    pub fn scrub_json(&self, json: Json) -> Json {
        let secrets = self.secrets();
        let mut scrubbed = String::new();
        let mut rest = json.as_str();
        while let Some(start) = rest.find('"') {
            let mut strings =
                serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
            let Some(Ok(text)) = strings.next() else { break };
            let (through, after) = rest.split_at(start + strings.byte_offset());
            match secrets.mask(&text) {
                masked if masked == text || after.trim_start().starts_with(':') => {
                    scrubbed += through
                }
                masked => scrubbed.extend([&rest[..start], Json::of(&masked).as_str()]),
            }
            rest = after;
        }
        (scrubbed + rest).parse().unwrap_or(json)
    }

    fn secrets(&self) -> Secrets {
        let mut secrets = Secrets(Vec::new());
        for token in &*self.tokens.lock() {
            secrets.add(token.expose(), MIN_CREDENTIAL);
        }
        match &self.transport {
            Some(Transport::Http(http)) => {
                secrets.add_url(http.url.expose_url());
                for (name, value) in http.headers.iter() {
                    secrets.add_setting(value.expose());
                    if name.eq_ignore_ascii_case("authorization") {
                        let credential = value.expose().split_whitespace().last();
                        secrets.add(credential.unwrap_or_default(), MIN_CREDENTIAL);
                    }
                }
                if let Some(client) = &http.client_credentials {
                    secrets.add(client.client_secret.expose(), MIN_CREDENTIAL);
                }
            }
            Some(Transport::Stdio(stdio)) => {
                let args = stdio.args.iter().filter_map(|arg| match arg.expose() {
                    flag if flag.starts_with("--") => flag.split_once('=').map(|(_, value)| value),
                    arg => Some(arg),
                });
                // A file or a scoped package is no key, and is what a failure is usually about.
                args.chain(stdio.env.values().map(Secret::expose))
                    .filter(|value| !(value.starts_with('@') && value.contains('/')))
                    .filter(|value| !Path::new(value).exists())
                    .for_each(|value| secrets.add_setting(value));
            }
            None => {}
        }
        secrets.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets
    }
}

struct Secrets(Vec<String>);

impl Secrets {
    fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| {
            if text.contains(secret) { text.replace(secret, MASK) } else { text }
        })
    }

    /// Adds a value in the spellings that a server is likely to echo.
    fn add(&mut self, value: &str, min_length: usize) {
        if value.len() >= min_length {
            let quoted = Json::of(value);
            self.0.extend([
                value.to_owned(),
                percent_decode_str(value).decode_utf8_lossy().into_owned(),
                utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
                url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
                quoted.as_str()[1..quoted.as_str().len() - 1].to_owned(),
            ]);
        }
    }

    /// A setting can wrap its secret: `Bearer KEY`, `name=KEY`, `Header:KEY` or a URL.
    fn add_setting(&mut self, value: &str) {
        self.add(value, MIN_SETTING);
        match Url::parse(value) {
            Ok(url) if url.has_host() => self.add_url(&url),
            _ => {
                for part in value.split([';', '&', ',', '\n']) {
                    let inner = part.trim_end_matches('=').rsplit([' ', '=', ':']).next();
                    self.add(inner.unwrap_or_default(), MIN_SETTING);
                }
            }
        }
    }

    fn add_url(&mut self, url: &Url) {
        self.add(url.username(), MIN_SETTING);
        if let Some(password) = url.password() {
            self.add(password, MIN_CREDENTIAL);
            let pair = format!("{}:{password}", url.username());
            self.add(&BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()), 0);
        }
        let query = url.query().unwrap_or_default().split('&');
        let values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        for part in url.path().split('/').chain(values) {
            self.add(part, MIN_SETTING);
        }
    }
}
