//! OAuth: the client credentials grant, and signing a person in. Both find the authorization server
//! through `discovery` and get their tokens through `exchange`.

mod challenge;
mod client_credentials;
mod discovery;
mod exchange;
mod fetch;
#[cfg(feature = "sign-in")]
pub(super) mod sign_in;
pub(super) mod token;
mod turn;

use std::sync::{Arc, Weak};

pub(super) use client_credentials::ClientTokens;

use crate::Transport;
use crate::connect::{Error, SessionBuilder, session::context::Context};

/// Gives a session the token source that its settings call for, unless it has one.
pub(super) fn equip(
    settings: &mut SessionBuilder,
    context: &Weak<Context>,
) -> Option<Arc<ClientTokens>> {
    let (None, Some(Transport::Http(http))) = (&settings.tokens, settings.target.transport())
    else {
        return None;
    };
    let server = Server { context: context.clone(), http: http.clone() };
    #[cfg(feature = "sign-in")]
    if let (Some(sign_in), None) = (&settings.sign_in, &http.client_credentials)
        && http.headers.get("authorization").is_none()
    {
        settings.tokens = Some(Arc::new(sign_in::UserTokens::new(sign_in.clone(), server)));
        return None;
    }
    let source = Arc::new(ClientTokens::new(http.client_credentials.clone()?, server));
    settings.tokens = Some(source.clone());
    Some(source)
}

/// The MCP server that tokens are for.
#[derive(Clone)]
struct Server {
    /// Weak, because the session owns its token source.
    context: Weak<Context>,
    http: crate::HttpTransport,
}

impl Server {
    fn context(&self) -> Result<Arc<Context>, Error> {
        self.context.upgrade().ok_or_else(Error::closed)
    }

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
