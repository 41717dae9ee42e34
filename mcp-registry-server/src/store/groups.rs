//! Groups, and the keys that belong to them. A stored grant holds a server's id and no name.

use std::collections::HashMap;

use mcp_core::registry::Group;

use super::{Store, Write, from_json, name_taken, sort_key, to_json};
use crate::Error;

fn groups_from(records: Vec<String>) -> Result<Vec<Group>, Error> {
    records.iter().map(|record| from_json("group", record.as_bytes())).collect()
}

impl Store {
    /// Ordered by name.
    pub(crate) async fn groups(&self, project_id: &str) -> Result<Vec<Group>, Error> {
        let query = "SELECT record FROM access_groups WHERE project_id = $1 ORDER BY sort_key";
        let query = sqlx::query_scalar(query).bind(project_id);
        groups_from(query.fetch_all(&self.database.readers).await?)
    }

    /// Ordered by name.
    pub(crate) async fn groups_of_key(&self, key_id: i64) -> Result<Vec<Group>, Error> {
        let query = sqlx::query_scalar(
            "SELECT record FROM key_groups JOIN access_groups ON id = group_id WHERE key_id = $1 \
             ORDER BY sort_key",
        );
        groups_from(query.bind(key_id).fetch_all(&self.database.readers).await?)
    }

    /// The ids of each key's groups, ordered by name.
    pub(crate) async fn memberships(
        &self,
        project_id: &str,
    ) -> Result<HashMap<i64, Vec<String>>, Error> {
        let query = sqlx::query_as(
            "SELECT key_id, id FROM key_groups JOIN access_groups ON id = group_id \
             WHERE project_id = $1 ORDER BY sort_key",
        );
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for (key_id, group_id) in query.bind(project_id).fetch_all(&self.database.readers).await? {
            by_key.entry(key_id).or_default().push(group_id);
        }
        Ok(by_key)
    }
}

impl Write<'_> {
    /// Inserts it, or replaces the one with its id.
    pub(crate) async fn put_group(&mut self, project_id: &str, group: &Group) -> Result<(), Error> {
        sqlx::query(
            "INSERT INTO access_groups (id, project_id, sort_key, record) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (id) DO UPDATE SET sort_key = $3, record = $4",
        )
        .bind(&group.id)
        .bind(project_id)
        .bind(sort_key(&group.name))
        .bind(to_json(group))
        .execute(&mut *self.transaction)
        .await
        .map_err(name_taken("group in this project"))?;
        Ok(())
    }

    /// Its keys leave it.
    pub(crate) async fn delete_group(&mut self, id: &str) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM access_groups WHERE id = $1");
        query.bind(id).execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub(crate) async fn set_key_groups(
        &mut self,
        key_id: i64,
        groups: &[Group],
    ) -> Result<(), Error> {
        let leave = sqlx::query("DELETE FROM key_groups WHERE key_id = $1");
        leave.bind(key_id).execute(&mut *self.transaction).await?;
        for group in groups {
            let join = sqlx::query("INSERT INTO key_groups (key_id, group_id) VALUES ($1, $2)");
            join.bind(key_id).bind(&group.id).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }
}
