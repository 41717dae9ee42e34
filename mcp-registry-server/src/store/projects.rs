use sqlx::AnyConnection;

use super::{Store, Write, is_id, name_taken, new_id, now, sort_key};
use crate::Error;

pub(crate) struct StoredProject {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    pub created_at: i64,
}

impl StoredProject {
    pub(crate) fn new(name: String, description: Option<String>) -> Self {
        Self { id: new_id(), name, description, created_at: now() }
    }

    fn from_row(
        (id, name, description, created_at): (String, String, Option<String>, i64),
    ) -> Self {
        Self { id, name, description, created_at }
    }
}

impl Store {
    pub(crate) async fn projects(&self) -> Result<Vec<StoredProject>, Error> {
        let query = "SELECT id, name, description, created_at FROM projects ORDER BY sort_key";
        let rows = sqlx::query_as(query).fetch_all(&self.database.readers).await?;
        Ok(rows.into_iter().map(StoredProject::from_row).collect())
    }

    pub(crate) async fn project(&self, id: &str) -> Result<StoredProject, Error> {
        let mut row = None;
        if is_id(id) {
            let query = "SELECT id, name, description, created_at FROM projects WHERE id = $1";
            row = sqlx::query_as(query).bind(id).fetch_optional(&self.database.readers).await?;
        }
        row.map(StoredProject::from_row).ok_or(Error::NotFound("project"))
    }

    /// Kept up by each write, because counting would read the whole index.
    pub(super) async fn server_count(&self, project_id: &str) -> Result<i64, Error> {
        let query = sqlx::query_scalar("SELECT server_count FROM projects WHERE id = $1");
        Ok(query.bind(project_id).fetch_optional(&self.database.readers).await?.unwrap_or(0))
    }
}

impl Write<'_> {
    pub(crate) async fn put_project(&mut self, project: &StoredProject) -> Result<(), Error> {
        put(&mut self.transaction, project).await
    }

    /// Its keys and servers go with it.
    pub(crate) async fn delete_project(&mut self, id: &str) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM projects WHERE id = $1");
        query.bind(id).execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub(super) async fn add_to_server_count(&mut self, id: &str, step: i64) -> Result<(), Error> {
        let query =
            sqlx::query("UPDATE projects SET server_count = server_count + $2 WHERE id = $1");
        match query.bind(id).bind(step).execute(&mut *self.transaction).await?.rows_affected() {
            0 => Err(Error::NotFound("project")),
            _ => Ok(()),
        }
    }
}

/// Inserts it, or replaces the one with its id.
pub(super) async fn put(
    connection: &mut AnyConnection,
    project: &StoredProject,
) -> Result<(), Error> {
    sqlx::query(
        "INSERT INTO projects (id, name, sort_key, description, server_count, created_at) \
         VALUES ($1, $2, $3, $4, 0, $5) \
         ON CONFLICT (id) DO UPDATE SET name = $2, sort_key = $3, description = $4",
    )
    .bind(&project.id)
    .bind(&project.name)
    .bind(sort_key(&project.name))
    .bind(project.description.clone())
    .bind(project.created_at)
    .execute(connection)
    .await
    .map_err(name_taken("project"))?;
    Ok(())
}
