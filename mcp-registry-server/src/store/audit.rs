//! The audit log. Events are appended in the transaction of what they record, and never deleted.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use mcp_core::{
    Json,
    registry::{AuditEvent, AuditLog, AuditQuery, Door, FieldChange},
};
use serde::Serialize;
use serde_json::Value;
use sqlx::{AnyConnection, Row, any::AnyRow};

use super::{
    EncryptionKey, Page, Store, Write, cipher::Cipher, filter::Condition, from_json, now, rfc3339,
    to_json,
};
use crate::{Error, request_id};

/// Who did something.
pub(crate) struct Actor {
    /// `None` for whoever runs the server's binary.
    pub id: Option<i64>,
    pub name: Arc<str>,
    pub door: Door,
}

/// What it was done to.
pub(crate) struct Target {
    pub id: String,
    pub name: String,
}

pub(crate) struct Event {
    project_id: String,
    actor: Actor,
    /// The kind of target, a dot, and a verb.
    pub action: &'static str,
    pub target: Target,
    pub changes: Vec<FieldChange>,
}

/// A query, with its times read and its names looked up.
pub(crate) struct AuditSelection<'a> {
    pub query: &'a AuditQuery,
    pub project_id: Option<&'a str>,
    /// Only events about this kind of target.
    pub kind: Option<&'static str>,
    /// The server and the group that have the names in `query` now.
    pub server_id: Option<String>,
    pub group_id: Option<String>,
    pub since: Option<i64>,
    pub until: Option<i64>,
}

impl Actor {
    pub fn host() -> Self {
        Self { id: None, name: "mcp-registry-server".into(), door: Door::Host }
    }
}

impl Target {
    pub fn new(id: impl ToString, name: impl Into<String>) -> Self {
        Self { id: id.to_string(), name: name.into() }
    }
}

impl Event {
    pub fn new(project_id: &str, actor: Actor, action: &'static str, target: Target) -> Self {
        Self { project_id: project_id.into(), actor, action, target, changes: Vec::new() }
    }

    /// For an operator's action on another project than the one in which they act.
    pub fn in_project(self, project_id: &str) -> Self {
        Self { project_id: project_id.into(), ..self }
    }

    /// Records the fields in which two values differ. Neither may hold a secret.
    pub fn changes(self, before: &impl Serialize, after: &impl Serialize) -> Self {
        Self { changes: differences(before, after), ..self }
    }

    pub(super) fn log(&self) {
        request_id::info!(target_id = self.target.id, by_key = self.actor.id, "{}", self.action);
    }
}

/// The fields in which two values differ, by their dotted paths. `null` counts as absent.
pub(crate) fn differences(before: &impl Serialize, after: &impl Serialize) -> Vec<FieldChange> {
    let (before, after) = (flat_fields(before), flat_fields(after));
    let paths = IndexSet::<_>::from_iter(before.keys().chain(after.keys()));
    let changed = paths.into_iter().filter(|path| before.get(*path) != after.get(*path));
    let change = |path: &String| FieldChange {
        path: path.clone(),
        before: before.get(path).map(Json::of),
        after: after.get(path).map(Json::of),
    };
    changed.map(change).collect()
}

pub(crate) fn flat_fields(value: &impl Serialize) -> IndexMap<String, Value> {
    fn add(path: String, value: Value, to: &mut IndexMap<String, Value>) {
        match value {
            Value::Null => {}
            Value::Object(fields) => fields.into_iter().for_each(|(name, value)| {
                add(if path.is_empty() { name } else { format!("{path}.{name}") }, value, to);
            }),
            other => drop(to.insert(path, other)),
        }
    }
    let mut fields = IndexMap::new();
    add(String::new(), serde_json::to_value(value).expect("fields have string keys"), &mut fields);
    fields
}

fn sealing_id(number: i64) -> String {
    format!("audit event {number}")
}

impl Store {
    /// The counter stays locked until the commit, so numbers appear in order. To rule out a
    /// deadlock, a transaction must change no other shared row after this.
    pub(super) async fn append_events(
        &self,
        connection: &mut AnyConnection,
        events: &[Event],
    ) -> Result<(), Error> {
        let count = events.len() as i64;
        let counter =
            sqlx::query_scalar("UPDATE audit_counter SET last = last + $1 RETURNING last");
        let last: i64 = counter.bind(count).fetch_one(&mut *connection).await?;
        for (number, event) in (last + 1 - count..).zip(events) {
            sqlx::query(
                "INSERT INTO audit_events (number, created_at, project_id, actor_id, actor_name, \
                 door, action, target_kind, target_id, target_name, request_id, changes) \
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
            )
            .bind(number)
            .bind(now())
            .bind(&event.project_id)
            .bind(event.actor.id)
            .bind(&*event.actor.name)
            .bind(event.actor.door.to_string())
            .bind(event.action)
            .bind(event.action.split('.').next())
            .bind(&event.target.id)
            .bind(&event.target.name)
            .bind(request_id::current())
            .bind(self.seal_changes(number, &event.changes))
            .execute(&mut *connection)
            .await?;
        }
        Ok(())
    }

    /// An empty list is not encrypted, so the event for a rotation of the key needs neither key.
    fn seal_changes(&self, number: i64, changes: &[FieldChange]) -> Vec<u8> {
        match changes {
            [] => Vec::new(),
            _ => self.cipher.seal(&sealing_id(number), to_json(&changes).as_bytes()),
        }
    }

    fn open_changes(&self, number: i64, sealed: &[u8]) -> Option<Vec<FieldChange>> {
        match sealed {
            [] => Some(Vec::new()),
            _ => from_json("audit event", &self.cipher.open(&sealing_id(number), sealed)?).ok(),
        }
    }

    pub(crate) async fn audit_log(
        &self,
        selection: AuditSelection<'_>,
        page: Page,
    ) -> Result<AuditLog, Error> {
        let (rows, next) = self.log_page("audit_events", selection.condition(), page).await?;
        let events = rows.iter().map(|row| self.event_from(row)).collect::<Result<_, _>>()?;
        Ok(AuditLog { events, next })
    }

    fn event_from(&self, row: &AnyRow) -> Result<AuditEvent, Error> {
        let number = row.try_get("number")?;
        let changes = self.open_changes(number, row.try_get("changes")?);
        // One damaged event must not hide the others.
        let damaged = || vec![FieldChange { path: "(damaged)".into(), before: None, after: None }];
        Ok(AuditEvent {
            number: number.cast_unsigned(),
            time: rfc3339(row.try_get("created_at")?),
            project_id: row.try_get("project_id")?,
            actor_id: row.try_get("actor_id")?,
            actor_name: row.try_get("actor_name")?,
            door: serde_json::from_value(Value::String(row.try_get("door")?))
                .unwrap_or(Door::Unknown),
            action: row.try_get("action")?,
            target_id: row.try_get("target_id")?,
            target_name: row.try_get("target_name")?,
            changes: changes.unwrap_or_else(damaged),
            request_id: row.try_get("request_id")?,
        })
    }
}

impl AuditSelection<'_> {
    fn condition(&self) -> Condition {
        let kind = |kind: &str| Condition::new("target_kind =", kind);
        let about = |given: &str, id: &Option<String>| {
            Condition::is(
                ("target_id =", id.as_deref().into_iter().chain([given])),
                ("target_name", given),
            )
        };
        let by = |given: &str| {
            Condition::is(("actor_id =", given.parse::<i64>().ok()), ("actor_name", given))
        };
        let by_or_about =
            |given| by(given).or(kind("key").or(kind("person")).and(about(given, &None)));
        let AuditQuery { server, group, key, actor, action, .. } = self.query;
        Condition::new("created_at >=", self.since.unwrap_or(0)).and_all([
            self.until.map(|time| Condition::new("created_at <", time)),
            self.project_id.map(|id| Condition::new("project_id =", id)),
            self.kind.map(kind),
            server.as_deref().map(|given| kind("server").and(about(given, &self.server_id))),
            group.as_deref().map(|given| kind("group").and(about(given, &self.group_id))),
            key.as_deref().map(by_or_about),
            actor.as_deref().map(by),
            action.as_deref().map(|action| Condition::named("action", action)),
        ])
    }
}

impl Write<'_> {
    /// Encrypts every event with another key. One that cannot be decrypted stays as it is.
    pub(crate) async fn reseal_events(&mut self, key: &EncryptionKey) -> Result<(), Error> {
        let (cipher, mut after) = (Cipher::new(key), 0);
        loop {
            let query = sqlx::query_as(
                "SELECT number, changes FROM audit_events WHERE number > $1 ORDER BY number LIMIT 500",
            );
            let batch: Vec<(i64, Vec<u8>)> =
                query.bind(after).fetch_all(&mut *self.transaction).await?;
            let Some(&(last, _)) = batch.last() else { return Ok(()) };
            for (number, sealed) in batch {
                let id = sealing_id(number);
                let Some(plain) = self.store.cipher.open(&id, &sealed) else { continue };
                let query = sqlx::query("UPDATE audit_events SET changes = $2 WHERE number = $1");
                let query = query.bind(number).bind(cipher.seal(&id, &plain));
                query.execute(&mut *self.transaction).await?;
            }
            after = last;
        }
    }
}
