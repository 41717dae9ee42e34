//! What an older client expects its session to remember, kept where every replica finds it.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    sync::Arc,
};

use mcp_core::Json;
use parking_lot::Mutex;
use quick_cache::{DefaultHashBuilder, Lifecycle, UnitWeighter, sync::Cache};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedMutexGuard, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    CallError, Error,
    background::Background,
    identity::Principal,
    store::{Changes, SessionChange, Store, from_json, to_json},
    upstreams::LogLevel,
};

/// Beyond this many, a replica forgets some that have no request under way, and reads them again.
const MAX_CACHED: usize = 4096;
const MAX_RESOURCES: usize = 256;
/// A longer id is not written to the database for other replicas.
const MAX_REQUEST_ID_BYTES: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preferences {
    pub log_level: Option<LogLevel>,
    pub resource_uris: BTreeSet<String>,
}

impl Preferences {
    /// Until a client sets a level, the protocol leaves the choice to us.
    pub fn log_level(&self) -> LogLevel {
        self.log_level.unwrap_or(LogLevel::Info)
    }
}

pub(crate) struct ClientSession {
    pub id: String,
    caller_id: i64,
    pub preferences: watch::Sender<Preferences>,
    /// The resources that the client's stream hears of, if that is open on this replica.
    pub streamed_uris: watch::Sender<Option<BTreeSet<String>>>,
    /// Ends that stream.
    stream: Mutex<CancellationToken>,
    pub ended: CancellationToken,
    /// By request id. Dropping a sender cancels its request.
    requests: Mutex<HashMap<Json, oneshot::Sender<()>>>,
    /// Whether its row has been read. Locked while that is read or written.
    is_loaded: tokio::sync::Mutex<bool>,
}

impl ClientSession {
    /// Runs a request unless the client cancels it or ends the session.
    pub async fn run<T>(&self, request_id: &Json, work: impl Future<Output = T>) -> Option<T> {
        let (sender, cancelled) = oneshot::channel();
        // A client that reuses an open request's id can cancel only the first.
        let is_first = {
            let mut requests = self.requests.lock();
            !requests.contains_key(request_id)
                && requests.insert(request_id.clone(), sender).is_none()
        };
        let _forget = is_first.then(|| scopeguard::guard((), |()| _ = self.cancel(request_id)));
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            _ = cancelled, if is_first => None,
        }
    }

    /// Whether the request was under way on this replica.
    fn cancel(&self, request_id: &Json) -> bool {
        self.requests.lock().remove(request_id).is_some()
    }

    /// Ends the client's earlier stream, so that no notice reaches it twice.
    pub fn replace_stream(&self) -> CancellationToken {
        let stream = self.ended.child_token();
        std::mem::replace(&mut *self.stream.lock(), stream.clone()).cancel();
        stream
    }

    fn end(&self) {
        self.ended.cancel();
        self.requests.lock().clear();
    }
}

pub(crate) struct ClientSessions {
    store: Arc<Store>,
    cached: InUseCache<String, ClientSession>,
    /// By caller. A caller's writes queue here, so that it has only one waiting for the database.
    turns: InUseCache<i64, tokio::sync::Mutex<()>>,
}

type InUseCache<K, V> = Cache<K, Arc<V>, UnitWeighter, DefaultHashBuilder, KeepWhileInUse>;

#[derive(Clone)]
struct KeepWhileInUse;

impl<K, V> Lifecycle<K, Arc<V>> for KeepWhileInUse {
    type RequestState = ();

    fn is_pinned(&self, _: &K, value: &Arc<V>) -> bool {
        Arc::strong_count(value) > 1
    }
}

fn in_use_cache<K: Eq + std::hash::Hash, V>() -> InUseCache<K, V> {
    Cache::with(MAX_CACHED, MAX_CACHED as u64, UnitWeighter, Default::default(), KeepWhileInUse)
}

impl ClientSessions {
    pub(super) fn start(store: &Arc<Store>, background: &Background) -> Arc<Self> {
        let sessions =
            Arc::new(Self { store: store.clone(), cached: in_use_cache(), turns: in_use_cache() });
        background.spawn_until_halted(sessions.clone().follow(store.session_changes()));
        sessions
    }

    /// A new session. It costs no query.
    pub fn begin(&self, who: &Principal) -> Arc<ClientSession> {
        // The store relies on ids that rise with time.
        self.cached(who, &uuid::Uuid::now_v7().simple().to_string(), true)
    }

    /// The session with this id, which the door has verified, unless it has ended.
    pub async fn resume(
        &self,
        who: &Principal,
        id: &str,
    ) -> Result<Option<Arc<ClientSession>>, Error> {
        let session = self.cached(who, id, false);
        let mut is_loaded = session.is_loaded.lock().await;
        if !*is_loaded {
            self.load(&session).await?;
            *is_loaded = true;
        }
        drop(is_loaded);
        Ok(Some(session).filter(|session| !session.ended.is_cancelled()))
    }

    /// Ends it for good, on every replica.
    pub async fn end(&self, session: &ClientSession) -> Result<(), Error> {
        let _turn = self.turn(session).await;
        let mut write = self.store.begin_session_write().await?;
        write.end_session(session.caller_id, &session.id).await?;
        write.commit(&SessionChange::Stored { id: session.id.clone() }).await?;
        session.end();
        Ok(())
    }

    /// Cancels a request on whichever replica has it.
    pub async fn cancel(&self, session: &ClientSession, request_id: &Json) -> Result<(), Error> {
        if session.cancel(request_id) || request_id.as_str().len() > MAX_REQUEST_ID_BYTES {
            return Ok(());
        }
        let _turn = self.turn(session).await;
        let (id, request_id) = (session.id.clone(), request_id.as_str().to_owned());
        let write = self.store.begin_session_write().await?;
        write.commit(&SessionChange::Cancelled { id, request_id }).await
    }

    pub async fn change_preferences(
        &self,
        session: &ClientSession,
        change: impl FnOnce(&mut Preferences),
    ) -> Result<(), CallError> {
        let _turn = self.turn(session).await;
        let mut write = self.store.begin_session_write().await?;
        let (stored, _) = self.read(session).await?;
        let mut preferences = stored.clone();
        change(&mut preferences);
        if preferences.resource_uris.len() > MAX_RESOURCES {
            let message = format!("over the limit of {MAX_RESOURCES} subscriptions in one session");
            return Err(CallError::Refused(message));
        }
        if preferences != stored {
            write.set_preferences(session.caller_id, &session.id, &to_json(&preferences)).await?;
            write.commit(&SessionChange::Stored { id: session.id.clone() }).await?;
        }
        // A reading that began before the write must not come after it.
        let _no_reading = session.is_loaded.lock().await;
        session.preferences.send_replace(preferences);
        Ok(())
    }

    async fn turn(&self, session: &ClientSession) -> OwnedMutexGuard<()> {
        let new = || Ok::<_, Infallible>(Arc::default());
        let Ok(turn) = self.turns.get_or_insert_with(&session.caller_id, new);
        turn.lock_owned().await
    }

    fn cached(&self, who: &Principal, id: &str, is_new: bool) -> Arc<ClientSession> {
        let Ok(session) = self.cached.get_or_insert_with(id, || {
            Ok::<_, Infallible>(Arc::new(ClientSession {
                id: id.to_owned(),
                caller_id: who.id(),
                preferences: watch::Sender::default(),
                streamed_uris: watch::Sender::default(),
                stream: Mutex::default(),
                ended: CancellationToken::new(),
                requests: Mutex::default(),
                is_loaded: is_new.into(),
            }))
        });
        session
    }

    /// Its preferences, and whether it has ended.
    async fn read(&self, session: &ClientSession) -> Result<(Preferences, bool), Error> {
        let row = self
            .store
            .unless_database_down(self.store.client_session(session.caller_id, &session.id))
            .await?;
        let preferences =
            row.preferences.map(|json| from_json("session", json.as_bytes())).transpose()?;
        Ok((preferences.unwrap_or_default(), row.has_ended))
    }

    async fn load(&self, session: &ClientSession) -> Result<(), Error> {
        let (preferences, has_ended) = self.read(session).await?;
        session.preferences.send_replace(preferences);
        if has_ended {
            session.end();
        }
        Ok(())
    }

    async fn follow(self: Arc<Self>, mut changes: Changes<SessionChange>) {
        loop {
            let sessions = match changes.next().await {
                SessionChange::Stored { id } => Vec::from_iter(self.cached.peek(&id)),
                SessionChange::Cancelled { id, request_id } => {
                    if let (Some(session), Ok(request_id)) =
                        (self.cached.peek(&id), request_id.parse())
                    {
                        session.cancel(&request_id);
                    }
                    continue;
                }
                SessionChange::Mail { .. } => continue,
                SessionChange::Everything => {
                    self.cached.iter().map(|(_, session)| session).collect()
                }
            };
            for session in sessions {
                let mut is_loaded = session.is_loaded.lock().await;
                // One that only the cache and this loop hold is read when it is next used.
                *is_loaded = Arc::strong_count(&session) > 2 && self.load(&session).await.is_ok();
            }
        }
    }
}
