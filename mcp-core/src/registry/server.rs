use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    ConfinementReport, McpServerTool, Sandbox, ServerStatus, Sharing, SignInMode, exposed::exposed,
};
use crate::{ClientCredentials, HttpUrl, Secret, TokenEndpoint};

/// How the registry reaches a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum TransportKind {
    /// It launches a command.
    Stdio,
    /// It requests a URL.
    Http,
}

/// How the registry authenticates to a server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AuthType {
    /// With the stored headers, if any.
    #[default]
    Headers,
    /// With a token from the OAuth client credentials grant.
    OauthClientCredentials,
    /// With a token from Azure AD (Microsoft Entra).
    AzureAd,
}

impl AuthType {
    pub(super) fn of(credentials: Option<&ClientCredentials>) -> Self {
        match credentials.map(|credentials| &credentials.endpoint) {
            None => Self::Headers,
            Some(TokenEndpoint::AzureAd(_)) => Self::AzureAd,
            Some(_) => Self::OauthClientCredentials,
        }
    }
}

/// The step at which a connection attempt failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConnectStage {
    /// An operator must trust the target first.
    Trust,
    /// A write-only secret was entered for another destination and must be sent again.
    Credentials,
    /// Starting the command.
    Launch,
    /// The command has not answered yet. It goes on starting, so try again.
    Starting,
    /// Resolving the host name.
    NameLookup,
    /// Opening the connection.
    Connection,
    /// Setting up TLS.
    Tls,
    /// Fetching an OAuth token.
    Token,
    /// The MCP handshake.
    Handshake,
    /// Listing the tools.
    Listing,
    /// A step that this release does not know.
    #[serde(other)]
    Unknown,
}

/// A registered server with its configuration, less the write-only secrets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpServer {
    /// Made by the registry.
    pub id: String,
    /// Unique within the project.
    pub name: String,
    /// What the server is for.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub description: Option<String>,
    /// How it is reached.
    pub transport: TransportKind,
    /// Whether the last connection attempt succeeded. Any update resets it.
    pub connected: bool,
    /// The MCP endpoint, under `HTTP`.
    #[serde(serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, required))]
    pub url: Option<Secret>,
    /// The stored headers, under `HEADERS`.
    #[serde(serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<IndexMap<String, String>>, required))]
    pub headers: Option<IndexMap<String, Secret>>,
    /// How the registry authenticates to it.
    pub auth_type: AuthType,
    /// The OAuth credentials, unless `authType` is `HEADERS`.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub auth_config: Option<MaskedAuthConfig>,
    /// The program, under `STDIO`.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub args: Vec<Secret>,
    /// The tools of the last successful discovery, or `null` if there was none.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub available_tools: Option<Vec<McpServerTool>>,
    /// The names in `env`, whose values are write-only.
    #[serde(default)]
    pub env_names: Vec<String>,
    /// The values in `env` that could choose what runs. Only an operator gets them, and only while
    /// the command is not trusted.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = IndexMap<String, String>))]
    pub env_to_review: IndexMap<String, Secret>,
    /// The program's working directory.
    pub cwd: Option<String>,
    /// What the program is narrowed to, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// What the registry that answered enforces on the program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<ConfinementReport>,
    /// Whose account is used, for a server that wants a person's OAuth sign-in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_in: Option<SignInMode>,
    /// Whether the gateway holds new and changed tools until they are approved.
    #[serde(default)]
    pub pinned: bool,
    /// Whether the gateway leaves the server out.
    #[serde(default)]
    pub disabled: bool,
    /// If set, the gateway serves these tools alone.
    pub allowed_tools: Option<Vec<String>>,
    /// Tools that the gateway never serves.
    #[serde(default)]
    pub denied_tools: Vec<String>,
    /// Headers that a gateway caller may supply.
    #[serde(default)]
    pub user_headers: Vec<String>,
    /// The tool calls that all of its callers together may make.
    pub rate: Option<super::Rate>,
    /// Who shares a process or a session that can hold state.
    #[serde(default)]
    pub sharing: Sharing,
    /// Its own limit on connecting and listing.
    pub connect_timeout_seconds: Option<u32>,
    /// Its own limit on a call.
    pub call_timeout_seconds: Option<u32>,
    /// How it is now.
    pub status: Option<ServerStatus>,
    /// Whether an operator wrote or trusted the target. A public URL works without that.
    pub trusted: Option<bool>,
    /// Rises with every change to the configuration or its trust.
    pub revision: Option<u64>,
}

impl McpServer {
    /// The origin of `url`, if that is another than the server's own.
    ///
    /// An update that leaves `headers` out keeps them, so they would follow the server there.
    pub fn other_origin(&self, url: &str) -> Option<String> {
        let origin = |url: &str| url.parse().ok().as_ref().map(HttpUrl::origin);
        let own = origin(self.url.as_ref()?.expose());
        origin(url).filter(|new| Some(new) != own.as_ref())
    }
}

/// Stored OAuth credentials with the secret masked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaskedAuthConfig {
    /// The Azure directory (tenant) id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_id: Option<String>,
    /// The OAuth client id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// Space-separated scopes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// Eight bullets, then the secret's last six characters if it has at least twelve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret_preview: Option<String>,
    /// The token endpoint, if it is not discovered.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub token_url: Option<Secret>,
}

/// A server in a list: enough to pick one, with no credentials.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpServerSummary {
    /// Made by the registry.
    pub id: String,
    /// Unique within the project.
    pub name: String,
    /// What the server is for.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub description: Option<String>,
    /// How it is reached.
    pub transport: TransportKind,
    /// The MCP endpoint, under `HTTP`.
    #[serde(serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, required))]
    pub url: Option<Secret>,
    /// Whether the last connection attempt succeeded.
    pub connected: bool,
    /// How many tools the last successful discovery found, or `null` if there was none.
    pub tool_count: Option<u64>,
    /// Whether the gateway holds new and changed tools until they are approved.
    #[serde(default)]
    pub pinned: bool,
    /// Whether the gateway leaves the server out.
    #[serde(default)]
    pub disabled: bool,
    /// How it is now.
    pub status: Option<ServerStatus>,
    /// Whether an operator wrote or trusted the target.
    pub trusted: Option<bool>,
}

/// One page of servers, ordered by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct McpServerList {
    /// The rows of this page.
    pub mcp_servers: Vec<McpServerSummary>,
    /// The rows of all pages.
    pub total_mcp_servers: u64,
    /// This page's number, from 1.
    pub page: u64,
    /// The most rows that a page holds.
    pub page_size: u64,
}

/// Which servers to list. The hosted service ignores `name` and `search`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListQuery {
    /// The page, from 1. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", param(minimum = 1))]
    pub page: Option<u64>,
    /// Rows on a page, at most 100. Default: 25.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 100))]
    pub page_size: Option<u64>,
    /// Only the server of exactly this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Only servers whose name or description holds this text, in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    /// Begins the page after this name, whatever `page` is. Not with `name` or `search`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

impl ListQuery {
    /// The size of a page unless one is asked for.
    pub const DEFAULT_PAGE_SIZE: u64 = 25;
    /// The largest page.
    pub const MAX_PAGE_SIZE: u64 = 100;

    /// The first page of all servers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for this page, from 1.
    pub fn page(self, page: u64) -> Self {
        Self { page: Some(page), ..self }
    }

    /// Asks for this many rows on a page.
    pub fn page_size(self, rows: u64) -> Self {
        Self { page_size: Some(rows), ..self }
    }

    /// Asks for the server of exactly this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Asks for servers whose name or description holds this text.
    pub fn search(self, text: impl Into<String>) -> Self {
        Self { search: Some(text.into()), ..self }
    }
}

/// A server, by its id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct McpServerRef {
    /// Made by the registry.
    pub id: String,
}

/// The outcome of a connection attempt. A failed attempt is an outcome too, not an error.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpServerConnection {
    /// Whether the handshake and the listing succeeded.
    pub connected: bool,
    /// The server's tools. Empty after a failure.
    pub available_tools: Vec<McpServerTool>,
    /// Why the attempt failed.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub error: Option<String>,
    /// Where the attempt failed.
    pub stage: Option<ConnectStage>,
    /// A sentence for each entry of the server's list that is no usable tool.
    #[serde(default)]
    pub skipped_tools: Vec<String>,
    /// A sentence for each change that the gateway makes to a tool, so that clients accept it.
    #[serde(default)]
    pub mended_tools: Vec<String>,
}

impl McpServerConnection {
    /// A success.
    pub fn succeeded(available_tools: Vec<McpServerTool>, skipped_tools: Vec<String>) -> Self {
        Self { connected: true, available_tools, skipped_tools, ..Self::default() }
    }

    /// A failure.
    pub fn failed(stage: ConnectStage, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), stage: Some(stage), ..Self::default() }
    }
}

/// What an update would change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct McpServerComparison {
    /// The top-level fields that would differ afterwards. Empty if nothing would.
    pub changed_fields: Vec<String>,
}

/// What an operator looked at before trusting a target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TrustRequest {
    /// The record's revision. If it has changed since, nothing is trusted.
    /// It is required if the record has `envToReview`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
}
