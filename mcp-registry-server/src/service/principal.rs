//! Who is asking.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use mcp_core::{Secret, ToolFilter, registry::Role, text::error_chain};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Registry;
use crate::{
    Error, OpenError,
    store::{StoredKey, now},
};

const MIN_OPERATOR_KEY_CHARS: usize = 32;
const LAST_USED_STEP_MS: i64 = 60_000;
static ALL_TOOLS: ToolFilter =
    ToolFilter { allowed: None, denied: std::collections::BTreeSet::new() };

/// A working key, and the project in which it acts. Good for one request. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Principal {
    key: Arc<Key>,
    /// Set for an operator, who is not tied to the key's own project.
    acting_in: Option<Arc<str>>,
}

/// A key as memory holds it.
#[derive(Debug)]
pub(super) struct Key {
    pub id: i64,
    pub project_id: String,
    name: String,
    role: Role,
    /// By server id.
    grants: Option<HashMap<String, ToolFilter>>,
    valid: bool,
    expires_at: Option<i64>,
    last_used: AtomicI64,
}

impl From<StoredKey> for Key {
    fn from(stored: StoredKey) -> Self {
        let grants = stored.grants.map(|grants| {
            let filters = grants.into_iter();
            filters.map(|g| (g.server, g.tools.map(ToolFilter::only).unwrap_or_default())).collect()
        });
        Self {
            id: stored.id,
            project_id: stored.project_id,
            name: stored.name,
            role: stored.role,
            grants,
            valid: stored.valid,
            expires_at: stored.expires_at,
            last_used: stored.last_used.unwrap_or(0).into(),
        }
    }
}

impl Principal {
    /// The key's id: 0 for the operator key from the configuration.
    pub fn key_id(&self) -> i64 {
        self.key.id
    }

    /// The key's name.
    pub fn key_name(&self) -> &str {
        &self.key.name
    }

    /// What the key may do.
    pub fn role(&self) -> Role {
        self.key.role
    }

    /// The project in which it acts.
    pub fn project_id(&self) -> &str {
        self.acting_in.as_deref().unwrap_or(&self.key.project_id)
    }

    /// The tools of a server that the key is limited to, or `None` if it may not use that server.
    pub fn grant(&self, server_id: &str) -> Option<&ToolFilter> {
        self.key.grants.as_ref().map_or(Some(&ALL_TOOLS), |grants| grants.get(server_id))
    }

    /// Whether an operator chose the key's servers one by one.
    pub(crate) fn has_chosen_servers(&self) -> bool {
        self.key.grants.is_some()
    }

    pub(crate) fn require(&self, role: Role) -> Result<(), Error> {
        if self.role() >= role {
            return Ok(());
        }
        let held = self.role();
        Err(Error::Forbidden(format!("this needs a key of role `{role}`; this one's is `{held}`")))
    }
}

pub(super) struct Authenticator {
    /// The hash of the configured operator key, which the database never sees.
    pub(super) configured_hash: Option<[u8; 32]>,
    configured_key: OnceLock<Arc<Key>>,
    /// When keys were used, by id, until it is saved.
    uses: Mutex<HashMap<i64, i64>>,
}

impl Authenticator {
    pub(super) fn new(operator_key: Option<&Secret>) -> Result<Self, OpenError> {
        let operator_key = operator_key.map(|key| key.expose().trim());
        if operator_key.is_some_and(|key| key.chars().count() < MIN_OPERATOR_KEY_CHARS) {
            return Err(OpenError::Setting(
                "MCP_REGISTRY_OPERATOR_KEY must have 32 or more characters; \
                 `openssl rand -hex 32` makes one",
            ));
        }
        let configured_hash = operator_key.map(hash);
        Ok(Self { configured_hash, configured_key: OnceLock::new(), uses: Mutex::default() })
    }
}

/// Keys are long and random, so a fast hash is enough.
pub(super) fn hash(key: &str) -> [u8; 32] {
    Sha256::digest(key).into()
}

impl Registry {
    /// Checks a key. An operator's acts in `project_id`, or else in the default project.
    ///
    /// A key that was seen before costs no query. Fails if the database has been out of reach for
    /// a second, since the key may have been revoked meanwhile.
    pub async fn authenticate(
        &self,
        key: &str,
        project_id: Option<&str>,
    ) -> Result<Principal, Error> {
        self.authenticate_hash(hash(key.trim()), project_id).await
    }

    pub(super) async fn authenticate_hash(
        &self,
        hash: [u8; 32],
        project_id: Option<&str>,
    ) -> Result<Principal, Error> {
        self.check_ready().await?;
        let key = self.find_key(hash).await?;
        let key = key.ok_or(Error::Unauthorized("this API key is not known"))?;
        let now = now();
        if !key.valid {
            return Err(Error::Unauthorized("this API key has been deactivated"));
        }
        if key.expires_at.is_some_and(|end| end <= now) {
            return Err(Error::Unauthorized("this API key has expired"));
        }
        if now.saturating_sub(key.last_used.load(Relaxed)) >= LAST_USED_STEP_MS {
            key.last_used.store(now, Relaxed);
            self.0.authenticator.uses.lock().insert(key.id, now);
        }

        let default = &self.0.store.identity.default_project_id;
        let home = if key.role == Role::Operator { default } else { &key.project_id };
        let project_id = project_id.unwrap_or(home);
        if project_id != home && key.role != Role::Operator {
            return Err(Error::Forbidden("only an operator key can act in another project".into()));
        }
        self.hold_project(project_id).await?;
        let acting_in = (project_id != key.project_id).then(|| project_id.into());
        Ok(Principal { key, acting_in })
    }

    async fn find_key(&self, hash: [u8; 32]) -> Result<Option<Arc<Key>>, Error> {
        let (authenticator, cache) = (&self.0.authenticator, &self.0.cache);
        if authenticator.configured_hash == Some(hash) {
            return Ok(Some(
                authenticator.configured_key.get_or_init(|| self.configured_key()).clone(),
            ));
        }
        if let Some(key) = cache.read().keys.get(&hash) {
            return Ok(Some(key.clone()));
        }
        let generation = cache.generation();
        let stored = Box::pin(self.0.store.key_by_hash(&hash)).await?;
        let key = stored.map(|stored| Arc::new(Key::from(stored)));
        cache.keep(generation, |held| held.keys.extend(key.clone().map(|key| (hash, key))));
        Ok(key)
    }

    fn configured_key(&self) -> Arc<Key> {
        Arc::new(Key {
            id: 0,
            project_id: self.0.store.identity.default_project_id.clone(),
            name: "configured operator key".into(),
            role: Role::Operator,
            grants: None,
            valid: true,
            expires_at: None,
            // It has no row in which a use could be saved.
            last_used: i64::MAX.into(),
        })
    }

    /// Checks that the project exists, and makes room for its servers in memory.
    async fn hold_project(&self, id: &str) -> Result<(), Error> {
        let cache = &self.0.cache;
        if !cache.read().projects.contains_key(id) {
            let generation = cache.generation();
            let project = Box::pin(self.0.store.project(id)).await?;
            cache.keep(generation, |held| {
                held.projects.entry(project.id).or_default();
            });
        }
        Ok(())
    }

    pub(super) async fn save_key_uses(&self) {
        let uses = std::mem::take(&mut *self.0.authenticator.uses.lock());
        if !uses.is_empty()
            && let Err(error) = self.0.store.note_key_uses(uses).await
        {
            tracing::warn!(cause = error_chain(&error), "cannot save when keys were last used");
        }
    }
}
