//! Someone with a role and grants, whatever they signed in with.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Weak, atomic::AtomicI64},
    time::Duration,
};

use mcp_core::{
    ToolFilter,
    registry::{Door, Role},
};
use tokio_util::sync::CancellationToken;

use super::{
    Identity,
    oauth::ConnectedClient,
    rights::{RateLimit, Rights},
};
use crate::{
    Error,
    store::{Actor, Event, Target, UpstreamSignIn, now},
};

static ALL_TOOLS: ToolFilter = ToolFilter { allowed: None, denied: BTreeSet::new() };
/// Between attempts to read someone's rights while the database is out of reach.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Who is asking, and the project in which they act. Good for one request. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Principal {
    pub(super) subject: Arc<Subject>,
    /// The subject's own, unless it is an operator.
    pub(super) project_id: Arc<str>,
    pub(super) door: Door,
    /// The client that acts for the subject, if it sent an access token.
    pub(super) client: Option<Arc<ConnectedClient>>,
}

/// What one credential stands for, as of one moment.
pub(super) struct Subject {
    /// All kinds of subject are numbered together, so a number is never ambiguous.
    pub id: i64,
    /// The hash of what it authenticates with.
    pub credential: [u8; 32],
    pub project_id: Arc<str>,
    pub name: Arc<str>,
    pub rights: Rights,
    pub expires_at: Option<i64>,
    /// Whether the credential has been replaced, and works only until `expires_at`.
    pub is_replaced: bool,
    pub is_person: bool,
    /// Its own sign-ins to servers, by server id.
    pub sign_ins: HashMap<String, UpstreamSignIn>,
    pub last_used: AtomicI64,
    /// Cancelled once the database may say otherwise.
    pub outdated: CancellationToken,
    /// Where to ask then.
    pub identity: Weak<Identity>,
}

impl Subject {
    pub fn new(
        id: i64,
        credential: [u8; 32],
        project_id: &str,
        name: &str,
        rights: Rights,
        expires_at: Option<i64>,
    ) -> Self {
        Self {
            id,
            credential,
            project_id: project_id.into(),
            name: name.into(),
            rights,
            expires_at,
            is_replaced: false,
            is_person: false,
            sign_ins: HashMap::new(),
            last_used: AtomicI64::new(0),
            outdated: CancellationToken::new(),
            identity: Weak::new(),
        }
    }

    pub fn configured_operator(credential: [u8; 32], project_id: &str) -> Self {
        let name = "configured operator key";
        let subject = Self::new(0, credential, project_id, name, Rights::all(), None);
        // It has no row in which a use could be saved.
        Self { last_used: i64::MAX.into(), ..subject }
    }
}

impl std::fmt::Debug for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {:?}", self.rights.role, self.id, self.name)
    }
}

impl Principal {
    /// The key's or person's id: 0 for the operator key from the configuration.
    pub fn id(&self) -> i64 {
        self.subject.id
    }

    /// The key's or person's name.
    pub fn name(&self) -> &Arc<str> {
        &self.subject.name
    }

    pub(crate) fn is_person(&self) -> bool {
        self.subject.is_person
    }

    /// What they may do.
    pub fn role(&self) -> Role {
        if self.client.is_some() { Role::Caller } else { self.subject.rights.role }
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
        let grants = self.subject.rights.grants.as_ref();
        grants.map_or(Some(&ALL_TOOLS), |grants| grants.get(server_id))
    }

    /// Whether they have more of a server than some tools: its resources, prompts and tasks.
    pub(crate) fn has_full_grant(&self, server_id: &str) -> bool {
        self.grant(server_id).is_some_and(ToolFilter::admits_all)
    }

    /// The ids of their servers, if an operator chose those one by one.
    pub(crate) fn chosen_servers(&self) -> Option<impl ExactSizeIterator<Item = &String>> {
        self.subject.rights.grants.as_ref().map(HashMap::keys)
    }

    pub(crate) fn upstream_sign_in(&self, server_id: &str) -> Option<&UpstreamSignIn> {
        self.subject.sign_ins.get(server_id)
    }

    /// A sign-in to a server changes their tools as a grant does.
    pub(crate) fn has_same_grants(&self, other: &Self) -> bool {
        self.subject.rights.grants == other.subject.rights.grants
            && self.subject.sign_ins == other.subject.sign_ins
    }

    /// Their own rate, and those of their groups.
    pub(crate) fn rate_limits(&self) -> &[RateLimit] {
        &self.subject.rights.limits
    }

    /// When the key that they sent stops working, if a rotation has replaced it.
    pub(crate) fn sunset(&self) -> Option<i64> {
        self.subject.expires_at.filter(|_| self.subject.is_replaced)
    }

    pub(crate) fn require(&self, role: Role) -> Result<(), Error> {
        if self.role() >= role {
            return Ok(());
        }
        let held = self.role();
        if self.is_person() {
            return Err(Error::Forbidden(format!(
                "this needs the role `{role}`; your groups give you `{held}`"
            )));
        }
        Err(Error::Forbidden(format!("this needs a key of role `{role}`; this one's is `{held}`")))
    }

    /// Counts against the subject's rate of sign-ins.
    pub(crate) fn admit_sign_in(&self) -> Result<(), Error> {
        self.subject.identity.upgrade().map_or(Ok(()), |identity| identity.admit_sign_in(self.id()))
    }

    /// Names the door for the audit log.
    pub(crate) fn through(self, door: Door) -> Self {
        Self { door, ..self }
    }

    /// The audit event for something that they do.
    pub(crate) fn event(&self, action: &'static str, target: Target) -> Event {
        let actor = Actor { id: Some(self.id()), name: self.name().clone(), door: self.door };
        Event::new(&self.project_id, actor, action, target)
    }

    /// Ends when their rights may have changed on any replica, or their credential expires.
    pub(crate) async fn outdated(&self) {
        match &self.client {
            Some(client) => {
                _ = client.disconnected.run_until_cancelled(self.subject_outdated()).await
            }
            None => self.subject_outdated().await,
        }
    }

    async fn subject_outdated(&self) {
        let outdated = self.subject.outdated.cancelled();
        let Some(end) = self.subject.expires_at else { return outdated.await };
        let left = Duration::from_millis(end.saturating_sub(now()).max(0).cast_unsigned());
        let _ = Box::pin(tokio::time::timeout(left, outdated)).await;
    }

    /// A client gets no grace when its key is rotated.
    pub(super) fn with_client(self, client: Option<Arc<ConnectedClient>>) -> Result<Self, Error> {
        if client
            .as_ref()
            .is_some_and(|it| self.subject.is_replaced || it.disconnected.is_cancelled())
        {
            return Err(Error::Unauthorized("this client has been disconnected"));
        }
        Ok(Self { client, ..self })
    }

    /// The subject itself, for what outlives one client's connection.
    pub(crate) fn without_client(self) -> Self {
        Self { client: None, ..self }
    }

    /// The same subject with the rights that it has now. It fails if its access has ended.
    pub(crate) async fn reload(&self) -> Result<Self, Error> {
        let identity = self.subject.identity.upgrade();
        identity.ok_or(Error::Unauthorized("the registry has stopped"))?.reauthenticate(self).await
    }

    /// The same subject with the rights that it has now, or `None` if its access has ended.
    pub(crate) async fn reload_with_retry(&self) -> Option<Self> {
        loop {
            match self.reload().await {
                Err(Error::Unavailable(_)) => tokio::time::sleep(RETRY_PAUSE).await,
                outcome => return outcome.ok(),
            }
        }
    }

    /// Ends when their access does: by revoking on any replica, or by expiry.
    pub(crate) async fn revoked(&self) {
        self.until_access_lost(|_| true).await;
    }

    /// Ends when their access does, or when their rights have changed so that `is_allowed` fails.
    pub(crate) async fn until_access_lost(&self, is_allowed: impl Fn(&Self) -> bool) {
        self.outdated().await;
        // Boxed, since nearly every request ends before it gets here.
        Box::pin(async {
            let mut current = self.reload_with_retry().await;
            while let Some(who) = current.filter(&is_allowed) {
                who.outdated().await;
                current = who.reload_with_retry().await;
            }
        })
        .await;
    }
}
