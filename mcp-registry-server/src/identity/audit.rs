//! Reading the audit log, and keeping callers from flooding it.

use std::num::NonZeroU32;

use governor::{Quota, RateLimiter};
use mcp_core::registry::{AuditLog, AuditQuery, Role};

use super::{Identity, Principal};
use crate::{
    Error,
    store::{AuditSelection, Page, bounded, time},
};

const SIGN_INS_A_MINUTE: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");

/// By subject id.
pub(super) type SignInRate = governor::DefaultKeyedRateLimiter<i64>;

pub(super) fn sign_in_rate() -> SignInRate {
    RateLimiter::keyed(Quota::per_minute(SIGN_INS_A_MINUTE))
}

impl Identity {
    pub async fn audit_log(&self, who: &Principal, query: AuditQuery) -> Result<AuditLog, Error> {
        let all_projects = query.all_projects == Some(true);
        who.require(if all_projects { Role::Operator } else { Role::Editor })?;
        let (store, project_id) = (&self.store, who.project_id());
        let limit = bounded("limit", query.limit, 50, 1000)?;
        let selection = AuditSelection {
            query: &query,
            project_id: (!all_projects).then_some(project_id),
            kind: (who.role() < Role::Operator).then_some("server"),
            server_id: match &query.server {
                Some(name) => store.server_id(project_id, name).await?,
                None => None,
            },
            group_id: match &query.group {
                Some(name) => self.find_group(project_id, name).await?.map(|group| group.id),
                None => None,
            },
            since: time("since", query.since.as_deref())?,
            until: time("until", query.until.as_deref())?,
        };
        store.audit_log(selection, Page { before: query.before, after: query.after, limit }).await
    }

    /// Each sign-in leaves an event that is kept for good, and any caller can sign in.
    pub(super) fn admit_sign_in(&self, subject_id: i64) -> Result<(), Error> {
        self.sign_in_rate.check_key(&subject_id).map_err(|_| {
            Error::Busy(format!("over the limit of {SIGN_INS_A_MINUTE} sign-ins a minute"))
        })
    }
}
