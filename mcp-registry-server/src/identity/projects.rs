use mcp_core::registry::{
    CreatedProject, InvalidInput, NewApiKey, NewProject, Organization, Project, ProjectUpdate, Role,
};

use super::{
    Identity, Principal,
    keys::{Issuer, issued},
};
use crate::{
    Error,
    store::{Change, Event, StoredProject, Target, rfc3339},
};

impl Identity {
    pub fn organization(&self, who: &Principal) -> Result<Organization, Error> {
        who.require(Role::Operator)?;
        let info = &self.store.info;
        Ok(Organization {
            id: info.id.clone(),
            name: "MCP registry".into(),
            plan: "FREE".into(),
            created_at: rfc3339(info.created_at),
        })
    }

    pub async fn list_projects(&self, who: &Principal) -> Result<Vec<Project>, Error> {
        who.require(Role::Operator)?;
        Ok(self.store.projects().await?.into_iter().map(|p| self.show_project(p)).collect())
    }

    pub async fn project(&self, who: &Principal, id: &str) -> Result<Project, Error> {
        who.require(Role::Operator)?;
        Ok(self.show_project(self.store.project(id).await?))
    }

    pub async fn create_project(
        &self,
        who: &Principal,
        new: NewProject,
    ) -> Result<CreatedProject, Error> {
        who.require(Role::Operator)?;
        let project = StoredProject::new(new.name, new.description);
        self.check_project(&project)?;
        let mut write = self.store.begin().await?;
        write.put_project(&project).await?;
        let first_key = NewApiKey::new("first key");
        let key = self.issue_key(&mut write, &project.id, first_key, Issuer::Operator).await?;
        let created = event(who, "project.create", &project).changes(&(), &audited(&project));
        let events = vec![created, issued(who, &project.id, &key)];
        write.commit_all(vec![Change::Project { id: project.id.clone() }], events).await?;
        Ok(CreatedProject { project: self.show_project(project), api_key: Some(key) })
    }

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
        let mut write = self.store.begin().await?;
        let mut project = self.store.project(id).await?;
        let before = audited(&project);
        project.name = update.name.unwrap_or(project.name);
        project.description = update.description.apply(project.description);
        self.check_project(&project)?;
        write.put_project(&project).await?;
        let event = event(who, "project.update", &project).changes(&before, &audited(&project));
        write.commit(Change::Project { id: project.id.clone() }, event).await?;
        Ok(self.show_project(project))
    }

    pub async fn delete_project(&self, who: &Principal, id: &str) -> Result<(), Error> {
        who.require(Role::Operator)?;
        if id == self.store.info.default_project_id {
            return Err(Error::Conflict("the default project cannot be deleted"));
        }
        let mut write = self.store.begin().await?;
        let project = self.store.project(id).await?;
        self.check_an_operator_remains(|key| key.project_id == id).await?;
        write.delete_project(id).await?;
        let event = event(who, "project.delete", &project).changes(&audited(&project), &());
        write.commit(Change::ProjectDeleted { id: id.into() }, event).await
    }

    fn check_project(&self, project: &StoredProject) -> Result<(), InvalidInput> {
        let limits = &self.input_limits;
        limits.check_name(&project.name)?;
        limits.check_description(project.description.as_deref())
    }

    fn show_project(&self, stored: StoredProject) -> Project {
        let info = &self.store.info;
        let mut project = Project::default();
        project.is_default = stored.id == info.default_project_id;
        project.id = stored.id;
        project.name = stored.name;
        project.description = stored.description;
        project.organization_id.clone_from(&info.id);
        project.created_at = rfc3339(stored.created_at);
        project
    }
}

fn event(who: &Principal, action: &'static str, project: &StoredProject) -> Event {
    who.event(action, Target::new(&project.id, &project.name)).in_project(&project.id)
}

fn audited(project: &StoredProject) -> serde_json::Value {
    serde_json::json!({"name": project.name, "description": project.description})
}
