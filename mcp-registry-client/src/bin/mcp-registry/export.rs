use anyhow::Result;
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use mcp_core::{
    HttpUrl, ServerEntry, Transport,
    config::{self, Client, KEY_PLACEHOLDER, KEY_VARIABLE},
};
use serde_json::json;

use crate::{
    context::{Context, find_server},
    output,
};

#[derive(Args)]
pub struct Export {
    /// The client to write a config for
    #[arg(long = "for", value_parser = client_parser())]
    client: Client,
    /// Write an entry for each of these servers, in place of one entry that serves them all
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
}

pub fn client_parser() -> impl TypedValueParser<Value = Client> {
    PossibleValuesParser::new(Client::ALL.map(Client::id)).try_map(|id| id.parse::<Client>())
}

impl Export {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut entries = Vec::new();
        if self.servers.is_empty() {
            // Nothing is asked of the registry, so no real key is needed.
            let gateway = context.builder().api_key(KEY_PLACEHOLDER).build()?.gateway();
            entries.push((gateway.name.clone(), url_of(gateway)));
        } else {
            let registry = context.client().await?;
            for name in &self.servers {
                let server = find_server(&registry.mcp_servers(), name).await?;
                // By id, so that the config outlives a rename.
                entries.push((server.name, url_of(registry.gateway_for(&server.id)?)));
            }
        }
        let Self { client, .. } = self;
        let content = config::write(client, entries.iter().map(|(name, url)| (name.as_str(), url)));
        let value = json!({"client": client.id(), "file": client.file(), "content": content});
        context.show(&value, || output::escape_strings(&content))?;
        let place = match client.has_variables() {
            true => format!("set {KEY_VARIABLE} to it where {client} runs"),
            false => format!("put it in place of {KEY_PLACEHOLDER}"),
        };
        context.hint(format!(
            "Merge this into {}. Issue a key with `mcp-registry keys create NAME --role caller`, and {place}.",
            client.file(),
        ));
        Ok(())
    }
}

pub fn url_of(gateway: ServerEntry) -> HttpUrl {
    match gateway.transport {
        Transport::Http(http) => http.url,
        Transport::Stdio(_) => unreachable!("a gateway has a URL"),
    }
}
