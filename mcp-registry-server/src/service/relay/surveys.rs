//! Listings that the merged route asks for in the background, so that no server holds it up.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SetOnce};

use super::{Fault, access::Access, identity::Identity, pool::Purpose};
use crate::{GatewayConfig, Registry};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Surveys {
    latest: Mutex<HashMap<Identity, Arc<Survey>>>,
    /// Surveys take at most half of what a key may have, and leave the rest to its calls.
    launches: Semaphore,
    connections: Semaphore,
}

pub(super) struct Survey {
    /// Until when a listing may wait for it.
    pub deadline: Instant,
    /// How the one before it failed, which stands until this one ends.
    earlier_fault: Option<Fault>,
    ended: SetOnce<(Instant, Option<Fault>)>,
}

impl Survey {
    pub async fn end(&self) {
        self.ended.wait().await;
    }

    pub fn has_ended(&self) -> bool {
        self.ended.initialized()
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.ended.get().map_or(&self.earlier_fault, |(_, fault)| fault).as_ref()
    }
}

impl Surveys {
    pub fn new(config: &GatewayConfig) -> Self {
        let half = |all: usize, of_key: usize| Semaphore::new((all.min(of_key) / 2).clamp(1, 256));
        Self {
            latest: Mutex::default(),
            launches: half(config.max_processes, config.max_processes_per_key),
            connections: half(config.max_sessions, config.max_sessions_per_key),
        }
    }

    /// Forgets what became of callers' own credentials, and of servers that nobody lists.
    pub fn sweep(&self, refresh_interval: Duration) {
        let age = refresh_interval.max(Duration::from_secs(3600));
        self.latest.lock().retain(|identity, survey| {
            let age = if identity.is_personal() { RETRY_PAUSE * 12 } else { age };
            survey.ended.get().is_none_or(|(ended, _)| ended.elapsed() < age)
        });
    }
}

impl Registry {
    /// The survey of this server that is under way or recent enough, or else a new one.
    ///
    /// Unless `is_needed`, the stored tools will do for now, and nobody waits for it.
    pub(super) fn survey(&self, access: &Access, is_needed: bool) -> Arc<Survey> {
        let (identity, config, now) =
            (Identity::of(access).shared(), self.gateway_config(), Instant::now());
        let mut latest = self.relay().surveys.latest.lock();
        let earlier = latest.get(&identity);
        let is_due = earlier.map_or(is_needed, |earlier| match earlier.ended.get() {
            None => false,
            Some((ended, Some(_))) => ended.elapsed() >= RETRY_PAUSE,
            Some((ended, None)) => is_needed || ended.elapsed() >= config.refresh_interval,
        });
        if let Some(earlier) = earlier.filter(|_| !is_due) {
            return earlier.clone();
        }
        let earlier_fault = earlier.and_then(|earlier| earlier.fault().cloned());
        let is_awaited = is_needed && earlier_fault.is_none();
        let survey = Arc::new(Survey {
            deadline: if is_awaited { now + config.list_wait } else { now },
            earlier_fault,
            // Stored tools count as fresh when they are first listed.
            ended: SetOnce::new_with((!is_due).then_some((now, None))),
        });
        latest.insert(identity, survey.clone());
        if is_due {
            let (registry, access, survey) = (self.clone(), access.clone(), survey.clone());
            self.spawn_until_halted(async move {
                let fault = registry.run_survey(&access).await.err();
                if access.is_personal() && fault.is_none() && Instant::now() > survey.deadline {
                    registry.announce_personal_change(access.who.key_id());
                }
                let _ = survey.ended.set((Instant::now(), fault));
            });
        }
        survey
    }

    async fn run_survey(&self, access: &Access) -> Result<(), Fault> {
        let surveys = &self.relay().surveys;
        let is_process = access.server.settings.http().is_none();
        let _turn =
            if is_process { &surveys.launches } else { &surveys.connections }.acquire().await;
        let upstream = self.lease(access, Purpose::Survey).await?;
        self.refresh(&upstream, &access.server).await.map(drop)
    }
}
