//! The tokens with which servers are used, and the sign-ins to them that are under way.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::{Cipher, EncryptionKey, Store, Write, name_of, now};
use crate::Error;

/// The owner of the sign-in that all callers share.
pub(crate) const EVERYONE: i64 = -1;
const MAX_PENDING_PER_SUBJECT: i64 = 50;

/// One sign-in to a server, without its tokens.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct UpstreamSignIn {
    pub id: i64,
    pub server_id: String,
    pub owner_id: i64,
    pub destination: String,
}

type Row = (i64, String, i64, String);

impl UpstreamSignIn {
    fn from_row((id, server_id, owner_id, destination): Row) -> Self {
        Self { id, server_id, owner_id, destination }
    }

    /// Tokens that are moved to another server, owner or URL cannot be decrypted.
    fn sealing_id(&self) -> String {
        format!("tokens {} {} {}", self.server_id, self.owner_id, self.destination)
    }
}

fn state_hash(state: &str) -> String {
    hex::encode(Sha256::digest(state))
}

impl Store {
    /// By server id.
    pub(crate) async fn upstream_sign_ins(
        &self,
        owner_id: i64,
    ) -> Result<HashMap<String, UpstreamSignIn>, Error> {
        let query =
            "SELECT id, server_id, owner_id, destination FROM upstream_tokens WHERE owner_id = $1";
        let rows: Vec<Row> =
            sqlx::query_as(query).bind(owner_id).fetch_all(&self.database.readers).await?;
        Ok(rows.into_iter().map(|row| (row.1.clone(), UpstreamSignIn::from_row(row))).collect())
    }

    /// `None` if the sign-in has been ended or replaced, or is damaged.
    pub(crate) async fn upstream_tokens(
        &self,
        of: &UpstreamSignIn,
    ) -> Result<Option<Vec<u8>>, Error> {
        let query =
            sqlx::query_scalar("SELECT sealed FROM upstream_tokens WHERE id = $1").bind(of.id);
        let sealed: Option<Vec<u8>> = query.fetch_optional(&self.database.readers).await?;
        Ok(sealed.and_then(|sealed| self.cipher.open(&of.sealing_id(), &sealed)))
    }

    /// It never brings back a sign-in that has ended, nor writes under a key that has been rotated.
    pub(crate) async fn save_upstream_tokens(
        &self,
        of: &UpstreamSignIn,
        tokens: &[u8],
    ) -> Result<(), Error> {
        let query = sqlx::query(
            "UPDATE upstream_tokens SET sealed = $2 WHERE id = $1 \
             AND EXISTS (SELECT 1 FROM registry WHERE key_fingerprint = $3)",
        );
        let query = query.bind(of.id).bind(self.cipher.seal(&of.sealing_id(), tokens));
        query.bind(self.key.fingerprint().to_vec()).execute(&self.database.log_writer).await?;
        Ok(())
    }

    /// Takes the lock on a sign-in until a time, or moves the end of one's own lock. `false` if someone
    /// else has it. A sign-in that is gone needs none.
    pub(crate) async fn lock_upstream_tokens(
        &self,
        id: i64,
        holder: &str,
        until: i64,
    ) -> Result<bool, Error> {
        let query = sqlx::query(
            "UPDATE upstream_tokens SET lock_holder = $2, locked_until = $3 \
             WHERE id = $1 AND (lock_holder = $2 OR locked_until <= $4)",
        );
        let query = query.bind(id).bind(holder).bind(until).bind(now());
        if query.execute(&self.database.log_writer).await?.rows_affected() > 0 {
            return Ok(true);
        }
        let exists = sqlx::query("SELECT 1 FROM upstream_tokens WHERE id = $1").bind(id);
        Ok(exists.fetch_optional(&self.database.readers).await?.is_none())
    }

    /// Also drops what has expired, and the oldest of a subject that has too many.
    pub(crate) async fn insert_pending_sign_in(
        &self,
        state: &str,
        subject_id: i64,
        expires_at: i64,
        content: &[u8],
    ) -> Result<(), Error> {
        let (writer, hash) = (&self.database.log_writer, state_hash(state));
        let prune = sqlx::query(
            "DELETE FROM pending_sign_ins WHERE expires_at <= $1 OR (subject_id = $2 AND expires_at < (\
             SELECT expires_at FROM pending_sign_ins WHERE subject_id = $2 \
             ORDER BY expires_at DESC LIMIT 1 OFFSET $3))",
        );
        prune.bind(now()).bind(subject_id).bind(MAX_PENDING_PER_SUBJECT).execute(writer).await?;
        let insert = sqlx::query(
            "INSERT INTO pending_sign_ins (state_hash, subject_id, expires_at, sealed) VALUES ($1, $2, $3, $4)",
        );
        let insert = insert.bind(&hash).bind(subject_id).bind(expires_at);
        insert.bind(self.cipher.seal(&hash, content)).execute(writer).await?;
        Ok(())
    }

    /// Each can be taken once.
    pub(crate) async fn take_pending_sign_in(&self, state: &str) -> Result<Option<Vec<u8>>, Error> {
        let query = "DELETE FROM pending_sign_ins WHERE state_hash = $1 AND expires_at > $2 RETURNING sealed";
        let hash = state_hash(state);
        let query = sqlx::query_scalar(query).bind(&hash).bind(now());
        let sealed: Vec<Vec<u8>> = query.fetch_all(&self.database.log_writer).await?;
        Ok(sealed.first().and_then(|sealed| self.cipher.open(&hash, sealed)))
    }
}

impl Write<'_> {
    /// Replaces the owner's earlier sign-in to that server.
    pub(crate) async fn put_upstream_sign_in(
        &mut self,
        new: &UpstreamSignIn,
        signed_in_by: i64,
        tokens: &[u8],
    ) -> Result<(), Error> {
        self.delete_upstream_sign_in(&new.server_id, new.owner_id).await?;
        sqlx::query(
            "INSERT INTO upstream_tokens (id, server_id, owner_id, destination, sealed, signed_in_by, \
             locked_until) VALUES ($1, $2, $3, $4, $5, $6, 0)",
        )
        .bind(new.id)
        .bind(&new.server_id)
        .bind(new.owner_id)
        .bind(&new.destination)
        .bind(self.store.cipher.seal(&new.sealing_id(), tokens))
        .bind(signed_in_by)
        .execute(&mut *self.transaction)
        .await?;
        Ok(())
    }

    /// Whether there was one.
    pub(crate) async fn delete_upstream_sign_in(
        &mut self,
        server_id: &str,
        owner_id: i64,
    ) -> Result<bool, Error> {
        let query =
            sqlx::query("DELETE FROM upstream_tokens WHERE server_id = $1 AND owner_id = $2");
        let done = query.bind(server_id).bind(owner_id).execute(&mut *self.transaction).await?;
        Ok(done.rows_affected() > 0)
    }

    pub(crate) async fn delete_upstream_sign_ins(&mut self, owner_id: i64) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM upstream_tokens WHERE owner_id = $1").bind(owner_id);
        query.execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Ends the sign-ins that a subject made for all callers, and returns their servers' ids and names.
    /// Those get a new revision, which ends the sessions that hold the tokens.
    pub(crate) async fn delete_shared_sign_ins_by(
        &mut self,
        subject_id: i64,
    ) -> Result<Vec<(String, String)>, Error> {
        let update = sqlx::query_as(
            "UPDATE servers SET revision = revision + 1, connected = 0 WHERE id IN (SELECT server_id \
             FROM upstream_tokens WHERE owner_id = $1 AND signed_in_by = $2) RETURNING id, sort_key",
        );
        let servers: Vec<(String, Vec<u8>)> =
            update.bind(EVERYONE).bind(subject_id).fetch_all(&mut *self.transaction).await?;
        for (id, _) in &servers {
            self.delete_upstream_sign_in(id, EVERYONE).await?;
        }
        Ok(servers.into_iter().map(|(id, key)| (id, name_of(&key))).collect())
    }

    /// Encrypts all tokens with another key. Those that cannot be decrypted stay as they are.
    pub(crate) async fn reseal_upstream_tokens(
        &mut self,
        key: &EncryptionKey,
    ) -> Result<(), Error> {
        let cipher = Cipher::new(key);
        let all = "SELECT id, server_id, owner_id, destination FROM upstream_tokens";
        let rows: Vec<Row> = sqlx::query_as(all).fetch_all(&mut *self.transaction).await?;
        for sign_in in rows.into_iter().map(UpstreamSignIn::from_row) {
            // An update locks the row, so no refresh is saved between the read and the write.
            let read = "UPDATE upstream_tokens SET id = id WHERE id = $1 RETURNING sealed";
            let sealed: Vec<u8> =
                sqlx::query_scalar(read).bind(sign_in.id).fetch_one(&mut *self.transaction).await?;
            let Some(tokens) = self.store.cipher.open(&sign_in.sealing_id(), &sealed) else {
                continue;
            };
            let write = sqlx::query("UPDATE upstream_tokens SET sealed = $2 WHERE id = $1")
                .bind(sign_in.id);
            write
                .bind(cipher.seal(&sign_in.sealing_id(), &tokens))
                .execute(&mut *self.transaction)
                .await?;
        }
        Ok(())
    }
}
