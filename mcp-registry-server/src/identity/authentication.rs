//! Finds the subject behind a key, from memory once it has been seen, and ends it when it is revoked.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use mcp_core::{Secret, registry::Role, text::error_chain};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::{Identity, Principal, Subject};
use crate::{
    Error, OpenError,
    store::{Cache, Change, Changes, now},
};

const MIN_OPERATOR_KEY_CHARS: usize = 32;
const LAST_USED_STEP_MS: i64 = 60_000;

#[derive(Default)]
pub(super) struct Known {
    /// Rises with each change, which makes a read that began before it unfit to keep.
    generation: u64,
    by_credential: HashMap<[u8; 32], Arc<Subject>>,
    /// By subject id. They outlast edits of the subject, as its running calls do.
    revocations: HashMap<i64, Revocation>,
    /// Projects that operators have acted in.
    projects: HashSet<Arc<str>>,
}

struct Revocation {
    project_id: String,
    token: CancellationToken,
}

impl Known {
    fn revoke(&mut self, is_revoked: impl Fn(i64, &str) -> bool) {
        self.by_credential.retain(|_, subject| !is_revoked(subject.id, &subject.project_id));
        let revoked = self.revocations.extract_if(|id, it| is_revoked(*id, &it.project_id));
        revoked.for_each(|(_, revocation)| revocation.token.cancel());
    }
}

impl Cache for Identity {
    fn forget(&self, change: &Change) {
        let known = &mut *self.known.write();
        match change {
            Change::Server { .. } | Change::Project { .. } => return,
            Change::Key { id } => known.by_credential.retain(|_, subject| subject.id != *id),
            Change::Revoked { id } => known.revoke(|subject_id, _| subject_id == *id),
            Change::ProjectDeleted { id } => {
                known.projects.remove(id.as_str());
                known.revoke(|_, project_id| project_id == id);
            }
            Change::Everything => {
                known.projects.clear();
                known.by_credential.clear();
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

    /// The same subject with the rights that it has now, for a request that lasts.
    pub async fn reauthenticate(&self, who: &Principal) -> Result<Principal, Error> {
        self.authenticate_hash(who.subject.credential, Some(who.project_id())).await
    }

    pub(super) async fn authenticate_hash(
        &self,
        credential: [u8; 32],
        project_id: Option<&str>,
    ) -> Result<Principal, Error> {
        self.store.check_ready().await?;
        let configured = self.configured.as_ref().filter(|it| it.credential == credential).cloned();
        let subject = match configured
            .or_else(|| self.known.read().by_credential.get(&credential).cloned())
        {
            Some(subject) => subject,
            None => self.store.unless_lost(self.read_subject(credential)).await?,
        };
        let now = now();
        if subject.expires_at.is_some_and(|end| end <= now) {
            return Err(Error::Unauthorized("this API key has expired"));
        }
        if now.saturating_sub(subject.last_used.load(Relaxed)) >= LAST_USED_STEP_MS {
            subject.last_used.store(now, Relaxed);
            self.uses.lock().insert(subject.id, now);
        }
        let project_id = match (subject.role, project_id) {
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
        Ok(Principal { subject, project_id })
    }

    async fn read_subject(&self, credential: [u8; 32]) -> Result<Arc<Subject>, Error> {
        loop {
            let generation = self.known.read().generation;
            let key = self.store.key_by_hash(&credential).await?;
            let key = key.ok_or(Error::Unauthorized("this API key is not known"))?;
            if !key.valid {
                return Err(Error::Unauthorized("this API key has been deactivated"));
            }
            let mut known = self.known.write();
            // Otherwise it may have been revoked since the read, and nothing would end its calls.
            if known.generation == generation {
                let revocation = known.revocations.entry(key.id).or_insert_with(|| Revocation {
                    project_id: key.project_id.clone(),
                    token: CancellationToken::new(),
                });
                let subject = Arc::new(Subject::of_key(key, credential, revocation.token.clone()));
                known.by_credential.insert(credential, subject.clone());
                return Ok(subject);
            }
        }
    }

    async fn existing_project(&self, id: &str) -> Result<Arc<str>, Error> {
        let generation = {
            let known = self.known.read();
            if let Some(id) = known.projects.get(id) {
                return Ok(id.clone());
            }
            known.generation
        };
        let id = Arc::<str>::from(self.store.unless_lost(self.store.project(id)).await?.id);
        let mut known = self.known.write();
        if known.generation == generation {
            known.projects.insert(id.clone());
        }
        Ok(id)
    }

    /// When anything may have changed, only the database can say who was revoked.
    pub(super) async fn catch_missed_revocations(self: Arc<Self>, mut changes: Changes<Change>) {
        loop {
            if changes.next().await != Change::Everything {
                continue;
            }
            let seen = HashSet::<i64>::from_iter(self.known.read().revocations.keys().copied());
            match self.store.unless_lost(self.store.valid_key_ids()).await {
                Ok(valid) => {
                    self.known.write().revoke(|id, _| seen.contains(&id) && !valid.contains(&id))
                }
                Err(error) => error.log_cause(),
            }
        }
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
