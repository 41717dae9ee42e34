use axum::extract::State;
use http::{HeaderName, HeaderValue};
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use mcp_core::registry::{
    ApiKey, ApiKeyList, ApiKeyRef, ApiKeyRotation, ApiKeyUpdate, NewApiKey, Success,
};

use super::{
    Data, Reply,
    extract::{Body, OptionalBody, Path},
    projects::ProjectId,
};
use crate::{Principal, Registry};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Path)]
pub struct KeyId {
    /// The project's id.
    project_id: String,
    /// The key's id.
    api_key_id: i64,
}

/// List a project's keys
#[utoipa::path(
    get,
    path = "/v2/projects/{projectId}/api-keys",
    tag = "keys",
    params(ProjectId),
    responses((status = OK, description = "Done.", body = Success<ApiKeyList>)),
)]
pub async fn list_keys(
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
pub async fn create_key(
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
pub async fn get_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(KeyId { project_id, api_key_id }): Path<KeyId>,
) -> Reply<ApiKey> {
    registry.key(&who, &project_id, api_key_id).await.map(Data)
}

/// Change a key
///
/// A field that is left out stays. Calls that the key may no longer make are cancelled.
#[utoipa::path(
    put,
    path = "/v2/projects/{projectId}/api-keys/{apiKeyId}",
    tag = "keys",
    params(KeyId),
    request_body = ApiKeyUpdate,
    responses((status = OK, description = "Done.", body = Success<ApiKey>)),
)]
pub async fn update_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(KeyId { project_id, api_key_id }): Path<KeyId>,
    Body(update): Body<ApiKeyUpdate>,
) -> Reply<ApiKey> {
    registry.update_key(&who, &project_id, api_key_id, update).await.map(Data)
}

/// Give a key a new value
///
/// This reply is the only one that holds it: in `shadowValue` if there is a grace period, and
/// otherwise in `value`.
#[utoipa::path(
    post,
    path = "/v2/projects/{projectId}/api-keys/{apiKeyId}/rotate",
    tag = "keys",
    params(KeyId),
    request_body = Option<ApiKeyRotation>,
    responses((status = OK, description = "Done.", body = Success<ApiKey>)),
)]
pub async fn rotate_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(KeyId { project_id, api_key_id }): Path<KeyId>,
    OptionalBody(rotation): OptionalBody<ApiKeyRotation>,
) -> Reply<ApiKey> {
    registry.rotate_key(&who, &project_id, api_key_id, rotation).await.map(Data)
}

/// Tells whoever sends a rotated key when it stops working.
pub(super) fn sunset_headers(end: i64) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    let end = Timestamp::from_millisecond(end).unwrap_or_default();
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&end).unwrap_or_default();
    let warning = format!("this key has been rotated, and stops working at {end:.0}");
    let headers = [("sunset", date), ("x-api-key-warning", warning)].into_iter();
    headers
        .filter_map(|(name, value)| Some((HeaderName::from_static(name), value.try_into().ok()?)))
}

/// Revoke a key
#[utoipa::path(
    delete,
    path = "/v2/projects/{projectId}/api-keys/{apiKeyId}",
    tag = "keys",
    params(KeyId),
    responses((status = OK, description = "Done.", body = Success<ApiKeyRef>)),
)]
pub async fn delete_key(
    State(registry): State<Registry>,
    who: Principal,
    Path(KeyId { project_id, api_key_id }): Path<KeyId>,
) -> Reply<ApiKeyRef> {
    registry.delete_key(&who, &project_id, api_key_id).await?;
    Ok(Data(ApiKeyRef { id: api_key_id }))
}
