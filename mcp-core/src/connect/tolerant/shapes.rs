//! Reads results and refusals that are not quite of the specified shape.

use http::StatusCode;
use url::Url;

use crate::{Json, JsonObject, http_url::ip_address, protocol::RpcError};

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
    const PHRASES: [&str; 14] = [
        "session not found",
        "session expired",
        "session has expired",
        "session has been terminated",
        "invalid session",
        "unknown session",
        "no valid session",
        "expired session",
        "server not initialized",
        "missing session id",
        "invalid or missing session",
        "invalid or expired session",
        "could not find session",
        "no transport found for session",
    ];
    let says_so = |text: &str| PHRASES.iter().any(|it| text.to_ascii_lowercase().contains(it));
    match (status.as_u16(), own_error) {
        (404 | 410, None) => true,
        (400..=499, None) => says_so(body),
        (400..=499, Some(error)) => {
            let message = error.message.to_ascii_lowercase();
            let message = message.trim_start_matches("bad request: ").trim_start_matches("mcp ");
            PHRASES.iter().any(|it| message.starts_with(it))
        }
        (200, Some(error)) => {
            matches!(error.code, -32000 | -32001 | RpcError::INVALID_REQUEST)
                && error.message.eq_ignore_ascii_case(PHRASES[0])
        }
        _ => false,
    }
}

/// Whether a request was turned away unread by a server that does not speak its revision, as after
/// an upgrade or a rollback. It is as strict as [`refuses_session`], for the same reason.
pub fn refuses_revision(
    status: StatusCode,
    own_error: Option<&RpcError>,
    body: &str,
    is_modern: bool,
) -> bool {
    if status != StatusCode::BAD_REQUEST {
        return false;
    }
    let lacks_metadata = |error: &RpcError| {
        let mut words = error.message.split(|c: char| !c.is_alphanumeric() && c != '_');
        error.code == RpcError::HEADER_MISMATCH
            || error.code == RpcError::INVALID_PARAMS
                && words.any(|word| matches!(word, "_meta" | "protocolVersion"))
    };
    let wants_session = is_modern && refuses_session(status, own_error, body);
    wants_session
        || own_error.map_or_else(
            || body.to_ascii_lowercase().contains("unsupported protocol version"),
            |error| {
                error.code == RpcError::UNSUPPORTED_VERSION || !is_modern && lacks_metadata(error)
            },
        )
}

/// Whether only a client sends this, so that it comes from a terminal or a log that echoes us.
pub fn is_clients_method(method: &str) -> bool {
    let family = method.split('/').next().unwrap_or_default();
    matches!(
        family,
        "initialize"
            | "server"
            | "tools"
            | "resources"
            | "prompts"
            | "completion"
            | "logging"
            | "subscriptions"
            | "tasks"
    )
}

/// Whether `named` is how the server that we reach at `own` sees itself: without the TLS that its
/// proxy adds, or at the wildcard address that it listens on.
pub fn is_own_address(named: &Url, own: &Url) -> bool {
    let is_same_host =
        named.host() == own.host() || ip_address(named).is_some_and(|it| it.is_unspecified());
    is_same_host && named.port() == own.port() && [own.scheme(), "http"].contains(&named.scheme())
}

/// Whether a server refused `initialize` over the revision, where it should have named its own.
pub fn objects_to_version(error: &RpcError) -> bool {
    error.message.to_ascii_lowercase().contains("version")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_known_by_its_own_view_of_its_address() {
        for (named, own, is_own) in [
            ("http://mcp.test/mcp/", "https://mcp.test/mcp", true),
            ("http://0.0.0.0:3001/m", "http://mcp.test:3001/sse", true),
            ("http://127.0.0.1:80/m", "http://localhost/sse", false),
            ("https://mcp.test/mcp", "http://mcp.test/mcp", false),
            ("http://mcp.test:81/mcp", "https://mcp.test/mcp", false),
            ("http://localhost/m", "http://mcp.test/sse", false),
            ("http://127.0.0.2/m", "http://127.0.0.1/sse", false),
        ] {
            let found = is_own_address(&named.parse().unwrap(), &own.parse().unwrap());
            assert_eq!(found, is_own, "{named} from {own}");
        }
    }
}
