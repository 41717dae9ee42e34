use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use axum::serve::ListenerExt;
use tokio::net::{TcpListener, ToSocketAddrs};
use tokio_util::task::AbortOnDropHandle;

use crate::{Registry, router};

/// A registry that is serving on a port of its own. Dropping it stops it without waiting.
pub struct Listening {
    registry: Registry,
    address: SocketAddr,
    serving: AbortOnDropHandle<io::Result<()>>,
}

impl Listening {
    /// Serves `registry` in the background. Port 0 picks a free one.
    pub async fn start(registry: Registry, address: impl ToSocketAddrs) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        // Otherwise the second write of a reply waits for the peer's delayed acknowledgement.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let server = axum::serve(listener, router(&registry).into_make_service())
            .with_graceful_shutdown(registry.stopping().clone().cancelled_owned());
        let serving = AbortOnDropHandle::new(tokio::spawn(server.into_future()));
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
        self.registry.stopping().cancel();
        let patience = self.registry.config().drain_timeout;
        if tokio::time::timeout(patience, &mut self.serving).await.is_err() {
            tracing::warn!("stopping with requests still under way");
        }
        self.registry.shut_down().await;
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.registry.stopping().cancel();
    }
}
