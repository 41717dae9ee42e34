//! Small HTTP requests to metadata, registration and token endpoints.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, AUTHORIZATION, LOCATION},
};
use reqwest::Response;
use serde::de::DeserializeOwned;
use url::{Origin, Url};

use super::Server;
use crate::{
    connect::{
        Error, ErrorKind, Stage,
        http_client::{HttpClient, Pools, broken, one_header},
        policy::Trust,
    },
    http_url::is_loopback,
};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

#[derive(Clone)]
pub struct Fetcher {
    pub http: HttpClient,
    pub timeout: Duration,
    /// The MCP server's origin, and the configured headers that go to it alone.
    home: (Origin, HeaderMap),
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(self.body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.body)).ok()
    }
}

impl Fetcher {
    /// Reaches as far as the server's own requests do.
    pub(super) async fn new(server: &Server) -> Result<Self, Error> {
        let (context, url) = (&server.context, server.http.url.expose_url());
        let mut headers = server.http.headers.to_header_map();
        headers.remove(AUTHORIZATION);
        Ok(Self {
            http: context.http_client(url).await?.clone(),
            timeout: context.limits.connect_timeout,
            home: (url.origin(), headers),
        })
    }

    /// A GET, or with a body a POST. `what` names the endpoint in errors.
    pub async fn fetch(
        &self,
        what: &str,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Reply, Error> {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let fetching = async { read(self.send(url, headers, body).await?, MAX_BODY_BYTES).await };
        let outcome = in_time(self.timeout, fetching).await;
        outcome.map_err(|error| error.while_getting_token(&describe(what, url)))
    }

    /// Follows redirects. A body may hold a secret, so it stays within its origin.
    pub async fn send(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut all =
                if url.origin() == self.home.0 { self.home.1.clone() } else { HeaderMap::new() };
            all.extend(headers.clone());
            let response = self.http.send(method.clone(), url.clone(), all, body.clone()).await?;
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            let next = resolve_url(&url, location)?;
            if body.is_some() && next.origin() != url.origin() {
                let origin = next.origin().ascii_serialization();
                return Err(forbidden(format!(
                    "it redirects to another origin, {origin}, which gets nothing from us"
                )));
            }
            url = next;
        }
        Err(Error::protocol(format!("it redirects more than {MAX_REDIRECTS} times")))
    }
}

/// Gets a document from an address that a stranger supplied.
pub(in crate::connect) async fn fetch_document(
    pools: &Arc<Pools>,
    url: &Url,
    max_bytes: usize,
    timeout: Duration,
) -> Result<Vec<u8>, Error> {
    let fetching = async {
        let client = HttpClient::for_server(pools, url, Trust::Untrusted).await?;
        let headers = one_header(ACCEPT, "application/json");
        let response = client.send(Method::GET, url.clone(), headers, None).await?;
        match response.status() {
            StatusCode::OK => Ok(read(response, max_bytes).await?.body),
            status => Err(Error::protocol(format!("it answered HTTP {status}"))),
        }
    };
    in_time(timeout, fetching).await
}

pub async fn in_time<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(Error::timeout(limit)))
}

async fn read(mut response: Response, max_bytes: usize) -> Result<Reply, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(Error::too_large(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Reply { status: response.status(), body })
}

/// Resolves a URL that `source` gave us. It must be a web address, and no less secure.
pub fn resolve_url(source: &Url, reference: &str) -> Result<Url, Error> {
    let url = source.join(reference).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let from = source.origin().ascii_serialization();
    let url = url.ok_or_else(|| forbidden(format!("{from} names an address that is not HTTP")))?;
    if source.scheme() == "https" && url.scheme() == "http" && !is_loopback(&url) {
        let to = url.origin().ascii_serialization();
        return Err(forbidden(format!("{from} names {to}, which is not HTTPS")));
    }
    Ok(url)
}

pub fn forbidden(reason: String) -> Error {
    Error::new(ErrorKind::Forbidden, reason).at(Stage::Token)
}

pub fn describe(what: &str, url: &Url) -> String {
    format!("the {what} at {}", url.origin().ascii_serialization())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_named_address_is_http_and_no_less_secure() {
        for (source, named, is_allowed) in [
            ("https://mcp.test", "https://id.test/token", true),
            ("https://mcp.test", "/token", true),
            ("https://mcp.test", "http://localhost:9/token", true),
            ("http://mcp.test", "http://id.test/token", true),
            ("https://mcp.test", "http://id.test/token", false),
            ("https://mcp.test", "HTTP://mcp.test/token", false),
            ("https://mcp.test", "http://localhost.id.test/token", false),
            ("http://mcp.test", "file:///tmp/page", false),
            ("http://mcp.test", "javascript:void(0)", false),
        ] {
            let outcome = super::resolve_url(&source.parse().unwrap(), named);
            assert_eq!(outcome.is_ok(), is_allowed, "{source} names {named}");
        }
    }
}
