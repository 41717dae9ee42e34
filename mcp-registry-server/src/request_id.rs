//! An id for each request, which ties an error reply to its line in the log.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering},
};

use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_core::registry::REQUEST_ID_HEADER;

pub(crate) const HEADER: HeaderName = HeaderName::from_static(REQUEST_ID_HEADER);

tokio::task_local! {
    static CURRENT: HeaderValue;
}

/// The id of the request that this task is answering.
pub(crate) fn current() -> Option<String> {
    CURRENT.try_with(|id| id.to_str().map(str::to_owned).ok()).ok().flatten()
}

/// `tracing::info!`, with the id of the request that caused it.
macro_rules! info {
    ($($fields:tt)*) => {
        tracing::info!(request_id = $crate::request_id::current(), $($fields)*)
    };
}
pub(crate) use info;

/// Keeps the id that a proxy assigned, or makes one.
pub(crate) fn of(headers: &HeaderMap) -> HeaderValue {
    headers.get(HEADER).filter(|id| is_plain(id)).cloned().unwrap_or_else(fresh)
}

/// Makes `id` the current one for `work`.
pub(crate) fn scope<F: Future>(id: HeaderValue, work: F) -> impl Future<Output = F::Output> {
    CURRENT.scope(id, work)
}

/// Keeps the current id for `work` that goes on in another task.
pub(crate) fn in_current<F: Future>(work: F) -> impl Future<Output = F::Output> {
    scope(CURRENT.try_with(Clone::clone).unwrap_or_else(|_| fresh()), work)
}

fn is_plain(id: &HeaderValue) -> bool {
    (1..=64).contains(&id.len())
        && id.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

fn fresh() -> HeaderValue {
    static NEXT: LazyLock<AtomicU64> =
        LazyLock::new(|| getrandom::u64().unwrap_or_default().into());
    let id = format!("{:016x}", NEXT.fetch_add(1, Ordering::Relaxed));
    HeaderValue::try_from(id).expect("hex digits fit a header")
}
