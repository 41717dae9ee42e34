//! How each server was when this replica last had to do with it.

use std::collections::HashMap;

use mcp_core::{
    Transport,
    registry::{ConnectStage, ServerState, ServerStatus},
};
use parking_lot::Mutex;

use super::{Slot, Upstreams};
use crate::{
    CallError,
    servers::{ConnectFailure, Server, TrustState},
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
    /// When the outcome last changed, and the outcome.
    outcome: Option<(i64, Result<(), ConnectFailure>)>,
}

impl Observed {
    fn is_of(&self, transport: &Transport, trust: &TrustState) -> bool {
        self.target.0 == *transport && self.target.1 == trust.is_trusted()
    }
}

impl Health {
    /// Call it before an attempt, whose outcome is then noted.
    pub fn track(&self, server: &Server) {
        let (mut all, Server { settings, trust, .. }) = (self.0.lock(), server);
        let earlier = all.remove(&server.id).filter(|it| it.is_of(&settings.transport, trust));
        let observed = Observed {
            name: settings.name.clone(),
            project_id: server.project_id.clone(),
            target: (settings.transport.clone(), trust.is_trusted()),
            outcome: earlier.and_then(|it| it.outcome),
        };
        all.insert(server.id.clone(), observed);
    }

    pub fn note_success(&self, server_id: &str) {
        self.note(server_id, Ok(()));
    }

    /// The result is whether that is news.
    pub fn note_failure(&self, server_id: &str, failure: &ConnectFailure) -> bool {
        self.note(server_id, Err(failure.clone()))
    }

    fn note(&self, server_id: &str, outcome: Result<(), ConnectFailure>) -> bool {
        let mut all = self.0.lock();
        let Some(observed) = all.get_mut(server_id) else { return true };
        let earlier = observed.outcome.take().filter(|(_, it)| it.is_ok() == outcome.is_ok());
        let message =
            |it: &Result<(), ConnectFailure>| it.as_ref().err().map(|it| it.message.clone());
        let is_news = earlier.as_ref().is_none_or(|(_, it)| message(it) != message(&outcome));
        observed.outcome = Some((earlier.map_or_else(now, |(since, _)| since), outcome));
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
    pub fn note(&self, server: &Server, outcome: Result<(), ConnectFailure>) {
        self.pool.health.track(server);
        self.pool.health.note(&server.id, outcome);
    }

    /// The project, the name, and whether it worked, for each server that has been tried.
    pub fn last_outcomes(&self) -> Vec<(String, String, bool)> {
        let all = self.pool.health.0.lock();
        let outcome = |it: &Observed| {
            Some((it.project_id.clone(), it.name.clone(), it.outcome.as_ref()?.1.is_ok()))
        };
        all.values().filter_map(outcome).collect()
    }

    /// What a caller is told of a URL server that failed when it was last tried.
    pub fn failure(&self, server: &Server) -> Option<CallError> {
        let all = self.pool.health.0.lock();
        let observed = all.get(&server.id).filter(|_| !server.is_command())?;
        let failure = observed.outcome.as_ref()?.1.as_ref().err()?;
        let is_current = observed.is_of(&server.settings.transport, &server.trust);
        is_current.then(|| CallError::unreached(&server.settings.name, failure.clone(), false))
    }

    pub fn statuses<'a>(&self, servers: impl IntoIterator<Item = &'a Server>) -> Vec<ServerStatus> {
        let processes = self.pool.open_slots(|slot| slot.is_process);
        let of = |server: &Server| {
            let own = Vec::from_iter(
                processes.iter().filter(|it| it.server_id == server.id).map(|it| &**it),
            );
            self.status(server, &own)
        };
        servers.into_iter().map(of).collect()
    }

    fn status(&self, server: &Server, processes: &[&Slot]) -> ServerStatus {
        if server.damage.is_some() {
            let mut status = ServerStatus::from(ServerState::Damaged);
            status.error = Some(server.describe_damage());
            return status;
        }
        if server.settings.disabled {
            return ServerState::Disabled.into();
        }
        let observed = self.pool.health.0.lock();
        let observed = observed
            .get(&server.id)
            .filter(|it| it.is_of(&server.settings.transport, &server.trust));
        let outcome = observed.and_then(|it| it.outcome.as_ref());
        let failure = outcome.and_then(|(_, outcome)| outcome.as_ref().err());
        let running =
            processes.iter().find(|it| it.upstream().is_some_and(|it| it.session.is_alive()));
        let starting = processes.iter().find(|it| !it.started.initialized());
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
