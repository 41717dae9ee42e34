//! Answers what a server asks of us, whether by a request of its own or by `input_required`.

use std::sync::Arc;

use rmcp::model::ClientCapabilities;
use serde_json::json;

use crate::connect::{BoxFuture, RpcError, session::request::member};
use crate::{Json, JsonObject};

/// Something that a server can ask its client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// Input from the user (`elicitation/create`).
    Elicitation,
    /// A completion from a model (`sampling/createMessage`).
    Sampling,
    /// The directories that it may work in (`roots/list`).
    Roots,
}

impl Question {
    const ALL: [(Self, &str, &str); 3] = [
        (Self::Elicitation, "elicitation/create", "elicitation"),
        (Self::Sampling, "sampling/createMessage", "sampling"),
        (Self::Roots, "roots/list", "roots"),
    ];
}

type Handler = Arc<dyn Fn(Json) -> BoxFuture<'static, Result<Json, String>> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Answers([Option<Handler>; 3]);

impl Answers {
    pub fn set(&mut self, question: Question, handler: Handler) {
        self.0[question as usize] = Some(handler);
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn capabilities(&self, is_modern: bool) -> ClientCapabilities {
        let mut declared = json!({});
        for (question, _, capability) in Question::ALL {
            if self.0[question as usize].is_some() {
                declared[capability] = json!({});
            }
        }
        if is_modern {
            declared["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
        }
        serde_json::from_value(declared).expect("empty objects are valid capabilities")
    }

    pub async fn answer(&self, method: &str, params: Json) -> Result<Json, RpcError> {
        let refusal = |code, message| RpcError { code, message, data: None };
        let question = Question::ALL.iter().find(|(_, name, _)| *name == method).map(|row| row.0);
        let Some(handler) = question.and_then(|question| self.0[question as usize].as_ref()) else {
            let message = format!("this client does not answer `{method}`");
            return Err(refusal(RpcError::METHOD_NOT_FOUND, message));
        };
        let answer =
            handler(params.clone()).await.map_err(|why| refusal(RpcError::INTERNAL, why))?;
        let is_form = question == Some(Question::Elicitation);
        Ok(is_form.then(|| with_defaults(&params, &answer)).flatten().unwrap_or(answer))
    }
}

/// An accepted form with the schema's defaults in the fields that were left out.
fn with_defaults(params: &Json, answer: &Json) -> Option<Json> {
    let mut answer = answer.to_object().filter(|it| member(it, "action") == Some("accept"))?;
    let schema: JsonObject = member(&params.to_object()?, "requestedSchema")?;
    let mut content: JsonObject = member(&answer, "content").unwrap_or_default();
    for (name, field) in member::<JsonObject>(&schema, "properties")? {
        if let Some(default) = field.to_object().and_then(|mut it| it.swap_remove("default")) {
            content.entry(name).or_insert(default);
        }
    }
    answer.insert("content".into(), Json::of(&content));
    Some(Json::of(&answer))
}
