//! The pooled HTTP clients, behind the address guard. Every outbound request goes through them.

use std::{
    error::Error as _,
    io,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Version, header::AUTHORIZATION};
use ipnet::IpNet;
use quick_cache::sync::Cache;
use reqwest::Response;
use url::{Origin, Url};

use super::{
    Error, ErrorKind, Stage,
    policy::{Guard, Reach, Resolver, Trust},
};
use crate::{
    http_url::{ip_address, is_loopback},
    text::error_chain,
};

/// Node and uvicorn drop an idle connection after five seconds. A request that races that has an
/// unknown outcome, so we let go first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// HTTP/2 says which requests a closing connection has not begun, so it can stay open while a model
/// thinks. Load balancers commonly allow a minute.
const HTTP2_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
/// How much of a reply may arrive before it is read.
const HTTP2_STREAM_WINDOW: u32 = 1 << 20;
/// So large that replies which wait for memory cannot hold up the others on their connection.
const HTTP2_CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_KNOWN_ORIGINS: usize = 10_000;

/// One pool for each reach, so that a trusted session's connection never serves an untrusted one.
pub(crate) struct Pools {
    anywhere: Pool,
    private: Pool,
    open: Pool,
    proxied: Pool,
    proxy_from_env: Option<bool>,
    /// When each `https` origin was first asked, if it then answered in HTTP/1.
    http1_origins: OnceLock<Cache<Origin, Instant>>,
}

/// What a client is built for.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It loads no root certificates, which takes milliseconds.
    Plain,
    Tls,
    /// For origins that speak HTTP/2, or may do.
    TlsKeptOpen,
}

struct Pool {
    guard: Guard,
    /// One for each [`Kind`].
    clients: [OnceLock<Result<reqwest::Client, Error>>; 3],
}

impl Pools {
    pub fn new(allowed: Arc<[IpNet]>, resolver: Arc<dyn Resolver>, proxy: Option<bool>) -> Self {
        let pool = |reach| Pool {
            guard: Guard { reach, allowed: allowed.clone(), resolver: resolver.clone() },
            clients: Default::default(),
        };
        Self {
            anywhere: pool(Reach::Anywhere),
            private: pool(Reach::Private),
            open: pool(Reach::Open),
            proxied: pool(Reach::Anywhere),
            proxy_from_env: proxy,
            http1_origins: OnceLock::new(),
        }
    }

    /// Until an origin's first connection may have been idle too long, either kind is safe.
    fn tls_kind(&self, origin: &Origin) -> Kind {
        match self.http1_origins.get().and_then(|known| known.get(origin)) {
            Some(first) if first.elapsed() >= IDLE_TIMEOUT => Kind::Tls,
            _ => Kind::TlsKeptOpen,
        }
    }

    fn note_http1(&self, origin: Origin, asked: Instant) {
        let known = self.http1_origins.get_or_init(|| Cache::new(MAX_KNOWN_ORIGINS));
        if !known.contains_key(&origin) {
            known.insert(origin, asked);
        }
    }
}

/// HTTP for one server and whatever it leads to.
#[derive(Clone)]
pub(crate) struct HttpClient {
    pools: Arc<Pools>,
    reach: Reach,
    trust: Trust,
}

impl HttpClient {
    /// A trusted server that turns out to be public stays public: neither a later lookup nor its
    /// metadata can lead into the private network.
    pub async fn for_server(pools: &Arc<Pools>, url: &Url, trust: Trust) -> Result<Self, Error> {
        let reach = match trust {
            Trust::Application => Reach::Anywhere,
            Trust::Untrusted | Trust::TrustedIfOpen => Reach::Open,
            Trust::Trusted => match pools.open.guard.lookup(url.host_str().unwrap_or("")).await {
                Ok(_) => Reach::Open,
                Err(error) if error.kind() == ErrorKind::Untrusted => Reach::Private,
                Err(error) => return Err(error),
            },
        };
        Ok(Self { pools: pools.clone(), reach, trust })
    }

    pub fn is_open(&self) -> bool {
        self.reach == Reach::Open
    }

    /// Sends one request and follows no redirect.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        let secure = (url.scheme() == "https").then(|| (url.origin(), Instant::now()));
        let kind = secure.as_ref().map_or(Kind::Plain, |(origin, _)| self.pools.tls_kind(origin));
        let client = self.client_for(&url, kind).await.map_err(|error| self.explain(error))?;
        // The builder turns user info into a header. It would also copy ours, one by one.
        let request = client.request(method, url).build();
        let mut request = request.map_err(|error| classify(error, secure.is_some()))?;
        if let Some(basic) = request.headers_mut().remove(AUTHORIZATION) {
            headers.entry(AUTHORIZATION).or_insert(basic);
        }
        *request.headers_mut() = headers;
        *request.body_mut() = body.map(Into::into);
        let response = client.execute(request).await;
        let response = response.map_err(|error| self.explain(classify(error, secure.is_some())))?;
        if let Some((origin, asked)) = secure.filter(|_| response.version() < Version::HTTP_2) {
            self.pools.note_http1(origin, asked);
        }
        Ok(response)
    }

    async fn client_for(&self, url: &Url, kind: Kind) -> Result<&reqwest::Client, Error> {
        let pools = &*self.pools;
        let direct = match self.reach {
            Reach::Anywhere => &pools.anywhere,
            Reach::Private => &pools.private,
            Reach::Open => &pools.open,
        };
        // A literal address never passes the resolver, where the guard otherwise sits.
        ip_address(url).map_or(Ok(()), |address| direct.guard.check(address))?;

        let unguarded = self.reach == Reach::Anywhere;
        let by_proxy = !is_loopback(url) && pools.proxy_from_env.unwrap_or(unguarded);
        if by_proxy && !unguarded {
            // The proxy looks the name up again; this is as much as can be checked from here.
            direct.guard.lookup(url.host_str().unwrap_or_default()).await?;
        }
        let pool = if by_proxy { &pools.proxied } else { direct };
        // The proxy itself may want TLS.
        let kind = if by_proxy && kind == Kind::Plain { Kind::Tls } else { kind };
        let client = pool.clients[kind as usize].get_or_init(|| build(&pool.guard, by_proxy, kind));
        client.as_ref().map_err(Clone::clone)
    }

    /// More trust would not help a server that already has it.
    fn explain(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Untrusted && self.trust == Trust::Trusted {
            let reason = "a server at a public address led to a loopback or private one";
            return Error::new(ErrorKind::Forbidden, reason).at(Stage::Connection);
        }
        error
    }
}

fn build(guard: &Guard, by_proxy: bool, kind: Kind) -> Result<reqwest::Client, Error> {
    let builder = reqwest::Client::builder()
        .user_agent(HeaderValue::from_static(concat!("mcp-core/", env!("CARGO_PKG_VERSION"))))
        .redirect(reqwest::redirect::Policy::none())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http2_initial_stream_window_size(HTTP2_STREAM_WINDOW)
        .http2_initial_connection_window_size(HTTP2_CONNECTION_WINDOW)
        .dns_resolver(guard.clone());
    let builder = match kind {
        // reqwest copies each request in case HTTP/2 refuses it, which it speaks only over TLS.
        Kind::Plain => builder.tls_certs_only([]).retry(reqwest::retry::never()),
        Kind::Tls => builder,
        Kind::TlsKeptOpen => builder.pool_idle_timeout(HTTP2_IDLE_TIMEOUT),
    };
    if by_proxy { builder } else { builder.no_proxy() }
        .build()
        .map_err(|error| Error::new(ErrorKind::Unreachable, error_chain(&error)).at(Stage::Tls))
}

fn classify(error: reqwest::Error, is_https: bool) -> Error {
    if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    if error.is_builder() {
        return Error::protocol(format!("cannot make the request: {}", root_cause(&error)));
    }
    if !error.is_connect() {
        return broken(error);
    }
    // Opening a socket cannot fail in these ways, which all need the other side to have accepted.
    let mut kinds = causes(&error).filter_map(|it| Some(it.downcast_ref::<io::Error>()?.kind()));
    let was_open = kinds.any(|kind| {
        use io::ErrorKind::*;
        matches!(kind, InvalidData | UnexpectedEof | ConnectionReset)
    });
    let stage = if is_https && was_open { Stage::Tls } else { Stage::Connection };
    Error::new(ErrorKind::Unreachable, root_cause(&error)).at(stage)
}

pub(crate) fn one_header(name: HeaderName, value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
}

/// A connection that failed after the request went out.
pub(crate) fn broken(error: reqwest::Error) -> Error {
    Error::lost(format!("the connection broke: {}", root_cause(&error.without_url())))
}

/// The innermost cause, which unlike the outermost holds no URL.
fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or_else(|| "no cause given".to_owned(), ToString::to_string)
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    // The `source` of an `io::Error` skips the error that it wraps.
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => cause.source(),
    })
}
