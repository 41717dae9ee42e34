//! Borrowing an upstream, and waiting for it to start.

use std::{sync::Arc, time::Duration};

use mcp_core::registry::ConnectStage;
use tokio::time::timeout;

use super::{Lease, Owner, PoolKey, Purpose, Slot, Unavailable, Upstreams, lifecycle::Launch};
use crate::{
    CallError,
    servers::{Access, Client, ConnectFailure, Credentials, Server},
};

impl Upstreams {
    /// The upstream for this caller and server, started if need be.
    pub async fn lease(
        self: &Arc<Self>,
        access: &Access,
        purpose: Purpose,
    ) -> Result<Lease, CallError> {
        let key = PoolKey::of(access);
        let failed = |error: Unavailable| {
            error.into_call_error(&access.server.settings.name, key.is_personal())
        };
        let mut lease = match self.pool.lease_running(key, purpose) {
            Some(lease) => lease,
            None => self.reserve_for(access, key, purpose).map_err(failed)?,
        };
        lease.count_request(access.who.id())?;
        if lease.slot.upstream().is_some() {
            return Ok(lease);
        }
        match Box::pin(started(&lease.slot, Duration::MAX)).await {
            Ok(()) => Ok(lease),
            // A server that can run only once may be running for another client of this caller.
            Err(failure) => {
                self.lease_sibling(key, purpose).ok_or_else(|| failed(Unavailable::Failed(failure)))
            }
        }
    }

    fn reserve_for(
        self: &Arc<Self>,
        access: &Access,
        key: PoolKey,
        purpose: Purpose,
    ) -> Result<Lease, Unavailable> {
        // With no MCP client behind the request, any of the caller's upstreams will do.
        if key.capabilities.is_none()
            && let Some(lease) = self.lease_sibling(key, purpose)
        {
            return Ok(lease);
        }
        if let Some(slot) = self.pool.adopt(key, PoolKey::for_discovery(&access.server)) {
            slot.set_user(access);
        }
        let client = match key.owner {
            Owner::Caller(..) => access.client.clone(),
            _ => Client::answering_everything(true),
        };
        let launch = Launch {
            server: access.server.clone(),
            credentials: access.credentials.clone(),
            client,
        };
        let lease = self.reserve(key, purpose, launch);
        let lease = lease.or_else(|error| self.lease_sibling(key, purpose).ok_or(error))?;
        lease.slot.set_user(access);
        Ok(lease)
    }

    fn lease_sibling(&self, key: PoolKey, purpose: Purpose) -> Option<Lease> {
        self.pool.lease_any(purpose, |slot| slot.key().is_sibling_of(key))
    }

    fn reserve(
        self: &Arc<Self>,
        key: PoolKey,
        purpose: Purpose,
        launch: Launch,
    ) -> Result<Lease, Unavailable> {
        let (server, most) = (&launch.server, self.pool.config.max_requests_per_upstream);
        let (lease, start) = self
            .pool
            .reserve(key, purpose, || Slot::new(key, server, self.limits_of(server), most))?;
        if let Some(start) = start {
            self.clone().run(lease.slot.clone(), launch, start);
        }
        Ok(lease)
    }

    /// An upstream that shows what the server offers to a new session. If a command cannot run a
    /// second time, one that is running stands in.
    pub async fn lease_for_discovery(
        self: &Arc<Self>,
        server: &Arc<Server>,
    ) -> Result<Lease, Unavailable> {
        let key = PoolKey::for_discovery(server);
        let client = Client::answering_everything(key.owner == Owner::Everyone);
        let launch = Launch { server: server.clone(), credentials: Credentials::Stored, client };
        let is_copy = |slot: &Slot| {
            slot.is_process && slot.server_id == server.id && slot.key().revision == key.revision
        };
        let copy = self
            .pool
            .lease_any(Purpose::Listing, |slot| is_copy(slot) && slot.owner().caller().is_some());
        let starting = async {
            let lease = self.reserve(key, Purpose::Listing, launch)?;
            // The API's clients stop waiting after a minute, whatever the server's own deadline is.
            // And a second copy may wait for the first one's lock for ever.
            let limit = self.limits.connect_timeout / if copy.is_some() { 2 } else { 1 };
            started(&lease.slot, limit).await.map_err(Unavailable::Failed)?;
            Ok(lease)
        };
        starting.await.or_else(|error| copy.ok_or(error))
    }

    /// Ends an upstream that was started for a discovery, unless a caller can take it over.
    pub fn finish_discovery(&self, lease: Lease) {
        if lease.slot.owner() == Owner::Discovery && !lease.session.server().is_modern() {
            self.retire(&lease.slot);
        }
    }

    /// Ends the server's commands that no caller has used, so that a discovery launches it anew.
    pub fn retire_unused(&self, server: &Server) {
        let is_unused = |slot: &Slot| {
            let was_listed = slot.upstream().is_some_and(|it| it.listings.latest().is_some());
            slot.server_id == server.id && was_listed && !slot.was_used()
        };
        self.pool.open_slots(is_unused).iter().for_each(|slot| self.retire(slot));
    }
}

/// Waits for as long as connecting may take, and for a command no longer than `limit`. A command
/// goes on starting after that.
async fn started(slot: &Slot, limit: Duration) -> Result<(), ConnectFailure> {
    let limit =
        if slot.is_process { limit.min(slot.limits.connect_timeout) } else { Duration::MAX };
    if let Ok(outcome) = timeout(limit, slot.started.wait()).await {
        return outcome.as_ref().map(drop).map_err(Clone::clone);
    }
    let (name, seconds) = (&slot.server_name, slot.created.elapsed().as_secs());
    let progress =
        slot.progress().map(|line| format!(" (it last printed: {line})")).unwrap_or_default();
    let message = format!(
        "MCP server `{name}` is still starting after {seconds} s{progress}; try again shortly"
    );
    Err(ConnectFailure::new(ConnectStage::Starting, message))
}
