//! A request to the scripted model, read alike in every wire format.

use std::ops::Deref;

use serde_json::Value;

use crate::HttpRequest;

/// The wire format of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// A path that ends in `/chat/completions`.
    ChatCompletions,
    /// A path that ends in `/responses`, at OpenAI or xAI.
    Responses,
    /// A path that ends in `/messages`, at Anthropic.
    Messages,
    /// A path that ends in `/interactions`, at Google.
    Interactions,
}

/// A request to the scripted model. It dereferences to the [`HttpRequest`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelRequest {
    /// Its wire format.
    pub api: Api,
    /// Its body, parsed. `body` holds the exact text.
    pub json: Value,
    http: HttpRequest,
}

impl Deref for ModelRequest {
    type Target = HttpRequest;

    fn deref(&self) -> &HttpRequest {
        &self.http
    }
}

impl ModelRequest {
    pub(super) fn parse(http: HttpRequest) -> Result<Self, (u16, &'static str)> {
        let api = match http.path.as_str() {
            path if path.ends_with("/chat/completions") => Api::ChatCompletions,
            path if path.ends_with("/responses") => Api::Responses,
            path if path.ends_with("/messages") => Api::Messages,
            path if path.ends_with("/interactions") => Api::Interactions,
            _ => {
                return Err((
                    404,
                    "use /v1/chat/completions, /v1/responses, /v1/messages or /v1beta/interactions",
                ));
            }
        };
        let json = Some(http.json()).filter(Value::is_object);
        Ok(Self { api, json: json.ok_or((400, "the body is not a JSON object"))?, http })
    }

    /// How many turns the model has had in this conversation.
    pub fn turn(&self) -> usize {
        if self.has_messages() {
            return self.items().filter(|message| message["role"] == "assistant").count();
        }
        // One turn is a run of the model's own items.
        let is_models = |item: &Value| match (item["role"].as_str(), item["type"].as_str()) {
            (Some(role), _) => role == "assistant",
            (None, Some("model_output" | "tool_search_output")) => true,
            (None, Some("user_input" | "function_result")) => false,
            (None, kind) => {
                kind.is_some_and(|it| !it.ends_with("_output") && !it.ends_with("_response"))
            }
        };
        let sides: Vec<bool> = self.items().map(is_models).collect();
        let replayed = sides.chunk_by(PartialEq::eq).filter(|run| run[0]).count();
        let previous = self.json["previous_response_id"].as_str();
        let stored = previous.and_then(|id| id.strip_prefix("resp_")?.parse::<usize>().ok());
        replayed + stored.map_or(0, |turn| turn.saturating_add(1))
    }

    /// Whether it asks for a stream.
    pub fn is_streamed(&self) -> bool {
        self.json["stream"] == true
    }

    /// The names of the function tools on offer.
    pub fn tool_names(&self) -> Vec<String> {
        let name =
            |tool: &Value| Some(tool.get("function").unwrap_or(tool)["name"].as_str()?.into());
        elements(&self.json["tools"])
            .filter(|tool| tool["type"] != "mcp_server")
            .filter_map(name)
            .collect()
    }

    /// The text of every tool result in the conversation, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let blocks =
            self.items().flat_map(|item| std::iter::once(item).chain(elements(&item["content"])));
        blocks
            .filter_map(|block| match block["type"].as_str() {
                Some("function_call_output") => Some(text(&block["output"])),
                Some("function_result") => Some(text(&block["result"])),
                Some("tool_result") => Some(text(&block["content"])),
                _ => (block["role"] == "tool").then(|| text(&block["content"])),
            })
            .collect()
    }

    /// The last thing that the user wrote.
    pub fn prompt(&self) -> String {
        let said = self
            .items()
            .filter(|item| item["role"] == "user" || item["type"] == "user_input")
            .map(|item| text(&item["content"]));
        said.filter(|text| !text.is_empty())
            .last()
            .unwrap_or_else(|| self.json["input"].as_str().unwrap_or_default().to_owned())
    }

    fn items(&self) -> impl Iterator<Item = &Value> {
        elements(&self.json[if self.has_messages() { "messages" } else { "input" }])
    }

    fn has_messages(&self) -> bool {
        matches!(self.api, Api::ChatCompletions | Api::Messages)
    }
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// A string, or the text parts of a list.
fn text(content: &Value) -> String {
    let parts = || elements(content).filter_map(|part| part["text"].as_str()).collect::<Vec<_>>();
    content.as_str().map_or_else(|| parts().join("\n"), str::to_owned)
}
