//! Keeps the stored tools in step with those of running upstreams.

use std::{sync::Arc, time::Duration};

use mcp_core::connect::Subscription;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::Catalog;
use crate::{
    CallError,
    servers::Server,
    upstreams::{Slot, Upstream},
};

/// A server that announces changes without end is listed no more often than this.
const NOTICE_PAUSE: Duration = Duration::from_millis(100);
/// And one with a huge list gets no more than its part of the registry's time.
const PAUSE_PER_WORK: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);

impl Catalog {
    pub(super) async fn watch_upstreams(
        self: Arc<Self>,
        mut started: mpsc::UnboundedReceiver<Arc<Slot>>,
    ) {
        while let Some(slot) = started.recv().await {
            let catalog = self.clone();
            self.background.spawn_until_halted(async move {
                let upstream = slot.upstream()?;
                let watching = async {
                    tokio::join!(
                        catalog.list_again(&slot, upstream),
                        catalog.store_changes(&slot, upstream)
                    )
                };
                slot.retired.run_until_cancelled(watching).await
            });
        }
    }

    /// Lists the tools after each notice and at intervals.
    async fn list_again(&self, slot: &Slot, upstream: &Upstream) {
        let mut notices: Option<Subscription> = upstream.subscribe_to_tools().await;
        loop {
            let notice = async {
                match &mut notices {
                    Some(notices) => notices.next().await,
                    None => std::future::pending().await,
                }
            };
            let heard = timeout(self.config.refresh_interval, notice).await;
            if heard.is_ok() {
                upstream.listings.outdate();
            }
            if let Ok(None) = heard {
                notices = None;
                sleep(RESUBSCRIBE_PAUSE).await;
            }
            // Any request would restart it, which is for the pool to decide.
            if !upstream.session.is_alive() {
                continue;
            }
            if notices.is_none() {
                notices = upstream.subscribe_to_tools().await;
            }
            let began = Instant::now();
            if let Ok(Some(server)) = self.upstreams.current_server(slot).await {
                let _ = self.refresh(upstream, &server).await;
            }
            sleep((began.elapsed() * PAUSE_PER_WORK).clamp(NOTICE_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// Stores what calls have listed, so that no call waits for a write.
    async fn store_changes(&self, slot: &Slot, upstream: &Upstream) {
        loop {
            upstream.listings.changed.notified().await;
            if let Ok(Some(server)) = self.upstreams.current_server(slot).await {
                self.store_listing(upstream, &server, When::Changed).await;
            }
        }
    }

    /// Lists the tools, and stores them wherever they differ from the stored ones.
    pub async fn refresh(&self, upstream: &Upstream, server: &Server) -> Result<(), CallError> {
        upstream.list_tools(server, Duration::ZERO).await?;
        self.store_listing(upstream, server, When::Always).await;
        Ok(())
    }

    /// Stores the upstream's latest listing, unless it is for a caller's own credentials.
    pub(super) async fn store_listing(&self, upstream: &Upstream, server: &Server, when: When) {
        let mut stored = upstream.listings.stored.lock().await;
        let Some(latest) = upstream.listings.latest() else { return };
        let has_changed = stored.as_ref().is_none_or(|stored| !Arc::ptr_eq(stored, &latest));
        if let Some(caller_id) = upstream.person {
            if has_changed && stored.is_some() {
                self.announce_personal_change(caller_id);
            }
        } else if (has_changed || when == When::Always) && !server.has_stored(latest.tools()) {
            let outcome = self.store_discovery(server, Some(latest.tools()), None).await;
            outcome.unwrap_or_else(|error| error.log_cause());
        }
        *stored = Some(latest);
    }
}

#[derive(PartialEq)]
pub(super) enum When {
    Always,
    /// Only if this upstream's tools have changed. Two sessions that differ for good would
    /// otherwise overwrite each other with every request.
    Changed,
}
