//! An id for each request, which ties an error reply to its line in the log.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering},
};

use axum::{extract::Request, middleware::Next, response::Response};
use http::{HeaderName, HeaderValue};
use mcp_core::registry::REQUEST_ID_HEADER;

use crate::cipher::random_bytes;

const HEADER: HeaderName = HeaderName::from_static(REQUEST_ID_HEADER);

tokio::task_local! {
    static CURRENT: HeaderValue;
}

/// The id of the request that this task is answering.
pub(crate) fn current() -> Option<String> {
    CURRENT.try_with(|id| id.to_str().map(str::to_owned).ok()).ok().flatten()
}

/// Keeps the id that a proxy assigned, or makes one.
pub(crate) async fn assign(request: Request, next: Next) -> Response {
    let id = request.headers().get(HEADER).filter(|id| is_plain(id)).cloned().unwrap_or_else(fresh);
    let mut response = CURRENT.scope(id.clone(), next.run(request)).await;
    response.headers_mut().insert(HEADER, id);
    response
}

fn is_plain(id: &HeaderValue) -> bool {
    (1..=64).contains(&id.len())
        && id.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

fn fresh() -> HeaderValue {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| u64::from_le_bytes(random_bytes()).into());
    let id = format!("{:016x}", NEXT.fetch_add(1, Ordering::Relaxed));
    HeaderValue::try_from(id).expect("hex digits fit a header")
}
