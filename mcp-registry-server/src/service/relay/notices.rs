//! Change notices for one client: the server's own, and those that edits and approvals cause.

use std::{collections::VecDeque, time::Duration};

use mcp_core::{
    Json, JsonObject,
    connect::{Interests, Notification, Subscription},
};
use tokio::{
    sync::broadcast,
    time::{Instant, sleep_until},
};

use super::{
    Caller, Fault, LogLevel, Scope,
    access::Access,
    pool::{Lease, Purpose},
};
use crate::{Change, Error, Registry};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
/// Between notices of our own. A client lists after each, and a listing can cause the next.
const NOTICE_PAUSE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A stream of notices that outlasts restarts and edits of its server.
pub(crate) struct Listener {
    registry: Registry,
    caller: Caller,
    /// `None` on the merged route.
    server_id: Option<String>,
    interests: Interests,
    log_level: LogLevel,
    changes: broadcast::Receiver<Change>,
    personal_changes: broadcast::Receiver<i64>,
    attached: Option<(Subscription, Lease)>,
    /// When to try the server again, and the pause after that.
    retry: (Instant, Duration),
    have_tools_changed: bool,
    quiet_until: Instant,
    queued: VecDeque<Notification>,
}

impl Registry {
    /// Listens for as much of `interests` as the key may hear. [`Listener::attach`] starts it.
    pub(crate) fn listen(
        &self,
        caller: Caller,
        scope: &Scope,
        mut interests: Interests,
        log_level: LogLevel,
    ) -> Result<Listener, Fault> {
        let access = match scope {
            Scope::Server(server) => Some(Access::new(caller.clone(), server.clone())?),
            Scope::Merged => None,
        };
        if !access.as_ref().is_some_and(Access::is_whole) {
            interests = Interests { tools: interests.tools, ..Default::default() };
        }
        Ok(Listener {
            registry: self.clone(),
            caller,
            server_id: access.map(|access| access.server.id.clone()),
            interests,
            log_level,
            changes: self.changes(),
            personal_changes: self.relay().pool.personal_changes.subscribe(),
            attached: None,
            retry: (Instant::now(), FIRST_PAUSE),
            have_tools_changed: false,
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
    pub async fn attach(&mut self) -> Result<(), Fault> {
        let Some(id) = &self.server_id else { return Ok(()) };
        let pause = self.retry.1;
        self.retry = (Instant::now() + pause, LONGEST_PAUSE.min(pause * 2));
        let server = self.registry.held_server(self.caller.who.project_id(), id).await?;
        let server = server.ok_or(Error::NotFound("MCP server in this project"))?;
        let access = Access::new(self.caller.clone(), server)?;
        let upstream = self.registry.lease(&access, Purpose::Listening).await?;
        let subscribed = upstream.session.subscribe(self.interests.clone()).await;
        let subscription = subscribed.map_err(|error| Fault::of(&access.server, error))?;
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
            let is_detached = self.server_id.is_some() && self.attached.is_none();
            tokio::select! {
                notice = hear(&mut self.attached) => match notice {
                    Some(log) if log.method == Notification::LOG && !self.log_level.admits(&log) => {}
                    Some(notice) => return Some(notice),
                    None => self.detach(),
                },
                () = sleep_until(self.retry.0), if is_detached => match self.attach().await {
                    Ok(()) => self.report_everything(),
                    Err(Fault::Refused(_)) => return None,
                    Err(_) => {}
                },
                change = self.changes.recv() => {
                    self.have_tools_changed |= change.as_ref().map_or(true, |it| self.is_concerned(it));
                }
                key_id = self.personal_changes.recv() => {
                    let is_own = key_id.map_or(true, |id| id == self.caller.who.key_id());
                    self.have_tools_changed |= is_own && !self.caller.user_headers.is_empty();
                }
                () = sleep_until(self.quiet_until), if self.have_tools_changed && self.interests.tools => {
                    (self.have_tools_changed, self.quiet_until) = (false, Instant::now() + NOTICE_PAUSE);
                    return Some(notice(TOOLS_CHANGED, None));
                }
            }
        }
    }

    /// A server that ends each subscription at once is asked less and less often.
    fn detach(&mut self) {
        self.attached = None;
        if self.retry.0.elapsed() > LONGEST_PAUSE {
            self.retry = (Instant::now(), FIRST_PAUSE);
        }
    }

    fn is_concerned(&self, change: &Change) -> bool {
        let who = &self.caller.who;
        match change {
            Change::Server { project_id, id } => {
                project_id == who.project_id()
                    && who.grant(id).is_some()
                    && self.server_id.as_ref().is_none_or(|own| own == id)
            }
            // As when an import adds many servers in one write.
            Change::Project { id } => id == who.project_id() && self.server_id.is_none(),
            Change::Everything => true,
            Change::Key { .. } | Change::ClientSession { .. } => false,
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
    Some(notice)
}

fn notice(method: &str, uri: Option<&String>) -> Notification {
    let params = JsonObject::from_iter(uri.map(|uri| ("uri".to_owned(), Json::of(uri))));
    Notification { method: method.to_owned(), params }
}
