use axum::extract::State;
use mcp_core::registry::{AuditLog, AuditQuery, Success};

use super::{Data, Reply, extract::Query};
use crate::{Principal, Registry};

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
pub async fn list_events(
    State(registry): State<Registry>,
    who: Principal,
    Query(query): Query<AuditQuery>,
) -> Reply<AuditLog> {
    registry.audit_log(&who, query).await.map(Data)
}
