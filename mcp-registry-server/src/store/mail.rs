//! Messages between replicas. They hold what people have typed, so they are encrypted and short-lived.

use super::{SessionChange, Store, now};
use crate::Error;

const KEPT_FOR_MS: i64 = 60_000;

impl Store {
    /// An address takes one message.
    pub(crate) async fn send_mail(&self, address: &str, message: &str) -> Result<(), Error> {
        let sealed = self.cipher.seal(address, message.as_bytes());
        let mut write = self.begin_session_write().await?;
        let insert = sqlx::query(
            "INSERT INTO mail (address, sealed, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        insert.bind(address).bind(sealed).bind(now()).execute(&mut *write.transaction).await?;
        write.commit(&SessionChange::Mail { address: address.into() }).await
    }

    pub(crate) async fn take_mail(&self, address: &str) -> Result<Option<Vec<u8>>, Error> {
        let query = sqlx::query_scalar("DELETE FROM mail WHERE address = $1 RETURNING sealed")
            .bind(address);
        let sealed: Option<Vec<u8>> = query.fetch_optional(&self.database.log_writer).await?;
        Ok(sealed.and_then(|sealed| self.cipher.open(address, &sealed)))
    }

    pub(crate) async fn delete_old_mail(&self) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM mail WHERE created_at < $1").bind(now() - KEPT_FOR_MS);
        query.execute(&self.database.log_writer).await?;
        Ok(())
    }
}
