use axum::extract::State;
use mcp_core::registry::{Group, GroupInput, GroupList, GroupRef, Success};

use super::{
    Data, Reply,
    extract::{Body, Path},
};
use crate::{Principal, Registry};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
pub struct GroupId {
    /// The group's id or name.
    group: String,
}

/// List the project's groups
#[utoipa::path(
    get,
    path = "/v2/groups",
    tag = "groups",
    responses((status = OK, description = "Done.", body = Success<GroupList>)),
)]
pub async fn list_groups(State(registry): State<Registry>, who: Principal) -> Reply<GroupList> {
    Ok(Data(GroupList { groups: registry.list_groups(&who).await? }))
}

/// Create a group
#[utoipa::path(
    post,
    path = "/v2/groups",
    tag = "groups",
    request_body = GroupInput,
    responses((status = OK, description = "Done.", body = Success<Group>)),
)]
pub async fn create_group(
    State(registry): State<Registry>,
    who: Principal,
    Body(input): Body<GroupInput>,
) -> Reply<Group> {
    registry.create_group(&who, input).await.map(Data)
}

/// Get a group
#[utoipa::path(
    get,
    path = "/v2/groups/{group}",
    tag = "groups",
    params(GroupId),
    responses((status = OK, description = "Done.", body = Success<Group>)),
)]
pub async fn get_group(
    State(registry): State<Registry>,
    who: Principal,
    Path(GroupId { group }): Path<GroupId>,
) -> Reply<Group> {
    registry.group(&who, &group).await.map(Data)
}

/// Change a group
///
/// The change reaches its members' open clients within a second.
#[utoipa::path(
    put,
    path = "/v2/groups/{group}",
    tag = "groups",
    params(GroupId),
    request_body = GroupInput,
    responses((status = OK, description = "Done.", body = Success<Group>)),
)]
pub async fn update_group(
    State(registry): State<Registry>,
    who: Principal,
    Path(GroupId { group }): Path<GroupId>,
    Body(input): Body<GroupInput>,
) -> Reply<Group> {
    registry.update_group(&who, &group, input).await.map(Data)
}

/// Delete a group
///
/// Its members lose what it gave them.
#[utoipa::path(
    delete,
    path = "/v2/groups/{group}",
    tag = "groups",
    params(GroupId),
    responses((status = OK, description = "Done.", body = Success<GroupRef>)),
)]
pub async fn delete_group(
    State(registry): State<Registry>,
    who: Principal,
    Path(GroupId { group }): Path<GroupId>,
) -> Reply<GroupRef> {
    Ok(Data(GroupRef { id: registry.delete_group(&who, &group).await? }))
}
