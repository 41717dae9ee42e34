//! Fetches a document from an address that a stranger supplied.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, StatusCode, header::ACCEPT};

use super::fetch::read;
use crate::{
    HttpUrl,
    connect::{
        Error,
        http_client::{HttpClient, Pools},
        policy::Trust,
    },
};

pub(in crate::connect) async fn fetch_document(
    pools: &std::sync::Arc<Pools>,
    url: &HttpUrl,
    max_bytes: usize,
    timeout: Duration,
) -> Result<Vec<u8>, Error> {
    let fetching = async {
        let url = url.expose_url();
        let client = HttpClient::for_server(pools, url, Trust::Untrusted).await?;
        let headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        let response = client.send(Method::GET, url.clone(), headers, None).await?;
        match response.status() {
            StatusCode::OK => Ok(read(response, max_bytes).await?.body),
            status => Err(Error::protocol(format!("it answered HTTP {status}"))),
        }
    };
    tokio::time::timeout(timeout, fetching).await.unwrap_or_else(|_| Err(Error::timeout(timeout)))
}
