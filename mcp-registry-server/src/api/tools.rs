use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use mcp_core::registry::{
    HistoryQuery, McpServerConnection, Success, ToolApproval, ToolCall, ToolCallReport,
    ToolHistory, ToolMatches, ToolQuery, ToolReview, read_input,
};

use super::{
    Data, Reply,
    extract::{Body, OptionalBody, Path, Query, read_message, user_headers},
    keep_alive::deliver_when_ready,
    servers::ServerId,
};
use crate::{Error, Principal, Registry, delivery::Delivery};

/// Get the tool changes that await approval
///
/// Field by field, from the approved definitions of a pinned server to the latest.
#[utoipa::path(
    get,
    path = "/v2/mcp-servers/{id}/pending-tools",
    tag = "tools",
    params(ServerId),
    responses((status = OK, description = "Done.", body = Success<ToolReview>)),
)]
pub async fn review_tools(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
) -> Reply<ToolReview> {
    registry.review_tools(&who, &id).await.map(Data)
}

/// Get the history of a server's tools
///
/// What discoveries have found and editors have approved, newest first.
#[utoipa::path(
    get,
    path = "/v2/mcp-servers/{id}/tool-history",
    tag = "tools",
    params(ServerId, HistoryQuery),
    responses((status = OK, description = "Done.", body = Success<ToolHistory>)),
)]
pub async fn tool_history(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    Query(query): Query<HistoryQuery>,
) -> Reply<ToolHistory> {
    registry.tool_history(&who, &id, query).await.map(Data)
}

/// Approve changed tools
///
/// Lets the gateway serve them, and returns the changes that still await approval.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/approve-tools",
    tag = "tools",
    params(ServerId),
    request_body = Option<ToolApproval>,
    responses((status = OK, description = "Done.", body = Success<ToolReview>)),
)]
pub async fn approve_tools(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    OptionalBody(approval): OptionalBody<ToolApproval>,
) -> Reply<ToolReview> {
    registry.approve_tools(&who, &id, approval).await.map(Data)
}

/// Which approvals to withdraw.
#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolWithdrawal {
    /// The server's own names for the tools.
    tools: Vec<String>,
}

/// Withdraw the approval of tools
///
/// The gateway holds them for review again. Returns all changes that await approval.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/withdraw-approval",
    tag = "tools",
    params(ServerId),
    request_body = ToolWithdrawal,
    responses((status = OK, description = "Done.", body = Success<ToolReview>)),
)]
pub async fn withdraw_approval(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    Body(ToolWithdrawal { tools }): Body<ToolWithdrawal>,
) -> Reply<ToolReview> {
    registry.withdraw_approval(&who, &id, &tools).await.map(Data)
}

/// Get what the last discovery found
///
/// The stored tools, with those that the gateway mends or leaves out. It does not reach the server.
/// `connected` is false if no discovery has succeeded yet.
#[utoipa::path(
    get,
    path = "/v2/mcp-servers/{id}/last-discovery",
    tag = "tools",
    params(ServerId),
    responses((status = OK, description = "Done.", body = Success<McpServerConnection>)),
)]
pub async fn last_discovery(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
) -> Reply<McpServerConnection> {
    Ok(Data(registry.server(&who, &id).await?.last_discovery()))
}

/// Search for tools
///
/// Among those that this key may call, as `search_tools` does at the gateway. For any role.
#[utoipa::path(
    get,
    path = "/v2/tools/search",
    tag = "tools",
    params(ToolQuery),
    responses((status = OK, description = "Done.", body = Success<ToolMatches>)),
)]
pub async fn search_tools(
    State(registry): State<Registry>,
    who: Principal,
    Query(query): Query<ToolQuery>,
) -> Reply<ToolMatches> {
    registry.search_tools(&who, query).await.map(Data)
}

/// Call a tool
///
/// Under the gateway's rules, for a key of any role. The server may be given by its name, and
/// `X-Upstream-*` headers apply. A call that is refused or fails is a 200 with the reason.
/// While a call is under way, a space is sent every 10 s, so that proxies keep the line open.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/call-tool",
    tag = "tools",
    params(ServerId),
    request_body = ToolCall,
    responses((status = OK, description = "Done.", body = Success<ToolCallReport>)),
)]
pub async fn call_tool(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    request: Request,
) -> Result<Response, Error> {
    let (parts, body) = request.into_parts();
    let context = registry.calls.context(who, Some(&id), user_headers(&parts.headers)?).await?;
    let delivery = Delivery::new(context.who(), &context.permit, &parts.extensions);
    let call = read_input(&read_message(&registry, &context, body).await?)?;
    let reply = async move {
        registry.calls.call_and_report(&context, call).await.map(Data).into_response()
    };
    Ok(deliver_when_ready(reply, delivery).await)
}
