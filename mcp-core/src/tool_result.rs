use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use crate::{Json, json::lenient};

/// What a tool returned. It serializes to exactly what the server sent.
///
/// A tool that failed still has a result, with [`is_error`](Self::is_error) set.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "Json")]
pub struct ToolResult {
    json: Json,
    is_error: bool,
    content: Vec<Json>,
    structured: Option<Json>,
}

/// One block of a [`ToolResult`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields carry MCP's own names")]
pub enum Content {
    /// Plain text.
    Text(String),
    /// An image, in base64.
    Image { data: String, mime_type: String },
    /// A sound, in base64.
    Audio { data: String, mime_type: String },
    /// The address of a resource, which is never fetched for you.
    ResourceLink { uri: String, name: Option<String>, description: Option<String> },
    /// An embedded text resource.
    TextResource { uri: String, text: String },
    /// An embedded binary resource, in base64.
    BlobResource { uri: String, blob: String, mime_type: Option<String> },
    /// A block of an unknown `type`, or a malformed one.
    Unknown { kind: Option<String>, json: Json },
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    structured_content: Option<&'a RawValue>,
    is_error: Option<&'a RawValue>,
    // As Python's models write them when they are dumped without their aliases.
    #[serde(rename = "structured_content")]
    snake_structured: Option<&'a RawValue>,
    #[serde(rename = "is_error")]
    snake_error: Option<&'a RawValue>,
}

impl Fields<'_> {
    fn is_error(&self) -> bool {
        // Loosely typed languages spell a set flag in several ways.
        let flag = self.is_error.or(self.snake_error);
        matches!(flag.map(RawValue::get), Some("true" | "1" | "\"true\""))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    r#type: Option<String>,
    text: Option<String>,
    data: Option<String>,
    blob: Option<String>,
    mime_type: Option<String>,
    #[serde(rename = "mime_type")]
    snake_mime_type: Option<String>,
    uri: Option<String>,
    name: Option<String>,
    description: Option<String>,
    resource: Option<Box<Block>>,
    annotations: Option<serde_json::Value>,
}

impl ToolResult {
    /// A success with one block of text.
    pub fn text(text: impl AsRef<str>) -> Self {
        Json::from(json!({"content": [{"type": "text", "text": text.as_ref()}]})).into()
    }

    /// A failure with one block of text.
    pub fn error(text: impl AsRef<str>) -> Self {
        let content = json!([{"type": "text", "text": text.as_ref()}]);
        Json::from(json!({"content": content, "isError": true})).into()
    }

    /// Whether a result reports a failure, without copying any of it.
    pub fn reports_error(result: &Json) -> bool {
        // Spares nearly every result a parse.
        let has = |key: &str| result.as_str().contains(key);
        (has("\"isError\"") || has("\"is_error\""))
            && result.fields(&mut None).is_some_and(|fields: Fields| fields.is_error())
    }

    /// Whether the tool reported a failure.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// Every block, in order.
    pub fn content(&self) -> impl Iterator<Item = Content> {
        self.content.iter().map(|json| decode(json).0)
    }

    /// The blocks, less those whose `audience` leaves out the assistant.
    pub fn content_for_model(&self) -> impl Iterator<Item = Content> {
        self.content.iter().map(decode).filter_map(|(block, shown)| shown.then_some(block))
    }

    /// The text blocks, one after another on separate lines.
    pub fn joined_text(&self) -> String {
        let texts = self.content().filter_map(|block| match block {
            Content::Text(text) => Some(text),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// `structuredContent`, or the whole result where a server returned its data in place of one.
    pub fn structured(&self) -> Option<&Json> {
        self.structured.as_ref()
    }

    /// The whole result as it came.
    pub fn json(&self) -> &Json {
        &self.json
    }
}

impl From<Json> for ToolResult {
    fn from(json: Json) -> Self {
        let mut spare = None;
        let fields: Option<Fields> = json.fields(&mut spare);
        // Hand-written servers send a lone block, a bare string or a bare list for a result.
        let fields = fields.unwrap_or_else(|| Fields {
            content: json.parse().ok().flatten(),
            ..Fields::default()
        });
        let content: Vec<Json> = match fields.content {
            Some(list) if list.get().starts_with('[') => lenient(Some(list)).unwrap_or_default(),
            lone => lone.map(Json::from).into_iter().collect(),
        };
        let mut structured = fields.structured_content.or(fields.snake_structured).map(Json::from);
        if fields.content.is_none() && structured.is_none() && holds_data(&json) {
            structured = Some(json.clone());
        }
        Self { is_error: fields.is_error(), content, structured, json }
    }
}

/// Whether a result has members that the protocol does not define.
fn holds_data(result: &Json) -> bool {
    const DEFINED: [&str; 7] = [
        "content",
        "structuredContent",
        "structured_content",
        "isError",
        "is_error",
        "resultType",
        "_meta",
    ];
    result.to_object().is_some_and(|members| members.keys().any(|key| !DEFINED.contains(&&**key)))
}

/// A block, and whether it is meant for the model.
fn decode(json: &Json) -> (Content, bool) {
    let unknown = |kind| Content::Unknown { kind, json: json.clone() };
    let Some(mut block) = json.fields::<Block>(&mut None) else {
        return (json.parse().map_or_else(|_| unknown(None), Content::Text), true);
    };
    let audience = block.annotations.as_ref().and_then(|notes| notes["audience"].as_array());
    let for_model =
        audience.is_none_or(|roles| roles.is_empty() || roles.iter().any(|r| r == "assistant"));
    block.mime_type = block.mime_type.or(block.snake_mime_type.take());
    let kind = block.r#type.clone();
    let content = match (kind.as_deref(), block) {
        (Some("text") | None, Block { text: Some(text), .. }) => Content::Text(text),
        (Some("image"), Block { data: Some(data), mime_type: Some(mime_type), .. }) => {
            Content::Image { data, mime_type }
        }
        (Some("audio"), Block { data: Some(data), mime_type: Some(mime_type), .. }) => {
            Content::Audio { data, mime_type }
        }
        (Some("resource_link"), Block { uri: Some(uri), name, description, .. }) => {
            Content::ResourceLink { uri, name, description }
        }
        (Some("resource"), Block { resource: Some(resource), .. }) => match *resource {
            Block { uri, text: Some(text), .. } => {
                Content::TextResource { uri: uri.unwrap_or_default(), text }
            }
            Block { uri, blob: Some(blob), mime_type, snake_mime_type, .. } => {
                let mime_type = mime_type.or(snake_mime_type);
                Content::BlobResource { uri: uri.unwrap_or_default(), blob, mime_type }
            }
            _ => unknown(kind),
        },
        _ => unknown(kind),
    };
    (content, for_model)
}

impl Serialize for ToolResult {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}
