use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Json, JsonObject, Scrubber};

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

/// A member that is not `null`, under the first of `names` that it has. Python's models write
/// `snake_case` when they are dumped without their aliases.
fn member<'a>(members: &'a JsonObject, names: &[&str]) -> Option<&'a Json> {
    names.iter().find_map(|name| members.get(*name).filter(|it| it.as_str() != "null"))
}

fn has_error_flag(members: &JsonObject) -> bool {
    // Loosely typed languages spell a set flag in several ways.
    let flag = member(members, &["isError", "is_error"]);
    matches!(flag.map(Json::as_str), Some("true" | "1" | "\"true\""))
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
        result.may_hold(&["\"isError\"", "\"is_error\""])
            && result.to_object().is_some_and(|members| has_error_flag(&members))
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

    /// The same blocks, but with only the start of a very long text, so that the rest is never
    /// decoded. At least `bytes` of it stay. The number estimates how many bytes were left out.
    ///
    /// The secrets go first, since the cut could leave the start of one.
    #[doc(hidden)]
    pub fn with_short_texts(&self, bytes: usize, secrets: &Scrubber) -> (Self, usize) {
        // An escape takes up to six bytes for one.
        let (enough, mut left_out) = (bytes.saturating_add(8).saturating_mul(6), 0);
        let mut shorten = |block: &Json| {
            let mut members = Some(block).filter(|it| it.as_str().len() > enough)?.to_object()?;
            // With annotations, it may not be meant for the model at all.
            let text = members.get("text").filter(|_| !members.contains_key("annotations"))?;
            let text = secrets.scrub_json(text.clone());
            let whole =
                Some(text.as_str()).filter(|it| it.len() > enough && it.starts_with('"'))?;
            // Only a cut between two characters leaves a string that can be read.
            let (end, start) = (enough - 12..=enough).rev().find_map(|end| {
                Some((
                    end,
                    serde_json::from_str::<String>(&format!("{}\"", whole.get(..end)?)).ok()?,
                ))
            })?;
            let share = start.len() as f64 / (end - 1) as f64;
            left_out += (share * (whole.len() - 1 - end) as f64).ceil() as usize;
            members.insert("text".into(), Json::of(&start));
            Some(Json::of(&members))
        };
        let content = self.content.iter().map(|it| shorten(it).unwrap_or(it.clone())).collect();
        // It would come after the text, beyond the cut.
        let structured = self.structured.clone().filter(|_| left_out == 0);
        (Self { content, structured, ..self.clone() }, left_out)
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
        // Hand-written servers send a lone block, a bare string or a bare list for a result.
        let members = json
            .to_object()
            .unwrap_or_else(|| JsonObject::from([("content".into(), json.clone())]));
        let content = member(&members, &["content"]);
        let structured = member(&members, &["structuredContent", "structured_content"]);
        let structured =
            structured.or((content.is_none() && holds_data(&members)).then_some(&json));
        Self {
            is_error: has_error_flag(&members),
            content: content.map_or_else(Vec::new, |it| it.to_array().unwrap_or(vec![it.clone()])),
            structured: structured.cloned(),
            json,
        }
    }
}

/// Whether a result has members that the protocol does not define.
fn holds_data(members: &JsonObject) -> bool {
    const DEFINED: [&str; 7] = [
        "content",
        "structuredContent",
        "structured_content",
        "isError",
        "is_error",
        "resultType",
        "_meta",
    ];
    members.keys().any(|key| !DEFINED.contains(&&**key))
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
