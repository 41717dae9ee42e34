//! Session ids for older clients, signed for one key and one route.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderName, HeaderValue};
use sha2::Sha256;

use super::GatewayRequest;
use crate::calls::Scope;

pub(super) const HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

/// The header that carries an id.
pub(super) fn sign(request: &GatewayRequest, id: &str) -> HeaderValue {
    let signature = BASE64.encode(mac(request, id).finalize().into_bytes());
    HeaderValue::try_from(format!("{id}.{signature}")).expect("an id and base64 fit a header")
}

pub(super) fn verify<'a>(request: &GatewayRequest, signed: &'a HeaderValue) -> Option<&'a str> {
    let (id, signature) = signed.to_str().ok()?.split_once('.')?;
    mac(request, id).verify_slice(&BASE64.decode(signature).ok()?).ok().map(|()| id)
}

fn mac(request: &GatewayRequest, id: &str) -> Hmac<Sha256> {
    let who = request.context.who();
    let route = match &request.context.scope {
        Scope::Merged => who.project_id(),
        Scope::Server(server) => &server.id,
    };
    let key = request.registry.store.signing_key("gateway session");
    let mac = Hmac::new_from_slice(&key).expect("HMAC takes a key of any length");
    mac.chain_update(who.id().to_be_bytes()).chain_update(route).chain_update(id)
}
