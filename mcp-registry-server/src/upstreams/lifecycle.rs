//! The task that owns one upstream from its start to its end, so that no caller's hanging up can
//! harm it.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use tracing::{Instrument, Span};

use super::{Slot, Upstream, Upstreams, pool::Start};
use crate::{CallError, servers::Access};

/// How long requests that closing has failed get to record that.
const RECORDING_TIME: Duration = Duration::from_secs(1);

impl Upstreams {
    pub(super) fn run(self: Arc<Self>, slot: Arc<Slot>, access: Access, start: Start) {
        let (starting, asking) = (slot.leases.token(), Span::current());
        self.background.clone().spawn(async move {
            let (pool, halted) = (&self.pool, &self.background.halted);
            let opened =
                halted.run_until_cancelled(self.open(&access, start).instrument(asking)).await;
            match opened
                .unwrap_or_else(|| Err(CallError::failed("the registry is stopping".into())))
            {
                Err(error) => {
                    pool.fail(&slot, error.clone());
                    let _ = slot.started.set(Err(error));
                }
                Ok(upstream) => {
                    let session = upstream.session.clone();
                    if !session.is_stateful() {
                        pool.share(&slot);
                    }
                    let _ = slot.started.set(Ok(upstream));
                    drop(starting);
                    slot.leases.close();
                    let _ = self.started.send(slot.clone());
                    halted.run_until_cancelled(self.serve(&slot, access)).await;
                    pool.retire(&slot);
                    session.close().await;
                    let _ = timeout(RECORDING_TIME, slot.leases.wait()).await;
                }
            }
            pool.remove(&slot);
        });
    }

    async fn open(&self, access: &Access, start: Start) -> Result<Upstream, CallError> {
        if let Some(replaced) = start.replaced {
            replaced.gone.cancelled().await;
        }
        if !start.pause.is_zero() {
            sleep(start.pause).await;
        }
        let opened = self.open_session(&access.server, &access.credentials).await;
        let session = opened.map_err(|failure| CallError::unreached(&access.server, failure))?;
        Ok(Upstream::new(session, access).await)
    }

    /// Ends once the upstream is retired and its requests are over.
    async fn serve(&self, slot: &Slot, access: Access) {
        // The record holds the server's tools, which need not stay in memory for this.
        let Access { who, server, .. } = access;
        drop(server);
        let in_service = async {
            // An edit may have slipped in between the request's reading of the record and the slot's making.
            if let Ok(None) = self.current_server(slot).await {
                return;
            }
            match slot.key().owner {
                Some(_) => who.revoked().await,
                None => std::future::pending().await,
            }
        };
        slot.retired.run_until_cancelled(in_service).await;
        self.pool.retire(slot);
        let longest_request = self.limits.connect_timeout * 2 + self.limits.call_timeout;
        let _ = timeout(longest_request, slot.leases.wait()).await;
    }
}
