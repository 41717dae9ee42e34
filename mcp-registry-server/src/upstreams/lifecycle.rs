//! The task that owns one upstream from its start to its end, so that no caller's hanging up can
//! harm it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_core::{
    connect::{Error, ErrorKind},
    protocol::Question,
    registry::ConnectStage,
};
use tokio::time::{sleep, timeout};
use tracing::{Instrument, Span};

use super::{Slot, Upstream, Upstreams, pool::Start};
use crate::servers::{Client, ConnectFailure, Credentials, Server};

/// How long requests that closing has failed get to record that.
const RECORDING_TIME: Duration = Duration::from_secs(1);
/// The least time that a process gets to answer a ping.
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// What an upstream is started from.
pub(super) struct Launch {
    pub server: Arc<Server>,
    pub credentials: Credentials,
    pub client: Client,
}

impl Upstreams {
    pub(super) fn run(self: Arc<Self>, slot: Arc<Slot>, launch: Launch, start: Start) {
        let (starting, asking) = (slot.leases.token(), Span::current());
        self.background.clone().spawn(async move {
            let (pool, halted) = (&self.pool, &self.background.halted);
            let opening =
                halted.run_until_cancelled(self.open(&slot, launch, start).instrument(asking));
            let stopping =
                || ConnectFailure::new(ConnectStage::Connection, "the registry is stopping");
            let opened = opening.await.unwrap_or_else(|| Err(stopping()));
            slot.output.lock().take();
            match opened {
                Err(failure) => {
                    pool.fail(&slot, failure.clone());
                    let _ = slot.started.set(Err(failure));
                }
                Ok(upstream) => {
                    let session = upstream.session.clone();
                    let _ = slot.started.set(Ok(upstream));
                    pool.share(&slot, &session);
                    pool.health.note(&slot.server_id, None);
                    *slot.last_used.lock() = Instant::now();
                    drop(starting);
                    slot.leases.close();
                    let _ = self.started.send(slot.clone());
                    halted.run_until_cancelled(self.serve(&slot)).await;
                    self.retire(&slot);
                    session.close().await;
                    let _ = timeout(RECORDING_TIME, slot.leases.wait()).await;
                }
            }
            pool.remove(&slot);
        });
    }

    async fn open(
        &self,
        slot: &Slot,
        launch: Launch,
        start: Start,
    ) -> Result<Upstream, ConnectFailure> {
        let Launch { server, credentials, client } = launch;
        self.pool.health.track(&server);
        for predecessor in start.predecessors {
            predecessor.gone.cancelled().await;
        }
        if !start.pause.is_zero() {
            sleep(start.pause).await;
        }
        let (output, receiver) = tokio::sync::watch::channel(String::new());
        *slot.output.lock() = Some(receiver);
        let upstream = self.open_session(&server, &credentials, &client, Some(output)).await?;
        // A server may ask for roots as it starts, and the filesystem server then serves those in
        // place of its own folders. With no call under way, nobody is asked.
        if client.answers(Question::Roots) && !upstream.session.server().is_modern() {
            let _ = timeout(PING_TIMEOUT, upstream.session.ping()).await;
        }
        Ok(upstream.subscribed().await)
    }

    /// Ends once the upstream is retired and its requests are over, or at once if it has frozen.
    async fn serve(&self, slot: &Slot) {
        let in_service = async {
            // An edit may have slipped in between the request's reading of the record and the slot's making.
            if let Ok(None) = self.current_server(slot).await {
                self.retire(slot);
            }
            slot.retired.cancelled().await;
            let longest_request = slot.limits.connect_timeout * 2 + slot.limits.call_timeout;
            let _ = timeout(longest_request, slot.leases.wait()).await;
        };
        tokio::select! {
            () = in_service => {}
            Some(()) = frozen(slot) => {
                let message = format!("MCP server `{}` stopped answering, and is being replaced", slot.server_name);
                self.pool.fail(slot, ConnectFailure::new(ConnectStage::Connection, message));
            }
        }
    }
}

/// Ends when a process that left a request unanswered does not answer a ping either. One that does
/// a thing at a time has until that request's own deadline.
async fn frozen(slot: &Slot) -> Option<()> {
    let upstream = slot.upstream().filter(|_| slot.is_process)?;
    let (session, is_timeout) = (&upstream.session, |it: Error| it.kind() == ErrorKind::Timeout);
    loop {
        let deadline = upstream.unanswered().await;
        let limit = deadline.saturating_duration_since(Instant::now()).max(PING_TIMEOUT);
        let pinging =
            async { while session.is_alive() && session.ping().await.is_err_and(is_timeout) {} };
        if timeout(limit, pinging).await.is_err() {
            return Some(());
        }
    }
}
