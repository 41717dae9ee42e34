//! Reads results and refusals that are not quite of the specified shape.

use http::StatusCode;

use crate::{Json, JsonObject, connect::RpcError};

/// The items under `key` of one page of a listing, and the cursor of the next page.
///
/// Go writes an empty list as `null`, PHP writes a filtered one as an object, and some servers
/// return the list alone.
pub fn page(result: &Json, key: &str) -> Option<(Vec<Json>, Option<Json>)> {
    let Some(mut members) = result.to_object() else { return Some((result.parse().ok()?, None)) };
    let items = match members.swap_remove(key) {
        Some(items) if items.is_object() => items.to_object()?.into_values().collect(),
        Some(items) => items.parse::<Option<_>>().ok()?.unwrap_or_default(),
        None => Vec::new(),
    };
    let cursor = members.swap_remove("nextCursor");
    Some((items, cursor.filter(|cursor| !matches!(cursor.as_str(), "null" | "false"))))
}

/// The error of a failed task.
pub fn task_error(task: &JsonObject) -> Option<RpcError> {
    super::frame::rpc_error(task.get("error")?.parse().ok()?)
}

/// Whether a body that starts with `head` is an event stream, or `None` if more must be read.
/// The bytes decide, because the content type is so often wrong or missing.
pub fn is_event_stream(head: &[u8], is_declared: bool) -> Option<bool> {
    const BOM: &[u8] = b"\xef\xbb\xbf";
    const FIELDS: [&[u8]; 5] = [b":", b"data:", b"event:", b"id:", b"retry:"];
    let head = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
    match head.first()? {
        _ if BOM.starts_with(head) => None,
        b'{' | b'[' => Some(false),
        _ if is_declared || FIELDS.iter().any(|field| head.starts_with(field)) => Some(true),
        _ if FIELDS.iter().any(|field| field.starts_with(head)) => None,
        _ => Some(false),
    }
}

/// Whether the answer to a request that carried a session id says that the session is unknown.
///
/// The specification wants a 404. The check is strict about anything else, because the request
/// will be sent again: a tool's own complaint about some "session" must not pass.
pub fn refuses_session(status: StatusCode, own_error: Option<&RpcError>, body: &str) -> bool {
    const PHRASES: [&str; 9] = [
        "session not found",
        "session expired",
        "session has expired",
        "session has been terminated",
        "invalid session",
        "unknown session",
        "no valid session",
        "expired session",
        "server not initialized",
    ];
    let says_so = |text: &str| PHRASES.iter().any(|it| text.to_ascii_lowercase().contains(it));
    match (status.as_u16(), own_error) {
        (404 | 410, None) => true,
        (400..=499, _) => says_so(body),
        (200, Some(error)) => {
            matches!(error.code, -32000 | -32001 | -32600)
                && error.message.eq_ignore_ascii_case(PHRASES[0])
        }
        _ => false,
    }
}

/// Whether a server refused `initialize` over the revision, where it should have named its own.
pub fn objects_to_version(error: &RpcError) -> bool {
    error.message.to_ascii_lowercase().contains("version")
}
