//! Finds JSON-RPC messages in text.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{
    large,
    repair::{may_have_surrogates, repair},
};
use crate::{
    Json, JsonObject,
    json::lenient,
    protocol::{Notification, RpcError},
};

/// Keeps the search among noise linear.
const MAX_FALSE_STARTS: usize = 16;

/// One message from a server.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// `id` is `None` where it is missing or is no number of ours. `is_marked` says that the
    /// message calls itself JSON-RPC, unlike the JSON error page of a proxy.
    Reply {
        id: Option<i64>,
        outcome: Result<Json, RpcError>,
        is_marked: bool,
    },
    Request {
        id: Json,
        method: String,
        params: Json,
    },
    Notification(Notification),
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Every message in `text`: normally one, but batches, messages run together and messages after a
/// banner or a PHP warning count too.
pub fn decode(text: &str) -> Vec<Frame> {
    let text = text.trim();
    let is_plain =
        memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none() && !may_have_surrogates(text);
    if is_plain && let Some((id, result)) = large::read(text) {
        return vec![Frame::Reply { id: Some(id), outcome: Ok(result), is_marked: true }];
    }
    if is_plain && let Ok(members) = serde_json::from_str(text) {
        return frame(&members).into_iter().collect();
    }
    if let Some(inner) = encoded_twice(text) {
        return decode(&inner);
    }
    let mut frames = Vec::new();
    let mut from = 0;
    // Repair starts anew at each candidate, since a stray quote in the noise would mislead it.
    for _ in 0..MAX_FALSE_STARTS {
        let Some(start) = next_object(text, from) else { break };
        let is_among_noise = !matches!(text[..start].trim(), "" | "[");
        if read_run(&repair(&text[start..]), is_among_noise, &mut frames) {
            break;
        }
        from = start + 1;
    }
    frames
}

/// Whether `text` stops at the end of an object, and not somewhere inside one.
pub fn ends_whole(text: &str) -> bool {
    next_object(text, 0).is_some_and(|start| {
        let mended = repair(&text[start..]);
        serde_json::Deserializer::from_str(&mended).into_iter::<IgnoredAny>().all(|it| it.is_ok())
    })
}

/// The object in a JSON string, as a framework writes what its handler had encoded already.
fn encoded_twice(json: &str) -> Option<String> {
    json.starts_with("\"{").then(|| serde_json::from_str(json).ok())?
}

/// The next `{` that a key follows, which the braces of CSS and stack traces rarely have.
///
/// After a false start it passes over the members of that object: a result can hold some other
/// service's JSON-RPC, which is no message to us.
fn next_object(text: &str, from: usize) -> Option<usize> {
    let is_nested = |at: usize| from > 0 && text[..at].trim_end().ends_with([':', ',', '[']);
    let mut braces = text[from..].match_indices('{').map(|(at, _)| from + at);
    braces.find(|&at| text[at + 1..].trim_start().starts_with('"') && !is_nested(at))
}

/// Reads objects for as long as they follow one another, and says whether there was one.
fn read_run(mut rest: &str, is_among_noise: bool, frames: &mut Vec<Frame>) -> bool {
    let mut found = false;
    loop {
        let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<Members>();
        let Some(Ok(members)) = objects.next() else { return found };
        // After noise, a request is more likely ours echoed in a log line than the server's own.
        let message = frame(&members).filter(|frame| {
            !is_among_noise || matches!(frame, Frame::Reply { is_marked: true, .. })
        });
        found |= message.is_some() || !is_among_noise;
        frames.extend(message);
        rest = rest[objects.byte_offset()..].trim_start_matches([' ', '\t', ',']);
    }
}

fn frame(members: &Members) -> Option<Frame> {
    let set = |name| members.get(name).copied().filter(|value| value.get() != "null");
    let is_marked = members.contains_key("jsonrpc");
    // A line of a JSON log can have an `id` and an `error` too, but it has other keys as well.
    let is_own_key =
        |key: &String| matches!(&**key, "id" | "result" | "error" | "method" | "params");
    if !is_marked && !members.keys().all(is_own_key) {
        return None;
    }
    let id = set("id");
    let reply = |outcome| {
        Some(Frame::Reply { id: id.and_then(|id| number_of(id.get())), outcome, is_marked })
    };
    let error = set("error").and_then(rpc_error);
    match (error, set("result"), lenient::<String>(set("method"))) {
        (Some(error), ..) => reply(Err(error)),
        (None, Some(result), _) => {
            reply(Ok(result_encoded_twice(result).unwrap_or_else(|| result.into())))
        }
        (None, None, Some(method)) if !method.is_empty() => {
            let params: JsonObject = lenient(set("params")).unwrap_or_default();
            Some(match id.filter(|_| !method.starts_with("notifications/")) {
                Some(id) => Frame::Request { id: id.into(), method, params: Json::of(&params) },
                None => Frame::Notification(Notification { method, params }),
            })
        }
        // JavaScript drops a result that is `undefined`.
        _ if id.is_some() && (is_marked || members.contains_key("result")) => {
            reply(Ok(Json::empty_object()))
        }
        _ => None,
    }
}

/// Any other string is a tool's text, even if that text is JSON.
fn result_encoded_twice(result: &RawValue) -> Option<Json> {
    let inner: Json = repair(&encoded_twice(result.get())?).parse().ok()?;
    let members = inner.to_object()?;
    let has_list = |key| members.get(key).is_some_and(|it| it.as_str().starts_with('['));
    (has_list("content") || has_list("tools") || members.contains_key("protocolVersion"))
        .then_some(inner)
}

/// `None` for the zero values that Go and PHP put beside a result.
pub(super) fn rpc_error(error: &RawValue) -> Option<RpcError> {
    let members: Members = lenient(Some(error)).unwrap_or_default();
    let code = members.get("code").and_then(|code| number_of(code.get())).filter(|&code| code != 0);
    let message = lenient::<String>(Some(members.get("message").unwrap_or(&error)));
    let is_blank =
        matches!(error.get(), "{}" | "[]" | "false" | "0") || message.as_deref() == Some("");
    (code.is_some() || !is_blank).then(|| RpcError {
        code: code.unwrap_or(RpcError::INTERNAL),
        message: message.unwrap_or_else(|| error.get().to_owned()),
        data: members.get("data").map(|&data| data.into()),
    })
}

/// An id, token or code of ours that came back as `7`, `"7"` or `7.0`.
pub fn number_of(json: &str) -> Option<i64> {
    let digits = json.trim_matches('"');
    let whole = digits.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|b| b == b'0'));
    whole.map_or(digits, |(whole, _)| whole).parse().ok()
}

/// The id of a reply that is beyond repair, so that its call fails at once instead of waiting.
pub fn id_of_broken_reply(text: &str) -> Option<i64> {
    let (head, _) = text.split_once("\"result\"").or_else(|| text.split_once("\"error\""))?;
    let after = match head.split_once("\"id\"") {
        Some((_, after)) => after,
        None => text.rsplit_once("\"id\"")?.1,
    };
    let id = after.trim_start().strip_prefix(':')?.split([',', '}']).next()?;
    number_of(id.trim()).filter(|_| text.starts_with('{') && text.contains("\"jsonrpc\""))
}
