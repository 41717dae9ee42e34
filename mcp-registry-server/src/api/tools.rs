use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use mcp_core::registry::{
    HistoryQuery, Success, ToolApproval, ToolCall, ToolCallReport, ToolHistory, ToolReview,
    read_input,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Data, Reply,
    extract::{OptionalBody, Path, Query, read_message, user_headers},
    limits::deliver,
    servers::ServerId,
};
use crate::{Error, Principal, Registry, delivery::Delivery};

pub(super) fn routes() -> OpenApiRouter<Registry> {
    OpenApiRouter::new()
        .routes(routes!(review_tools))
        .routes(routes!(tool_history))
        .routes(routes!(approve_tools))
}

pub(super) fn call_route() -> OpenApiRouter<Registry> {
    OpenApiRouter::new().routes(routes!(call_tool))
}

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
async fn review_tools(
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
async fn tool_history(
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
async fn approve_tools(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    OptionalBody(approval): OptionalBody<ToolApproval>,
) -> Reply<ToolReview> {
    registry.approve_tools(&who, &id, approval).await.map(Data)
}

/// Call a tool
///
/// Under the gateway's rules, for a key of any role. The server may be given by its name, and
/// `X-Upstream-*` headers apply. A call that is refused or fails is a 200 with the reason.
#[utoipa::path(
    post,
    path = "/v2/mcp-servers/{id}/call-tool",
    tag = "tools",
    params(ServerId),
    request_body = ToolCall,
    responses((status = OK, description = "Done.", body = Success<ToolCallReport>)),
)]
async fn call_tool(
    State(registry): State<Registry>,
    who: Principal,
    Path(ServerId { id }): Path<ServerId>,
    request: Request,
) -> Result<Response, Error> {
    let (parts, body) = request.into_parts();
    let context = registry.calls.context(who, Some(&id), user_headers(&parts.headers)?).await?;
    let delivery = Delivery::new(context.who(), &context.permit, &parts.extensions);
    let call = read_input(&read_message(&registry, &context, body).await?)?;
    let response = Data(registry.calls.call_and_report(&context, call).await?).into_response();
    Ok(deliver(response, delivery).await)
}
