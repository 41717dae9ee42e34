//! Which requests may share an upstream.

use mcp_core::registry::Sharing;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::servers::{Access, Credentials, Server};

/// Whom an upstream serves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    /// Nobody yet. The registry has started it to see what the server offers.
    Discovery,
    Everyone,
    /// A caller's id, and its session if each has its own.
    Caller(i64, Option<u64>),
}

impl Owner {
    pub fn caller(self) -> Option<i64> {
        if let Self::Caller(id, _) = self { Some(id) } else { None }
    }
}

/// Requests with the same key share an upstream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PoolKey {
    server: Uuid,
    pub(super) revision: u64,
    pub(super) owner: Owner,
    /// An older server learns its client's capabilities once, and may choose its tools by them.
    pub(super) capabilities: Option<u64>,
    pub(super) prefers_legacy: bool,
    credentials: Option<[u8; 32]>,
}

impl PoolKey {
    pub fn of(access: &Access) -> Self {
        let Access { who, server, client, .. } = access;
        let credentials =
            match &access.credentials {
                Credentials::Stored => None,
                Credentials::SignedIn(sign_in) => {
                    Some(Sha256::new_with_prefix(sign_in.id.to_be_bytes()))
                }
                Credentials::CallerHeaders(headers) => {
                    let names = server.settings.user_headers.iter();
                    let values = names.map(|name| headers.get(name).map_or("", |it| it.expose()));
                    Some(values.fold(Sha256::new(), |hash, value| {
                        hash.chain_update(value).chain_update("\n")
                    }))
                }
            };
        let session =
            client.session.as_ref().filter(|_| server.settings.sharing == Sharing::Session);
        let key = Self {
            owner: Owner::Caller(who.id(), session.map(|(id, _)| *id)),
            capabilities: client.capabilities_hash(),
            prefers_legacy: client.prefers_legacy && server.settings.sharing != Sharing::Everyone,
            credentials: credentials.map(|hash| hash.finalize().into()),
            ..Self::for_discovery(server)
        };
        if server.settings.sharing == Sharing::Everyone { key.shared() } else { key }
    }

    pub fn for_discovery(server: &Server) -> Self {
        let owner = if server.settings.sharing == Sharing::Everyone {
            Owner::Everyone
        } else {
            Owner::Discovery
        };
        Self {
            server: Uuid::try_parse(&server.id).expect("the store makes a server's id"),
            revision: server.revision,
            owner,
            capabilities: None,
            prefers_legacy: false,
            credentials: None,
        }
    }

    /// For an upstream that holds no state: the same for every caller, unless it has one's credentials.
    pub fn shared(self) -> Self {
        let owner = match self.owner {
            Owner::Caller(id, _) if self.is_personal() => Owner::Caller(id, None),
            _ => Owner::Everyone,
        };
        Self { owner, capabilities: None, ..self }
    }

    /// For an upstream that learns its client's capabilities with each request.
    pub(super) fn for_any_client(self) -> Self {
        Self { capabilities: None, ..self }
    }

    /// Whether the two differ only in what their clients can do.
    pub(super) fn is_sibling_of(self, other: Self) -> bool {
        self == Self {
            capabilities: self.capabilities,
            prefers_legacy: self.prefers_legacy,
            ..other
        }
    }

    pub(super) fn is_personal(&self) -> bool {
        self.credentials.is_some()
    }
}
