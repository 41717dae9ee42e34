//! The queries, one file a table, the same on SQLite and PostgreSQL.
//!
//! Reads are methods of [`Store`] and writes of [`Write`]. A `Write` holds the registry's one write
//! lock, so whatever is read while it lives, through either, is current until it commits.

mod calls;
mod changes;
mod client_sessions;
mod database;
mod keys;
mod projects;
mod registry;
mod server_tools;
mod servers;
mod sign_ins;
mod tool_events;
mod vacated_names;

use sqlx::{Any, Transaction};

pub(crate) use self::{
    database::{Database, IfAbsent},
    keys::StoredKey,
    projects::StoredProject,
    registry::Identity,
    servers::Selection,
};
use crate::{Change, EncryptionKey, Error, cipher::Cipher};

pub(crate) struct Store {
    database: Database,
    cipher: Cipher,
    key_fingerprint: [u8; 32],
    pub(crate) identity: Identity,
}

/// A transaction that changes something which replicas may hold in memory. Dropping it undoes it.
pub(crate) struct Write<'a> {
    store: &'a Store,
    transaction: Transaction<'static, Any>,
    number: i64,
}

impl Store {
    fn new(database: Database, key: &EncryptionKey, identity: Identity) -> Self {
        Self { database, cipher: Cipher::new(key), key_fingerprint: key.fingerprint(), identity }
    }

    pub(crate) async fn begin(&self) -> Result<Write<'_>, Error> {
        self.database.check_present()?;
        let mut transaction = self.database.writer.begin().await?;
        let number = self.lock(&mut transaction).await?;
        Ok(Write { store: self, transaction, number })
    }

    pub(crate) async fn close(&self) {
        self.database.close().await;
    }
}

impl Write<'_> {
    /// Makes the write durable and announces it to every replica. The result is its number.
    pub(crate) async fn commit(mut self, change: &Change) -> Result<i64, Error> {
        self.record_change(change).await?;
        self.transaction.commit().await?;
        Ok(self.number)
    }
}

/// Now, as the tables hold times.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The bound below which a page of numbered rows begins.
fn below(number: Option<u64>) -> i64 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(i64::MAX)
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Whether [`new_id`] could have made it. Other text may not even be fit for a query.
pub(crate) fn is_id(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok()
}

/// Orders names without case first and exactly second. Bytes compare alike under any collation.
fn sort_key(name: &str) -> Vec<u8> {
    [name.to_lowercase().as_bytes(), b"\0", name.as_bytes()].concat()
}

/// Turns the breach of a unique name into the error that says so.
fn name_taken(kind: &'static str) -> impl Fn(sqlx::Error) -> Error {
    move |error| match error.as_database_error() {
        Some(error) if error.is_unique_violation() => Error::NameTaken(kind),
        _ => error.into(),
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored values have string keys")
}

fn from_json<T: serde::de::DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, Error> {
    // serde's message could quote a secret.
    serde_json::from_slice(json).map_err(|_| damaged(what))
}

fn damaged(what: &str) -> Error {
    Error::Internal(format!("the database holds a damaged {what}").into())
}
