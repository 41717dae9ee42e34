use sqlx::{Row, any::AnyRow};

use super::Write;
use crate::Error;

/// A server's tools, as lists in JSON.
pub(crate) struct ToolsRow<Text = Vec<u8>> {
    pub definitions: Text,
    /// `None` while they are the same as `definitions`.
    pub approved: Option<Text>,
    pub features: Option<Text>,
    pub revision: u64,
    /// The server's revision at the time.
    pub discovered_at: u64,
}

impl ToolsRow {
    /// `None` for a server that was never discovered.
    pub(super) fn from_row(row: &AnyRow) -> Option<Self> {
        let number = |column| row.try_get::<i64, _>(column).unwrap_or_default().cast_unsigned();
        Some(Self {
            definitions: row.try_get::<Option<_>, _>("definitions").ok()??,
            approved: row.try_get("approved").ok()?,
            features: row.try_get("features").ok()?,
            revision: number("tools_revision"),
            discovered_at: number("discovered_at"),
        })
    }
}

impl Write<'_> {
    pub(crate) async fn set_tools(
        &mut self,
        server_id: &str,
        tools: ToolsRow<String>,
        count: usize,
    ) -> Result<(), Error> {
        sqlx::query(
            "INSERT INTO server_tools (server_id, definitions, approved, tools_revision, \
             discovered_at, features) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (server_id) DO UPDATE SET \
             definitions = $2, approved = $3, tools_revision = $4, discovered_at = $5, features = $6",
        )
        .bind(server_id)
        .bind(tools.definitions)
        .bind(tools.approved)
        .bind(tools.revision.cast_signed())
        .bind(tools.discovered_at.cast_signed())
        .bind(tools.features)
        .execute(&mut *self.transaction)
        .await?;
        let query = sqlx::query("UPDATE servers SET tool_count = $2 WHERE id = $1");
        query.bind(server_id).bind(count as i64).execute(&mut *self.transaction).await?;
        Ok(())
    }
}
