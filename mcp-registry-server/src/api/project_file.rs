use axum::extract::State;
use mcp_core::registry::{ApplyRequest, Plan, ProjectDump, Success};

use super::{Data, Reply, extract::Body};
use crate::{Principal, Registry};

/// Write the project's servers and groups as TOML
///
/// A variable stands in place of each secret.
#[utoipa::path(
    get,
    path = "/v2/dump",
    tag = "configuration",
    responses((status = OK, description = "Done.", body = Success<ProjectDump>)),
)]
pub async fn dump(State(registry): State<Registry>, who: Principal) -> Reply<ProjectDump> {
    registry.dump(&who).await.map(Data)
}

/// Make the project match a TOML file
///
/// All of it is applied, or none. Only an operator may change groups.
#[utoipa::path(
    post,
    path = "/v2/apply",
    tag = "configuration",
    request_body = ApplyRequest,
    responses((status = OK, description = "Done.", body = Success<Plan>)),
)]
pub async fn apply(
    State(registry): State<Registry>,
    who: Principal,
    Body(request): Body<ApplyRequest>,
) -> Reply<Plan> {
    registry.apply(&who, request).await.map(Data)
}
