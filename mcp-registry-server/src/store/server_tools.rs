use std::sync::Arc;

use mcp_core::Tool;
use sqlx::{Row, any::AnyRow};

use super::{Write, from_json, to_json};
use crate::{Error, service::Review};

type Tools = Option<Arc<[Tool]>>;

impl Write<'_> {
    /// Replaces a server's tools with these whole definitions.
    pub(crate) async fn set_tools(
        &mut self,
        server_id: &str,
        tools: &[Tool],
        review: &Review,
    ) -> Result<(), Error> {
        let is_all_approved = review.approved.len() == tools.len()
            && tools.iter().all(|tool| review.approved.get(tool.name()) == Some(tool));
        let approved = Vec::from_iter(review.approved.values());
        sqlx::query(
            "INSERT INTO server_tools (server_id, definitions, approved, tools_revision, \
             discovered_at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (server_id) DO UPDATE SET \
             definitions = $2, approved = $3, tools_revision = $4, discovered_at = $5",
        )
        .bind(server_id)
        .bind(to_json(&tools))
        .bind((!is_all_approved).then(|| to_json(&approved)))
        .bind(review.revision.cast_signed())
        .bind(review.discovered_at.cast_signed())
        .execute(&mut *self.transaction)
        .await?;
        self.set_tool_count(server_id, tools.len()).await
    }
}

/// Reads the columns of this table, which are null for a server that was never discovered.
pub(super) fn tools_from(row: &AnyRow) -> Result<(Tools, Review), Error> {
    let list = |column| -> Result<Tools, Error> {
        let json: Option<String> = row.try_get(column)?;
        json.map(|json| from_json("tool list", json.as_bytes())).transpose()
    };
    let Some(tools) = list("definitions")? else { return Ok(Default::default()) };
    let review = Review {
        revision: row.try_get::<i64, _>("tools_revision")?.cast_unsigned(),
        discovered_at: row.try_get::<i64, _>("discovered_at")?.cast_unsigned(),
        approved: Review::by_name(list("approved")?.as_deref().unwrap_or(&tools)),
    };
    Ok((Some(tools), review))
}
