//! Where a provider is, and how its answers are read off the network.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use mcp_core::{Headers, HttpUrl, Secret};
use reqwest::{
    Response, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};

use super::{Api, ModelRequest, ProviderError};
use crate::ConfigError;

const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 2000;

/// What the application has set. The environment supplies the rest.
#[derive(Clone, Default)]
pub(super) struct Address {
    pub api_key: Option<Secret>,
    pub base_url: Option<Secret>,
    pub headers: Vec<(String, Secret)>,
}

/// The settings and the environment, checked.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub base: HttpUrl,
    pub url: Url,
    pub header_map: HeaderMap,
    headers: Headers,
}

impl Endpoint {
    pub fn find(api: Api, address: &Address) -> Result<Self, ConfigError> {
        let (key_variables, url_variable) = api.variables();
        let variable =
            |name| std::env::var(name).ok().filter(|v| !v.trim().is_empty()).map(Secret::from);
        let key = match (&address.api_key, &address.base_url) {
            (None, None) => key_variables.iter().copied().find_map(variable),
            (key, _) => key.clone(),
        };
        let base = address.base_url.clone().or_else(|| variable(url_variable));
        if key.is_none() && base.is_none() {
            return Err(ConfigError::NoApiKey { key_variable: key_variables[0], url_variable });
        }
        let setting = if address.base_url.is_some() { "the base URL" } else { url_variable };
        let base: HttpUrl = (base.as_ref().map_or(api.default_base_url(), Secret::expose))
            .parse()
            .map_err(ConfigError::invalid(setting))?;
        let mut url = base.expose_url().clone();
        url.set_path(&api.path_under(url.path().trim_end_matches('/')));

        let mut headers = Headers::new();
        if let Some(key) = key.as_ref().map(|key| key.expose().trim()) {
            match api {
                Api::Anthropic => headers.insert("x-api-key", key),
                Api::Google => headers.insert("x-goog-api-key", key),
                _ => headers.insert("authorization", format!("Bearer {key}")),
            }
            .map_err(ConfigError::invalid("the API key"))?;
        }
        let own = Headers::from_pairs(address.headers.iter().cloned());
        headers.extend(&own.map_err(ConfigError::invalid("a header of the provider"))?);
        let mut header_map = headers.to_header_map();
        header_map.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        Ok(Self { base, url, header_map, headers })
    }

    /// Providers quote the key, and the URL and credentials of a native server, in their errors.
    pub fn scrub(&self, mut error: ProviderError, request: &ModelRequest<'_>) -> ProviderError {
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

/// Why no whole reply came.
#[derive(Debug, thiserror::Error)]
pub(super) enum NetworkError {
    #[error(transparent)]
    Http(reqwest::Error),
    #[error("the reply is larger than the limit of {} MiB", MAX_REPLY_BYTES >> 20)]
    TooLarge,
    #[error("the stream stalled: nothing came for {0:?}, which is its `stall_timeout`")]
    Stalled(Duration),
    #[error("the stream ended before the reply was complete")]
    EndedEarly,
    #[error("the event stream cannot be read")]
    NotEvents(#[source] sse_stream::Error),
}

impl From<reqwest::Error> for NetworkError {
    fn from(error: reqwest::Error) -> Self {
        Self::Http(error.without_url())
    }
}

impl From<sse_stream::Error> for NetworkError {
    fn from(error: sse_stream::Error) -> Self {
        match error {
            sse_stream::Error::Body(cause) => cause.downcast().map_or_else(
                |other| Self::NotEvents(sse_stream::Error::Body(other)),
                |error| *error,
            ),
            error => Self::NotEvents(error),
        }
    }
}

impl NetworkError {
    /// Whether the connection broke. After a timeout, another attempt would only double the wait.
    pub fn is_worth_a_retry(&self) -> bool {
        match self {
            Self::Http(error) => error.is_connect() || !error.is_timeout(),
            Self::EndedEarly => true,
            Self::TooLarge | Self::Stalled(_) | Self::NotEvents(_) => false,
        }
    }
}

/// Awaits the network, for no longer than `stall_timeout` if there is one.
pub(super) async fn with_stall_timeout<T>(
    stall_timeout: Option<Duration>,
    work: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, NetworkError> {
    Ok(match stall_timeout {
        Some(limit) => {
            tokio::time::timeout(limit, work).await.map_err(|_| NetworkError::Stalled(limit))??
        }
        None => work.await?,
    })
}

/// The body of a reply, up to the limit on its size.
pub(super) fn chunks(
    response: Response,
    stall_timeout: Option<Duration>,
) -> impl Stream<Item = Result<Bytes, NetworkError>> {
    stream::try_unfold((response, 0), move |(mut response, read)| async move {
        let Some(chunk) = with_stall_timeout(stall_timeout, response.chunk()).await? else {
            return Ok(None);
        };
        let read = read + chunk.len();
        if read > MAX_REPLY_BYTES {
            Err(NetworkError::TooLarge)
        } else {
            Ok(Some((chunk, (response, read))))
        }
    })
}

pub(super) async fn text(
    response: Response,
    stall_timeout: Option<Duration>,
) -> Result<String, NetworkError> {
    let mut chunks = std::pin::pin!(chunks(response, stall_timeout));
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        bytes.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}
