use super::{Store, Write, from_json, to_json};
use crate::{Change, Error};

/// A replica that is further behind than this drops everything instead.
const KEPT: i64 = 1000;

impl Store {
    /// The changes numbered above `seen` and up to `last`.
    pub(crate) async fn changes(&self, seen: i64, last: i64) -> Result<Vec<Change>, Error> {
        let subjects: Vec<String> = sqlx::query_scalar(
            "SELECT subject FROM changes WHERE number > $1 AND number <= $2 ORDER BY number",
        )
        .bind(seen)
        .bind(last)
        .fetch_all(&self.database.poller)
        .await?;
        // Some were trimmed, or the database was restored to an earlier state.
        if subjects.len() as i64 != last - seen {
            return Ok(vec![Change::Everything]);
        }
        subjects.iter().map(|subject| from_json("change", subject.as_bytes())).collect()
    }
}

impl Write<'_> {
    pub(super) async fn record_change(&mut self, change: &Change) -> Result<(), Error> {
        let insert = sqlx::query("INSERT INTO changes (number, subject) VALUES ($1, $2)");
        insert.bind(self.number).bind(to_json(change)).execute(&mut *self.transaction).await?;
        if self.number % KEPT == 0 {
            let trim = sqlx::query("DELETE FROM changes WHERE number <= $1");
            trim.bind(self.number - KEPT).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }
}
