//! Someone with a role and grants, whatever they signed in with.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, atomic::AtomicI64},
    time::Duration,
};

use mcp_core::{ToolFilter, registry::Role};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    store::{StoredKey, now},
};

static ALL_TOOLS: ToolFilter = ToolFilter { allowed: None, denied: BTreeSet::new() };

/// Who is asking, and the project in which they act. Good for one request. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Principal {
    pub(super) subject: Arc<Subject>,
    /// The subject's own, unless it is an operator.
    pub(super) project_id: Arc<str>,
}

pub(super) struct Subject {
    /// All kinds of subject are numbered together, so a number is never ambiguous.
    pub id: i64,
    /// The hash of what it authenticates with.
    pub credential: [u8; 32],
    pub project_id: Arc<str>,
    pub name: Arc<str>,
    pub role: Role,
    /// By server id. `None` grants every server.
    pub grants: Option<HashMap<String, ToolFilter>>,
    pub expires_at: Option<i64>,
    pub last_used: AtomicI64,
    pub revoked: CancellationToken,
}

impl Subject {
    pub fn of_key(key: StoredKey, credential: [u8; 32], revoked: CancellationToken) -> Self {
        let grants = key.grants.map(|grants| {
            let filters = grants.into_iter();
            filters.map(|g| (g.server, g.tools.map(ToolFilter::only).unwrap_or_default())).collect()
        });
        Self {
            id: key.id,
            credential,
            project_id: key.project_id.into(),
            name: key.name.into(),
            role: key.role,
            grants,
            expires_at: key.expires_at,
            last_used: key.last_used.unwrap_or(0).into(),
            revoked,
        }
    }

    pub fn configured_operator(credential: [u8; 32], project_id: &str) -> Self {
        Self {
            id: 0,
            credential,
            project_id: project_id.into(),
            name: "configured operator key".into(),
            role: Role::Operator,
            grants: None,
            expires_at: None,
            // It has no row in which a use could be saved.
            last_used: i64::MAX.into(),
            revoked: CancellationToken::new(),
        }
    }
}

impl std::fmt::Debug for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { id, name, role, .. } = self;
        write!(f, "{role} {id} {name:?}")
    }
}

impl Principal {
    /// The key's id: 0 for the operator key from the configuration.
    pub fn id(&self) -> i64 {
        self.subject.id
    }

    /// The key's name.
    pub fn name(&self) -> &Arc<str> {
        &self.subject.name
    }

    /// What they may do.
    pub fn role(&self) -> Role {
        self.subject.role
    }

    /// The project in which they act.
    pub fn project_id(&self) -> &str {
        &self.project_id
    }

    pub(crate) fn shared_project_id(&self) -> Arc<str> {
        self.project_id.clone()
    }

    /// The tools of a server that they are limited to, or `None` if they may not use that server.
    pub fn grant(&self, server_id: &str) -> Option<&ToolFilter> {
        self.subject.grants.as_ref().map_or(Some(&ALL_TOOLS), |grants| grants.get(server_id))
    }

    /// Whether an operator chose their servers one by one.
    pub(crate) fn has_chosen_servers(&self) -> bool {
        self.subject.grants.is_some()
    }

    pub(crate) fn require(&self, role: Role) -> Result<(), Error> {
        if self.role() >= role {
            return Ok(());
        }
        let held = self.role();
        Err(Error::Forbidden(format!("this needs a key of role `{role}`; this one's is `{held}`")))
    }

    /// Ends when their access does: by revoking on any replica, or by expiry.
    pub(crate) async fn revoked(&self) {
        let revoked = self.subject.revoked.cancelled();
        let Some(end) = self.subject.expires_at else { return revoked.await };
        let left = Duration::from_millis(end.saturating_sub(now()).max(0).cast_unsigned());
        let _ = Box::pin(tokio::time::timeout(left, revoked)).await;
    }
}
