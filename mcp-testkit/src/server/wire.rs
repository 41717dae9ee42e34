//! Turns what the server says into bytes, bent by its faults.

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::{Value, json};

use super::{Fault, state::Config};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const PHP_WARNING: &[u8] = b"<br />\n<b>Warning</b>:  Undefined array key \"id\" in <b>/var/www/mcp.php</b> on line <b>12</b><br />\n";
const NOISE: &[u8] = b"Server v1.0 listening on stdio {debug}\n\n\r\n{\"level\":\"info\",\"msg\":\"ready\"}\n\xFF\xFE\x80\n[INFO] 42\n";

/// Something for a transport to do.
pub(super) enum Out {
    /// The request will take a while, so a stream may begin.
    Started,
    /// A notification or a question.
    Message(String),
    Reply {
        text: String,
        status: u16,
    },
    Http {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// Close the event stream, and keep the rest for a client that resumes it.
    Interrupt,
    HangUp,
    /// A reply to this id that never ends.
    Endless(Value),
}

impl Out {
    pub fn notification(method: &str, params: Value) -> Self {
        Self::Message(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string())
    }
}

pub(super) type Chunks = BoxStream<'static, Bytes>;

/// A reply whose `result` or `error` member is this exact text.
pub(super) fn envelope(config: &Config, id: &Value, member: &str, body: &str) -> String {
    let id = match id {
        _ if config.has(Fault::NullIds) => "null".to_owned(),
        Value::Number(id) if config.has(Fault::StringIds) => format!("\"{id}\""),
        Value::Number(id) if config.has(Fault::FloatIds) => format!("{id}.0"),
        id => id.to_string(),
    };
    let version = if config.has(Fault::MissingJsonrpc) { "" } else { r#""jsonrpc":"2.0","# };
    let mut text = format!(r#"{{{version}"id":{id},"{member}":{body}"#);
    if config.has(Fault::NullSibling) {
        text += if member == "result" { r#","error":null"# } else { r#","result":null"# };
    }
    if config.has(Fault::ExtraMembers) {
        text += r#","took_ms":3"#;
    }
    text.push('}');
    if config.has(Fault::EmptyObjectsAsArrays)
        && let Ok(mut message) = serde_json::from_str(&text)
    {
        empty_objects_to_arrays(&mut message);
        text = message.to_string();
    }
    if config.has(Fault::BatchWrapped) { format!("[{text}]") } else { text }
}

fn empty_objects_to_arrays(value: &mut Value) {
    match value {
        Value::Object(members) if members.is_empty() => *value = json!([]),
        Value::Object(members) => members.values_mut().for_each(empty_objects_to_arrays),
        Value::Array(items) => items.iter_mut().for_each(empty_objects_to_arrays),
        _ => {}
    }
}

/// The bytes of a message, before framing.
fn encode(config: &Config, mut text: String) -> Vec<u8> {
    if config.has(Fault::PrettyPrinted)
        && let Ok(message) = serde_json::from_str::<Value>(&text)
    {
        text = format!("{message:#}");
    }
    if config.has(Fault::MessagesEncodedTwice) && text.starts_with('{') {
        text = Value::from(text).to_string();
    }
    let mut bytes = if config.has(Fault::Latin1) {
        text.chars().map(|letter| u8::try_from(letter).unwrap_or(b'?')).collect()
    } else {
        text.into_bytes()
    };
    let marker = br#""text":""#;
    if config.has(Fault::InvalidUtf8)
        && let Some(start) = bytes.windows(marker.len()).position(|window| window == marker)
    {
        bytes.insert(start + marker.len(), 0xFF);
    }
    bytes
}

fn when(config: &Config, fault: Fault, bytes: &'static [u8]) -> &'static [u8] {
    if config.has(fault) { bytes } else { b"" }
}

fn line_end(config: &Config) -> &'static [u8] {
    if config.has(Fault::CrLf) || config.has(Fault::OddEventFraming) { b"\r\n" } else { b"\n" }
}

pub(super) fn body(config: &Config, text: String) -> Vec<u8> {
    let mut bytes = encode(config, text);
    let mark = when(config, Fault::ByteOrderMark, BYTE_ORDER_MARK);
    bytes.splice(..0, [mark, when(config, Fault::PhpWarnings, PHP_WARNING)].concat());
    bytes
}

pub(super) fn line(config: &Config, text: &str) -> Vec<u8> {
    // A raw definition or result may be written over several lines.
    let message = body(config, text.replace('\n', " "));
    let end = if config.has(Fault::Concatenated) { b"" } else { line_end(config) };
    [when(config, Fault::StdoutNoise, NOISE), &message, end].concat()
}

pub(super) fn event(config: &Config, name: &str, text: String) -> Vec<u8> {
    let end = line_end(config);
    let mut bytes =
        when(config, Fault::OddEventFraming, b": ping\r\n\r\nid: 0\r\ndata:\r\n\r\n").to_vec();
    if name != "message" || !config.has(Fault::UnnamedEvents) {
        bytes.extend([b"event: ", name.as_bytes(), end].concat());
    }
    for line in encode(config, text).split(|&byte| byte == b'\n') {
        for part in [b"data: ", line, end] {
            bytes.extend_from_slice(part);
        }
    }
    if name != "message" || !config.has(Fault::UnendedEvents) {
        bytes.extend_from_slice(end);
    }
    bytes
}

pub(super) fn stream_start(config: &Config) -> Vec<u8> {
    when(config, Fault::ByteOrderMark, BYTE_ORDER_MARK).to_vec()
}

/// How many times a reply is sent.
pub(super) fn copies(config: &Config) -> usize {
    1 + usize::from(config.has(Fault::DuplicateReplies))
}

/// The writes in which these bytes go out.
pub(super) fn chunks(config: &Config, bytes: Vec<u8>) -> Chunks {
    if !config.has(Fault::Trickle) {
        return stream::iter((!bytes.is_empty()).then(|| bytes.into())).boxed();
    }
    let one = async |byte| {
        tokio::task::yield_now().await;
        Bytes::from(vec![byte])
    };
    stream::iter(bytes).then(one).boxed()
}

pub(super) fn endless(prefix: &str, id: &Value) -> Chunks {
    let start = format!(
        r#"{prefix}{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":""#
    );
    stream::iter([start.into()]).chain(stream::repeat(vec![b'x'; 64 * 1024].into())).boxed()
}
