use mcp_core::Tool;

use super::{Write, to_json};
use crate::Error;

impl Write<'_> {
    /// Replaces a server's tools with these whole definitions.
    pub(crate) async fn set_tools(&mut self, server_id: &str, tools: &[Tool]) -> Result<(), Error> {
        sqlx::query(
            "INSERT INTO server_tools (server_id, definitions) VALUES ($1, $2) \
             ON CONFLICT (server_id) DO UPDATE SET definitions = excluded.definitions",
        )
        .bind(server_id)
        .bind(to_json(&tools))
        .execute(&mut *self.transaction)
        .await?;
        self.set_tool_count(server_id, tools.len()).await
    }
}
