use serde::{Deserialize, Serialize};

use super::{McpServerRef, NewMcpServer, invalid::Object};

/// Servers to register in one write: all of them, or none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct NewMcpServers {
    /// At most 100.
    #[serde(deserialize_with = "objects")]
    #[cfg_attr(feature = "openapi", schema(max_items = 100))]
    pub mcp_servers: Vec<NewMcpServer>,
}

impl NewMcpServers {
    /// The most servers in one batch.
    pub const MAX: usize = 100;
}

fn objects<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<NewMcpServer>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(|Object(server)| server).collect())
}

/// The servers of a batch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct McpServerRefs {
    /// In the order in which they were sent.
    pub mcp_servers: Vec<McpServerRef>,
}
