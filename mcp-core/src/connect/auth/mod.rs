//! OAuth: the client credentials grant, and signing a person in. Both find the authorization server
//! through `discovery` and get their tokens through `exchange`.

mod challenge;
mod client_credentials;
mod discovery;
mod exchange;
mod fetch;
mod renewals;
#[cfg(feature = "sign-in")]
pub(super) mod sign_in;
mod token;

use std::sync::Arc;

pub(super) use client_credentials::ClientTokens;
pub(super) use fetch::fetch_document;
pub(super) use token::challenge_of;
pub use token::{Rejection, TokenSource};

use super::context::Context;
use crate::HttpTransport;

/// The MCP server that tokens are for.
#[derive(Clone)]
pub(super) struct Server {
    pub context: Arc<Context>,
    pub http: HttpTransport,
}

impl Server {
    /// Its URL as a resource indicator, without the parts that usually hold keys.
    fn resource(&self) -> String {
        let path = self.http.url.expose_url().path();
        self.http.url.origin() + if path == "/" { "" } else { path }
    }
}

/// The union of space-separated lists of scopes.
fn join_scopes<'a>(lists: impl IntoIterator<Item = &'a String>) -> String {
    let scopes = lists.into_iter().flat_map(|list| list.split_whitespace());
    Vec::from_iter(scopes.collect::<indexmap::IndexSet<_>>()).join(" ")
}
