//! Tokens from fake authorization servers.

mod client_credentials;
mod destinations;
#[cfg(feature = "sign-in")]
mod interop;
#[cfg(feature = "sign-in")]
mod sign_in;
#[cfg(feature = "sign-in")]
mod token_file;

use futures_util::future::join_all;
use mcp_core::{
    ClientCredentials, TokenEndpoint,
    connect::{ErrorKind, Stage},
};
use mcp_testkit::{FakeOAuth, Fault, Gate, Value, json};

use super::*;

const SECRET: &str = "p:a+s%s w/é";

fn provider() -> FakeOAuth {
    FakeOAuth::new().client("app", SECRET)
}

fn guarded_by(oauth: &FakeOAuth) -> FakeServer {
    echo_server(Era::Both).require_oauth(oauth)
}

fn app() -> ClientCredentials {
    ClientCredentials::new("app", SECRET)
}

fn app_at(token_url: &str) -> ClientCredentials {
    app().endpoint(TokenEndpoint::Url(token_url.parse().unwrap()))
}

fn as_app(server: &FakeServer, credentials: ClientCredentials) -> SessionBuilder {
    session_to(http(&server.url()).client_credentials(credentials))
}

async fn echo(session: &Session) -> Result<ToolResult, Error> {
    call(session, "echo", "{}").await
}

async fn echo_at_once(session: &Session, count: usize) -> Vec<Result<ToolResult, Error>> {
    join_all((0..count).map(|_| echo(session))).await
}

fn last_token(server: &FakeServer) -> String {
    server.calls().last().unwrap().token().unwrap().to_owned()
}

/// One field of each token request.
fn sent(oauth: &FakeOAuth, field: &str) -> Vec<String> {
    oauth.token_requests().iter().map(|it| it.field(field).unwrap_or_default()).collect()
}
