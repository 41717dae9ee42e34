//! Making the value of a key and replacing it, and the operator key that the server makes itself.

use mcp_core::{
    Secret,
    registry::{ApiKey, ApiKeyRotation, InvalidInput, NewApiKey, Patch, Role},
};

use super::{
    Identity, Principal,
    authentication::hash,
    keys::{Issuer, audited, target},
    sign_ins::proof,
};
use crate::{
    Error,
    store::{Actor, Change, Event, OldValue, Target, Write, now, random_text},
};

/// Lets secret scanners recognise our keys.
const PREFIX: &str = "mcpr_";
const MAX_DAYS: u32 = 36_500;
const MAX_GRACE_DAYS: i64 = 365;
const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;

pub(super) struct KeyValue {
    pub value: Secret,
    pub hash: [u8; 32],
    pub mask: String,
}

impl KeyValue {
    pub fn generate() -> Self {
        let value = format!("{PREFIX}{}", random_text());
        let mask = format!("{PREFIX}••••••••{}", &value[value.len() - 4..]);
        Self { hash: hash(&value), mask, value: value.into() }
    }
}

/// The end of a lifetime that begins at `start`.
pub(super) fn expiry(start: i64, days: Option<u32>) -> Result<Option<i64>, InvalidInput> {
    if days.is_some_and(|days| !(1..=MAX_DAYS).contains(&days)) {
        let problem = format!("must be from 1 to {MAX_DAYS}; leave it out for no expiry");
        return Err(InvalidInput::new("expiresInDays", problem));
    }
    Ok(days.map(|days| start + i64::from(days) * DAY_MS))
}

/// In milliseconds.
fn grace_period(rotation: &ApiKeyRotation, has_expired: bool) -> Result<i64, InvalidInput> {
    let grace = i64::from(rotation.grace_period_in_hours.unwrap_or(0)) * HOUR_MS
        + i64::from(rotation.grace_period_in_seconds.unwrap_or(0)) * 1000;
    if grace > MAX_GRACE_DAYS * DAY_MS {
        Err(InvalidInput::general(format!("a grace period is at most {MAX_GRACE_DAYS} days")))
    } else if has_expired && grace > 0 {
        Err(InvalidInput::general("a key that has expired cannot have a grace period"))
    } else if has_expired && rotation.expires_in_days.is_absent() {
        Err(InvalidInput::new("expiresInDays", "is required for a key that has expired"))
    } else {
        Ok(grace)
    }
}

impl Identity {
    pub async fn rotate_key(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
        rotation: ApiKeyRotation,
    ) -> Result<ApiKey, Error> {
        self.rotate(who, project_id, id, rotation, None).await
    }

    /// The key's sign-ins end, except that of `ticket`: its holder has yet to see the new value.
    pub(crate) async fn rotate(
        &self,
        who: &Principal,
        project_id: &str,
        id: i64,
        rotation: ApiKeyRotation,
        ticket: Option<&str>,
    ) -> Result<ApiKey, Error> {
        self.project(who, project_id).await?;
        let mut write = self.store.begin().await?;
        let mut key = self.store.key(project_id, id).await?;
        let before = self.show_key(key.clone()).await?;
        let (grace, now) = (grace_period(&rotation, key.has_expired())?, now());
        let old_expiry = key.expires_at;
        if rotation.expires_in_days != Patch::Absent {
            key.expires_at = expiry(now, rotation.expires_in_days.into_value())?;
        }
        // A rotation never lets the old value live longer than it would have.
        let until = old_expiry.into_iter().chain(key.expires_at).fold(now + grace, i64::min);
        let new = KeyValue::generate();
        let old_mask = std::mem::replace(&mut key.mask, new.mask);
        key.old_value = (grace > 0).then_some(OldValue { hash: key.hash, mask: old_mask, until });
        let kept = ticket.map(|ticket| (proof(ticket, key.hash), proof(ticket, new.hash)));
        key.hash = new.hash;
        write.put_key(&key).await?;
        if let Some((old, new)) = &kept {
            write.copy_sign_in(old, new).await?;
        }
        write.delete_sign_ins(id, kept.as_ref().map(|(_, new)| &new[..])).await?;
        let mut after = self.show_key(key).await?;
        let event = who.event("key.rotate", target(&after)).in_project(project_id);
        write
            .commit(Change::Key { id }, event.changes(&audited(&before), &audited(&after)))
            .await?;
        *after.shadow_value.as_mut().unwrap_or(&mut after.value) = new.value;
        Ok(after)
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
        self.make_operator_key(write, Vec::new()).await.map(Some)
    }

    pub async fn replace_operator_key(&self) -> Result<Secret, Error> {
        let (mut write, mut events) = (self.store.begin().await?, Vec::new());
        for old in self.store.operator_keys().await?.into_iter().filter(|key| key.made_by_server) {
            write.delete_key(old.id).await?;
            let target = Target::new(old.id, old.name);
            events.push(Event::new(&old.project_id, Actor::host(), "key.revoke", target));
        }
        self.make_operator_key(write, events).await
    }

    async fn make_operator_key(
        &self,
        mut write: Write<'_>,
        mut events: Vec<Event>,
    ) -> Result<Secret, Error> {
        let project_id = &self.store.info.default_project_id;
        let new = NewApiKey::new("operator").role(Role::Operator);
        let key = self.issue_key(&mut write, project_id, new, Issuer::Server).await?;
        let event = Event::new(project_id, Actor::host(), "key.create", target(&key));
        events.push(event.changes(&(), &audited(&key)));
        write.commit_all(vec![Change::Everything], events).await?;
        Ok(key.value)
    }
}
