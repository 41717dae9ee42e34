use std::time::Duration;

use mcp_registry_server::{PublicUrl, SignInConfig};

use crate::args::seconds;

#[derive(clap::Args)]
#[command(next_help_heading = "Signing in")]
pub struct SignInArgs {
    /// The address at which clients and browsers find the registry [default: the one that each request was sent to]
    #[arg(long, env = "MCP_REGISTRY_PUBLIC_URL", value_name = "URL")]
    public_url: Option<PublicUrl>,

    /// The time for which an access token works, after which its client renews it
    #[arg(long, env = "MCP_REGISTRY_ACCESS_TOKEN_LIFETIME", value_name = "SECONDS", value_parser = seconds())]
    #[arg(default_value_t = SignInConfig::default().access_token_lifetime.as_secs())]
    access_token_lifetime: u64,
}

impl SignInArgs {
    pub fn config(&self) -> SignInConfig {
        let mut config = SignInConfig::default();
        config.public_url.clone_from(&self.public_url);
        config.access_token_lifetime = Duration::from_secs(self.access_token_lifetime);
        config
    }
}
