use std::{fmt, sync::OnceLock, time::Duration};

use mcp_core::{Json, JsonObject, Secret};

use super::{
    Abilities, Api, ModelRequest, Provider, ProviderError,
    endpoint::{Address, Endpoint},
    exchange::{Exchange, Options},
    hosted_search,
};
use crate::{BoxFuture, ConfigError, Reply};

/// Fields that carry the conversation, which [`HttpProvider::body_field`] must not replace.
const OWN_FIELDS: &[&str] = &[
    "model",
    "messages",
    "input",
    "instructions",
    "system",
    "system_instruction",
    "tools",
    "mcp_servers",
    "stream",
];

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
    options: Options,
    address: Address,
    endpoint: OnceLock<Result<Endpoint, ConfigError>>,
}

impl HttpProvider {
    /// The model `model` behind `api`.
    pub fn new(api: Api, model: impl Into<String>) -> Self {
        let options = Options {
            api,
            model: model.into(),
            body_fields: JsonObject::new(),
            is_text_only: false,
            max_retries: 3,
            timeout: None,
            stall_timeout: Duration::from_secs(180),
        };
        Self { options, address: Address::default(), endpoint: OnceLock::new() }
    }

    /// Reads `PROVIDER:MODEL`, where the provider is `openai`, `openai-chat`, `anthropic`,
    /// `google` or `xai`.
    pub fn from_name(name: &str) -> Result<Self, ConfigError> {
        let (provider, model) = name.trim().split_once(':').unwrap_or_default();
        match Api::ALL.into_iter().find(|api| api.name().eq_ignore_ascii_case(provider)) {
            Some(api) if !model.trim().is_empty() => Ok(Self::new(api, model.trim())),
            _ => Err(ConfigError::ModelName(name.into())),
        }
    }

    /// The provider's API key.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        self.address.api_key = Some(key.into());
        self.changed()
    }

    /// Where the API is, written as the provider's own SDK takes it. With one, no key is required,
    /// and the key in the environment is not used: it belongs to the address in the environment.
    pub fn base_url(mut self, url: impl Into<Secret>) -> Self {
        self.address.base_url = Some(url.into());
        self.changed()
    }

    /// Sets a header of every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.address.headers.push((name.into(), value.into()));
        self.changed()
    }

    /// Sets a field of every request's body, such as `store` or `thinking`.
    pub fn body_field(
        mut self,
        name: impl Into<String>,
        value: impl Into<serde_json::Value>,
    ) -> Self {
        self.options.body_fields.insert(name.into(), Json::from(value.into()));
        self.changed()
    }

    /// Only mentions the images and documents of tools, as happens anyway if the model refuses them.
    pub fn text_only(mut self) -> Self {
        self.options.is_text_only = true;
        self
    }

    /// How often a request is sent again after a 408, 409, 429 or 5xx or a lost connection.
    /// Default: 3.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.options.max_retries = retries;
        self
    }

    /// The deadline of each attempt, to the end of its reply. Default: 10 minutes, or an hour if
    /// the reply is streamed.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// How long a streamed reply may be silent before it fails. Default: 3 minutes.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.options.stall_timeout = timeout;
        self
    }

    fn changed(self) -> Self {
        Self { endpoint: OnceLock::new(), ..self }
    }

    fn endpoint(&self) -> Result<&Endpoint, ConfigError> {
        let find = || match OWN_FIELDS.iter().find(|it| self.options.body_fields.contains_key(**it))
        {
            Some(name) => Err(ConfigError::BodyField(name)),
            None => Endpoint::find(self.options.api, &self.address),
        };
        self.endpoint.get_or_init(find).as_ref().map_err(Clone::clone)
    }
}

impl Provider for HttpProvider {
    fn name(&self) -> &str {
        self.options.api.name()
    }

    fn model(&self) -> &str {
        &self.options.model
    }

    fn abilities(&self) -> Abilities {
        let Options { api, model, .. } = &self.options;
        Abilities { tool_search: hosted_search::is_offered(*api, model), ..api.abilities() }
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.endpoint().map(drop)
    }

    fn respond<'a>(
        &'a self,
        request: ModelRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply, ProviderError>> {
        Box::pin(async move {
            Exchange { options: &self.options, endpoint: self.endpoint()? }.respond(&request).await
        })
    }
}

impl fmt::Debug for HttpProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpProvider")
            .field("api", &self.options.api)
            .field("model", &self.options.model)
            .finish_non_exhaustive()
    }
}
