use super::{Write, sort_key};
use crate::Error;

impl Write<'_> {
    pub(crate) async fn vacate_name(&mut self, project_id: &str, name: &str) -> Result<(), Error> {
        let query = sqlx::query(
            "INSERT INTO vacated_names (project_id, sort_key) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        query.bind(project_id).bind(sort_key(name)).execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub(crate) async fn was_name_vacated(
        &mut self,
        project_id: &str,
        name: &str,
    ) -> Result<bool, Error> {
        let query =
            sqlx::query("SELECT 1 FROM vacated_names WHERE project_id = $1 AND sort_key = $2");
        let query = query.bind(project_id).bind(sort_key(name));
        Ok(query.fetch_optional(&mut *self.transaction).await?.is_some())
    }
}
