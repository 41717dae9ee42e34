//! Finds the subject behind an access token, from memory once it has been seen, and ends the
//! requests of a client that is disconnected.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Authorizations, proof};
use crate::{
    Error,
    identity::{Principal, authentication::hash},
    store::{Cache, Change, Changes, StoredAccessToken, StoredAuthorization, now},
};

pub(super) const ACCESS_PREFIX: &str = "mcpat_";
const MAX_KNOWN_TOKENS: usize = 50_000;
/// An authorization that expires makes no change notice.
const RECHECK_INTERVAL: Duration = Duration::from_secs(600);
const ENDED: Error = Error::Unauthorized("this access token is not known, or was revoked");

pub(crate) fn is_access_token(bearer: &str) -> bool {
    bearer.starts_with(ACCESS_PREFIX)
}

/// An authorization that has tokens in memory or requests under way.
#[derive(Debug)]
pub(crate) struct ConnectedClient {
    subject_id: i64,
    project_id: String,
    server: Option<String>,
    pub disconnected: CancellationToken,
}

#[derive(Clone)]
struct KnownToken {
    client: Arc<ConnectedClient>,
    /// The subject's.
    credential: [u8; 32],
    expires_at: i64,
}

pub(super) struct KnownTokens {
    by_hash: quick_cache::sync::Cache<[u8; 32], KnownToken>,
    clients: Mutex<Clients>,
}

#[derive(Default)]
struct Clients {
    /// Rises with each change. What was read under an earlier value may be stale, and is not cached.
    generation: u64,
    by_id: HashMap<String, Weak<ConnectedClient>>,
}

impl KnownTokens {
    pub fn new() -> Self {
        Self { by_hash: quick_cache::sync::Cache::new(MAX_KNOWN_TOKENS), clients: Mutex::default() }
    }
}

impl Clients {
    fn disconnect(&mut self, has_ended: impl Fn(&str, &ConnectedClient) -> bool) {
        self.by_id.retain(|id, client| {
            let Some(client) = client.upgrade() else { return false };
            if has_ended(id, &client) {
                client.disconnected.cancel();
            }
            !client.disconnected.is_cancelled()
        });
    }
}

impl Cache for Authorizations {
    fn forget(&self, change: &Change) {
        let clients = &mut *self.known.clients.lock();
        match change {
            Change::Disconnected { ids } => {
                let ended = ids.iter().filter_map(|id| clients.by_id.remove(id)?.upgrade());
                ended.for_each(|client| client.disconnected.cancel());
            }
            Change::Revoked { id } => clients.disconnect(|_, client| client.subject_id == *id),
            Change::ProjectDeleted { id } => {
                clients.disconnect(|_, client| client.project_id == *id)
            }
            Change::Everything => self.known.by_hash.clear(),
            _ => return,
        }
        clients.generation += 1;
    }
}

impl Authorizations {
    /// Checks a token that was sent to `/mcp`, or to `/mcp/{server}`. It costs no query if it was
    /// seen before.
    pub async fn authenticate(
        &self,
        token: &str,
        server: Option<&str>,
    ) -> Result<Principal, Error> {
        self.store.check_ready().await?;
        let token_hash = hash(token);
        let KnownToken { client, credential, expires_at } =
            match self.known.by_hash.get(&token_hash) {
                Some(known) => known,
                None => self.store.unless_database_down(self.read_token(token, token_hash)).await?,
            };
        if expires_at <= now() {
            return Err(Error::Unauthorized("this access token has expired"));
        }
        if client.server.as_deref().is_some_and(|only| Some(only) != server) {
            return Err(Error::Unauthorized(
                "this access token is for another of the gateway's URLs",
            ));
        }
        let who = self.identity.authenticate_hash(credential, Some(&client.project_id)).await?;
        who.with_client(Some(client))
    }

    async fn read_token(&self, token: &str, token_hash: [u8; 32]) -> Result<KnownToken, Error> {
        loop {
            let generation = self.known.clients.lock().generation;
            let (StoredAccessToken { authorization, expires_at, .. }, credential) =
                self.find_by_access_token(token).await?.ok_or(ENDED)?;
            let mut clients = self.known.clients.lock();
            // Otherwise it may have ended since the read, and nothing would end its calls.
            if clients.generation == generation {
                let StoredAuthorization { id, subject_id, project_id, server, .. } = authorization;
                let entry = clients.by_id.entry(id).or_default();
                let client = entry.upgrade().unwrap_or_else(|| {
                    let disconnected = CancellationToken::new();
                    Arc::new(ConnectedClient { subject_id, project_id, server, disconnected })
                });
                *entry = Arc::downgrade(&client);
                let known = KnownToken { client, credential, expires_at };
                self.known.by_hash.insert(token_hash, known.clone());
                return Ok(known);
            }
        }
    }

    /// The stored token, and its subject's credential.
    pub(super) async fn find_by_access_token(
        &self,
        token: &str,
    ) -> Result<Option<(StoredAccessToken, [u8; 32])>, Error> {
        let Some(credential) = self.credential_in(token, ACCESS_PREFIX).await? else {
            return Ok(None);
        };
        let found = self.store.access_token(&proof(token, credential)).await?;
        Ok(found.zip(Some(credential)))
    }

    /// When anything may have changed, only the database can say which clients are still connected.
    pub(super) async fn disconnect_ended_clients(self: Arc<Self>, mut changes: Changes<Change>) {
        loop {
            let everything = async { while changes.next().await != Change::Everything {} };
            let _ = tokio::time::timeout(RECHECK_INTERVAL, everything).await;
            let seen =
                HashSet::<String>::from_iter(self.known.clients.lock().by_id.keys().cloned());
            if seen.is_empty() {
                continue;
            }
            match self.store.unless_database_down(self.store.authorization_ids()).await {
                Ok(stored) => {
                    let has_ended = |id: &str, _: &_| seen.contains(id) && !stored.contains(id);
                    self.known.clients.lock().disconnect(has_ended);
                }
                Err(error) => error.log_cause(),
            }
        }
    }
}
