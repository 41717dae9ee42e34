//! What all replicas together have used of each rate. Times here are nanoseconds since 1970.

use std::sync::Arc;

use super::Store;
use crate::Error;

/// The calls that one replica has admitted under one rate.
pub(crate) struct AdmittedCalls {
    pub bucket: Arc<str>,
    /// When the first of them was made.
    pub since: i64,
    /// How long the allowance takes to get them back.
    pub cost: i64,
}

impl Store {
    /// Adds all or none. They must be ordered by bucket, so that replicas cannot deadlock.
    pub(crate) async fn add_spending(&self, spending: &[AdmittedCalls]) -> Result<(), Error> {
        self.database.check_present()?;
        let mut transaction = self.database.log_writer.begin().await?;
        for AdmittedCalls { bucket, since, cost } in spending {
            let query = sqlx::query(
                "INSERT INTO rate_buckets (id, full_at) VALUES ($1, $2 + $3) ON CONFLICT (id) DO UPDATE \
                 SET full_at = $3 + CASE WHEN rate_buckets.full_at > $2 THEN rate_buckets.full_at ELSE $2 END",
            );
            query.bind(&**bucket).bind(since).bind(cost).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// The buckets that are not full at `time`, and when each will be.
    pub(crate) async fn used_buckets(&self, time: i64) -> Result<Vec<(String, i64)>, Error> {
        let query = sqlx::query_as("SELECT id, full_at FROM rate_buckets WHERE full_at > $1");
        Ok(query.bind(time).fetch_all(&self.database.readers).await?)
    }

    pub(crate) async fn delete_buckets_full_at(&self, time: i64) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM rate_buckets WHERE full_at <= $1").bind(time);
        query.execute(&self.database.log_writer).await?;
        Ok(())
    }
}
