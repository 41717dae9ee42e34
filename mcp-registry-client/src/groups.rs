use mcp_core::registry::GroupList;
use reqwest::Method;

use crate::{Client, Group, GroupInput, GroupRef, Result};

/// The groups of one project. An editor may read them, and only an operator may change them.
#[derive(Debug, Clone)]
pub struct Groups(pub(crate) Client);

impl Groups {
    /// Every group, ordered by name.
    pub async fn list(&self) -> Result<Vec<Group>> {
        let list: GroupList = self.0.request(Method::GET, &["groups"])?.send().await?;
        Ok(list.groups)
    }

    /// Makes a group.
    pub async fn create(&self, group: GroupInput) -> Result<Group> {
        self.0.request(Method::POST, &["groups"])?.json(&group).send().await
    }

    /// The group with this id or name.
    pub async fn get(&self, name_or_id: &str) -> Result<Group> {
        self.0.request(Method::GET, &["groups", name_or_id])?.send().await
    }

    /// The group with this id, or else with this name, or `None`.
    pub async fn find(&self, name_or_id: &str) -> Result<Option<Group>> {
        match self.get(name_or_id).await {
            Err(error) if error.status() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Changes the fields that `update` sets.
    pub async fn update(&self, name_or_id: &str, update: GroupInput) -> Result<Group> {
        self.0.request(Method::PUT, &["groups", name_or_id])?.json(&update).send().await
    }

    /// Removes a group. Its members lose what it gave them.
    pub async fn delete(&self, name_or_id: &str) -> Result<GroupRef> {
        self.0.request(Method::DELETE, &["groups", name_or_id])?.send().await
    }
}
