//! Holds the API's requests to the limits that the gateway's have.

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use http::{HeaderValue, header::CONTENT_LENGTH};
use http_body_util::BodyExt;

use super::extract::authenticate;
use crate::{
    Error, Registry,
    calls::Permit,
    delivery::{CHUNK_BYTES, Delivery},
};

/// Checks the key, and counts the body and the reply against the caller's share of memory.
pub(super) async fn within_limits(
    State(registry): State<Registry>,
    mut request: Request,
    next: Next,
) -> Result<Response, Error> {
    let who = authenticate(&registry, request.headers()).await?;
    let permit = registry.calls.permit(Some(&who));
    let delivery = Delivery::new(&who, &permit, request.extensions());
    reserve_body(&registry, &permit, &request)?;
    let sunset = who.sunset();
    request.extensions_mut().insert(who);
    let is_safe = request.method().is_safe();
    let mut response = next.run(request).await;
    response.headers_mut().extend(sunset.into_iter().flat_map(super::keys::sunset_headers));
    let reserved = permit.try_reserve_reply(response.body().size_hint().lower() as usize);
    // A change has been made by now, so its reply goes out whatever it costs.
    reserved.or_else(|refusal| if is_safe { Err(refusal) } else { Ok(()) })?;
    Ok(deliver(response, delivery).await)
}

/// For routes that do nothing but queries, which could wait for ever on a silent database.
pub(super) async fn unless_database_is_lost(
    State(registry): State<Registry>,
    request: Request,
    next: Next,
) -> Result<Response, Error> {
    registry.store.unless_database_down(async { Ok(next.run(request).await) }).await
}

/// Counts a body of at most `--max-body-bytes` before it is read.
pub(crate) fn reserve_body(
    registry: &Registry,
    permit: &Permit,
    request: &Request,
) -> Result<(), Error> {
    let declared = request.body().size_hint().upper().unwrap_or(u64::MAX);
    permit.reserve_request(declared.min(registry.config().max_body_bytes as u64) as usize)
}

/// Sends a reply that is in one buffer.
pub(super) async fn deliver(response: Response, delivery: Delivery) -> Response {
    if response.body().size_hint().lower() <= CHUNK_BYTES as u64 {
        return response;
    }
    let (mut parts, body): (_, Body) = response.into_parts();
    let bytes = body.collect().await.unwrap_or_default().to_bytes();
    parts.headers.insert(CONTENT_LENGTH, HeaderValue::from(bytes.len()));
    Response::from_parts(parts, delivery.body(async move |writer| writer.write_all(&[bytes]).await))
}
