use std::sync::Arc;

use axum::extract::State;
use mcp_core::registry::{
    ListQuery, McpServer, McpServerComparison, McpServerConnection, McpServerList, McpServerRef,
    McpServerRefs, McpServerUpdate, NewMcpServer, NewMcpServers, Role, Success, TrustRequest,
};

use super::{
    Data, Reply,
    extract::{Body, OptionalBody, Path, Query, user_headers},
};
use crate::{Error, Principal, Registry};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct ServerId {
    /// The server's id.
    pub id: String,
}

/// List servers
///
/// One page of the project's servers, ordered by name, with no credentials.
#[utoipa::path(
    get,
    path = "/v2/mcp-servers",
    tag = "servers",
    params(ListQuery),
    responses((status = OK, description = "Done.", body = Success<McpServerList>)),
)]
pub async fn list_servers(
    State(registry): State<Registry>,
    who: Principal,
    Query(query): Query<ListQuery>,
) -> Reply<Arc<McpServerList>> {
    registry.list_servers(&who, query).await.map(Data)
}

/// Register a server
///
/// Stores it without connecting to it.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers",
    tag = "servers",
    request_body = NewMcpServer,
    responses((status = OK, description = "Done.", body = Success<McpServerRef>)),
)]
pub async fn create_server(
    State(registry): State<Registry>,
    who: Principal,
    Body(new): Body<NewMcpServer>,
) -> Reply<McpServerRef> {
    Ok(Data(McpServerRef { id: registry.create_server(&who, new).await?.id }))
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
pub async fn create_servers(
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

/// Get a server
#[utoipa::path(
    get,
    path = "/v2/mcp-servers/{id}",
    tag = "servers",
    params(ServerId),
    responses((status = OK, description = "Done.", body = Success<McpServer>)),
)]
pub async fn get_server(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
) -> Reply<McpServer> {
    Ok(Data(registry.record(&who, &registry.server(&who, &id).await?)))
}

/// Update a server
///
/// Changes the fields that are sent, resets `connected` and keeps the tools.
#[utoipa::path(
    put,
    path = "/v2/mcp-servers/{id}",
    tag = "servers",
    params(ServerId),
    request_body = McpServerUpdate,
    responses((status = OK, description = "Done.", body = Success<McpServer>)),
)]
pub async fn update_server(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    Body(update): Body<McpServerUpdate>,
) -> Reply<McpServer> {
    Ok(Data(registry.record(&who, &registry.update_server(&who, &id, update).await?)))
}

/// Delete a server
#[utoipa::path(
    delete,
    path = "/v2/mcp-servers/{id}",
    tag = "servers",
    params(ServerId),
    responses((status = OK, description = "Done.", body = Success<McpServerRef>)),
)]
pub async fn delete_server(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
) -> Reply<McpServerRef> {
    registry.delete_server(&who, &id).await?;
    Ok(Data(McpServerRef { id }))
}

/// Connect to a server
///
/// Lists its tools and stores the outcome. A failed attempt is a 200 with `connected` false.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/connect",
    tag = "servers",
    params(ServerId),
    responses((status = OK, description = "Done.", body = Success<McpServerConnection>)),
)]
pub async fn connect_server(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    headers: http::HeaderMap,
) -> Reply<McpServerConnection> {
    registry.connect_server_with(&who, &id, &user_headers(&headers)?).await.map(Data)
}

/// Compare an update with a server
///
/// Says which fields the update would change, write-only ones included, and stores nothing.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/compare",
    tag = "servers",
    params(ServerId),
    request_body = McpServerUpdate,
    responses((status = OK, description = "Done.", body = Success<McpServerComparison>)),
)]
pub async fn compare_server(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    Body(update): Body<McpServerUpdate>,
) -> Reply<McpServerComparison> {
    registry.compare_server(&who, &id, update).await.map(Data)
}

/// Trust a server's target
///
/// Lets its command be launched, or its private address be reached. Needs an operator key.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/trust",
    tag = "servers",
    params(ServerId),
    request_body = Option<TrustRequest>,
    responses((status = OK, description = "Done.", body = Success<McpServer>)),
)]
pub async fn trust_server(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    OptionalBody(shown): OptionalBody<TrustRequest>,
) -> Reply<McpServer> {
    Ok(Data(registry.record(&who, &registry.trust_server(&who, &id, shown.revision).await?)))
}
