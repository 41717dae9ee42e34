use std::time::Duration;

use mcp_core::HttpUrl;
use mcp_registry_server::{OidcConfig, PublicUrl, SignInConfig};

use crate::args::{seconds, secret};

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

    /// The time for which a used refresh token may be sent again; after it, that disconnects the client
    #[arg(long, env = "MCP_REGISTRY_REFRESH_TOKEN_GRACE", value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(..=300))]
    #[arg(default_value_t = SignInConfig::default().refresh_token_grace.as_secs())]
    refresh_token_grace: u64,

    /// The OpenID Connect provider at which people sign in
    #[arg(long, env = "MCP_REGISTRY_OIDC_ISSUER", value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer: Option<HttpUrl>,

    /// The registry's client id there. Its secret comes from MCP_REGISTRY_OIDC_CLIENT_SECRET
    #[arg(long, env = "MCP_REGISTRY_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,

    /// The claim whose values groups list [default: groups]
    #[arg(
        long,
        env = "MCP_REGISTRY_OIDC_GROUPS_CLAIM",
        value_name = "NAME",
        requires = "oidc_issuer"
    )]
    oidc_groups_claim: Option<String>,

    /// A scope to ask for beside openid, email, profile and offline_access; repeatable
    #[arg(long, env = "MCP_REGISTRY_OIDC_SCOPE", value_name = "SCOPE", requires = "oidc_issuer")]
    #[arg(value_delimiter = ',')]
    oidc_scope: Vec<String>,

    /// The time between checks that a person still has access at the provider [default: 900]
    #[arg(long, env = "MCP_REGISTRY_OIDC_RECHECK_INTERVAL", value_name = "SECONDS")]
    #[arg(value_parser = seconds(), requires = "oidc_issuer")]
    oidc_recheck_interval: Option<u64>,
}

impl SignInArgs {
    pub fn config(&self) -> anyhow::Result<SignInConfig> {
        let mut config = SignInConfig::default();
        config.public_url.clone_from(&self.public_url);
        config.access_token_lifetime = Duration::from_secs(self.access_token_lifetime);
        config.refresh_token_grace = Duration::from_secs(self.refresh_token_grace);
        if let (Some(issuer), Some(client_id)) = (&self.oidc_issuer, &self.oidc_client_id) {
            let mut oidc = OidcConfig::new(issuer.clone(), client_id);
            oidc.client_secret = secret("MCP_REGISTRY_OIDC_CLIENT_SECRET")?;
            oidc.groups_claim = self.oidc_groups_claim.clone().unwrap_or(oidc.groups_claim);
            oidc.extra_scopes.clone_from(&self.oidc_scope);
            oidc.recheck_interval =
                self.oidc_recheck_interval.map_or(oidc.recheck_interval, Duration::from_secs);
            config.oidc = Some(oidc);
        }
        Ok(config)
    }
}
