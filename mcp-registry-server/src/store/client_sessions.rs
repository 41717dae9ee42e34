//! What the gateway's older clients expect their sessions to remember.

use sqlx::{Any, Transaction};

use super::{SessionChange, Store, changes, now};
use crate::Error;

/// The preferences that a subject wrote last stay.
const KEPT_PREFERENCES: i64 = 1000;
const KEPT_FOR_MS: i64 = 30 * 86_400_000;
/// A subject's ended sessions with the highest ids stay. Every session below them all counts as
/// ended, so that dropping a row brings none back. Ids rise with time.
const KEPT_ENDED: i64 = 10_000;

pub(crate) struct SessionRow {
    pub has_ended: bool,
    /// JSON, if the client has set any.
    pub preferences: Option<String>,
}

/// Like a [`Write`](super::Write), under a lock that only the gateway's clients share.
pub(crate) struct SessionWrite {
    pub(super) transaction: Transaction<'static, Any>,
    number: i64,
}

impl Store {
    pub(crate) async fn client_session(
        &self,
        subject_id: i64,
        id: &str,
    ) -> Result<SessionRow, Error> {
        let query = sqlx::query_as(
            "SELECT (SELECT preferences FROM client_sessions WHERE id = $2), \
             (SELECT count(*) FROM ended_sessions WHERE subject_id = $1 AND id = $3), \
             (SELECT count(*) FROM ended_sessions WHERE subject_id = $1 AND id > $3)",
        );
        let query = query.bind(subject_id).bind(id).bind(id.as_bytes());
        let (preferences, ended, ended_later): (_, i64, i64) =
            query.fetch_one(&self.database.readers).await?;
        Ok(SessionRow { has_ended: ended > 0 || ended_later >= KEPT_ENDED, preferences })
    }

    pub(crate) async fn begin_session_write(&self) -> Result<SessionWrite, Error> {
        self.database.check_present()?;
        let mut transaction = self.database.log_writer.begin().await?;
        let lock = "UPDATE session_counter SET last_change = last_change + 1 RETURNING last_change";
        let number = sqlx::query_scalar(lock).fetch_one(&mut *transaction).await?;
        Ok(SessionWrite { transaction, number })
    }
}

impl SessionWrite {
    pub(crate) async fn set_preferences(
        &mut self,
        subject_id: i64,
        id: &str,
        preferences: &str,
    ) -> Result<(), Error> {
        let put = sqlx::query(
            "INSERT INTO client_sessions (id, key_id, updated_at, preferences) \
             VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET updated_at = $3, preferences = $4",
        );
        let put = put.bind(id).bind(subject_id).bind(now()).bind(preferences);
        put.execute(&mut *self.transaction).await?;
        let trim = sqlx::query(
            "DELETE FROM client_sessions WHERE key_id = $1 AND updated_at <= \
             coalesce((SELECT updated_at FROM client_sessions WHERE key_id = $1 \
             ORDER BY updated_at DESC LIMIT 1 OFFSET $2), $3)",
        );
        let trim = trim.bind(subject_id).bind(KEPT_PREFERENCES).bind(now() - KEPT_FOR_MS);
        trim.execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub(crate) async fn end_session(&mut self, subject_id: i64, id: &str) -> Result<(), Error> {
        let insert = sqlx::query(
            "INSERT INTO ended_sessions (subject_id, id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        insert.bind(subject_id).bind(id.as_bytes()).execute(&mut *self.transaction).await?;
        let trim = sqlx::query(
            "DELETE FROM ended_sessions WHERE subject_id = $1 AND id <= (SELECT id \
             FROM ended_sessions WHERE subject_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)",
        );
        trim.bind(subject_id).bind(KEPT_ENDED).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Every replica hears of it at its next poll, this one too.
    pub(crate) async fn commit(mut self, change: &SessionChange) -> Result<(), Error> {
        changes::append(&mut self.transaction, "session_changes", self.number, change).await?;
        Ok(self.transaction.commit().await?)
    }
}
