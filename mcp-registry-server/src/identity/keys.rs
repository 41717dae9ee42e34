use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mcp_core::{
    Secret,
    registry::{ApiKey, InvalidInput, NewApiKey, Role, ServerGrant},
};

use super::{Identity, Principal, authentication::hash};
use crate::{
    Error, request_id,
    store::{Change, StoredKey, Write, now, random_bytes, rfc3339},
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

impl Identity {
    pub async fn list_keys(&self, who: &Principal, project_id: &str) -> Result<Vec<ApiKey>, Error> {
        self.project(who, project_id).await?;
        let mut keys = Vec::new();
        for stored in self.store.keys(project_id).await? {
            keys.push(self.show_key(stored).await?);
        }
        Ok(keys)
    }

    pub async fn key(&self, who: &Principal, project_id: &str, id: i64) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        self.show_key(self.store.key(project_id, id).await?).await
    }

    pub async fn create_key(
        &self,
        who: &Principal,
        project_id: &str,
        mut new: NewApiKey,
    ) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        self.input_limits.check_name(&new.name)?;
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
        let mut write = self.store.begin().await?;
        // It may have been deleted while we waited for the lock.
        self.store.project(project_id).await?;
        let key = self.issue_key(&mut write, project_id, new, Issuer::Operator).await?;
        write.commit(Change::Key { id: key.id }).await?;
        request_id::info!(key = key.id, role = %key.role, by_key = who.id(), "key issued");
        Ok(key)
    }

    pub async fn set_key_valid(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
        valid: bool,
    ) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        let mut write = self.store.begin().await?;
        let stored = self.store.key(project_id, id).await?;
        self.check_an_operator_remains(|key| key.id == id && !valid).await?;
        if valid != stored.valid {
            write.set_key_valid(id, valid).await?;
            write.commit(if valid { Change::Key { id } } else { Change::Revoked { id } }).await?;
            request_id::info!(key = id, valid, by_key = who.id(), "key updated");
        }
        self.show_key(StoredKey { valid, ..stored }).await
    }

    pub async fn delete_key(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
    ) -> Result<(), Error> {
        self.project(who, project_id).await?;
        let mut write = self.store.begin().await?;
        self.store.key(project_id, id).await?;
        self.check_an_operator_remains(|key| key.id == id).await?;
        write.delete_key(id).await?;
        write.commit(Change::Revoked { id }).await?;
        request_id::info!(key = id, by_key = who.id(), "key deleted");
        Ok(())
    }

    pub async fn first_operator_key(&self) -> Result<Option<Secret>, Error> {
        let store = &self.store;
        if self.configured.is_some() || !store.operator_keys().await?.is_empty() {
            return Ok(None);
        }
        let write = store.begin().await?;
        // Another replica may have made it while we waited for the lock.
        if !store.operator_keys().await?.is_empty() {
            return Ok(None);
        }
        self.make_operator_key(write).await.map(Some)
    }

    pub async fn replace_operator_key(&self) -> Result<Secret, Error> {
        let mut write = self.store.begin().await?;
        for old in self.store.operator_keys().await?.iter().filter(|key| key.made_by_server) {
            write.delete_key(old.id).await?;
        }
        self.make_operator_key(write).await
    }

    async fn make_operator_key(&self, mut write: Write<'_>) -> Result<Secret, Error> {
        let project_id = &self.store.info.default_project_id;
        let new = NewApiKey::new("operator").role(Role::Operator);
        let key = self.issue_key(&mut write, project_id, new, Issuer::Server).await?;
        write.commit(Change::Everything).await?;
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
        let mut working = self.store.operator_keys().await?;
        working.retain(|key| key.valid && !key.has_expired());
        if self.configured.is_none() && !working.is_empty() && working.iter().all(is_removed) {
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
            let id = match self.store.server_name(project_id, &grant.server).await? {
                Some(_) => Some(grant.server.clone()),
                None => self.store.server_id(project_id, &grant.server).await?,
            };
            let id = id.ok_or_else(|| invalid("names no server of this project"))?;
            if !seen.insert(id.clone()) {
                return Err(invalid("names the same server as an earlier one").into());
            }
            (grant.server, grant.name) = (id, None);
        }
        Ok(())
    }

    async fn show_key(&self, mut stored: StoredKey) -> Result<ApiKey, Error> {
        for grant in stored.grants.iter_mut().flatten() {
            grant.name = self.store.server_name(&stored.project_id, &grant.server).await?;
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
