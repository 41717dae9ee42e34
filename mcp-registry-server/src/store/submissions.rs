//! The console forms that were sent. No replica holds these rows in memory.

use super::{Store, now};
use crate::Error;

/// For each sign-in.
const KEPT: i64 = 1000;
const KEPT_REPLIES: i64 = 20;

/// What became of a form.
pub(crate) struct StoredSubmission {
    pub created_at: i64,
    pub is_finished: bool,
    pub reply: Option<Vec<u8>>,
}

impl Store {
    /// Whether this is the first time that `id` is added.
    pub(crate) async fn add_submission(&self, id: &[u8], sign_in: &[u8]) -> Result<bool, Error> {
        let insert = sqlx::query(
            "INSERT INTO submissions (id, sign_in, created_at, is_finished) VALUES ($1, $2, $3, 0) \
             ON CONFLICT (id) DO NOTHING",
        );
        let insert = insert.bind(id).bind(sign_in).bind(now());
        Ok(insert.execute(&self.database.log_writer).await?.rows_affected() == 1)
    }

    /// Also drops the sign-in's oldest rows, and its replies from before `since`.
    pub(crate) async fn finish_submission(
        &self,
        id: &[u8],
        sign_in: &[u8],
        reply: Option<&[u8]>,
        since: i64,
    ) -> Result<(), Error> {
        let mut transaction = self.database.log_writer.begin().await?;
        // One form of a sign-in at a time, or two could each wait for a row that the other has.
        let lock =
            sqlx::query("UPDATE sign_ins SET key_id = key_id WHERE proof = $1").bind(sign_in);
        lock.execute(&mut *transaction).await?;
        let prune = sqlx::query(
            "DELETE FROM submissions WHERE sign_in = $1 AND created_at < (SELECT created_at \
             FROM submissions WHERE sign_in = $1 ORDER BY created_at DESC LIMIT 1 OFFSET $2)",
        );
        prune.bind(sign_in).bind(KEPT).execute(&mut *transaction).await?;
        let forget = sqlx::query(
            "UPDATE submissions SET reply = NULL WHERE sign_in = $1 AND reply IS NOT NULL \
             AND (created_at < $3 OR created_at < (SELECT created_at FROM submissions \
             WHERE sign_in = $1 ORDER BY created_at DESC LIMIT 1 OFFSET $2))",
        );
        forget.bind(sign_in).bind(KEPT_REPLIES).bind(since).execute(&mut *transaction).await?;
        let finish =
            sqlx::query("UPDATE submissions SET is_finished = 1, reply = $2 WHERE id = $1");
        finish.bind(id).bind(reply).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn submission(&self, id: &[u8]) -> Result<Option<StoredSubmission>, Error> {
        let query = "SELECT created_at, is_finished, reply FROM submissions WHERE id = $1";
        let row: Option<(i64, i64, Option<Vec<u8>>)> =
            sqlx::query_as(query).bind(id).fetch_optional(&self.database.readers).await?;
        Ok(row.map(|(created_at, is_finished, reply)| StoredSubmission {
            created_at,
            is_finished: is_finished != 0,
            reply,
        }))
    }
}
