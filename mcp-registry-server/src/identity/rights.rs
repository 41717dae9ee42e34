//! What a subject may do, from its own settings and those of its groups.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use mcp_core::{
    ToolFilter,
    registry::{Group, Rate, Role, ServerGrant},
};

use crate::store::StoredKey;

pub(super) struct Rights {
    pub role: Role,
    /// By server id. `None` grants every server.
    pub grants: Option<HashMap<String, ToolFilter>>,
    /// A tool call must fit them all.
    pub limits: Vec<RateLimit>,
}

/// The rate of one key, group or server.
pub(crate) struct RateLimit {
    pub rate: Rate,
    /// Names what has been used of it. With the rate in it, a new rate starts afresh.
    pub bucket: Arc<str>,
    /// Whose it is, as a refusal says it.
    pub owner: String,
}

impl RateLimit {
    pub fn new(rate: Rate, owner_id: impl Display, owner: String) -> Self {
        Self { rate, bucket: format!("{owner_id} {rate}").into(), owner }
    }
}

impl Rights {
    /// A caller with no server.
    pub fn none() -> Self {
        Self { role: Role::Caller, grants: Some(HashMap::new()), limits: Vec::new() }
    }

    pub fn all() -> Self {
        Self { role: Role::Operator, grants: None, limits: Vec::new() }
    }

    /// Those that a key has by itself.
    pub fn of_key(key: &StoredKey) -> Self {
        let mut rights = Self::none();
        rights.add(key.role, key.grants.as_deref());
        rights.limits.extend(key.rate.map(|rate| RateLimit::new(rate, key.id, "this key".into())));
        rights
    }

    /// Adds the roles, grants and rates of `groups`.
    pub fn with_groups<'a>(mut self, groups: impl IntoIterator<Item = &'a Group>) -> Self {
        for group in groups {
            self.add(group.role, (!group.all_servers).then_some(&group.servers));
            let limit = |rate| RateLimit::new(rate, &group.id, format!("group `{}`", group.name));
            self.limits.extend(group.rate.map(limit));
        }
        self
    }

    /// `None` grants every server.
    fn add(&mut self, role: Role, grants: Option<&[ServerGrant]>) {
        self.role = self.role.max(role);
        // An editor can read and change every server, so a limit would only look like one.
        let (Some(held), Some(grants), Role::Caller) = (&mut self.grants, grants, role) else {
            self.grants = None;
            return;
        };
        for grant in grants {
            let filter = held.entry(grant.server.clone()).or_insert(ToolFilter::only([""; 0]));
            match (&mut filter.allowed, &grant.tools) {
                (Some(allowed), Some(tools)) => allowed.extend(tools.iter().cloned()),
                (allowed, _) => *allowed = None,
            }
        }
    }
}
