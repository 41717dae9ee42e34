//! Serves a registry on a port of its own.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{body::Body, serve::Listener};
use futures_util::FutureExt;
use hyper::{server::conn::http1, service::Service};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::{Registry, connections::Connections, delivery, gateway, router};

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
        // A burst of connections must not fill the queue and lock others out.
        socket2::SockRef::from(&listener).listen(4096)?;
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
        let limit = self.registry.config().drain_timeout;
        if tokio::time::timeout(limit, &mut self.serving).await.is_err() {
            tracing::warn!("stopping with requests still under way");
        }
        self.registry.shut_down().await;
    }
}

/// In place of `axum::serve`, which lets a silent client hold its socket for ever.
async fn serve(mut listener: TcpListener, registry: Registry) {
    let service = TowerToHyperService::new(router(&registry));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(delivery::CHUNK_BYTES);
    let (open, tasks) = (Arc::new(Connections::new(registry.max_connections)), TaskTracker::new());
    let stopping = &registry.background.stopping;
    for number in 0.. {
        let Some((socket, _)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await
        else {
            break;
        };
        tune(&socket);
        let (state, service, registry) = (open.add(number), service.clone(), registry.clone());
        let (open, closing, stopping) =
            (open.clone(), state.closing.clone(), stopping.child_token());
        let service = hyper::service::service_fn(move |mut request: http::Request<_>| {
            request.extensions_mut().insert(state.clone());
            match gateway::needs_no_routing(&registry, &request) {
                true => {
                    let serving = gateway::serve_directly(registry.clone(), request.map(Body::new));
                    Box::pin(serving.map(Ok)).left_future()
                }
                false => service.call(request).right_future(),
            }
        });
        let connection = http.serve_connection(TokioIo::new(socket), service);
        tasks.spawn(async move {
            let serving = async {
                let mut connection = std::pin::pin!(connection);
                if stopping.run_until_cancelled(&mut connection).await.is_none() {
                    connection.as_mut().graceful_shutdown();
                    let _ = connection.await;
                }
            };
            closing.run_until_cancelled(serving).await;
            open.remove(number);
        });
        // Lets a connection that has just given way close its file before the next is opened.
        tokio::task::yield_now().await;
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

/// A socket that refuses an option still works.
fn tune(socket: &TcpStream) {
    // Otherwise the second write of a reply waits for the peer's delayed acknowledgement.
    let _ = socket.set_nodelay(true);
    #[cfg(target_os = "linux")]
    {
        let socket = socket2::SockRef::from(socket);
        // Ends any write that makes no progress, whichever route it is of.
        let _ = socket.set_tcp_user_timeout(Some(delivery::STALL_TIMEOUT));
        // With megabytes queued in the kernel, a slow reader would look like a stalled one.
        let _ = socket.set_tcp_notsent_lowat(2 * delivery::CHUNK_BYTES as u32);
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.registry.begin_shut_down();
    }
}
