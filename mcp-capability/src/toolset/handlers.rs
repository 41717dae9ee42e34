//! What a server may tell or ask the application.

use std::{path::Path, sync::Arc};

use mcp_core::{
    Json, Tool, ToolResult,
    connect::{Notification, Question, Request, SessionBuilder},
    protocol::method,
    text::error_chain,
};
use serde::Deserialize;
use serde_json::json;

use super::{McpToolset, cache::Changes};
use crate::{
    BoxError, BoxFuture, ConfigError, IntoProvider, Message, ModelRequest, Provider, Reply, Stop,
};

type Listener<T> = Option<Arc<dyn Fn(T) + Send + Sync>>;
type Answerer = Arc<dyn Fn(Json) -> BoxFuture<'static, Result<Json, String>> + Send + Sync>;

/// How far a tool call has come.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The server's own name for the tool.
    pub tool: String,
    /// The work done, in the server's own unit.
    pub progress: f64,
    /// The whole work, if the server knows it.
    pub total: Option<f64>,
    /// What is happening.
    pub message: Option<String>,
}

/// An entry of a server's log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogMessage {
    /// From `debug` to `emergency`.
    pub level: String,
    /// The part of the server that wrote it.
    pub logger: Option<String>,
    /// A string, or any other JSON.
    pub data: Json,
}

#[derive(Clone, Default)]
pub(super) struct Handlers {
    progress: Listener<Progress>,
    log: Listener<LogMessage>,
    log_level: Option<String>,
    list_changed: Listener<String>,
    answerers: Vec<(Question, Answerer)>,
}

impl Handlers {
    pub fn install(&self, mut session: SessionBuilder, changes: Arc<Changes>) -> SessionBuilder {
        if let Some(level) = &self.log_level {
            session = session.log_level(level);
        }
        for (question, answerer) in self.answerers.iter().cloned() {
            session = session.answer(question, move |params| answerer(params));
        }
        let log = self.log.clone();
        session.on_notification(move |notice| {
            if !changes.count(&notice) {
                pass_log(&log, &notice);
            }
        })
    }

    /// Asks for a call's progress only if someone listens, since that makes servers stream.
    pub fn listen_to(&self, mut request: Request, tool: &Tool) -> Request {
        if self.progress.is_some() {
            request = request.param("_meta", json!({"progressToken": 0}).into());
        }
        let (on_progress, log, tool) = (self.progress.clone(), self.log.clone(), tool.clone());
        request.notify(move |notice| match (&on_progress, notice.method.as_str()) {
            (Some(on_progress), method::PROGRESS) => on_progress(Progress {
                tool: tool.name().into(),
                progress: notice.param("progress").unwrap_or_default(),
                total: notice.param("total"),
                message: notice.param("message"),
            }),
            _ => pass_log(&log, &notice),
        })
    }

    pub fn list_changed(&self, notice: &Notification) {
        if let (Some(listener), Some(list)) = (&self.list_changed, notice.method.split('/').nth(1))
        {
            listener(list.into());
        }
    }
}

fn pass_log(listener: &Listener<LogMessage>, notice: &Notification) {
    if let (Some(listener), method::LOG) = (listener, notice.method.as_str()) {
        listener(LogMessage {
            level: notice.param("level").unwrap_or_default(),
            logger: notice.param("logger"),
            data: notice.params.get("data").cloned().unwrap_or_else(|| Json::of(&())),
        });
    }
}

/// # Handlers
///
/// Listeners must not block. A server is told that it may ask a question only if a handler for it
/// is set, and is sent the text of that handler's errors.
impl McpToolset {
    /// Hears how far each tool call has come.
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.edit(|config| config.handlers.progress = Some(Arc::new(listener)))
    }

    /// Hears the server's log from `level` (`debug`, `info`, `warning`, `error`, …) up.
    pub fn on_log(
        self,
        level: impl Into<String>,
        listener: impl Fn(LogMessage) + Send + Sync + 'static,
    ) -> Self {
        self.edit(|config| {
            config.handlers.log_level = Some(level.into());
            config.handlers.log = Some(Arc::new(listener));
        })
    }

    /// Hears `tools`, `resources` or `prompts` when that list changes, from the first listing on.
    pub fn on_list_changed(self, listener: impl Fn(String) + Send + Sync + 'static) -> Self {
        self.edit(|config| config.handlers.list_changed = Some(Arc::new(listener)))
    }

    /// Answers the server's requests for input from the user. `handler` takes the parameters of
    /// `elicitation/create` and returns its result, such as `{"action": "accept", "content": {..}}`.
    pub fn on_elicitation<F, R>(self, handler: impl Fn(Json) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: Into<Json>,
    {
        self.answer(Question::Elicitation, handler)
    }

    /// Answers the server's requests for a completion. `handler` takes the parameters of
    /// `sampling/createMessage` and returns its result.
    pub fn on_sampling<F, R>(self, handler: impl Fn(Json) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: Into<Json>,
    {
        self.answer(Question::Sampling, handler)
    }

    /// Answers the server's requests for a completion of text with this model, at your expense.
    /// It takes the place of [`on_sampling`](Self::on_sampling).
    pub fn sampling_model(self, model: impl IntoProvider) -> Self {
        match model.into_provider() {
            Ok(provider) => self.on_sampling(move |params| sample(provider.clone(), params)),
            Err(error) => self.edit(|config| config.target = Err(error)),
        }
    }

    /// Tells the server, when it asks, the directories that it may work in.
    pub fn roots(self, directories: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let roots = directories.into_iter().map(|directory| root(directory.as_ref()));
        match roots.collect::<Result<Vec<_>, _>>() {
            Ok(roots) => {
                let answer = Json::from(json!({"roots": roots}));
                self.on_roots(move |_| std::future::ready(Ok(answer.clone())))
            }
            Err(error) => self.edit(|config| config.target = Err(error)),
        }
    }

    /// Like [`roots`](Self::roots), with `handler` returning the result of each `roots/list`.
    pub fn on_roots<F, R>(self, handler: impl Fn(Json) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: Into<Json>,
    {
        self.answer(Question::Roots, handler)
    }

    fn answer<F, R>(
        self,
        question: Question,
        handler: impl Fn(Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: Into<Json>,
    {
        let answerer: Answerer = Arc::new(move |params| {
            let answer = handler(params);
            Box::pin(async move { answer.await.map(Into::into).map_err(|it| error_chain(&*it)) })
        });
        self.edit(|config| config.handlers.answerers.push((question, answerer)))
    }
}

fn root(directory: &Path) -> Result<serde_json::Value, ConfigError> {
    let url =
        std::path::absolute(directory).ok().and_then(|it| reqwest::Url::from_file_path(it).ok());
    url.map(|url| json!({"uri": url.as_str()})).ok_or_else(|| ConfigError::File {
        path: directory.into(),
        cause: "it cannot be written as a file URL".into(),
    })
}

async fn sample(provider: Arc<dyn Provider>, params: Json) -> Result<serde_json::Value, BoxError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        messages: Vec<SamplingMessage>,
        system_prompt: Option<String>,
        max_tokens: Option<u32>,
        temperature: Option<f64>,
        stop_sequences: Option<Vec<String>>,
    }
    #[derive(Deserialize)]
    struct SamplingMessage {
        role: String,
        content: serde_json::Value,
    }
    let params: Params = params.parse()?;
    let mut messages = Vec::new();
    for SamplingMessage { role, content } in params.messages {
        // A message has the same blocks as a tool's result.
        let blocks = ToolResult::from(Json::from(json!({"content": content})));
        if !blocks.content().all(|block| matches!(block, mcp_core::Content::Text(_))) {
            return Err("this client samples from text alone".into());
        }
        messages.push(match (role.as_str(), blocks.joined_text()) {
            ("assistant", text) => Message::Assistant(Reply::text(text)),
            (_, text) => Message::User(text),
        });
    }
    let mut request = ModelRequest::new(&messages);
    request.instructions = params.system_prompt.as_deref().unwrap_or_default();
    request.settings.max_output_tokens = params.max_tokens;
    request.settings.temperature = params.temperature;
    // The server is not shown the provider's own words, which are the application's business.
    let reply = provider.respond(request).await.map_err(|error| {
        tracing::warn!("a sampling request failed: {}", error_chain(&error));
        "the model request failed"
    })?;
    // Not every provider takes stop sequences, so they are applied here.
    let stops = params.stop_sequences.iter().flatten().filter(|stop| !stop.is_empty());
    let (text, stop_reason) =
        match (stops.filter_map(|stop| reply.text.find(stop)).min(), &reply.stop) {
            (Some(end), _) => (&reply.text[..end], "stopSequence"),
            (None, Stop::CutOff(_)) => (&*reply.text, "maxTokens"),
            (None, _) => (&*reply.text, "endTurn"),
        };
    Ok(json!({
        "role": "assistant",
        "content": {"type": "text", "text": text},
        "model": reply.model.as_deref().unwrap_or(provider.model()),
        "stopReason": stop_reason,
    }))
}
