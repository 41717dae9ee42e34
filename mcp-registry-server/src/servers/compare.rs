//! Tells an import whether a stored server differs, without showing its write-only secrets.

use std::{num::NonZeroU32, time::Instant};

use governor::{Quota, RateLimiter, middleware::StateInformationMiddleware};
use mcp_core::registry::{McpServerComparison, McpServerUpdate, ServerSettings};
use quick_cache::sync::Cache;

use super::{Server, Servers, secret_binding::has_client_secret};
use crate::{Error, identity::Principal};

const WRONG_GUESSES_A_MINUTE: NonZeroU32 = NonZeroU32::new(10).expect("it is not zero");

impl Servers {
    pub async fn compare(
        &self,
        who: &Principal,
        id: &str,
        update: McpServerUpdate,
    ) -> Result<McpServerComparison, Error> {
        let old = self.get(who, id).await?;
        old.check_settings()?;
        let settings = old.settings.merge(update.clone(), &self.input_limits)?;
        self.admit_comparison(&old, &update, &settings)?;
        Ok(McpServerComparison { changed_fields: old.settings.changed_fields(&settings) })
    }

    /// For any reply that tells whether a secret that was sent is the stored one.
    pub(super) fn admit_comparison(
        &self,
        old: &Server,
        sent: &McpServerUpdate,
        new: &ServerSettings,
    ) -> Result<(), Error> {
        if !has_client_secret(sent) && sent.env.value().is_none() {
            return Ok(());
        }
        let changed = old.settings.changed_fields(new);
        let is_wrong = changed.iter().any(|field| field == "env" || field == "authConfig");
        self.wrong_guesses.admit(old.id.clone(), is_wrong)
    }
}

/// Keeps comparisons from becoming a way to guess a write-only secret. Both parts are by server id.
pub(super) struct WrongGuesses {
    rate: governor::DefaultKeyedRateLimiter<String, StateInformationMiddleware>,
    /// Until then a right guess is refused too, or the refusal would tell it from a wrong one.
    paused_until: Cache<String, Instant>,
}

impl WrongGuesses {
    pub fn new() -> Self {
        let rate = RateLimiter::keyed(Quota::per_minute(WRONG_GUESSES_A_MINUTE)).with_middleware();
        Self { rate, paused_until: Cache::new(10_000) }
    }

    fn admit(&self, server_id: String, is_wrong: bool) -> Result<(), Error> {
        let busy = || {
            Error::Busy(format!(
                "over the limit of {WRONG_GUESSES_A_MINUTE} differing secrets a minute for this \
                 server; wait a minute"
            ))
        };
        if self.paused_until.get(&server_id).is_some_and(|end| Instant::now() < end) {
            return Err(busy());
        }
        if is_wrong {
            let left = self.rate.check_key(&server_id).map_err(|_| busy())?;
            if left.remaining_burst_capacity() == 0 {
                let pause = left.quota().burst_size_replenished_in();
                self.paused_until.insert(server_id, Instant::now() + pause);
            }
        }
        Ok(())
    }
}
