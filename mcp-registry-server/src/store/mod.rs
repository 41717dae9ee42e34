//! The queries, one file a table, the same on SQLite and PostgreSQL.
//!
//! Reads are methods of [`Store`] and writes of [`Write`]. A `Write` holds the registry's one write
//! lock, so whatever is read while it lives, through either, is current until it commits.

mod audit;
mod authorizations;
mod calls;
mod changes;
mod cipher;
mod client_sessions;
mod database;
mod feed;
mod filter;
mod groups;
mod key_file;
mod keys;
mod mail;
mod people;
mod projects;
mod rates;
mod registry;
mod server_tools;
mod servers;
mod sign_ins;
mod submissions;
mod tool_events;
mod upstream_tokens;
mod vacated_names;

use mcp_core::registry::InvalidInput;
use sqlx::{Any, Transaction};

pub(crate) use self::{
    audit::{Actor, AuditSelection, Event, Target, differences, flat_fields},
    authorizations::{Renewal, StoredAccessToken, StoredAuthorization},
    calls::{CallRow, CallSelection, History},
    changes::SessionChange,
    cipher::{Cipher, random_bytes, random_text},
    database::{Database, IfAbsent},
    feed::{Cache, Changes},
    filter::Page,
    key_file::KeyFile,
    keys::{OldValue, StoredKey},
    people::{Account, Profile, StoredPerson},
    projects::StoredProject,
    rates::AdmittedCalls,
    server_tools::ToolsRow,
    servers::{Selection, ServerColumns, ServerRow},
    tool_events::ToolEventKind,
    upstream_tokens::{EVERYONE, UpstreamSignIn},
};
pub use self::{changes::Change, cipher::EncryptionKey};
use self::{feed::Feed, registry::RegistryInfo};
use crate::Error;

pub(crate) struct Store {
    database: Database,
    key: EncryptionKey,
    cipher: Cipher,
    feed: Feed,
    pub(crate) info: RegistryInfo,
}

/// A transaction that changes something which replicas may hold in memory. Dropping it undoes it.
pub(crate) struct Write<'a> {
    store: &'a Store,
    transaction: Transaction<'static, Any>,
    number: i64,
}

impl Store {
    /// `None` on PostgreSQL.
    pub(crate) fn database_file(&self) -> Option<&std::path::Path> {
        self.database.file.as_deref()
    }

    /// A signing key for one purpose. Every replica derives the same one.
    pub(crate) fn signing_key(&self, purpose: &str) -> [u8; 32] {
        self.key.derive(&format!("signing {purpose}"))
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
    /// Makes the write durable together with its audit event. It then drops what the write
    /// outdates, and announces it to every replica.
    pub(crate) async fn commit(self, change: Change, event: Event) -> Result<(), Error> {
        self.commit_all(vec![change], vec![event]).await
    }

    /// Likewise for a write that changed several things. One with no event is undone.
    pub(crate) async fn commit_all(
        mut self,
        changes: Vec<Change>,
        events: Vec<Event>,
    ) -> Result<(), Error> {
        if events.is_empty() {
            return Ok(());
        }
        self.store.append_events(&mut self.transaction, &events).await?;
        self.finish(changes).await?;
        events.iter().for_each(Event::log);
        Ok(())
    }

    /// For what the registry has found out about a server by itself, which nobody decided.
    pub(crate) async fn commit_discovery(self, change: Change) -> Result<(), Error> {
        match change {
            Change::Server { .. } => self.finish(vec![change]).await,
            _ => Err(Error::Internal("a change other than a discovery needs an event".into())),
        }
    }

    /// For what the identity provider says about a person, which has an event only if it is news.
    pub(crate) async fn commit_confirmation(
        self,
        changes: Vec<Change>,
        events: Vec<Event>,
    ) -> Result<(), Error> {
        match (events.is_empty(), changes.is_empty()) {
            (false, _) => self.commit_all(changes, events).await,
            (true, false) => self.finish(changes).await,
            // An account without people changes nothing. The write has taken a number all the same,
            // and replicas would read a gap in the numbers as missed changes.
            (true, true) => self.finish(vec![Change::Disconnected { ids: Vec::new() }]).await,
        }
    }

    async fn finish(mut self, changes: Vec<Change>) -> Result<(), Error> {
        for (number, change) in (self.number..).zip(&changes) {
            if number > self.number {
                self.store.lock(&mut self.transaction).await?;
            }
            changes::append(&mut self.transaction, "changes", number, change).await?;
        }
        self.transaction.commit().await?;
        for (number, change) in (self.number..).zip(changes) {
            self.store.feed.committed(number, change);
        }
        Ok(())
    }
}

/// Now, as the tables hold times.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A stored time as the API shows it.
pub(crate) fn rfc3339(milliseconds: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default())
}

/// A time from a query string, as the tables hold times.
pub(crate) fn time(name: &str, given: Option<&str>) -> Result<Option<i64>, Error> {
    let invalid = |_| InvalidInput::new(name, "must be a time such as `2027-01-31T09:00:00Z`");
    let time = given.map(str::parse::<jiff::Timestamp>).transpose().map_err(invalid)?;
    Ok(time.map(|time| time.as_millisecond()))
}

/// A count from a query string, as the tables take it.
pub(crate) fn bounded(
    name: &str,
    given: Option<u64>,
    default: u64,
    most: u64,
) -> Result<i64, Error> {
    let count = Some(given.unwrap_or(default)).filter(|count| (1..=most).contains(count));
    let invalid = || InvalidInput::new(name, format!("must be from 1 to {most}")).into();
    count.map(u64::cast_signed).ok_or_else(invalid)
}

/// The bound below which a page of numbered rows begins.
fn upper_bound(number: Option<u64>) -> i64 {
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

/// The name in a [`sort_key`].
fn name_of(sort_key: &[u8]) -> String {
    String::from_utf8_lossy(sort_key.rsplit(|byte| *byte == 0).next().unwrap_or_default()).into()
}

/// Turns the breach of a unique name into the error that says so.
fn name_taken(kind: &'static str) -> impl Fn(sqlx::Error) -> Error {
    move |error| match error.as_database_error() {
        Some(error) if error.is_unique_violation() => Error::NameTaken(kind),
        _ => error.into(),
    }
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored values have string keys")
}

pub(crate) fn from_json<T: serde::de::DeserializeOwned>(
    what: &str,
    json: &[u8],
) -> Result<T, Error> {
    // serde's message could quote a secret.
    serde_json::from_slice(json).map_err(|_| damaged(what))
}

fn damaged(what: &str) -> Error {
    Error::Internal(format!("the database holds a damaged {what}").into())
}
