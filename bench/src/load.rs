//! The load generator: each connection sends its next request as soon as it has checked a reply.

use std::{
    cell::Cell,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread().enable_all().build().expect("a runtime can be built")
});

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

/// A client with an empty pool. Nothing tends a pool between rounds, so none is kept.
pub fn client() -> Result<Client> {
    let builder = Client::builder().no_proxy().no_gzip().tls_certs_only([]);
    let builder = builder.redirect(reqwest::redirect::Policy::none());
    Ok(builder.timeout(Duration::from_secs(120)).build()?)
}

/// Calls `operation` with the connection's index and a serial number, at least once a connection.
pub fn run(
    connections: usize,
    length: Duration,
    operation: impl AsyncFn(&Client, usize, u64) -> Result<()>,
) -> Result<Vec<Duration>> {
    let (client, serial, start) = (client()?, Cell::new(0), Instant::now());
    let connection = async |index| {
        let mut latencies = Vec::new();
        while latencies.is_empty() || start.elapsed() < length {
            let begun = Instant::now();
            serial.set(serial.get() + 1);
            operation(&client, index, serial.get()).await?;
            latencies.push(begun.elapsed());
        }
        Ok(latencies)
    };
    block_on((0..connections).map(connection).collect::<FuturesUnordered<_>>().try_concat())
}

/// Sends a request that must succeed.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    let status = response.status();
    ensure!(status.is_success(), "HTTP {status}: {:.500}", response.text().await?);
    Ok(response)
}

/// One request that sets something up.
pub fn fetch(request: impl FnOnce(&Client) -> RequestBuilder) -> Result<Value> {
    let request = request(&client()?);
    block_on(async { Ok(send(request).await?.json().await?) })
}

pub fn answers(url: &str) -> bool {
    client().is_ok_and(|client| block_on(send(client.get(url))).is_ok())
}
