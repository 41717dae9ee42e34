//! Session ids for older clients, signed for one key and one route.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderValue;
use mcp_core::Json;
use sha2::Sha256;

use super::GatewayRequest;
use crate::{calls::Scope, servers::Client};

/// Proxies refuse a much longer header.
const MAX_CAPABILITIES_BYTES: usize = 2048;

/// The header that carries an id. The client's capabilities and revision are in it, so that every
/// replica knows them.
pub(super) fn sign(request: &GatewayRequest, id: &str, revision: &str) -> HeaderValue {
    let capabilities = request.context.caller.client.capabilities().map_or("", Json::as_str);
    let text = format!("{id}.{}.{revision}", BASE64.encode(capabilities));
    let signature = BASE64.encode(mac(request, &text).finalize().into_bytes());
    HeaderValue::try_from(format!("{text}.{signature}")).expect("an id and base64 fit a header")
}

/// The id, and the client's capabilities and revision.
pub(super) fn verify<'a>(
    request: &GatewayRequest,
    signed: &'a HeaderValue,
) -> Option<(&'a str, String, Option<&'a str>)> {
    let (text, signature) = signed.to_str().ok()?.rsplit_once('.')?;
    mac(request, text).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
    let mut parts = text.split('.');
    let (id, capabilities) = (parts.next()?, parts.next().unwrap_or_default());
    Some((id, String::from_utf8(BASE64.decode(capabilities).ok()?).ok()?, parts.next()))
}

/// The client that has declared these capabilities, less the longest of them until they fit the header.
pub(super) fn client_declaring(capabilities: Option<&Json>) -> Client {
    let mut declared = capabilities.and_then(Json::to_object).unwrap_or_default();
    declared.sort_by_cached_key(|name, value| name.len() + value.as_str().len());
    let mut size = 0;
    declared.retain(|name, value| {
        size += name.len() + value.as_str().len() + r#""":,"#.len();
        size <= MAX_CAPABILITIES_BYTES
    });
    Client::declaring(Json::of(&declared).as_str())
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
