use serde::{Deserialize, Serialize};

use super::{McpServerRef, NewMcpServer};

/// Servers to register in one write: all of them, or none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct NewMcpServers {
    /// At most 100.
    #[cfg_attr(feature = "openapi", schema(max_items = 100))]
    pub mcp_servers: Vec<NewMcpServer>,
}

impl NewMcpServers {
    /// The most servers in one batch.
    pub const MAX: usize = 100;
}

/// The servers of a batch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct McpServerRefs {
    /// In the order in which they were sent.
    pub mcp_servers: Vec<McpServerRef>,
}
