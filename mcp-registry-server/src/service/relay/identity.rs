//! Which requests may share an upstream.

use sha2::{Digest, Sha256};

use super::access::Access;

/// Requests with the same identity share an upstream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub server: u128,
    pub revision: u64,
    /// `None` for an upstream that holds no state and no caller's credentials.
    pub key_id: Option<i64>,
    credentials: Option<[u8; 32]>,
}

impl Identity {
    pub fn of(access: &Access) -> Self {
        let credentials = access.is_personal().then(|| {
            let names = access.server.settings.user_headers.iter();
            let values =
                names.map(|name| access.user_headers.get(name).map_or("", |it| it.expose()));
            values.fold(Sha256::new(), |hash, value| hash.chain_update(value).chain_update("\n"))
        });
        Self {
            server: number_of(&access.server.id),
            revision: access.server.revision,
            key_id: Some(access.who.key_id()),
            credentials: credentials.map(|hash| hash.finalize().into()),
        }
    }

    pub fn is_personal(&self) -> bool {
        self.credentials.is_some()
    }

    /// The same for every key, unless it has a caller's credentials.
    pub fn shared(self) -> Self {
        Self { key_id: self.key_id.filter(|_| self.credentials.is_some()), ..self }
    }
}

pub(super) fn number_of(server_id: &str) -> u128 {
    uuid::Uuid::try_parse(server_id).expect("the store makes a server's id").as_u128()
}
