use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, ToSocketAddrs};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::{Registry, router};

/// How long a connection may be idle, or take over a request's headers. It is longer than the
/// idle time of common proxies and clients, so that they are the ones to close.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);

/// A registry that is serving on a port of its own. Dropping it stops it without waiting.
pub struct Listening {
    registry: Registry,
    address: SocketAddr,
    serving: AbortOnDropHandle<()>,
}

impl Listening {
    /// Serves `registry` in the background. Port 0 picks a free one.
    pub async fn start(registry: Registry, address: impl ToSocketAddrs) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        let serving = AbortOnDropHandle::new(tokio::spawn(serve(listener, registry.clone())));
        Ok(Self { registry, address, serving })
    }

    /// The base URL for a client on this machine, with no slash at the end.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            let v4 = address.is_ipv4();
            address.set_ip(if v4 {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        format!("http://{address}")
    }

    /// The registry that is served.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Takes no more connections, lets the requests under way finish, and shuts the registry down.
    pub async fn stop(mut self) {
        self.registry.begin_shut_down();
        let patience = self.registry.config().drain_timeout;
        if tokio::time::timeout(patience, &mut self.serving).await.is_err() {
            tracing::warn!("stopping with requests still under way");
        }
        self.registry.shut_down().await;
    }
}

/// In place of `axum::serve`, which lets a silent client hold its socket for ever.
async fn serve(mut listener: TcpListener, registry: Registry) {
    let service = TowerToHyperService::new(router(&registry));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let connections = TaskTracker::new();
    while let Some((socket, _)) =
        registry.stopping().run_until_cancelled(Listener::accept(&mut listener)).await
    {
        // Otherwise the second write of a reply waits for the peer's delayed acknowledgement.
        let _ = socket.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(socket), service.clone());
        let stopping = registry.stopping().child_token();
        connections.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if stopping.run_until_cancelled(&mut connection).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.registry.begin_shut_down();
    }
}
