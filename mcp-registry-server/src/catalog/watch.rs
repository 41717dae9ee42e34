//! Follows running upstreams: keeps what is stored in step, and passes their notices on.

use std::{sync::Arc, time::Duration};

use mcp_core::{
    JsonObject,
    connect::{Notification, Subscription},
    protocol::method,
};
use tokio::{
    sync::{Notify, broadcast, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{Catalog, discovery::features_of, storing::StorePolicy};
use crate::{
    CallError,
    servers::Server,
    upstreams::{Owner, Slot, Upstream},
};

/// A server that announces changes without end is listed no more often than this.
const NOTICE_PAUSE: Duration = Duration::from_millis(100);
/// The pause is this many times as long as the listing took, so that a huge list cannot keep the
/// registry busy.
const PAUSE_PER_WORK: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);
/// Notices wait in memory for the slowest client of the merged route.
const MAX_NOTICE_BYTES: usize = 64 << 10;

/// What an upstream has said, for the clients that it serves.
pub(crate) struct UpstreamNotice {
    pub audience: Owner,
    pub project_id: String,
    pub server_id: String,
    pub notice: Notification,
}

impl Catalog {
    pub fn upstream_notices(&self) -> broadcast::Receiver<Arc<UpstreamNotice>> {
        self.notices.subscribe()
    }

    pub(super) fn announce_tools(&self, audience: Owner, server: &Server) {
        let notice =
            Notification { method: method::TOOLS_CHANGED.into(), params: JsonObject::new() };
        self.announce(audience, &server.project_id, &server.id, notice);
    }

    fn announce(&self, audience: Owner, project_id: &str, server_id: &str, notice: Notification) {
        let bytes: usize = notice.params.values().map(|value| value.as_str().len()).sum();
        if bytes <= MAX_NOTICE_BYTES {
            let (project_id, server_id) = (project_id.into(), server_id.into());
            let notice = UpstreamNotice { audience, project_id, server_id, notice };
            // Having no listener is no fault.
            let _ = self.notices.send(Arc::new(notice));
        }
    }

    pub(super) async fn watch_upstreams(
        self: Arc<Self>,
        mut started: mpsc::UnboundedReceiver<Arc<Slot>>,
    ) {
        while let Some(slot) = started.recv().await {
            let catalog = self.clone();
            self.background.spawn_until_halted(async move {
                let (upstream, changed) = (slot.upstream()?, Notify::new());
                let watching = async {
                    tokio::join!(
                        catalog.follow_notices(&slot, upstream, &changed),
                        catalog.list_again(&slot, upstream, &changed),
                        catalog.store_changes(&slot, upstream),
                    )
                };
                slot.retired.run_until_cancelled(watching).await
            });
        }
    }

    async fn follow_notices(&self, slot: &Slot, upstream: &Upstream, changed: &Notify) {
        loop {
            // Any request would restart a dead one, which is for the pool to decide.
            let notices: Option<Subscription> =
                if upstream.session.is_alive() { upstream.subscribe().await } else { None };
            let Some(mut notices) = notices else {
                sleep(self.config.refresh_interval).await;
                continue;
            };
            while let Some(notice) = notices.next().await {
                // A log message of a shared upstream may be about anyone's work.
                let (audience, is_log) = (slot.owner(), notice.method == method::LOG);
                if notice.method == method::TOOLS_CHANGED {
                    upstream.listings.outdate();
                } else if !is_log || audience.caller().is_some() {
                    let notice = upstream.masker.notification(notice);
                    self.announce(audience, &slot.project_id, &slot.server_id, notice);
                }
                if !is_log {
                    changed.notify_one();
                }
            }
            upstream.listings.outdate();
            sleep(RESUBSCRIBE_PAUSE).await;
            changed.notify_one();
        }
    }

    /// Lists again after each notice and at intervals.
    async fn list_again(&self, slot: &Slot, upstream: &Upstream, changed: &Notify) {
        loop {
            let was_told = timeout(self.config.refresh_interval, changed.notified()).await.is_ok();
            let began = Instant::now();
            if upstream.session.is_alive()
                && let Ok(Some(server)) = self.upstreams.current_server(slot).await
                && upstream.list_tools(&server, Duration::ZERO).await.is_ok()
            {
                let is_common = slot.owner().caller().is_none();
                let deadline = began + self.upstreams.limits_of(&server).connect_timeout;
                let features = if is_common && was_told {
                    Some(features_of(upstream, &server, deadline).await)
                } else {
                    None
                };
                // An older process must not undo the discovery of an upgrade.
                let when = if upstream.session.is_stateful() && features.is_none() {
                    StorePolicy::Changed
                } else {
                    StorePolicy::Always
                };
                self.store_listing(slot, &server, when, features).await;
            }
            sleep((began.elapsed() * PAUSE_PER_WORK).clamp(NOTICE_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// Stores what calls have listed, so that no call waits for a write.
    async fn store_changes(&self, slot: &Slot, upstream: &Upstream) {
        loop {
            upstream.listings.changed.notified().await;
            // A discovery stores what it finds itself.
            if slot.was_used()
                && let Ok(Some(server)) = self.upstreams.current_server(slot).await
            {
                self.store_listing(slot, &server, StorePolicy::Changed, None).await;
            }
        }
    }

    /// Lists the tools, and stores them wherever they differ from the stored ones.
    pub async fn refresh(&self, slot: &Slot, server: &Server) -> Result<(), CallError> {
        if let Some(upstream) = slot.upstream() {
            upstream.list_tools(server, Duration::ZERO).await?;
            self.store_listing(slot, server, StorePolicy::Always, None).await;
        }
        Ok(())
    }
}
