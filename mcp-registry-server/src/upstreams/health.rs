//! How each server was when this replica last had to do with it.

use std::{collections::HashMap, sync::Arc};

use mcp_core::{
    Transport,
    registry::{ConnectStage, ServerState, ServerStatus},
};
use parking_lot::Mutex;

use super::{Slot, Upstreams};
use crate::{
    CallError,
    servers::{ConnectFailure, Server},
    store::{now, rfc3339},
};

/// By server id.
#[derive(Default)]
pub(super) struct Health(Mutex<HashMap<String, Observed>>);

struct Observed {
    name: String,
    project_id: String,
    /// What was tried. An edit of anything else does not outdate the outcome.
    target: (Transport, bool),
    /// Since when it has worked or failed, and its failure. `None` until an attempt has ended.
    outcome: Option<(i64, Option<ConnectFailure>)>,
}

impl Observed {
    fn is_of(&self, server: &Server) -> bool {
        self.target.0 == server.settings.transport && self.target.1 == server.trust.is_trusted()
    }
}

impl Health {
    /// Call it before an attempt, whose outcome is then noted.
    pub fn track(&self, server: &Server) {
        let (mut all, Server { settings, trust, .. }) = (self.0.lock(), server);
        let earlier = all.remove(&server.id).filter(|it| it.is_of(server));
        let observed = Observed {
            name: settings.name.clone(),
            project_id: server.project_id.clone(),
            target: (settings.transport.clone(), trust.is_trusted()),
            outcome: earlier.and_then(|it| it.outcome),
        };
        all.insert(server.id.clone(), observed);
    }

    /// Notes a success or a `failure`, and returns whether that is news.
    pub fn note(&self, server_id: &str, failure: Option<&ConnectFailure>) -> bool {
        let mut all = self.0.lock();
        let Some(observed) = all.get_mut(server_id) else { return true };
        let earlier = observed.outcome.take().filter(|(_, it)| it.is_some() == failure.is_some());
        let is_news = earlier.as_ref().is_none_or(|(_, earlier)| {
            earlier.as_ref().map(|it| &it.message) != failure.map(|it| &it.message)
        });
        observed.outcome = Some((earlier.map_or_else(now, |(since, _)| since), failure.cloned()));
        is_news
    }

    pub fn is_tracking(&self, server_id: &str) -> bool {
        self.0.lock().contains_key(server_id)
    }

    pub fn forget(&self, is_gone: impl Fn(&str, &str) -> bool) {
        self.0.lock().retain(|id, observed| !is_gone(&observed.project_id, id));
    }
}

impl Upstreams {
    /// Notes how an attempt outside the pool, or a request on a running upstream, ended.
    pub fn note(&self, server: &Server, failure: Option<&ConnectFailure>) {
        self.pool.health.track(server);
        self.pool.health.note(&server.id, failure);
    }

    /// The project, the name, and whether it worked, for each server that has been tried.
    pub fn last_outcomes(&self) -> Vec<(String, String, bool)> {
        let all = self.pool.health.0.lock();
        let outcome = |it: &Observed| {
            Some((it.project_id.clone(), it.name.clone(), it.outcome.as_ref()?.1.is_none()))
        };
        all.values().filter_map(outcome).collect()
    }

    /// What a caller is told of a URL server that failed when it was last tried.
    pub fn failure(&self, server: &Server) -> Option<CallError> {
        let all = self.pool.health.0.lock();
        let observed = all.get(&server.id).filter(|_| !server.is_command())?;
        let failure = observed.outcome.as_ref()?.1.as_ref().filter(|_| observed.is_of(server))?;
        Some(CallError::unreached(&server.settings.name, failure.clone(), false))
    }

    pub fn statuses<'a>(&self, servers: impl IntoIterator<Item = &'a Server>) -> Vec<ServerStatus> {
        let processes = self.pool.open_slots(|slot| slot.is_process);
        servers.into_iter().map(|server| self.status(server, &processes)).collect()
    }

    fn status(&self, server: &Server, processes: &[Arc<Slot>]) -> ServerStatus {
        if server.damage.is_some() {
            let mut status = ServerStatus::from(ServerState::Damaged);
            status.error = Some(server.describe_damage());
            return status;
        }
        if server.settings.disabled {
            return ServerState::Disabled.into();
        }
        let observed = self.pool.health.0.lock();
        let observed = observed.get(&server.id).filter(|it| it.is_of(server));
        let outcome = observed.and_then(|it| it.outcome.as_ref());
        let failure = outcome.and_then(|(_, failure)| failure.as_ref());
        let own = || processes.iter().filter(|it| it.server_id == server.id);
        let running = own().find(|it| it.is_alive());
        let starting = own().find(|it| !it.started.initialized());
        let launched = |slot: &Slot| Some(now() - slot.created.elapsed().as_millis() as i64);
        let changed = outcome.map(|(since, _)| *since);
        let (state, since) = match (running, starting, failure) {
            (Some(slot), ..) => (ServerState::Up, launched(slot)),
            _ if server.is_command() && !server.trust.is_trusted() => {
                (ServerState::NeedsTrust, changed)
            }
            (_, Some(slot), _) => (ServerState::Starting, launched(slot)),
            (.., Some(failure)) if failure.stage == ConnectStage::Trust => {
                (ServerState::NeedsTrust, changed)
            }
            (.., Some(_)) => (ServerState::Down, changed),
            _ if outcome.is_some() && !server.is_command() => (ServerState::Up, changed),
            _ => (ServerState::Idle, None),
        };
        let mut status = ServerStatus::from(state);
        status.since = since.map(rfc3339);
        status.error =
            failure.filter(|_| state != ServerState::Up).map(|failure| failure.message.clone());
        status.progress = starting.and_then(|slot| slot.progress());
        status
    }
}
