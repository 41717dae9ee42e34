//! What an older client expects its session to remember, kept where every replica finds it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use mcp_core::{Json, connect::Interests};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::{Caller, Fault, LogLevel, Scope, requests::whole_access};
use crate::{Change, Error, Principal, Registry};

/// Beyond this many, a replica forgets those with no request under way, and reads them again.
const MAX_HELD: usize = 4096;
const MAX_RESOURCES: usize = 256;
const MAX_URI_BYTES: usize = 2048;
/// How long a subscription is kept open for the client's stream to take over, on any replica.
const HANDOVER: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preferences {
    log_level: Option<LogLevel>,
    pub resource_uris: BTreeSet<String>,
}

impl Preferences {
    /// Until a client sets a level, the protocol leaves the choice to us.
    pub fn log_level(&self) -> LogLevel {
        self.log_level.unwrap_or(LogLevel::Info)
    }
}

pub(crate) struct ClientSession {
    id: String,
    pub preferences: watch::Sender<Preferences>,
    /// The resources that the client's stream hears of, if that is open on this replica.
    pub heard: watch::Sender<Option<BTreeSet<String>>>,
    /// Ends that stream.
    stream: Mutex<CancellationToken>,
    pub ended: CancellationToken,
    /// By request id. Dropping a sender cancels its request.
    requests: Mutex<HashMap<Json, oneshot::Sender<()>>>,
    /// Whether `preferences` has been read. Locked while it is read or written.
    is_loaded: tokio::sync::Mutex<bool>,
}

impl ClientSession {
    /// Runs a request unless the client cancels it or ends the session.
    pub async fn run<T>(&self, request_id: &Json, work: impl Future<Output = T>) -> Option<T> {
        struct Forget<'a>(&'a ClientSession, &'a Json);
        impl Drop for Forget<'_> {
            fn drop(&mut self) {
                self.0.cancel(self.1);
            }
        }
        let (sender, cancelled) = oneshot::channel();
        // A client that reuses an open request's id can cancel only the first.
        let is_first = {
            let mut requests = self.requests.lock();
            !requests.contains_key(request_id)
                && requests.insert(request_id.clone(), sender).is_none()
        };
        let _forget = is_first.then(|| Forget(self, request_id));
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            _ = cancelled, if is_first => None,
        }
    }

    pub fn cancel(&self, request_id: &Json) {
        self.requests.lock().remove(request_id);
    }

    pub fn end(&self) {
        self.ended.cancel();
        self.requests.lock().clear();
    }

    /// Ends the client's earlier stream, so that no notice reaches it twice.
    pub fn replace_stream(&self) -> CancellationToken {
        let stream = self.ended.child_token();
        std::mem::replace(&mut *self.stream.lock(), stream.clone()).cancel();
        stream
    }
}

#[derive(Default)]
pub(super) struct ClientSessions {
    held: Mutex<HashMap<String, Arc<ClientSession>>>,
    /// Callers' writes queue here, so that no number of them can hold up the revoking of a key.
    writing: tokio::sync::Mutex<()>,
}

impl Registry {
    /// The session with this id, which the door has verified. One that `is_new` costs no query,
    /// and nor does one that this replica has seen.
    pub(crate) async fn client_session(
        &self,
        id: &str,
        is_new: bool,
    ) -> Result<Arc<ClientSession>, Error> {
        let session = self.hold_client_session(id, is_new);
        let mut is_loaded = session.is_loaded.lock().await;
        if !*is_loaded {
            session.preferences.send_replace(Box::pin(self.0.store.preferences(id)).await?);
            *is_loaded = true;
        }
        drop(is_loaded);
        Ok(session)
    }

    fn hold_client_session(&self, id: &str, is_new: bool) -> Arc<ClientSession> {
        let mut held = self.relay().client_sessions.held.lock();
        if let Some(session) = held.get(id) {
            return session.clone();
        }
        if held.len() % MAX_HELD == MAX_HELD - 1 {
            held.retain(|_, session| Arc::strong_count(session) > 1);
        }
        let session = Arc::new(ClientSession {
            id: id.to_owned(),
            preferences: watch::Sender::default(),
            heard: watch::Sender::default(),
            stream: Mutex::default(),
            ended: CancellationToken::new(),
            requests: Mutex::default(),
            is_loaded: is_new.into(),
        });
        held.insert(id.to_owned(), session.clone());
        session
    }

    pub(super) async fn reload_client_sessions(&self, change: &Change) {
        let sessions: Vec<_> = match (change, self.relay().client_sessions.held.lock()) {
            (Change::ClientSession { id }, held) => held.get(id).cloned().into_iter().collect(),
            (Change::Everything, held) => held.values().cloned().collect(),
            _ => return,
        };
        for session in sessions {
            let mut is_loaded = session.is_loaded.lock().await;
            let stored = self.0.store.preferences(&session.id).await;
            *is_loaded = stored.map(|stored| session.preferences.send_replace(stored)).is_ok();
        }
    }

    pub(crate) async fn set_log_level(
        &self,
        who: &Principal,
        session: &ClientSession,
        level: LogLevel,
    ) -> Result<(), Fault> {
        self.change_preferences(who, session, |it| it.log_level = Some(level)).await
    }

    /// Asks the server first, so that the client hears of a refusal.
    pub(crate) async fn watch_resource(
        &self,
        caller: Caller,
        scope: Scope,
        session: &ClientSession,
        uri: String,
    ) -> Result<(), Fault> {
        let who = whole_access(caller.clone(), scope.clone())?.who;
        if uri.len() > MAX_URI_BYTES {
            return Err(Fault::Refused(format!(
                "`uri` is over the limit of {MAX_URI_BYTES} bytes"
            )));
        }
        let interests = Interests { resource_uris: [uri.clone()].into(), ..Default::default() };
        let mut trial = self.listen(caller, &scope, interests, LogLevel::Info)?;
        trial.attach().await?;
        self.change_preferences(&who, session, |it| _ = it.resource_uris.insert(uri.clone()))
            .await?;
        let mut heard = session.heard.subscribe();
        let heard = heard.wait_for(|heard| heard.as_ref().is_none_or(|uris| uris.contains(&uri)));
        let _ = tokio::time::timeout(HANDOVER, heard).await;
        self.spawn_until_halted(async move {
            tokio::time::sleep(HANDOVER).await;
            drop(trial);
        });
        Ok(())
    }

    pub(crate) async fn unwatch_resource(
        &self,
        caller: Caller,
        scope: Scope,
        session: &ClientSession,
        uri: &str,
    ) -> Result<(), Fault> {
        let who = whole_access(caller, scope)?.who;
        self.change_preferences(&who, session, |it| _ = it.resource_uris.remove(uri)).await
    }

    async fn change_preferences(
        &self,
        who: &Principal,
        session: &ClientSession,
        change: impl FnOnce(&mut Preferences),
    ) -> Result<(), Fault> {
        let _writing = self.relay().client_sessions.writing.lock().await;
        let _turn = session.is_loaded.lock().await;
        let mut write = self.0.store.begin().await?;
        let stored = self.0.store.preferences(&session.id).await?;
        let mut preferences = stored.clone();
        change(&mut preferences);
        if preferences.resource_uris.len() > MAX_RESOURCES {
            let message = format!("over the limit of {MAX_RESOURCES} subscriptions in one session");
            return Err(Fault::Refused(message));
        }
        if preferences != stored {
            write.set_preferences(&session.id, who.key_id(), &preferences).await?;
            self.commit(write, Change::ClientSession { id: session.id.clone() }).await?;
        }
        session.preferences.send_replace(preferences);
        Ok(())
    }
}
