//! People: they sign in at the `provider`, and have exactly the rights of the groups that list them.

mod provider;
mod recheck;
mod sign_in;

use mcp_core::registry::{Group, Person, Role};

pub use self::provider::OidcConfig;
pub(crate) use self::provider::{Attempt, Provider};
use super::{Identity, Principal, Subject, rights::Rights};
use crate::{
    Error,
    store::{Account, Change, Profile, StoredPerson, Target, Write, now, rfc3339},
};

pub(super) const LAPSED: Error =
    Error::Unauthorized("this person must sign in at the identity provider again");

impl Profile {
    fn belongs_to(&self, group: &Group) -> bool {
        let is_address = |listed: &String| {
            self.email.as_ref().is_some_and(|email| match listed.strip_prefix("*@") {
                Some(domain) => email.rsplit_once('@').is_some_and(|(_, own)| own == domain),
                None => listed == email,
            })
        };
        group.claims.iter().any(|value| self.claims.contains(value))
            || group.emails.iter().any(is_address)
    }
}

impl StoredPerson {
    fn target(&self) -> Target {
        Target::new(self.id, &self.account.profile.name)
    }

    fn show(&self, groups: &[Group]) -> Person {
        let Account { profile, disabled, signed_in_at, .. } = &self.account;
        let mut person = Person::default();
        person.id = self.id;
        person.name.clone_from(&profile.name);
        person.email.clone_from(&profile.email);
        person.groups =
            groups.iter().filter(|it| profile.belongs_to(it)).map(|it| it.name.clone()).collect();
        person.disabled = *disabled;
        person.last_sign_in = rfc3339(*signed_in_at);
        person
    }
}

impl Identity {
    /// The person whose credential this is. They count only while their provider is the registry's.
    pub(super) async fn load_person(&self, credential: [u8; 32]) -> Result<Option<Subject>, Error> {
        let Some(provider) = &self.provider else { return Ok(None) };
        let Some(person) = self.store.person_by_credential(&credential).await? else {
            return Ok(None);
        };
        let Account { issuer, profile, disabled, valid_until, .. } = &person.account;
        if *disabled || issuer != provider.issuer() || *valid_until <= now() {
            return Err(LAPSED);
        }
        let groups = self.store.groups(&person.project_id).await?;
        let rights = Rights::none().with_groups(groups.iter().filter(|it| profile.belongs_to(it)));
        let subject = Subject::new(
            person.id,
            credential,
            &person.project_id,
            &profile.name,
            rights,
            Some(*valid_until),
        );
        // A person has no row in which a use could be saved.
        Ok(Some(Subject { is_person: true, last_used: i64::MAX.into(), ..subject }))
    }

    /// Whether this is a person whose access the provider's next answer can bring back.
    pub(super) async fn awaits_provider(&self, subject_id: i64) -> Result<bool, Error> {
        let Some(provider) = &self.provider else { return Ok(false) };
        Ok(self.store.person(subject_id).await?.is_some_and(|StoredPerson { account, .. }| {
            account.issuer == provider.issuer() && account.refresh_token.is_some()
        }))
    }

    pub async fn list_people(&self, who: &Principal) -> Result<Vec<Person>, Error> {
        who.require(Role::Operator)?;
        let groups = self.store.groups(who.project_id()).await?;
        let mut people = Vec::from_iter(
            self.store.people(who.project_id()).await?.iter().map(|it| it.show(&groups)),
        );
        people.sort_by_cached_key(|person| person.name.to_lowercase());
        Ok(people)
    }

    pub async fn set_person_disabled(
        &self,
        who: &Principal,
        id_or_name: &str,
        disabled: bool,
    ) -> Result<Person, Error> {
        who.require(Role::Operator)?;
        let mut write = self.store.begin().await?;
        let mut person = self.find_person(who.project_id(), id_or_name).await?;
        if person.account.disabled != disabled {
            person.account.disabled = disabled;
            let action = if disabled { "person.disable" } else { "person.enable" };
            let people = self.store.people_of_account(&person.account.id).await?;
            let mut changes = end_access(&mut write, &mut person.account, &people).await?;
            let mut events = Vec::new();
            for person @ StoredPerson { id, project_id, .. } in &people {
                let event = |action, target| who.event(action, target).in_project(project_id);
                events.push(event(action, person.target()));
                write.delete_upstream_sign_ins(*id).await?;
                // Callers must not go on acting under the account of someone who has left.
                for (id, name) in write.delete_shared_sign_ins_by(*id).await? {
                    events.push(event("server.sign_out", Target::new(&id, &name)));
                    changes.push(Change::Server {
                        project_id: project_id.clone(),
                        id,
                        names: vec![name],
                    });
                }
            }
            write.commit_all(changes, events).await?;
        }
        Ok(person.show(&self.store.groups(who.project_id()).await?))
    }

    /// An id comes first, since people may be able to choose their names.
    async fn find_person(&self, project_id: &str, id_or_name: &str) -> Result<StoredPerson, Error> {
        let mut people = self.store.people(project_id).await?;
        match people.iter().any(|it| it.id.to_string() == id_or_name) {
            true => people.retain(|it| it.id.to_string() == id_or_name),
            false => people.retain(|it| it.account.profile.name.eq_ignore_ascii_case(id_or_name)),
        }
        if people.len() > 1 {
            return Err(Error::Conflict("several people have this name; give the id"));
        }
        people.pop().ok_or(Error::NotFound("person in this project"))
    }

    /// The ids and names of the projects in which a group lists this person. Empty for a key.
    pub(crate) async fn projects_of_person(
        &self,
        who: &Principal,
    ) -> Result<Vec<(String, String)>, Error> {
        match self.store.person(who.id()).await? {
            Some(person) => self.projects_listing(&person.account.profile).await,
            None => Ok(Vec::new()),
        }
    }

    async fn projects_listing(&self, profile: &Profile) -> Result<Vec<(String, String)>, Error> {
        let groups = self.store.groups_of_all_projects().await?.into_iter();
        let mut projects = Vec::from_iter(
            groups.filter(|it| profile.belongs_to(&it.2)).map(|(id, name, _)| (id, name)),
        );
        projects.dedup();
        Ok(projects)
    }
}

/// Stores the account, and signs its people's browsers and clients out for good.
async fn end_access(
    write: &mut Write<'_>,
    account: &mut Account,
    people: &[StoredPerson],
) -> Result<Vec<Change>, Error> {
    (account.refresh_token, account.valid_until) = (None, 0);
    write.put_account(account).await?;
    for person in people {
        write.delete_sign_ins(person.id, None).await?;
    }
    Ok(people.iter().map(|person| Change::Revoked { id: person.id }).collect())
}
