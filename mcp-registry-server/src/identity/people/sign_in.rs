//! Signs a person in when their browser returns from the provider.

use mcp_core::{Secret, registry::Door};
use sha2::{Digest, Sha256};

use super::{Attempt, Provider, end_access, provider::ProviderError};
use crate::{
    Error,
    identity::{Identity, SIGN_IN_SECONDS},
    store::{Account, Actor, Change, Event, Profile, StoredPerson, now, random_bytes},
};

impl From<ProviderError> for Error {
    fn from(error: ProviderError) -> Self {
        tracing::warn!(cause = %error, "a person cannot sign in");
        match error {
            ProviderError::Refused => Self::Conflict("this sign-in has expired; start it again"),
            ProviderError::Failed(_) => Self::Provider(error.to_string()),
        }
    }
}

impl StoredPerson {
    pub(super) fn event(&self, action: &'static str, door: Door) -> Event {
        let actor =
            Actor { id: Some(self.id), name: self.account.profile.name.as_str().into(), door };
        Event::new(&self.project_id, actor, action, self.target())
    }
}

impl Identity {
    pub(crate) fn provider(&self) -> Result<&Provider, Error> {
        self.provider.as_ref().ok_or(Error::NotFound("identity provider"))
    }

    /// Exchanges the provider's code for a console ticket. The person gets `project_id` if a group there
    /// lists them, and otherwise the first project that does.
    pub(crate) async fn sign_in_person(
        &self,
        attempt: &Attempt<'_>,
        code: &str,
        project_id: Option<&str>,
        origin: &str,
    ) -> Result<Secret, Error> {
        let provider = self.provider()?;
        let (profile, refresh_token) = provider.redeem(attempt, code).await?;
        let projects = self.projects_listing(&profile).await?;
        let project =
            projects.iter().find(|(id, _)| Some(&**id) == project_id).or(projects.first());
        let name = profile.name.clone();
        let person = self
            .record_sign_in(provider, profile, refresh_token, project.map(|(id, _)| &**id))
            .await?;
        let person = person.ok_or_else(|| {
            Error::Forbidden(format!(
                "you are signed in as {name}, but belong to no group here; ask an operator to add you to one"
            ))
        })?;
        let event = person.event("person.sign_in", Door::Console);
        self.issue_ticket(person.id, person.credential, origin, event).await
    }

    /// Someone who has never been in a group leaves no row.
    async fn record_sign_in(
        &self,
        provider: &Provider,
        profile: Profile,
        refresh_token: Option<Secret>,
        project_id: Option<&str>,
    ) -> Result<Option<StoredPerson>, Error> {
        let id = hex::encode(Sha256::digest(format!("{} {}", provider.issuer(), profile.subject)));
        let mut write = self.store.begin().await?;
        let (earlier, mut people) =
            (self.store.account(&id).await?, self.store.people_of_account(&id).await?);
        let (mut changes, mut events) = (Vec::new(), Vec::new());
        match earlier {
            None if project_id.is_none() => return Ok(None),
            Some(Account { disabled: true, .. }) => {
                return Err(Error::Forbidden(
                    "an operator has disabled your access to this registry".into(),
                ));
            }
            // Clients whose access had run out must not come back with this sign-in.
            Some(mut lapsed) if lapsed.valid_until <= now() => {
                changes = end_access(&mut write, &mut lapsed, &people).await?;
            }
            _ => {}
        }
        let issuer = provider.issuer().into();
        let mut account = Account {
            id,
            issuer,
            profile,
            disabled: false,
            refresh_token,
            signed_in_at: now(),
            valid_until: now() + SIGN_IN_SECONDS * 1000,
            check_at: 0,
        };
        if account.refresh_token.is_some() {
            provider.confirm(&mut account);
        }
        write.put_account(&account).await?;
        for person in &people {
            self.admit_sign_in(person.id)?;
            changes.push(Change::Key { id: person.id });
            events.extend(person.update_event(&account.profile));
        }
        let existing = people.iter().position(|it| Some(&*it.project_id) == project_id);
        let person = match (existing, project_id) {
            (Some(index), _) => Some(StoredPerson { account, ..people.swap_remove(index) }),
            (None, Some(project_id)) => {
                let id = write.next_key_id().await?;
                let person = StoredPerson {
                    id,
                    project_id: project_id.into(),
                    credential: random_bytes(),
                    account,
                };
                write.insert_person(&person).await?;
                changes.push(Change::Key { id });
                events.push(
                    person
                        .event("person.create", Door::Console)
                        .changes(&(), &person.account.profile),
                );
                Some(person)
            }
            (None, None) => None,
        };
        write.commit_confirmation(changes, events).await?;
        Ok(person)
    }
}
