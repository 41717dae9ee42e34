use serde_json::{Map, Value, json};

use super::Client;
use crate::HttpUrl;

/// The environment variable from which a written config takes the gateway's key.
pub const KEY_VARIABLE: &str = "MCP_REGISTRY_API_KEY";

/// What stands for the key in the config of a client that [has no variables](Client::has_variables).
pub const KEY_PLACEHOLDER: &str = "PASTE_YOUR_KEY_HERE";

/// A config file for `client` with one server for each name and gateway URL. It holds no key.
///
/// ```
/// use mcp_core::config::{Client, write};
///
/// let url = "https://registry.example.com/mcp".parse()?;
/// let file = write(Client::Cursor, [("registry", &url)]);
/// assert!(file.contains("Bearer ${env:MCP_REGISTRY_API_KEY}"));
/// # Ok::<(), mcp_core::InvalidValue>(())
/// ```
pub fn write<'a>(
    client: Client,
    servers: impl IntoIterator<Item = (&'a str, &'a HttpUrl)>,
) -> String {
    let servers: Map<_, _> =
        servers.into_iter().map(|(name, url)| (name.to_owned(), server(client, url))).collect();
    let key = match client {
        Client::Codex => {
            return toml::to_string(&json!({"mcp_servers": servers})).expect("strings fit TOML");
        }
        Client::VsCode => "servers",
        Client::Zed => "context_servers",
        _ => "mcpServers",
    };
    format!("{:#}\n", json!({key: servers}))
}

fn server(client: Client, url: &HttpUrl) -> Value {
    let is_plain = url.expose_url().scheme() == "http";
    // Most clients would take a `$` for the start of a variable.
    let url = url.expose_url().as_str().replace('$', "%24");
    let bearer = |key: &str| json!({"Authorization": format!("Bearer {key}")});
    let shell_style = bearer(&format!("${{{KEY_VARIABLE}}}"));
    let editor_style = bearer(&format!("${{env:{KEY_VARIABLE}}}"));
    match client {
        Client::ClaudeCode => json!({"type": "http", "url": url, "headers": shell_style}),
        Client::Cursor => json!({"url": url, "headers": editor_style}),
        Client::VsCode => json!({"type": "http", "url": url, "headers": editor_style}),
        Client::Windsurf => json!({"serverUrl": url, "headers": editor_style}),
        Client::Gemini => json!({"httpUrl": url, "headers": shell_style}),
        Client::Zed => json!({"url": url, "headers": bearer(KEY_PLACEHOLDER)}),
        Client::Codex => json!({"url": url, "bearer_token_env_var": KEY_VARIABLE}),
        // Its file takes commands only. mcp-remote bridges to the URL and expands the header itself.
        Client::ClaudeDesktop => {
            let mut args =
                vec!["-y", "mcp-remote", &url, "--header", "Authorization:${AUTH_HEADER}"];
            args.extend(is_plain.then_some("--allow-http"));
            let env = json!({"AUTH_HEADER": format!("Bearer {KEY_PLACEHOLDER}")});
            json!({"command": "npx", "args": args, "env": env})
        }
    }
}
