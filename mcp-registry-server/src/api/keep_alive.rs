//! Keeps the line open while a slow reply is on its way.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use http_body_util::BodyExt;
use tokio::time::timeout;
use tracing::Instrument;

use super::limits::deliver;
use crate::{delivery::Delivery, request_id};

/// Proxies cut a line that is silent for longer than about this.
const INTERVAL: Duration = Duration::from_secs(10);

/// Sends a space after each interval of silence, which JSON allows before a value. The first one
/// fixes the status at 200, so that only the envelope can report a later failure.
pub(super) async fn deliver_when_ready(
    reply: impl Future<Output = Response> + Send + 'static,
    delivery: Delivery,
) -> Response {
    let mut reply = Box::pin(reply);
    if let Ok(response) = timeout(INTERVAL, &mut reply).await {
        return deliver(response, delivery).await;
    }
    let mut reply = Box::pin(request_id::in_current(reply.in_current_span()));
    let body = delivery.body(async move |writer| {
        let spaces = async {
            while writer.write(Bytes::from_static(b" ")).await.is_some() {
                tokio::time::sleep(INTERVAL).await;
            }
        };
        let response = tokio::select! {
            response = &mut reply => response,
            () = spaces => return None,
        };
        writer.write_all(&[response.into_body().collect().await.ok()?.to_bytes()]).await
    });
    let headers = [
        (CONTENT_TYPE, "application/json"),
        (CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, body).into_response()
}
