use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use tokio::io::{AsyncRead, AsyncWrite};

use crate::{HttpTransport, Transport, connect::BoxFuture};

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A stream to a server, and the future that serves its other end if we are to run it.
pub(super) type Opened = (Box<dyn Duplex>, Option<BoxFuture<'static, ()>>);

pub(super) type Opener = Arc<dyn Fn() -> BoxFuture<'static, std::io::Result<Opened>> + Send + Sync>;

/// What a session connects to: a [`Transport`], or a server or connection that the application has.
#[derive(Clone)]
pub struct Target(pub(super) Kind);

#[derive(Clone)]
pub(super) enum Kind {
    Transport(Transport),
    Pipe(Opener),
}

impl Target {
    /// A byte stream that carries one message a line. `open` is called for each connection.
    pub fn pipe<S>(open: impl Fn() -> S + Send + Sync + 'static) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        Self(Kind::Pipe(Arc::new(move || {
            let opened: Opened = (Box::new(open()), None);
            Box::pin(std::future::ready(Ok(opened)))
        })))
    }

    /// The transport, if it is one.
    pub fn transport(&self) -> Option<&Transport> {
        match &self.0 {
            Kind::Transport(transport) => Some(transport),
            Kind::Pipe(_) => None,
        }
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self.0, Kind::Transport(Transport::Stdio(_)))
    }

    pub(crate) fn http_mut(&mut self) -> Option<&mut HttpTransport> {
        match &mut self.0 {
            Kind::Transport(Transport::Http(http)) => Some(http),
            _ => None,
        }
    }

    pub(crate) fn label(&self) -> &str {
        self.transport().map_or("in-process", Transport::label)
    }

    /// The same for every user of one server. It keys a hint, so a collision costs only a retry.
    pub(crate) fn server_key(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match &self.0 {
            Kind::Transport(Transport::Http(http)) => http.url.expose().hash(&mut hasher),
            Kind::Transport(Transport::Stdio(stdio)) => {
                (&stdio.command, &stdio.cwd).hash(&mut hasher);
                stdio.args.iter().for_each(|arg| arg.expose().hash(&mut hasher));
                stdio.env.iter().for_each(|(name, value)| (name, value.expose()).hash(&mut hasher));
            }
            Kind::Pipe(open) => Arc::as_ptr(open).cast::<()>().hash(&mut hasher),
        }
        hasher.finish()
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Target").field(&self.label()).finish()
    }
}

/// From a [`Transport`], either kind of it, or an [`HttpUrl`](crate::HttpUrl).
impl<T: Into<Transport>> From<T> for Target {
    fn from(transport: T) -> Self {
        Self(Kind::Transport(transport.into()))
    }
}
