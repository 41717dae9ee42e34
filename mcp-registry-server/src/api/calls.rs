use axum::extract::State;
use mcp_core::registry::{CallCountQuery, CallCounts, CallLog, CallQuery, Success};

use super::{Data, Reply, extract::Query};
use crate::{Principal, Registry};

/// Read the call log
///
/// The project's tool calls, newest first, with no arguments or results.
#[utoipa::path(
    get,
    path = "/v2/calls",
    tag = "calls",
    params(CallQuery),
    responses((status = OK, description = "Done.", body = Success<CallLog>)),
)]
pub async fn list_calls(
    State(registry): State<Registry>,
    who: Principal,
    Query(query): Query<CallQuery>,
) -> Reply<CallLog> {
    registry.calls(&who, query).await.map(Data)
}

/// Count calls and errors over time
#[utoipa::path(
    get,
    path = "/v2/calls/counts",
    tag = "calls",
    params(CallCountQuery),
    responses((status = OK, description = "Done.", body = Success<CallCounts>)),
)]
pub async fn count_calls(
    State(registry): State<Registry>,
    who: Principal,
    Query(query): Query<CallCountQuery>,
) -> Reply<CallCounts> {
    registry.call_counts(&who, query).await.map(Data)
}
