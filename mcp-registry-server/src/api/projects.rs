use axum::extract::State;
use mcp_core::registry::{
    CreatedProject, NewProject, Organization, Project, ProjectList, ProjectRef, ProjectUpdate,
    Success,
};

use super::{
    Data, Reply,
    extract::{Body, Path},
};
use crate::{Principal, Registry};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Path)]
pub(super) struct ProjectId {
    /// The project's id.
    pub project_id: String,
}

/// Get the organization
#[utoipa::path(
    get,
    path = "/v2/organization",
    tag = "projects",
    responses((status = OK, description = "Done.", body = Success<Organization>)),
)]
pub async fn get_organization(
    State(registry): State<Registry>,
    who: Principal,
) -> Reply<Organization> {
    registry.organization(&who).map(Data)
}

/// List projects
#[utoipa::path(
    get,
    path = "/v2/projects",
    tag = "projects",
    responses((status = OK, description = "Done.", body = Success<ProjectList>)),
)]
pub async fn list_projects(State(registry): State<Registry>, who: Principal) -> Reply<ProjectList> {
    Ok(Data(ProjectList { projects: registry.list_projects(&who).await? }))
}

/// Create a project
///
/// Also issues its first key, an editor's.
#[utoipa::path(
    post,
    path = "/v2/projects",
    tag = "projects",
    request_body = NewProject,
    responses((status = OK, description = "Done.", body = Success<CreatedProject>)),
)]
pub async fn create_project(
    State(registry): State<Registry>,
    who: Principal,
    Body(new): Body<NewProject>,
) -> Reply<CreatedProject> {
    registry.create_project(&who, new).await.map(Data)
}

/// Get a project
#[utoipa::path(
    get,
    path = "/v2/projects/{projectId}",
    tag = "projects",
    params(ProjectId),
    responses((status = OK, description = "Done.", body = Success<Project>)),
)]
pub async fn get_project(
    State(registry): State<Registry>,
    who: Principal,
    Path(ProjectId { project_id }): Path<ProjectId>,
) -> Reply<Project> {
    registry.project(&who, &project_id).await.map(Data)
}

/// Update a project
#[utoipa::path(
    put,
    path = "/v2/projects/{projectId}",
    tag = "projects",
    params(ProjectId),
    request_body = ProjectUpdate,
    responses((status = OK, description = "Done.", body = Success<Project>)),
)]
pub async fn update_project(
    State(registry): State<Registry>,
    who: Principal,
    Path(ProjectId { project_id }): Path<ProjectId>,
    Body(update): Body<ProjectUpdate>,
) -> Reply<Project> {
    registry.update_project(&who, &project_id, update).await.map(Data)
}

/// Delete a project
///
/// Its servers and keys go with it.
#[utoipa::path(
    delete,
    path = "/v2/projects/{projectId}",
    tag = "projects",
    params(ProjectId),
    responses((status = OK, description = "Done.", body = Success<ProjectRef>)),
)]
pub async fn delete_project(
    State(registry): State<Registry>,
    who: Principal,
    Path(ProjectId { project_id }): Path<ProjectId>,
) -> Reply<ProjectRef> {
    registry.delete_project(&who, &project_id).await?;
    Ok(Data(ProjectRef { id: project_id }))
}
