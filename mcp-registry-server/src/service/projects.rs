use mcp_core::registry::{
    CreatedProject, InvalidInput, NewApiKey, NewProject, Organization, Project, ProjectUpdate, Role,
};

use super::{Change, Principal, Registry, keys::Issuer, rfc3339};
use crate::{Error, request_id, store::StoredProject};

impl Registry {
    /// The owner of all projects. For operators.
    pub fn organization(&self, who: &Principal) -> Result<Organization, Error> {
        who.require(Role::Operator)?;
        let identity = &self.0.store.identity;
        Ok(Organization {
            id: identity.id.clone(),
            name: "MCP registry".into(),
            plan: "FREE".into(),
            created_at: rfc3339(identity.created_at),
        })
    }

    /// Every project, ordered by name. For operators.
    pub async fn list_projects(&self, who: &Principal) -> Result<Vec<Project>, Error> {
        who.require(Role::Operator)?;
        Ok(self.0.store.projects().await?.into_iter().map(|p| self.show_project(p)).collect())
    }

    /// One project. For operators.
    pub async fn project(&self, who: &Principal, id: &str) -> Result<Project, Error> {
        who.require(Role::Operator)?;
        Ok(self.show_project(self.0.store.project(id).await?))
    }

    /// Creates a project with a first key, an editor's. For operators.
    pub async fn create_project(
        &self,
        who: &Principal,
        new: NewProject,
    ) -> Result<CreatedProject, Error> {
        who.require(Role::Operator)?;
        let project = StoredProject::new(new.name, new.description);
        self.check_project(&project)?;
        let mut write = self.0.store.begin().await?;
        write.insert_project(&project).await?;
        let first_key = NewApiKey::new("first key");
        let key = self.issue_key(&mut write, &project.id, first_key, Issuer::Operator).await?;
        self.commit(write, Change::Project { id: project.id.clone() }).await?;
        request_id::info!(project = project.id, by_key = who.key_id(), "project created");
        Ok(CreatedProject { project: self.show_project(project), api_key: Some(key) })
    }

    /// Renames a project or changes its description. For operators.
    pub async fn update_project(
        &self,
        who: &Principal,
        id: &str,
        update: ProjectUpdate,
    ) -> Result<Project, Error> {
        who.require(Role::Operator)?;
        if update == ProjectUpdate::new() {
            return Err(InvalidInput::general("send `name`, `description` or both").into());
        }
        let mut write = self.0.store.begin().await?;
        let mut project = self.0.store.project(id).await?;
        project.name = update.name.unwrap_or(project.name);
        project.description = update.description.apply(project.description);
        self.check_project(&project)?;
        write.update_project(&project).await?;
        self.commit(write, Change::Project { id: project.id.clone() }).await?;
        Ok(self.show_project(project))
    }

    /// Deletes a project with its servers and keys. For operators.
    pub async fn delete_project(&self, who: &Principal, id: &str) -> Result<(), Error> {
        who.require(Role::Operator)?;
        if id == self.0.store.identity.default_project_id {
            return Err(Error::Conflict("the default project cannot be deleted"));
        }
        let mut write = self.0.store.begin().await?;
        self.0.store.project(id).await?;
        self.check_an_operator_remains(|key| key.project_id == id).await?;
        write.delete_project(id).await?;
        self.commit(write, Change::Project { id: id.into() }).await?;
        request_id::info!(project = id, by_key = who.key_id(), "project deleted");
        Ok(())
    }

    fn check_project(&self, project: &StoredProject) -> Result<(), InvalidInput> {
        let limits = &self.0.config.input_limits;
        limits.check_name(&project.name)?;
        limits.check_description(project.description.as_deref())
    }

    fn show_project(&self, stored: StoredProject) -> Project {
        let identity = &self.0.store.identity;
        let mut project = Project::default();
        project.is_default = stored.id == identity.default_project_id;
        project.id = stored.id;
        project.name = stored.name;
        project.description = stored.description;
        project.organization_id.clone_from(&identity.id);
        project.created_at = rfc3339(stored.created_at);
        project
    }
}
