//! A tool's result, block by block. Nothing in it becomes markup, a link or a request.

use askama::Template;
use mcp_core::{Content, registry::ToolCallReport};

use super::text::{self, indented, visible};

const MAX_BLOCKS: usize = 100;

#[derive(Default, Template)]
#[template(path = "outcome.html")]
pub(super) struct Outcome {
    is_error: bool,
    /// Why the tool gave no result.
    failure: Option<String>,
    /// The code and the data of a JSON-RPC error.
    error_code: Option<i64>,
    error_data: Option<String>,
    took: String,
    blocks: Vec<Block>,
    structured: Option<String>,
    left_out: usize,
    raw: String,
}

struct Block {
    caption: String,
    body: Body,
}

enum Body {
    Text(String),
    /// Each of these holds a `data:` URL.
    Image(String),
    Audio(String),
    Download(String),
}

impl Outcome {
    pub(super) fn new(report: ToolCallReport) -> Self {
        let took = text::duration(&report.duration_ms);
        let Some(result) = report.result else {
            let failure = Some(visible(&report.error.unwrap_or_default()));
            let (error_code, error_data) =
                (report.error_code, report.error_data.as_ref().map(indented));
            return Self { failure, error_code, error_data, took, ..Self::default() };
        };
        let mut content = result.content();
        let blocks = content.by_ref().take(MAX_BLOCKS).map(Block::from).collect();
        let structured = result.structured().map(indented);
        let (left_out, raw) = (content.count(), indented(result.json()));
        Self {
            is_error: result.is_error(),
            took,
            blocks,
            structured,
            left_out,
            raw,
            ..Self::default()
        }
    }
}

impl askama::filters::HtmlSafe for Outcome {}

impl Block {
    fn new(caption: &str, body: Body) -> Self {
        Self { caption: text::summary(caption), body }
    }
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        let download = |base64: &str| Body::Download(data_url("application/octet-stream", base64));
        match content {
            Content::Text(text) => Self::new("", Body::Text(visible(&text))),
            Content::Image { data, mime_type } if is_inert(&mime_type, "image/") => {
                Self::new(&mime_type, Body::Image(data_url(&mime_type, &data)))
            }
            Content::Audio { data, mime_type } if is_inert(&mime_type, "audio/") => {
                Self::new(&mime_type, Body::Audio(data_url(&mime_type, &data)))
            }
            Content::Image { data, mime_type } | Content::Audio { data, mime_type } => {
                Self::new(&mime_type, download(&data))
            }
            Content::ResourceLink { uri, name, description } => {
                let lines: Vec<_> = [Some(uri), description].into_iter().flatten().collect();
                let caption = format!("Resource link {}", name.unwrap_or_default());
                Self::new(&caption, Body::Text(visible(&lines.join("\n"))))
            }
            Content::TextResource { uri, text } => Self::new(&uri, Body::Text(visible(&text))),
            Content::BlobResource { uri, blob, .. } => Self::new(&uri, download(&blob)),
            Content::Unknown { json, .. } => {
                Self::new("Other content", Body::Text(indented(&json)))
            }
            _ => Self::new("Other content", Body::Text("See the raw result.".into())),
        }
    }
}

/// Leaves out `image/svg+xml`, which is a document and can hold a script.
fn is_inert(mime_type: &str, family: &str) -> bool {
    let is_plain = |kind: &str| kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    mime_type.strip_prefix(family).is_some_and(is_plain)
}

fn data_url(mime_type: &str, base64: &str) -> String {
    format!("data:{mime_type};base64,{base64}")
}
