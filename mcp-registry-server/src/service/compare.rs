//! Tells an import whether a stored server differs, without showing its write-only secrets.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use mcp_core::registry::{McpServerComparison, McpServerUpdate};
use parking_lot::Mutex;

use super::{Principal, Registry, standing::Sent};
use crate::Error;

impl Registry {
    /// What an update would change, write-only values included. It stores nothing. For editors.
    pub async fn compare_server(
        &self,
        who: &Principal,
        id: &str,
        update: McpServerUpdate,
    ) -> Result<McpServerComparison, Error> {
        let old = self.server(who, id).await?;
        let sent = Sent::new(who.role(), &update);
        let settings = old.settings.merge(update, &self.0.config.input_limits)?;
        let changed_fields = old.settings.changed_fields(&settings);
        if sent.has_secret() {
            let wrong = changed_fields.iter().any(|field| field == "env" || field == "authConfig");
            self.0.wrong_guesses.admit(id, wrong)?;
        }
        Ok(McpServerComparison { changed_fields })
    }
}

/// Keeps comparisons from becoming a way to guess a write-only secret.
#[derive(Default)]
pub(super) struct WrongGuesses(Mutex<Option<(Instant, HashMap<String, u32>)>>);

impl WrongGuesses {
    const PER_MINUTE: u32 = 10;

    fn admit(&self, server_id: &str, is_wrong: bool) -> Result<(), Error> {
        let mut minute = self.0.lock();
        minute.take_if(|(began, _)| began.elapsed() >= Duration::from_secs(60));
        let (_, counts) = minute.get_or_insert_with(|| (Instant::now(), HashMap::new()));
        if counts.get(server_id).is_some_and(|count| *count >= Self::PER_MINUTE) {
            let limit = Self::PER_MINUTE;
            return Err(Error::Busy(format!(
                "over the limit of {limit} differing secrets a minute for this server; wait a minute"
            )));
        }
        if is_wrong {
            *counts.entry(server_id.into()).or_default() += 1;
        }
        Ok(())
    }
}
