//! Issuing, editing and revoking keys.

use std::collections::HashMap;

use mcp_core::registry::{ApiKey, ApiKeyUpdate, Group, InvalidInput, NewApiKey, Patch, Role};
use serde_json::{Value, json};

use super::{
    Identity, Principal,
    grants::{ServerNames, as_sorted_text},
    groups,
    key_values::{KeyValue, expiry},
};
use crate::{
    Error,
    store::{Change, Event, StoredKey, Target, Write, now, rfc3339},
};

#[derive(PartialEq)]
pub(super) enum Issuer {
    Operator,
    Server,
}

impl Identity {
    pub async fn list_keys(&self, who: &Principal, project_id: &str) -> Result<Vec<ApiKey>, Error> {
        self.project(who, project_id).await?;
        let names = self.server_names(project_id).await?;
        let all_groups = self.store.groups(project_id).await?;
        let by_id = HashMap::<_, _>::from_iter(all_groups.iter().map(|group| (&group.id, group)));
        let memberships = self.store.memberships(project_id).await?;
        let show = |key: StoredKey| {
            let ids = memberships.get(&key.id).into_iter().flatten();
            shown(key, ids.filter_map(|id| by_id.get(id).copied()), &names)
        };
        Ok(self.store.keys(project_id).await?.into_iter().map(show).collect())
    }

    pub async fn key(&self, who: &Principal, project_id: &str, id: i64) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        self.show_key(self.store.key(project_id, id).await?).await
    }

    pub async fn create_key(
        &self,
        who: &Principal,
        project_id: &str,
        new: NewApiKey,
    ) -> Result<ApiKey, Error> {
        who.require(Role::Operator)?;
        let mut write = self.store.begin().await?;
        self.store.project(project_id).await?;
        let key = self.issue_key(&mut write, project_id, new, Issuer::Operator).await?;
        write.commit(Change::Key { id: key.id }, issued(who, project_id, &key)).await?;
        Ok(key)
    }

    pub async fn update_key(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
        update: ApiKeyUpdate,
    ) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        if update == ApiKeyUpdate::new() {
            let problem =
                "send at least one of `valid`, `name`, `role`, `servers`, `groups` and `rate`";
            return Err(InvalidInput::general(problem).into());
        }
        let mut write = self.store.begin().await?;
        let mut key = self.store.key(project_id, id).await?;
        let before = self.show_key(key.clone()).await?;
        let after = self.edit_key(&mut write, &mut key, update).await?;
        let still_operates = key.valid && key.role == Role::Operator;
        self.check_an_operator_remains(|other| other.id == id && !still_operates).await?;
        let (action, change) = match (before.valid, after.valid) {
            (true, false) => ("key.deactivate", Change::Revoked { id }),
            (false, true) => ("key.activate", Change::Key { id }),
            _ => ("key.update", Change::Key { id }),
        };
        if before.valid != after.valid {
            write.delete_sign_ins(id, None).await?;
        }
        let event = who.event(action, target(&after)).in_project(project_id);
        write.commit(change, event.changes(&audited(&before), &audited(&after))).await?;
        Ok(after)
    }

    pub async fn delete_key(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
    ) -> Result<(), Error> {
        self.project(who, project_id).await?;
        let mut write = self.store.begin().await?;
        let key = self.show_key(self.store.key(project_id, id).await?).await?;
        self.check_an_operator_remains(|key| key.id == id).await?;
        write.delete_key(id).await?;
        let event = who.event("key.revoke", target(&key)).in_project(project_id);
        write.commit(Change::Revoked { id }, event.changes(&audited(&key), &())).await
    }

    /// The result holds the key's whole value.
    pub(super) async fn issue_key(
        &self,
        write: &mut Write<'_>,
        project_id: &str,
        new: NewApiKey,
        issuer: Issuer,
    ) -> Result<ApiKey, Error> {
        let KeyValue { value, hash, mask } = KeyValue::generate();
        let default_role = if new.groups.is_some() { Role::Caller } else { Role::default() };
        let created_at = now();
        let mut stored = StoredKey {
            id: write.next_key_id().await?,
            project_id: project_id.into(),
            hash,
            mask,
            name: String::new(),
            role: new.role.unwrap_or(default_role),
            // An empty list of groups must not give a key that has everything.
            grants: new.groups.is_some().then(Vec::new),
            valid: true,
            made_by_server: issuer == Issuer::Server,
            created_at,
            expires_at: expiry(created_at, new.expires_in_days)?,
            last_used: None,
            rate: new.rate,
            old_value: None,
        };
        let mut settings = ApiKeyUpdate::new().groups(new.groups.unwrap_or_default());
        settings.name = Some(new.name);
        settings.servers = new.servers.map_or(Patch::Absent, Patch::Value);
        let mut key = self.edit_key(write, &mut stored, settings).await?;
        key.value = value;
        Ok(key)
    }

    /// Merges `update` into `key`, checks the result and adds it to `write`.
    async fn edit_key(
        &self,
        write: &mut Write<'_>,
        key: &mut StoredKey,
        update: ApiKeyUpdate,
    ) -> Result<ApiKey, Error> {
        let names = self.server_names(&key.project_id).await?;
        if let Some(name) = update.name {
            self.input_limits.check_name(&name)?;
            key.name = name;
        }
        key.valid = update.valid.unwrap_or(key.valid);
        key.role = update.role.unwrap_or(key.role);
        key.rate = update.rate.apply(key.rate);
        match update.servers {
            Patch::Absent => {}
            Patch::Null => key.grants = None,
            Patch::Value(grants) => key.grants = Some(names.resolve(grants)?),
        }
        let groups = match update.groups {
            Patch::Absent => self.store.groups_of_key(key.id).await?,
            given => self.groups_named(&key.project_id, given.into_value()).await?,
        };
        if key.role != Role::Caller && !groups.is_empty() {
            let problem = "can hold only a key of role `caller`, which then gets their roles";
            return Err(InvalidInput::new("groups", problem).into());
        }
        if key.role != Role::Caller && key.grants.is_some() {
            return Err(
                InvalidInput::new("servers", "can limit only a key of role `caller`").into()
            );
        }
        // From now on the key has only what is granted, also after it has left its last group.
        if !groups.is_empty() {
            key.grants.get_or_insert_default();
        }
        write.put_key(key).await?;
        write.set_key_groups(key.id, &groups).await?;
        Ok(shown(key.clone(), &groups, &names))
    }

    /// The groups with these ids or names, ordered by name.
    async fn groups_named(
        &self,
        project_id: &str,
        given: Option<Vec<String>>,
    ) -> Result<Vec<Group>, Error> {
        let mut all = self.store.groups(project_id).await?;
        let mut ids = std::collections::HashSet::new();
        for (position, given) in (1..).zip(given.iter().flatten()) {
            let problem = || format!("entry {position} names no group of this project");
            let group = groups::find(&all, given);
            ids.insert(group.ok_or_else(|| InvalidInput::new("groups", problem()))?.id.clone());
        }
        all.retain(|group| ids.contains(&group.id));
        Ok(all)
    }

    /// Refuses to remove the last way in. A role that comes from a group does not count as one.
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

    pub(super) async fn show_key(&self, key: StoredKey) -> Result<ApiKey, Error> {
        let groups = self.store.groups_of_key(key.id).await?;
        let names = self.server_names(&key.project_id).await?;
        Ok(shown(key, &groups, &names))
    }
}

fn shown<'a>(
    mut stored: StoredKey,
    groups: impl IntoIterator<Item = &'a Group>,
    names: &ServerNames,
) -> ApiKey {
    names.fill_in(stored.grants.as_deref_mut().unwrap_or_default());
    let mut key = ApiKey::default();
    key.id = stored.id;
    key.name = Some(stored.name);
    key.valid = stored.valid;
    key.value = stored.mask.into();
    if let Some(old) = stored.old_value {
        key.shadow_value = Some(std::mem::replace(&mut key.value, old.mask.into()));
        key.rotates_at = Some(rfc3339(old.until));
    }
    key.created_at = rfc3339(stored.created_at);
    key.expires_at = stored.expires_at.map(rfc3339);
    key.last_used = stored.last_used.map(rfc3339);
    key.role = stored.role;
    key.servers = stored.grants;
    key.rate = stored.rate;
    for group in groups {
        key.role = key.role.max(group.role);
        key.groups.push(group.name.clone());
    }
    key
}

pub(super) fn target(key: &ApiKey) -> Target {
    Target::new(key.id, key.name.clone().unwrap_or_default())
}

pub(super) fn issued(who: &Principal, project_id: &str, key: &ApiKey) -> Event {
    who.event("key.create", target(key)).in_project(project_id).changes(&(), &audited(key))
}

/// The fields that the audit log compares. The key's value is not among them.
pub(super) fn audited(key: &ApiKey) -> Value {
    json!({
        "name": key.name,
        "valid": key.valid,
        "role": key.role,
        "servers": key.servers.as_deref().map(as_sorted_text),
        "groups": key.groups,
        "rate": key.rate,
        "expiresAt": key.expires_at,
        "rotatesAt": key.rotates_at,
    })
}
