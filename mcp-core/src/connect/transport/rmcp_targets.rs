//! Targets made of the application's own rmcp values. Each is served behind an in-memory pipe, so
//! the rest of `connect` treats it as any other server.

use std::{io, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use rmcp::{
    ErrorData, Peer, RoleClient, ServiceError,
    model::{
        ClientJsonRpcMessage, ClientRequest, CustomResult, ErrorCode, JsonRpcMessage,
        ServerJsonRpcMessage, ServerResult,
    },
    transport::{IntoTransport, Transport},
};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::target::{Kind, Opened, Target};
use crate::{connect::BoxFuture, protocol::method};

const PIPE_BYTES: usize = 64 << 10;

impl Target {
    /// An rmcp server in this process. `make` is called for each connection.
    #[cfg(feature = "in-process")]
    pub fn server<S: rmcp::ServerHandler>(make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self::served(move || {
            let server = make();
            std::future::ready(Ok(move |pipe| async move {
                if let Ok(running) = rmcp::serve_server(server, pipe).await {
                    let _ = running.waiting().await;
                }
            }))
        })
    }

    /// Any rmcp client transport. `open` is called for each connection.
    pub fn rmcp_transport<F, T, E, A>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<T>> + Send + 'static,
        T: IntoTransport<RoleClient, E, A>,
        E: std::error::Error + Send + Sync + 'static,
        A: 'static,
    {
        Self::served(move || {
            open().map(|opened| opened.map(|it| |pipe| bridge(pipe, it.into_transport())))
        })
    }

    /// A running rmcp client. It stays its owner's: closing our session leaves it open, and its
    /// own handler keeps getting the server's questions and notifications.
    pub fn rmcp_client(peer: Peer<RoleClient>) -> Self {
        Self::served(move || {
            let client = RunningClient { peer: peer.clone(), replies: FuturesUnordered::new() };
            std::future::ready(Ok(|pipe| bridge(pipe, client)))
        })
    }

    fn served<F, Serve, Serving>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Serve>> + Send + 'static,
        Serve: FnOnce(DuplexStream) -> Serving,
        Serving: Future<Output = ()> + Send + 'static,
    {
        Self(Kind::Pipe(Arc::new(move || {
            Box::pin(open().map(|serve| {
                let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
                let opened: Opened = (Box::new(ours), Some(serve?(theirs).boxed()));
                Ok(opened)
            }))
        })))
    }
}

/// Moves messages between a pipe and a typed transport until either ends.
async fn bridge(pipe: DuplexStream, mut transport: impl Transport<RoleClient>) {
    let (reader, mut writer) = tokio::io::split(pipe);
    let mut lines = BufReader::new(reader).lines();
    let mut sends = FuturesUnordered::new();
    loop {
        tokio::select! {
            line = lines.next_line() => {
                let Ok(Some(line)) = line else { break };
                if let Ok(message) = serde_json::from_str(&line) {
                    sends.push(transport.send(message));
                }
            }
            Some(sent) = sends.next() => if sent.is_err() { break },
            message = transport.receive() => {
                let Some(Ok(line)) = message.as_ref().map(serde_json::to_string) else { break };
                if writer.write_all((line + "\n").as_bytes()).await.is_err() {
                    break;
                }
            }
        }
    }
    drop(sends);
    let _ = transport.close().await;
}

/// A client that has had its handshake already, seen as a transport.
struct RunningClient {
    peer: Peer<RoleClient>,
    replies: FuturesUnordered<BoxFuture<'static, Option<ServerJsonRpcMessage>>>,
}

impl Transport<RoleClient> for RunningClient {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = message {
            let peer = self.peer.clone();
            self.replies.push(Box::pin(async move {
                match forward(&peer, request.request).await {
                    Ok(result) => Some(JsonRpcMessage::response(result, request.id)),
                    Err(ServiceError::McpError(error)) => {
                        Some(JsonRpcMessage::error(error, Some(request.id)))
                    }
                    Err(_) => None,
                }
            }));
        }
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self.replies.next().await {
            Some(reply) => reply,
            None => std::future::pending().await,
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn forward(
    peer: &Peer<RoleClient>,
    request: ClientRequest,
) -> Result<ServerResult, ServiceError> {
    match request.method() {
        // The client adds its own revision's metadata, so ours must send none.
        method::DISCOVER => {
            Err(ServiceError::McpError(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "", None)))
        }
        method::INITIALIZE => {
            let info = peer.peer_info().ok_or(ServiceError::TransportClosed)?;
            Ok(ServerResult::CustomResult(CustomResult(json!({
                "capabilities": info.capabilities,
                "serverInfo": info.server_info,
                "instructions": info.instructions,
            }))))
        }
        _ => peer.send_request(request).await,
    }
}
