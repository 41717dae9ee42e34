//! What a user says, with images and documents.

use std::{fmt, io, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::Message;

/// Text with images or documents.
///
/// ```
/// use mcp_capability::{Attachment, Message, Prompt};
///
/// let photo = Attachment::url("image/jpeg", "https://example.com/parcel.jpg");
/// let message = Message::from(Prompt::from("Is this parcel damaged?").attach(photo));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prompt {
    /// What the user wrote.
    pub text: String,
    /// The images and documents, which the model sees before the text.
    pub attachments: Vec<Attachment>,
}

impl Prompt {
    /// Adds an image or a document.
    #[must_use]
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Whether it has neither words nor attachments.
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.attachments.is_empty()
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), attachments: Vec::new() }
    }
}

impl From<Prompt> for Message {
    fn from(prompt: Prompt) -> Self {
        if prompt.attachments.is_empty() { Self::User(prompt.text) } else { Self::Prompt(prompt) }
    }
}

/// An image or a document in a [`Prompt`].
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    mime_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    source: Source,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Base64(String),
    Url(String),
    Text(String),
}

impl Attachment {
    /// These bytes, of a type such as `image/png`, `application/pdf` or `text/csv`.
    ///
    /// Every provider takes a text document, if it is in UTF-8.
    pub fn bytes(mime_type: &str, bytes: impl AsRef<[u8]>) -> Self {
        let (mime_type, bytes) = (essence(mime_type), bytes.as_ref());
        let source = match is_text(&mime_type).then(|| str::from_utf8(bytes)) {
            Some(Ok(text)) => Source::Text(text.trim_start_matches('\u{feff}').into()),
            _ => Source::Base64(BASE64_STANDARD.encode(bytes)),
        };
        Self { mime_type, name: None, source }
    }

    /// A file that the provider fetches from this URL. The URL becomes part of the history.
    pub fn url(mime_type: &str, url: impl Into<String>) -> Self {
        Self { mime_type: essence(mime_type), name: None, source: Source::Url(url.into()) }
    }

    /// Reads a file. Its extension gives its type.
    pub fn file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
        })?;
        let mime_type = mime_guess::from_path(path).first_raw().unwrap_or("text/plain");
        let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
        Ok(Self { name, ..Self::bytes(mime_type, bytes) })
    }

    /// Gives a document a name, such as `invoice.pdf`, which most providers show the model.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Its type, in lower case and without parameters.
    pub fn mime_type(&self) -> &str {
        &self.mime_type
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }
}

/// Leaves out the content, which is large, and the URL, which may be signed.
impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment")
            .field("mime_type", &self.mime_type)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

fn essence(mime_type: &str) -> String {
    let essence = mime_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if essence == "image/jpg" { "image/jpeg".into() } else { essence }
}

fn is_text(mime_type: &str) -> bool {
    let format = mime_type.rsplit(['/', '+', '-']).next().unwrap_or_default();
    mime_type.starts_with("text/")
        || matches!(
            format,
            "json" | "ndjson" | "xml" | "yaml" | "toml" | "sql" | "javascript" | "sh"
        )
}
