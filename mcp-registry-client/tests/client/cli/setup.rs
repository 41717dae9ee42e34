//! How the binary finds its registry and key.

use mcp_core::registry::Login;

use super::{Run, bare_command};
use crate::{
    registry::Registry,
    transport::{Mock, failure},
};

#[tokio::test(flavor = "multi_thread")]
async fn the_saved_key_goes_to_its_own_url_alone_and_past_any_proxy() {
    let (registry, other) = (Registry::start(), Mock::start(|_, _| failure(401, "no")).await);
    let login = Login { url: registry.url.clone(), api_key: Registry::KEY.into() };
    login.save(&registry.directory().join("login.json")).unwrap();
    let list = || {
        let mut command = bare_command(registry.directory());
        command
            .arg("list")
            .env_remove("NO_PROXY")
            .env_remove("no_proxy")
            .env("http_proxy", &other.url);
        command
    };

    list().succeeds();
    list()
        .env("MCP_REGISTRY_URL", format!("{}/", registry.url))
        .env("MCP_REGISTRY_API_KEY", "")
        .succeeds();
    list().env("MCP_REGISTRY_URL", &other.url).fails("the saved login is for another URL");
    list().args(["--registry", &format!("{}/other", registry.url)]).fails("no API key");
    list().env("MCP_REGISTRY_API_KEY", "s3cret").fails("Set MCP_REGISTRY_API_KEY");
    assert_eq!(other.requests(), [""; 0]);
}

#[test]
fn a_first_run_says_what_to_do() {
    let home = tempfile::tempdir().unwrap();
    // Bound and not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/s3cret", socket.local_addr().unwrap());
    bare_command(home.path())
        .args(["list", "--registry", &url])
        .fails("start `mcp-registry-server`");

    Login { url, api_key: "s3cret".into() }.save(&home.path().join("login.json")).unwrap();
    bare_command(home.path()).arg("list").fails("Start one with `mcp-registry-server`");

    std::fs::write(home.path().join("login.json"), "s3cret").unwrap();
    bare_command(home.path()).arg("list").fails("is damaged");
}
