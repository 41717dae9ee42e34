use mcp_core::registry::{ToolChange, ToolEvent};

use super::{Store, Write, below, from_json, now, to_json};
use crate::{Error, service::rfc3339};

/// For each server.
const KEPT: i64 = 200;

impl Store {
    /// Newest first.
    pub(crate) async fn tool_events(
        &self,
        server_id: &str,
        before: Option<u64>,
        limit: i64,
    ) -> Result<Vec<ToolEvent>, Error> {
        let query = sqlx::query_as(
            "SELECT number, created_at, approved_by, changes FROM tool_events \
             WHERE server_id = $1 AND number < $2 ORDER BY number DESC LIMIT $3",
        );
        let query = query.bind(server_id).bind(below(before)).bind(limit);
        let rows: Vec<(i64, i64, Option<String>, String)> =
            query.fetch_all(&self.database.readers).await?;
        let events = rows.into_iter().map(|(number, time, approved_by, changes)| {
            let changes = from_json("tool history", changes.as_bytes())?;
            Ok(ToolEvent {
                number: number.cast_unsigned(),
                time: rfc3339(time),
                approved_by,
                changes,
            })
        });
        events.collect()
    }
}

impl Write<'_> {
    pub(crate) async fn add_tool_event(
        &mut self,
        server_id: &str,
        approved_by: Option<&str>,
        changes: &[ToolChange],
    ) -> Result<(), Error> {
        let last = "SELECT coalesce(max(number), 0) FROM tool_events WHERE server_id = $1";
        let last: i64 =
            sqlx::query_scalar(last).bind(server_id).fetch_one(&mut *self.transaction).await?;
        let insert = sqlx::query(
            "INSERT INTO tool_events (server_id, number, created_at, approved_by, changes) \
             VALUES ($1, $2, $3, $4, $5)",
        );
        let insert = insert.bind(server_id).bind(last + 1).bind(now()).bind(approved_by);
        insert.bind(to_json(&changes)).execute(&mut *self.transaction).await?;
        let trim = sqlx::query("DELETE FROM tool_events WHERE server_id = $1 AND number <= $2");
        trim.bind(server_id).bind(last + 1 - KEPT).execute(&mut *self.transaction).await?;
        Ok(())
    }
}
