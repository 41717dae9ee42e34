//! Turns each kind of MCP content into what a model can take.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_core::{Content, Json, ToolResult};

use super::ResultLimits;
use crate::{Media, ToolCall, ToolReturn};

const SHOWN_MEDIA: [&str; 5] =
    ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];

impl ResultLimits {
    /// Describes every block of a result. The text has yet to be [`cut`](Self::cut).
    pub fn render(self, call: &ToolCall, result: &ToolResult) -> ToolReturn {
        let mut shown = ToolReturn { is_error: result.is_error(), ..ToolReturn::text(call, "") };
        let mut media_left = self.media_bytes;
        let mut structured = result.structured();
        // Servers often repeat their blocks, base64 and all, as structured content.
        let mut without_media = Cow::from(structured.map_or("", Json::as_str));
        let mut attach = |what: &str, mime_type: String, data: String| {
            if !data.is_empty() && without_media.contains(&data) {
                without_media =
                    without_media.replace(&format!("\"{data}\""), "\"[as above]\"").into();
            }
            let mime_type = mime_type.to_ascii_lowercase().replace("image/jpg", "image/jpeg");
            if let Some(text) = decoded_text(&mime_type, &data) {
                return format!("[{what}]\n{text}");
            }
            let about =
                format!("{what}: {mime_type}, {} bytes", data.trim_end_matches('=').len() * 3 / 4);
            if data.is_empty() || !SHOWN_MEDIA.contains(&&*mime_type) {
                return format!("[{about}; it cannot be shown]");
            }
            let Some(left) = media_left.checked_sub(data.len()) else {
                return format!("[{about}; too large to be shown]");
            };
            media_left = left;
            shown.media.push(Media { mime_type, data });
            format!("[{about}]")
        };
        let mut parts = Vec::new();
        for block in result.content_for_model() {
            parts.push(match block {
                Content::Text(text) => {
                    structured = structured.filter(|json| !is_repeated_in(json, &text));
                    text
                }
                Content::Image { data, mime_type } => attach("Image", mime_type, data),
                Content::Audio { data, mime_type } => attach("Audio", mime_type, data),
                Content::TextResource { uri, text } => format!("[Resource {uri}]\n{text}"),
                Content::BlobResource { uri, blob, mime_type } => {
                    let mime_type = mime_type.unwrap_or_else(|| "application/octet-stream".into());
                    attach(&format!("Resource {uri}"), mime_type, blob)
                }
                Content::ResourceLink { uri, name, description } => {
                    let words: Vec<_> =
                        [Some(uri), name, description].into_iter().flatten().collect();
                    format!("[Link: {}]", words.join(" - "))
                }
                Content::Unknown { kind: Some(kind), .. } => {
                    format!("[Content of type {kind:?}; it cannot be shown]")
                }
                _ => "[Content of an unknown type; it cannot be shown]".into(),
            });
        }
        parts.extend(structured.map(|_| without_media.into_owned()));
        shown.text = if parts.len() == 1 { parts.remove(0) } else { parts.join("\n") };
        if shown.text.trim().is_empty() {
            let outcome = if shown.is_error { "failed" } else { "succeeded" };
            shown.text = format!("[The tool {outcome} and returned no content.]");
        }
        shown
    }
}

fn decoded_text(mime_type: &str, data: &str) -> Option<String> {
    let is_text = mime_type.starts_with("text/") || mime_type.ends_with("json");
    String::from_utf8(BASE64_STANDARD.decode(is_text.then_some(data)?).ok()?).ok()
}

/// Whether structured content says no more than `text`: it is that text, or an object whose only
/// member is. Servers send both for the sake of older clients.
fn is_repeated_in(structured: &Json, text: &str) -> bool {
    let says_the_same = |json: &Json| {
        let significant = |text| str::bytes(text).filter(|byte| !byte.is_ascii_whitespace());
        json.as_str() == text
            || significant(json.as_str()).eq(significant(text))
            || json.parse::<String>().is_ok_and(|string| string == text)
    };
    says_the_same(structured)
        || structured
            .to_object()
            .is_some_and(|object| object.len() == 1 && says_the_same(&object[0]))
}
