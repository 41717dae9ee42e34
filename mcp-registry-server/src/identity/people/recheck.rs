//! Asks the provider at intervals whether each person still has access, and in which groups.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use mcp_core::{Secret, registry::Door};

use super::{Provider, end_access, provider::ProviderError};
use crate::{
    Error,
    background::Background,
    identity::Identity,
    store::{Account, Change, Event, Profile, StoredPerson, now},
};

/// Access outlasts this many intervals without an answer, so a short outage signs nobody out.
const INTERVALS_WITHOUT_ANSWER: i64 = 4;
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// Longer than a check can take, so that no two replicas use the same refresh token.
const CLAIM_MS: i64 = 90_000;
const CHECKS_AT_ONCE: i64 = 16;
const DATABASE_TIMEOUT: Duration = Duration::from_secs(20);

impl Provider {
    /// Notes that the provider has just vouched for an account that can be checked again.
    pub(super) fn confirm(&self, account: &mut Account) {
        let interval = self.config.recheck_interval.as_millis() as i64;
        account.check_at = now() + interval;
        account.valid_until = now() + interval * INTERVALS_WITHOUT_ANSWER;
    }

    fn pause(&self) -> Duration {
        MAX_PAUSE.min(self.config.recheck_interval / 4)
    }
}

impl StoredPerson {
    /// The event for a change in what the provider says about them.
    pub(super) fn update_event(&self, new: &Profile) -> Option<Event> {
        let old = &self.account.profile;
        (old != new).then(|| self.event("person.update", Door::Oauth).changes(old, new))
    }
}

impl Identity {
    pub(in crate::identity) fn start_rechecks(self: &Arc<Self>, background: &Background) {
        let Some(provider) = &self.provider else { return };
        let halted = background.halted.clone();
        background.every(provider.pause(), self, move |identity| {
            let halted = halted.clone();
            async move {
                while !halted.is_cancelled()
                    && identity.recheck_some().await.inspect_err(Error::log_cause).unwrap_or(false)
                {
                }
            }
        });
    }

    /// Whether more may be due.
    async fn recheck_some(&self) -> Result<bool, Error> {
        let provider = self.provider()?;
        let claiming =
            self.store.claim_due_accounts(provider.issuer(), now() + CLAIM_MS, CHECKS_AT_ONCE);
        let due = with_timeout(claiming).await?;
        let outcomes = join_all(due.iter().map(|account| self.recheck(provider, account))).await;
        outcomes.into_iter().collect::<Result<(), _>>()?;
        Ok(due.len() as i64 == CHECKS_AT_ONCE)
    }

    async fn recheck(&self, provider: &Provider, asked: &Account) -> Result<(), Error> {
        let Some(token) = &asked.refresh_token else { return Ok(()) };
        // A new refresh token is kept even if the rest fails, since the old one may be spent.
        let (new_token, answer) = match provider.refresh(token).await {
            Ok(tokens) => (tokens.refresh_token.clone(), provider.profile(&tokens).await),
            Err(error) => (None, Err(error)),
        };
        with_timeout(self.record_answer(provider, asked, new_token, answer)).await
    }

    async fn record_answer(
        &self,
        provider: &Provider,
        asked: &Account,
        new_token: Option<Secret>,
        answer: Result<Profile, ProviderError>,
    ) -> Result<(), Error> {
        let mut write = self.store.begin().await?;
        // If the person signed in again or was disabled meanwhile, this answer is out of date.
        let current = self.store.account(&asked.id).await?;
        let Some(mut account) = current.filter(|it| it.refresh_token == asked.refresh_token) else {
            return Ok(());
        };
        let people = self.store.people_of_account(&account.id).await?;
        account.refresh_token = new_token.or(account.refresh_token);
        let mut events = Vec::new();
        match answer {
            Ok(profile) if profile.subject == account.profile.subject => {
                events.extend(people.iter().filter_map(|person| person.update_event(&profile)));
                account.profile = profile;
                provider.confirm(&mut account);
            }
            Err(error @ ProviderError::Failed(_)) => {
                tracing::warn!(cause = %error, "cannot check a person's access");
                account.check_at =
                    now() + (provider.config.recheck_interval / 15).as_millis() as i64;
            }
            _ => {
                let changes = end_access(&mut write, &mut account, &people).await?;
                let events =
                    people.iter().map(|person| person.event("person.sign_out", Door::Oauth));
                return write.commit_confirmation(changes, events.collect()).await;
            }
        }
        write.put_account(&account).await?;
        write
            .commit_confirmation(
                people.iter().map(|it| Change::Key { id: it.id }).collect(),
                events,
            )
            .await
    }
}

/// Unlike `Store::unless_database_down`, this goes on while the registry stops, so no refresh token is lost then.
async fn with_timeout<T>(queries: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let outcome = tokio::time::timeout(DATABASE_TIMEOUT, queries).await;
    outcome.map_err(|late| Error::Unavailable(late.into()))?
}
