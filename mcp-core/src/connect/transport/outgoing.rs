use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;

use super::pending::Reserve;

/// How long a message that needs no answer may hold anything up.
pub(super) const NOTICE_TIMEOUT: Duration = Duration::from_secs(2);

/// One message, ready to send.
#[derive(Default)]
pub struct Outgoing {
    pub body: Bytes,
    /// Set for a request.
    pub id: Option<i64>,
    /// Empty before revision 2026-07-28.
    pub mirrored: HeaderMap,
    pub is_repeatable: bool,
    pub reserve: Reserve,
}
