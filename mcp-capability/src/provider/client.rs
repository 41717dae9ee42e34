//! The pooled HTTP clients, and when to try a request again.

use std::{
    net::IpAddr,
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use mcp_core::HttpUrl;
use reqwest::{Client, StatusCode, header::HeaderMap, redirect::Policy};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// A provider that asks for a longer wait gets its error reported at once.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The process's client for this kind of address.
pub(super) fn shared(url: &HttpUrl) -> reqwest::Result<&'static Client> {
    static CLIENTS: [OnceLock<Client>; 3] = [const { OnceLock::new() }; 3];
    let host = url.host().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let needs_no_roots = is_loopback && url.expose_url().scheme() == "http";
    let slot = &CLIENTS[usize::from(is_loopback) + usize::from(needs_no_roots)];
    if let Some(client) = slot.get() {
        return Ok(client);
    }
    // A redirect would carry a key in `x-api-key`, and the tokens in the body, to another host.
    let mut builder = Client::builder()
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("mcp-capability/", env!("CARGO_PKG_VERSION")));
    if is_loopback {
        builder = builder.no_proxy();
    }
    if needs_no_roots {
        builder = builder.tls_certs_only([]);
    }
    let client = builder.build()?;
    Ok(slot.get_or_init(|| client))
}

/// How long to wait before sending a refused request again, if that is worth it.
pub(super) fn delay_after(
    status: StatusCode,
    headers: &HeaderMap,
    attempt: u32,
) -> Option<Duration> {
    if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429) {
        return None;
    }
    Some(retry_after(headers).unwrap_or_else(|| backoff(attempt)))
        .filter(|delay| *delay <= LONGEST_RETRY_AFTER)
}

pub(super) fn backoff(attempt: u32) -> Duration {
    let full = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(attempt)).min(LONGEST_BACKOFF);
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| Duration::try_from_secs_f64(text(name)?.parse().ok()?).ok();
    let date = || {
        let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms").map(|ms| ms / 1000).or_else(|| number("retry-after")).or_else(date)
}
