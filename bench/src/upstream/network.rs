//! What lies between a real server and its clients: TLS, and distance.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use axum::serve::Listener;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
    server::TlsStream,
};

use crate::process::root_certificate;

/// The time there and back over the slow link.
pub const ROUND_TRIP: Duration = Duration::from_millis(50);

/// Settings for a certificate whose new root is written where every contender is told to look.
pub fn tls_config() -> Result<ServerConfig> {
    let mut root = CertificateParams::default();
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    root.distinguished_name.push(DnType::CommonName, "bench root");
    let root = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;
    std::fs::write(root_certificate(), root.pem())?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &root)?;
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(builder.with_single_cert(vec![certificate.into()], key)?)
}

/// Connections whose handshake is done.
pub struct TlsListener {
    address: SocketAddr,
    ready: mpsc::UnboundedReceiver<(TlsStream<TcpStream>, SocketAddr)>,
}

impl TlsListener {
    /// `protocols` are offered in this order.
    pub fn new(
        mut listener: TcpListener,
        config: &ServerConfig,
        protocols: &[&str],
    ) -> Result<Self> {
        let mut config = config.clone();
        config.alpn_protocols = protocols.iter().map(|it| it.as_bytes().into()).collect();
        let (acceptor, address) = (TlsAcceptor::from(Arc::new(config)), listener.local_addr()?);
        let (sender, ready) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            loop {
                let (socket, peer) = Listener::accept(&mut listener).await;
                let _ = socket.set_nodelay(true);
                let (handshake, sender) = (acceptor.accept(socket), sender.clone());
                tokio::spawn(
                    async move { handshake.await.map(|it| drop(sender.send((it, peer)))) },
                );
            }
        });
        Ok(Self { address, ready })
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        self.ready.recv().await.expect("the accepting task never ends")
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        Ok(self.address)
    }
}

/// Relays each connection to `server` over a link with a delay and no limit of bandwidth.
pub async fn relay_slowly(mut listener: TcpListener, server: SocketAddr) {
    loop {
        let (near, _) = Listener::accept(&mut listener).await;
        tokio::spawn(async move {
            // TCP's own handshake.
            sleep(ROUND_TRIP).await;
            let far = TcpStream::connect(server).await?;
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            let (near, far) = (near.into_split(), far.into_split());
            tokio::try_join!(delay(near.0, far.1), delay(far.0, near.1))
        });
    }
}

async fn delay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = from.read(&mut buffer).await? {
            let _ = sender.send((Instant::now() + ROUND_TRIP / 2, buffer[..count].to_vec()));
        }
        Ok(())
    };
    let write = async move {
        while let Some((arrival, bytes)) = in_flight.recv().await {
            sleep_until(arrival).await;
            to.write_all(&bytes).await?;
        }
        io::Result::Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
