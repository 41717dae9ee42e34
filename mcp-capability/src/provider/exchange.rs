//! One request to a provider, with its retries and workarounds.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use mcp_core::{JsonObject, trace};
use reqwest::{Response, header::CONTENT_TYPE};
use sse_stream::SseByteStream;

use super::{
    Api, ModelRequest, ProviderError, TextSink, Workaround, anthropic, client,
    endpoint::{self, Endpoint, NetworkError},
    google,
    retry::{self, RetryAdvice},
    wire::{Body, error_text},
    workaround::{Workarounds, blames_some_schema},
};
use crate::{Message, Reply, ToolDefinition};

const TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// A stream shows that it is alive, and the longest replies take over half an hour.
const STREAM_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// The smallest limit that OpenAI takes.
const PROBE_TOKENS: u32 = 16;

/// How an [`HttpProvider`](super::HttpProvider) makes its requests.
#[derive(Clone)]
pub(super) struct Options {
    pub api: Api,
    pub model: String,
    pub body_fields: JsonObject,
    pub is_text_only: bool,
    pub max_retries: u32,
    pub timeout: Option<Duration>,
    pub stall_timeout: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Exchange<'a> {
    pub options: &'a Options,
    pub endpoint: &'a Endpoint,
}

/// A failed attempt.
pub(super) struct Failure {
    pub error: ProviderError,
    /// The field of the request that the provider blames, such as `tools[3].parameters`.
    pub field: String,
    advice: RetryAdvice,
    /// Text cannot be taken back, and another attempt would show it twice.
    has_shown_text: bool,
}

impl From<ProviderError> for Failure {
    fn from(error: ProviderError) -> Self {
        Self {
            advice: RetryAdvice::after_error(&error),
            field: String::new(),
            error,
            has_shown_text: false,
        }
    }
}

impl Exchange<'_> {
    /// Gets a reply. If the provider refuses a part of the request, it is sent again without that.
    pub async fn respond(self, request: &ModelRequest<'_>) -> Result<Reply, ProviderError> {
        let mut workarounds = Workarounds::recorded_in(request.messages, self.options.api);
        loop {
            let mut failure = match self.send_with_retries(request, &workarounds).await {
                Ok(reply) => return Ok(Reply { workarounds: workarounds.into_new(), ..reply }),
                Err(failure) => failure,
            };
            failure.error = self.endpoint.scrub(failure.error, request);
            let is_final =
                failure.has_shown_text || request.may_have_called_a_server(&failure.error);
            // The agent answers those errors itself, with its own tool search.
            if is_final || failure.error.calls_for_tool_search() {
                return Err(failure.error);
            }
            let mut found = workarounds.suggest(&failure, request, self.options);
            if found.is_none() && blames_some_schema(&failure.error) {
                found = Box::pin(self.find_refused_tool(request, &workarounds, &failure)).await;
            }
            match found.or_else(|| workarounds.guess(&failure.error, request, self.options)) {
                Some(workaround) if workarounds.has_room() => workarounds.add(workaround),
                _ => return Err(failure.error),
            }
        }
    }

    /// Finds the tool that the provider refuses without naming it, by halving the list in requests
    /// that ask for a few tokens.
    async fn find_refused_tool(
        self,
        request: &ModelRequest<'_>,
        workarounds: &Workarounds,
        failure: &Failure,
    ) -> Option<Workaround> {
        let greeting = [Message::User("Hello.".into())];
        let is_refused = async |tools: &[ToolDefinition]| {
            let mut probe = ModelRequest { tools, ..ModelRequest::new(&greeting) };
            probe.settings.max_output_tokens = Some(PROBE_TOKENS);
            let outcome = self.send_with_retries(&probe, workarounds).await;
            outcome.is_err_and(|failure| blames_some_schema(&failure.error))
        };
        let offered: Vec<_> = workarounds.offered(request.all_tools()).cloned().collect();
        let mut suspects = &offered[..];
        while suspects.len() > 1 {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            suspects = if is_refused(first).await { first } else { second };
        }
        let tool = suspects.first()?;
        let is_the_cause = is_refused(suspects).await && !is_refused(&[]).await;
        is_the_cause.then(|| Workaround::without_tool(tool, &failure.error))
    }

    async fn send_with_retries(
        self,
        request: &ModelRequest<'_>,
        workarounds: &Workarounds,
    ) -> Result<Reply, Failure> {
        let mut body = Body::new(self.options, self.endpoint.base.host(), workarounds);
        self.options.api.write(&mut body, request)?;
        let body = Bytes::from(body.finish());
        trace::record_server(&tracing::Span::current(), &self.endpoint.base);
        let has_shown_text = AtomicBool::new(false);
        let on_text = |text: &str| {
            if let Some(sink) = request.on_text.filter(|_| !text.is_empty()) {
                has_shown_text.store(true, Relaxed);
                sink(text);
            }
        };
        let mut backoff =
            retry::backoff(if request.single_attempt { 0 } else { self.options.max_retries });
        loop {
            let failure = match self.send(body.clone(), request, workarounds, &on_text).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => Failure { has_shown_text: has_shown_text.load(Relaxed), ..failure },
            };
            let may_have_called = request.may_have_called_a_server(&failure.error);
            let is_refusal = workarounds.suggest(&failure, request, self.options).is_some();
            match backoff.next().and_then(|usual| failure.advice.delay(usual, may_have_called)) {
                Some(delay) if !failure.has_shown_text && !is_refusal => {
                    tracing::debug!(?delay, "retrying the model request");
                    tokio::time::sleep(delay).await;
                }
                _ => return Err(failure),
            }
        }
    }

    async fn send(
        self,
        body: Bytes,
        request: &ModelRequest<'_>,
        workarounds: &Workarounds,
        on_text: TextSink<'_>,
    ) -> Result<Reply, Failure> {
        let Self { options, endpoint } = self;
        let mut headers = endpoint.header_map.clone();
        if options.api == Api::Anthropic {
            anthropic::add_headers(&mut headers, request, &options.body_fields, workarounds);
        }
        let is_streamed = match options.api {
            Api::Anthropic => anthropic::is_streamed(request),
            _ => request.on_text.is_some(),
        };
        let stall_timeout = is_streamed.then_some(options.stall_timeout);
        let timeout = options.timeout.unwrap_or(if is_streamed { STREAM_TIMEOUT } else { TIMEOUT });
        let client =
            client::shared(&endpoint.base).map_err(|error| self.connection_error(error))?;
        let post = client.post(endpoint.url.clone()).headers(headers).timeout(timeout).body(body);
        let response = endpoint::with_stall_timeout(stall_timeout, post.send()).await;
        let response = response.map_err(|error| self.connection_error(error))?;
        if !response.status().is_success() {
            return Err(refusal(response, stall_timeout).await);
        }
        // Some servers stream, or do not, whatever the request says.
        let mut reply = if is_event_stream(&response) {
            self.read_stream(response, request, on_text).await?
        } else {
            let text = endpoint::text(response, stall_timeout).await;
            let reply = options.api.decode(&text.map_err(|error| self.connection_error(error))?);
            let reply = reply.map_err(|error| once_begun(error, request))?;
            on_text(&reply.text);
            reply
        };
        if options.api == Api::Google {
            google::restore_labels(&mut reply, request.native_servers);
        }
        Ok(reply)
    }

    async fn read_stream(
        self,
        response: Response,
        request: &ModelRequest<'_>,
        on_text: TextSink<'_>,
    ) -> Result<Reply, ProviderError> {
        let mut decoder = self.options.api.stream_decoder();
        let chunks = endpoint::chunks(response, Some(self.options.stall_timeout));
        let mut events = std::pin::pin!(SseByteStream::new(chunks));
        while !decoder.is_done()
            && let Some(event) =
                events.try_next().await.map_err(|error| self.connection_error(error))?
        {
            if let Some(data) = event.data.filter(|data| !data.trim().is_empty())
                && let Err(error) = decoder.feed(&data, on_text)
            {
                return Err(if decoder.has_begun() { once_begun(error, request) } else { error });
            }
        }
        // A connection returns to the pool only once its body has been read to the end.
        _ = tokio::time::timeout(Duration::from_millis(50), events.count()).await;
        decoder.finish()?.ok_or_else(|| self.connection_error(NetworkError::EndedEarly))
    }

    fn connection_error(self, error: impl Into<NetworkError>) -> ProviderError {
        ProviderError::Connection {
            host: self.endpoint.base.host().into(),
            source: Box::new(error.into()),
        }
    }
}

/// Keeps an error from saying that no native server was called, once one may have been.
fn once_begun(error: ProviderError, request: &ModelRequest<'_>) -> ProviderError {
    if request.native_servers.is_empty() { error } else { error.without_status() }
}

async fn refusal(response: Response, stall_timeout: Option<Duration>) -> Failure {
    let status = response.status();
    let advice = RetryAdvice::after_status(status, response.headers());
    let body = endpoint::text(response, stall_timeout).await.unwrap_or_default();
    let message = Some(error_text(&body))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| status.canonical_reason().unwrap_or_default().into());
    let body: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
    let field = body["error"]["param"].as_str().unwrap_or_default().into();
    let error = ProviderError::Status { status: status.as_u16(), message };
    Failure { error, field, advice, has_shown_text: false }
}

fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("text/event-stream"))
}
