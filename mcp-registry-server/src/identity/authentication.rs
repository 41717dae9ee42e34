//! Finds the subject behind a key, from memory once it has been seen, and reads it again after a change.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use mcp_core::{
    Secret,
    registry::{Door, Role},
    text::error_chain,
};
use sha2::{Digest, Sha256};

use super::{Identity, Principal, Subject, rights::Rights};
use crate::{
    Error, OpenError,
    store::{Cache, Change, now},
};

const MIN_OPERATOR_KEY_CHARS: usize = 32;
pub(super) const ROTATED: Error =
    Error::Unauthorized("this API key has been rotated; use its new value");
const LAST_USED_STEP_MS: i64 = 60_000;

#[derive(Default)]
pub(super) struct SubjectCache {
    /// Rises with each change. What was read under an earlier value may be stale, and is not cached.
    generation: u64,
    by_credential: HashMap<[u8; 32], Arc<Subject>>,
    /// Projects that operators have acted in.
    projects: HashSet<Arc<str>>,
}

impl SubjectCache {
    /// Whatever these subjects have under way then asks for its rights again.
    fn outdate(&mut self, is_concerned: impl Fn(&Subject) -> bool) {
        let concerned = self.by_credential.extract_if(|_, subject| is_concerned(subject));
        concerned.for_each(|(_, subject)| subject.outdated.cancel());
    }
}

impl Cache for Identity {
    fn forget(&self, change: &Change) {
        let known = &mut *self.known.write();
        match change {
            Change::Server { .. } | Change::Project { .. } | Change::Disconnected { .. } => return,
            Change::Key { id } | Change::Revoked { id } => known.outdate(|it| it.id == *id),
            Change::Groups { project_id } => known.outdate(|it| *it.project_id == **project_id),
            Change::ProjectDeleted { id } => {
                known.projects.remove(id.as_str());
                known.outdate(|it| *it.project_id == **id);
            }
            Change::Everything => {
                known.projects.clear();
                known.outdate(|_| true);
            }
        }
        known.generation += 1;
    }
}

pub(crate) fn check_operator_key(key: Option<&Secret>) -> Result<(), OpenError> {
    if key.is_some_and(|key| key.expose().trim().chars().count() < MIN_OPERATOR_KEY_CHARS) {
        return Err(OpenError::Setting(
            "MCP_REGISTRY_OPERATOR_KEY must have 32 or more characters; \
             `openssl rand -hex 32` makes one",
        ));
    }
    Ok(())
}

/// Keys are long and random, so a fast hash is enough.
pub(super) fn hash(key: &str) -> [u8; 32] {
    Sha256::digest(key).into()
}

impl Identity {
    pub async fn authenticate(
        &self,
        key: &str,
        project_id: Option<&str>,
    ) -> Result<Principal, Error> {
        self.authenticate_hash(hash(key.trim()), project_id).await
    }

    /// The same subject with the rights that it has now. This does not count as a use.
    pub(super) async fn reauthenticate(&self, who: &Principal) -> Result<Principal, Error> {
        let subject = self.subject(who.subject.credential).await?;
        let current = self.principal(subject, Some(who.project_id())).await?;
        current.through(who.door).with_client(who.client.clone())
    }

    pub(super) async fn authenticate_hash(
        &self,
        credential: [u8; 32],
        project_id: Option<&str>,
    ) -> Result<Principal, Error> {
        self.store.check_ready().await?;
        let (subject, now) = (self.subject(credential).await?, now());
        if now.saturating_sub(subject.last_used.load(Relaxed)) >= LAST_USED_STEP_MS {
            subject.last_used.store(now, Relaxed);
            self.uses.lock().insert(subject.id, now);
        }
        self.principal(subject, project_id).await
    }

    async fn subject(&self, credential: [u8; 32]) -> Result<Arc<Subject>, Error> {
        let known = self.known.read().by_credential.get(&credential).cloned();
        let subject = match known {
            Some(subject) => subject,
            None => self.store.unless_database_down(self.read_subject(credential)).await?,
        };
        match subject.expires_at {
            Some(end) if end <= now() && subject.is_replaced => Err(ROTATED),
            Some(end) if end <= now() && subject.is_person => Err(super::people::LAPSED),
            Some(end) if end <= now() => Err(Error::Unauthorized("this API key has expired")),
            _ => Ok(subject),
        }
    }

    async fn principal(
        &self,
        subject: Arc<Subject>,
        project_id: Option<&str>,
    ) -> Result<Principal, Error> {
        let project_id = match (subject.rights.role, project_id) {
            (Role::Operator, id) => {
                self.existing_project(id.unwrap_or(&self.store.info.default_project_id)).await?
            }
            (_, Some(id)) if id != &*subject.project_id => {
                return Err(Error::Forbidden(
                    "only an operator key can act in another project".into(),
                ));
            }
            _ => subject.project_id.clone(),
        };
        Ok(Principal { subject, project_id, door: Door::Library, client: None })
    }

    async fn read_subject(&self, credential: [u8; 32]) -> Result<Arc<Subject>, Error> {
        loop {
            let generation = self.known.read().generation;
            let mut subject = self.load_subject(credential).await?;
            subject.sign_ins = self.store.upstream_sign_ins(subject.id).await?;
            let mut known = self.known.write();
            // Otherwise it may have been revoked since the read, and nothing would end its calls.
            if known.generation == generation {
                let subject = Subject { identity: self.this.clone(), ..subject };
                return Ok(known.by_credential.entry(credential).or_insert(subject.into()).clone());
            }
        }
    }

    /// What the database says that a credential stands for.
    async fn load_subject(&self, credential: [u8; 32]) -> Result<Subject, Error> {
        if self.configured == Some(credential) {
            return Ok(Subject::configured_operator(
                credential,
                &self.store.info.default_project_id,
            ));
        }
        let Some(key) = self.store.key_by_hash(&credential).await? else {
            let person = self.load_person(credential).await?;
            return person.ok_or(Error::Unauthorized("this API key is not known"));
        };
        if !key.valid {
            return Err(Error::Unauthorized("this API key has been deactivated"));
        }
        let is_replaced = key.hash != credential;
        let end = match is_replaced {
            true => Some(key.old_value.as_ref().ok_or(ROTATED)?.until),
            false => key.expires_at,
        };
        let rights = Rights::of_key(&key).with_groups(&self.store.groups_of_key(key.id).await?);
        let subject = Subject::new(key.id, credential, &key.project_id, &key.name, rights, end);
        Ok(Subject { is_replaced, last_used: key.last_used.unwrap_or(0).into(), ..subject })
    }

    async fn existing_project(&self, id: &str) -> Result<Arc<str>, Error> {
        let generation = {
            let known = self.known.read();
            if let Some(id) = known.projects.get(id) {
                return Ok(id.clone());
            }
            known.generation
        };
        let id =
            Arc::<str>::from(self.store.unless_database_down(self.store.project(id)).await?.id);
        let mut known = self.known.write();
        if known.generation == generation {
            known.projects.insert(id.clone());
        }
        Ok(id)
    }

    pub async fn save_key_uses(&self) {
        let uses = std::mem::take(&mut *self.uses.lock());
        if !uses.is_empty()
            && let Err(error) = self.store.note_key_uses(uses).await
        {
            tracing::warn!(cause = error_chain(&error), "cannot save when keys were last used");
        }
    }
}
