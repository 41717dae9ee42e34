use axum::extract::State;
use mcp_core::registry::{ApiKey, ApiKeyList, ApiKeyRef, ApiKeyUpdate, NewApiKey, Success};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Data, Reply,
    extract::{Body, Path},
    projects::ProjectId,
};
use crate::{Principal, Registry};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Path)]
struct KeyId {
    /// The project's id.
    project_id: String,
    /// The key's id.
    api_key_id: i64,
}

pub(super) fn routes() -> OpenApiRouter<Registry> {
    OpenApiRouter::new()
        .routes(routes!(list_keys, create_key))
        .routes(routes!(get_key, update_key, delete_key))
}

/// List a project's keys
#[utoipa::path(
    get,
    path = "/v2/projects/{projectId}/api-keys",
    tag = "keys",
    params(ProjectId),
    responses((status = OK, description = "Done.", body = Success<ApiKeyList>)),
)]
async fn list_keys(
    State(registry): State<Registry>,
    who: Principal,
    Path(ProjectId { project_id }): Path<ProjectId>,
) -> Reply<ApiKeyList> {
    Ok(Data(ApiKeyList { api_keys: registry.list_keys(&who, &project_id).await? }))
}

/// Issue a key
///
/// This reply is the only one that holds the key's value.
#[utoipa::path(
    post,
    path = "/v2/projects/{projectId}/api-keys",
    tag = "keys",
    params(ProjectId),
    request_body = NewApiKey,
    responses((status = OK, description = "Done.", body = Success<ApiKey>)),
)]
async fn create_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(ProjectId { project_id }): Path<ProjectId>,
    Body(new): Body<NewApiKey>,
) -> Reply<ApiKey> {
    registry.create_key(&who, &project_id, new).await.map(Data)
}

/// Get a key
#[utoipa::path(
    get,
    path = "/v2/projects/{projectId}/api-keys/{apiKeyId}",
    tag = "keys",
    params(KeyId),
    responses((status = OK, description = "Done.", body = Success<ApiKey>)),
)]
async fn get_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(KeyId { project_id, api_key_id }): Path<KeyId>,
) -> Reply<ApiKey> {
    registry.key(&who, &project_id, api_key_id).await.map(Data)
}

/// Deactivate a key, or activate it again
#[utoipa::path(
    put,
    path = "/v2/projects/{projectId}/api-keys/{apiKeyId}",
    tag = "keys",
    params(KeyId),
    request_body = ApiKeyUpdate,
    responses((status = OK, description = "Done.", body = Success<ApiKey>)),
)]
async fn update_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(KeyId { project_id, api_key_id }): Path<KeyId>,
    Body(update): Body<ApiKeyUpdate>,
) -> Reply<ApiKey> {
    registry.set_key_valid(&who, &project_id, api_key_id, update.valid).await.map(Data)
}

/// Revoke a key
#[utoipa::path(
    delete,
    path = "/v2/projects/{projectId}/api-keys/{apiKeyId}",
    tag = "keys",
    params(KeyId),
    responses((status = OK, description = "Done.", body = Success<ApiKeyRef>)),
)]
async fn delete_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(KeyId { project_id, api_key_id }): Path<KeyId>,
) -> Reply<ApiKeyRef> {
    registry.delete_key(&who, &project_id, api_key_id).await?;
    Ok(Data(ApiKeyRef { id: api_key_id }))
}
