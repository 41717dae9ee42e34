use mcp_core::registry::{ApiKeyList, ProjectList};
use reqwest::Method;

use crate::{
    ApiKey, ApiKeyRef, ApiKeyRotation, ApiKeyUpdate, Client, CreatedProject, NewApiKey, NewProject,
    Project, ProjectRef, ProjectUpdate, Result, request::Request,
};

/// The projects of a registry.
#[derive(Debug, Clone)]
pub struct Projects(pub(crate) Client);

impl Projects {
    /// Every project, ordered by name.
    pub async fn list(&self) -> Result<Vec<Project>> {
        let list: ProjectList = self.0.request(Method::GET, &["projects"])?.send().await?;
        Ok(list.projects)
    }

    /// Makes a project and its first key.
    pub async fn create(&self, project: NewProject) -> Result<CreatedProject> {
        self.0.request(Method::POST, &["projects"])?.json(&project).send().await
    }

    /// The project with this id.
    pub async fn get(&self, id: &str) -> Result<Project> {
        self.0.request(Method::GET, &["projects", id])?.send().await
    }

    /// The project with this id, or else with this name, or `None`.
    pub async fn find(&self, name_or_id: &str) -> Result<Option<Project>> {
        let projects = self.list().await?;
        let by_id = projects.iter().find(|project| project.id == name_or_id);
        Ok(by_id.or(projects.iter().find(|project| project.name == name_or_id)).cloned())
    }

    /// Changes the fields that `update` sets.
    pub async fn update(&self, id: &str, update: ProjectUpdate) -> Result<Project> {
        self.0.request(Method::PUT, &["projects", id])?.json(&update).send().await
    }

    /// Removes a project with all of its servers and keys, for good.
    pub async fn delete(&self, id: &str) -> Result<ProjectRef> {
        self.0.request(Method::DELETE, &["projects", id])?.send().await
    }
}

/// The API keys of one project.
#[derive(Debug, Clone)]
pub struct ApiKeys {
    pub(crate) client: Client,
    pub(crate) project_id: String,
}

impl ApiKeys {
    /// Every key, newest first, with its value masked.
    pub async fn list(&self) -> Result<Vec<ApiKey>> {
        let list: ApiKeyList = self.request(Method::GET, None)?.send().await?;
        Ok(list.api_keys)
    }

    /// Issues a key. Only this reply holds its whole value.
    pub async fn create(&self, key: NewApiKey) -> Result<ApiKey> {
        self.request(Method::POST, None)?.json(&key).send().await
    }

    /// The key with this id, with its value masked.
    pub async fn get(&self, id: i64) -> Result<ApiKey> {
        self.request(Method::GET, Some(id))?.send().await
    }

    /// Changes the fields that `update` sets.
    pub async fn update(&self, id: i64, update: ApiKeyUpdate) -> Result<ApiKey> {
        self.request(Method::PUT, Some(id))?.json(&update).send().await
    }

    /// Gives a key a new value. Only this reply holds it, as [`ApiKey::new_value`].
    pub async fn rotate(&self, id: i64, rotation: ApiKeyRotation) -> Result<ApiKey> {
        let path = ["projects", &self.project_id, "api-keys", &id.to_string(), "rotate"];
        self.client.request(Method::POST, &path)?.json(&rotation).send().await
    }

    /// Revokes a key for good.
    pub async fn delete(&self, id: i64) -> Result<ApiKeyRef> {
        self.request(Method::DELETE, Some(id))?.send().await
    }

    fn request(&self, method: Method, id: Option<i64>) -> Result<Request<'_>> {
        let id = id.map(|id| id.to_string());
        let mut path = vec!["projects", &self.project_id, "api-keys"];
        path.extend(id.as_deref());
        self.client.request(method, &path)
    }
}
