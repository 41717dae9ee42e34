//! What the wire formats share: writing a body without building a tree, and reading errors.

use std::{borrow::Cow, collections::HashMap, fmt::Write};

use mcp_core::{Json, JsonObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    ModelRequest, NativeEntry, TextSink, Workaround, attachment::File, exchange::Options,
    hosted_search, workaround::Workarounds,
};
use crate::{NativeServer, ProviderError, Reply, ToolReturn, Usage, message::push_paragraph};

/// A request body, written straight from the history.
pub(super) struct Body<'a> {
    pub options: &'a Options,
    pub host: &'a str,
    pub workarounds: &'a Workarounds,
    /// The user's own fields, which win over ours.
    extra: Cow<'a, JsonObject>,
    bytes: Vec<u8>,
}

impl<'a> Body<'a> {
    pub fn new(options: &'a Options, host: &'a str, workarounds: &'a Workarounds) -> Self {
        let extra = Cow::Borrowed(&options.body_fields);
        let mut body =
            Self { options, host, workarounds, extra, bytes: Vec::with_capacity(8 << 10) };
        body.bytes.push(b'{');
        body.field("model", &options.model);
        body
    }

    pub fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) {
        if !self.extra.contains_key(name) {
            self.member(name, value);
        }
    }

    /// Writes an object, if it has members. The user's field of that name adds to them.
    pub fn object(&mut self, name: &str, members: impl IntoIterator<Item = (&'static str, Json)>) {
        let mut members = object(members);
        if members.is_empty() {
            return;
        }
        if let Some(own) = self.extra.get(name).and_then(Json::to_object) {
            members.extend(own);
            self.extra.to_mut().shift_remove(name);
        }
        self.field(name, &members);
    }

    pub fn optional<T: Serialize>(&mut self, name: &str, value: Option<T>) {
        if let Some(value) = value {
            self.field(name, &value);
        }
    }

    /// Writes a list, whose entries `fill` writes with [`item`](Self::item).
    pub fn list(&mut self, name: &str, fill: impl FnOnce(&mut Self)) {
        self.key(name);
        self.bytes.push(b'[');
        fill(self);
        self.bytes.push(b']');
    }

    pub fn item<T: Serialize + ?Sized>(&mut self, value: &T) {
        if !matches!(self.bytes.last(), Some(b'{' | b'[' | b':')) {
            self.bytes.push(b',');
        }
        serde_json::to_writer(&mut self.bytes, value).expect("wire types have a JSON form");
    }

    /// Writes `tools`, unless there are none. The application's come first, in their order, since
    /// errors point to a tool by its place.
    pub fn tools(&mut self, request: &ModelRequest<'_>, native: &[NativeEntry]) {
        let (api, workarounds) = (self.options.api, self.workarounds);
        if workarounds.offered(request.all_tools()).next().is_none() && native.is_empty() {
            return;
        }
        self.list("tools", |body| {
            workarounds.offered(request.tools).for_each(|tool| body.item(api.declare(tool)));
            // OpenAI refuses a search that has nothing to find.
            let has_any = |deferred: &&[_]| !deferred.is_empty() || !native.is_empty();
            let Some(deferred) = request.deferred_tools.filter(has_any) else {
                return native.iter().for_each(|entry| body.item(&entry.tool));
            };
            for tool in workarounds.offered(deferred) {
                // Reopening the object spares parsing each declaration for each request.
                body.item(api.declare(tool));
                body.bytes.pop();
                body.member("defer_loading", &true);
                body.bytes.push(b'}');
            }
            native
                .iter()
                .for_each(|entry| body.item(&hosted_search::defer_server(api, &entry.tool)));
            body.item(&hosted_search::declare(api));
        });
    }

    /// The system prompt, and the API's format for a typed answer. Where there can be no such
    /// format, the prompt asks for that answer.
    pub fn instructions_and_format<'r>(
        &self,
        request: &ModelRequest<'r>,
    ) -> (Cow<'r, str>, Option<&'r Json>) {
        let is_refused = self.workarounds.has(&Workaround::WithoutOutputSchema);
        match request
            .output
            .filter(|_| !is_refused)
            .and_then(|it| self.options.api.output_format(it))
        {
            Some(format) => (request.instructions.into(), Some(format)),
            None => (asking_for_output(request), None),
        }
    }

    /// The media of a result that this model is shown.
    pub fn media<'r>(&self, result: &'r ToolReturn) -> impl Iterator<Item = File<'r>> + use<'r> {
        let is_hidden =
            self.options.is_text_only || self.workarounds.has(&Workaround::WithoutMedia);
        let api = self.options.api;
        let files = result.media.iter().map(File::from);
        files.filter(move |file| !is_hidden && file.refusal_by(api).is_none())
    }

    pub fn finish(mut self) -> Vec<u8> {
        for (name, value) in std::mem::take(&mut self.extra).iter() {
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
}

pub(super) fn object(members: impl IntoIterator<Item = (&'static str, Json)>) -> JsonObject {
    members.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// The system prompt, which also asks for the typed answer if there is to be one.
pub(super) fn asking_for_output<'a>(request: &ModelRequest<'a>) -> Cow<'a, str> {
    let mut instructions = Cow::from(request.instructions);
    if let Some(output) = request.output {
        push_paragraph(instructions.to_mut(), &output.instructions());
    }
    instructions
}

/// Adds what each server is for, where an API's entry for a server has no field for that.
pub(super) fn with_server_descriptions<'a>(
    mut instructions: Cow<'a, str>,
    servers: &[NativeServer],
    name: impl Fn(&NativeServer) -> String,
) -> Cow<'a, str> {
    for server in servers {
        if let Some(description) = &server.description {
            _ = write!(instructions.to_mut(), "\n\nMCP server `{}`: {description}", name(server));
        }
    }
    instructions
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

    /// Whether the model has begun its reply.
    fn has_begun(&self) -> bool;

    /// Whether the event that ends the stream has come.
    fn is_done(&self) -> bool;

    /// The reply, or `None` if the stream ended too soon.
    fn finish(self: Box<Self>) -> Result<Option<Reply>, ProviderError>;
}

/// Streamed arguments that are not valid JSON, by the id of their call. The item that is replayed
/// keeps its empty arguments, but the call must not run with those.
#[derive(Default)]
pub(super) struct BrokenArguments(HashMap<String, String>);

impl BrokenArguments {
    /// Notes an item's arguments if they are broken, and returns the item.
    pub fn note(&mut self, (item, broken): (JsonObject, Option<String>)) -> Json {
        let id = || item.get("id").and_then(|id| id.parse().ok()).unwrap_or_default();
        self.0.extend(broken.map(|arguments| (id(), arguments)));
        Json::of(&item)
    }

    pub fn restore(mut self, mut reply: Reply) -> Reply {
        for call in &mut reply.tool_calls {
            if let Some(arguments) = self.0.remove(&call.id) {
                call.arguments = arguments;
            }
        }
        reply
    }
}

/// What both of OpenAI's APIs say about the tokens of the input.
#[derive(Default, Deserialize)]
pub(super) struct InputDetails {
    pub cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl InputDetails {
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Usage {
        Usage {
            cached_input_tokens: self.cached_tokens.unwrap_or(0),
            cache_write_tokens: self.cache_write_tokens.unwrap_or(0),
            ..Usage::tokens(input_tokens, output_tokens)
        }
    }
}

pub(super) fn raw(value: Option<&RawValue>) -> &str {
    value.map_or("", RawValue::get)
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
