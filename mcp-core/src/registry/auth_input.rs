use serde::{Deserialize, Serialize};

use super::{Patch, exposed::exposed};
use crate::secrets::masking::MASK;
use crate::{ClientCredentials, Secret, TokenEndpoint};

/// Changes to a server's OAuth credentials.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuthConfigInput {
    /// The directory (tenant) id. Required under `AZURE_AD`.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub tenant_id: Patch<String>,
    /// The OAuth client id. Required.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub client_id: Patch<String>,
    /// Write-only. Leave it out, or send `null`, to keep the stored one.
    #[serde(default, skip_serializing_if = "Patch::is_absent", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub client_secret: Patch<Secret>,
    /// Space-separated scopes. Required under `AZURE_AD`.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub scope: Patch<String>,
    /// The token endpoint under `OAUTH_CLIENT_CREDENTIALS`, if it should not be discovered.
    #[serde(default, skip_serializing_if = "Patch::is_absent", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub token_url: Patch<Secret>,
}

impl AuthConfigInput {
    /// Changes no key yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The client secret, if one is sent. A masked preview that comes back is none.
    pub fn new_secret(&self) -> Option<&Secret> {
        self.client_secret.value().filter(|secret| !secret.expose().starts_with(MASK))
    }

    /// Sets the Azure tenant.
    pub fn tenant_id(mut self, tenant_id: impl Into<String>) -> Self {
        self.tenant_id = Patch::Value(tenant_id.into());
        self
    }

    /// Sets the client id.
    pub fn client_id(mut self, client_id: impl Into<String>) -> Self {
        self.client_id = Patch::Value(client_id.into());
        self
    }

    /// Sets the client secret.
    pub fn client_secret(mut self, client_secret: impl Into<Secret>) -> Self {
        self.client_secret = Patch::Value(client_secret.into());
        self
    }

    /// Sets the space-separated scopes.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Patch::Value(scope.into());
        self
    }

    /// Sets the token endpoint.
    pub fn token_url(mut self, token_url: impl Into<Secret>) -> Self {
        self.token_url = Patch::Value(token_url.into());
        self
    }
}

impl From<&ClientCredentials> for AuthConfigInput {
    fn from(credentials: &ClientCredentials) -> Self {
        let mut config = Self::new()
            .client_id(&credentials.client_id)
            .client_secret(credentials.client_secret.clone());
        config.scope = Patch::if_some(credentials.scope.clone());
        match &credentials.endpoint {
            TokenEndpoint::Discover { .. } => config,
            TokenEndpoint::Url(url) => config.token_url(url.expose()),
            TokenEndpoint::AzureAd(tenant) => config.tenant_id(tenant.as_str()),
        }
    }
}
