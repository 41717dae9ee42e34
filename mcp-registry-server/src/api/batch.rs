use axum::extract::State;
use mcp_core::registry::{McpServerRef, McpServerRefs, NewMcpServers, Role, Success};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Data, Reply, extract::Body};
use crate::{Error, Principal, Registry};

pub(super) fn routes() -> OpenApiRouter<Registry> {
    OpenApiRouter::new().routes(routes!(create_servers))
}

/// Register many servers
///
/// Stores all of them or none, without connecting to any.
#[utoipa::path(
    post,
    path = "/v2/mcp-server-batches",
    tag = "servers",
    request_body = NewMcpServers,
    responses((status = OK, description = "Done.", body = Success<McpServerRefs>)),
)]
async fn create_servers(
    State(registry): State<Registry>,
    who: Principal,
    body: Result<Body<NewMcpServers>, Error>,
) -> Reply<McpServerRefs> {
    // As on the other routes, a key without the role is told so whatever it sent.
    who.require(Role::Editor)?;
    let Body(batch) = body?;
    let servers = registry.create_servers(&who, batch.mcp_servers).await?;
    let mcp_servers = servers.into_iter().map(|server| McpServerRef { id: server.id }).collect();
    Ok(Data(McpServerRefs { mcp_servers }))
}
