//! Requests to one MCP server's origin, with its credentials.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{
        ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, COOKIE, LOCATION, RETRY_AFTER, SET_COOKIE,
    },
};
use parking_lot::Mutex;
use reqwest::Response;
use url::Url;

use super::Dialer;
use crate::{
    HttpTransport,
    connect::{
        Error, ErrorKind, Stage,
        auth::{Rejection, TokenSource, challenge_of},
        context::Context,
        http_client::HttpClient,
        tolerant::shapes::is_own_address,
    },
    protocol::header::SESSION_ID,
};

const MAX_REDIRECTS: usize = 5;
/// A backstop: each token source has a lower limit of its own.
const MAX_REFUSALS: u32 = 5;
const MAX_COOKIES: usize = 16;

pub struct Endpoint {
    context: Arc<Context>,
    client: HttpClient,
    tokens: Option<Arc<dyn TokenSource>>,
    /// The configured URL, or where it has redirected us.
    url: Mutex<Url>,
    headers: HeaderMap,
    cookies: Mutex<BTreeMap<String, String>>,
}

/// One request. Without a `url` it goes to the server's own.
pub struct HttpRequest {
    pub method: Method,
    pub url: Option<Url>,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub is_repeatable: bool,
}

impl HttpRequest {
    pub fn without_body(method: Method, headers: HeaderMap) -> Self {
        Self { method, url: None, headers, body: None, is_repeatable: true }
    }
}

impl Endpoint {
    pub async fn new(dialer: &Dialer, http: &HttpTransport) -> Result<Self, Error> {
        let mut headers = http.headers.to_header_map();
        // Compressing middleware holds events back, and some of it gets the length wrong.
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        if !dialer.reuse_connections {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(Self {
            client: dialer.context.http_client(http.url.expose_url()).await?.clone(),
            context: dialer.context.clone(),
            tokens: dialer.tokens.clone(),
            url: Mutex::new(http.url.expose_url().clone()),
            headers,
            cookies: Mutex::default(),
        })
    }

    pub fn url(&self) -> Url {
        self.url.lock().clone()
    }

    /// Sends a request, again with a new token if the token source has one. A refusal that stands
    /// comes back as a response like any other.
    pub async fn send(&self, call: &HttpRequest) -> Result<Response, Error> {
        let Some(source) = &self.tokens else {
            return self.follow(call, None).await;
        };
        let mut attempt = 0;
        loop {
            let token = source.token().await?;
            if let Some(token) = &token {
                self.context.redactor.remember(token.expose());
            }
            let response = self.follow(call, token.as_ref().map(|it| it.header_value())).await?;
            attempt += 1;
            // Optional requests are not worth a sign-in, and some servers refuse them to everyone.
            let is_optional = call.method == Method::DELETE
                || call.headers.contains_key(SESSION_ID) && call.body.is_none();
            if !is_refusal(response.status()) || is_optional || attempt == MAX_REFUSALS {
                return Ok(response);
            }
            let challenge = challenge_of(response.headers());
            let refusal =
                Rejection { status: response.status().as_u16(), challenge, token, attempt };
            if !source.refused(&refusal).await? {
                return Ok(response);
            }
        }
    }

    /// Follows redirects within the origin, keeping method, body and headers.
    async fn follow(
        &self,
        call: &HttpRequest,
        bearer: Option<HeaderValue>,
    ) -> Result<Response, Error> {
        let mut moved = None;
        let mut may_retry = call.is_repeatable;
        for _ in 0..=MAX_REDIRECTS {
            let url = moved.clone().or_else(|| call.url.clone()).unwrap_or_else(|| self.url());
            let headers = self.headers_for(call, bearer.as_ref());
            let response = match self
                .client
                .send(call.method.clone(), url, headers, call.body.clone())
                .await
            {
                // A pooled connection can turn out to be dead only once it is written to.
                Err(error) if error.kind() == ErrorKind::ConnectionLost && may_retry => {
                    may_retry = false;
                    continue;
                }
                other => other?,
            };
            let is_redirect = match response.status().as_u16() {
                301 | 307 | 308 => true,
                // These can also mean "done, look over there".
                302 | 303 => call.is_repeatable,
                _ => false,
            };
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            let Some(location) = location.filter(|_| is_redirect) else {
                if let Some(url) =
                    moved.filter(|_| call.url.is_none() && response.status().is_success())
                {
                    *self.url.lock() = url;
                }
                return Ok(response);
            };
            moved = Some(self.resolve(response.url(), location, "redirects to")?);
        }
        Err(Error::protocol(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn headers_for(&self, call: &HttpRequest, bearer: Option<&HeaderValue>) -> HeaderMap {
        let mut headers = call.headers.clone();
        for (name, value) in &self.headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        if let Some(bearer) = bearer {
            headers.insert(AUTHORIZATION, bearer.clone());
        }
        let cookies = self.cookies.lock();
        if !cookies.is_empty() {
            let own = self.headers.get(COOKIE).and_then(|it| it.to_str().ok());
            let all: Vec<_> = own.into_iter().chain(cookies.values().map(String::as_str)).collect();
            if let Ok(mut value) = HeaderValue::try_from(all.join("; ")) {
                value.set_sensitive(true);
                headers.insert(COOKIE, value);
            }
        }
        headers
    }

    /// Load balancers keep a session on one instance by a cookie.
    pub fn keep_cookies(&self, response: &Response) {
        let mut cookies = self.cookies.lock();
        for header in response.headers().get_all(SET_COOKIE) {
            let pair = header.to_str().unwrap_or_default().split(';').next().unwrap_or_default();
            if let Some((name, _)) = pair.split_once('=')
                && (cookies.len() < MAX_COOKIES || cookies.contains_key(name))
            {
                cookies.insert(name.to_owned(), pair.to_owned());
            }
        }
    }

    /// Resolves a reference that the server gave us, unless it leads to another origin.
    pub fn resolve(&self, base: &Url, reference: &str, verb: &str) -> Result<Url, Error> {
        let own = self.url();
        let mut url = base
            .join(reference)
            .map_err(|_| Error::protocol(format!("it {verb} an invalid URL")))?;
        if url.origin() != own.origin() && is_own_address(&url, &own) {
            let _ = (url.set_scheme(own.scheme()), url.set_host(own.host_str()));
        }
        if url.origin() != own.origin() {
            let origin = url.origin().ascii_serialization();
            let reason = format!(
                "it {verb} another origin, {origin}, which gets nothing from us; if that is the server, use its URL"
            );
            return Err(Error::new(ErrorKind::Forbidden, reason).at(Stage::Connection));
        }
        // User info becomes a header when a request is made, so a response's URL has lost it.
        let _ = (url.set_username(own.username()), url.set_password(own.password()));
        Ok(url)
    }
}

fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// How long a server that is busy or starting asks us to stay away, if it says so in seconds.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let is_busy = matches!(response.status().as_u16(), 429 | 503);
    let seconds = is_busy.then(|| response.headers().get(RETRY_AFTER))??;
    Some(Duration::from_secs(seconds.to_str().ok()?.parse().ok()?))
}

/// The error for an HTTP status. It leaves the body out, which may be anybody's page.
pub fn status_error(status: StatusCode) -> Error {
    let error = if is_refusal(status) {
        Error::new(
            ErrorKind::Unauthorized,
            format!("authentication was refused with HTTP {status}"),
        )
    } else {
        Error::protocol(format!("the server answered HTTP {status}"))
    };
    // A proxy's 5xx says nothing about what the server behind it did.
    let was_turned_away = status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT;
    error.with_status(status).sent(!was_turned_away)
}
