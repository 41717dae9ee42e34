//! A stored secret goes only to the destination that it was entered for. After a move it is kept,
//! but held back until it is sent again.

use mcp_core::{
    Secret, TokenEndpoint, Transport,
    registry::{ConnectStage, InputLimits, McpServerUpdate, ServerSettings},
};
use sha2::{Digest, Sha256};

use super::{ConnectFailure, Server};

impl Server {
    /// The transport to connect with, unless someone's credentials would reach a new destination.
    pub(crate) fn checked_transport(&self) -> Result<Transport, ConnectFailure> {
        let Self { settings, trust, .. } = self;
        if !settings.user_headers.is_empty() && trust.user_headers_origin != origin(settings) {
            let reason = "it has moved to another origin or taken another server's name, and callers' own headers would follow";
            return Err(ConnectFailure::needs_trust(self, reason));
        }
        let mut transport = settings.transport.clone();
        if secret_destination(&transport) != trust.secret_destination {
            let message = match transport {
                Transport::Http(_) => {
                    "the client secret was entered for another origin, tenant or token URL; \
                     send `authConfig.clientSecret` again"
                }
                Transport::Stdio(_) => {
                    "the `env` values were entered for another command, arguments or directory; \
                     send `env` again"
                }
            };
            return Err(ConnectFailure::new(ConnectStage::Credentials, message));
        }
        if let Transport::Http(http) = &mut transport
            && let Some(credentials) = &mut http.client_credentials
            && let TokenEndpoint::Discover { issuer } = &mut credentials.endpoint
        {
            issuer.clone_from(&trust.issuer);
        }
        if let Transport::Stdio(stdio) = &mut transport {
            stdio.home_name = Some(self.id.clone());
        }
        Ok(transport)
    }

    /// Whether `update` leads a stored `env` or client secret elsewhere without sending it again.
    /// The server could then not connect until it is sent.
    pub(crate) fn needs_secret_again(&self, update: &McpServerUpdate) -> bool {
        let Ok(new) = self.settings.merge(update.clone(), &InputLimits::NONE) else { return false };
        let destination = secret_destination(&new.transport);
        let known =
            [None, self.trust.secret_destination, secret_destination(&self.settings.transport)];
        !known.contains(&destination) && !renews_secret(update, &new.transport)
    }
}

pub(super) fn has_client_secret(sent: &McpServerUpdate) -> bool {
    sent.auth_config.value().is_some_and(|config| config.new_secret().is_some())
}

pub(super) fn renews_secret(sent: &McpServerUpdate, transport: &Transport) -> bool {
    match transport {
        Transport::Http(_) => has_client_secret(sent),
        Transport::Stdio(_) => sent.env.value().is_some(),
    }
}

pub(crate) fn origin(settings: &ServerSettings) -> Option<String> {
    settings.http().map(|http| http.url.origin())
}

/// Identifies all who would receive the write-only secret, if there is one.
pub(super) fn secret_destination(transport: &Transport) -> Option<[u8; 32]> {
    let parts = match transport {
        Transport::Stdio(stdio) if stdio.env.is_empty() => return None,
        // With `npx` or `python`, it is the arguments and the directory that pick the program.
        Transport::Stdio(stdio) => {
            let args: Vec<_> = stdio.args.iter().map(Secret::expose).collect();
            serde_json::json!([
                stdio.command,
                args,
                stdio.cwd.as_ref().map(|d| d.to_string_lossy())
            ])
        }
        Transport::Http(http) => {
            let endpoint = match &http.client_credentials.as_ref()?.endpoint {
                TokenEndpoint::Discover { .. } => "",
                TokenEndpoint::Url(url) => url.expose(),
                TokenEndpoint::AzureAd(tenant) => tenant.as_str(),
            };
            serde_json::json!([http.url.origin(), endpoint])
        }
    };
    Some(Sha256::digest(parts.to_string()).into())
}
