//! What the wire formats share: writing a body without building a tree, and reading errors.

use std::borrow::Cow;

use mcp_core::JsonObject;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::TextSink;
use crate::{Media, ProviderError, Reply, ToolReturn};

/// A request body, written straight from the history.
pub(super) struct Body<'a> {
    pub model: &'a str,
    pub host: &'a str,
    shows_media: bool,
    /// The user's own fields, which win over ours.
    extra: &'a JsonObject,
    bytes: Vec<u8>,
}

impl<'a> Body<'a> {
    pub fn new(model: &'a str, host: &'a str, shows_media: bool, extra: &'a JsonObject) -> Self {
        let mut body = Self { model, host, shows_media, extra, bytes: Vec::with_capacity(8 << 10) };
        body.open(b'{');
        body.field("model", model);
        body
    }

    pub fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) {
        if !self.extra.contains_key(name) {
            self.member(name, value);
        }
    }

    pub fn optional<T: Serialize>(&mut self, name: &str, value: Option<T>) {
        if let Some(value) = value {
            self.field(name, &value);
        }
    }

    /// Writes a list, whose entries `fill` writes with [`item`](Self::item).
    pub fn list(&mut self, name: &str, fill: impl FnOnce(&mut Self)) {
        self.key(name);
        self.open(b'[');
        fill(self);
        self.bytes.push(b']');
    }

    pub fn item<T: Serialize + ?Sized>(&mut self, value: &T) {
        self.separate();
        serde_json::to_writer(&mut self.bytes, value).expect("wire types have a JSON form");
    }

    /// The media of a result that this model is shown.
    pub fn media<'r>(&self, result: &'r ToolReturn) -> &'r [Media] {
        if self.shows_media { &result.media } else { &[] }
    }

    pub fn finish(mut self) -> Vec<u8> {
        for (name, value) in self.extra {
            self.member(name, value);
        }
        self.bytes.push(b'}');
        self.bytes
    }

    fn member<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) {
        self.key(name);
        self.item(value);
    }

    fn key(&mut self, name: &str) {
        self.item(name);
        self.bytes.push(b':');
    }

    fn open(&mut self, bracket: u8) {
        self.separate();
        self.bytes.push(bracket);
    }

    fn separate(&mut self) {
        if !matches!(self.bytes.last(), None | Some(b'{' | b'[' | b':')) {
            self.bytes.push(b',');
        }
    }
}

/// A message of either OpenAI API, or of Anthropic's.
#[derive(Serialize)]
pub(super) struct Turn<T> {
    pub role: &'static str,
    pub content: T,
}

/// A result's text for an API with no error flag.
pub(super) fn flagged_text(result: &ToolReturn) -> Cow<'_, str> {
    if result.is_error { format!("Error: {}", result.text).into() } else { (&result.text).into() }
}

/// Introduces an image that has to travel in a user message, apart from its tool's result.
pub(super) fn image_caption(result: &ToolReturn) -> String {
    format!("An image from the result of tool call {}:", result.call_id)
}

/// Builds a reply from the `data` of server-sent events.
pub(super) trait StreamDecoder: Send {
    fn feed(&mut self, data: &str, on_text: TextSink<'_>) -> Result<(), ProviderError>;

    /// Whether the event that ends the stream has come.
    fn is_done(&self) -> bool;

    fn finish(self: Box<Self>) -> Result<Reply, ProviderError>;
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ProviderError> {
    serde_json::from_str(json).map_err(|error| ProviderError::Malformed(error.to_string()))
}

/// A JSON string's text, or any other value as JSON.
pub(super) fn text_of(value: Option<&RawValue>) -> String {
    value.map_or_else(String::new, |value| {
        serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
    })
}

/// The text of a string, or of a list of blocks that have a `text` or a `refusal`.
pub(super) fn text_of_blocks(content: Option<&RawValue>) -> String {
    #[derive(Deserialize)]
    struct Block<'a> {
        #[serde(borrow)]
        text: Option<&'a RawValue>,
        refusal: Option<&'a RawValue>,
    }
    let list = content.filter(|content| content.get().starts_with('['));
    match list.and_then(|list| serde_json::from_str::<Vec<Block>>(list.get()).ok()) {
        Some(blocks) => blocks.iter().map(|block| text_of(block.text.or(block.refusal))).collect(),
        None => text_of(content),
    }
}

pub(super) fn ended_early() -> ProviderError {
    ProviderError::Malformed("the stream ended before the reply was complete".into())
}

/// The provider's own words in an error body, whichever of the usual shapes it has.
pub(super) fn error_text(body: &str) -> String {
    fn find(value: &Value) -> Option<&str> {
        match value {
            Value::String(text) => Some(text),
            Value::Array(list) => list.first().and_then(find),
            _ => ["error", "message", "detail"].iter().find_map(|key| find(value.get(key)?)),
        }
    }
    let value = serde_json::from_str(body).unwrap_or(Value::Null);
    find(&value).unwrap_or(body).trim().to_owned()
}
