use axum::extract::State;
use mcp_core::registry::{AuditLog, AuditQuery, Success};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Data, Reply, extract::Query};
use crate::{Principal, Registry};

pub(super) fn routes() -> OpenApiRouter<Registry> {
    OpenApiRouter::new().routes(routes!(list_events))
}

/// Read the audit log
///
/// An editor sees the events about servers, and an operator all of them.
#[utoipa::path(
    get,
    path = "/v2/audit",
    tag = "audit",
    params(AuditQuery),
    responses((status = OK, description = "Done.", body = Success<AuditLog>)),
)]
async fn list_events(
    State(registry): State<Registry>,
    who: Principal,
    Query(query): Query<AuditQuery>,
) -> Reply<AuditLog> {
    registry.audit_log(&who, query).await.map(Data)
}
