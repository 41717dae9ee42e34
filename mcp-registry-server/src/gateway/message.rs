//! Reads a client's message, and refuses one that two readers could understand differently.

use http::{HeaderMap, StatusCode};
use mcp_core::{
    Json, JsonObject,
    protocol::{RpcError, header, method, mirrored, revision},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{json, value::RawValue};

use super::error_reply::ErrorReply;
use crate::{members::Members, upstreams::LogLevel};

const MAX_ID_BYTES: usize = 1024;
const MAX_PARAMS: usize = 256;

#[derive(Default)]
pub(super) struct Message {
    /// `None` for a notification or an answer.
    pub id: Option<Json>,
    pub method: String,
    pub params: JsonObject,
    /// Whether the client speaks revision 2026-07-28.
    pub is_modern: bool,
    pub wants_progress: bool,
    /// What a modern client has asked for.
    pub log_level: Option<LogLevel>,
    /// A modern client's capabilities, if it has any.
    pub capabilities: Option<Json>,
    /// An older client's answer, and the id of the question.
    pub answer: Option<(Json, Answer)>,
}

#[derive(serde::Serialize, Deserialize)]
pub(super) enum Answer {
    Result(Json),
    Error(Json),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    id: Option<Json>,
    method: Option<String>,
    params: Option<Members<Json>>,
    #[serde(default, deserialize_with = "present")]
    result: Option<Json>,
    error: Option<Json>,
}

fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    it: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(it).map(Some)
}

#[derive(Default, Deserialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities", borrow)]
    capabilities: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    log_level: Option<LogLevel>,
    #[serde(rename = "progressToken")]
    progress_token: Option<IgnoredAny>,
}

fn bad(code: i64, message: impl Into<String>) -> ErrorReply {
    ErrorReply::new(StatusCode::BAD_REQUEST, code, message)
}

impl Message {
    pub fn read(body: &[u8], headers: &HeaderMap) -> Result<Self, ErrorReply> {
        let envelope = read_envelope(body)?;
        let answer = envelope.result.map(Answer::Result).or(envelope.error.map(Answer::Error));
        let (id, method, answer) = match (envelope.id, envelope.method) {
            (id, Some(method)) => (id, method, None),
            (id, None) if answer.is_some() => (None, String::new(), id.zip(answer)),
            (_, None) => return Err(bad(RpcError::INVALID_REQUEST, "the message has no `method`")),
        };
        let is_id = |id: &str| id.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit());
        if id.as_ref().is_some_and(|id| !is_id(id.as_str()) || id.as_str().len() > MAX_ID_BYTES) {
            let message =
                format!("`id` must be a number or a string of at most {MAX_ID_BYTES} bytes");
            return Err(bad(RpcError::INVALID_REQUEST, message));
        }
        let mut message = Self { id, method, answer, ..Self::default() };
        let checked = match envelope.jsonrpc.map(RawValue::get) {
            Some(r#""2.0""#) => message.read_params(envelope.params, headers),
            _ => Err(bad(RpcError::INVALID_REQUEST, r#"`jsonrpc` must be "2.0""#)),
        };
        checked.map_err(|error| error.answering(message.id.clone())).map(|()| message)
    }

    fn read_params(
        &mut self,
        params: Option<Members<Json>>,
        headers: &HeaderMap,
    ) -> Result<(), ErrorReply> {
        let members = params.map_or_else(Vec::new, |params| params.0);
        let count = members.len();
        if count > MAX_PARAMS {
            let message = format!("`params` is over the limit of {MAX_PARAMS} members");
            return Err(bad(RpcError::INVALID_PARAMS, message));
        }
        self.params = members.into_iter().collect();
        // Some servers read keys without regard to case, and would call what `Name` says.
        let is_other_name = |key: &String| key != "name" && key.eq_ignore_ascii_case("name");
        if self.params.len() < count || self.params.keys().any(is_other_name) {
            return Err(bad(
                RpcError::INVALID_PARAMS,
                "`params` has a key twice, or `name` in another case",
            ));
        }
        let meta = self.params.get("_meta").map(Json::parse::<Option<Meta>>).transpose();
        let meta = meta
            .map_err(|_| bad(RpcError::INVALID_PARAMS, "`_meta` or a field in it is malformed"))?;
        let meta = meta.flatten().unwrap_or_default();
        (self.wants_progress, self.log_level) = (meta.progress_token.is_some(), meta.log_level);
        self.capabilities = meta.capabilities.filter(|it| it.get() != "{}").map(Json::from);

        let named = headers.get(header::PROTOCOL_VERSION).map(|it| it.to_str().unwrap_or_default());
        // An older client may put the newest revision that it knows on its `initialize`.
        let is_legacy = self.method == method::INITIALIZE || named.is_none_or(revision::is_legacy);
        self.is_modern = meta.version.is_some() || !is_legacy || self.method == method::DISCOVER;
        if self.id.is_none() {
            return Ok(());
        }
        if self.is_modern {
            check_revision(&meta, named)?;
        }
        // An older client need not send these, but a proxy may have acted on any that it did.
        mirrored::check(headers, &self.method, &self.params, self.is_modern)
            .map_err(|mismatch| bad(RpcError::HEADER_MISMATCH, mismatch))
    }

    pub fn param<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        self.params.get(name)?.parse().ok()
    }
}

fn read_envelope(body: &[u8]) -> Result<Envelope<'_>, ErrorReply> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    if body.starts_with(b"[") {
        return Err(bad(
            RpcError::INVALID_REQUEST,
            "batches are not served; send one message at a time",
        ));
    }
    // serde's own message could quote the body.
    serde_json::from_slice(body).map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        match error.is_data() {
            true => bad(
                RpcError::INVALID_REQUEST,
                format!("a member is repeated or of the wrong type ({place})"),
            ),
            false => bad(RpcError::PARSE_ERROR, format!("the body is not valid JSON ({place})")),
        }
    })
}

fn check_revision(meta: &Meta, named: Option<&str>) -> Result<(), ErrorReply> {
    let unsupported = |requested: &str| {
        let data = json!({"supported": [revision::MODERN.as_str()], "requested": requested});
        bad(RpcError::UNSUPPORTED_VERSION, "unsupported protocol version").with_data(data.into())
    };
    let has_capabilities = meta.capabilities.is_some_and(|it| it.get().starts_with('{'));
    match (meta.version.as_deref(), named) {
        (None, Some(named))
            if named != revision::MODERN.as_str() && !revision::is_legacy(named) =>
        {
            Err(unsupported(named))
        }
        (Some(version), _) if named != Some(version) => Err(bad(
            RpcError::HEADER_MISMATCH,
            "the header `MCP-Protocol-Version` is missing or disagrees with the body",
        )),
        (Some(version), _) if version != revision::MODERN.as_str() => Err(unsupported(version)),
        (Some(_), _) if has_capabilities => Ok(()),
        _ => Err(bad(
            RpcError::INVALID_PARAMS,
            "`_meta` must hold the protocol version and the client's capabilities",
        )),
    }
}
