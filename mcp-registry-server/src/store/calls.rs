//! The call log. No replica holds it in memory, so its writes take no turn with the others'.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc, time::Duration};

use mcp_core::registry::{CallOutcome, CallQuery, LoggedCall};
use sqlx::{
    Any, AnyConnection, AssertSqlSafe, FromRow, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use super::{Database, Store, below, damaged, rfc3339};
use crate::Error;

/// A call that has ended.
pub(crate) struct CallRow {
    pub project_id: Arc<str>,
    pub started_at: i64,
    pub subject_id: i64,
    pub subject_name: Arc<str>,
    /// Its id and name.
    pub server: Option<(String, String)>,
    pub tool: String,
    pub outcome: CallOutcome,
    pub duration: Duration,
}

/// The rows of each statement. A few sizes keep them prepared.
const BATCHES: [usize; 4] = [128, 24, 5, 1];

/// The calls that a report is about.
pub(crate) struct CallSelection<'a> {
    pub project_id: &'a str,
    pub since: i64,
    /// The id of a server, and a name that a call may have been logged under. Either selects it.
    pub server: Option<(String, String)>,
    /// A part of the logged name, and the ids of the servers whose present name has that part.
    pub search: Option<(String, Vec<String>)>,
}

/// The condition whose parameters [`CallSelection::query`] binds.
macro_rules! is_selected {
    () => {
        "project_id = $1 AND started_at >= $2 AND ($3 IS NULL OR server_id = $3 OR server_name = $4) \
         AND ($5 IS NULL OR replace(lower(server_name), lower($5), '') <> lower(server_name) \
         OR $6 LIKE '%' || server_id || '%')"
    };
}

impl CallSelection<'_> {
    fn query(&self, sql: &'static str) -> Query<'_, Any, AnyArguments> {
        let (id, name) = self.server.clone().unzip();
        let (part, ids) = self.search.clone().unzip();
        let query = sqlx::query(sql).bind(self.project_id).bind(self.since).bind(id).bind(name);
        query.bind(part).bind(ids.unwrap_or_default().join(" "))
    }
}

fn insert_statement(rows: usize) -> String {
    let rows = Vec::from_iter((0..rows).map(|row| format!("({row}, ?, ?, ?, ?, ?, ?, ?, ?)")));
    format!(
        "INSERT INTO calls (project_id, number, started_at, key_id, key_name, server_id, \
         server_name, tool, outcome, microseconds) SELECT ?, ? + column1, column2, column3, \
         column4, column5, column6, column7, column8, column9 FROM (VALUES {}) AS batch",
        rows.join(", ")
    )
}

impl Store {
    /// Appends all or none, and keeps the last `kept` calls of each project.
    pub(crate) async fn add_calls(&self, calls: &[CallRow], kept: i64) -> Result<(), Error> {
        // In one order, so that replicas cannot deadlock on the counters.
        let mut projects = BTreeMap::<_, Vec<_>>::new();
        for call in calls {
            projects.entry(&*call.project_id).or_default().push(call);
        }
        self.database.check_present()?;
        let mut transaction = self.database.log_writer.begin().await?;
        for (project_id, calls) in projects {
            let count = sqlx::query_scalar(
                "INSERT INTO call_counters (project_id, last) SELECT id, $2 FROM projects \
                 WHERE id = $1 ON CONFLICT (project_id) \
                 DO UPDATE SET last = call_counters.last + $2 RETURNING last",
            );
            let count = count.bind(project_id).bind(calls.len() as i64);
            // The project may have been deleted since.
            let Some::<i64>(last) = count.fetch_optional(&mut *transaction).await? else {
                continue;
            };
            insert(&self.database, &mut transaction, project_id, last, &calls).await?;
            let trim = sqlx::query("DELETE FROM calls WHERE project_id = $1 AND number <= $2");
            trim.bind(project_id).bind(last - kept).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn delete_calls_before(&self, time: i64) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM calls WHERE started_at < $1").bind(time);
        query.execute(&self.database.log_writer).await?;
        Ok(())
    }

    /// Newest first. `outcomes` is any text that holds each wanted one between spaces.
    pub(crate) async fn calls(
        &self,
        selection: &CallSelection<'_>,
        query: &CallQuery,
        outcomes: &str,
        limit: i64,
    ) -> Result<Vec<LoggedCall>, Error> {
        let rows = selection.query(concat!(
            "SELECT * FROM calls WHERE ",
            is_selected!(),
            " AND number < $7 AND ($8 IS NULL OR tool = $8) AND ($9 IS NULL OR key_id = $9) \
             AND $10 LIKE '% ' || outcome || ' %' ORDER BY number DESC LIMIT $11"
        ));
        let rows = rows.bind(below(query.before)).bind(query.tool.as_deref()).bind(query.key_id);
        let rows = rows.bind(outcomes).bind(limit).fetch_all(&self.database.reports).await?;
        rows.iter().map(call_from).collect()
    }

    /// The number of each bucket of `width`, an outcome, and its count there.
    pub(crate) async fn call_counts(
        &self,
        selection: &CallSelection<'_>,
        width: i64,
    ) -> Result<Vec<(i64, String, i64)>, Error> {
        let query = selection.query(concat!(
            "SELECT started_at / $7, outcome, count(*) FROM calls WHERE ",
            is_selected!(),
            " GROUP BY 1, 2"
        ));
        let rows = query.bind(width).fetch_all(&self.database.reports).await?;
        Ok(rows.iter().map(FromRow::from_row).collect::<Result<_, _>>()?)
    }
}

async fn insert(
    database: &Database,
    connection: &mut AnyConnection,
    project_id: &str,
    last: i64,
    mut calls: &[&CallRow],
) -> Result<(), Error> {
    for rows in BATCHES {
        let statement =
            LazyCell::new(|| Arc::<str>::from(database.with_parameters(insert_statement(rows))));
        while let Some((batch, rest)) = calls.split_at_checked(rows) {
            let first = last + 1 - calls.len() as i64;
            let mut query =
                sqlx::query(AssertSqlSafe(Arc::clone(&statement))).bind(project_id).bind(first);
            for call in batch {
                let server = call.server.as_ref();
                query = (query.bind(call.started_at))
                    .bind(call.subject_id)
                    .bind(&*call.subject_name)
                    .bind(server.map(|(id, _)| id.as_str()))
                    .bind(server.map(|(_, name)| name.as_str()))
                    .bind(call.tool.as_str())
                    .bind(call.outcome.as_str())
                    .bind(call.duration.as_micros() as i64);
            }
            query.execute(&mut *connection).await?;
            calls = rest;
        }
    }
    Ok(())
}

fn call_from(row: &AnyRow) -> Result<LoggedCall, Error> {
    Ok(LoggedCall {
        number: row.try_get::<i64, _>("number")?.cast_unsigned(),
        time: rfc3339(row.try_get("started_at")?),
        key_id: row.try_get("key_id")?,
        key_name: row.try_get("key_name")?,
        server_id: row.try_get("server_id")?,
        server_name: row.try_get("server_name")?,
        tool: row.try_get("tool")?,
        outcome: row.try_get::<String, _>("outcome")?.parse().map_err(|_| damaged("call log"))?,
        duration_ms: row.try_get::<i64, _>("microseconds")? as f64 / 1000.0,
    })
}
