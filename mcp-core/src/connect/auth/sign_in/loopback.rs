//! Catches the browser as it comes back (RFC 8252).

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use url::Url;

use super::{Callback, pending::parameter};
use crate::{
    HttpUrl,
    connect::Error,
    http_url::{ip_address, is_loopback},
};

const MAX_HEAD_BYTES: u64 = 128 << 10;
/// Browsers open connections ahead of need, and leave them silent.
const MAX_CONNECTIONS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts to listen. Returns the redirect URI, and a visit that ends when the browser gets there.
pub async fn listen(
    fixed: Option<HttpUrl>,
    show: Callback<()>,
) -> Result<(HttpUrl, Callback<String>), Error> {
    let listener = Arc::new(Listener::bind(fixed.as_ref()).await?);
    let redirect_uri = listener.redirect_uri.clone();
    let visit: Callback<String> = Arc::new(move |prompt| {
        let (listener, state, showing) = (listener.clone(), prompt.state.clone(), show(prompt));
        Box::pin(async move {
            tokio::select! {
                biased;
                target = listener.wait(&state) => target,
                Err(why) = showing => Err(why),
            }
        })
    });
    Ok((redirect_uri, visit))
}

struct Listener {
    socket: TcpListener,
    redirect_uri: HttpUrl,
}

impl Listener {
    async fn bind(fixed: Option<&HttpUrl>) -> Result<Self, Error> {
        let url = fixed.map(HttpUrl::expose_url);
        if url.is_some_and(|url| url.scheme() != "http" || !is_loopback(url)) {
            return Err(Error::token(
                "a loopback sign-in needs a redirect URI such as http://127.0.0.1:8400/callback",
            ));
        }
        let address = url.and_then(ip_address).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let port = url.and_then(Url::port_or_known_default).unwrap_or(0);
        let failed =
            |why| Error::token(format!("cannot listen for the browser on port {port}: {why}"));
        let socket = TcpListener::bind((address, port)).await.map_err(failed)?;
        let own = format!("http://{}/callback", socket.local_addr().map_err(failed)?);
        let redirect_uri = fixed.cloned().unwrap_or_else(|| own.parse().expect("it is a URL"));
        Ok(Self { socket, redirect_uri })
    }

    /// The target of the first request that carries `state`. Any other is turned away.
    async fn wait(&self, state: &str) -> Result<String, String> {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.socket.accept(), if open.len() < MAX_CONNECTIONS => {
                    let (stream, _) = accepted.map_err(|why| format!("the listener failed: {why}"))?;
                    open.push(timeout(REQUEST_TIMEOUT, self.serve(stream, state)));
                }
                Some(served) = open.next() => {
                    if let Ok(Some(target)) = served {
                        return Ok(target);
                    }
                }
            }
        }
    }

    async fn serve(&self, mut stream: TcpStream, state: &str) -> Option<String> {
        let mut lines = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).split(b'\n');
        let first = lines.next_segment().await.ok()??;
        // Closing with headers unread would reset the connection before the page shows.
        while !lines.next_segment().await.ok()??.trim_ascii().is_empty() {}
        let target = str::from_utf8(&first).ok()?.split(' ').nth(1)?;
        let url = self.redirect_uri.expose_url().join(target).ok()?;
        let is_ours = parameter(&url, "state").as_deref() == Some(state);
        let (status, text) = match (is_ours, parameter(&url, "code")) {
            (true, Some(_)) => ("200 OK", "You can close this tab and go back to the program."),
            (true, None) => ("200 OK", "You were not signed in. The program says why."),
            (false, _) => ("404 Not Found", "No sign-in is waiting for this request."),
        };
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n{text}",
            text.len()
        );
        let _ = stream.write_all(response.as_bytes()).await;
        is_ours.then(|| target.to_owned())
    }
}
