use super::{Write, sort_key};
use crate::{Error, Server};

impl Write<'_> {
    pub(crate) async fn vacate_name(&mut self, server: &Server) -> Result<(), Error> {
        let query = "INSERT INTO vacated_names (project_id, sort_key) VALUES ($1, $2) \
                     ON CONFLICT DO NOTHING";
        let query =
            sqlx::query(query).bind(&server.project_id).bind(sort_key(&server.settings.name));
        query.execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub(crate) async fn was_name_vacated(&mut self, server: &Server) -> Result<bool, Error> {
        let query = "SELECT 1 FROM vacated_names WHERE project_id = $1 AND sort_key = $2";
        let query =
            sqlx::query(query).bind(&server.project_id).bind(sort_key(&server.settings.name));
        Ok(query.fetch_optional(&mut *self.transaction).await?.is_some())
    }
}
