use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::Client;
use crate::{
    HttpUrl, names,
    registry::{TOOLS_BY_SEARCH, TOOLS_PARAMETER},
};

/// The environment variable from which a written config takes the gateway's key.
pub const KEY_VARIABLE: &str = "MCP_REGISTRY_API_KEY";

/// What stands for the key in the config of a client that [has no variables](Client::has_variables).
pub const KEY_PLACEHOLDER: &str = "PASTE_YOUR_KEY_HERE";

/// One of the gateway's URLs, as an entry of a client's config.
#[derive(Debug, Clone)]
pub struct GatewayEntry {
    name: String,
    url: HttpUrl,
    project_id: Option<String>,
    user_headers: Vec<String>,
    signs_in: bool,
}

impl GatewayEntry {
    /// An entry under the form of `name` that every client accepts.
    pub fn new(name: &str, url: HttpUrl) -> Self {
        Self {
            name: names::config_key(name),
            url,
            project_id: None,
            user_headers: Vec::new(),
            signs_in: false,
        }
    }

    /// Makes the names distinct, since `Team Docs` and `Team-Docs` would otherwise share one entry.
    pub fn number_repeated_names(entries: &mut [Self]) {
        let mut taken = HashSet::new();
        for entry in entries {
            let stem = entry.name.clone();
            for number in 2.. {
                if taken.insert(entry.name.to_ascii_uppercase().replace('-', "_")) {
                    break;
                }
                entry.name = format!("{stem}-{number}");
            }
        }
    }

    /// Names the project. Without that, an operator's key is served the default project.
    pub fn project(mut self, id: impl Into<String>) -> Self {
        self.project_id = Some(id.into());
        self
    }

    /// Leaves the key out, so that the client has its user sign in.
    pub fn signing_in(self) -> Self {
        Self { signs_in: true, ..self }
    }

    /// Has the gateway offer a search in place of every tool. Only `/mcp` can.
    pub fn with_search(mut self) -> Self {
        let mut url = self.url.expose_url().clone();
        url.query_pairs_mut().append_pair(TOOLS_PARAMETER, TOOLS_BY_SEARCH);
        self.url = url.as_str().parse().expect("a query leaves a URL valid");
        self
    }

    /// The gateway's URL.
    pub fn url(&self) -> &HttpUrl {
        &self.url
    }

    /// Sends the caller's own value for each of these headers.
    pub fn user_headers(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.user_headers.extend(names.into_iter().map(Into::into));
        self
    }

    /// Each of the caller's own headers, and where `client`'s config takes its value from: an
    /// environment variable, or a placeholder if it [has no variables](Client::has_variables).
    pub fn user_header_sources(&self, client: Client) -> impl Iterator<Item = (&str, String)> {
        self.user_headers.iter().map(move |header| {
            let variable = format!("MCP_{}_{header}", self.name).to_ascii_uppercase();
            let variable = variable.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let source =
                if client.has_variables() { variable } else { format!("PASTE_{variable}_HERE") };
            (header.as_str(), source)
        })
    }

    /// A client puts the entry's name before each tool's, and some then refuse a long one.
    fn url_for(&self, client: Client) -> url::Url {
        let room = match client {
            Client::ClaudeCode => Some(64 - "mcp____".len()),
            Client::Cursor => Some(60 - ":".len()),
            _ => None,
        };
        let mut url = self.url.expose_url().clone();
        if let Some(room) = room {
            let limit = room.saturating_sub(self.name.len()).max(names::MIN_SHORTENED_LENGTH);
            url.query_pairs_mut().append_pair(names::LENGTH_PARAMETER, &limit.to_string());
        }
        url
    }

    fn to_json(&self, client: Client) -> Value {
        // Most clients would take a `$` for the start of a variable.
        let url = self.url_for(client).as_str().replace('$', "%24");
        let key = if client.has_variables() { KEY_VARIABLE } else { KEY_PLACEHOLDER };
        let project = self.project_id.iter().map(|id| ("X-Project-Id".to_owned(), id.clone()));
        let own = self.user_header_sources(client);
        let own = own.map(|(header, source)| (format!("X-Upstream-{header}"), source));
        if client == Client::Codex {
            // Without `required`, Codex starts its turn before a slow tool list has come.
            let mut entry = json!({"url": url, "bearer_token_env_var": key, "required": true});
            if self.signs_in {
                // A required server keeps Codex from starting until `codex mcp login` has been run.
                entry = json!({"url": url});
            }
            let tables =
                [("http_headers", Value::from_iter(project)), ("env_http_headers", own.collect())];
            for (key, table) in tables.into_iter().filter(|(_, table)| *table != json!({})) {
                entry[key] = table;
            }
            return entry;
        }
        let bearer = ("Authorization".to_owned(), format!("Bearer {}", reference(client, key)));
        let own = own.map(|(header, source)| (header, reference(client, &source)));
        let headers = (!self.signs_in).then_some(bearer).into_iter().chain(project).chain(own);
        if client == Client::ClaudeDesktop {
            return bridge(&url, headers);
        }
        let mut entry = match client {
            Client::ClaudeCode | Client::VsCode => json!({"type": "http", "url": url}),
            Client::Gemini => json!({"httpUrl": url}),
            Client::OpenCode => json!({"type": "remote", "url": url}),
            _ => json!({"url": url}),
        };
        let headers = Value::from_iter(headers);
        if headers != json!({}) {
            entry["headers"] = headers;
        }
        if client == Client::OpenCode && !self.signs_in {
            entry["oauth"] = false.into();
        }
        entry
    }
}

/// A config file for `client` with these entries. It holds no key.
///
/// ```
/// use mcp_core::config::{Client, GatewayEntry, write};
///
/// let url = "https://registry.example.com/mcp".parse()?;
/// let file = write(Client::Cursor, &[GatewayEntry::new("registry", url)]);
/// assert!(file.contains("Bearer ${env:MCP_REGISTRY_API_KEY}"));
/// # Ok::<(), mcp_core::InvalidValue>(())
/// ```
pub fn write(client: Client, entries: &[GatewayEntry]) -> String {
    let servers: Map<_, _> =
        entries.iter().map(|entry| (entry.name.clone(), entry.to_json(client))).collect();
    let key = match client {
        Client::Codex => {
            return toml::to_string(&json!({"mcp_servers": servers})).expect("strings fit TOML");
        }
        Client::VsCode => "servers",
        Client::Zed => "context_servers",
        Client::OpenCode => "mcp",
        _ => "mcpServers",
    };
    format!("{:#}\n", json!({key: servers}))
}

/// How `client` refers to a variable. One that has none gets the text itself.
fn reference(client: Client, variable: &str) -> String {
    match client {
        Client::ClaudeCode | Client::Gemini => format!("${{{variable}}}"),
        Client::Cursor | Client::VsCode | Client::Windsurf => format!("${{env:{variable}}}"),
        Client::OpenCode => format!("{{env:{variable}}}"),
        Client::ClaudeDesktop | Client::Zed | Client::Codex => variable.to_owned(),
    }
}

/// Claude Desktop's file takes commands only. mcp-remote bridges to the URL. It takes each value from
/// its environment, because a space in an argument does not survive on Windows.
fn bridge(url: &str, headers: impl Iterator<Item = (String, String)>) -> Value {
    let mut args = Vec::from(["-y", "mcp-remote", url].map(str::to_owned));
    let mut env = Map::new();
    for (header, value) in headers {
        let variable = header.to_ascii_uppercase().replace('-', "_") + "_HEADER";
        args.extend(["--header".to_owned(), format!("{header}:${{{variable}}}")]);
        env.insert(variable, value.into());
    }
    args.extend(url.starts_with("http:").then(|| "--allow-http".to_owned()));
    json!({"command": "npx", "args": args, "env": env})
}
