//! The pooled HTTP clients.

use std::{sync::OnceLock, time::Duration};

use mcp_core::HttpUrl;
use reqwest::{Client, redirect::Policy};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The process's client for this kind of address.
pub(super) fn shared(url: &HttpUrl) -> reqwest::Result<&'static Client> {
    static CLIENTS: [OnceLock<Client>; 3] = [const { OnceLock::new() }; 3];
    let is_loopback = url.is_loopback();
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
