//! Change notices for one client: the servers' own, and those that edits and approvals cause.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use mcp_core::protocol::{Interests, Notification, method};
use tokio::{
    sync::broadcast,
    time::{Instant, sleep_until},
};

use super::{
    Calls, Context, Scope,
    upstream_subscription::{UpstreamSubscription, list_notices, without_subscription_id},
};
use crate::{
    CallError,
    catalog::UpstreamNotice,
    store::{Change, Changes},
    upstreams::{LogLevel, Owner},
};

/// Between notices of our own. A client lists after each, and a listing can cause the next.
const NOTICE_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Listener {
    calls: Arc<Calls>,
    context: Context,
    interests: Interests,
    log_level: LogLevel,
    /// The one server that was addressed, or those of the merged route's subscribed resources.
    subscriptions: Vec<UpstreamSubscription>,
    changes: Changes<Change>,
    upstream_notices: broadcast::Receiver<Arc<UpstreamNotice>>,
    have_lists_changed: bool,
    have_rights_changed: bool,
    quiet_until: Instant,
    queued: VecDeque<Notification>,
}

impl Calls {
    /// Listens for as much of `interests` as the caller may hear. [`Listener::attach`] starts it.
    pub async fn listen(
        self: &Arc<Self>,
        context: &Context,
        mut interests: Interests,
        log_level: LogLevel,
    ) -> Result<Listener, CallError> {
        context.permit.admit()?;
        let (changes, upstream_notices) = (self.store.changes(), self.catalog.upstream_notices());
        let subscriptions = match &context.scope {
            Scope::Merged => self.subscriptions_for_uris(context, &mut interests).await,
            Scope::Server(server) => {
                // A caller who has yet to sign in hears when their tools appear.
                let is_whole = match context.access(server) {
                    Err(CallError::SignInRequired { .. }) => false,
                    access => access?.has_full_grant(),
                };
                if !is_whole {
                    interests = Interests { tools: interests.tools, ..Default::default() };
                }
                vec![UpstreamSubscription::new(&server.id, interests.clone())]
            }
        };
        Ok(Listener {
            calls: self.clone(),
            context: context.clone(),
            interests,
            log_level,
            subscriptions,
            changes,
            upstream_notices,
            have_lists_changed: false,
            have_rights_changed: false,
            quiet_until: Instant::now(),
            queued: VecDeque::new(),
        })
    }

    /// A URI that leads to no server is left out of `interests`.
    async fn subscriptions_for_uris(
        &self,
        context: &Context,
        interests: &mut Interests,
    ) -> Vec<UpstreamSubscription> {
        let mut subscriptions = indexmap::IndexMap::new();
        for given in std::mem::take(&mut interests.resource_uris) {
            let Ok((access, own)) = self.catalog.resolve_uri(&context.caller, &given).await else {
                continue;
            };
            let id = &access.server.id;
            let subscription = subscriptions
                .entry(id.clone())
                .or_insert_with(|| UpstreamSubscription::new(id, Interests::default()));
            subscription.interests.resource_uris.insert(own.clone());
            subscription.uri_prefixes.push((given.clone(), own));
            interests.resource_uris.insert(given);
        }
        subscriptions.into_values().collect()
    }
}

impl Listener {
    pub fn interests(&self) -> &Interests {
        &self.interests
    }

    /// Subscribes at the servers. Where that fails, [`Self::next`] keeps trying.
    pub async fn attach(&mut self) -> Result<(), CallError> {
        let attaching = self
            .subscriptions
            .iter_mut()
            .map(|it| it.attach(&self.calls, &self.context, self.log_level));
        join_all(Vec::from_iter(attaching)).await.into_iter().collect()
    }

    /// `None` once the caller may no longer use what it addressed. Dropping the future loses no notice.
    pub async fn next(&mut self) -> Option<Notification> {
        loop {
            if let Some(notice) = self.queued.pop_front() {
                return Some(notice);
            }
            if self.have_rights_changed {
                self.renew_rights().await?;
                continue;
            }
            let (calls, context, level) = (&*self.calls, &self.context, self.log_level);
            let mut waiting = FuturesUnordered::new();
            for (index, subscription) in self.subscriptions.iter_mut().enumerate() {
                waiting
                    .push(async move { (subscription.next(calls, context, level).await, index) });
            }
            tokio::select! {
                Some((notice, index)) = async move { waiting.next().await } => match notice {
                    Some(notice) => self.pass_on(notice),
                    None if self.is_merged() => drop(self.subscriptions.swap_remove(index)),
                    None => return None,
                },
                () = context.who().outdated() => self.have_rights_changed = true,
                change = self.changes.next() => self.on_change(&change),
                notice = self.upstream_notices.recv() => match notice {
                    Ok(notice) => self.on_upstream_notice(&notice),
                    Err(_) => self.have_lists_changed = true,
                },
                () = sleep_until(self.quiet_until), if self.have_lists_changed => {
                    (self.have_lists_changed, self.quiet_until) = (false, Instant::now() + NOTICE_PAUSE);
                    // One server announces its own prompts and resources, which no edit changes.
                    let is_ours = |it: &Notification| self.is_merged() || it.method == method::TOOLS_CHANGED;
                    self.queued = list_notices(&self.interests).filter(is_ours).collect();
                }
            }
        }
    }

    /// A client whose grants have changed is told at once, even if that ends its stream.
    async fn renew_rights(&mut self) -> Option<()> {
        let who = self.context.who().reload_with_retry().await?;
        let old = std::mem::replace(&mut self.context.caller.who, who);
        self.have_rights_changed = false;
        let is_same = match &self.context.scope {
            Scope::Server(server) => {
                let (who, id) = (self.context.who(), &server.id);
                old.grant(id) == who.grant(id)
                    && old.upstream_sign_in(id) == who.upstream_sign_in(id)
            }
            Scope::Merged => old.has_same_grants(self.context.who()),
        };
        if !is_same {
            self.subscriptions.iter_mut().for_each(UpstreamSubscription::detach);
            self.queued.extend(list_notices(&self.interests));
        }
        Some(())
    }

    fn is_merged(&self) -> bool {
        matches!(self.context.scope, Scope::Merged)
    }

    fn is_addressed(&self, server_id: &str) -> bool {
        match &self.context.scope {
            Scope::Merged => self.context.who().grant(server_id).is_some(),
            Scope::Server(server) => server.id == server_id,
        }
    }

    fn pass_on(&mut self, notice: Notification) {
        if notice.method != Notification::LOG || self.log_level.admits(&notice) {
            self.queued.push_back(notice);
        }
    }

    fn on_change(&mut self, change: &Change) {
        let who = self.context.who();
        self.have_lists_changed |= match change {
            Change::Server { project_id, id, .. } => {
                project_id == who.project_id() && self.is_addressed(id)
            }
            // As when an import adds many servers in one write.
            Change::Project { id } => id == who.project_id() && self.is_merged(),
            Change::Everything => true,
            _ => false,
        };
    }

    fn on_upstream_notice(
        &mut self,
        UpstreamNotice { audience, project_id, server_id, notice }: &UpstreamNotice,
    ) {
        let (who, session) = (self.context.who(), self.context.caller.client.session.as_ref());
        let is_for_us = match *audience {
            Owner::Caller(id, owner) => {
                id == who.id() && owner.is_none_or(|it| session.is_some_and(|own| own.0 == it))
            }
            Owner::Everyone => true,
            Owner::Discovery => false,
        };
        if !is_for_us || project_id != who.project_id() || !self.is_addressed(server_id) {
            return;
        }
        if notice.method == method::TOOLS_CHANGED {
            self.have_lists_changed = true;
        } else if self.is_merged()
            && who.has_full_grant(server_id)
            && self.interests.include(notice)
        {
            self.pass_on(without_subscription_id(notice.clone()));
        }
    }
}
