use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_core::{
    Secret,
    registry::{ApiKey, InvalidInput, NewApiKey, Role, ServerGrant},
};

use super::{Change, Principal, Registry, principal::hash, rfc3339};
use crate::{
    Error,
    cipher::random_bytes,
    request_id,
    store::{StoredKey, Write, now},
};

/// Lets secret scanners recognise our keys.
const PREFIX: &str = "mcpr_";
const MAX_DAYS: u32 = 36_500;
const DAY_MS: i64 = 86_400_000;

#[derive(PartialEq)]
pub(super) enum Issuer {
    Operator,
    Server,
}

impl Registry {
    /// A project's keys, newest first and masked. For operators.
    pub async fn list_keys(&self, who: &Principal, project_id: &str) -> Result<Vec<ApiKey>, Error> {
        self.project(who, project_id).await?;
        let mut keys = Vec::new();
        for stored in self.0.store.keys(project_id).await? {
            keys.push(self.show_key(stored).await?);
        }
        Ok(keys)
    }

    /// One key, masked. For operators.
    pub async fn key(&self, who: &Principal, project_id: &str, id: i64) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        self.show_key(self.0.store.key(project_id, id).await?).await
    }

    /// Issues a key. This is the only time that its value is shown. For operators.
    pub async fn create_key(
        &self,
        who: &Principal,
        project_id: &str,
        mut new: NewApiKey,
    ) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        self.0.config.input_limits.check_name(&new.name)?;
        if new.expires_in_days.is_some_and(|days| !(1..=MAX_DAYS).contains(&days)) {
            let problem = format!("must be from 1 to {MAX_DAYS}; leave it out for no expiry");
            return Err(InvalidInput::new("expiresInDays", problem).into());
        }
        if let Some(grants) = &mut new.servers {
            if new.role != Some(Role::Caller) {
                return Err(
                    InvalidInput::new("servers", "can limit only a key of role `caller`").into()
                );
            }
            self.resolve_grants(project_id, grants).await?;
        }
        let mut write = self.0.store.begin().await?;
        // It may have been deleted while we waited for the lock.
        self.0.store.project(project_id).await?;
        let key = self.issue_key(&mut write, project_id, new, Issuer::Operator).await?;
        self.commit(write, Change::Key { id: key.id }).await?;
        request_id::info!(key = key.id, role = %key.role, by_key = who.key_id(), "key issued");
        Ok(key)
    }

    /// Deactivates a key, or activates it again. For operators.
    pub async fn set_key_valid(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
        valid: bool,
    ) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        let mut write = self.0.store.begin().await?;
        let stored = self.0.store.key(project_id, id).await?;
        self.check_an_operator_remains(|key| key.id == id && !valid).await?;
        write.set_key_valid(id, valid).await?;
        self.commit(write, Change::Key { id }).await?;
        request_id::info!(key = id, valid, by_key = who.key_id(), "key updated");
        self.show_key(StoredKey { valid, ..stored }).await
    }

    /// Revokes a key for good. For operators.
    pub async fn delete_key(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
    ) -> Result<(), Error> {
        self.project(who, project_id).await?;
        let mut write = self.0.store.begin().await?;
        self.0.store.key(project_id, id).await?;
        self.check_an_operator_remains(|key| key.id == id).await?;
        write.delete_key(id).await?;
        self.commit(write, Change::Key { id }).await?;
        request_id::info!(key = id, by_key = who.key_id(), "key deleted");
        Ok(())
    }

    /// Makes an operator key if there is none, neither configured nor stored. Show it: it is not kept.
    pub async fn first_operator_key(&self) -> Result<Option<Secret>, Error> {
        let store = &self.0.store;
        if self.0.config.operator_key.is_some() || !store.operator_keys().await?.is_empty() {
            return Ok(None);
        }
        let write = store.begin().await?;
        // Another replica may have made it while we waited for the lock.
        if !store.operator_keys().await?.is_empty() {
            return Ok(None);
        }
        self.make_operator_key(write).await.map(Some)
    }

    /// Revokes the operator key that the server made, and makes another. No route leads here.
    pub async fn replace_operator_key(&self) -> Result<Secret, Error> {
        let mut write = self.0.store.begin().await?;
        for old in self.0.store.operator_keys().await?.iter().filter(|key| key.made_by_server) {
            write.delete_key(old.id).await?;
        }
        self.make_operator_key(write).await
    }

    async fn make_operator_key(&self, mut write: Write<'_>) -> Result<Secret, Error> {
        let project_id = &self.0.store.identity.default_project_id;
        let new = NewApiKey::new("operator").role(Role::Operator);
        let key = self.issue_key(&mut write, project_id, new, Issuer::Server).await?;
        self.commit(write, Change::Everything).await?;
        Ok(key.value)
    }

    pub(super) async fn issue_key(
        &self,
        write: &mut Write<'_>,
        project_id: &str,
        new: NewApiKey,
        issuer: Issuer,
    ) -> Result<ApiKey, Error> {
        let value = format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<33>()));
        let created_at = now();
        let stored = StoredKey {
            id: write.next_key_id().await?,
            project_id: project_id.into(),
            mask: format!("{PREFIX}••••••••{}", &value[value.len() - 4..]),
            name: new.name,
            role: new.role.unwrap_or_default(),
            grants: new.servers,
            valid: true,
            made_by_server: issuer == Issuer::Server,
            created_at,
            expires_at: new.expires_in_days.map(|days| created_at + i64::from(days) * DAY_MS),
            last_used: None,
        };
        write.insert_key(&stored, &hash(&value)).await?;
        let mut key = self.show_key(stored).await?;
        key.value = value.into();
        Ok(key)
    }

    /// Refuses to remove the last way in.
    pub(super) async fn check_an_operator_remains(
        &self,
        is_removed: impl Fn(&StoredKey) -> bool,
    ) -> Result<(), Error> {
        let mut working = self.0.store.operator_keys().await?;
        working.retain(|key| key.valid && !key.has_expired());
        if self.0.config.operator_key.is_none()
            && !working.is_empty()
            && working.iter().all(is_removed)
        {
            return Err(Error::Conflict(
                "this would remove the last operator key; issue another first",
            ));
        }
        Ok(())
    }

    /// Grants hold ids, so that none passes to a later server of the same name.
    async fn resolve_grants(
        &self,
        project_id: &str,
        grants: &mut [ServerGrant],
    ) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for (position, grant) in (1..).zip(grants) {
            let invalid =
                |problem| InvalidInput::new("servers", format!("entry {position} {problem}"));
            let server = self.read_server(project_id, &grant.server).await?;
            let id = server.ok_or_else(|| invalid("names no server of this project"))?.id;
            if !seen.insert(id.clone()) {
                return Err(invalid("names the same server as an earlier one").into());
            }
            (grant.server, grant.name) = (id, None);
        }
        Ok(())
    }

    async fn show_key(&self, mut stored: StoredKey) -> Result<ApiKey, Error> {
        for grant in stored.grants.iter_mut().flatten() {
            let server = self.held_server(&stored.project_id, &grant.server).await?;
            grant.name = server.map(|server| server.settings.name.clone());
        }
        let mut key = ApiKey::default();
        key.id = stored.id;
        key.name = Some(stored.name);
        key.valid = stored.valid;
        key.value = stored.mask.into();
        key.created_at = rfc3339(stored.created_at);
        key.expires_at = stored.expires_at.map(rfc3339);
        key.last_used = stored.last_used.map(rfc3339);
        key.role = stored.role;
        key.servers = stored.grants;
        Ok(key)
    }
}
