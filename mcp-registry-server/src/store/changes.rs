//! The notices that writes leave for every replica.

use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, AssertSqlSafe};

use super::{Store, from_json, to_json};
use crate::Error;

/// A replica that is further behind than this drops everything instead.
const KEPT: i64 = 1000;

/// Something that was written, on this replica or another. One write may be announced twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Change {
    /// A server was created, updated, trusted or deleted, or a discovery was stored.
    Server {
        /// Its project.
        project_id: String,
        /// Its id.
        id: String,
        /// Its name, and its former name if it was renamed.
        names: Vec<String>,
    },
    /// A key was created, activated, edited or rotated.
    Key {
        /// Its id.
        id: i64,
    },
    /// A key was deactivated or deleted. Whatever it has under way ends.
    Revoked {
        /// Its id.
        id: i64,
    },
    /// A group was created, changed or deleted.
    Groups {
        /// Its project.
        project_id: String,
    },
    /// Clients that had signed in lost their access. Whatever they have under way ends.
    Disconnected {
        /// The ids of their authorizations.
        ids: Vec<String>,
    },
    /// A project was created or updated, or many servers were added to it.
    Project {
        /// Its id.
        id: String,
    },
    /// A project was deleted with all of its servers and keys.
    ProjectDeleted {
        /// Its id.
        id: String,
    },
    /// Anything may have changed.
    Everything,
}

/// Something that a gateway client did in its session, on this replica or another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum SessionChange {
    /// It changed its log level or its subscriptions, or ended the session.
    Stored { id: String },
    /// It cancelled a request that is not on the replica that it told. The request's id is JSON.
    Cancelled { id: String, request_id: String },
    /// It answered a question, or its request went on, on another replica than the one that waits.
    Mail { address: String },
    /// Any session may have changed.
    Everything,
}

/// How far a replica has read each list of changes.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub change: i64,
    pub session_change: i64,
}

pub(super) struct NewChanges {
    pub position: Position,
    pub changes: Vec<Change>,
    pub session_changes: Vec<SessionChange>,
}

impl Store {
    /// All that came after `seen`. It is one query, so that a poll takes one round trip.
    pub(super) async fn changes_since(
        &self,
        connection: &mut AnyConnection,
        seen: Position,
    ) -> Result<NewChanges, Error> {
        self.database.check_present()?;
        let query = sqlx::query_as(
            "SELECT schema_version, key_fingerprint, registry.last_change, \
             session_counter.last_change, news.list, news.subject \
             FROM registry CROSS JOIN session_counter LEFT JOIN (\
             SELECT 0 AS list, number, subject FROM changes WHERE number > $1 UNION ALL \
             SELECT 1 AS list, number, subject FROM session_changes WHERE number > $2\
             ) AS news ON 1 = 1 ORDER BY news.number",
        );
        type Row = (i64, Vec<u8>, i64, i64, Option<i64>, Option<String>);
        let query = query.bind(seen.change).bind(seen.session_change);
        let rows: Vec<Row> = query.fetch_all(connection).await?;
        let &(version, ref key, change, session_change, ..) =
            rows.first().ok_or(sqlx::Error::RowNotFound)?;
        self.check_schema_and_key(version, key)?;
        let list = |list| rows.iter().filter(move |row| row.4 == Some(list)).flat_map(|row| &row.5);
        Ok(NewChanges {
            position: Position { change, session_change },
            changes: parse_all(list(0), change - seen.change).unwrap_or(vec![Change::Everything]),
            session_changes: parse_all(list(1), session_change - seen.session_change)
                .unwrap_or(vec![SessionChange::Everything]),
        })
    }
}

/// `None` if some were trimmed or cannot be read, or the database was restored to an earlier state.
fn parse_all<'a, T: serde::de::DeserializeOwned>(
    subjects: impl Iterator<Item = &'a String>,
    expected: i64,
) -> Option<Vec<T>> {
    let changes = Vec::from_iter(subjects.flat_map(|it| from_json("change", it.as_bytes())));
    (changes.len() as i64 == expected).then_some(changes)
}

pub(super) async fn position(connection: &mut AnyConnection) -> Result<Position, Error> {
    let query = "SELECT registry.last_change, session_counter.last_change \
        FROM registry CROSS JOIN session_counter";
    let (change, session_change) = sqlx::query_as(query).fetch_one(connection).await?;
    Ok(Position { change, session_change })
}

pub(super) async fn append(
    connection: &mut AnyConnection,
    table: &'static str,
    number: i64,
    change: &impl Serialize,
) -> Result<(), Error> {
    let insert = AssertSqlSafe(format!("INSERT INTO {table} (number, subject) VALUES ($1, $2)"));
    sqlx::query(insert).bind(number).bind(to_json(change)).execute(&mut *connection).await?;
    if number % KEPT == 0 {
        let trim = AssertSqlSafe(format!("DELETE FROM {table} WHERE number <= $1"));
        sqlx::query(trim).bind(number - KEPT).execute(connection).await?;
    }
    Ok(())
}
