//! A loopback HTTP listener that can drop its connections and come back on the same port.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    Router,
    body::to_bytes,
    extract::{ConnectInfo, Request, connect_info::Connected},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    serve::IncomingStream,
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::runtime::RUNTIME;

/// An HTTP request that a fake received.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpRequest {
    /// `GET`, `POST` and so on.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// The query, without its `?`.
    pub query: String,
    /// Every header.
    pub headers: HeaderMap,
    /// The body, exactly as sent.
    pub body: String,
    connection: Connection,
}

impl HttpRequest {
    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The bearer token.
    pub fn token(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    /// A field of the query or of a form body, decoded.
    pub fn field(&self, name: &str) -> Option<String> {
        [&self.query, &self.body]
            .into_iter()
            .flat_map(|text| url::form_urlencoded::parse(text.as_bytes()))
            .find_map(|(key, value)| (key == name).then(|| value.into_owned()))
    }

    /// The body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The origin that the client asked for.
    pub(crate) fn origin(&self) -> String {
        format!("http://{}", self.header("host").unwrap_or_default())
    }

    /// Drops the connection without an answer.
    pub(crate) async fn hang_up(&self) -> Response {
        self.connection.0.cancel();
        std::future::pending().await
    }
}

pub(crate) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("an HTTP status has three digits")
}

pub(crate) fn json_response(code: u16, body: impl ToString) -> Response {
    (status(code), [("content-type", "application/json")], body.to_string()).into_response()
}

type Handler = Arc<dyn Fn(HttpRequest) -> BoxFuture<'static, Response> + Send + Sync>;

pub(crate) struct Listener {
    address: SocketAddr,
    /// Bound but never listening, so that no other test is given the port while we are stopped.
    _reservation: TcpSocket,
    handler: Handler,
    accepted: Arc<AtomicUsize>,
    running: Mutex<Option<(CancellationToken, JoinHandle<()>)>>,
}

impl Listener {
    pub(crate) fn start<F>(
        port: u16,
        handler: impl Fn(HttpRequest) -> F + Send + Sync + 'static,
    ) -> io::Result<Self>
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let reservation = bind((Ipv4Addr::LOCALHOST, port).into())?;
        let listener = Self {
            address: reservation.local_addr()?,
            _reservation: reservation,
            handler: Arc::new(move |request| handler(request).boxed()),
            accepted: Arc::default(),
            running: Mutex::default(),
        };
        listener.listen()?;
        Ok(listener)
    }

    pub(crate) fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn connections(&self) -> usize {
        self.accepted.load(Ordering::SeqCst)
    }

    pub(crate) async fn stop(&self) {
        let running = self.running.lock().take();
        if let Some((stop, task)) = running {
            stop.cancel();
            let _ = task.await;
        }
    }

    pub(crate) async fn resume(&self) {
        // A child that another test is spawning holds a copy of the old socket until it executes.
        for _ in 0..500 {
            if self.listen().is_ok() {
                return;
            }
            let _ =
                RUNTIME.spawn(async { tokio::time::sleep(Duration::from_millis(10)).await }).await;
        }
        panic!("cannot listen on {} again", self.address);
    }

    fn listen(&self) -> io::Result<()> {
        let _runtime = RUNTIME.enter();
        let stop = CancellationToken::new();
        let acceptor = Acceptor {
            socket: bind(self.address)?.listen(4096)?,
            stop: stop.clone(),
            accepted: self.accepted.clone(),
        };
        let handler = self.handler.clone();
        let router = Router::new().fallback(
            async move |ConnectInfo(connection): ConnectInfo<Connection>, request: Request| {
                let (head, body) = request.into_parts();
                let Ok(body) = to_bytes(body, usize::MAX).await else {
                    return StatusCode::BAD_REQUEST.into_response();
                };
                handler(HttpRequest {
                    method: head.method.to_string(),
                    path: head.uri.path().to_owned(),
                    query: head.uri.query().unwrap_or_default().to_owned(),
                    headers: head.headers,
                    body: String::from_utf8_lossy(&body).into_owned(),
                    connection,
                })
                .await
            },
        );
        let serve =
            axum::serve(acceptor, router.into_make_service_with_connect_info::<Connection>());
        let serve = stop.clone().run_until_cancelled_owned(serve.into_future());
        *self.running.lock() = Some((stop, RUNTIME.spawn(serve.map(drop))));
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some((stop, _)) = self.running.get_mut() {
            stop.cancel();
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    #[cfg(target_os = "macos")]
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    Ok(socket)
}

/// Cancelling it severs one connection.
#[derive(Clone, Debug)]
struct Connection(CancellationToken);

impl Connected<IncomingStream<'_, Acceptor>> for Connection {
    fn connect_info(stream: IncomingStream<'_, Acceptor>) -> Self {
        stream.remote_addr().clone()
    }
}

struct Acceptor {
    socket: TcpListener,
    stop: CancellationToken,
    accepted: Arc<AtomicUsize>,
}

impl axum::serve::Listener for Acceptor {
    type Io = Severable;
    type Addr = Connection;

    async fn accept(&mut self) -> (Severable, Connection) {
        let (stream, _) = axum::serve::Listener::accept(&mut self.socket).await;
        // Otherwise each event of a stream waits 40 ms for the client's delayed acknowledgement.
        let _ = stream.set_nodelay(true);
        self.accepted.fetch_add(1, Ordering::SeqCst);
        let sever = self.stop.child_token();
        let severed = Box::pin(sever.clone().cancelled_owned());
        (Severable { stream, severed }, Connection(sever))
    }

    fn local_addr(&self) -> io::Result<Connection> {
        Ok(Connection(self.stop.clone()))
    }
}

struct Severable {
    stream: TcpStream,
    severed: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Severable {
    fn intact(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        match self.severed.as_mut().poll(cx) {
            Poll::Ready(()) => Err(io::ErrorKind::ConnectionAborted.into()),
            Poll::Pending => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl AsyncRead for Severable {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.intact(cx)?.poll_read(cx, buffer)
    }
}

impl AsyncWrite for Severable {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.intact(cx)?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.intact(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
