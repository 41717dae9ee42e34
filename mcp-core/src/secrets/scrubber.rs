//! Removes known secrets from what someone else wrote.

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;

use super::{
    Secret,
    escapes::Escaping,
    names::is_among,
    rules::{self, IfUnsure},
    search::{REDACTED, Search},
};
use crate::{Headers, HttpUrl, Json, Transport};

/// Masking anything shorter would garble a text and protect nothing.
const MIN_SECRET_BYTES: usize = 4;
/// A message is unreadable without these, even if someone chose one as a password.
const PROTOCOL_WORDS: &str = "array assistant boolean image integer number object string text user";

/// Replaces the secrets that it was given with `[redacted]`.
///
/// It finds them under JSON and percent escapes too. Inside base64 or hex it overwrites them with
/// encoded asterisks, so that the data still decodes.
///
/// Its first use builds a search automaton, so keep one for each set of credentials. After that, a
/// text with no secret costs one scan and no copy.
#[derive(Clone, Default)]
pub struct Scrubber {
    secrets: Vec<Secret>,
    search: OnceLock<Arc<Search>>,
}

impl Scrubber {
    /// Adds a token or password.
    pub fn add(&mut self, credential: &str) {
        let is_known = self.secrets.iter().any(|known| known.expose() == credential);
        if credential.len() >= MIN_SECRET_BYTES
            && !is_known
            && !is_among(PROTOCOL_WORDS, credential)
        {
            self.secrets.push(credential.into());
            self.search.take();
        }
    }

    /// Adds the secrets in a URL's user info, path and query.
    pub fn add_url(&mut self, url: &HttpUrl) {
        let url = url.expose_url();
        self.add_found(rules::in_url(url.as_str(), IfUnsure::Show));
        if let Some(password) = url.password() {
            // This is what the server gets, as `Basic` credentials.
            let pair = format!("{}:{password}", url.username());
            self.add(&BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()));
        }
    }

    /// Adds the secrets among headers.
    pub fn add_headers(&mut self, headers: &Headers) {
        for (name, value) in headers.iter() {
            self.add_found(rules::in_setting(name, value.expose()));
            let basic = value.expose().split_once(' ').filter(|(it, _)| is_among("basic", it));
            if let Some(Ok(pair)) = basic.map(|(_, it)| BASE64_STANDARD.decode(it.trim())) {
                self.add_found(rules::in_user_info(&String::from_utf8_lossy(&pair)));
            }
        }
    }

    /// Adds the secrets in a URL, headers and OAuth client, or in arguments and variables.
    pub fn add_transport(&mut self, transport: &Transport) {
        match transport {
            Transport::Http(http) => {
                self.add_url(&http.url);
                self.add_headers(&http.headers);
                if let Some(client) = &http.client_credentials {
                    self.add(client.client_secret.expose());
                    if let crate::TokenEndpoint::Url(url) = &client.endpoint {
                        self.add_url(url);
                    }
                }
            }
            Transport::Stdio(stdio) => {
                self.add_found(
                    rules::in_arguments(&stdio.command, &stdio.args, IfUnsure::Show).concat(),
                );
                for (name, value) in &stdio.env {
                    self.add_found(rules::in_setting(name, value.expose()));
                }
            }
        }
    }

    /// A setting may hold its secret escaped, and the server then knows it unescaped.
    fn add_found(&mut self, secrets: Vec<&str>) {
        for secret in secrets {
            self.add(secret);
            for escaping in Escaping::ALL {
                self.add(&String::from_utf8_lossy(&escaping.decode(secret.as_bytes())));
            }
        }
    }

    /// Whether `text` holds one of the secrets.
    pub fn finds_any_in(&self, text: &str) -> bool {
        self.search().is_some_and(|search| !search.find(text.as_bytes()).is_empty())
    }

    /// `text` without the secrets.
    pub fn scrub(&self, text: &str) -> String {
        let hits = self.search().map(|search| search.find(text.as_bytes())).unwrap_or_default();
        let mut edited = Edited::new(text);
        hits.into_iter().for_each(|hit| edited.replace(hit.range, hit.replacement));
        edited.finish().into_owned()
    }

    /// `json` without the secrets. All else in it stays byte for byte.
    pub fn scrub_json(&self, json: Json) -> Json {
        match self.scrub_json_text(json.as_str()) {
            Cow::Borrowed(_) => json,
            // Should the edit ever break the JSON, losing it is better than showing the secret.
            Cow::Owned(scrubbed) => scrubbed.parse().unwrap_or_else(|_| Json::of(REDACTED)),
        }
    }

    /// Like [`scrub_json`](Self::scrub_json), for valid JSON that is held as text.
    pub fn scrub_json_text<'a>(&self, json: &'a str) -> Cow<'a, str> {
        let bytes = json.as_bytes();
        let Some(search) = self.search().filter(|search| search.may_find_in(bytes)) else {
            return json.into();
        };
        let mut edited = Edited::new(json);
        for token in strings_and_numbers(bytes) {
            if !search.may_find_in(&bytes[token.clone()]) {
                continue;
            }
            if bytes[token.start] != b'"' {
                if self.secrets.iter().any(|secret| secret.expose() == &json[token.clone()]) {
                    edited.replace(token, Json::of(REDACTED).as_str());
                }
                continue;
            }
            // A key that is a plain word belongs to a schema, whatever password it equals.
            let is_key = json[token.end..].trim_start().starts_with(':');
            let inside = token.start + 1;
            for hit in search.find_in_json_string(&bytes[inside..token.end - 1]) {
                if !(is_key && hit.is_word) {
                    edited
                        .replace(inside + hit.range.start..inside + hit.range.end, hit.replacement);
                }
            }
        }
        edited.finish()
    }

    fn search(&self) -> Option<&Search> {
        let build = || Arc::new(Search::new(&self.secrets));
        (!self.secrets.is_empty()).then(|| &**self.search.get_or_init(build))
    }
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrubber").finish_non_exhaustive()
    }
}

/// The places of the numbers in JSON, and of the strings with their quotes.
fn strings_and_numbers(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start =
            end + json[end..].iter().position(|it| matches!(it, b'"' | b'-' | b'0'..=b'9'))?;
        end = start + 1;
        if json[start] != b'"' {
            let is_numeric = |it: &&u8| it.is_ascii_digit() || b"+-.eE".contains(it);
            end += json[end..].iter().take_while(is_numeric).count();
            return Some(start..end);
        }
        loop {
            end += memchr::memchr2(b'"', b'\\', json.get(end..)?)? + 1;
            if json[end - 1] == b'"' {
                return Some(start..end);
            }
            end += 1;
        }
    })
}

/// A text whose parts are replaced from left to right. It is copied only once one is.
pub(super) struct Edited<'a> {
    original: &'a str,
    edited: String,
    copied: usize,
}

impl<'a> Edited<'a> {
    pub fn new(original: &'a str) -> Self {
        Self { original, edited: String::new(), copied: 0 }
    }

    pub fn replace(&mut self, range: Range<usize>, replacement: &str) {
        self.edited.extend([&self.original[self.copied..range.start], replacement]);
        self.copied = range.end;
    }

    pub fn finish(self) -> Cow<'a, str> {
        match self.copied {
            0 => self.original.into(),
            copied => (self.edited + &self.original[copied..]).into(),
        }
    }
}
