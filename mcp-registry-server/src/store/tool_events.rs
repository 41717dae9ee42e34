use mcp_core::registry::{ToolChange, ToolEvent};

use super::{Store, Write, from_json, now, rfc3339, to_json, upper_bound};
use crate::Error;

/// For each server. Its newest event stays whatever its size.
const KEPT: i64 = 200;
const KEPT_BYTES: i64 = 4 << 20;
/// A page has one event more than fits in this.
const PAGE_BYTES: i64 = 1 << 20;

type EventRow = (i64, i64, Option<String>, Option<String>, String, i64);

pub(crate) enum ToolEventKind<'a> {
    Discovery,
    ApprovedBy(&'a str),
    WithdrawnBy(&'a str),
}

/// A server's events, each with the size of those that are newer and below a number.
macro_rules! with_newer_bytes {
    () => {
        "(SELECT number, sum(octet_length(changes)) OVER (ORDER BY number DESC) \
         - octet_length(changes) AS newer_bytes FROM tool_events \
         WHERE server_id = $1 AND number < $2) AS sized"
    };
}

impl Store {
    /// Newest first, and whether there are older ones.
    pub(crate) async fn tool_events(
        &self,
        server_id: &str,
        before: Option<u64>,
        limit: i64,
    ) -> Result<(Vec<ToolEvent>, bool), Error> {
        let query = sqlx::query_as(concat!(
            "SELECT number, created_at, approved_by, withdrawn_by, changes, \
             (SELECT min(number) FROM tool_events WHERE server_id = $1) FROM tool_events \
             WHERE server_id = $1 AND number IN (SELECT number FROM ",
            with_newer_bytes!(),
            " WHERE newer_bytes < $4) ORDER BY number DESC LIMIT $3"
        ));
        let query = query.bind(server_id).bind(upper_bound(before)).bind(limit).bind(PAGE_BYTES);
        let rows: Vec<EventRow> = query.fetch_all(&self.database.reports).await?;
        let has_more = rows.last().is_some_and(|(number, .., oldest)| number > oldest);
        let events =
            rows.into_iter().map(|(number, time, approved_by, withdrawn_by, changes, _)| {
                let changes = from_json("tool history", changes.as_bytes())?;
                Ok(ToolEvent {
                    number: number.cast_unsigned(),
                    time: rfc3339(time),
                    approved_by,
                    withdrawn_by,
                    changes,
                })
            });
        Ok((events.collect::<Result<_, Error>>()?, has_more))
    }
}

impl Write<'_> {
    pub(crate) async fn add_tool_event(
        &mut self,
        server_id: &str,
        kind: ToolEventKind<'_>,
        changes: &[ToolChange],
    ) -> Result<(), Error> {
        let (approved_by, withdrawn_by) = match kind {
            ToolEventKind::Discovery => (None, None),
            ToolEventKind::ApprovedBy(name) => (Some(name), None),
            ToolEventKind::WithdrawnBy(name) => (None, Some(name)),
        };
        let insert = sqlx::query_scalar(
            "INSERT INTO tool_events (server_id, number, created_at, approved_by, withdrawn_by, \
             changes) SELECT $1, coalesce(max(number), 0) + 1, $2, $3, $4, $5 FROM tool_events \
             WHERE server_id = $1 RETURNING number",
        );
        let insert = insert.bind(server_id).bind(now()).bind(approved_by).bind(withdrawn_by);
        let insert = insert.bind(to_json(&changes));
        let number: i64 = insert.fetch_one(&mut *self.transaction).await?;
        let trim = sqlx::query(concat!(
            "DELETE FROM tool_events WHERE server_id = $1 AND number IN (SELECT number FROM ",
            with_newer_bytes!(),
            " WHERE number <= $3 OR newer_bytes >= $4)"
        ));
        let trim = trim.bind(server_id).bind(i64::MAX).bind(number - KEPT).bind(KEPT_BYTES);
        trim.execute(&mut *self.transaction).await?;
        Ok(())
    }
}
