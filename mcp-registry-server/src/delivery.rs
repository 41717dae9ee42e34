//! Sends a large or streamed reply, and lets go of it if its client stops reading.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::mpsc;

use crate::{Principal, calls::Permit, connections::ConnectionInUse};

/// How long a client may take no bytes of a reply.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(25);
/// The most that the HTTP server is given at a time. It cannot be taken back.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;

/// What a request holds until its reply has been read.
pub(crate) struct Delivery {
    who: Principal,
    _permit: Arc<Permit>,
    /// `None` in an application that runs its own HTTP server.
    connection: Option<ConnectionInUse>,
}

pub(crate) struct Writer {
    delivery: Delivery,
    chunks: mpsc::Sender<Result<Bytes, Infallible>>,
}

impl Delivery {
    pub fn new(who: &Principal, permit: &Arc<Permit>, request: &http::Extensions) -> Self {
        Self { who: who.clone(), _permit: permit.clone(), connection: ConnectionInUse::of(request) }
    }

    /// A body that `write` fills from a task of its own, so that its deadlines hold even if nobody
    /// reads. The client's hanging up cancels it.
    pub fn body<F: Future<Output = Option<()>> + Send + 'static>(
        self,
        write: impl FnOnce(Writer) -> F,
    ) -> Body {
        let (chunks, mut receiver) = mpsc::channel(1);
        let client = chunks.clone();
        let writing = write(Writer { delivery: self, chunks });
        tokio::spawn(async move {
            tokio::select! {
                _ = writing => {}
                () = client.closed() => {}
            }
        });
        Body::from_stream(stream::poll_fn(move |cx| receiver.poll_recv(cx)))
    }
}

impl Writer {
    /// `None` if the client is gone, has stalled, or has lost its access while it was not reading.
    pub async fn write(&self, chunk: Bytes) -> Option<()> {
        let room = tokio::select! {
            biased;
            room = self.chunks.reserve() => room.ok(),
            () = self.delivery.who.revoked() => None,
            () = tokio::time::sleep(STALL_TIMEOUT) => None,
        };
        if let (None, Some(connection)) = (&room, &self.delivery.connection) {
            connection.close();
        }
        room.map(|room| room.send(Ok(chunk)))
    }

    /// Writes copies, since a slice would keep its whole reply in memory.
    pub async fn write_all(&self, pieces: &[impl AsRef<[u8]>]) -> Option<()> {
        let mut left: usize = pieces.iter().map(|piece| piece.as_ref().len()).sum();
        let mut chunk = Vec::new();
        for mut piece in pieces.iter().map(AsRef::as_ref) {
            while !piece.is_empty() {
                let size = left.min(CHUNK_BYTES);
                chunk.reserve_exact(size - chunk.len());
                chunk.extend_from_slice(piece.split_off(..piece.len().min(size - chunk.len()))?);
                if chunk.len() == size {
                    self.write(std::mem::take(&mut chunk).into()).await?;
                    left -= size;
                }
            }
        }
        Some(())
    }
}
