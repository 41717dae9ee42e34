//! The call log. No replica holds it in memory, so its writes do not need the write lock.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc, time::Duration};

use mcp_core::registry::{CallLog, CallOutcome, CallQuery, LoggedCall};
use sqlx::{AnyConnection, AssertSqlSafe, FromRow, Row, any::AnyRow};

use super::{Database, Page, Store, damaged, filter::Condition, rfc3339};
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

/// The calls that compete for room in a project's log: those of one caller, with the refused ones
/// apart. So nobody can push out another's calls, nor hide their own behind refusals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct History {
    subject_id: i64,
    was_refused: bool,
}

impl CallRow {
    pub fn history(&self) -> History {
        let was_refused = matches!(self.outcome, CallOutcome::Refused | CallOutcome::Overloaded);
        History { subject_id: self.subject_id, was_refused }
    }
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
    pub tool: Option<String>,
    /// The id or name of a key or person.
    pub key: Option<String>,
}

impl CallSelection<'_> {
    fn condition(&self) -> Condition {
        let named = |(id, name): &(String, String)| {
            Condition::is(("server_id =", [id.as_str()]), ("server_name", name))
        };
        let found = |(part, ids): &(String, Vec<String>)| {
            let by_id = ids.iter().map(|id| Condition::new("server_id =", id.as_str()));
            by_id.fold(Condition::containing("server_name", part), Condition::or)
        };
        let by = |given: &str| {
            Condition::is(("key_id =", given.parse::<i64>().ok()), ("key_name", given))
        };
        Condition::new("project_id =", self.project_id)
            .and(Condition::new("started_at >=", self.since))
            .and_all([
                self.server.as_ref().map(named),
                self.search.as_ref().map(found),
                self.tool.as_deref().map(|tool| Condition::named("tool", tool)),
                self.key.as_deref().map(by),
            ])
    }
}

fn insert_statement(rows: usize) -> String {
    let rows =
        Vec::from_iter((0..rows).map(|row| format!("({row}, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")));
    format!(
        "INSERT INTO calls (project_id, number, started_at, key_id, key_name, server_id, \
         server_name, tool, outcome, microseconds, was_refused, place) SELECT ?, ? + column1, \
         column2, column3, column4, column5, column6, column7, column8, column9, column10, \
         column11 FROM (VALUES {}) AS batch",
        rows.join(", ")
    )
}

impl Store {
    /// Appends all or none, and keeps the last `kept` calls of each [`History`].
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
            let mut places = extend_histories(&mut transaction, project_id, &calls).await?;
            insert(&self.database, &mut transaction, project_id, last, &calls, &mut places).await?;
            for (history, last) in places.into_iter().filter(|(_, last)| *last > kept) {
                let trim = sqlx::query(
                    "DELETE FROM calls WHERE key_id = $1 AND was_refused = $2 AND project_id = $3 \
                     AND place <= $4",
                );
                let trim = trim.bind(history.subject_id).bind(i64::from(history.was_refused));
                trim.bind(project_id).bind(last - kept).execute(&mut *transaction).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn delete_calls_before(&self, time: i64) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM calls WHERE started_at < $1").bind(time);
        query.execute(&self.database.log_writer).await?;
        Ok(())
    }

    /// `until` is the query's, once read.
    pub(crate) async fn calls(
        &self,
        selection: &CallSelection<'_>,
        query: &CallQuery,
        until: Option<i64>,
        page: Page,
    ) -> Result<CallLog, Error> {
        let ended = |outcome: CallOutcome| Condition::new("outcome =", outcome.as_str());
        let condition = selection.condition().and_all([
            until.map(|time| Condition::new("started_at <", time)),
            query.key_id.map(|id| Condition::new("key_id =", id)),
            query.outcome.map(ended),
            query.failed.and_then(|failed| {
                let outcomes = CallOutcome::ALL.into_iter().filter(|it| it.is_failure() == failed);
                outcomes.map(ended).reduce(Condition::or)
            }),
        ]);
        let (rows, next) = self.log_page("calls", condition, page).await?;
        Ok(CallLog { calls: rows.iter().map(call_from).collect::<Result<_, _>>()?, next })
    }

    /// The number of each bucket of `width`, an outcome, and its count there.
    pub(crate) async fn call_counts(
        &self,
        selection: &CallSelection<'_>,
        width: i64,
    ) -> Result<Vec<(i64, String, i64)>, Error> {
        let select = format!("SELECT started_at / {width}, outcome, count(*) FROM calls");
        let rows = self.rows_where(&select, selection.condition(), "GROUP BY 1, 2").await?;
        Ok(rows.iter().map(FromRow::from_row).collect::<Result<_, _>>()?)
    }
}

/// Counts `calls` into their histories. The result is the last place of each history before them.
async fn extend_histories(
    connection: &mut AnyConnection,
    project_id: &str,
    calls: &[&CallRow],
) -> Result<BTreeMap<History, i64>, Error> {
    let mut histories = BTreeMap::<_, i64>::new();
    calls.iter().for_each(|call| *histories.entry(call.history()).or_default() += 1);
    for (history, count) in &mut histories {
        let query = sqlx::query_scalar(
            "INSERT INTO call_histories (project_id, key_id, was_refused, last) \
             VALUES ($1, $2, $3, $4) ON CONFLICT (project_id, key_id, was_refused) \
             DO UPDATE SET last = call_histories.last + $4 RETURNING last - $4",
        );
        let query =
            query.bind(project_id).bind(history.subject_id).bind(i64::from(history.was_refused));
        *count = query.bind(*count).fetch_one(&mut *connection).await?;
    }
    Ok(histories)
}

/// `places` are moved on to the last that each history has afterwards.
async fn insert(
    database: &Database,
    connection: &mut AnyConnection,
    project_id: &str,
    last: i64,
    mut calls: &[&CallRow],
    places: &mut BTreeMap<History, i64>,
) -> Result<(), Error> {
    for rows in BATCHES {
        let statement =
            LazyCell::new(|| Arc::<str>::from(database.with_parameters(insert_statement(rows))));
        while let Some((batch, rest)) = calls.split_at_checked(rows) {
            let first = last + 1 - calls.len() as i64;
            let mut query =
                sqlx::query(AssertSqlSafe(Arc::clone(&statement))).bind(project_id).bind(first);
            for call in batch {
                let (server, history) = (call.server.as_ref(), call.history());
                let place = places.entry(history).or_default();
                *place += 1;
                query = (query.bind(call.started_at))
                    .bind(call.subject_id)
                    .bind(&*call.subject_name)
                    .bind(server.map(|(id, _)| id.as_str()))
                    .bind(server.map(|(_, name)| name.as_str()))
                    .bind(call.tool.as_str())
                    .bind(call.outcome.as_str())
                    .bind(call.duration.as_micros() as i64)
                    .bind(i64::from(history.was_refused))
                    .bind(*place);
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
