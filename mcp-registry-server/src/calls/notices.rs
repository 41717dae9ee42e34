//! Change notices for one client: the server's own, and those that edits and approvals cause.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use mcp_core::{
    Json, JsonObject,
    connect::{Interests, Notification, Subscription},
};
use tokio::{
    sync::broadcast,
    time::{Instant, sleep_until},
};

use super::{Calls, Context, Scope};
use crate::{
    CallError,
    servers::{Access, Caller},
    store::{Change, Changes},
    upstreams::{Lease, LogLevel, Purpose},
};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
/// Between notices of our own. A client lists after each, and a listing can cause the next.
const NOTICE_PAUSE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A stream of notices that outlasts restarts and edits of its server.
pub(crate) struct Listener {
    calls: Arc<Calls>,
    caller: Caller,
    /// `None` on the merged route.
    server_id: Option<String>,
    interests: Interests,
    log_level: LogLevel,
    changes: Changes<Change>,
    personal_changes: broadcast::Receiver<i64>,
    attached: Option<(Subscription, Lease)>,
    /// When to try the server again, and the pauses after that.
    retry_at: Instant,
    pauses: ExponentialBackoff,
    have_tools_changed: bool,
    have_rights_changed: bool,
    quiet_until: Instant,
    queued: VecDeque<Notification>,
}

impl Calls {
    /// Listens for as much of `interests` as the caller may hear. [`Listener::attach`] starts it.
    pub fn listen(
        self: &Arc<Self>,
        context: &Context,
        mut interests: Interests,
        log_level: LogLevel,
    ) -> Result<Listener, CallError> {
        let access = match &context.scope {
            Scope::Server(server) => Some(context.access(server)?),
            Scope::Merged => None,
        };
        context.permit.admit()?;
        if !access.as_ref().is_some_and(Access::is_whole) {
            interests = Interests { tools: interests.tools, ..Default::default() };
        }
        Ok(Listener {
            calls: self.clone(),
            caller: context.caller.clone(),
            server_id: access.map(|access| access.server.id.clone()),
            interests,
            log_level,
            changes: self.store.changes(),
            personal_changes: self.catalog.personal_changes(),
            attached: None,
            retry_at: Instant::now(),
            pauses: pauses(),
            have_tools_changed: false,
            have_rights_changed: false,
            quiet_until: Instant::now(),
            queued: VecDeque::new(),
        })
    }
}

impl Listener {
    pub const SUBSCRIPTION_META: &str = "io.modelcontextprotocol/subscriptionId";

    pub fn interests(&self) -> &Interests {
        &self.interests
    }

    /// Subscribes at the server. If that fails, [`Self::next`] keeps trying.
    pub async fn attach(&mut self) -> Result<(), CallError> {
        let Some(id) = &self.server_id else { return Ok(()) };
        self.retry_at = Instant::now() + self.pauses.next().unwrap_or(LONGEST_PAUSE);
        let Caller { who, user_headers } = &self.caller;
        let server = self.calls.servers.granted(who, id).await?;
        let access = Access::new(who, &server, user_headers.clone())?;
        if !access.is_whole() {
            self.interests = Interests { tools: self.interests.tools, ..Default::default() };
        }
        let upstream = self.calls.upstreams.lease(&access, Purpose::Listening).await?;
        let subscribed = upstream.session.subscribe(self.interests.clone()).await;
        let subscription =
            subscribed.map_err(|error| upstream.masker.error(&server.settings.name, error))?;
        let info = upstream.session.server();
        if self.interests.logs && !info.is_modern() {
            upstream.ask_for_logs(&info, self.log_level).await;
        }
        self.attached = Some((subscription, upstream));
        Ok(())
    }

    /// `None` once the key may no longer use the server. Dropping the future loses no notice.
    pub async fn next(&mut self) -> Option<Notification> {
        loop {
            if let Some(notice) = self.queued.pop_front() {
                return Some(notice);
            }
            if self.have_rights_changed {
                self.renew_rights().await?;
                continue;
            }
            let is_detached = self.server_id.is_some() && self.attached.is_none();
            tokio::select! {
                notice = hear(&mut self.attached) => match notice {
                    Some(log) if log.method == Notification::LOG && !self.log_level.admits(&log) => {}
                    Some(notice) => return Some(notice),
                    None => self.detach(),
                },
                () = sleep_until(self.retry_at), if is_detached => match self.attach().await {
                    Ok(()) => self.report_everything(),
                    Err(CallError::Refused(_)) => return None,
                    Err(_) => {}
                },
                change = self.changes.next() => self.have_tools_changed |= self.is_concerned(&change),
                () = self.caller.who.outdated() => self.have_rights_changed = true,
                caller_id = self.personal_changes.recv() => {
                    let is_own = caller_id.map_or(true, |id| id == self.caller.who.id());
                    self.have_tools_changed |= is_own && !self.caller.user_headers.is_empty();
                }
                () = sleep_until(self.quiet_until), if self.have_tools_changed && self.interests.tools => {
                    (self.have_tools_changed, self.quiet_until) = (false, Instant::now() + NOTICE_PAUSE);
                    return Some(notice(TOOLS_CHANGED, None));
                }
            }
        }
    }

    /// A client whose grants have changed is told at once, even if that ends its stream.
    async fn renew_rights(&mut self) -> Option<()> {
        let who = self.caller.who.renewed().await?;
        let old = std::mem::replace(&mut self.caller.who, who);
        let who = &self.caller.who;
        self.have_rights_changed = false;
        let is_same = match &self.server_id {
            Some(id) => old.grant(id) == who.grant(id),
            None => old.has_same_grants(who),
        };
        if !is_same {
            (self.attached, self.retry_at) = (None, Instant::now());
            self.queued.extend(self.interests.tools.then(|| notice(TOOLS_CHANGED, None)));
        }
        Some(())
    }

    /// A server that ends each subscription at once is asked less and less often.
    fn detach(&mut self) {
        self.attached = None;
        if self.retry_at.elapsed() > LONGEST_PAUSE {
            (self.retry_at, self.pauses) = (Instant::now(), pauses());
        }
    }

    fn is_concerned(&self, change: &Change) -> bool {
        let who = &self.caller.who;
        match change {
            Change::Server { project_id, id, .. } => {
                project_id == who.project_id()
                    && who.grant(id).is_some()
                    && self.server_id.as_ref().is_none_or(|own| own == id)
            }
            // As when an import adds many servers in one write.
            Change::Project { id } => id == who.project_id() && self.server_id.is_none(),
            Change::Everything => true,
            Change::Key { .. }
            | Change::Groups { .. }
            | Change::Revoked { .. }
            | Change::ProjectDeleted { .. } => false,
        }
    }

    /// Anything may have changed while we were not listening.
    fn report_everything(&mut self) {
        let Interests { prompts, resources, resource_uris, .. } = &self.interests;
        self.have_tools_changed = true;
        let lists = [
            (prompts, "notifications/prompts/list_changed"),
            (resources, "notifications/resources/list_changed"),
        ];
        let lists = lists.into_iter().filter(|(is_wanted, _)| **is_wanted);
        self.queued.extend(lists.map(|(_, method)| notice(method, None)));
        let updated = |uri| notice("notifications/resources/updated", Some(uri));
        self.queued.extend(resource_uris.iter().map(updated));
    }
}

/// The server's next notice, or `None` if some may have been missed.
async fn hear(attached: &mut Option<(Subscription, Lease)>) -> Option<Notification> {
    let Some((subscription, upstream)) = attached else { return std::future::pending().await };
    let mut notice = upstream.slot.retired.run_until_cancelled(subscription.next()).await??;
    // A client that acts on this at once must not meet the old listing.
    if notice.method == TOOLS_CHANGED {
        upstream.listings.outdate();
    }
    // The id of our own subscription means nothing to the client.
    if let Some(mut meta) = notice.params.shift_remove("_meta").and_then(|it| it.to_object()) {
        meta.shift_remove(Listener::SUBSCRIPTION_META);
        notice.params.extend((!meta.is_empty()).then(|| ("_meta".into(), Json::of(&meta))));
    }
    Some(upstream.masker.notification(notice))
}

fn pauses() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_PAUSE)
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times()
        .build()
}

fn notice(method: &str, uri: Option<&String>) -> Notification {
    let params = JsonObject::from_iter(uri.map(|uri| ("uri".to_owned(), Json::of(uri))));
    Notification { method: method.to_owned(), params }
}
