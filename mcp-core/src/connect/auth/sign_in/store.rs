//! Where a person's tokens are kept.

use std::{collections::HashMap, io, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{HttpUrl, Secret, connect::BoxFuture, registry::exposed::exposed};

/// Holds a lock until it is dropped.
pub type StoreLock = Box<dyn Send + Sync>;

/// One person's tokens. A key names an MCP server, and holds no secret.
pub trait TokenStore: Send + Sync + 'static {
    /// What was last saved under `key`.
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Grant>>>;

    /// Replaces what is under `key`, or with `None` removes it.
    fn save<'a>(&'a self, key: &'a str, grant: Option<Grant>) -> BoxFuture<'a, io::Result<()>>;

    /// Waits until nobody else, in any process, holds this person's `key`. The holder loads, renews
    /// and saves. Many issuers revoke a refresh token's whole family if it is used twice.
    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<StoreLock>>;
}

impl<S: TokenStore + ?Sized> TokenStore for Arc<S> {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Grant>>> {
        S::load(self, key)
    }

    fn save<'a>(&'a self, key: &'a str, grant: Option<Grant>) -> BoxFuture<'a, io::Result<()>> {
        S::save(self, key, grant)
    }

    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<StoreLock>> {
        S::lock(self, key)
    }
}

/// The tokens for one server, and what renewing them takes. Its serialized form holds them in clear.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub(super) issuer: String,
    #[serde(serialize_with = "exposed")]
    pub(super) token_url: Secret,
    #[serde(serialize_with = "exposed")]
    pub(super) resource: Secret,
    pub(super) client_id: String,
    /// Only a secret that registration gave us. A configured one stays in the configuration.
    #[serde(serialize_with = "exposed")]
    pub(super) client_secret: Option<Secret>,
    pub(super) secret_in_form: bool,
    /// What was asked for.
    pub(super) scope: String,
    #[serde(serialize_with = "exposed")]
    pub(super) access_token: Secret,
    #[serde(serialize_with = "exposed")]
    pub(super) refresh_token: Option<Secret>,
    /// Seconds since 1970, a little before the access token expires.
    pub(super) renew_at: Option<u64>,
}

/// The origin and a hash, since the rest of a URL can hold a key.
pub(super) fn key(server: &HttpUrl) -> String {
    format!("{} {}", server.origin(), digest(server.expose_url().as_str()))
}

pub(super) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

/// Keeps tokens until its last clone is dropped.
#[derive(Debug, Clone, Default)]
pub struct MemoryTokenStore(Arc<Mutex<HashMap<String, Slot>>>);

#[derive(Debug, Default)]
struct Slot {
    grant: Option<Grant>,
    lock: Arc<tokio::sync::Mutex<()>>,
}

impl TokenStore for MemoryTokenStore {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Grant>>> {
        Box::pin(async move { Ok(self.0.lock().get(key).and_then(|slot| slot.grant.clone())) })
    }

    fn save<'a>(&'a self, key: &'a str, grant: Option<Grant>) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async move {
            self.0.lock().entry(key.to_owned()).or_default().grant = grant;
            Ok(())
        })
    }

    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<StoreLock>> {
        let lock = self.0.lock().entry(key.to_owned()).or_default().lock.clone();
        Box::pin(async move { Ok(Box::new(lock.lock_owned().await) as StoreLock) })
    }
}
