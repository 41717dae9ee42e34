//! Who is asking, and what they may do: projects, keys, groups and sign-ins.

mod audit;
mod authentication;
mod grants;
mod groups;
mod key_values;
mod keys;
mod oauth;
mod people;
mod projects;
mod rights;
mod sign_ins;
mod subject;
mod submissions;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use mcp_core::registry::InputLimits;
use parking_lot::{Mutex, RwLock};

pub(crate) use self::oauth::{
    Authorizations, ClientMetadata, CodeChallenge, Consent, OAuthError, Redemption, RedirectUri,
    TokenRequest, Tokens, is_access_token,
};
pub(crate) use self::people::{Attempt, Provider};
use self::{authentication::SubjectCache, subject::Subject};
pub(crate) use self::{
    authentication::check_operator_key,
    grants::ServerNames,
    rights::RateLimit,
    sign_ins::SIGN_IN_SECONDS,
    submissions::{REPLY_MINUTES, Submission},
};
pub use self::{people::OidcConfig, subject::Principal};
use crate::{Config, background::Background, store::Store};

const SAVE_USES_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Identity {
    this: Weak<Self>,
    store: Arc<Store>,
    input_limits: InputLimits,
    /// The hash of the operator key from the configuration, which the database never sees.
    configured: Option<[u8; 32]>,
    provider: Option<Provider>,
    known: RwLock<SubjectCache>,
    /// When keys were used, by id, until it is saved.
    uses: Mutex<BTreeMap<i64, i64>>,
    sign_in_rate: audit::SignInRate,
}

impl Identity {
    pub fn start(
        store: &Arc<Store>,
        provider: Option<Provider>,
        config: &Config,
        background: &Background,
    ) -> Arc<Self> {
        let operator = |key: &mcp_core::Secret| authentication::hash(key.expose().trim());
        let identity = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            sign_in_rate: audit::sign_in_rate(),
            store: store.clone(),
            input_limits: config.input_limits,
            configured: config.operator_key.as_ref().map(operator),
            provider,
            known: RwLock::default(),
            uses: Mutex::default(),
        });
        store.keep_current(&identity);
        identity.start_rechecks(background);
        background.every(SAVE_USES_INTERVAL, &identity, async |it| it.save_key_uses().await);
        identity
    }
}
