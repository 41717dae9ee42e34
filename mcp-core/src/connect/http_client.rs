//! The pooled HTTP clients, behind the address guard. Every outbound request goes through them.

use std::{
    error::Error as _,
    io,
    net::IpAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method};
use ipnet::IpNet;
use reqwest::Response;
use url::{Host, Url};

use super::{
    Error, ErrorKind, Stage,
    policy::{Guard, Reach, Resolver, Trust},
};
use crate::{http_url::is_loopback, text::error_chain};

/// Node and uvicorn drop an idle connection after five seconds. A request that races that has an
/// unknown outcome, so we let go first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// One pool for each reach, so that a trusted session's connection never serves an untrusted one.
pub(crate) struct Pools {
    anywhere: Pool,
    private: Pool,
    open: Pool,
    proxied: Pool,
    proxy_from_env: Option<bool>,
}

struct Pool {
    guard: Guard,
    /// For plain HTTP, and for TLS, whose root certificates take milliseconds to load.
    clients: [OnceLock<Result<reqwest::Client, Error>>; 2],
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
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        let is_https = url.scheme() == "https";
        let client = self.client_for(&url).await.map_err(|error| self.explain(error))?;
        let mut request = client.request(method, url).headers(headers);
        if let Some(body) = body {
            request = request.body(body);
        }
        request.send().await.map_err(|error| self.explain(classify(error, is_https)))
    }

    async fn client_for(&self, url: &Url) -> Result<&reqwest::Client, Error> {
        let pools = &*self.pools;
        let direct = match self.reach {
            Reach::Anywhere => &pools.anywhere,
            Reach::Private => &pools.private,
            Reach::Open => &pools.open,
        };
        // A literal address never passes the resolver, where the guard otherwise sits.
        literal(url).map_or(Ok(()), |address| direct.guard.check(address))?;

        let unguarded = self.reach == Reach::Anywhere;
        let by_proxy = !is_loopback(url) && pools.proxy_from_env.unwrap_or(unguarded);
        if by_proxy && !unguarded {
            // The proxy looks the name up again; this is as much as can be checked from here.
            direct.guard.lookup(url.host_str().unwrap_or_default()).await?;
        }
        let pool = if by_proxy { &pools.proxied } else { direct };
        let may_use_tls = by_proxy || url.scheme() != "http";
        let client = &pool.clients[usize::from(may_use_tls)];
        client
            .get_or_init(|| build(&pool.guard, by_proxy, may_use_tls))
            .as_ref()
            .map_err(Clone::clone)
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

fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

fn build(guard: &Guard, by_proxy: bool, may_use_tls: bool) -> Result<reqwest::Client, Error> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("mcp-core/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .dns_resolver(guard.clone());
    // reqwest copies each request in case HTTP/2 refuses it, which it speaks only over TLS.
    let builder = if may_use_tls {
        builder
    } else {
        builder.tls_certs_only([]).retry(reqwest::retry::never())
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
