//! The files in a request, from a prompt or from a tool, and which provider takes which.

use std::borrow::Cow;

use super::{Api, ProviderError, exchange::Options};
use crate::{Media, Message, Prompt, message::Source};

const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PDF: &str = "application/pdf";

/// One piece of a message, in no provider's format yet.
pub(super) enum Part<'a> {
    Text(Cow<'a, str>),
    File(File<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub mime_type: &'a str,
    pub name: Option<&'a str>,
    pub content: Content<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Base64(&'a str),
    Url(&'a str),
}

impl<'a> From<&'a Media> for File<'a> {
    fn from(media: &'a Media) -> Self {
        Self { mime_type: &media.mime_type, name: None, content: Content::Base64(&media.data) }
    }
}

impl<'a> File<'a> {
    /// `image`, `audio`, `video` or `document`.
    pub fn kind(self) -> &'static str {
        let family = self.mime_type.split('/').next();
        ["image", "audio", "video"].into_iter().find(|it| family == Some(it)).unwrap_or("document")
    }

    /// Its URL, which is a `data:` URL if the content is here.
    pub fn url(self) -> Cow<'a, str> {
        match self.content {
            Content::Base64(data) => format!("data:{};base64,{data}", self.mime_type).into(),
            Content::Url(url) => url.into(),
        }
    }

    /// OpenAI wants a name, and reads the type from its extension.
    pub fn name_with_extension(self) -> String {
        let name = self.name.unwrap_or("document");
        let extensions = mime_guess::get_mime_extensions_str(self.mime_type).unwrap_or_default();
        let own = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        match extensions.first() {
            Some(usual) if own.is_none_or(|own| !extensions.contains(&&*own)) => {
                format!("{name}.{usual}")
            }
            _ => name.into(),
        }
    }

    /// What `api` takes instead, if it does not take this file.
    pub fn refusal_by(self, api: Api) -> Option<&'static str> {
        let is_image = IMAGES.contains(&self.mime_type);
        let is_document = self.kind() == "document";
        let (is_taken, taken) = match api {
            Api::Google => return None,
            Api::OpenAi => {
                (is_image || is_document, "PNG, JPEG, GIF and WebP images, and documents")
            }
            Api::Xai => (
                IMAGES[..2].contains(&self.mime_type) || is_document,
                "PNG and JPEG images, and documents",
            ),
            Api::Anthropic => (
                is_image || self.mime_type == PDF,
                "PNG, JPEG, GIF and WebP images, PDF documents, and UTF-8 text given as bytes",
            ),
            Api::OpenAiChat => (
                is_image || self.mime_type == PDF && matches!(self.content, Content::Base64(_)),
                "PNG, JPEG, GIF and WebP images, and PDF documents and UTF-8 text given as bytes",
            ),
        };
        (!is_taken).then_some(taken)
    }
}

/// The attachments and then the text, which is the order that providers advise.
pub(super) fn parts(prompt: &Prompt) -> impl Iterator<Item = Part<'_>> {
    let attachments = prompt.attachments.iter().map(|attachment| {
        let (mime_type, name) = (attachment.mime_type(), attachment.name());
        let content = match attachment.source() {
            Source::Base64(data) => Content::Base64(data),
            Source::Url(url) => Content::Url(url),
            Source::Text(text) => {
                let name = name.unwrap_or(mime_type);
                return Part::Text(format!("[Document: {name}]\n{text}\n[End of document]").into());
            }
        };
        Part::File(File { mime_type, name, content })
    });
    let text = Some(&*prompt.text).filter(|text| !text.trim().is_empty());
    attachments.chain(text.map(|text| Part::Text(text.into())))
}

/// Refuses a conversation with an attachment that the model would not get to see.
pub(super) fn check(messages: &[Message], options: &Options) -> Result<(), ProviderError> {
    let prompts = messages.iter().filter_map(|message| match message {
        Message::Prompt(prompt) => Some(prompt),
        _ => None,
    });
    for part in prompts.flat_map(parts) {
        let Part::File(file) = part else { continue };
        let reason = match (file.content, file.refusal_by(options.api)) {
            _ if options.is_text_only => "the provider is set to `text_only`".into(),
            (Content::Base64(""), _) => "it is empty".into(),
            (_, Some(taken)) => format!("`{}` takes {taken}", options.api.name()),
            (_, None) => continue,
        };
        let name = file.name.map(|name| format!(" {name:?}")).unwrap_or_default();
        return Err(ProviderError::Unsupported(format!(
            "the attachment{name} of type {:?} cannot be sent: {reason}",
            file.mime_type
        )));
    }
    Ok(())
}
