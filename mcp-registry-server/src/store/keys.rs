use std::collections::BTreeMap;

use mcp_core::registry::{Rate, Role, ServerGrant};
use sqlx::{Row, any::AnyRow};

use super::{Store, Write, damaged, from_json, now, to_json};
use crate::Error;

#[derive(Clone)]
pub(crate) struct StoredKey {
    pub id: i64,
    pub project_id: String,
    pub hash: [u8; 32],
    /// What replies show in the key's place.
    pub mask: String,
    pub name: String,
    pub role: Role,
    pub grants: Option<Vec<ServerGrant>>,
    pub valid: bool,
    /// Made on the first start, or to replace that key.
    pub made_by_server: bool,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub last_used: Option<i64>,
    pub rate: Option<Rate>,
    /// Set during the grace period of a rotation.
    pub old_value: Option<OldValue>,
}

/// The value that a rotation has replaced.
#[derive(Clone)]
pub(crate) struct OldValue {
    pub hash: [u8; 32],
    pub mask: String,
    pub until: i64,
}

impl StoredKey {
    pub(crate) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= now())
    }

    fn from_row(row: &AnyRow) -> Result<Self, Error> {
        let grants: Option<String> = row.try_get("grants")?;
        let rate: Option<String> = row.try_get("rate")?;
        let hash = |column| row.try_get::<&[u8], _>(column)?.try_into().map_err(|_| damaged("key"));
        let old_value = match row.try_get::<Option<i64>, _>("old_until")? {
            Some(until) if until > now() => {
                Some(OldValue { hash: hash("old_hash")?, mask: row.try_get("old_mask")?, until })
            }
            _ => None,
        };
        Ok(Self {
            hash: hash("hash")?,
            rate: rate.map(|rate| rate.parse().map_err(|_| damaged("key"))).transpose()?,
            old_value,
            id: row.try_get("id")?,
            project_id: row.try_get("project_id")?,
            mask: row.try_get("mask")?,
            name: row.try_get("name")?,
            role: row.try_get::<String, _>("role")?.parse().map_err(|_| damaged("key"))?,
            grants: grants.map(|grants| from_json("key", grants.as_bytes())).transpose()?,
            valid: row.try_get::<i64, _>("valid")? != 0,
            made_by_server: row.try_get::<i64, _>("made_by_server")? != 0,
            created_at: row.try_get("created_at")?,
            expires_at: row.try_get("expires_at")?,
            last_used: row.try_get("last_used")?,
        })
    }
}

impl Store {
    /// The key that has this value, or had it before its last rotation.
    pub(crate) async fn key_by_hash(&self, hash: &[u8]) -> Result<Option<StoredKey>, Error> {
        let query =
            sqlx::query("SELECT * FROM api_keys WHERE hash = $1 OR old_hash = $1").bind(hash);
        let row = query.fetch_optional(&self.database.readers).await?;
        row.as_ref().map(StoredKey::from_row).transpose()
    }

    pub(crate) async fn key(&self, project_id: &str, id: i64) -> Result<StoredKey, Error> {
        let query = sqlx::query("SELECT * FROM api_keys WHERE project_id = $1 AND id = $2");
        let row = query.bind(project_id).bind(id).fetch_optional(&self.database.readers).await?;
        StoredKey::from_row(&row.ok_or(Error::NotFound("API key"))?)
    }

    /// Newest first.
    pub(crate) async fn keys(&self, project_id: &str) -> Result<Vec<StoredKey>, Error> {
        let query = sqlx::query("SELECT * FROM api_keys WHERE project_id = $1 ORDER BY id DESC");
        let rows = query.bind(project_id).fetch_all(&self.database.readers).await?;
        rows.iter().map(StoredKey::from_row).collect()
    }

    pub(crate) async fn operator_keys(&self) -> Result<Vec<StoredKey>, Error> {
        let query = sqlx::query("SELECT * FROM api_keys WHERE role = 'operator'");
        query.fetch_all(&self.database.readers).await?.iter().map(StoredKey::from_row).collect()
    }

    /// No replica holds these times in memory, so this needs no [`Write`].
    pub(crate) async fn note_key_uses(&self, times: BTreeMap<i64, i64>) -> Result<(), Error> {
        let mut transaction = self.database.log_writer.begin().await?;
        for (id, time) in times {
            let query = sqlx::query("UPDATE api_keys SET last_used = $2 WHERE id = $1");
            query.bind(id).bind(time).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}

impl Write<'_> {
    /// Inserts it, or replaces the one with its id.
    pub(crate) async fn put_key(&mut self, key: &StoredKey) -> Result<(), Error> {
        let old = key.old_value.as_ref();
        sqlx::query(
            "INSERT INTO api_keys (id, project_id, made_by_server, created_at, hash, mask, name, \
             role, grants, valid, expires_at, rate, old_hash, old_mask, old_until) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) \
             ON CONFLICT (id) DO UPDATE SET hash = $5, mask = $6, name = $7, role = $8, \
             grants = $9, valid = $10, expires_at = $11, rate = $12, old_hash = $13, \
             old_mask = $14, old_until = $15",
        )
        .bind(key.id)
        .bind(&key.project_id)
        .bind(i64::from(key.made_by_server))
        .bind(key.created_at)
        .bind(key.hash.to_vec())
        .bind(&key.mask)
        .bind(&key.name)
        .bind(key.role.to_string())
        .bind(key.grants.as_ref().map(to_json))
        .bind(i64::from(key.valid))
        .bind(key.expires_at)
        .bind(key.rate.map(|rate| rate.to_string()))
        .bind(old.map(|old| old.hash.to_vec()))
        .bind(old.map(|old| old.mask.clone()))
        .bind(old.map(|old| old.until))
        .execute(&mut *self.transaction)
        .await?;
        Ok(())
    }

    pub(crate) async fn delete_key(&mut self, id: i64) -> Result<(), Error> {
        for statement in [
            "DELETE FROM api_keys WHERE id = $1",
            "DELETE FROM client_sessions WHERE key_id = $1",
            "DELETE FROM ended_sessions WHERE subject_id = $1",
        ] {
            sqlx::query(statement).bind(id).execute(&mut *self.transaction).await?;
        }
        self.delete_upstream_sign_ins(id).await?;
        self.delete_sign_ins(id, None).await
    }
}
