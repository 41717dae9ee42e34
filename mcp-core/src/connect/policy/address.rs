//! Which addresses a session may reach.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use crate::connect::{BoxFuture, Error, ErrorKind, IpNet, Stage};

/// Who vouches for a target. The registry sets this; an application has no need to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Trust {
    /// The application chose the target itself: nothing is checked.
    #[default]
    Application,
    /// An operator did: commands and private addresses are allowed.
    Trusted,
    /// An operator did, but an earlier session [found the server](crate::connect::Session::reached_open_network)
    /// on an open network, where it must stay. A configured token URL may still be private.
    TrustedIfOpen,
    /// Someone else did: only public addresses and allowed networks are.
    Untrusted,
}

/// The kind of network that an address belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Network {
    /// The internet.
    Public,
    /// This host or its own network.
    Private,
    /// Link-local, multicast and cloud metadata addresses, which no trust opens.
    Forbidden,
}

impl Network {
    /// Classifies an address, looking through the IPv6 forms that wrap an IPv4 one.
    pub fn of(address: IpAddr) -> Self {
        match unwrapped(address) {
            IpAddr::V4(v4) => match v4.octets() {
                [169, 254, ..] | [224..=239, ..] | [255, 255, 255, 255] => Self::Forbidden,
                // Metadata services of Alibaba Cloud and Azure, outside the link-local range.
                [100, 100, 100, 200] | [168, 63, 129, 16] => Self::Forbidden,
                [0 | 10 | 127 | 240..=255, ..]
                | [100, 64..=127, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..] => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(v6) => match v6.segments() {
                [0xfe80..=0xfebf | 0xff00.., ..] | [0xfd00, 0xec2, ..] => Self::Forbidden,
                [0x2000..=0x3fff, ..] => Self::Public,
                _ => Self::Private,
            },
        }
    }
}

/// The IPv4 address inside a mapped, compatible, NAT64 or 6to4 one.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        _ if v6 == Ipv6Addr::LOCALHOST || v6.is_unspecified() => address,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

/// Looks up host names in place of the operating system.
pub trait Resolver: Send + Sync + 'static {
    /// The addresses of `host`.
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>>;
}

pub(crate) struct SystemResolver;

impl Resolver for SystemResolver {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(async move {
            Ok(tokio::net::lookup_host((host, 0)).await?.map(|socket| socket.ip()).collect())
        })
    }
}

/// How far one session's requests may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Anywhere,
    Private,
    /// Public addresses and allowed networks.
    Open,
}

/// Applies a [`Reach`] to the addresses that a socket is about to be opened to.
#[derive(Clone)]
pub(crate) struct Guard {
    pub reach: Reach,
    pub allowed: Arc<[IpNet]>,
    pub resolver: Arc<dyn Resolver>,
}

impl Guard {
    pub fn check(&self, address: IpAddr) -> Result<(), Error> {
        let is_allowed = || self.allowed.iter().any(|net| net.contains(&address.to_canonical()));
        let refusal = match (self.reach, Network::of(address)) {
            (Reach::Anywhere, _) | (_, Network::Public) | (Reach::Private, Network::Private) => {
                return Ok(());
            }
            (Reach::Open, Network::Private) if is_allowed() => return Ok(()),
            (Reach::Open, Network::Private) => {
                Error::new(ErrorKind::Untrusted, "its address is a loopback or private one")
            }
            (_, Network::Forbidden) => Error::new(
                ErrorKind::Forbidden,
                "its address is a link-local or reserved one, which is always refused",
            ),
        };
        Err(refusal.at(Stage::Connection))
    }

    /// The addresses of `host` that are within reach, of which there is at least one.
    pub async fn lookup(&self, host: &str) -> Result<Vec<IpAddr>, Error> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unreachable, format!("cannot find `{host}`: {cause}"))
                .at(Stage::NameLookup)
        };
        let mut addresses = match host.trim_matches(['[', ']']).parse() {
            Ok(literal) => vec![literal],
            Err(_) => self.resolver.resolve(host).await.map_err(|error| failed(&error))?,
        };
        let first = *addresses.first().ok_or_else(|| failed(&"it has no address"))?;
        addresses.retain(|&address| self.check(address).is_ok());
        if addresses.is_empty() {
            self.check(first)?;
        }
        Ok(addresses)
    }
}

impl reqwest::dns::Resolve for Guard {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses = guard.lookup(name.as_str()).await?.into_iter();
            Ok(Box::new(addresses.map(|address| (address, 0_u16).into())) as reqwest::dns::Addrs)
        })
    }
}
