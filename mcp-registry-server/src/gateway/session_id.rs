//! Session ids for older clients: random, and signed for one key and one route.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderName, HeaderValue};
use sha2::Sha256;

use super::Visit;
use crate::{cipher::random_bytes, service::Scope};

pub(super) const HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

/// A new id, and the header that carries it.
pub(super) fn issue(visit: &Visit) -> (String, HeaderValue) {
    let id = BASE64.encode(random_bytes::<18>());
    let signature = BASE64.encode(mac(visit, &id).finalize().into_bytes());
    let signed = HeaderValue::try_from(format!("{id}.{signature}")).expect("base64 fits a header");
    (id, signed)
}

pub(super) fn verify<'a>(visit: &Visit, signed: &'a HeaderValue) -> Option<&'a str> {
    let (id, signature) = signed.to_str().ok()?.split_once('.')?;
    mac(visit, id).verify_slice(&BASE64.decode(signature).ok()?).ok().map(|()| id)
}

fn mac(visit: &Visit, id: &str) -> Hmac<Sha256> {
    let who = &visit.caller.who;
    let route = match &visit.scope {
        Scope::Merged => who.project_id(),
        Scope::Server(server) => &server.id,
    };
    let key = visit.registry.signing_key("gateway session");
    let mac = Hmac::new_from_slice(&key).expect("HMAC takes a key of any length");
    mac.chain_update(who.key_id().to_be_bytes()).chain_update(route).chain_update(id)
}
