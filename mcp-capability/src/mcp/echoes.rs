//! Keeps credentials that a server repeats away from models, histories and journals.

use mcp_core::{BearerToken, Headers, Scrubber};
use reqwest::Url;

use crate::{NativeServer, Reply};

/// How the names of settings end whose values are credentials. Others, such as a tenant's name,
/// can be a true part of a result.
const CREDENTIAL_NAMES: [&str; 11] = [
    "_pat",
    "auth",
    "authorization",
    "cookie",
    "credential",
    "key",
    "pass",
    "passwd",
    "password",
    "secret",
    "token",
];
/// A shorter credential could be a word of an honest result, which masking it would garble.
const MIN_SCRUBBED_BYTES: usize = 10;
/// A shorter path, such as `/api/v1/mcp`, has no room for a key.
const MIN_SECRET_PATH_BYTES: usize = 24;

/// The credentials that a server was given, if any.
#[derive(Default)]
pub(super) struct Echoes(Option<Scrubber>);

impl Echoes {
    pub fn add_credentials(&mut self, token: Option<&BearerToken>, headers: &Headers) {
        token.into_iter().for_each(|token| self.add(token.expose()));
        headers.iter().for_each(|(name, value)| self.add_setting(name, value.expose()));
    }

    /// Headers, variables, arguments and query parameters are told apart by their names.
    fn add_setting(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_lowercase();
        if CREDENTIAL_NAMES.iter().any(|ending| name.ends_with(ending)) {
            self.add(value.split_whitespace().last().unwrap_or_default());
        } else if let Some(Ok(url)) = value.contains("://").then(|| Url::parse(value)) {
            self.add_url(&url);
        }
    }

    fn add_url(&mut self, url: &Url) {
        self.add(url.password().unwrap_or_default());
        url.query_pairs().for_each(|(name, value)| self.add_setting(&name, &value));
    }

    /// A segment alone could be an id that results rightly hold, so the path is masked whole.
    fn add_server_url(&mut self, url: &Url) {
        self.add_url(url);
        if url.path().len() >= MIN_SECRET_PATH_BYTES {
            self.add(&format!("{}{}", url.authority(), url.path()));
        }
    }

    fn add(&mut self, secret: &str) {
        if secret.len() >= MIN_SCRUBBED_BYTES {
            self.0.get_or_insert_default().add(secret);
        }
    }
}

#[cfg(feature = "local")]
impl Echoes {
    pub fn add_transport(&mut self, transport: &mcp_core::Transport) {
        match transport {
            mcp_core::Transport::Http(http) => {
                self.add_credentials(None, &http.headers);
                self.add_server_url(http.url.expose_url());
            }
            mcp_core::Transport::Stdio(stdio) => {
                stdio.env.iter().for_each(|(name, value)| self.add_setting(name, value.expose()));
                let mut flag = "";
                for argument in stdio.args.iter().map(mcp_core::Secret::expose) {
                    // As in `--token=KEY`, `TOKEN=KEY` and `Authorization: Bearer KEY`.
                    let pair = argument.split_once(['=', ':']);
                    pair.into_iter().for_each(|(name, value)| self.add_setting(name, value));
                    let is_flag = argument.starts_with('-');
                    if !is_flag {
                        self.add_setting(flag, argument);
                    }
                    flag = if is_flag && pair.is_none() { argument } else { "" };
                }
            }
        }
    }

    pub fn scrub(&self, text: String) -> String {
        self.0.as_ref().map(|scrubber| scrubber.scrub(&text)).unwrap_or(text)
    }

    pub fn scrub_tool(&self, tool: &mcp_core::Tool) -> mcp_core::Tool {
        let definition = tool.definition();
        let scrubber = self.0.as_ref().filter(|it| it.finds_any_in(definition.as_str()));
        let scrubbed = scrubber.and_then(|it| it.scrub_json(definition.clone()).try_into().ok());
        scrubbed.unwrap_or_else(|| tool.clone())
    }
}

/// Leaves the items that hold no result as they are, since some are signed.
pub(crate) fn scrub_native_results(mut reply: Reply, servers: &[NativeServer]) -> Reply {
    let mut echoes = Echoes::default();
    for server in servers {
        echoes.add_credentials(server.authorization_token.as_ref(), &server.headers);
        echoes.add_server_url(server.url.expose_url());
    }
    let Some(scrubber) = echoes.0 else { return reply };
    for result in &mut reply.native_results {
        if scrubber.finds_any_in(&result.text) {
            result.text = scrubber.scrub(&result.text);
            let items = reply.original.iter_mut().flat_map(|original| &mut original.items);
            for item in items.filter(|item| item.as_str().contains(&result.call_id)) {
                *item = scrubber.scrub_json(item.clone());
            }
        }
    }
    reply
}
