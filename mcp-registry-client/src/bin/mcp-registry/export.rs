use anyhow::Result;
use clap::{
    Args,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};
use mcp_core::{
    HttpUrl, ServerEntry, Transport,
    config::{self, Client, GatewayEntry, KEY_PLACEHOLDER, KEY_VARIABLE},
};
use mcp_registry_client::McpServer;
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
    /// Leave the key out, so that the client opens a browser for its user to sign in
    #[arg(long)]
    sign_in: bool,
    /// Let the model search for its tools, rather than read them all with every request
    #[arg(long, conflicts_with = "servers")]
    search: bool,
}

pub fn client_parser() -> impl TypedValueParser<Value = Client> {
    let names = Client::ALL.map(|client| {
        PossibleValue::new(client.id()).aliases((client == Client::Windsurf).then_some("devin"))
    });
    PossibleValuesParser::new(names).try_map(|id| id.parse::<Client>())
}

impl Export {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, mut entries) = (self.client, self.entries(context).await?);
        if self.sign_in {
            entries = entries.into_iter().map(GatewayEntry::signing_in).collect();
        }
        let content = config::write(client, &entries);
        let value = json!({"client": client.id(), "file": client.file(), "content": content});
        context.show(&value, || output::escape_strings(&content))?;
        let put = |what: &str, place: &str| match client.has_variables() {
            true => format!("set {place} to {what} where {client} runs"),
            false => format!("put {what} in place of {place}"),
        };
        let next_step = match self.sign_in {
            true => format!("Then sign in from {client}"),
            false => format!(
                "Issue a key with `mcp-registry keys create NAME --role caller{}`, and {}. \
                 For a config with no key, add --sign-in",
                context.project_flag(),
                put("it", if client.has_variables() { KEY_VARIABLE } else { KEY_PLACEHOLDER }),
            ),
        };
        context.hint(format!("Merge this into {}. {next_step}.", client.file()));
        for (header, source) in entries.iter().flat_map(|it| it.user_header_sources(client)) {
            context.hint(format!("Also {}.", put(&format!("your own {header} header"), &source)));
        }
        Ok(())
    }

    fn merged_entry(&self, gateway: ServerEntry) -> GatewayEntry {
        let entry = GatewayEntry::new("registry", url_of(gateway));
        if self.search { entry.with_search() } else { entry }
    }

    async fn entries(&self, context: &Context) -> Result<Vec<GatewayEntry>> {
        if self.servers.is_empty() && context.project_flag().is_empty() {
            // Nothing is asked of the registry, so no real key is needed.
            let gateway = context.builder().api_key(KEY_PLACEHOLDER).build()?.gateway();
            return Ok(vec![self.merged_entry(gateway)]);
        }
        let registry = context.client().await?;
        let mut entries = Vec::new();
        if self.servers.is_empty() {
            entries.push(self.merged_entry(registry.gateway()));
        }
        for name in &self.servers {
            let server = find_server(&registry.mcp_servers(), name).await?;
            // By id, so that the config outlives a rename.
            let url = url_of(registry.gateway_for(&server.id)?);
            entries
                .push(GatewayEntry::new(&server.name, url).user_headers(required_headers(&server)));
        }
        GatewayEntry::number_repeated_names(&mut entries);
        Ok(match context.chosen_project(&registry).await? {
            Some(project) => entries.into_iter().map(|entry| entry.project(&project.id)).collect(),
            None => entries,
        })
    }
}

/// The headers that a server leaves to its callers and has no stored value for.
fn required_headers(server: &McpServer) -> impl Iterator<Item = &String> {
    let stored = server.headers.iter().flatten();
    let stored = stored.filter(|(_, value)| !value.expose().trim().is_empty());
    let token = server.auth_config.as_ref().map(|_| "Authorization");
    let stored = stored.map(|(name, _)| name.as_str()).chain(token);
    server
        .user_headers
        .iter()
        .filter(move |name| !stored.clone().any(|it| it.eq_ignore_ascii_case(name)))
}

pub fn url_of(gateway: ServerEntry) -> HttpUrl {
    match gateway.transport {
        Transport::Http(http) => http.url,
        Transport::Stdio(_) => unreachable!("a gateway has a URL"),
    }
}
