//! No replica holds these rows in memory, so most need no [`Write`].

use super::{Event, Store, Write, now};
use crate::Error;

const MAX_PER_KEY: i64 = 1000;

impl Store {
    /// Also drops what has expired, and the oldest of a key that has too many.
    pub(crate) async fn insert_sign_in(
        &self,
        proof: &[u8],
        key_id: i64,
        origin: &str,
        expires_at: i64,
        event: Event,
    ) -> Result<(), Error> {
        let writer = &self.database.log_writer;
        let prune = sqlx::query(
            "DELETE FROM sign_ins WHERE expires_at <= $1 OR (key_id = $2 AND expires_at < (SELECT \
             expires_at FROM sign_ins WHERE key_id = $2 ORDER BY expires_at DESC LIMIT 1 OFFSET $3))",
        );
        prune.bind(now()).bind(key_id).bind(MAX_PER_KEY).execute(writer).await?;
        let insert = sqlx::query(
            "INSERT INTO sign_ins (proof, key_id, origin, expires_at) VALUES ($1, $2, $3, $4)",
        );
        let mut transaction = writer.begin().await?;
        let insert = insert.bind(proof).bind(key_id).bind(origin).bind(expires_at);
        insert.execute(&mut *transaction).await?;
        self.append_events(&mut transaction, &[event]).await?;
        Ok(transaction.commit().await?)
    }

    /// Where the browser signed in, unless that has expired.
    pub(crate) async fn sign_in_origin(&self, proof: &[u8]) -> Result<Option<String>, Error> {
        let query = "SELECT origin FROM sign_ins WHERE proof = $1 AND expires_at > $2";
        let query = sqlx::query_scalar(query).bind(proof).bind(now());
        Ok(query.fetch_optional(&self.database.readers).await?)
    }

    pub(crate) async fn delete_sign_in(&self, proof: &[u8]) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM sign_ins WHERE proof = $1").bind(proof);
        query.execute(&self.database.log_writer).await?;
        Ok(())
    }

    /// A key's hash, or what stands in its place for a person.
    pub(crate) async fn credential(&self, subject_id: i64) -> Result<Option<[u8; 32]>, Error> {
        let query = "SELECT hash FROM api_keys WHERE id = $1 \
            UNION ALL SELECT credential FROM people WHERE id = $1";
        let query = sqlx::query_scalar(query).bind(subject_id);
        let hash: Option<Vec<u8>> = query.fetch_optional(&self.database.readers).await?;
        Ok(hash.and_then(|hash| hash.try_into().ok()))
    }
}

impl Write<'_> {
    /// Gives a sign-in, if there is one, a second proof, and moves its forms there.
    pub(crate) async fn copy_sign_in(&mut self, old: &[u8], new: &[u8]) -> Result<(), Error> {
        for query in [
            "INSERT INTO sign_ins (proof, key_id, origin, expires_at) \
             SELECT $2, key_id, origin, expires_at FROM sign_ins WHERE proof = $1",
            "UPDATE submissions SET sign_in = $2 WHERE sign_in = $1",
        ] {
            sqlx::query(query).bind(old).bind(new).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    pub(crate) async fn delete_sign_ins(
        &mut self,
        key_id: i64,
        except: Option<&[u8]>,
    ) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM sign_ins WHERE key_id = $1 AND proof <> $2");
        let query = query.bind(key_id).bind(except.unwrap_or_default());
        query.execute(&mut *self.transaction).await?;
        self.delete_authorizations(key_id).await
    }
}
