//! Signing in to the servers that ask.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use directories::BaseDirs;
use mcp_capability::{
    Agent, Mcp,
    connect::{FileTokenStore, SignIn},
};

use crate::arguments::Arguments;

const SECRET_VARIABLE: &str = "MCP_CLIENT_SECRET";

#[derive(Args)]
#[command(next_help_heading = "Signing in")]
pub struct Options {
    /// Never sign in, and use no saved token
    #[arg(long)]
    no_sign_in: bool,

    /// Where tokens are kept [default: mcp-agent/tokens.json in your data directory]
    #[arg(long, env = "MCP_AGENT_TOKEN_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    token_file: Option<PathBuf>,

    /// How long to wait for you to sign in
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    sign_in_timeout: u32,

    /// An OAuth client that you registered for a single --mcp
    #[arg(long, value_name = "ID", conflicts_with = "no_sign_in")]
    client_id: Option<String>,

    /// The redirect URI that it was registered with, such as http://127.0.0.1:8400/callback
    #[arg(long, value_name = "URL", requires = "client_id")]
    redirect_uri: Option<String>,

    /// The space-separated scopes to ask for at a single --mcp [default: those that it names]
    #[arg(long, value_name = "SCOPES", conflicts_with = "no_sign_in")]
    scope: Option<String>,
}

/// Lets each server that runs locally ask for a sign-in. The first ones are those of `--mcp`.
pub fn equip(servers: Vec<Mcp>, arguments: &Arguments) -> Result<Vec<Mcp>> {
    let options = &arguments.sign_in;
    if options.no_sign_in {
        return Ok(servers);
    }
    let mut usual = SignIn::in_browser()
        .client_name("mcp-agent")
        .timeout(Duration::from_secs(options.sign_in_timeout.into()));
    let default_file = || Some(BaseDirs::new()?.data_local_dir().join("mcp-agent/tokens.json"));
    if let Some(path) = options.token_file.clone().or_else(default_file) {
        usual = usual.store(FileTokenStore::new(path));
    }

    ensure!(
        arguments.mcp.len() == 1 || options.client_id.is_none() && options.scope.is_none(),
        "--client-id and --scope are for a single --mcp, so that no server gets another's client"
    );
    let mut first = usual.clone();
    if let Some(id) = &options.client_id {
        let secret = env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.is_empty());
        first = first.client(id, secret.map(Into::into));
    }
    if let Some(uri) = &options.redirect_uri {
        first = first.redirect_uri(uri.parse().context("--redirect-uri")?);
    }
    if let Some(scope) = &options.scope {
        first = first.scope(scope);
    }
    let sign_ins = std::iter::once(first).chain(std::iter::repeat(usual));
    // A sign-in would keep a server local, which is right only if the user set one up.
    let is_set_up = |index| index == 0 && (options.client_id.is_some() || options.scope.is_some());
    let model = arguments.model.as_deref().unwrap_or_default();
    let equipped = servers.into_iter().zip(sign_ins).enumerate().map(|(index, (server, it))| {
        let may_go_native = arguments.native && !is_set_up(index);
        if may_go_native && can_be_native(&server, model) { server } else { server.sign_in(it) }
    });
    Ok(equipped.collect())
}

fn can_be_native(server: &Mcp, model: &str) -> bool {
    Agent::builder(model).capability(server.clone().native_only()).build().is_ok()
}
