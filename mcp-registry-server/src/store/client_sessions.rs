use super::{Store, Write, from_json, now, to_json};
use crate::{Error, service::Preferences};

/// Those that were written last stay.
const KEPT_FOR_A_KEY: i64 = 1000;
const KEPT_FOR_MS: i64 = 30 * 86_400_000;

impl Store {
    pub(crate) async fn preferences(&self, session_id: &str) -> Result<Preferences, Error> {
        let query = sqlx::query_scalar("SELECT preferences FROM client_sessions WHERE id = $1");
        let json: Option<String> =
            query.bind(session_id).fetch_optional(&self.database.readers).await?;
        json.map_or(Ok(Preferences::default()), |json| from_json("session", json.as_bytes()))
    }
}

impl Write<'_> {
    pub(crate) async fn set_preferences(
        &mut self,
        session_id: &str,
        key_id: i64,
        preferences: &Preferences,
    ) -> Result<(), Error> {
        let put = sqlx::query(
            "INSERT INTO client_sessions (id, key_id, updated_at, preferences) \
             VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET updated_at = $3, preferences = $4",
        );
        let put = put.bind(session_id).bind(key_id).bind(now()).bind(to_json(preferences));
        put.execute(&mut *self.transaction).await?;
        let trim = sqlx::query(
            "DELETE FROM client_sessions WHERE key_id = $1 AND updated_at <= \
             coalesce((SELECT updated_at FROM client_sessions WHERE key_id = $1 \
             ORDER BY updated_at DESC LIMIT 1 OFFSET $2), $3)",
        );
        let trim = trim.bind(key_id).bind(KEPT_FOR_A_KEY).bind(now() - KEPT_FOR_MS);
        trim.execute(&mut *self.transaction).await?;
        Ok(())
    }
}
