use axum::extract::State;
use mcp_core::registry::{Success, ToolMatches, ToolQuery};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Data, Reply, extract::Query};
use crate::{Principal, Registry};

pub(super) fn routes() -> OpenApiRouter<Registry> {
    OpenApiRouter::new().routes(routes!(search_tools))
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
async fn search_tools(
    State(registry): State<Registry>,
    who: Principal,
    Query(query): Query<ToolQuery>,
) -> Reply<ToolMatches> {
    registry.search_tools(&who, query).await.map(Data)
}
