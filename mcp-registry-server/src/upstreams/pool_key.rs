//! Which requests may share an upstream.

use sha2::{Digest, Sha256};

use crate::servers::{Access, Credentials, Server};

/// Requests with the same key share an upstream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PoolKey {
    server: u128,
    pub(super) revision: u64,
    /// The caller's id. `None` for an upstream that holds no state and no caller's credentials.
    pub(super) owner: Option<i64>,
    credentials: Option<[u8; 32]>,
}

impl PoolKey {
    pub fn of(access: &Access) -> Self {
        let credentials =
            match &access.credentials {
                Credentials::Stored => None,
                Credentials::CallerHeaders(headers) => {
                    let names = access.server.settings.user_headers.iter();
                    let values = names.map(|name| headers.get(name).map_or("", |it| it.expose()));
                    Some(values.fold(Sha256::new(), |hash, value| {
                        hash.chain_update(value).chain_update("\n")
                    }))
                }
            };
        Self {
            server: number_of(&access.server),
            revision: access.server.revision,
            owner: Some(access.who.id()),
            credentials: credentials.map(|hash| hash.finalize().into()),
        }
    }

    /// The same for every caller, unless it has a caller's credentials.
    pub fn shared(self) -> Self {
        Self { owner: self.owner.filter(|_| self.credentials.is_some()), ..self }
    }

    pub(super) fn is_of(&self, server: &Server) -> bool {
        self.server == number_of(server)
    }
}

fn number_of(server: &Server) -> u128 {
    uuid::Uuid::try_parse(&server.id).expect("the store makes a server's id").as_u128()
}
