//! A client's subscription at one server, which outlasts restarts and edits of that server.

use std::{collections::VecDeque, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use mcp_core::{
    Json, JsonObject,
    connect::Subscription,
    protocol::{Interests, Notification, meta, method},
};
use tokio::time::{Instant, sleep_until};

use super::{Calls, Context};
use crate::{
    CallError,
    upstreams::{Lease, LogLevel, Purpose},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct UpstreamSubscription {
    pub server_id: String,
    pub interests: Interests,
    /// What the merged route has put before the server's URIs, and what that replaced.
    pub uri_prefixes: Vec<(String, String)>,
    attached: Option<(Subscription, Lease)>,
    /// When to try the server again, and the pauses after that.
    retry_at: Instant,
    pauses: ExponentialBackoff,
    queued: VecDeque<Notification>,
}

impl UpstreamSubscription {
    pub fn new(server_id: &str, interests: Interests) -> Self {
        Self {
            server_id: server_id.to_owned(),
            interests,
            uri_prefixes: Vec::new(),
            attached: None,
            retry_at: Instant::now(),
            pauses: pauses(),
            queued: VecDeque::new(),
        }
    }

    /// Subscribes at the server. If that fails, [`Self::next`] keeps trying.
    pub async fn attach(
        &mut self,
        calls: &Calls,
        context: &Context,
        log_level: LogLevel,
    ) -> Result<(), CallError> {
        self.retry_at = Instant::now() + self.pauses.next().unwrap_or(LONGEST_PAUSE);
        let server = calls.servers.granted(context.who(), &self.server_id).await?;
        let access = calls.access(context, &server).await?;
        if !access.has_full_grant() {
            self.interests = Interests { tools: self.interests.tools, ..Default::default() };
        }
        let upstream = calls.upstreams.lease(&access, Purpose::Listening).await?;
        let subscribed = upstream.session.subscribe(self.interests.clone()).await;
        let subscription =
            subscribed.map_err(|error| upstream.masker.error(&server.settings.name, error))?;
        let info = upstream.session.server();
        if self.interests.logs && !info.is_modern() {
            upstream.ask_for_logs(&info, log_level).await;
        }
        self.attached = Some((subscription, upstream));
        Ok(())
    }

    /// A server that ends each subscription at once is asked less and less often.
    pub fn detach(&mut self) {
        self.attached = None;
        if self.retry_at.elapsed() > LONGEST_PAUSE {
            (self.retry_at, self.pauses) = (Instant::now(), pauses());
        }
    }

    /// `None` once the caller may no longer use the server. Dropping the future loses no notice.
    pub async fn next(
        &mut self,
        calls: &Calls,
        context: &Context,
        log_level: LogLevel,
    ) -> Option<Notification> {
        loop {
            if let Some(notice) = self.queued.pop_front() {
                return Some(self.as_given(notice));
            }
            if self.attached.is_some() {
                match self.next_from_server().await {
                    Some(notice) => return Some(self.as_given(notice)),
                    None => self.detach(),
                }
                continue;
            }
            sleep_until(self.retry_at).await;
            match self.attach(calls, context, log_level).await {
                Ok(()) => self.report_everything(),
                Err(CallError::Refused(_)) => return None,
                Err(_) => {}
            }
        }
    }

    /// The server's next notice, or `None` if some may have been missed.
    async fn next_from_server(&mut self) -> Option<Notification> {
        let (subscription, upstream) = self.attached.as_mut()?;
        let notice = upstream.slot.retired.run_until_cancelled(subscription.next()).await??;
        // A client that acts on this at once must not meet the old listing.
        if notice.method == method::TOOLS_CHANGED {
            upstream.listings.outdate();
        }
        Some(upstream.masker.notification(without_subscription_id(notice)))
    }

    /// With the URI of an update as the client gave it.
    fn as_given(&self, mut notice: Notification) -> Notification {
        let uri =
            notice.param::<String>("uri").filter(|_| notice.method == method::RESOURCE_UPDATED);
        let given = |uri: String| {
            self.uri_prefixes
                .iter()
                .find_map(|(given, own)| Some(given.clone() + uri.strip_prefix(own.as_str())?))
        };
        notice.params.extend(uri.and_then(given).map(|uri| ("uri".into(), Json::of(&uri))));
        notice
    }

    /// Anything may have changed while we were not listening.
    fn report_everything(&mut self) {
        self.queued.extend(list_notices(&self.interests));
        let updated = |uri| Notification {
            method: method::RESOURCE_UPDATED.into(),
            params: JsonObject::from([("uri".to_owned(), Json::of(uri))]),
        };
        self.queued.extend(self.interests.resource_uris.iter().map(updated));
    }
}

/// A notice of change for each list that is of interest.
pub(super) fn list_notices(interests: &Interests) -> impl Iterator<Item = Notification> + use<> {
    let lists = [
        (interests.tools, method::TOOLS_CHANGED),
        (interests.prompts, method::PROMPTS_CHANGED),
        (interests.resources, method::RESOURCES_CHANGED),
    ];
    let wanted = lists.into_iter().filter(|(is_wanted, _)| *is_wanted);
    wanted.map(|(_, method)| Notification { method: method.into(), params: JsonObject::new() })
}

/// The id of our own subscription means nothing to the client.
pub(super) fn without_subscription_id(mut notice: Notification) -> Notification {
    if let Some(mut fields) = notice.params.shift_remove("_meta").and_then(|it| it.to_object()) {
        fields.shift_remove(meta::SUBSCRIPTION_ID);
        notice.params.extend((!fields.is_empty()).then(|| ("_meta".into(), Json::of(&fields))));
    }
    notice
}

fn pauses() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_PAUSE)
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times()
        .build()
}
