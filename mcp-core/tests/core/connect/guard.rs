//! Trust, checked with a fake resolver and servers on loopback.

use std::{io, net::IpAddr, sync::Mutex};

use mcp_core::connect::{BoxFuture, ErrorKind, Network, Resolver, Stage, Trust};

use super::*;

/// Gives its addresses in turn, repeating the last. With none, it knows no name.
#[derive(Default)]
pub struct Names(Mutex<Vec<IpAddr>>);

impl Names {
    fn giving(addresses: &[&str]) -> Self {
        Self(Mutex::new(addresses.iter().map(|it| it.parse().unwrap()).collect()))
    }
}

impl Resolver for Names {
    fn resolve<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let mut left = self.0.lock().unwrap();
        let next = if left.len() > 1 { Some(left.remove(0)) } else { left.first().copied() };
        Box::pin(async move { Ok(vec![next.ok_or(io::ErrorKind::NotFound)?]) })
    }
}

#[test]
fn addresses_are_classified_in_every_spelling() {
    let cases = [
        (Network::Public, "192.0.2.1 172.32.0.1 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::c000:201"),
        (
            Network::Private,
            "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 100.64.0.1 ::1 :: fd12::1",
        ),
        (Network::Private, "::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:a00:1::"),
        (Network::Forbidden, "169.254.0.1 fe80::1 ::ffff:169.254.0.1 224.0.0.1 ff02::1"),
    ];
    for (network, addresses) in cases {
        for address in addresses.split(' ') {
            assert_eq!(Network::of(address.parse().unwrap()), network, "{address}");
        }
    }
}

#[tokio::test]
async fn an_untrusted_target_reaches_no_private_address_and_launches_nothing() {
    let server = echo_server(Era::Both);
    let connector = Connector::builder().resolver(Names::giving(&["127.0.0.1"])).build();
    // A pooled connection of a trusted session must not open the way.
    let named = http(&server.url().replace("127.0.0.1", "internal.test"));
    connector.session(named.clone()).trust(Trust::Trusted).connect().await.unwrap();

    let spelled = |host| Target::from(http(&server.url().replace("127.0.0.1", host)));
    let targets = ["127.0.0.1", "0x7f.1", "[::ffff:127.0.0.1]"].map(spelled);
    for target in targets.into_iter().chain([named.into(), stdio(&server).into()]) {
        let error = connector.session(target).trust(Trust::Untrusted).connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Untrusted, "{error}");
    }
    assert_eq!((server.received().len(), server.children().len()), (1, 0));
}

#[tokio::test]
async fn an_allowed_network_needs_no_trust() {
    let server = echo_server(Era::Both);
    let connector = Connector::builder().allow_network("127.0.0.0/8".parse().unwrap()).build();
    let session =
        connector.session(http(&server.url())).trust(Trust::Untrusted).connect().await.unwrap();
    assert!(session.reached_open_network());
}

#[tokio::test]
async fn a_server_first_found_on_an_open_network_never_leads_to_a_private_one() {
    let server = echo_server(Era::Both);
    let connector = Connector::builder()
        .allow_network("127.0.0.2/32".parse().unwrap())
        .resolver(Names::giving(&["127.0.0.2", "127.0.0.1"]))
        .build();
    let rebinding = http(&server.url().replace("127.0.0.1", "rebinding.test"));
    let error = connector.session(rebinding).trust(Trust::Trusted).connect().await.unwrap_err();
    assert_eq!((error.kind(), server.connections()), (ErrorKind::Forbidden, 0));
}

#[tokio::test]
async fn an_unknown_host_fails_at_name_lookup() {
    let connector = Connector::builder().resolver(Names::default()).proxy_from_env(false).build();
    let error =
        connector.session(http("http://unknown.test/s3cret-path")).connect().await.unwrap_err();
    assert_eq!(error.stage(), Stage::NameLookup);
    assert!(error.to_string().contains("unknown.test") && !format!("{error:?}").contains("s3cret"));
}
