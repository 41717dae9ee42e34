use std::{fmt, sync::OnceLock, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use mcp_core::{Headers, HttpUrl, Json, JsonObject, Secret, trace};
use reqwest::{
    Response, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use sse_stream::SseByteStream;

use super::{
    Abilities, Api, ModelRequest, Provider, ProviderError, TextSink, anthropic, client,
    retry::{Retry, refuses_media},
    wire::{Body, error_text},
};
use crate::{BoxError, BoxFuture, ConfigError, Reply};

const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 2000;
/// Fields that carry the conversation, which [`HttpProvider::body_field`] must not replace.
const OWN_FIELDS: &[&str] =
    &["model", "messages", "input", "instructions", "system", "tools", "mcp_servers", "stream"];

/// A model behind one of the built-in [`Api`]s.
///
/// The key and base URL come from the usual variables of each provider's SDK, unless set here.
///
/// ```
/// use mcp_capability::{Agent, Api, HttpProvider};
///
/// let ollama = HttpProvider::new(Api::OpenAiChat, "qwen3").base_url("http://localhost:11434/v1");
/// let agent: Agent = Agent::builder(ollama).build()?;
/// # Ok::<(), mcp_capability::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct HttpProvider {
    api: Api,
    model: String,
    api_key: Option<Secret>,
    base_url: Option<Secret>,
    headers: Vec<(String, Secret)>,
    extra: JsonObject,
    shows_media: bool,
    max_retries: u32,
    timeout: Duration,
    endpoint: OnceLock<Result<Endpoint, ConfigError>>,
}

/// The settings and the environment, checked.
#[derive(Clone)]
struct Endpoint {
    base: HttpUrl,
    url: Url,
    headers: Headers,
    header_map: HeaderMap,
}

impl HttpProvider {
    /// The model `model` behind `api`.
    pub fn new(api: Api, model: impl Into<String>) -> Self {
        Self {
            api,
            model: model.into(),
            api_key: None,
            base_url: None,
            headers: Vec::new(),
            extra: JsonObject::new(),
            shows_media: true,
            max_retries: 3,
            timeout: Duration::from_secs(600),
            endpoint: OnceLock::new(),
        }
    }

    /// Reads `PROVIDER:MODEL`, where the provider is `openai`, `openai-chat`, `anthropic` or `xai`.
    pub fn from_name(name: &str) -> Result<Self, ConfigError> {
        let (provider, model) = name.trim().split_once(':').unwrap_or_default();
        match Api::ALL.into_iter().find(|api| api.name().eq_ignore_ascii_case(provider)) {
            Some(api) if !model.trim().is_empty() => Ok(Self::new(api, model.trim())),
            _ => Err(ConfigError::ModelName(name.into())),
        }
    }

    /// The provider's API key.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        self.api_key = Some(key.into());
        self.changed()
    }

    /// Where the API is, written as the provider's own SDK takes it. With one, no key is required,
    /// and the key in the environment is not used: it belongs to the address in the environment.
    pub fn base_url(mut self, url: impl Into<Secret>) -> Self {
        self.base_url = Some(url.into());
        self.changed()
    }

    /// Sets a header of every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.push((name.into(), value.into()));
        self.changed()
    }

    /// Sets a field of every request's body, such as `store` or `thinking`.
    pub fn body_field(
        mut self,
        name: impl Into<String>,
        value: impl Into<serde_json::Value>,
    ) -> Self {
        self.extra.insert(name.into(), Json::from(value.into()));
        self.changed()
    }

    /// Only mentions the images and documents of tools, as happens anyway if the model refuses them.
    pub fn text_only(mut self) -> Self {
        self.shows_media = false;
        self
    }

    /// How often a request is sent again after a 408, 429 or 5xx or a failure to connect. Default: 3.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.max_retries = retries;
        self
    }

    /// The deadline of each attempt, to the end of its reply. Default: 10 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    fn changed(self) -> Self {
        Self { endpoint: OnceLock::new(), ..self }
    }

    fn endpoint(&self) -> Result<&Endpoint, ConfigError> {
        self.endpoint.get_or_init(|| self.find_endpoint()).as_ref().map_err(Clone::clone)
    }

    fn find_endpoint(&self) -> Result<Endpoint, ConfigError> {
        if let Some(name) = OWN_FIELDS.iter().find(|name| self.extra.contains_key(**name)) {
            return Err(ConfigError::BodyField(name));
        }
        let (key_variable, url_variable) = self.api.variables();
        let variable =
            |name| std::env::var(name).ok().filter(|v| !v.trim().is_empty()).map(Secret::from);
        let key = match (&self.api_key, &self.base_url) {
            (None, None) => variable(key_variable),
            (key, _) => key.clone(),
        };
        let base = self.base_url.clone().or_else(|| variable(url_variable));
        if key.is_none() && base.is_none() {
            return Err(ConfigError::NoApiKey { key_variable, url_variable });
        }
        let setting = if self.base_url.is_some() { "the base URL" } else { url_variable };
        let base: HttpUrl = (base.as_ref().map_or(self.api.default_base_url(), Secret::expose))
            .parse()
            .map_err(ConfigError::invalid(setting))?;
        let mut url = base.expose_url().clone();
        let mut path = url.path().trim_end_matches('/');
        if self.api == Api::Anthropic {
            path = path.strip_suffix("/v1").unwrap_or(path);
        }
        url.set_path(&format!("{path}{}", self.api.path()));

        let mut headers = Headers::new();
        if let Some(key) = key.as_ref().map(|key| key.expose().trim()) {
            match self.api {
                Api::Anthropic => headers.insert("x-api-key", key),
                _ => headers.insert("authorization", format!("Bearer {key}")),
            }
            .map_err(ConfigError::invalid("the API key"))?;
        }
        let own = Headers::from_pairs(self.headers.iter().cloned());
        headers.extend(&own.map_err(ConfigError::invalid("a header of the provider"))?);
        let mut header_map = headers.to_header_map();
        header_map.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        Ok(Endpoint { base, url, headers, header_map })
    }

    async fn send(
        &self,
        to: &Endpoint,
        request: &ModelRequest<'_>,
        shows_media: bool,
    ) -> Result<Response, ProviderError> {
        let mut body = Body::new(&self.model, to.base.host(), shows_media, &self.extra);
        self.api.write(&mut body, request);
        let body = Bytes::from(body.finish());
        let client = client::shared(&to.base).map_err(|error| to.lost(error))?;
        trace::record_server(&tracing::Span::current(), &to.base);
        let mut attempt = 0;
        loop {
            let mut headers = to.header_map.clone();
            if self.api == Api::Anthropic {
                anthropic::add_headers(&mut headers, request, &self.extra);
            }
            let post = client.post(to.url.clone()).headers(headers).timeout(self.timeout);
            let (advice, error) = match post.body(body.clone()).send().await {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) => {
                    let status = response.status();
                    let advice = Retry::after_status(status, response.headers());
                    let message = Some(error_text(&to.text(response).await.unwrap_or_default()))
                        .filter(|text| !text.is_empty())
                        .unwrap_or_else(|| status.canonical_reason().unwrap_or_default().into());
                    (advice, ProviderError::Status { status: status.as_u16(), message })
                }
                Err(error) => (Retry::after_loss(&error), to.lost(error)),
            };
            let may_have_called = !request.native_servers.is_empty() && error.may_have_run();
            if shows_media && !may_have_called && refuses_media(&error, request) {
                tracing::warn!("the model refused a tool's media, so it is only told of them");
                return Box::pin(self.send(to, request, false)).await;
            }
            let delay = advice.delay(attempt, may_have_called);
            let Some(delay) = delay.filter(|_| attempt < self.max_retries) else {
                return Err(error);
            };
            attempt += 1;
            tracing::debug!(attempt, ?delay, "retrying the model request");
            tokio::time::sleep(delay).await;
        }
    }

    async fn exchange(
        &self,
        to: &Endpoint,
        request: &ModelRequest<'_>,
    ) -> Result<Reply, ProviderError> {
        let response = self.send(to, request, self.shows_media).await?;
        let on_text: TextSink = request.on_text.unwrap_or(&|_| {});
        // Some servers stream, or do not, whatever the request says.
        if !is_event_stream(&response) {
            let reply = self.api.decode(&to.text(response).await?)?;
            on_text(&reply.text);
            return Ok(reply);
        }
        let mut decoder = self.api.stream_decoder();
        let mut events = std::pin::pin!(SseByteStream::new(bounded(response)));
        while !decoder.is_done()
            && let Some(event) = events.try_next().await.map_err(|error| to.failed(error.into()))?
        {
            if let Some(data) = event.data.filter(|data| !data.trim().is_empty()) {
                decoder.feed(&data, on_text)?;
            }
        }
        // A connection returns to the pool only once its body has been read to the end.
        _ = tokio::time::timeout(Duration::from_millis(50), events.count()).await;
        decoder.finish()
    }
}

impl Endpoint {
    fn lost(&self, error: reqwest::Error) -> ProviderError {
        self.failed(error.without_url().into())
    }

    fn failed(&self, source: BoxError) -> ProviderError {
        ProviderError::Connection { host: self.base.host().into(), source }
    }

    async fn text(&self, response: Response) -> Result<String, ProviderError> {
        let mut chunks = std::pin::pin!(bounded(response));
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.try_next().await.map_err(|e| self.failed(e.into()))? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Providers quote the key, and the URL and credentials of a native server, in their errors.
    fn scrub(&self, mut error: ProviderError, request: &ModelRequest<'_>) -> ProviderError {
        if let ProviderError::Status { message: text, .. }
        | ProviderError::Failed(text)
        | ProviderError::Malformed(text) = &mut error
        {
            let mut secrets = mcp_core::Scrubber::default();
            secrets.add_url(&self.base);
            secrets.add_headers(&self.headers);
            for server in request.native_servers {
                server.add_secrets_to(&mut secrets);
            }
            *text = secrets.scrub(text);
            text.truncate(text.floor_char_boundary(MAX_ERROR_BYTES));
        }
        error
    }
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Http(reqwest::Error),
    #[error("the reply is larger than the limit of {} MiB", MAX_REPLY_BYTES >> 20)]
    TooLarge,
}

fn bounded(response: Response) -> impl Stream<Item = Result<Bytes, ReadError>> {
    let mut read = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| ReadError::Http(error.without_url()))?;
        read += chunk.len();
        if read > MAX_REPLY_BYTES { Err(ReadError::TooLarge) } else { Ok(chunk) }
    })
}

fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("text/event-stream"))
}

impl Provider for HttpProvider {
    fn name(&self) -> &str {
        self.api.name()
    }

    fn model(&self) -> &str {
        &self.model
    }

    fn abilities(&self) -> Abilities {
        self.api.abilities()
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.endpoint().map(drop)
    }

    fn respond<'a>(
        &'a self,
        request: ModelRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply, ProviderError>> {
        Box::pin(async move {
            let endpoint = self.endpoint()?;
            self.exchange(endpoint, &request).await.map_err(|error| endpoint.scrub(error, &request))
        })
    }
}

impl fmt::Debug for HttpProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpProvider")
            .field("api", &self.api)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
