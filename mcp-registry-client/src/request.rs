//! The one way that a request reaches the registry: its key, its retries and its reply.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use mcp_core::{
    Headers, HttpUrl,
    registry::{API_KEY_HEADER, ErrorCode, USER_HEADER_PREFIX, read_reply},
    trace,
};
use reqwest::{
    Method, RequestBuilder, Response,
    header::{HeaderValue, LOCATION, RETRY_AFTER},
};
use serde::{Serialize, de::DeserializeOwned};
use tracing::Span;

use crate::{Client, Error, Result, builder::Limits, client::Shared};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Request<'a> {
    client: &'a Shared,
    builder: RequestBuilder,
    repeatable: bool,
    timeout: Duration,
}

impl Client {
    /// A request for `/v2/` and then `path`.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> Result<Request<'_>> {
        let client = &*self.0;
        let url = self.url(&[&["v2"], path].concat())?;
        let repeatable = matches!(method, Method::GET | Method::PUT);
        // The hosted service reads the first header, and proxies often drop it for its underscores.
        let mut key = HeaderValue::try_from(client.key.expose()).expect("it is printable ASCII");
        key.set_sensitive(true);
        let builder = (client.http.request(method, url.expose_url().clone()))
            .header(API_KEY_HEADER, key)
            .bearer_auth(client.key.expose())
            .headers(client.project.to_header_map());
        Ok(Request { client, builder, repeatable, timeout: client.limits.timeout })
    }
}

impl Request<'_> {
    pub fn query(self, query: &impl Serialize) -> Self {
        Self { builder: self.builder.query(query), ..self }
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { builder: self.builder.json(body), ..self }
    }

    /// Allows the time that the registry may need to reach a server.
    pub fn with_call_timeout(self) -> Self {
        let timeout = self.client.limits.call_timeout;
        Self { builder: self.builder.timeout(timeout), timeout, ..self }
    }

    /// A call takes as long as its server may, while the registry shows that it is still there.
    pub fn for_tool_call(self) -> Self {
        let Limits { call_timeout, longest_call, .. } = self.client.limits;
        Self { builder: self.builder.timeout(longest_call), timeout: call_timeout, ..self }
    }

    pub fn user_headers(mut self, headers: &Headers) -> Self {
        for (name, value) in &headers.to_header_map() {
            self.builder = self.builder.header(format!("{USER_HEADER_PREFIX}{name}"), value);
        }
        self
    }

    /// Marks a `POST` whose repeat is harmless.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    pub async fn send<T: DeserializeOwned>(self) -> Result<T> {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(LONGEST_PAUSE)
            .with_factor(3.0)
            .with_max_times(self.client.limits.retries as usize)
            .build();
        loop {
            let builder = self.builder.try_clone();
            let builder =
                builder.ok_or_else(|| Error::Invalid("the request is malformed".into()))?;
            let (asked, outcome) =
                match builder.headers(trace::headers(&Span::current())).send().await {
                    Ok(response) => (retry_after(&response), self.read(response).await),
                    Err(error) => (None, Err(self.transport_error(error))),
                };
            match (outcome, pauses.next().map(|pause| asked.unwrap_or(pause))) {
                (Err(error), Some(pause)) if pause <= LONGEST_PAUSE && self.may_retry(&error) => {
                    tokio::time::sleep(pause).await;
                }
                (outcome, _) => return outcome,
            }
        }
    }

    fn may_retry(&self, error: &Error) -> bool {
        match (error, error.status()) {
            (Error::Unreachable { .. }, _) | (_, Some(429)) => true,
            (Error::ConnectionLost(_), _) | (_, Some(502..=504)) => self.repeatable,
            _ => false,
        }
    }

    async fn read<T: DeserializeOwned>(&self, mut response: Response) -> Result<T> {
        let status = response.status().as_u16();
        let unexpected = |problem: String| Error::UnexpectedReply { status, problem };
        if response.status().is_redirection() {
            let target = redirect_origin(&response).unwrap_or("another address".into());
            return Err(unexpected(format!(
                "a redirect to {target}, which is not followed; use the registry's final URL"
            )));
        }
        let (mut body, limit) = (Vec::new(), self.client.limits.max_reply_bytes);
        while let Some(chunk) =
            response.chunk().await.map_err(|error| self.transport_error(error))?
        {
            if body.len() + chunk.len() > limit {
                return Err(unexpected(format!("it is over the limit of {limit} bytes")));
            }
            body.extend_from_slice(&chunk);
        }
        match read_reply(&body) {
            Ok(Ok(success)) => Ok(success.data),
            Ok(Err(mut failure)) => {
                failure.error = failure.error.replace(self.client.key.expose(), "[redacted]");
                if failure.code == ErrorCode::Unknown {
                    failure.code = code_of(status);
                }
                Err(Error::Api { status, failure })
            }
            // serde's message may quote the reply, which can hold secrets.
            Err(error) => Err(unexpected(format!(
                "it is not a registry's JSON (at line {}, column {}); check the registry's URL",
                error.line(),
                error.column(),
            ))),
        }
    }

    fn transport_error(&self, error: reqwest::Error) -> Error {
        let (is_connect, is_timeout) = (error.is_connect(), error.is_timeout());
        // The innermost cause is the one that says something, and it holds no URL.
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
        let source = causes.last().map(ToString::to_string).unwrap_or_default().into();
        match (is_connect, is_timeout) {
            (true, _) => Error::Unreachable { origin: self.client.base.origin(), source },
            (false, true) => Error::Timeout(self.timeout),
            (false, false) => Error::ConnectionLost(source),
        }
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

fn redirect_origin(response: &Response) -> Option<String> {
    Some(response.headers().get(LOCATION)?.to_str().ok()?.parse::<HttpUrl>().ok()?.origin())
}

/// The hosted service sends a status and no code.
fn code_of(status: u16) -> ErrorCode {
    match status {
        400 | 422 => ErrorCode::InvalidInput,
        401 => ErrorCode::Unauthorized,
        403 => ErrorCode::Forbidden,
        404 => ErrorCode::NotFound,
        409 => ErrorCode::Conflict,
        413 => ErrorCode::TooLarge,
        429 => ErrorCode::TooManyRequests,
        500 => ErrorCode::Internal,
        503 => ErrorCode::Unavailable,
        _ => ErrorCode::Unknown,
    }
}
